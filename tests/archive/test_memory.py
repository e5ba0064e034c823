"""A reader that follows the history does not grow with it."""

from pipeline.archive import source_reader
from pipeline.archive.names import SAMPLES
from tests.store.rig import EVERYTHING, assert_ramp


def indexed_batches(disk):
    return sum(len(each._batches) for strip in disk.reader.strips() for each in strip.segments(SAMPLES))


def test_it_forgets_where_old_batches_are_and_finds_them_again(open_ramp, disk_of, monkeypatch):
    monkeypatch.setattr(source_reader, "INDEX_S", 0.0)
    ramp = open_ramp()
    disk, counts = disk_of(ramp, segment_bytes=10_000), []
    for _ in range(200):
        ramp.run(100)
        disk.catch_up().history().extent()
        counts.append(indexed_batches(disk))
    assert len(disk.segments(SAMPLES)) > 20
    assert 0 < max(counts[100:]) <= max(counts[:50]) < 20
    assert_ramp(disk.history().read(*EVERYTHING), 0, ramp.count)
    assert indexed_batches(disk) == 200
