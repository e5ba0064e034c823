"""A loop that misses most of its cycles: its gaps are exact, and cheap in the rings and on disk."""

from types import SimpleNamespace

import numpy as np
import pytest

import pipeline
from pipeline.archive.layout import SAMPLES
from pipeline.archive.verification import verify
from pipeline.ingest.raw_format import RawFormat
from pipeline.protocol.results import Gap
from pipeline.protocol.source_settings import SourceSettings
from pipeline.store.kernels.signal_group import FIRST_LEVEL
from pipeline.store.reader import RingView
from pipeline.store.retention import Retention
from tests.archive.disk import Disk
from tests.archive.test_queries import check
from tests.ingest.conftest import make_rig  # noqa: F401
from tests.store.rig import EVERYTHING, MIB, STEP_NS, group_plan
from tests.store.stories import Overruns
from tests.store.truth import check_measurement

LAYOUT = "Counter:uint32,Time:uint32,Sine:float32,Slow:float64,Wave:int16[10]"
CYCLE = np.dtype([("Counter", "u4"), ("Time", "u4"), ("Sine", "f4"), ("Slow", "f8"), ("Wave", "i2", 10)])
CYCLE_US, CYCLES = 100, 12_000


def play(make_rig, path, steps):  # noqa: F811
    """A stock sender at 10 kHz, recorded twice a second. Returns the rig and what its FileWriter has."""
    rig = make_rig(raw=RawFormat(SourceSettings(label="", addr="127.0.0.1", marte_signals=LAYOUT)))
    rig.writer.retention = Retention(2**28, 10.0)
    made = np.frombuffer(np.random.default_rng(1).bytes(len(steps) * CYCLE.itemsize), CYCLE).copy()
    made["Counter"], made["Time"] = np.cumsum(steps), np.cumsum(steps) * CYCLE_US
    disk, due_ns = Disk(path, SimpleNamespace(reader=rig.store)), 0
    for record, at_ns in zip(made, (np.cumsum(steps) * CYCLE_US * 1000).tolist(), strict=True):
        rig.send([record.tobytes()], at_ns)
        if at_ns > due_ns:
            disk.catch_up(at_ns / 1e9)
            due_ns += 500_000_000
    rig.wait()
    disk.close()
    return rig, made


@pytest.mark.parametrize("choices", [[2], [1, 2, 2, 3]], ids=["every other", "at random"])
def test_it_takes_at_most_twice_its_filewriters_size(make_rig, tmp_path, choices):  # noqa: F811
    steps = np.random.default_rng(2).choice(choices, CYCLES)
    rig, made = play(make_rig, tmp_path / "run", steps)
    assert sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file()) <= 2 * made.nbytes
    assert rig.writer.live.written_bytes <= 2 * made.nbytes
    steady, _ = play(make_rig, tmp_path / "steady", np.ones(CYCLES, int))
    wanted, usual = (each.writer.live.apply_retention(each.writer.retention).sum() for each in (rig, steady))
    assert wanted <= 2 * usual
    stored, after = pipeline.open(tmp_path / "run"), np.flatnonzero(steps[1:] > 1) + 1
    for name, elements in (("Slow", 1), ("Wave", 10)):
        live = rig.read(name)
        ends_ns = live.time_ns[after * elements - 1].tolist(), live.time_ns[after * elements].tolist()
        gaps = [Gap(*each, "loss", lost - 1) for *each, lost in zip(*ends_ns, steps[after], strict=True)]
        for trace in (live, stored.read(name)):
            assert trace.values.tobytes() == made[name].tobytes()
            assert np.array_equal(trace.time_ns, live.time_ns)
            assert list(trace.gaps) == gaps
        sent_ns = made["Time"][:, None] * np.int64(1000) + np.arange(elements) * CYCLE_US * 100
        assert np.array_equal(stored.producer_times(name), sent_ns.ravel())


@pytest.mark.parametrize(("seed", "elements"), [(0, 1), (1, 7), (2, 40)])
def test_any_overruns_come_back_as_they_were_told(open_rig, disk_of, seed, elements):
    story = Overruns(open_rig(), group_plan({"v": "i2", "w": "f4"}, elements=elements), seed)
    disk = disk_of(story.rig, segment_bytes=20_000)
    for number in range(6):
        story.overrun(250)
        disk.catch_up(20.0 * number)
        if number == 3:
            disk.crash()
    for signal_reader_of in (story.rig.signal_reader, disk.signal_reader, disk.close().signal_reader):
        check(story, signal_reader_of, rounds=4)
    assert verify(disk.path).damage == []


def check_summarised(story, history):
    truth = story.truth
    check_measurement(history.measure(*EVERYTHING), truth.values)
    truth.check_envelope(history.envelope(*EVERYTHING, 100), *EVERYTHING, 100, is_raw=False)


def test_gaps_outlive_the_raw_samples_in_the_rings_in_a_hold_and_in_a_shot(open_rig, disk_of):
    story = Overruns(open_rig(8 * MIB, 0.001, signal_bytes=100_000), group_plan({"v": "f8"}, elements=40), 3)
    story.overrun(1500)
    history, truth = story.rig.signal_reader(), story.truth
    assert history.count(*EVERYTHING) < len(truth.values) // 2
    check_summarised(story, history)
    for start_ns, stop_ns in (truth.random_range(story.rng) for _ in range(20)):
        truth.check_envelope(history.envelope(start_ns, stop_ns, 50), start_ns, stop_ns, 50, is_raw=False)
    shot = disk_of(story.rig, keeps_summaries=True).close()
    check_summarised(story, shot.signal_reader())
    held_ns = int(truth.times_ns[-2000]), int(truth.times_ns[-100])
    story.rig.writer.add_hold("capture", *held_ns, 64 * MIB)
    story.overrun(1500)
    truth.check_all(story.rig.signal_reader(), *held_ns, 20)


def test_no_line_crosses_a_gap_whatever_levels_are_left_on_disk(open_rig, disk_of):
    story = Overruns(open_rig(), group_plan({"v": "i4"}, elements=5), 4)
    disk = disk_of(story.rig)
    for number in range(8):
        story.overrun(200, events=("loss",))
        disk.catch_up(5.0 * number)
    disk.close()
    for level in (SAMPLES, 0, 1, 2):
        for path in disk.segments(level):
            path.unlink()
        check_summarised(story, disk.signal_reader())
        (span,) = disk.reader.spans("v", None)
        assert (len(span.view.gaps(*EVERYTHING)) == len(story.truth.gaps)) == (level == SAMPLES)


def test_a_long_silence_among_short_gaps_still_ends_a_summary(open_rig, disk_of):
    rig = open_rig().configure(group_plan({"v": "i2"}))
    for number in range(600):
        rig.skip(10**11 if number == 333 else STEP_NS, "loss", 1)
        times_ns = rig.write(np.full(3, number))
        if number == 332:
            silence_ns = int(times_ns[-1])
    disk = disk_of(rig).close()
    for level in (SAMPLES, 0, 1, 2):
        for path in disk.segments(level):
            path.unlink()
    assert disk.signal_reader().envelope(EVERYTHING[0], silence_ns, 10).resolution_ns < 10**7
    finest = rig.rings.records[rig.rings.generation.layout.groups[0].rings][FIRST_LEVEL]
    view = RingView(rig.rings.generation, 0)
    rows = view.consistently(lambda: view.rows(1 + FIRST_LEVEL, np.dtype(("i8", 11)), 0, finest.end_row))
    assert 999 in rows[:, 0]
    assert len(rows) < 20
