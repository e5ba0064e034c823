"""A source's clocks together: their trackers, through changes of CONFIG, and what to tell the user."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.ingest.kernels.clock import HRT, RESTARTED
from pipeline.ingest.kernels.counters import Counters
from pipeline.ingest.kernels.sequence import Sequence
from pipeline.ingest.plan import Plan
from pipeline.ingest.pump_memory import MAX_TICKS_PER_S
from pipeline.ingest.raw_format import Timer
from pipeline.ingest.tracker import ClockPolicy, Tracker
from pipeline.protocol.wall_time import NO_CORRECTION, Correction
from pipeline.store.generation_table import Rings

TICK_PERIOD_NS = 250_000_000
"""Well within the lead of a breakpoint."""

MIN_UPDATES = 32
"""As many as UDPScope waits for before it fits."""
MIN_SPAN_NS = 250_000_000
LAST_SPAN_NS = 16_000_000_000
"""What error is left after this is taken for drift."""
MIN_TICKS_PER_S = 1000
MIN_CORRELATION = 0.9


class TimeBase:
    """Keeps a tracker for each of the CONFIG's clocks, also through a new CONFIG that has the same clock."""

    def __init__(
        self, counters: Counters, sequence: Sequence, *, has_hrt: bool = True, timer: Timer | None = None
    ) -> None:
        self._counters, self._sequence, self._has_hrt, self._timer = counters, sequence, has_hrt, timer
        self._restart_ns = 0
        """The arrival of the last restart that was counted, here or by the kernel."""
        self._correction = NO_CORRECTION
        self._trackers: dict[tuple[object, ...], Tracker] = {}
        self._policy = ClockPolicy()
        self._hrt_fit: _HrtFit | None = None
        self._ticked_ns = 0

    @property
    def due_ns(self) -> int:
        """When `tick` next has work."""
        own_ns = (tracker.due_ns for tracker in self._trackers.values())
        return min([self._ticked_ns + TICK_PERIOD_NS, *own_ns])

    @property
    def skew_ppm(self) -> float:
        """Of the first time signal, or else of the hrt."""
        trackers = sorted(self._trackers.items(), key=lambda item: -len(item[0]))
        return trackers[0][1].drift.skew_ppm if trackers else 0.0

    @property
    def notes(self) -> list[str]:
        trackers = self._trackers.values()
        notes = [self._hrt_fit.note] if self._hrt_fit else []
        if trackers and not any(tracker.obeys_setting for tracker in trackers):
            cause = "the stamps are not Unix time"
            if self._policy.clock_source:
                cause = "no clock agrees with the leader's"
            notes.append(f"{cause}, so times are tracked from arrival in spite of the Clock setting")
        notes += dict.fromkeys(tracker.scale.note for tracker in trackers if tracker.scale.note)
        if not all(tracker.drift.is_real_time for tracker in trackers):
            notes.append("the producer does not run in real time, so its samples keep their own spacing")
        return notes

    def set_policy(self, policy: ClockPolicy) -> None:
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
            tracker = earlier.get(planned.identity)
            if tracker:
                tracker.move_to(planned, clock.timeline, rings)
            else:
                tracker = Tracker(planned, clock.timeline, rings, self._timer, self._count_restart)
                tracker.set_correction(self._correction)
                if self._has_hrt and planned.type_index == HRT and not clock.timeline.ticks_per_s:
                    self._hrt_fit = _HrtFit(tracker)
            self._trackers[planned.identity], tracker.policy = tracker, self._policy
        if self._hrt_fit and self._hrt_fit.tracker not in self._trackers.values():
            self._hrt_fit = None

    def clear(self) -> None:
        self._trackers, self._hrt_fit = {}, None

    def open_epochs(self, updates_in_run: int) -> None:
        """`updates_in_run` is how many came before the last update, if its counter is that of a new run."""
        opened = [tracker for tracker in self._trackers.values() if tracker.timeline.new_epoch]
        is_counted = any(tracker.timeline.new_epoch == RESTARTED for tracker in opened)
        for tracker in opened:
            tracker.open_epoch(updates_in_run)
            if self._hrt_fit and self._hrt_fit.tracker is tracker:
                self._hrt_fit.restart()
        if is_counted:
            self._restart_ns = int(opened[0].timeline.arrival_ns)

    def settle(self) -> None:
        for tracker in self._trackers.values():
            tracker.settle()

    def tick(self, now_ns: int, recent_updates: Callable[[], NDArray[Any]]) -> None:
        self._ticked_ns = now_ns
        for tracker in self._trackers.values():
            tracker.tick(now_ns)
        if self._hrt_fit and not self._hrt_fit.is_final:
            self._hrt_fit.refine(recent_updates())

    def _count_restart(self, arrival_ns: int, more_lost: int) -> None:
        """One that a tracker found after the fact. It counts once, however many of the clocks show it."""
        if arrival_ns != self._restart_ns:
            self._restart_ns = arrival_ns
            self._counters.restarts += 1
            self._counters.lost_updates += more_lost
            self._sequence.first_ns = max(self._sequence.first_ns, arrival_ns)


