"""Archives that were cut, edited or never finished, as `pipeline.open` finds them."""

import gc
import json
import os
import resource

import numpy as np
import pytest

import pipeline
from pipeline import PipelineError
from pipeline.archive.layout import LEVELS, SAMPLES
from pipeline.archive.source_reader import SourceReader
from tests.store.rig import EVERYTHING, assert_ramp, time_of

BATCH, BATCHES = 2000, 6


@pytest.fixture
def written(open_ramp, disk_of):
    def written(**options):
        ramp = open_ramp()
        disk = disk_of(ramp, **options)
        for number in range(BATCHES):
            ramp.run(BATCH)
            disk.catch_up(5.0 * number)
        return disk

    return written


def cut(path, size_bytes):
    os.truncate(path, max(path.stat().st_size - size_bytes, 0))


def check_whole_up_to(hub, end):
    assert_ramp(hub.read("v"), 0, end)
    assert hub.extent("v") == (time_of(0), time_of(end - 1))
    assert (hub.measure("v").count, hub.envelope("v", points=10).values[-1]) == (end, end - 1)


def test_a_finished_archive_has_no_notes(written):
    hub = pipeline.open(written().close().path)
    check_whole_up_to(hub, BATCH * BATCHES)
    assert hub.notes() == []


@pytest.mark.parametrize("size_bytes", [0, 1, 17, 4096])
def test_a_killed_recorder_leaves_every_whole_batch(written, size_bytes):
    disk = written()
    disk.copier.abandon()
    cut(disk.segments(SAMPLES)[-1], size_bytes)
    hub = pipeline.open(disk.path)
    check_whole_up_to(hub, BATCH * (BATCHES - bool(size_bytes)))
    (note,) = hub.sources()[0].notes
    assert "rig:v: it is being written, or was cut short, and lacks anything after 2027-01-15" in note
    assert ("bytes of a torn tail" in note) == bool(size_bytes)


@pytest.mark.parametrize(("size_bytes", "lost"), [(1, 0), (17, BATCH), (4096, BATCH), (20_000, 3 * BATCH)])
def test_the_tail_cut_off_a_finished_copy_is_reported(written, size_bytes, lost):
    disk = written().close()
    cut(disk.segments(SAMPLES)[-1], size_bytes)
    hub = pipeline.open(disk.path)
    check_whole_up_to(hub, BATCH * BATCHES - lost)
    (note,) = hub.notes()
    assert (f"its tail is lost: {lost:,} samples" if lost else "no sample is lost") in note


@pytest.mark.parametrize("level", LEVELS[1:])
@pytest.mark.parametrize("size_bytes", [1, 17, 4096])
def test_cut_summaries_lose_no_sample(written, level, size_bytes):
    disk = written().close()
    cut(disk.segments(level)[-1], size_bytes)
    hub = pipeline.open(disk.path)
    check_whole_up_to(hub, BATCH * BATCHES)
    assert "no sample is lost" in hub.notes()[0]


def test_zeros_after_a_power_cut_are_not_samples(written):
    disk = written()
    disk.copier.abandon()
    path = disk.segments(SAMPLES)[-1]
    path.write_bytes(path.read_bytes()[: -4 * BATCH - 300] + bytes(100_000))
    trace = pipeline.open(disk.path).read("v")
    assert_ramp(trace, 0, BATCH * (BATCHES - 1))
    assert [gap.cause for gap in trace.gaps] == ["damaged"]


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: cut(path, 17)])
def test_a_segment_lost_in_the_middle_is_a_gap(written, damage):
    disk = written(segment_bytes=1).close()
    damage(disk.segments(SAMPLES)[2])
    hub = pipeline.open(disk.path)
    trace = hub.read("v")
    assert trace.values.tolist() == [*range(2 * BATCH), *range(3 * BATCH, BATCH * BATCHES)]
    assert trace.gaps == (pipeline.Gap(time_of(2 * BATCH - 1), time_of(3 * BATCH), "expired"),)
    assert np.all(np.diff(hub.envelope("v", points=40).time_ns) > 0)
    assert "a segment is missing or cut" in hub.notes()[0]


def zero_a_batch(path, number):
    data = path.read_bytes()
    at = data.index(np.arange(number * BATCH, number * BATCH + 8, dtype="i4").tobytes())
    path.write_bytes(data[: at - 512] + bytes(4096) + data[at + 3584 :])


