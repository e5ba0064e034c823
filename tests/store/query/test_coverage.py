"""What is held of one signal: raw, summarised or lacking, and how much."""

import numpy as np
import pytest

from pipeline.protocol.results import CountedGap, Gap, SampleSpan
from pipeline.store.reader import RingView
from tests.archive.disk import Disk
from tests.store.rig import EVERYTHING, MIB, START_NS, STEP_NS, assert_ramp, group_plan, time_of
from tests.store.stories import EVENTFUL, Story

SECOND_NS = 10**9


def test_a_whole_range_lacks_nothing_wherever_its_ends_lie_between_samples(open_ramp):
    reader = open_ramp().run(1000).signal_reader()
    coverage = reader.coverage(time_of(0) - STEP_NS + 1, time_of(999) + STEP_NS - 1)
    assert coverage.raw == (SampleSpan(time_of(0), time_of(999), 1000),)
    assert coverage.is_whole


def test_scattered_losses_lack_only_their_own_time_even_when_joined(open_ramp):
    ramp = open_ramp()
    for _ in range(33):
        ramp.run(11).lose(1)
    reader = ramp.run(4).signal_reader()
    for max_gaps, count in ((None, 33), (4, 4)):
        coverage = reader.coverage(time_of(0), time_of(399), max_gaps)
        assert (coverage.raw_samples, len(coverage.gaps)) == (367, count)
        assert coverage.lacks() == {"loss": (33, 33 * STEP_NS)}


def test_every_other_sample_lost_is_half_of_the_range(open_ramp):
    ramp = open_ramp()
    for _ in range(50):
        ramp.run(1).lose(1)
    assert ramp.run(1).signal_reader().coverage(*EVERYTHING).lacks() == {"loss": (50, 50 * STEP_NS)}


def test_a_gap_counts_only_what_it_lacks_of_the_range(open_ramp):
    ramp = open_ramp().run(100)
    ramp.lose(100)
    reader = ramp.run(100).signal_reader()
    assert reader.coverage(time_of(150), time_of(299)).lacking_samples == 50
    assert reader.coverage(time_of(200), time_of(299)).is_whole
    assert reader.coverage(time_of(0), time_of(100) - 1).is_whole


def test_a_range_beyond_the_samples_says_which_end_lacks(open_ramp):
    reader = open_ramp().run(1000).signal_reader()
    early, late = reader.coverage(time_of(-10), time_of(1019)).gaps
    assert (early.cause, early.stop_ns, early.samples) == ("not held", time_of(0), 10)
    assert (late.cause, late.start_ns, late.samples) == ("stalled", time_of(999), 20)
    (silence,) = reader.coverage(time_of(2000), time_of(2099)).gaps
    assert (silence.cause, silence.samples) == ("silent", 100)


@pytest.mark.parametrize("samples", [1, 2, 5])
def test_a_slow_signal_is_not_stalled_between_its_samples(open_rig, samples):
    rig = open_rig().configure(group_plan({"v": "f8"}))
    last_ns = int(rig.write(np.arange(samples), 5 * SECOND_NS)[-1])
    assert rig.signal_reader().coverage(last_ns + 3 * SECOND_NS, last_ns + 4 * SECOND_NS).is_whole
    assert not rig.signal_reader().coverage(last_ns + 99 * SECOND_NS, last_ns + 100 * SECOND_NS).is_whole


