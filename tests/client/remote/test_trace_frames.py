"""The frame of traces, and the cutting and joining of a large read."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline import Gap, Trace
from pipeline.client.remote.trace_frames import decode_traces
from pipeline.client.replies import join_parts
from pipeline.gateway.queries.handlers import part_end_ns
from pipeline.protocol.trace_layout import encode_traces
from pipeline.wire.frames import FrameError

TRACE = Trace(
    np.array([1, 2, 2**62]),
    np.array([-1, 0, 127], np.int8),
    (Gap(1, 2, "restart"), Gap(2, 2**62, "loss", 7)),
    5,
    np.array([[3, 4]]),
)


def test_the_layout_is_the_documented_one():
    frame = b"".join(encode_traces({"type": "view"}, {"a": TRACE}))
    header_bytes = int.from_bytes(frame[4:8], "little")
    assert (frame[:4], header_bytes % 8) == (b"\3\0\0\0", 0)
    words = np.frombuffer(frame, "<i8", offset=8 + header_bytes).tolist()
    assert words == [1, 2, 2**62, 0x7F00FF, 1, 2, 1, 0, 2, 2**62, 0, 7, 3, 4]
    found = decode_traces(frame)["traces"]["a"]
    assert (found.values.tolist(), found.gaps, found.resolution_ns) == ([-1, 0, 127], TRACE.gaps, 5)


def test_a_frame_of_the_wrong_length_is_refused():
    frame = b"".join(encode_traces({}, {"a": TRACE}))
    for broken in (*(frame[:length] for length in range(len(frame))), frame + bytes(8)):
        with pytest.raises(FrameError):
            decode_traces(broken)


@given(st.lists(st.sampled_from([0, 1, 2, 10**12]), min_size=1, max_size=60), st.integers(2, 9))
def test_parts_join_into_the_whole_even_where_samples_share_a_time(steps_ns, point_limit):
    times_ns = np.cumsum(steps_ns)
    gaps = [Gap(*times_ns[at - 1 : at + 1], "pause") for at in range(1, len(steps_ns)) if steps_ns[at] > 2]

    def read(start_ns, stop_ns):
        inside = np.flatnonzero((times_ns >= start_ns) & (times_ns <= stop_ns))
        touching = tuple(gap for gap in gaps if gap.start_ns <= stop_ns and gap.stop_ns >= start_ns)
        return Trace(times_ns[inside], inside, touching)

    def time_of_nth(start_ns, stop_ns, number):
        return next(iter(read(start_ns, stop_ns).time_ns[number:].tolist()), None)

    parts, start_ns, stop_ns = [], int(times_ns[0]), int(times_ns[-1])
    while len(read(start_ns, stop_ns)) > point_limit and start_ns < stop_ns:
        parts.append(read(start_ns, part_end_ns(time_of_nth, start_ns, stop_ns, point_limit)))
        assert len(parts[-1]) <= point_limit or len(set(parts[-1].time_ns)) == 2
        assert parts[-1].time_ns[-1] > start_ns
        start_ns = int(parts[-1].time_ns[-1])
    joined = join_parts([*parts, read(start_ns, stop_ns)])
    assert (joined.values.tolist(), list(joined.gaps)) == (list(range(len(times_ns))), gaps)


def test_samples_that_expire_between_two_parts_are_a_gap():
    joined = join_parts([Trace(np.array(times_ns), np.array(times_ns)) for times_ns in ([1, 2], [7, 8])])
    assert (joined.values.tolist(), joined.gaps) == ([1, 2, 7, 8], (Gap(2, 7, "expired"),))
