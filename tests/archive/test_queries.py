"""What comes back from the disk, alone and under the rings, against brute force."""

from pathlib import Path

import numpy as np
import pytest

from pipeline.archive.layout import SAMPLES
from pipeline.errors import PipelineError
from pipeline.protocol.results import Gap
from pipeline.store import segment
from pipeline.store.kernels.cells import TYPES
from pipeline.store.kernels.signal_group import BUCKET_SAMPLES
from pipeline.store.query import signal_range
from tests.store.rig import EVERYTHING, MIB, START_NS, assert_ramp, group_plan, time_of
from tests.store.stories import EVENTFUL, STEADY, Story
from tests.store.truth import check_measurement


def tell(story, disk, rounds, max_cycles, events):
    """With summaries that fall due, and recorders that die, at random."""
    for number in range(rounds):
        story.tell(int(story.rng.integers(1, 4)), max_cycles, events)
        disk.catch_up(now_s=7.0 * number)
        if story.rng.random() < 0.1:
            disk.crash()


def check(story, signal_reader_of, rounds=12):
    for name, truth in story.truths.items():
        history = signal_reader_of(name)
        assert history.extent() == truth.extent
        truth.check_all(history, *EVERYTHING, 100)
        for _ in range(rounds):
            truth.check_all(history, *truth.random_range(story.rng), int(2 * 500 ** story.rng.random()))


@pytest.mark.parametrize("seed", range(len(TYPES)))
def test_any_story_comes_back_as_it_was_told(open_rig, disk_of, seed):
    plan = group_plan(
        {"v": TYPES[seed % len(TYPES)], "w": TYPES[(seed - 3) % len(TYPES)]}, elements=1 + seed % 3
    )
    story = Story(open_rig(), plan, seed)
    disk = disk_of(story.rig, segment_bytes=30_000)
    tell(story, disk, 20, 8000, EVENTFUL if seed % 2 else STEADY)
    check(story, disk.signal_reader, rounds=4)
    check(story, disk.close().signal_reader)


def test_scalars_by_rows_and_quantised_signals(open_rig, disk_of):
    plan = group_plan({"v": "u2", "w": "u2", "x": "u1"}, by_rows=True, quantised=(0, 65535, 3.0, -2.0))
    story = Story(open_rig(), plan, 1)
    disk = disk_of(story.rig)
    tell(story, disk, 12, 400, EVENTFUL)
    check(story, disk.close().signal_reader)


@pytest.mark.parametrize("seed", range(4))
def test_queries_pass_from_the_disk_to_short_rings_without_a_seam(open_rig, disk_of, seed):
    story = Story(open_rig(8 * MIB, 0.001, signal_bytes=200_000), group_plan({"v": "f8"}), seed)
    disk = disk_of(story.rig)
    for _ in range(3):
        tell(story, disk, 25, 2500, (*STEADY * 2, "overlap") if seed % 2 else STEADY)
        story.tell(1, 1000)  # Which only the rings have.
        check(story, lambda name: disk.signal_reader(name, with_rings=True))
        disk.catch_up()
    assert story.rig.signal_reader().count(*EVERYTHING) < len(story.truth.values)
    tell(story, disk, 10, 2500, EVENTFUL)
    check(story, lambda name: disk.signal_reader(name, with_rings=True))


