"""Keep one clock's map to wall time: place each epoch, then steer out drift without a step."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from pipeline.ingest.drift import Drift
from pipeline.ingest.kernels.clock import HRT, NO_DELAY_YET, Timeline
from pipeline.ingest.leader import Bend, bend_at, guide
from pipeline.ingest.plan import ClockPlan
from pipeline.store.kernels.knots import BEND, EPOCH, OVERLAPPING_EPOCH, PROVISIONAL
from pipeline.store.reader import StoreReader

SETTLING_NS = 100_000_000
FOLLOWER_SETTLING_NS = 300_000_000
"""Its leader's epoch, which may have begun with the same pulse, must settle first."""
FURTHEST_LEADER_NS = 5_000_000_000
"""Clocks that disagree by more are not the same card, whatever the setting says."""
SLIGHT_OVERLAP_NS = 250_000_000
"""An epoch that overlaps the last by less than this is moved on, so that no sample is hidden."""
LEAD_NS = 500_000_000
"""Bends are placed ahead of the newest sample, so that followers learn of them in time."""
MAX_SLOPE = 500e-6
LEAST_SLOPE_CHANGE = 0.02e-6
CORRECTION_NS = 20_000_000_000
FOLLOWER_CORRECTION_NS = 4_000_000_000
"""An error is slewed out at the pace that would end it in this time."""
ROUNDING_NS = 2
SILENCE_NS = 5_000_000_000
UNIX_TIMES_NS = range(2**59, 2**62 - 2**58)
"""From 1988 to 2107."""
KEPT_BENDS = 3


class Policy(NamedTuple):
    mode: str = "track"
    """`track`, `fixed` or `utc`."""
    leader: StoreReader | None = None


