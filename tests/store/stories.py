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

    def tell(self, updates, most_cycles, events=STEADY):
        for _ in range(updates):
            gap = self._happen(self.rng.choice(events)) if len(self.truth.times_ns) else ()
            self._update(int(most_cycles ** self.rng.random() ** 0.5) * self.plan.elements, gap)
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