class _HrtFit:
    """Finds the hrt's frequency when the CONFIG does not give it. Until then, arrival stands in.

    It refits whenever the span that it has seen doubles.
    """

    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker
        self._origin: tuple[int, int] | None = None
        """The mean arrival and mean hrt of the first updates."""
        self._span_ns = self._earliest_ns = 0

    @property
    def is_final(self) -> bool:
        return self._span_ns >= LAST_SPAN_NS

    @property
    def note(self) -> str:
        ticks_per_s = self.tracker.timeline.ticks_per_s
        if ticks_per_s:
            return f"the CONFIG gives no hrt frequency; it measures {ticks_per_s:.3g} Hz"
        return "the CONFIG gives no hrt frequency, so arrival stands in until one can be measured"

    def restart(self) -> None:
        """The hrt may have begun again. The frequency found so far stays."""
        self._origin, self._earliest_ns = None, int(self.tracker.timeline.arrival_ns)

    def refine(self, recent: NDArray[Any]) -> None:
        """`recent` has the PastUpdate of the newest updates, oldest first."""
        timeline = self.tracker.timeline
        recent = recent[recent["arrival_ns"] >= self._earliest_ns]
        falls = np.flatnonzero(recent["hrt"][1:] <= recent["hrt"][:-1])
        recent = recent[falls[-1] + 1 if len(falls) else 0 :]
        if len(recent) < MIN_UPDATES or timeline.rejected_updates:
            return
        first_ns, first_ticks = int(recent["arrival_ns"][0]), int(recent["hrt"][0])
        elapsed_ns, ticks = recent["arrival_ns"] - first_ns, (recent["hrt"] - recent["hrt"][0]).astype(float)
        centre = first_ns + round(elapsed_ns.mean()), first_ticks + round(ticks.mean())
        self._origin = self._origin or centre
        span_ns, recent_span_ns = centre[0] - self._origin[0], int(elapsed_ns[-1])
        if span_ns >= max(recent_span_ns, MIN_SPAN_NS):
            ticks_per_ns = (centre[1] - self._origin[1]) / span_ns
        elif recent_span_ns >= MIN_SPAN_NS:
            span_ns = recent_span_ns
            (ticks_spread, shared), (_, elapsed_spread) = np.cov(ticks, elapsed_ns)
            is_straight = shared >= MIN_CORRELATION * np.sqrt(ticks_spread * elapsed_spread)
            ticks_per_ns = ticks_spread / shared if is_straight else 0.0
        else:
            return
        if span_ns >= 2 * self._span_ns and MIN_TICKS_PER_S <= ticks_per_ns * 1e9 <= MAX_TICKS_PER_S:
            self._span_ns = span_ns
            timeline.base_ticks, timeline.base_ns = timeline.last_ticks, timeline.reading_ns
            timeline.ticks_per_s = round(ticks_per_ns * 1e9)
