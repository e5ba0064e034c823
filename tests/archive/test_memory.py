"""A reader that follows the history does not grow with it."""

import gc
import tracemalloc
import weakref

import numpy as np

from pipeline.archive import source_reader
from pipeline.archive.deletion import delete_run
from pipeline.archive.layout import SAMPLES
from pipeline.archive.source_reader import SourceReader
from pipeline.archive.verification import losses
from pipeline.store.query.signal_reader import SignalReader
from tests.store.rig import EVERYTHING, assert_ramp, group_plan


def indexed_batches(disk):
    return sum(len(each._batches) for run in disk.reader.loaded() for each in run.segments(SAMPLES))


def test_it_forgets_where_old_batches_are_and_finds_them_again(open_ramp, disk_of, monkeypatch):
    monkeypatch.setattr(source_reader, "INDEX_S", 0.0)
    ramp = open_ramp()
    disk, counts = disk_of(ramp, segment_bytes=10_000), []
    for _ in range(200):
        ramp.run(100)
        disk.catch_up().signal_reader().extent()
        counts.append(indexed_batches(disk))
    assert len(disk.segments(SAMPLES)) > 20
    assert 0 < max(counts[100:]) <= max(counts[:50]) < 20
    assert_ramp(disk.signal_reader().read(*EVERYTHING), 0, ramp.count)
    assert indexed_batches(disk) == 200


def reconfigured(rig, disk, count):
    """A run for each CONFIG, with the values counting on."""
    for _ in range(count):
        rig.configure(rig.plan).write(np.arange(10) + 10 * len(disk.reader.listed()))
        disk.catch_up()


def test_an_old_run_takes_under_two_kilobytes_and_can_still_be_read(open_rig, disk_of, monkeypatch):
    monkeypatch.setattr(source_reader, "SETTLED_NS", -(10**9))
    monkeypatch.setattr(source_reader, "LOADED_RUNS", 2)
    rig = open_rig().configure(group_plan({f"v{number}": "i4" for number in range(20)}))
    disk, sizes_bytes = disk_of(rig), []
    for count in (5, 45):
        reconfigured(rig, disk, count)
        tracemalloc.start()
        reader = SourceReader(disk.reader.directory)
        assert len(reader.spans("v0", None)) == len(disk.reader.listed())
        gc.collect()
        # pathlib interns names, and the table for those may happen to double.
        traces = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(False, "*pathlib*")]).traces
        sizes_bytes.append(sum(trace.size for trace in traces))
        tracemalloc.stop()
    assert (sizes_bytes[1] - sizes_bytes[0]) / 45 < 2000
    history = SignalReader(None, "v7", disk=reader)
    assert history.read(*EVERYTHING).values.tolist() == list(range(500))

    first, second, *_ = disk.segments(SAMPLES)
    first.unlink()
    data = bytearray(second.read_bytes())
    data[data.index(np.arange(10, 20, dtype="i4").tobytes())] ^= 1
    second.write_bytes(data)
    history = SignalReader(None, "v0", disk=(reader := SourceReader(disk.reader.directory)))
    assert history.read(*EVERYTHING).values.tolist() == list(range(20, 500))
    disk.segments(SAMPLES)[1].unlink()
    reader.forget()
    assert history.read(*EVERYTHING).values.tolist() == list(range(30, 500))
    assert sum("is damaged" in note for note in losses(reader, is_evicted=True)) == 1


def test_it_keeps_nothing_of_runs_that_have_been_evicted(open_rig, disk_of, monkeypatch):
    monkeypatch.setattr(source_reader, "SETTLED_NS", -(10**9))
    monkeypatch.setattr(source_reader, "LOADED_RUNS", 2)
    rig = open_rig().configure(group_plan({"v": "i4"}))
    reconfigured(rig, disk := disk_of(rig), 10)
    reader = SourceReader(disk.reader.directory)
    history = SignalReader(None, "v", disk=reader)
    assert len(history.read(*EVERYTHING)) == 100
    loaded = [weakref.ref(run) for run in reader.loaded()][:8]
    assert all(each() for each in loaded)
    for run in loaded:
        delete_run(run().directory)
    reader.forget()
    assert history.read(*EVERYTHING).values.tolist() == list(range(80, 100))
    gc.collect()
    assert not any(each() for each in loaded)