@pytest.mark.parametrize("seed", range(3))
def test_summaries_show_every_peak_once_finer_levels_are_evicted(open_rig, disk_of, seed):
    story = Story(open_rig(), group_plan({"v": "f4"}), seed)
    disk = disk_of(story.rig, segment_bytes=1)
    tell(story, disk, 20, 30_000, ("none",) * 20 + STEADY)
    disk.close()
    for level in (SAMPLES, 0, 1, 2):
        for part in (slice(0, len(disk.segments(level)) // 2), slice(None)):
            for path in disk.segments(level)[part]:
                path.unlink()
            history, truth = disk.signal_reader(), story.truth
            assert history.extent() == truth.extent
            check_measurement(history.measure(*EVERYTHING), truth.values)
            truth.check_envelope(history.envelope(*EVERYTHING, 200), *EVERYTHING, 200, is_raw=False)
            for _ in range(5):
                asked = truth.random_range(story.rng)
                truth.check_envelope(history.envelope(*asked, 50), *asked, 50, is_raw=False)
    assert not len(disk.signal_reader().read(*EVERYTHING))


@pytest.mark.parametrize("view_ns", [10**10, 10**8, 2 * 10**7])
def test_ten_lost_updates_are_one_gap_at_each_zoom(open_rig, disk_of, view_ns):
    rig = open_rig().configure(group_plan({"v": "f4"}))
    rig.write(np.full(100_000, 5.0))
    rig.skip(10**7, "loss", 10)
    rig.write(np.full(890_000, 5.0))
    history = disk_of(rig).close().signal_reader()
    trace = history.envelope(time_of(105_000) - view_ns // 2, time_of(105_000) + view_ns // 2, 2400)
    assert trace.gaps == (Gap(time_of(99_999), time_of(110_000), "loss", 10),)
    assert set(trace.values) == {5}
    assert not np.any((trace.time_ns > time_of(99_999)) & (trace.time_ns < time_of(110_000)))
    assert history.extent() == (time_of(0), time_of(999_999))


def test_measurements_are_exact_across_each_summary_boundary(open_ramp, disk_of):
    history = disk_of(open_ramp().run(2**21 + 100)).close().signal_reader()
    ranges = [(1020, 1030)] + [
        (edge + before, edge + length + after)
        for edge in (256, 4096, 65536, 2**20)
        for length in (0, edge)
        for before, after in ((-5, 5), (-1, -1), (0, 0), (-1, 0), (0, 1))
    ]
    for first, last in ranges:
        measured = history.measure(time_of(first), time_of(last))
        assert (measured.count, measured.minimum, measured.maximum) == (last - first + 1, first, last)
        assert (measured.mean, measured.resolution_ns) == ((first + last) / 2, 0)


def test_a_u64_stays_exact(open_rig, disk_of):
    rig, values = open_rig().configure(group_plan({"v": "u8"})), np.full(10_000, 2**53, "u8")
    values[5000] = 9007199254740993
    rig.write(values)
    history = disk_of(rig).close().signal_reader()
    assert history.read(*EVERYTHING).values[5000].item() == 9007199254740993
    assert history.envelope(*EVERYTHING, 2).values.tolist() == [2**53, 9007199254740993]
    assert history.measure(*EVERYTHING).maximum == 9007199254740993


def test_a_fractional_step_gives_the_times_that_the_rings_gave(open_rig, disk_of):
    rig = open_rig().configure(group_plan({"v": "i2"}))
    rig.bend(-431e-6)
    rig.write(np.zeros(3_000_001), step_ns=1e9 / 3e6)
    stored = disk_of(rig, start_ns=START_NS + 1000).close().signal_reader().read(*EVERYTHING)
    assert np.array_equal(stored.time_ns, rig.signal_reader().read(START_NS + 1000, EVERYTHING[1]).time_ns)


def test_an_element_is_picked_from_a_copy_that_starts_within_a_cycle(open_rig, disk_of):
    rig = open_rig().configure(group_plan({"v": "i4"}, elements=10))
    rig.write(np.arange(1000))
    history = disk_of(rig, start_ns=time_of(17)).close().signal_reader(element=3)
    assert history.read(*EVERYTHING).values.tolist() == list(range(23, 1000, 10))
    assert history.extent() == (time_of(23), time_of(993))


def test_an_earlier_run_of_the_hub_ends_in_an_outage(open_ramp, disk_of, segment_name):
    ramp = open_ramp().run(1000)
    disk_of(ramp, store_id="earlier").close()
    ramp.close()
    Path(segment.DIRECTORY, segment_name).unlink(missing_ok=True)
    later = open_ramp(first=5000).run(1000)
    trace = disk_of(later).signal_reader(with_rings=True).read(*EVERYTHING)
    assert trace.values.tolist() == [*range(1000), *range(5000, 6000)]
    assert trace.gaps == (Gap(time_of(999), time_of(5000), "outage"),)


def test_more_raw_samples_than_fit_in_memory_are_refused(open_ramp, disk_of, monkeypatch):
    monkeypatch.setattr(signal_range, "MAX_DISK_SAMPLES", 1000)
    history = disk_of(open_ramp().run(5000)).close().signal_reader()
    with pytest.raises(PipelineError, match="5,000 raw samples on disk, and one query takes at most 1,000"):
        history.read(*EVERYTHING)
    assert_ramp(history.read(time_of(10), time_of(1009)), 10, 1010)
    assert history.measure(*EVERYTHING).count == 5000


def test_a_summary_that_reaches_the_first_raw_sample_brings_no_sample_from_beyond_a_cut(open_ramp, disk_of):
    ramp = open_ramp()
    disk = disk_of(ramp, segment_bytes=2**15)
    for number in range(40):
        ramp.run(2500)
        disk.catch_up(number / 4)
    for path in disk.close().segments(SAMPLES)[:3]:
        path.unlink()
    first = int(disk.signal_reader().read(*EVERYTHING).values[0])
    assert first % BUCKET_SAMPLES > 10
    assert len(disk.signal_reader().read(0, time_of(first - 10))) == 0
    ramp.writer.add_hold("capture", time_of(first - 10), time_of(first + 5000), 64 * MIB)
    ramp.rings.shed_raw(1.0)
    assert_ramp(disk.signal_reader(with_rings=True).read(*EVERYTHING), first - 10, ramp.count)
