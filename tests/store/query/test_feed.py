"""Feed: what is new in each signal, in a few points."""

import numpy as np
import pytest

from pipeline.store.kernels.cells import TYPES
from pipeline.store.query.feed import Feed
from pipeline.store.reader import StoreReader
from tests.store.rig import MIB, group_plan, time_of
from tests.store.stories import Story


@pytest.mark.parametrize("by_rows", [False, True])
def test_against_brute_force(open_rig, by_rows):
    plan = group_plan({f"s{number}": kind for number, kind in enumerate(TYPES * 2)}, by_rows=by_rows)
    story = Story(open_rig(), plan, 3)
    feed, done = Feed(story.rig.reader), 0
    for _ in range(20):
        max_points = int(story.rng.choice([2, 3, 20, 500]))
        story.tell(2, 2000)
        pushed = {name: points for name, *points in feed.advance(max_points)}
        for name, truth in story.truths.items():
            new_ns, new = truth.times_ns[done:], truth.values[done:]
            times_ns, values = pushed.get(name, (new_ns[:0], new[:0]))
            assert len(values) <= max_points
            assert np.all(np.diff(times_ns) > 0)
            assert np.array_equal(new_ns[new_ns.searchsorted(times_ns)], times_ns)
            assert np.array_equal(new[new_ns.searchsorted(times_ns)], values, equal_nan=True)
            if len(new) <= max_points:
                assert len(values) == len(new)
            elif len(finite := new[np.isfinite(new)]):
                assert (values.min(), values.max()) == (finite.min(), finite.max())
        done = len(story.truth.values)
    assert feed.advance(10) == []


def test_it_starts_at_the_present_and_can_skip_to_it(open_ramp):
    ramp = open_ramp().run(10)
    feed = Feed(ramp.reader)
    assert feed.advance(10) == []
    ramp.run(10)
    feed.skip()
    ramp.run(2)
    ((name, times_ns, values),) = feed.advance(10)
    assert (name, times_ns.tolist(), values.tolist()) == ("v", [time_of(20), time_of(21)], [20, 21])


def test_it_finishes_one_generation_and_then_takes_the_next_from_its_start(segment_name, open_ramp):
    feed = Feed(StoreReader(segment_name))
    assert feed.advance(10) == []
    ramp = open_ramp().run(1)
    assert feed.advance(10)[0][2].tolist() == [0]
    ramp.run(2).configure(group_plan({"v": "i1"}, quantised=(0, 100, 0.0, 50.0))).run(2)
    assert [values.tolist() for _ in range(3) for *_, values in feed.advance(10)] == [[1, 2], [1.5, 2.0]]


def test_one_that_fell_behind_the_ring_catches_up_from_summaries(open_ramp):
    ramp = open_ramp(2 * MIB).run(100)
    feed = Feed(ramp.reader)
    ramp.run(2_000_000)
    ((_, times_ns, values),) = feed.advance(100)
    assert 80 < len(values) <= 100
    assert 100 <= values[0] <= 4096
    assert values[-1] == ramp.count - 1
    assert np.array_equal(times_ns, time_of(values.astype(np.int64)))
