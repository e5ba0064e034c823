import struct

import numpy as np
import pytest

from pipeline.wire.frames import FrameError, decode_push, encode_push, unix_seconds

TIMES_NS = np.array([1_700_000_000_250_000_000, 1_700_000_000_500_000_000])


def test_a_push_has_the_documented_layout():
    frame = encode_push("s12", [("é", TIMES_NS, np.array([-3, 4], np.int16))])
    numbers = struct.pack("<4d", 1_700_000_000.25, 1_700_000_000.5, -3, 4)
    assert frame == b"\x01\x03s12\x01\0\0\0" + b"\x02\0\xc3\xa9" + b"\x02\0\0\0" + numbers


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"])
def test_any_type_and_stride_comes_back(dtype):
    rows = np.arange(6).reshape(2, 3).astype(dtype)
    push = decode_push(encode_push("s1", [(f"c{i}", TIMES_NS, rows[:, i]) for i in range(3)]))
    assert push.source_id == "s1"
    assert {key: v.tolist() for key, (_, v) in push.signals.items()} == {
        "c0": [0, 3],
        "c1": [1, 4],
        "c2": [2, 5],
    }


def test_short_lived_times_are_not_mistaken_for_each_other():
    signals = ((str(i), np.array([i * 10**9]), np.zeros(1)) for i in range(50))
    assert [t[0] for t, _ in decode_push(encode_push("s1", signals)).signals.values()] == list(range(50))


def test_non_finite_values_travel_as_they_are():
    signalling_nan_and_infinity = np.array([0x7FA00000, 0xFF800000], np.uint32).view(np.float32)
    _, values = decode_push(encode_push("s1", [("x", TIMES_NS, signalling_nan_and_infinity)])).signals["x"]
    np.testing.assert_array_equal(values, [np.nan, -np.inf])


def test_seconds_are_the_nearest_float64():
    time_ns = 1_800_000_000 * 10**9 + np.arange(0, 10**9, 999_983)
    assert unix_seconds(time_ns).tolist() == [each / 10**9 for each in time_ns.tolist()]


def test_a_frame_cut_anywhere_is_refused():
    frame = encode_push("s1", [("x", TIMES_NS, np.zeros(2))])
    for length in range(len(frame)):
        with pytest.raises(FrameError, match="needs at least"):
            decode_push(frame[:length])


def test_stray_bytes_and_other_versions_are_refused():
    frame = encode_push("s1", [])
    with pytest.raises(FrameError, match="1 bytes after"):
        decode_push(frame + b"\0")
    with pytest.raises(FrameError, match="version 2"):
        decode_push(b"\x02" + frame[1:])


def test_what_no_frame_can_hold_is_refused():
    with pytest.raises(FrameError, match="256 bytes"):
        encode_push("s" * 256, [])
    with pytest.raises(FrameError, match="2 times for 3 values"):
        encode_push("s1", [("x", TIMES_NS, np.zeros(3))])