@pytest.mark.parametrize("number", [1, 2, 5])
def test_zeros_within_a_sealed_segment_hide_only_their_batch(written, number):
    disk = written(segment_bytes=12_000).close()
    zero_a_batch(disk.segments(SAMPLES)[number // 2], number)
    left = [*range(number * BATCH), *range((number + 1) * BATCH, BATCH * BATCHES)]
    hub = pipeline.open(disk.path)
    trace = hub.read("v")
    assert (trace.values.tolist(), [gap.cause for gap in trace.gaps]) == (left, ["damaged"])
    assert hub.notes()


def test_damage_in_the_history_stops_neither_its_writer_nor_a_copy(open_ramp, disk_of):
    ramp = open_ramp()
    history = disk_of(ramp, "history", segment_bytes=1)
    for _ in range(3):
        ramp.run(BATCH)
        history.catch_up()
    zero_a_batch(history.segments(SAMPLES)[1], 1)
    history.crash()
    ramp.run(BATCH)
    values = history.close().signal_reader().read(*EVERYTHING).values
    assert values.tolist() == [*range(BATCH), *range(2 * BATCH, 4 * BATCH)]
    description = history.segments(SAMPLES)[-1].with_name("strip.json")
    description.write_text(description.read_text().replace('"i4"', '"f4"'))
    past = SourceReader(history.reader.directory, "live")
    copy = disk_of(ramp, start_ns=time_of(10), stop_ns=time_of(3 * BATCH + 9), history=past).close()
    assert_ramp(copy.signal_reader().read(*EVERYTHING), 10, 3 * BATCH + 10)


def test_a_recording_that_lost_its_first_segment_says_so(written):
    disk = written(segment_bytes=1).close()
    disk.segments(SAMPLES)[0].unlink()
    hub = pipeline.open(disk.path)
    assert_ramp(hub.read("v"), BATCH, BATCH * BATCHES)
    assert "first segments are missing" in hub.notes()[0]


@pytest.mark.parametrize(("name", "samples"), [("end.json", BATCH * BATCHES), ("strip.json", None)])
def test_a_cut_description_is_survived_or_named(written, name, samples):
    disk = written().close()
    cut(disk.segments(SAMPLES)[0].with_name(name), 17)
    hub = pipeline.open(disk.path)
    if samples:
        check_whole_up_to(hub, samples)
    else:
        assert (hub.signals(), "strip.json is damaged" in hub.notes()[0]) == ([], True)


def test_a_cut_manifest_hides_no_sample(written):
    disk = written().close()
    cut(disk.path / "archive.json", 17)
    hub = pipeline.open(disk.path)
    check_whole_up_to(hub, BATCH * BATCHES)
    assert "archive.json is damaged" in hub.notes()[0]


def test_a_later_version_is_refused(written):
    path = written().close().path / "archive.json"
    path.write_text(json.dumps({"format": "streamhub-archive", "version": 3, "kind": "other"}))
    with pytest.raises(PipelineError, match="has format version 3, and this release reads 2; upgrade"):
        pipeline.open(path.parent)


@pytest.mark.parametrize(("name", "reason"), [("none", "does not exist"), (".", "not a folder with an")])
def test_another_path_is_refused(tmp_path, name, reason):
    with pytest.raises(PipelineError, match=reason):
        pipeline.open(tmp_path / name)


def test_it_cannot_be_changed(written):
    with pipeline.open(written().close().path) as hub, pytest.raises(PipelineError, match="only a live hub"):
        hub.trigger().arm()


def test_a_star_import_leaves_the_built_in_open_alone():
    names = {}
    exec("from pipeline import *", names)
    assert "connect" in names
    assert "open" not in names


@pytest.mark.parametrize("lacking_bytes", [4, 480, 8500])
def test_room_that_comes_just_after_a_short_write_adds_no_false_samples(open_ramp, disk_of, lacking_bytes):
    ramp, sizes_bytes = open_ramp(), []
    disk = disk_of(ramp)
    for _ in range(2):
        ramp.run(BATCH)
        (segment,) = disk.catch_up().segments(SAMPLES)
        sizes_bytes.append(segment.stat().st_size)
    ramp.run(BATCH)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(
        resource.RLIMIT_FSIZE, (2 * sizes_bytes[1] - sizes_bytes[0] - lacking_bytes, limits[1])
    )
    try:
        with pytest.raises(OSError, match="too large"):
            disk.catch_up()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    disk.copier = None  # As when the recorder stops.
    gc.collect()
    assert_ramp(disk.signal_reader().read(*EVERYTHING), 0, 2 * BATCH)
    disk.copier = disk.new_copier()
    assert_ramp(disk.catch_up().signal_reader().read(*EVERYTHING), 0, 3 * BATCH)
