import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.gateway.queries.keys import keys_with_commas, split_keys
from pipeline.protocol.ranges import EARLIEST_NS, LATEST_NS, range_of_seconds
from pipeline.wire.frames import unix_seconds


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(EARLIEST_NS + 10**4, LATEST_NS - 10**4) | st.integers(17 * 10**17, 19 * 10**17))
def test_a_time_that_a_client_was_given_selects_just_the_samples_that_have_it(time_ns):
    (time_s,) = unix_seconds(np.array([time_ns])).tolist()
    start_ns, stop_ns = range_of_seconds(time_s, time_s)
    assert start_ns <= time_ns <= stop_ns
    before, first, last, after = unix_seconds(np.array([start_ns - 1, start_ns, stop_ns, stop_ns + 1]))
    assert before < first == time_s == last < after


def test_huge_times_are_clamped():
    assert range_of_seconds(-1.7e308, 1.7e308) == (EARLIEST_NS, LATEST_NS)


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("s1:a,s1:b", ["s1:a", "s1:b"]),
        ("s1:a,b,s1:a", ["s1:a,b", "s1:a"]),
        ("s1:a,b,c,s1:a,b", ["s1:a,b,c", "s1:a,b"]),
        ("s1:a,b[3],a,b", ["s1:a,b[3]", "a,b"]),
        ("rack 1, left:a,s1:a", ["rack 1, left:a", "s1:a"]),
        ("s1:a[2,:],s1:a[:,12],s1:b[:,0][3],s1:b", ["s1:a[2,:]", "s1:a[:,12]", "s1:b[:,0][3]", "s1:b"]),
        ("s1:a,b[0,:],rack 1, left:a[:,1][2],a", ["s1:a,b[0,:]", "rack 1, left:a[:,1][2]", "a"]),
        (",s1:a,,", ["s1:a"]),
    ],
)
def test_a_list_is_split_around_known_keys(text, keys):
    assert split_keys(text, keys_with_commas("s1", "rack 1, left", ["a", "b", "a,b", "a,b,c"])) == keys
