"""Reading a key, whatever characters the names hold."""

import pytest

from pipeline.client.keys import SignalKey, resolve_key
from pipeline.errors import UnknownSignalError
from pipeline.protocol.results import StreamPosition, StreamRange

LABELS = {"s1": "left", "s2": "a:b", "s3": "s1"}
SIGNALS = {
    "s1": {"Ip": 1, "x": 4, "x[1]": 2, "ns:y": 1},
    "s2": {"Ip": 1, "line\nbreak": 3},
    "s3": {"Ip": 1, "own": 1, "odd": 1, "odd@~": 1},
}


def resolve(key):
    return resolve_key(key, LABELS, SIGNALS.__getitem__)


@pytest.mark.parametrize(
    ("key", "found"),
    [
        ("s1:Ip", ("s1", "Ip", None)),
        ("left:Ip", ("s1", "Ip", None)),
        ("a:b:Ip", ("s2", "Ip", None)),
        ("s1:own", ("s3", "own", None)),
        ("ns:y", ("s1", "ns:y", None)),
        ("x[3]", ("s1", "x", 3)),
        ("x[1]", ("s1", "x[1]", None)),
        ("x[1][0]", ("s1", "x[1]", 0)),
        ("line\nbreak[2]", ("s2", "line\nbreak", 2)),
    ],
)
def test_the_most_literal_reading_wins(key, found):
    assert resolve(key) == SignalKey(*found)
    assert resolve(str(resolve(key))) == SignalKey(*found)


@pytest.mark.parametrize(
    "stream", [StreamRange(), StreamRange(StreamPosition(-3, 0), StreamPosition(2, 999))]
)
def test_a_runs_suffix_can_be_added_to_any_key(stream):
    assert resolve("x[3]" + stream.suffix) == SignalKey("s1", "x", 3, stream)
    assert resolve("x@1.1~" + stream.suffix) == SignalKey("s1", "x", None, stream)
    assert resolve("odd@~") == SignalKey("s3", "odd@~")


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("Ip", "'Ip' could be s1:Ip or s2:Ip or s3:Ip; name the source"),
        ("x[4]", "there is no 'x[4]': the elements are 0 to 3"),
        ("onw", "there is no signal 'onw'; did you mean 'own'?"),
        ("lfet:ns:y", "there is no signal 'lfet:ns:y'; did you mean 'left:ns:y'?"),
        ("", "there is no signal ''"),
        ("q" * 10_000, f"there is no signal '{'q' * 80}'..."),
    ],
    ids=lambda text: text[:12],
)
def test_an_error_says_what_to_do(key, message):
    with pytest.raises(UnknownSignalError) as raised:
        resolve(key)
    assert str(raised.value) == message
