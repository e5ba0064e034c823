"""A flipped bit is a gap with a note, never a sample, and `streamhub verify` finds it."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import pipeline
from pipeline.archive.layout import LEVELS, SAMPLES
from pipeline.archive.verification import verify
from pipeline.protocol.results import Gap
from tests.store.rig import EVERYTHING, assert_ramp, group_plan, time_of
from tests.store.stories import Overruns
from tests.support.hub import refusal, streamhub

BATCH, BATCHES = 500, 6
RELEASED = Path(__file__).with_name("released")


@pytest.fixture
def written(open_ramp, disk_of):
    def written(batch=BATCH, batches=BATCHES, **options):
        ramp = open_ramp()
        disk = disk_of(ramp, **options)
        for number in range(batches):
            ramp.run(batch)
            disk.catch_up(100.0 * number)
        return disk

    return written


def flip(path, at, bit=0):
    with path.open("r+b") as file:
        file.seek(at)
        byte = file.read(1)[0]
        file.seek(at)
        file.write(bytes([byte ^ 1 << bit]))


@contextmanager
def flipped(path, at, bit=0):
    flip(path, at, bit)
    yield
    flip(path, at, bit)


def flip_sample(path, value):
    flip(path, path.read_bytes().index(np.arange(value, value + 4, dtype="i4").tobytes()))


def batches_of(disk, level):
    return [each for segment in next(disk.reader.loaded()).segments(level) for each in segment.batches()]


def test_verify_finds_a_flip_in_any_byte_of_a_batch(written):
    disk = written(batch=4, batches=2).close()
    (segment,) = next(disk.reader.loaded()).segments(SAMPLES)
    assert verify(disk.path).damage == []
    for at in range(0, segment.path.stat().st_size, 3):
        with flipped(segment.path, at, at % 8):
            again = type(segment)(segment.path.parent, segment.name, segment._schema, 2)
            again.check()
            assert again.faults or not again.is_sealed(), at


@pytest.mark.parametrize("is_finished", [True, False])
def test_a_flip_anywhere_costs_at_most_its_batch_and_is_never_a_sample(written, is_finished):
    disk = written(segment_bytes=9000)
    disk.close() if is_finished else disk.copier.abandon()
    rng = np.random.default_rng(int(is_finished))
    for path in [each for level in LEVELS for each in disk.segments(level)]:
        size_bytes = path.stat().st_size
        for at in [5, size_bytes - 3, *rng.integers(size_bytes, size=12 if "samples" in path.name else 2)]:
            with flipped(path, at, rng.integers(8)):
                hub = pipeline.open(disk.path)
                trace, envelope = hub.read("v"), hub.envelope("v", points=8)
                assert np.array_equal(trace.time_ns, time_of(trace.values.astype(int))), (path, at)
                assert np.array_equal(envelope.time_ns, time_of(envelope.values.astype(int)))
                assert verify(disk.path).damage, (path, at)
                if len(trace) < BATCH * BATCHES:
                    assert len(trace) == BATCH * (BATCHES - 1)
                    assert any("is damaged" in note for note in hub.notes())
                    gaps = hub.read("v", time_of(0), time_of(BATCH * BATCHES - 1)).gaps
                    assert [gap.cause for gap in gaps] == ["damaged"], (path, at)


def test_the_gap_is_exact_and_the_note_names_the_file(written):
    disk = written().close()
    (path,) = disk.segments(SAMPLES)
    flip_sample(path, 2 * BATCH + 77)
    hub = pipeline.open(disk.path)
    trace = hub.read("v")
    assert trace.values.tolist() == [*range(2 * BATCH), *range(3 * BATCH, BATCHES * BATCH)]
    assert trace.gaps == (Gap(time_of(2 * BATCH - 1), time_of(3 * BATCH), "damaged"),)
    assert [note for note in hub.notes() if f"{path.name} is damaged, and 500 samples" in note]
    assert hub.measure("v").count == BATCH * BATCHES  # Its summaries are whole.


def test_each_block_of_a_large_batch_is_checked_whenever_it_is_read(written):
    disk = written(batch=200_000, batches=2).close()
    hub = pipeline.open(disk.path)
    assert_ramp(hub.read("v"), 0, 400_000)
    flip_sample(disk.segments(SAMPLES)[0], 399_000)
    assert_ramp(hub.read("v"), 0, 200_000)


def test_many_damaged_files_do_not_fail_a_query(written):
    disk = written(batch=100, batches=60, segment_bytes=1).close()
    for number, path in list(enumerate(disk.segments(SAMPLES)))[1:-1:2]:
        flip_sample(path, 100 * number + 50)
    trace = pipeline.open(disk.path).read("v")
    assert (len(trace), len(trace.gaps)) == (3100, 29)


def test_damaged_summaries_whose_samples_have_expired_are_a_gap(written):
    disk = written(batch=5000).close()
    second = batches_of(disk, 0)[1]
    for path in disk.segments(SAMPLES):
        path.unlink()
    flip(second.segment.path, second.offset_bytes + second.size_bytes - 100)
    trace = disk.signal_reader().envelope(*EVERYTHING, 200)
    assert Gap(time_of(second.first_index - 1), time_of(second.end_index), "damaged") in trace.gaps
    assert (trace.values[0], trace.values[-1]) == (0, 5000 * BATCHES - 1)


def test_packed_rows_and_gaps_are_checked_too(open_rig, disk_of):
    story = Overruns(open_rig(), group_plan({"v": "i2"}), 0)
    disk = disk_of(story.rig)
    for _ in range(3):
        story.overrun(100, events=("loss",))
        disk.catch_up()
    disk.close()
    for level in LEVELS:
        batch = batches_of(disk, level)[-1]
        with flipped(batch.segment.path, batch.offset_bytes + batch.size_bytes - 12):
            trace = pipeline.open(disk.path).read("v")
            assert len(trace) == (200 if level == SAMPLES else 300)
            assert {gap for gap in trace.gaps if gap.cause != "damaged"} <= set(story.truth.gaps)
            assert verify(disk.path).damage


@pytest.mark.parametrize("name", ["archive.json", "strip.json", "end.json"])
def test_no_flip_in_a_description_passes(written, name):
    disk = written(batches=1).close()
    (path,) = disk.path.rglob(name)
    text = path.read_bytes()
    for at in range(0, len(text), 2):
        with flipped(path, at, at // 2 % 3):
            try:
                assert verify(disk.path).damage, text[at - 20 : at + 1]
            except pipeline.PipelineError as error:
                assert "has format version" in str(error)  # noqa: PT017
    path.write_text(json.dumps(json.loads(text), indent=4), newline="\r\n")
    assert verify(disk.path).damage == []


def test_a_wrong_calibration_is_never_applied(tmp_path):
    shot = shutil.copytree(RELEASED / "version-2" / "shot", tmp_path / "shot")
    flip(shot / "archive.json", (shot / "archive.json").read_bytes().index(b"-2.0") + 1)
    hub = pipeline.open(shot)
    assert (hub.manifest.kind, list(hub.calibrations()), len(hub.read("Probe"))) == ("shot", [], 100)
    assert "so the calibration is lost" in hub.notes()[0]


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("number", [0, -1])
def test_verify_misses_no_file(written, level, number):
    disk = written(segment_bytes=1).close()
    disk.segments(level)[number].unlink()
    assert verify(disk.path).damage


def test_a_killed_recorders_torn_tail_is_no_damage(written):
    disk = written()
    disk.copier.abandon()
    path = disk.segments(SAMPLES)[-1]
    data = path.read_bytes()
    for cut_bytes in (1, 2000, len(data) // BATCHES - 200):
        path.write_bytes(data[:-cut_bytes])
        verdict = verify(disk.path)
        assert (verdict.damage, verdict.unfinished_runs) == ([], 1)


def test_streamhub_verify_reports_damage_and_exits_with_1(tmp_path):
    folder = shutil.copytree(RELEASED, tmp_path / "kept")
    result = streamhub("verify", folder)
    assert (result.returncode, result.stdout.count("no damage found"), result.stderr) == (0, 6, "")
    assert result.stdout.count("which has no checksums") == 3
    path = min((folder / "version-2" / "shot").rglob("samples_*"))
    flip(path, path.stat().st_size - 40)
    result = streamhub("verify", folder / "version-2" / "shot")
    assert (result.returncode, result.stderr) == (1, "")
    assert f"{path} is damaged" in result.stdout
    assert "cannot read" in refusal(streamhub("verify", tmp_path / "none"))
