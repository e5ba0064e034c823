"""An export has all that it set out to write, says what it lacks, and costs in proportion to its samples."""

import csv
import resource
import shutil

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

import pipeline
from pipeline import PipelineError
from pipeline.archive import segment
from pipeline.archive.layout import SAMPLES, Manifest, save_manifest
from pipeline.archive.segment import Batch
from pipeline.export import job, parquet
from pipeline.export.selection import chosen_columns
from pipeline.export.write import export
from tests.archive.disk import Disk
from tests.export.files import EVERY_FORMAT, read_back
from tests.export.recordings import AsIfLive, arrays, exported, record
from tests.store.rig import EVERYTHING, group_plan, time_of


def in_segments(path, rig, count, samples=1000):
    """A ramp, with a file for each `samples`."""
    disk = Disk(path, rig, segment_bytes=1)
    for first in range(0, count * samples, samples):
        rig.write(np.arange(first, first + samples))
        disk.catch_up()
    return disk.close()


@pytest.fixture
def disk(open_rig, tmp_path):
    return in_segments(tmp_path / "run", open_rig().configure(group_plan({"v": "i4", "w": "i4"})), 12)


@pytest.mark.parametrize("kind", EVERY_FORMAT)
def test_it_is_whole_though_its_archive_is_deleted_meanwhile(disk, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(job, "MAX_BLOCK_SAMPLES", 500)

    def delete(_):
        shutil.rmtree(disk.path, ignore_errors=True)
        return True

    result = exported(pipeline.open(disk.path), tmp_path / "out", kind, progress=delete)
    assert (result.rows, result.notes, disk.path.exists()) == (24_000, (), False)
    found = read_back(tmp_path / "out", kind, {"v": "i4", "w": "i4"})
    assert found["v"][1].tolist() == found["w"][1].tolist() == list(range(12_000))


def test_beyond_the_files_that_it_may_open_a_deletion_makes_it_fail(disk, tmp_path, monkeypatch):
    monkeypatch.setattr(job, "MAX_BLOCK_SAMPLES", 500)
    monkeypatch.setattr(segment, "SPARE_DESCRIPTORS", resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    monkeypatch.setattr(resource, "setrlimit", lambda *_: None)

    def delete(_):
        shutil.rmtree(disk.path, ignore_errors=True)
        return True

    with pytest.raises(PipelineError, match="deleted before they could be exported"):
        exported(pipeline.open(disk.path), tmp_path / "out", "parquet", progress=delete)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize(("key", "expired"), [("v", 2500), ("v[3]", 250)])
def test_what_has_expired_is_counted_and_is_a_gap(open_rig, tmp_path, key, expired, is_live):
    disk = in_segments(tmp_path / "run", open_rig().configure(arrays({"v": "i4"}, 10)), 5)
    save_manifest(disk.path, Manifest(kind="history", created_ns=0))
    hub = pipeline.open(disk.path)
    for path in disk.segments(SAMPLES)[:3]:  # After it was opened, as in a history that rolls.
        path.unlink()
    hub.reader("s1").forget()
    range_ns = time_of(500), EVERYTHING[1]
    result = exported(hub, tmp_path / "out", "hdf5", key, range_ns=range_ns, is_live=is_live)
    (note,) = result.notes
    assert note.startswith(f"{key}: some of its raw samples have expired, {expired:,} samples")
    with h5py.File(tmp_path / "out") as file:
        gaps, first_ns = file[key]["gaps"][:], file[key]["wallclock_ns"][0]
    assert gaps.tolist() == [(time_of(500) - 1, first_ns, b"expired", 0)]
    assert result.rows * 5 == expired * 4


def test_damage_that_it_comes_upon_is_a_gap_with_a_note(disk, tmp_path):
    for number in (3, 7):
        path = disk.segments(SAMPLES)[number]
        data = bytearray(path.read_bytes())
        data[data.index(np.arange(1000 * number, 1000 * number + 9, dtype="i4").tobytes())] ^= 1
        path.write_bytes(data)
    result = exported(pipeline.open(disk.path), tmp_path / "out", "csv", "v")
    kept = [value for value in range(12_000) if value // 1000 not in (3, 7)]
    assert read_back(tmp_path / "out", "csv", {"v": "i4"})["v"][1].tolist() == kept
    assert any("lacks 2,000 samples" in note and "(damaged)" in note for note in result.notes)


def test_a_signal_that_stops_early_is_noted(rings, tmp_path):
    for label, count in (("long", 5000), ("short", 2001)):
        rings.add(label, np.arange(count), step_ns=10**6)
        hub = record(tmp_path / "run", rings.rigs[label].reader, label)
    range_ns = hub.extent("long:v")
    notes = exported(hub, tmp_path / "out", "csv", range_ns=range_ns).notes
    assert notes == ("short:v has no samples after 2 s",)


def test_a_wide_csv_reads_each_batch_once(open_rig, tmp_path, monkeypatch):
    names = [f"v{number}" for number in range(100)]
    rig = open_rig().configure(group_plan({name: "i2" if n % 2 else "f8" for n, name in enumerate(names)}))
    rig.write({name: number + np.arange(20) for number, name in enumerate(names)})
    hub, reads, read = record(tmp_path / "run", rig.reader), [], Batch.read
    monkeypatch.setattr(Batch, "read", lambda *arguments: reads.append(1) or read(*arguments))
    monkeypatch.setattr(job, "MAX_BLOCK_SAMPLES", 7)
    exported(hub, tmp_path / "out", "csv")
    with (tmp_path / "out").open() as file:
        found = [(row["signal"], float(row["value"])) for row in csv.DictReader(file)]
    assert found == [(name, number + k) for number, name in enumerate(names) for k in range(20)]
    assert len(reads) < 20


@pytest.mark.parametrize("rows", [1001, 10_001])
def test_parquet_has_no_more_column_chunks_at_ten_times_the_length(rings, tmp_path, monkeypatch, rows):
    monkeypatch.setattr(parquet, "MAX_BUFFER_ROWS", 64)
    monkeypatch.setattr(parquet, "MAX_COLUMN_CHUNKS", 30)
    for label, step_ns in (("a", 1000), ("b", 1500)):
        times_ns = rings.add(label, np.arange(rows, dtype="i4"), step_ns=step_ns)
        hub = record(tmp_path / "run", rings.rigs[label].reader, label)
    exported(hub, tmp_path / "out", "parquet")
    metadata = pq.read_metadata(tmp_path / "out")
    assert 2 * metadata.num_columns <= metadata.num_row_groups * metadata.num_columns <= 30
    found = read_back(tmp_path / "out", "parquet", {"a:v": "i4", "b:v": "i4"})
    assert found["a:v"][1].tolist() == found["b:v"][1].tolist() == list(range(rows))
    assert found["b:v"][0].tolist() == times_ns.tolist()


@pytest.mark.parametrize(("first", "last", "has_loss"), [(90, 110, True), (97, 102, True), (100, 110, False)])
def test_short_signals_that_are_read_together_have_the_notes_of_each_alone(
    plant, tmp_path, first, last, has_loss
):
    """Three cycles were lost before sample 100."""
    keys, times_ns = ("t", "slow", "id"), plant.read("t").time_ns
    asked = chosen_columns(plant, keys), times_ns[first], times_ns[last], times_ns[0]
    together = AsIfLive(plant)
    together.short_samples, together.envelopes, together.read_first = 1000, plant.envelopes, None
    results = {
        name: export(hub, tmp_path / name, *asked, format="csv")
        for name, hub in {"together": together, "alone": AsIfLive(plant), "disk": plant}.items()
    }
    assert results["together"] == results["alone"] == results["disk"]
    assert len({(tmp_path / name).read_bytes() for name in results}) == 1
    notes = [note.split(" (")[0] for note in results["together"].notes]
    assert notes == [f"{key} has 1 gap, and lacks 3 samples" for key in keys if has_loss]
