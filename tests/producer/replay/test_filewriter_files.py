import struct

import numpy as np
import pytest

from pipeline import PipelineError
from pipeline.producer.replay.files import read_file
from pipeline.producer.replay.streams import ReadOptions
from tests.producer.replay.files import SHARED, assert_same_bits, needs_shared, read, whole, write_filewriter
from tests.producer.replay.simulated import ingested

HEADER = "#Time (uint32)[1],Big (uint64)[1],F (float32)[1],A (int8)[3]\n"
LIVE = [("Counter", "u4"), ("Time", "u4"), ("Sine", "f4"), ("Slow", "f8"), ("Wave", "i2", 10)]
REAL_FILES = {
    "marte2-live/realtime": (194, LIVE),
    "marte2-live/independent": (232, [("Trigger", "u1"), *LIVE]),
    "filewriter/ukaea_filewriter_output": (118, [*LIVE[:2], ("Signal3", "i1", 8)]),
    "filewriter/ukaea_filewriter_test": (80, LIVE[:2]),
}


@needs_shared
@pytest.mark.parametrize("speed", [1, 1000])
@pytest.mark.parametrize(
    "name", [f"{name}.bin" for name in REAL_FILES] + [f"{name}.csv" for name in REAL_FILES if "live" in name]
)
def test_marte2s_own_files_replay_exactly(name, speed):
    path, (header_bytes, fields) = SHARED / name, REAL_FILES[name[:-4]]
    records = np.fromfile(path.with_suffix(".bin"), fields, offset=header_bytes)
    time_ns = (records["Time"] - records["Time"][0]).astype(int) * 1000
    jumps = np.flatnonzero(np.diff(records["Counter"]) > 1) + 1
    traces, _ = ingested(*read_file(path, ReadOptions()).streams, speed)
    origin_ns = traces["Time"].time_ns[0]
    for column, signal in enumerate(records.dtype.names):
        trace, expected = traces[signal], records[signal].ravel()
        if path.suffix == ".csv" and expected.dtype.kind == "f":
            expected = np.loadtxt(path, expected.dtype, delimiter=";", usecols=column)
        assert_same_bits(trace.values, expected)
        assert np.array_equal(trace.time_ns[:: records[signal][0].size] - origin_ns, time_ns)
        assert {gap.stop_ns - origin_ns for gap in trace.gaps} >= set(time_ns[jumps])
    if "Wave" in traces:
        assert set(np.diff(traces["Wave"].time_ns.reshape(-1, 10)).flat) == {100_000}
        assert len(traces["Wave"].gaps) == len(jumps)


def csv(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "log.csv"
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_csv_keeps_types_and_reads_both_kinds_of_array(tmp_path, separator, encoding):
    rows = "0,18446744073709551615,NaN,{ 1 2 3 } \r\n\r\n1000,1,+Inf,{-1,-2,-3}\r\n2000,2,-Inf,{0,0,0}\r\n"
    text = HEADER + rows + "3000,3,?,{4,5,6}\n4000,4,0.1,{7,8,9}\n"
    times_ns, values, notes = read(csv(tmp_path, text.replace(",", separator), encoding))
    assert (times_ns, notes) == ([0, 10**6, 2 * 10**6, 3 * 10**6, 4 * 10**6], [])
    assert_same_bits(values["Big"], np.array([2**64 - 1, 1, 2, 3, 4], "u8"))
    assert_same_bits(values["F"], np.array([np.nan, np.inf, -np.inf, np.nan, 0.1], "f4"))
    assert_same_bits(values["A"][:2], np.array([[1, 2, 3], [-1, -2, -3]], "i1"))


@pytest.mark.parametrize(
    ("last", "rows", "note"),
    [
        ("1000,2", 1, "line 3, is torn"),
        ("1000,2,3,{ 1 2 3", 1, "is torn"),
        ("1000,2,3,{1,2,3}", 2, "no line end"),
    ],
)
def test_csv_tells_of_a_torn_end(tmp_path, last, rows, note):
    times_ns, _, (told,) = read(csv(tmp_path, HEADER + "0,1,2,{1,2,3}\n" + last))
    assert len(times_ns) == rows
    assert note in told


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0,1,2,5,{1,2,3}", "line 3 has 7 values, where the header has 6"),
        ("0,1,2,{1,2,300}", "line 3 has '300' for 'A', which is int8"),
        ("0,?,2,{1,2,3}", r"line 3 has '\?' for 'Big'"),
    ],
)
def test_csv_names_a_bad_line(tmp_path, row, cause):
    with pytest.raises(PipelineError, match=cause):
        read(csv(tmp_path, f"{HEADER}\n{row}\n"))


@pytest.mark.parametrize(
    "text",
    [
        "v (float32)[1],#Time (uint32)[1]\n0.5,0\n1.5,1000\n",
        "Time (UINT32)[1],v (Float32)[1]\n0.0,0.5\n1000.0,1.5\n",
        "#Time (uint32)[1] ,v (float32)[1] \n0,0.5\n1000,1.5\n",
        "#Time \uff08uint32\uff09[1],v (float32)\uff3b1\uff3d\n0,0.5\n1000,1.5\n",
        "#Time (uint32)[1];v (float32)[1]\n0;0,5\n1000;1,5\n",
    ],
)
def test_csv_that_a_spreadsheet_has_saved_again(tmp_path, text):
    times_ns, values, _ = read(csv(tmp_path, text))
    assert times_ns == [0, 10**6]
    assert_same_bits(values["v"], np.array([0.5, 1.5], "f4"))