class Tracker:
    """`add_knot` takes the fields of a Knot. Nothing is committed here."""

    def __init__(self, clock: ClockPlan, timeline: Timeline, add_knot: Callable[..., None]) -> None:
        self._clock, self.timeline, self._add_knot = clock, timeline, add_knot
        self.policy = Policy()
        self.drift = Drift()
        self.obeys_setting = True
        """False if it has had to go by arrival, in spite of `utc` or a leader."""
        self._bends: list[Bend] = []
        """The newest of the last epoch that has settled."""
        self._shift_ns = 0
        self._unsettled: tuple[int, int, int] | None = None
        """An epoch's start on the line, its shift, and the end of the one before."""
        self.due_ns = 0
        self._measured_ns = 0
        self._is_utc = False
        self._last_start_ns = 0
        """In wall time, of the last epoch that has settled."""
        self._furthest_ns = FURTHEST_LEADER_NS
        self._has_stamps = clock.type_index != HRT or timeline.ticks_per_s > 0

    def move_to(self, clock: ClockPlan, timeline: Timeline, add_knot: Callable[..., None]) -> None:
        """Go on in another generation. Call `settle` before leaving the last."""
        for field in Timeline.dtype.names or ():
            setattr(timeline, field, getattr(self.timeline, field))
        self._clock, self.timeline, self._add_knot = clock, timeline, add_knot
        for number, bend in enumerate(self._bends):
            add_knot(*bend, BEND if number else EPOCH, self._shift_ns)

    @property
    def is_settling(self) -> bool:
        return self._unsettled is not None

    def open_epoch(self) -> None:
        timeline = self.timeline
        timeline.has_new_epoch = False
        self.settle(int(timeline.ended_delay_ns))
        line_ns, shift_ns = int(timeline.epoch_line_ns), int(timeline.epoch_shift_ns)
        self._unsettled = line_ns, shift_ns, int(timeline.ended_line_ns)
        if self._bends and self._bends[-1].line_ns > timeline.ended_line_ns:
            self._bend(int(timeline.ended_line_ns) + 1, 0.0)  # It withdraws the bend that lay ahead.
        self.drift.restart()
        self._is_utc = self.policy.mode == "utc" and self._has_stamps and line_ns - shift_ns in UNIX_TIMES_NS
        if self._is_utc:
            self.settle()
        else:
            self._add_knot(line_ns, line_ns + int(timeline.least_delay_ns), 0.0, PROVISIONAL, shift_ns)
            self.due_ns = int(timeline.arrival_ns) + (
                FOLLOWER_SETTLING_NS if self.policy.leader else SETTLING_NS
            )

    def settle(self, delay_ns: int | None = None) -> None:
        """Give the newest epoch its place in wall time, if it has none."""
        if self._unsettled is None:
            return
        (line_ns, self._shift_ns, ended_line_ns), self._unsettled = self._unsettled, None
        wall_ns = line_ns + (int(self.timeline.least_delay_ns) if delay_ns is None else delay_ns)
        slope = self._known_slope if self.policy.mode != "fixed" else 0.0
        # Every shot has the same stamps, so if the leader misses this one, its last must not be taken for it.
        self._furthest_ns = min(FURTHEST_LEADER_NS, abs(wall_ns - self._last_start_ns) // 2)
        bends = self._guide(line_ns, wall_ns)
        if self._is_utc:
            wall_ns, slope = line_ns - self._shift_ns, 0.0
        elif bends:
            wall_ns, slope = bend_at(bends, line_ns).wall(line_ns), bend_at(bends, line_ns).slope
        self.obeys_setting = (
            self._is_utc or bool(bends) or not (self.policy.leader or self.policy.mode == "utc")
        )
        kind = EPOCH
        if self._bends and (overlap_ns := self._wall(ended_line_ns + 1) + 1 - wall_ns) > 0:
            if overlap_ns > SLIGHT_OVERLAP_NS or self._is_utc:
                kind = OVERLAPPING_EPOCH
            else:
                wall_ns += overlap_ns
        self._bends, self._last_start_ns = [Bend(line_ns, wall_ns, slope)], wall_ns
        self._add_knot(line_ns, wall_ns, slope, kind, self._shift_ns)
        self._measured_ns = int(self.timeline.arrival_ns)

    def tend(self, now_ns: int) -> None:
        """Call a few times a second, and at `due_ns` while it is settling."""
        if self._unsettled and now_ns >= self.due_ns:
            self.settle()
        if self._unsettled or not self._bends:
            return
        timeline = self.timeline
        has_measured = (
            now_ns - self._measured_ns >= self.drift.period_ns and timeline.least_delay_ns != NO_DELAY_YET
        )
        if has_measured:
            self.drift.add(int(timeline.least_delay_line_ns), int(timeline.least_delay_ns))
            timeline.least_delay_ns, self._measured_ns = NO_DELAY_YET, now_ns
        if self._is_utc or self.policy.mode == "fixed":
            return
        end_ns, last = int(timeline.end_ns), self._bends[-1]
        if self.policy.leader:
            bends = self._guide(end_ns, self._wall(end_ns))
            self.obeys_setting = bool(bends)
            if bends:
                self._follow(bends, end_ns)
                return
        if now_ns - timeline.arrival_ns > max(SILENCE_NS, 4 * timeline.usual_step_ns):
            # A correction that ran on through the silence would overshoot.
            self._bend(max(end_ns + 1, last.line_ns), self._known_slope)
        elif has_measured and self.drift.is_known and end_ns >= last.line_ns:
            line_ns, horizon_ns = end_ns + LEAD_NS, max(CORRECTION_NS, 8 * int(timeline.usual_step_ns))
            correction = (self.drift.wall_ns(line_ns) - self._wall(line_ns)) / horizon_ns
            self._bend(line_ns, self.drift.rate + correction if self.drift.is_real_time else 0.0)

    @property
    def _known_slope(self) -> float:
        return _limited(self.drift.rate) if self.drift.is_real_time else 0.0

    def _wall(self, line_ns: int) -> int:
        return bend_at(self._bends, line_ns).wall(line_ns)

    def _guide(self, line_ns: int, wall_ns: int) -> list[Bend]:
        if self.policy.leader is None or not self._has_stamps:
            return []
        return guide(self.policy.leader, self._clock, self._shift_ns, line_ns, wall_ns, self._furthest_ns)

    def _follow(self, bends: list[Bend], end_ns: int) -> None:
        """With no error to correct, this copies the leader's bends exactly."""
        last = self._bends[-1]
        if end_ns < last.line_ns:
            return
        line_ns = next((bend.line_ns for bend in bends if bend.line_ns > end_ns), end_ns + 1)
        leading = bend_at(bends, line_ns)
        if line_ns == leading.line_ns or end_ns - last.line_ns > FOLLOWER_CORRECTION_NS // 2:
            error_ns = leading.wall(line_ns) - self._wall(line_ns)
            correction = error_ns / FOLLOWER_CORRECTION_NS if abs(error_ns) > ROUNDING_NS else 0.0
            self._bend(line_ns, leading.slope + correction, least_change=0.0)

    def _bend(self, line_ns: int, slope: float, least_change: float = LEAST_SLOPE_CHANGE) -> None:
        last, slope = self._bends[-1], _limited(slope)
        if line_ns < last.line_ns or abs(slope - last.slope) > least_change:
            bend = Bend(line_ns, self._wall(line_ns), slope)
            self._bends = [*(each for each in self._bends if each.line_ns < line_ns), bend][-KEPT_BENDS:]
            self._add_knot(*bend, BEND, self._shift_ns)


def _limited(slope: float) -> float:
    return min(max(slope, -MAX_SLOPE), MAX_SLOPE)