def test_expired_samples_are_counted_to_the_sample(open_ramp):
    reader = open_ramp(2 * MIB).run(1_000_000).signal_reader()
    raw_first = int(reader.read(*EVERYTHING).values[0])
    coverage = reader.coverage(time_of(5000), time_of(999_999))
    assert coverage.raw == (SampleSpan(time_of(raw_first), time_of(999_999), 1_000_000 - raw_first),)
    assert coverage.summarised == (SampleSpan(time_of(5000), time_of(raw_first) - 1, raw_first - 5000),)
    gap = time_of(5000) - 1, time_of(raw_first), "expired"
    assert coverage.gaps == (CountedGap(*gap, 0, raw_first - 5000, (raw_first - 5000) * STEP_NS),)
    assert reader.read(time_of(5000), time_of(999_999)).gaps == (Gap(*gap),)
    assert reader.coverage(time_of(5000), time_of(9000)).lacking_samples == 4001
    assert reader.read(time_of(5000), time_of(9000)).gaps == (
        Gap(time_of(5000) - 1, time_of(9000) + 1, "expired"),
    )


def test_an_expired_gap_starts_no_earlier_than_the_signal_did(open_ramp):
    reader = open_ramp(2 * MIB).run(1_000_000).signal_reader()
    (gap,) = reader.read(START_NS - 100 * SECOND_NS, EVERYTHING[1]).gaps
    assert (gap.start_ns, gap.cause) == (START_NS - 1, "expired")


def test_a_read_with_no_start_begins_where_the_raw_samples_do(open_ramp):
    assert open_ramp(2 * MIB).run(1_000_000).signal_reader().read(*EVERYTHING).gaps == ()


def test_an_element_is_counted_by_cycles(open_rig):
    rig = open_rig(2 * MIB).configure(group_plan({"v": "i4"}, elements=10))
    for _ in range(10):
        rig.write(np.arange(100_000))
    reader, asked = rig.signal_reader("v", 3), (START_NS, time_of(999_999))
    coverage, trace = reader.coverage(*asked), reader.read(*asked)
    assert coverage.raw == (SampleSpan(trace.time_ns[0], trace.time_ns[-1], len(trace)),)
    assert coverage.lacking_samples == coverage.summarised_samples == 100_000 - len(trace) > 0
    assert trace.gaps == (Gap(START_NS - 1, trace.time_ns[0], "expired"),)


def test_an_elements_envelope_and_measurement_state_what_has_expired(open_rig):
    rig = open_rig(2 * MIB).configure(group_plan({"v": "i4"}, elements=10))
    for _ in range(10):
        rig.write(np.arange(100_000))
    reader = rig.signal_reader("v", 3)
    measured = reader.measure(START_NS, time_of(999_999))
    for (gap,) in (measured.gaps, reader.envelope(*EVERYTHING, 100).gaps):
        assert (gap.start_ns, gap.cause) == (START_NS - 1, "expired")
        assert len(reader.read(gap.stop_ns, EVERYTHING[1])) == measured.count < 100_000
    assert rig.signal_reader().measure(START_NS, time_of(999_999)).gaps == ()


