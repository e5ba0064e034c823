"""A source's clocks together: their trackers, through changes of CONFIG, and what to tell the user."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from pipeline.ingest.hrt_fit import HrtFit
from pipeline.ingest.kernels.clock import HRT, RESTARTED
from pipeline.ingest.kernels.counters import Counters
from pipeline.ingest.kernels.sequence import Sequence
from pipeline.ingest.plan import Plan
from pipeline.ingest.raw_format import Timer
from pipeline.ingest.tracker import Policy, Tracker
from pipeline.protocol.wall_time import NO_CORRECTION, Correction
from pipeline.store.rings import Rings

TENDING_PERIOD_NS = 250_000_000
"""Well within the lead of a bend."""


class _Restarts:
    """Counts those that trackers find after the fact, once however many of the clocks show one."""

    def __init__(self, counters: Counters, sequence: Sequence) -> None:
        self._counters, self._sequence = counters, sequence
        self.counted_ns = 0
        """The arrival of the last that was counted, here or by the kernel."""

    def count(self, arrival_ns: int, more_lost: int) -> None:
        if arrival_ns != self.counted_ns:
            self.counted_ns = arrival_ns
            self._counters.restarts += 1
            self._counters.lost_updates += more_lost
            self._sequence.first_ns = max(self._sequence.first_ns, arrival_ns)


class _ClockOutput:
    """One clock's part of a generation, as its tracker writes to it."""

    def __init__(self, rings: Rings, clock: int, restarts: _Restarts) -> None:
        self._rings, self._clock, self._restarts = rings, clock, restarts

    def add_breakpoint(self, line_ns: int, wall_ns: int, slope: float, kind: int, shift_ns: int) -> None:
        self._rings.add_breakpoint(self._clock, line_ns, wall_ns, slope, kind, shift_ns)

    def amend_gap(self, line_ns: int, cause: int, lost: int) -> None:
        self._rings.amend_gap(self._clock, line_ns, cause, lost)

    def count_restart(self, arrival_ns: int, more_lost: int) -> None:
        self._restarts.count(arrival_ns, more_lost)


class TimeBase:
    """It has a tracker for each of the CONFIG's clocks. One outlives a change that keeps its clock."""

    def __init__(
        self, counters: Counters, sequence: Sequence, *, has_hrt: bool = True, timer: Timer | None = None
    ) -> None:
        self._has_hrt, self._timer, self._restarts = has_hrt, timer, _Restarts(counters, sequence)
        self._correction = NO_CORRECTION
        self._trackers: dict[tuple[object, ...], Tracker] = {}
        self._policy = Policy()
        self._fitting: tuple[Tracker, HrtFit] | None = None
        self._tended_ns = 0

    @property
    def due_ns(self) -> int:
        """When `tend` next has work."""
        own_ns = (tracker.due_ns for tracker in self._trackers.values())
        return min([self._tended_ns + TENDING_PERIOD_NS, *own_ns])

    @property
    def skew_ppm(self) -> float:
        """Of the first time signal, or else of the hrt."""
        trackers = sorted(self._trackers.items(), key=lambda item: -len(item[0]))
        return trackers[0][1].drift.skew_ppm if trackers else 0.0

    @property
    def notes(self) -> list[str]:
        notes, trackers = [], self._trackers.values()
        if self._fitting and (ticks_per_s := self._fitting[0].timeline.ticks_per_s):
            notes.append(f"the CONFIG gives no hrt frequency; it measures {ticks_per_s:.3g} Hz")
        elif self._fitting:
            notes.append("the CONFIG gives no hrt frequency, so arrival stands in until one can be measured")
        if trackers and not any(tracker.obeys_setting for tracker in trackers):
            cause = (
                "no clock agrees with the leader's" if self._policy.leader else "the stamps are not Unix time"
            )
            notes.append(f"{cause}, so times are tracked from arrival in spite of the Clock setting")
        notes += dict.fromkeys(tracker.scale.note for tracker in trackers if tracker.scale.note)
        if not all(tracker.drift.is_real_time for tracker in trackers):
            notes.append("the producer does not run in real time, so its samples keep their own spacing")
        return notes

    def set_policy(self, policy: Policy) -> None:
        self._policy = policy
        for tracker in self._trackers.values():
            tracker.policy = policy

    def set_correction(self, correction: Correction) -> None:
        if correction != self._correction:
            self._correction = correction
            for tracker in self._trackers.values():
                tracker.set_correction(correction)

    def move_to(self, plan: Plan, clocks: NDArray[Any], rings: Rings) -> None:
        earlier, self._trackers = self._trackers, {}
        for planned, clock in zip(plan.clocks, clocks, strict=True):
            place = planned, clock.timeline, _ClockOutput(rings, planned.number, self._restarts)
            if tracker := earlier.get(planned.identity):
                tracker.move_to(*place)
            else:
                tracker = Tracker(*place, self._timer)
                tracker.set_correction(self._correction)
                if self._has_hrt and planned.type_index == HRT and not clock.timeline.ticks_per_s:
                    self._fitting = tracker, HrtFit()
            self._trackers[planned.identity], tracker.policy = tracker, self._policy
        if self._fitting and self._fitting[0] not in self._trackers.values():
            self._fitting = None

    def clear(self) -> None:
        self._trackers, self._fitting = {}, None

    def open_epochs(self, updates_in_run: int) -> None:
        """`updates_in_run` is how many came before the last update, if its counter is that of a new run."""
        opened = [tracker for tracker in self._trackers.values() if tracker.timeline.new_epoch]
        is_counted = any(tracker.timeline.new_epoch == RESTARTED for tracker in opened)
        for tracker in opened:
            tracker.open_epoch(updates_in_run)
            if self._fitting and self._fitting[0] is tracker:
                self._fitting[1].restart(int(tracker.timeline.arrival_ns))
        if is_counted:
            self._restarts.counted_ns = int(opened[0].timeline.arrival_ns)

    def settle(self) -> None:
        for tracker in self._trackers.values():
            tracker.settle()

    def tend(self, now_ns: int, recent_updates: Callable[[], NDArray[Any]]) -> None:
        self._tended_ns = now_ns
        for tracker in self._trackers.values():
            tracker.tend(now_ns)
        if self._fitting and not self._fitting[1].is_final:
            self._fitting[1].refine(self._fitting[0].timeline, recent_updates())
