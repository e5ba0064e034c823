"""BlockReader: each sample once, or counted as overrun."""

import numpy as np
import pytest

from pipeline.protocol.results import Gap
from pipeline.store.kernels.breakpoints import EPOCH, PROVISIONAL
from pipeline.store.query.follower import BlockReader
from pipeline.store.reader import StoreReader
from pipeline.store.writer import MAX_FROZEN
from tests.store.rig import MIB, assert_ramp, group_plan, time_of
from tests.store.stories import EVENTFUL, Story


def drain(reader, max_samples=10**6):
    return list(iter(lambda: reader.next_block(max_samples), None))


@pytest.mark.parametrize(("seed", "element"), [(0, None), (1, None), (2, 0), (3, 4)])
def test_against_brute_force(open_rig, seed, element):
    story = Story(open_rig(), group_plan({"v": "f4"}, elements=5), seed)
    reader, blocks = BlockReader(story.rig.reader, "v", element), []
    for _ in range(20):
        story.tell(3, 30, [event for event in EVENTFUL if event != "overlap"])
        blocks += drain(reader, int(story.rng.choice([3, 50, 1000])))
    truth, picked = story.truth, slice(None) if element is None else slice(element, None, 5)
    assert np.array_equal(np.hstack([block.time_ns for block in blocks]), truth.times_ns[picked])
    assert np.array_equal(np.hstack([block.values for block in blocks]), truth.values[picked], equal_nan=True)
    gaps = [gap for block in blocks for gap in block.gaps]
    assert [(gap.cause, gap.lost_updates) for gap in gaps] == [(g.cause, g.lost_updates) for g in truth.gaps]
    assert element is not None or gaps == truth.gaps
    assert not any(block.overrun_samples for block in blocks)


def test_it_starts_at_the_present(open_ramp):
    ramp = open_ramp().run(100)
    reader = BlockReader(ramp.reader, "v")
    assert reader.next_block() is None
    ramp.run(5)
    assert_ramp(reader.next_block(), 100, 105)


def test_one_made_before_the_segment_gets_the_first_sample(segment_name, open_ramp):
    reader = BlockReader(StoreReader(segment_name), "v")
    assert reader.next_block() is None
    open_ramp().run(5)
    assert_ramp(reader.next_block(), 0, 5)


@pytest.mark.parametrize("element", [None, 2])
def test_an_overrun_is_counted_exactly(open_rig, element):
    rig, step = open_rig(2 * MIB).configure(group_plan({"v": "i4"}, elements=5)), 1 if element is None else 5
    reader = BlockReader(rig.reader, "v", element)
    for first in range(0, 1_000_000, 50_000):
        rig.write(np.arange(first, first + 50_000))
    first, *rest = drain(reader, 20_000)
    assert first.overrun_samples == first.values[0] // step > 0
    assert not any(block.overrun_samples for block in rest)
    assert first.overrun_samples + sum(map(len, [first, *rest])) == 1_000_000 // step


def test_an_overlapping_epoch_hides_nothing_from_it(open_ramp):
    ramp = open_ramp()
    reader = BlockReader(ramp.reader, "v")
    ramp.run(10).restart(-8000)
    ramp.run(10)
    (block,) = drain(reader)
    assert block.values.tolist() == list(range(20))
    assert block.gaps == (Gap(time_of(9), time_of(2), "restart"),)


def test_it_waits_for_an_epoch_to_be_placed(open_ramp):
    ramp = open_ramp()
    reader, stream_ns = BlockReader(ramp.reader, "v"), ramp.next_ns
    ramp.add_breakpoint(PROVISIONAL, jump_ns=5000)
    ramp.run(10)
    assert reader.next_block() is None
    ramp.rings.add_breakpoint(0, stream_ns, time_of(0), 0.0, EPOCH, 0)
    ramp.rings.commit()
    assert_ramp(reader.next_block(), 0, 10)


def test_it_resumes_when_its_signal_comes_back(open_ramp):
    ramp = open_ramp()
    reader, plan = BlockReader(ramp.reader, "v"), ramp.plan
    ramp.run(10).configure(group_plan({"other": "u1"})).run(10)
    ramp.configure(plan).run(10)
    before, after = drain(reader)
    assert_ramp(before, 0, 10)
    assert_ramp(after, 20, 30)
    assert after.gaps == (Gap(time_of(9), time_of(20), "config"),)


def test_a_generation_that_went_unread_is_an_expired_gap(open_ramp):
    ramp = open_ramp(window_s=1.0)
    reader = BlockReader(ramp.reader, "v")
    ramp.run(10)
    assert_ramp(reader.next_block(), 0, 10)
    ramp.run(10).configure(ramp.plan).write([20, 21], step_ns=700 * 10**9)
    assert reader.next_block().gaps == (Gap(time_of(9), time_of(20), "expired"),)


def test_generations_that_went_unread_count_as_an_overrun(open_rig):
    rig = open_rig().configure(group_plan({"v": "i4"}))
    reader = BlockReader(rig.reader, "v")
    rig.write(np.arange(100))
    assert len(reader.next_block()) == 100
    rig.write(np.arange(100, 150))
    for first in range(150, 150 + 10 * (MAX_FROZEN + 4), 10):
        rig.configure(group_plan({"v": "i4"})).write(np.arange(first, first + 10))
    oldest, *rest = iter(reader.next_block, None)
    assert oldest.overrun_samples == oldest.values[0] - 100 > 50
    assert [gap.cause for gap in oldest.gaps] == ["expired"]
    assert not any(block.overrun_samples for block in rest)
