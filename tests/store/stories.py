"""Seeded streams of whatever a producer can do, written to a Rig and to a Truth alike."""

import numpy as np

from tests.store.rig import STEP_NS
from tests.store.truth import Truth, random_values

STEADY = ("none",) * 6 + ("loss", "pause", "bend", "restart")
EVENTFUL = (*STEADY, "overlap", "config")


class Story:
    """`timings` are `even`, `stamped`, and `steady`: stamps that happen to be evenly spaced."""

    def __init__(self, rig, plan, seed, timings=("even", "stamped", "steady")):
        self.rig, self.plan, self._timings = rig.configure(plan), plan, timings
        self.rng = np.random.default_rng(seed)
        self.truths = {signal.name: Truth(signal.dtype) for signal in plan.signals}
        self.truth = self.truths[plan.signals[0].name]

    def tell(self, updates, max_cycles, events=STEADY):
        for _ in range(updates):
            gap = self._happen(self.rng.choice(events)) if len(self.truth.times_ns) else ()
            self._update(int(max_cycles ** self.rng.random() ** 0.5) * self.plan.elements, gap)
        return self

    def _happen(self, event):
        rig, rng = self.rig, self.rng
        duration_ns = int(STEP_NS * 10 ** rng.uniform(0, 4))
        if event in ("loss", "pause"):
            lost_updates = int(rng.integers(1, 9)) if event == "loss" else 0
            rig.skip(duration_ns, event, lost_updates)
            return event, lost_updates
        if event in ("restart", "overlap"):
            rig.restart(duration_ns if event == "restart" else -duration_ns)
            return ("restart",)
        if event == "config":
            rig.configure(self.plan)
            return ("config",)
        if event == "bend":
            rig.bend(rng.uniform(-500e-6, 500e-6))
        return ()

    def _update(self, count, gap):
        stored = {s.name: random_values(self.rng, s.stored_type, count) for s in self.plan.signals}
        timing, step_ns = self.rng.choice(self._timings), int(self.rng.choice([STEP_NS, STEP_NS, 333]))
        steps_ns = self.rng.integers(2, 2 * step_ns, count) if timing == "stamped" else [step_ns] * count
        offsets_ns = None if timing == "even" else np.cumsum(steps_ns) - steps_ns[0]
        times_ns = self.rig.write(stored, step_ns, offsets_ns)
        for signal in self.plan.signals:
            self.truths[signal.name].add(times_ns, _physical(signal, stored[signal.name]), *gap)


def _physical(signal, stored):
    if signal.quantised is None:
        return stored
    lowest, steps, minimum, maximum = signal.quantised
    return minimum + (stored.astype(np.float64) - lowest) / steps * (maximum - minimum)


class Overruns(Story):
    """A cycle an update, and a gap after most of them. Timings last for a while, as a producer's do."""

    def overrun(self, cycles, events=("loss",) * 40 + ("pause", "bend", "restart", "silence")):
        rig, rng, count = self.rig, self.rng, self.plan.elements
        for cycle in range(cycles):
            if cycle % 50 == 0:
                chance, timing = rng.choice([0.05, 0.7, 1, 1]), rng.choice(self._timings)
            event, gap = rng.choice(events) if len(self.truth.times_ns) and rng.random() < chance else "", ()
            if event == "loss":
                gap = "loss", int(rng.choice([1, 1, 2]))
                rig.skip(gap[1] * count * STEP_NS + int(rng.integers(50)) * (timing == "stamped"), *gap)
            elif event == "silence":
                gap = ("pause",)
                rig.skip(10**10, *gap)
            elif event:
                gap = self._happen(event)
            stored = {s.name: random_values(rng, s.stored_type, count) for s in self.plan.signals}
            offsets_ns = np.arange(count) * STEP_NS + rng.integers(9, size=count) * (timing == "stamped")
            times_ns = rig.append(stored, STEP_NS, None if timing == "even" else offsets_ns)
            for signal in self.plan.signals:
                self.truths[signal.name].add(times_ns, stored[signal.name], *gap)
            if cycle % 50 == 49 or cycle == cycles - 1:
                rig.rings.commit()
                rig.maintain()
        return self
