"""What holds in every format, from the disk and from a live hub."""

import resource
import signal

import numpy as np
import pytest

import pipeline
from pipeline.archive import segment
from pipeline.client import reading
from pipeline.errors import PipelineError
from pipeline.export import job, parquet
from pipeline.export.write import ExportCancelledError
from tests.archive.disk import Disk
from tests.export.files import EVERY_FORMAT, assert_same, read_back
from tests.export.recordings import arrays, exported, record
from tests.store.rig import START_NS, group_plan

every_format = pytest.mark.parametrize("kind", EVERY_FORMAT)
both_ways = pytest.mark.parametrize("is_live", [False, True], ids=["disk", "live"])
TYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"]


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "file"


@every_format
@both_ways
def test_any_bits_come_back(open_rig, tmp_path, out, kind, is_live):
    dice = np.random.default_rng(1)
    sent = {code: np.frombuffer(dice.bytes(600 * int(code[1])), code).copy() for code in TYPES}
    sent["u8"][0], sent["f4"][:4] = 9007199254740993, [np.nan, np.inf, -np.inf, -0.0]
    if kind == "filewriter-csv":  # It refuses these, and test_filewriter checks that.
        sent = {code: np.nan_to_num(values, posinf=3e38, neginf=-3e38) for code, values in sent.items()}
    rig = open_rig().configure(arrays({code: code for code in TYPES}, 3))
    times_ns = rig.write(sent, step_ns=100)
    result = exported(record(tmp_path / "run", rig.reader), out, kind, is_live=is_live)
    assert (result.rows, result.notes) == (6000, ())
    found = read_back(out, kind, {code: code for code in TYPES})
    assert list(found) == TYPES
    for code, (found_ns, values) in found.items():
        assert_same(values, sent[code], kind)
        assert np.array_equal(found_ns, times_ns[:: 3 if "filewriter" in kind else 1])


@every_format
@both_ways
def test_blocks_of_any_size_join_up(plant, out, monkeypatch, kind, is_live):
    for module, name in (
        (job, "MAX_BLOCK_SAMPLES"),
        (parquet, "MAX_BUFFER_ROWS"),
        (reading, "BLOCK_SAMPLES"),
    ):
        monkeypatch.setattr(module, name, 709 if module is reading else 97)
    has_cycles, shares = "filewriter" in kind, []
    keys = ["t", "fast"] if is_live and has_cycles else ["t", "fast", "slow", "id", "profile", "profile[2]"]
    keys = [key for key in keys if (key, kind) != ("slow", "filewriter-csv")]  # It has a NaN.
    result = exported(
        plant, out, kind, *keys, is_live=is_live, progress=lambda share: not shares.append(share)
    )
    traces = {key: plant.read(key) for key in keys}
    found = read_back(out, kind, {key: trace.values.dtype for key, trace in traces.items()})
    for key, trace in traces.items():
        assert_same(found[key][1], trace.values, kind)
        assert np.array_equal(found[key][0], (traces["t"] if has_cycles else trace).time_ns)
    assert result.rows == sum(map(len, traces.values()))
    for key, trace in traces.items():
        lack = f"{key} has 2 gaps, and lacks {len(trace) // 99} samples (0.003 s) between 0."
        assert sum(note.startswith(lack) and note.endswith("(loss)") for note in result.notes) == 1
    assert len(result.notes) == len(keys)
    assert (shares, shares[-1]) == (sorted(shares), 1)


@every_format
def test_calibration_is_applied_only_when_asked_for(plant, out, kind):
    exported(plant, out, kind, "fast", "id", is_calibrated=True)
    found = read_back(out, kind, {"fast": "f8", "id": "u8"})
    assert_same(found["fast"][1], plant.read("fast").values * 0.5 - 1, kind)
    assert_same(found["id"][1], plant.read("id").values, kind)


def retyped(open_rig, path, *runs):
    rig = open_rig()
    for values in runs:
        rig.configure(group_plan({"v": values.dtype.str[1:]})).write(values)
    return record(path, rig.reader)


