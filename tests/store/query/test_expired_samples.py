"""Rings that have rolled: summaries outlive the raw samples, and replies state their resolution."""

import numpy as np
import pytest

from pipeline.store.kernels.signal_group import GAPS
from tests.store.rig import EVERYTHING, MIB, STEP_NS, assert_ramp, group_plan, time_of
from tests.store.stories import Story
from tests.store.truth import check_measurement


def check_summarised_measurement(truth, measured, start_ns, stop_ns):
    """It is of the range, widened at each end by no more than its resolution."""
    inner = truth.within(start_ns, stop_ns)[1]
    if measured.resolution_ns == 0:
        check_measurement(measured, inner)
        return
    outer = truth.within(start_ns - measured.resolution_ns, stop_ns + measured.resolution_ns)[1]
    assert len(inner) <= measured.count <= len(outer)
    if len(inner := inner[np.isfinite(inner)]):
        outer = outer[np.isfinite(outer)]
        assert outer.min().item() <= measured.minimum <= inner.min().item()
        assert outer.max().item() >= measured.maximum >= inner.max().item()


@pytest.mark.parametrize(
    ("seed", "stored_type", "timings"),
    [
        (0, "i2", ["even"]),
        (1, "f8", ["even"]),
        (2, "u1", ["stamped"]),
        (3, "f4", ["even", "stamped", "steady"]),
    ],
)
def test_against_brute_force(open_rig, seed, stored_type, timings):
    story = Story(open_rig(2 * MIB), group_plan({"v": stored_type}, elements=100), seed, timings).tell(
        50, 1500
    )
    truth, reader = story.truth, story.rig.signal_reader()
    raw_ns = int(reader.read(*EVERYTHING).time_ns[0])
    assert raw_ns > truth.times_ns[len(truth.times_ns) // 4]
    assert reader.extent() == truth.extent
    check_measurement(reader.measure(*EVERYTHING), truth.values)
    truth.check_all(reader, raw_ns, EVERYTHING[1], 200)
    for start_ns, stop_ns in [EVERYTHING, *(truth.random_range(story.rng) for _ in range(60))]:
        truth.check_envelope(reader.envelope(start_ns, stop_ns, 100), start_ns, stop_ns, 100, is_raw=False)
        check_summarised_measurement(truth, reader.measure(start_ns, stop_ns), start_ns, stop_ns)
        gaps, true_gaps = list(reader.read(start_ns, stop_ns).gaps), truth.gaps_within(start_ns, stop_ns)
        if expired := next((gap for gap in gaps if gap.cause == "expired"), None):
            assert start_ns - 1 <= expired.start_ns < expired.stop_ns <= min(raw_ns, stop_ns + 1)
            gaps.remove(expired)
            true_gaps = [g for g in true_gaps if g.start_ns < expired.start_ns or g.stop_ns > expired.stop_ns]
        assert gaps == true_gaps
        lacking_ns = truth.within(start_ns, min(stop_ns, raw_ns - 1))[0]
        if len(lacking_ns) and start_ns != EVERYTHING[0]:
            assert expired.start_ns < lacking_ns[0] <= lacking_ns[-1] < expired.stop_ns


def test_a_glitch_outlives_its_raw_samples(open_rig):
    rig, values = open_rig(2 * MIB).configure(group_plan({"v": "i2"})), np.zeros(100_000)
    values[12_345] = 30_000
    glitch_ns = int(rig.write(values)[12_345])
    for _ in range(200):
        rig.write(np.zeros(100_000, "i2"))
    reader = rig.signal_reader()
    assert reader.count(0, glitch_ns) == 0
    for reach_ns in (10**11, 10**8, 10**4):
        trace = reader.envelope(glitch_ns - reach_ns, glitch_ns + reach_ns, 1000)
        assert trace.time_ns[trace.values == 30_000].tolist() == [glitch_ns]
        assert trace.resolution_ns >= 255 * STEP_NS


def test_a_measurement_of_summaries_states_how_far_it_overreaches(open_ramp):
    measured = open_ramp(2 * MIB).run(1_000_000).signal_reader().measure(time_of(5000), time_of(9000))
    overreach = max(5000 - measured.minimum, measured.maximum - 9000)
    assert 0 < overreach * STEP_NS <= measured.resolution_ns <= (overreach + 5) * STEP_NS


def test_an_update_larger_than_the_ring_is_summarised_whole(open_ramp):
    reader = open_ramp(2 * MIB).run(3_000_000, update_samples=3_000_000).signal_reader()
    check_measurement(reader.measure(*EVERYTHING), np.arange(3_000_000))
    trace = reader.read(*EVERYTHING)
    assert_ramp(trace, 3_000_000 - max(len(trace), 1), 3_000_000)


def test_a_wide_group_with_no_chunks_to_spare_has_no_hole_in_its_summaries(open_rig):
    rig = open_rig(4 * MIB).configure(group_plan({f"s{number}": "u1" for number in range(256)}))
    rig.writer.supply.give_back(rig.writer.supply.spare_chunks)
    for count in range(1000, 70_000, 1000):
        rig.append(np.ones(1000, "u1"))
        rig.rings.commit()
        assert rig.signal_reader("s255").measure(*EVERYTHING).count == count


def test_what_is_older_than_the_oldest_gap_held_is_not_shown_as_whole(open_ramp):
    ramp = open_ramp()
    ramp.rings.records["allowed_chunks"][ramp.rings.generation.layout.groups[0].rings.start + GAPS] = 2
    for number in range(9000):  # Gaps that are all unlike, and so fill their ring.
        ramp.append(np.arange(ramp.count, ramp.count + 2), STEP_NS)
        ramp.count += 2
        ramp.lose(1)
        ramp.skip(2**40 + number, "loss", 2**60 + number)
    ramp.rings.commit()
    trace = ramp.signal_reader().read(*EVERYTHING)
    assert 0 < len(trace) < 18_000
    assert {gap.stop_ns for gap in trace.gaps} >= set(trace.time_ns[1:][np.diff(trace.values) > 1].tolist())


def test_an_element_has_only_its_raw_samples_and_all_the_columns_go_to_them(open_rig):
    rig = open_rig(2 * MIB).configure(group_plan({"v": "i4"}, elements=10))
    for _ in range(50):
        rig.write(np.arange(100_000))
    reader = rig.signal_reader("v", 3)
    raw = reader.read(*EVERYTHING)
    assert reader.extent() == (raw.time_ns[0], raw.time_ns[-1])
    assert reader.measure(*EVERYTHING).count == len(raw) < 100_000
    assert 180 <= len(reader.envelope(*EVERYTHING, 200)) <= 200