@pytest.mark.parametrize(("allowance_bytes", "reaches"), [(64 * MIB, True), (4 * MIB, False)])
def test_an_element_reaches_as_far_as_a_scalars_summaries_in_memory_that_is_spare(
    open_rig, allowance_bytes, reaches
):
    rig = open_rig(allowance_bytes, 10.0).configure(group_plan({"v": "f4"}, elements=32))
    for _ in range(58):  # Ten seconds each, at 100 cycles a second.
        rig.write(np.zeros(32_000), SECOND_NS // 3200)
    outline = rig.signal_reader("v", 3).envelope(*EVERYTHING, 1000)
    assert (outline.time_ns[0] < START_NS + SECOND_NS) == (not outline.gaps) == reaches
    assert rig.writer.wanted_bytes < 6 * MIB, "the 7 MiB that it keeps are not asked of the hub"


def test_the_disk_and_the_rings_make_one_raw_span(open_ramp, tmp_path):
    disk = Disk(tmp_path, ramp := open_ramp(2 * MIB))
    for _ in range(20):
        ramp.run(50_000)
        disk.catch_up()
    disk.close()
    ramp.run(1000)
    coverage = disk.signal_reader(with_rings=True).coverage(time_of(0), time_of(1_000_999))
    assert (coverage.raw, coverage.is_whole) == (
        (SampleSpan(time_of(0), time_of(1_000_999), 1_001_000),),
        True,
    )
    assert disk.signal_reader().coverage(time_of(0), time_of(1_000_999)).lacks()["stalled"][0] == 1000


def test_an_overrun_across_a_new_config_counts_the_samples_that_were_sent(open_ramp, tmp_path):
    disk = Disk(tmp_path, ramp := open_ramp(2 * MIB).run(50_000)).catch_up()
    ramp.run(10_000).skip(60 * SECOND_NS, "pause")
    ramp.configure(ramp.plan).run(1_000_000)
    coverage = disk.close().signal_reader().coverage(*EVERYTHING)
    missed = ramp.count - coverage.raw_samples
    assert coverage.lacks() == {"overrun": (missed, missed * STEP_NS)}
    assert missed == disk.copier.counts.missed


def test_a_hole_in_a_file_counts_the_samples_that_were_sent_and_not_its_silence(open_ramp, tmp_path):
    disk = Disk(tmp_path, ramp := open_ramp(2 * MIB).run(50_000)).catch_up()
    ramp.run(10_000).skip(SECOND_NS, "pause")
    ramp.run(1_000_000)
    coverage = disk.close().signal_reader().coverage(*EVERYTHING)
    assert coverage.lacking_samples == ramp.count - coverage.raw_samples > 0
    assert coverage.lacking_ns == coverage.lacking_samples * STEP_NS
    measured = disk.signal_reader(with_rings=True).measure(*EVERYTHING)
    assert measured.count == ramp.count or (measured.count > ramp.count and measured.resolution_ns)


def test_what_the_rings_drop_during_a_read_comes_from_the_disk(open_ramp, tmp_path, monkeypatch):
    disk = Disk(tmp_path, ramp := open_ramp(2 * MIB).run(50_000))
    reader, samples = disk.catch_up().signal_reader(with_rings=True), RingView.samples

    def overtake(*arguments):
        monkeypatch.undo()
        for _ in range(10):
            ramp.run(50_000)
            disk.catch_up()
        return samples(*arguments)

    monkeypatch.setattr(RingView, "samples", overtake)
    assert_ramp(reader.read(time_of(0), time_of(49_999)), 0, 50_000)
    assert ramp.signal_reader().count(time_of(0), time_of(49_999)) == 0


@pytest.mark.parametrize("held", [(5100, 5150), (5100, 5200), (5050, 5400)])
def test_a_short_hold_among_summaries_costs_a_measurement_no_sample(open_ramp, held):
    ramp = open_ramp(2 * MIB).run(20_000)
    ramp.writer.add_hold("short", *map(time_of, held), 2**40)
    reader = ramp.run(8_000_000).signal_reader()
    assert reader.measure(*EVERYTHING).count == ramp.count
    assert reader.measure(time_of(held[0] + 5), EVERYTHING[1]).count >= ramp.count - held[0] - 5


@pytest.mark.parametrize("seed", range(3))
def test_each_sample_is_raw_or_within_a_gap_and_never_both(open_rig, seed):
    story = Story(open_rig(2 * MIB), group_plan({"v": "f8"}, elements=100), seed)
    story.tell(40, 1500, [event for event in EVENTFUL if event != "overlap"])
    reader = story.rig.signal_reader()
    for _ in range(40):
        asked = story.truth.random_range(story.rng)
        sent_ns, trace, coverage = (
            story.truth.within(*asked)[0],
            reader.read(*asked),
            reader.coverage(*asked),
        )
        assert coverage.raw_samples == len(trace)
        for gaps in (trace.gaps, coverage.gaps):
            is_in_gap = np.zeros(len(sent_ns), bool)
            for gap in gaps:
                is_in_gap |= (gap.start_ns < sent_ns) & (sent_ns < gap.stop_ns)
            assert np.array_equal(sent_ns[~is_in_gap], trace.time_ns)
