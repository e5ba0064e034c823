"""A hold of some signals keeps all of theirs, and lets go of the others' memory."""

import numpy as np
import pytest

from pipeline.trigger.sources import listed_holds
from tests.store.rig import EVERYTHING, MIB, group_plan
from tests.store.stories import EVENTFUL, Story
from tests.store.test_holds import check_hold
from tests.support.waiting import wait_until

TYPES = {"a": "i2", "v": "f8", "b": "i2", "w": "i2", "c": "f8", "d": "i2"}


def finish(rig, hold):
    wait_until(lambda: rig.maintain() or hold in listed_holds(rig.reader), poll_s=0)
    return listed_holds(rig.reader)[hold]


@pytest.mark.parametrize("shape", [{"elements": 10}, {"by_rows": True}], ids=["arrays", "scalars"])
@pytest.mark.parametrize("seed", range(2))
def test_held_signals_against_brute_force(open_rig, shape, seed):
    rig = open_rig(8 * MIB)
    story = Story(rig, group_plan(TYPES, **shape), seed)
    story.tell(8, 2000, [event for event in EVENTFUL if event != "overlap"])
    raw_ns = rig.signal_reader().read(*EVERYTHING).time_ns
    held_ns = int(raw_ns[len(raw_ns) // 7]), int(raw_ns[-5])
    rig.writer.add_hold("h", *held_ns, 0, None, ("v", "w", "d"))
    check_hold(story.truths["w"], rig.signal_reader("w"), *held_ns)
    finish(rig, "h")
    rig.configure(story.plan).write(np.zeros(10), step_ns=10**11)  # Every parent ages away.
    for name in ("v", "w", "d"):
        check_hold(story.truths[name], rig.signal_reader(name), *held_ns)
    assert rig.signal_reader("a").count(*held_ns) == 0


def test_a_successor_finishes_it_and_a_release_frees_it(open_rig):
    rig = open_rig(32 * MIB).configure(group_plan(dict.fromkeys("vwxy", "i4"), elements=1000))
    times_ns = np.concatenate([rig.write(np.arange(n, n + 100_000)) for n in range(0, 10**6, 100_000)])
    held_ns = int(times_ns[1234]), int(times_ns[-1])
    rig.writer.add_hold("h", *held_ns, 0, None, ("x",))
    rig.writer.add_hold("given up", *held_ns, 0, None, ("y",))
    rig.close()
    rig = open_rig(32 * MIB)
    rig.writer.release("given up")
    assert 4_000_000 < finish(rig, "h").size_bytes < 6_000_000
    rig.configure(group_plan({"other": "i4"})).write(np.zeros(10), step_ns=10**11)
    assert np.array_equal(rig.signal_reader("x").read(*held_ns).values, np.arange(1234, 10**6))
    assert np.count_nonzero(rig.writer.supply.users) < 110
    rig.writer.release("h")
    assert np.count_nonzero(rig.writer.supply.users) < 15