@pytest.mark.parametrize("kind", EVERY_FORMAT[1:])
@both_ways
def test_a_type_widens_across_a_config(open_rig, tmp_path, out, kind, is_live):
    hub = retyped(open_rig, tmp_path / "run", np.array([-3, 4], "i2"), np.array([2**32 - 1], "u4"))
    result = exported(hub, out, kind, is_live=is_live)
    assert result.notes == ("v has 1 gap", "v changes its type, so all of it is written as int64")
    assert_same(read_back(out, kind, {})["v"][1], np.array([-3, 4, 2**32 - 1], "i8"), kind)
    exported(hub, out, kind, is_live=is_live, range_ns=(0, START_NS + 1000))
    assert_same(read_back(out, kind, {})["v"][1], np.array([-3, 4], "i2"), kind)


@both_ways
def test_no_change_of_type_rounds_a_value(open_rig, tmp_path, out, is_live):
    hub = retyped(open_rig, tmp_path / "run", np.array([2**53 + 1], "u8"), np.array([0.1], "f4"))
    for kind in EVERY_FORMAT[1:]:
        with pytest.raises(PipelineError, match=r"v is uint64 and then float32.*or choose CSV"):
            exported(hub, out, kind, is_live=is_live)
    assert not list(out.parent.iterdir())
    exported(hub, out, "csv", is_live=is_live)
    assert [line.split(",")[3] for line in out.read_text().split()[1:]] == ["9007199254740993", "0.1"]


@pytest.fixture
def ramp(open_rig, tmp_path):
    """In four segments."""
    rig = open_rig().configure(group_plan({"v": "i4"}))
    disk = Disk(tmp_path / "run", rig, segment_bytes=1)
    for part in np.arange(40_000).reshape(4, -1):
        rig.write(part)
        disk.catch_up()
    return disk.close()


@every_format
def test_what_the_archive_lacks_is_reported(ramp, out, kind):
    ramp.segments(-1)[1].unlink()
    expired, lost = exported(pipeline.open(ramp.path), out, kind).notes
    amount = "10,000 samples (0.010001 s) between 0.009999 and 0.02 s"
    assert expired == f"v: some of its raw samples have expired, {amount}"
    assert "a segment is missing or cut" in lost
    assert_same(read_back(out, kind, {"v": "i4"})["v"][1], np.r_[0:10_000, 20_000:40_000].astype("i4"), kind)


def test_a_long_segment_is_read_in_steps_and_past_the_cache(open_rig, tmp_path, out, monkeypatch):
    rig = open_rig().configure(group_plan({"v": "i4"}))
    disk = Disk(tmp_path / "run", rig)
    for part in np.arange(40_000).reshape(40, -1):
        rig.write(part, offsets_ns=np.arange(1000) ** 2)
        disk.catch_up()
    assert len(disk.close().segments(-1)) == 1
    monkeypatch.setattr(segment, "SCAN_BYTES", 30_000)
    segment._copied.cache_clear()
    exported(pipeline.open(disk.path), out, "filewriter")
    assert np.array_equal(read_back(out, "filewriter", {})["v"][1], np.arange(40_000))
    assert len(segment._copied.cache) <= 4


def test_a_history_may_be_evicted_meanwhile(ramp, out, monkeypatch):
    monkeypatch.setattr(job, "MAX_BLOCK_SAMPLES", 10_000)
    deleted = ramp.segments(-1)[2]
    result = exported(pipeline.open(ramp.path), out, "hdf5", progress=lambda _: not deleted.unlink(True))
    assert (result.rows, result.notes) == (40_000, ())
    assert np.array_equal(read_back(out, "hdf5", {})["v"][1], np.arange(40_000))


@every_format
@pytest.mark.parametrize("at_share", [0, 1])
def test_a_cancel_leaves_the_old_file(plant, out, kind, at_share):
    out.write_text("old")
    with pytest.raises(ExportCancelledError):
        exported(plant, out, kind, progress=lambda share: share < at_share)
    assert (out.read_text(), list(out.parent.iterdir())) == ("old", [out])


@every_format
@pytest.mark.parametrize("room_bytes", [100, 9000, 20_000])
def test_a_full_disk_leaves_no_file(plant, out, kind, room_bytes):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, limits[1]))
    try:
        with pytest.raises(PipelineError, match=r"^cannot write .*file: File too large$"):
            exported(plant, out, kind, "t", "fast", "id", "profile")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert not list(out.parent.iterdir())


def test_a_file_that_appears_meanwhile_is_not_replaced(plant, out):
    with pytest.raises(PipelineError, match="exists already"):
        exported(plant, out, "csv", may_replace=False, progress=lambda _: bool(out.write_text("theirs")))
    assert (out.read_text(), list(out.parent.iterdir())) == ("theirs", [out])
