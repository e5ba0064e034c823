"""A stream in which each sample's time and values follow from its index, so that torn data shows."""

import numpy as np

from pipeline.store.query.follower import BlockReader
from tests.store.rig import EVERYTHING, MIB, START_NS, STEP_NS, Rig, group_plan, time_of

PERIOD = 100_003
"""A prime, so that no lap of a ring puts the same values in the same place."""
MAX_UPDATE_SAMPLES = 8000
"""Less than the shortest ring, so that an unfinished update never displaces the last one committed."""
PLAN = group_plan({"v": "f8", "w": "u1"})

_INDICES = np.arange(PERIOD + MAX_UPDATE_SAMPLES) % PERIOD
# 2.0 has the bits of the mark for "nothing read", which a lapped reader may take for a row number.
VALUES = {"v": np.where(_INDICES % 3, _INDICES, 2.0), "w": (_INDICES % 251).astype("u1")}
JITTER_NS = _INDICES % 7
STAMPED_RUN = 50_000
"""Runs of this many samples are evenly spaced and stamped by turns."""


def times_of(indices):
    return time_of(indices) + JITTER_NS[indices % PERIOD] * (indices // STAMPED_RUN % 2)


def index_at(time_ns):
    return (time_ns - START_NS) // STEP_NS


class PatternWriter(Rig):
    def __init__(self, name, seed, first=0, allowance_bytes=2 * MIB):
        super().__init__(name, allowance_bytes, start_ns=time_of(first))
        self.rng, self.count = np.random.default_rng(seed), first
        self.configure(PLAN)

    def update(self):
        count = min(int(self.rng.integers(1, MAX_UPDATE_SAMPLES)), STAMPED_RUN - self.count % STAMPED_RUN)
        picked, next_ns = slice(self.count % PERIOD, self.count % PERIOD + count), self.next_ns
        is_stamped = self.count // STAMPED_RUN % 2
        offsets_ns = np.arange(count) * STEP_NS + JITTER_NS[picked] if is_stamped else None
        self.append({name: values[picked] for name, values in VALUES.items()}, offsets_ns=offsets_ns)
        self.next_ns, self.count = next_ns + count * STEP_NS, self.count + count
        self.rings.commit()

    def step(self):
        """An update, and now and then each other thing that a writer does."""
        chance = self.rng.random()
        if chance < 0.01:
            self.configure(PLAN)
        elif chance < 0.03:
            self.writer.add_hold("passing", time_of(self.count - 20_000), time_of(self.count), MIB)
        elif chance < 0.1:
            self.writer.release("passing")
        elif chance < 0.2:
            self.skip(10 * STEP_NS, "loss", 1)
            self.count += 10
        self.update()
        self.maintain()


def check_samples(trace, name):
    """Each is a real one. Returns their indices."""
    indices = index_at(trace.time_ns)
    assert np.array_equal(trace.time_ns, times_of(indices))
    assert np.array_equal(trace.values, VALUES[name][indices % PERIOD])
    assert np.all(np.diff(indices) > 0)
    return indices


def check_unbroken(trace, name):
    """And wherever any are missing, there is a gap."""
    indices = check_samples(trace, name)
    assert set(trace.time_ns[1:][np.diff(indices) > 1].tolist()) <= {gap.stop_ns for gap in trace.gaps}
    return indices


def check_queries(reader, name):
    check_unbroken(reader.read(*EVERYTHING), name)
    check_samples(reader.envelope(*EVERYTHING, 200), name)
    if oldest := reader.read(*EVERYTHING).time_ns[:20_000].tolist():
        check_samples(reader.envelope(oldest[0], oldest[-1], 2000), name)
        measured = reader.measure(oldest[0], oldest[-1])
        assert measured.invalid == 0
        assert not measured.count or 0 <= measured.minimum <= measured.mean <= measured.maximum < PERIOD


class Follower:
    """Checks that a BlockReader's blocks, overruns and gaps account for every sample."""

    def __init__(self, store, name):
        self._reader, self._name, self._next = BlockReader(store, name), name, None
        self.overruns = 0

    def check_next_block(self):
        if block := self._reader.next_block():
            indices = check_unbroken(block, self._name)
            if self._next is not None and not any(gap.stop_ns == block.time_ns[0] for gap in block.gaps):
                assert indices[0] >= self._next + block.overrun_samples
                assert block.overrun_samples or indices[0] == self._next
            self._next = indices[-1] + 1
            self.overruns += block.overrun_samples > 0