def test_binary_tells_of_a_torn_end(tmp_path):
    path = write_filewriter(tmp_path / "log", Time=np.arange(3, dtype="u4"), v=np.arange(3.0))
    path.write_bytes(path.read_bytes()[:-5])
    times_ns, _, notes = read(path)
    assert times_ns == [0, 1000]
    assert notes == ["the last record is torn, with 7 of its 12 bytes, and is left out"]


@pytest.mark.parametrize("dtype", ["u4", "i4", "u2"])
def test_time_wraps_without_a_seam_in_every_chunk(tmp_path, dtype):
    step_us = 2**15 if dtype != "u2" else 100
    time_us = np.arange(400_000) * step_us
    assert (
        read(write_filewriter(tmp_path / "log", Time=time_us.astype(dtype)))[0] == (time_us * 1000).tolist()
    )


def test_another_time_or_a_rate(tmp_path):
    path = write_filewriter(tmp_path / "log", Time=np.zeros(3, "u4"), Abs=2**60 + np.array([0, 1, 3], "u8"))
    assert read(path, time="Abs", time_unit="ns")[0] == [0, 1, 3]
    assert read(path, time="Abs")[0] == [0, 1, 3]
    assert read(path, rate_hz=3)[0] == [0, 333_333_333, 666_666_667]
    assert list(read(path, rate_hz=3, signals=("Abs",))[1]) == ["Abs"]
    for options, cause in [
        ({}, "its time does not rise"),
        (
            {"time": "Abs", "time_unit": "us"},
            "record 1 has the time 1152921504606846976, which is out of range",
        ),
        ({"time": "t"}, "no signal 't'; give --rate, or --time with one of 'Time', 'Abs'"),
        ({"signals": ("x",)}, "no signal 'x'"),
    ]:
        with pytest.raises(PipelineError, match=cause):
            read(path, **options)


@pytest.mark.parametrize("options", [{}, {"time": "tShot"}])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_float_time_counts_seconds(tmp_path, options, dtype):
    rows = "-1.0010,1\n-1.0009,2\n-1.0008,3\n"
    contents = read_file(
        csv(tmp_path, f"#tShot ({dtype})[1],Ip (float32)[1]\n{rows}"), ReadOptions(**options)
    )
    (stream,) = contents.streams
    assert (whole(stream)[0], stream.period_ns, stream.duration_ns) == (
        [0, 100_000, 200_000],
        100_000,
        200_000,
    )
    assert ["taken as the time" in note for note in contents.notes] == [True] * (not options) + [False]


def test_a_timers_microseconds_may_have_been_made_floats(tmp_path):
    assert read(write_filewriter(tmp_path / "log", Time=np.arange(3) * 1e3))[0] == [0, 10**6, 2 * 10**6]


def test_long_names_are_shortened_and_stay_distinct(tmp_path):
    names = [f"{'é' * 17}{middle}{'b' * 35}" for middle in "xy"]
    header = ",".join(f"{name} (uint8)[1]" for name in ("Time", *names))
    _, values, notes = read(csv(tmp_path, f"#{header}\n0,1,2\n"))
    assert [(len(name.encode()) <= 63, each.tolist()) for name, each in values.items()][1:] == [
        (True, [1]),
        (True, [2]),
    ]
    assert [note.split("'")[1::2] for note in notes] == [
        [*each] for each in zip(names, list(values)[1:], strict=True)
    ]


def test_binary_with_a_bool_a_char8_and_names_that_were_cut_alike(tmp_path):
    entries = [
        (2052, b"Time", 1),
        (552, b"On", 1),
        (536, b"Text", 2),
        (512, b"n" * 32, 1),
        (512, b"n" * 32, 1),
    ]
    header = struct.pack("<I", 5) + b"".join(struct.pack("<H32sI", *entry) for entry in entries)
    (tmp_path / "log").write_bytes(header + struct.pack("<I?2sbb", 0, True, b"AB", -1, -2))
    _, values, (note,) = read(tmp_path / "log")
    wanted = {"Time": [0], "On": [1], "Text": [[65, 66]], "n" * 32: [-1], "n" * 32 + "_2": [-2]}
    assert ({name: each.tolist() for name, each in values.items()}, note[-3:]) == (wanted, "_2'")


def test_a_file_may_have_a_signal_with_our_clocks_name(tmp_path):
    path = write_filewriter(tmp_path / "log", Time=np.arange(3, dtype="u4"), ReplayTime=np.ones(3, "u8"))
    trace = ingested(*read_file(path, ReadOptions()).streams)[0]["ReplayTime"]
    assert (trace.values.tolist(), np.diff(trace.time_ns).tolist()) == ([1, 1, 1], [1000, 1000])


def test_binary_tells_of_a_name_that_cannot_be_decoded(tmp_path):
    entries = struct.pack("<H32sI", 2052, b"Time", 1) + struct.pack("<H32sI", 512, b"T\xb0C", 1)
    (tmp_path / "log").write_bytes(struct.pack("<I", 2) + entries + struct.pack("<Ib", 0, 1))
    _, values, (note,) = read(tmp_path / "log")
    assert list(values) == ["Time", "T\ufffdC"]
    assert "cannot be decoded as UTF-8" in note
