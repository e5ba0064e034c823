"""Keep one clock's map to wall time: place each epoch, then steer out drift without a step."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from pipeline.ingest.clock_map import (
    KEPT_BREAKPOINTS,
    MAX_SLOPE,
    Breakpoint,
    ClockMapWriter,
    breakpoint_at,
    limited,
    shared_breakpoints,
)
from pipeline.ingest.drift import (
    CRYSTAL_RATE,
    FITTED_ARRIVALS,
    MIN_ARRIVALS,
    UNIX,
    UNIX_TIMES_NS,
    Arrivals,
    Drift,
    Fit,
    Stall,
    least_delayed_ns,
    scale_of,
    shows_trend,
    without_backlog,
)
from pipeline.ingest.kernels.clock import HRT, INTERRUPTED, NO_EPOCH, STALLED, Timeline
from pipeline.ingest.kernels.constants import NEVER_NS
from pipeline.ingest.kernels.stamps import JITTER_NS, SETTLING_NS
from pipeline.ingest.plan import ClockPlan
from pipeline.ingest.raw_format import Timer
from pipeline.protocol.wall_time import NO_CORRECTION, Correction
from pipeline.store.generation_table import Rings
from pipeline.store.kernels.breakpoints import BEND, EPOCH, OVERLAPPING_EPOCH
from pipeline.store.kernels.signal_group import LOSS, NO_GAP, PAUSE, RESTART
from pipeline.store.reader import StoreReader

SHARED_WAIT_NS = 200_000_000
"""The clock source's epoch, which may have begun with the same pulse, must settle first."""
DOUBT_NS = 300_000_000
"""How long an epoch whose place is in doubt is watched."""
BACKLOG_WAIT_NS, LONGEST_WAIT_NS = 1_000_000_000, 3_000_000_000
WAIT_STEPS = 3
"""It is watched for longer while too few updates have come: a backlog in bursts, or a slow source's."""
FURTHEST_SHARED_NS = 5_000_000_000
"""Clocks that disagree by more are not the same card, whatever the setting says."""
SLIGHT_OVERLAP_NS = 250_000_000
"""An epoch that overlaps the last by less than this is moved on, even if it runs in real time."""
MISPLACED_NS = 1_000_000_000
"""An epoch whose place was in doubt, and proves to be this far out, is followed by one in the right place."""
LEAD_NS = 500_000_000
"""Breakpoints are placed ahead of the newest sample, so that sources which copy them get them in time."""
CORRECTION_NS = 20_000_000_000
SHARED_CORRECTION_NS = 4_000_000_000
"""An error is slewed out at the pace that would end it in this time."""
UNNOTICED_SLEW_NS = 200_000
"""So much of a slew of the hub's wall time may pass in a silence without an epoch to make up for it."""
ROUNDING_NS = 2
MAX_SHARED_ERROR_NS = 100
"""A map that is further from its clock source's has missed a breakpoint."""
FAST_CHECKS_NS, FAST_CHECK_PERIOD_NS = 1_000_000_000, 50_000_000
"""It then looks more often for a while, since a source that is finding its rate will add another."""
SILENCE_NS = 5_000_000_000


class ClockPolicy(NamedTuple):
    """A source's `Clock` setting. With a `clock_source`, `mode` applies while no clock of that agrees."""

    mode: str = "track"
    """`track`, `fixed` or `utc`."""
    clock_source: StoreReader | None = None


class _Opening(NamedTuple):
    """An epoch that has no place in wall time yet."""

    stream_ns: int
    shift_ns: int
    arrival_ns: int
    ended_stream_ns: int
    stepped_ns: int
    slewed_ns: int
    """These two are the parts of the hub's correction at its arrival."""
    goes_on: bool
    """Whether it is known to continue the last one."""
    stall: Stall | None
    backlog_cause: int
    """Of its gap, if the stall proves to be a backlog."""
    lost_if_restarted: int


class Tracker:
    """Turns one clock's arrivals into the breakpoints of its map to wall time.

    No breakpoint changes a time that a reader may have seen.
    """

    def __init__(
        self,
        clock: ClockPlan,
        timeline: Timeline,
        rings: Rings,
        timer: Timer | None,
        count_restart: Callable[[int, int], None],
    ) -> None:
        """`count_restart` gets the arrival of one that the kernel took for a stall, and any further loss."""
        self._clock, self.timeline, self._timer, self._count_restart = clock, timeline, timer, count_restart
        self._map = ClockMapWriter(rings, clock.number)
        self.policy = ClockPolicy()
        self.drift = Drift(timeline)
        self.obeys_setting = True
        """False if it has had to go by arrival, in spite of `utc` or a clock source."""
        self.scale = UNIX
        self._opening: _Opening | None = None
        self.due_ns = NEVER_NS
        """When `tick` is needed, sooner than it might otherwise be called."""
        self._idle_until_ns = self._fast_checks_until_ns = 0
        self._is_utc = False
        self._was_in_doubt = self._is_misplaced = False
        self._last_start_ns = 0
        """In wall time, of the last epoch that has settled."""
        self._furthest_ns = FURTHEST_SHARED_NS
        self._has_stamps = clock.type_index != HRT or timeline.ticks_per_s > 0
        self._correction = NO_CORRECTION
        self._stepped_ns = self._slewed_ns = self._slewed_at_ns = 0
        self._slew = 0.0
        """These four say how much of the hub's correction the map has, as of which arrival."""
        timeline.interrupt_ns = NEVER_NS
        if timer:
            self.drift.expect(timer.rate)

    def move_to(self, clock: ClockPlan, timeline: Timeline, rings: Rings) -> None:
        """Go on in another generation. Call `settle` before leaving the last."""
        for field in Timeline.dtype.names or ():
            setattr(timeline, field, getattr(self.timeline, field))
        self._clock = clock
        self.timeline = self.drift.timeline = timeline
        self._map.move_to(rings, clock.number)

    def set_correction(self, correction: Correction) -> None:
        self._correction = correction
        self._await_step()

    # Placing an epoch

    def open_epoch(self, updates_in_run: int) -> None:
        """`updates_in_run` is how many came before its first, if the counter is that of a new run."""
        self.settle()
        timeline, opening = self.timeline, self._describe_opening(updates_in_run)
        timeline.new_epoch, self._opening = NO_EPOCH, opening
        if self._map.breakpoints:
            # It withdraws the breakpoint that lay ahead, and ends any correction.
            slope = self._known_slope
            if self.policy.clock_source and self.obeys_setting:
                slope = breakpoint_at(self._map.breakpoints, opening.ended_stream_ns).slope
            self._map.change_slope(opening.ended_stream_ns + 1, slope)
        self.drift.restart()
        stamp_ns = opening.stream_ns - opening.shift_ns
        self._is_utc = self.policy.mode == "utc" and self._has_stamps and stamp_ns in UNIX_TIMES_NS
        if self._is_utc or opening.goes_on:
            self.settle()
        else:
            wall_ns = self._by_arrival_ns(opening, self.drift.arrivals())
            self._map.begin_provisionally(opening.stream_ns, wall_ns, opening.shift_ns)
            self.due_ns = opening.arrival_ns + SETTLING_NS + SHARED_WAIT_NS * bool(self.policy.clock_source)
        self._await_step()

    def settle(self) -> None:
        """Give the newest epoch its place in wall time, if it has none."""
        opening = self._opening
        if opening is None:
            return
        arrivals, stall = self.drift.arrivals(), opening.stall
        is_backlog = stall is not None and (self._is_utc or stall.is_backlog(arrivals))
        # One that goes on from the last is no surer of its place than that was.
        self._was_in_doubt &= opening.goes_on or is_backlog
        self._was_in_doubt |= stall is not None and not stall.has_caught_up(arrivals)
        if self._is_utc:
            first = self._place_utc(opening, arrivals)
        elif opening.goes_on or is_backlog:
            first = self._place_next(opening)
        else:
            first = self._place_anew(opening, arrivals)
        is_unbroken = is_backlog and abs(first.wall_ns - self._map.wall(first.stream_ns)) <= JITTER_NS
        if stall:
            self._mark_stall(opening, stall, is_backlog=is_backlog, is_unbroken=is_unbroken)
        kind, overlap_ns = EPOCH, self._overlap_ns(opening, first.wall_ns) if self._map.breakpoints else 0
        if is_unbroken:
            kind, first = BEND, first._replace(wall_ns=self._map.wall(first.stream_ns))
        elif overlap_ns > (0 if self._is_utc else SLIGHT_OVERLAP_NS):
            kind = OVERLAPPING_EPOCH
        elif overlap_ns > 0:
            first = first._replace(wall_ns=first.wall_ns + overlap_ns)
        self._opening, self._is_misplaced, self._idle_until_ns = None, False, 0
        self._stepped_ns, self._slewed_ns, self._slew = opening.stepped_ns, opening.slewed_ns, 0.0
        self._map.begin(first, kind, opening.shift_ns)

    def _mark_stall(self, opening: _Opening, stall: Stall, *, is_backlog: bool, is_unbroken: bool) -> None:
        """The kernel has written its gap as a restart's, and counted none."""
        if is_backlog:
            cause = max(opening.backlog_cause, NO_GAP if is_unbroken else PAUSE)
            self._map.amend_gap(opening.stream_ns, cause, stall.lost)
        else:
            self._map.amend_gap(opening.stream_ns, RESTART, opening.lost_if_restarted)
            self._count_restart(opening.arrival_ns, opening.lost_if_restarted - stall.lost)

    def _describe_opening(self, updates_in_run: int) -> _Opening:
        timeline, stall = self.timeline, None
        arrival_ns, ended_stream_ns = int(timeline.epoch_arrival_ns), int(timeline.ended_stream_ns)
        lost = lost_if_restarted = int(timeline.epoch_lost)
        if timeline.new_epoch == STALLED:
            ended_ns, step_ns = int(timeline.ended_arrival_ns), int(timeline.end_ns) - ended_stream_ns
            run_ns = int(timeline.stream_ns - timeline.run_stream_ns) - step_ns
            lag_ns = arrival_ns - ended_ns - step_ns
            stall = Stall(ended_stream_ns, ended_ns, lag_ns, run_ns, lost, self.drift.base_rate)
            fits_silence = updates_in_run * step_ns // (1 + lost) <= arrival_ns - ended_ns + step_ns
            if lost and stall.may_be_restart and fits_silence:
                lost_if_restarted = max(updates_in_run, lost)
        return _Opening(
            stream_ns=int(timeline.epoch_stream_ns),
            shift_ns=int(timeline.epoch_shift_ns),
            arrival_ns=arrival_ns,
            ended_stream_ns=ended_stream_ns,
            stepped_ns=self._correction.stepped_ns(arrival_ns),
            slewed_ns=self._correction.slewed_ns(arrival_ns),
            goes_on=timeline.new_epoch == INTERRUPTED and not self._is_misplaced,
            stall=stall,
            backlog_cause=LOSS if lost else PAUSE if timeline.paused else NO_GAP,
            lost_if_restarted=lost_if_restarted,
        )

    def _is_in_doubt(self, opening: _Opening, now_ns: int) -> bool:
        """Whether more arrivals could change its place."""
        arrivals = self.drift.arrivals()
        age_ns = now_ns - opening.arrival_ns - SHARED_WAIT_NS * bool(self.policy.clock_source)
        wait_ns = min(WAIT_STEPS * int(self.timeline.usual_step_ns), LONGEST_WAIT_NS)
        if opening.stall:
            if opening.stall.has_caught_up(arrivals):
                return False
            longest_ns = wait_ns if opening.stall.is_slight else max(wait_ns, BACKLOG_WAIT_NS)
            has_few = len(arrivals) < MIN_ARRIVALS and age_ns < wait_ns
            if age_ns < DOUBT_NS or has_few or (age_ns < longest_ns and not shows_trend(arrivals)):
                return True
            if opening.stall.is_backlog(arrivals):
                return False
        return age_ns < max(wait_ns, DOUBT_NS) and self._must_move_on(opening, arrivals)

    def _must_move_on(self, opening: _Opening, arrivals: Arrivals) -> bool:
        """Whether the last epoch ran well ahead of the hub's clock, and this one may be as fast."""
        if not self._map.breakpoints or self._is_misplaced:
            return False
        wall_ns = self._by_arrival_ns(opening, arrivals) - opening.stepped_ns + self._stepped_ns
        if self._overlap_ns(opening, wall_ns) <= SLIGHT_OVERLAP_NS:
            return False
        return len(arrivals) < 3 or not self.drift.is_near_nominal(Fit.of(arrivals).rate)

    def _place_utc(self, opening: _Opening, arrivals: Arrivals) -> Breakpoint:
        stamp_ns = opening.stream_ns - opening.shift_ns
        if opening.stall is None:  # A backlog's arrival says nothing about the scale.
            self.scale = scale_of(stamp_ns, self._by_arrival_ns(opening, arrivals), self.scale)
        self.obeys_setting = True
        return Breakpoint(opening.stream_ns, stamp_ns - self.scale.ahead_ns, 0.0)

    def _place_next(self, opening: _Opening) -> Breakpoint:
        """Where the map goes on, with what the hub's wall time has gained meanwhile."""
        wall_ns = self._map.wall(opening.stream_ns - opening.shift_ns + self._map.shift_ns)
        wall_ns += opening.stepped_ns - self._stepped_ns
        if self.policy.mode != "fixed":
            wall_ns += opening.slewed_ns - self._slewed_ns
        return Breakpoint(opening.stream_ns, wall_ns, self._map.breakpoints[-1].slope)

    def _place_anew(self, opening: _Opening, arrivals: Arrivals) -> Breakpoint:
        stream_ns, timeline = opening.stream_ns, self.timeline
        if not timeline.new_epoch:  # Or else the timeline is the next epoch's already.
            timeline.run_stream_ns = max(timeline.run_stream_ns, stream_ns)
            counted_ns = int(timeline.reading_stream_ns) - stream_ns
            if self._timer and counted_ns > 0:
                # Another time signal, such as AbsoluteTime, does not rise in the timer's steps.
                self.drift.expect(0.0 if counted_ns % self._timer.counted_ns else self._timer.rate)
        if self._has_stamps and len(arrivals) > 1:
            self.drift.adopt(Fit.of(arrivals))
        wall_ns = self._by_arrival_ns(opening, arrivals)
        if self._must_move_on(opening, arrivals):
            wall_ns = self._map.wall(opening.ended_stream_ns + 1) + 1 + opening.stepped_ns - self._stepped_ns
            self._was_in_doubt = True
        # Every shot has the same stamps, so if the clock source misses this one,
        # its last must not be taken for it.
        self._furthest_ns = min(FURTHEST_SHARED_NS, abs(wall_ns - self._last_start_ns) // 2)
        breakpoints = self._shared_breakpoints(opening.shift_ns, stream_ns, wall_ns)
        self.obeys_setting = bool(breakpoints) or not (self.policy.clock_source or self.policy.mode == "utc")
        shared = breakpoint_at(breakpoints or [Breakpoint(stream_ns, wall_ns, self._known_slope)], stream_ns)
        self._last_start_ns = shared.wall(stream_ns)
        return Breakpoint(stream_ns, self._last_start_ns, shared.slope)

    def _by_arrival_ns(self, opening: _Opening, arrivals: Arrivals) -> int:
        rate = 0.0 if self.policy.mode == "fixed" else self.drift.base_rate
        return least_delayed_ns(arrivals, opening.stream_ns, rate) + opening.stepped_ns + opening.slewed_ns

    def _overlap_ns(self, opening: _Opening, wall_ns: int) -> int:
        return self._map.wall(opening.ended_stream_ns + 1) + 1 - wall_ns

    # Steering

    def tick(self, now_ns: int) -> None:
        """Call a few times a second, and at `due_ns`."""
        if now_ns >= self.due_ns:
            # It comes once more after settling, since a wrong rate costs most before it is first found.
            self.due_ns = now_ns + SETTLING_NS if self._opening else NEVER_NS
            if self._opening and not self._is_in_doubt(self._opening, now_ns):
                self.settle()
                return
        if self._opening or not self._map.breakpoints:
            return
        # In a steady stream, nothing is to be done before the period ends.
        if now_ns >= self._idle_until_ns or self.policy.clock_source or self._correction.slew_at_ns:
            self._steer(now_ns)
        if now_ns < self._fast_checks_until_ns:
            self.due_ns = min(self.due_ns, now_ns + FAST_CHECK_PERIOD_NS)

    def _steer(self, now_ns: int) -> None:
        timeline, self._idle_until_ns = self.timeline, int(self.timeline.period_end_ns)
        is_steered = not self._is_utc and self.policy.mode != "fixed"
        silence_ns = now_ns - int(timeline.arrival_ns)
        is_silent = silence_ns > SILENCE_NS and silence_ns > 4 * int(timeline.usual_step_ns)
        slew = self._follow_slew(now_ns, is_silent) if is_steered else 0.0
        has_new_arrivals = self.drift.has_new_arrivals or slew != self._slew
        fit, change = self._measure() if has_new_arrivals else (None, None)
        if not is_steered or (self.policy.clock_source and self._copy_clock_source(now_ns)):
            self._slew = slew
            return
        end_ns, last = int(timeline.end_ns), self._map.breakpoints[-1]
        if is_silent:
            # A correction that ran on through the silence would overshoot.
            self._map.change_slope(max(end_ns + 1, last.stream_ns), self._known_slope)
        elif fit and change is not None:
            target = Breakpoint(end_ns, self._due_wall_ns(fit, end_ns), self.drift.base_rate + slew)
            self._map.converge(end_ns + 1, target, change)
            self._slew = slew
        elif end_ns >= last.stream_ns and has_new_arrivals:
            self._map.change_slope(end_ns + LEAD_NS, self._steered_slope(fit, end_ns + LEAD_NS) + slew)
            self._slew = slew

    def _measure(self) -> tuple[Fit | None, float | None]:
        """The fit of the newest arrivals, if it is one to steer by, and any change of the base rate."""
        drift, before = self.drift, self.drift.base_rate
        last = self._map.breakpoints[-1]
        due_ns = last.wall_ns - self._stepped_ns - self._slewed_ns
        newest = drift.arrivals(FITTED_ARRIVALS)
        arrivals = without_backlog(newest, last.stream_ns, due_ns, before)
        if len(arrivals) < 2:
            return None, None
        fit = Fit.of(arrivals)
        # While the hrt's frequency is being fitted, a wrong rate is the fit's to correct.
        if self._has_stamps and drift.adopt(fit):
            return fit, abs(drift.base_rate - before)
        is_clear = fit.is_mature or (fit.tolerance < MAX_SLOPE and fit.rules_out(before))
        if is_clear and arrivals[-1] == newest[-1]:
            drift.learn(fit)
            self._review_place(fit)
            return fit, None
        return None, None

    def _steered_slope(self, fit: Fit | None, stream_ns: int) -> float:
        base_rate = self.drift.base_rate
        if fit is None or not self.drift.is_real_time:
            return self._known_slope
        horizon_ns = max(CORRECTION_NS, 8 * int(self.timeline.usual_step_ns))
        correction = (self._due_wall_ns(fit, stream_ns) - self._map.wall(stream_ns)) / horizon_ns
        return base_rate + limited(fit.rate - base_rate + correction)

    def _review_place(self, fit: Fit) -> None:
        if self._was_in_doubt and abs(fit.rate - self.drift.base_rate) <= MAX_SLOPE:
            error_ns = self._due_wall_ns(fit, fit.stream_ns) - self._map.wall(fit.stream_ns)
            self._was_in_doubt = False
            if abs(error_ns) > MISPLACED_NS and self.policy.mode != "fixed" and not self._is_utc:
                self._is_misplaced, self.timeline.interrupt_ns = True, 0

    def _due_wall_ns(self, fit: Fit, stream_ns: int) -> int:
        arrival_ns = fit.arrival_at(stream_ns)
        return arrival_ns + self._stepped_ns + self._correction.slewed_ns(arrival_ns)

    # The hub's wall time

    def _await_step(self) -> None:
        """Have the first update after a large step of the host's clock open an epoch."""
        correction, timeline = self._correction, self.timeline
        if correction.after_step_ns == (self._opening.stepped_ns if self._opening else self._stepped_ns):
            return
        if self._is_utc and not self._opening:
            # Its times owe nothing to the host's clock, unless a wrong one has hidden their scale.
            arrival_ns = int(timeline.arrival_ns) + correction.final_ns
            if scale_of(int(timeline.end_ns) - self._map.shift_ns, arrival_ns, self.scale) == self.scale:
                return
        timeline.interrupt_ns = min(timeline.interrupt_ns, correction.step_at_ns)

    def _follow_slew(self, now_ns: int, is_silent: bool) -> float:
        """Returns the slope that the hub's wall time has where the next breakpoint would lie."""
        correction, arrival_ns = self._correction, int(self.timeline.arrival_ns)
        if not correction.slew_at_ns:
            return 0.0
        if arrival_ns != self._slewed_at_ns:
            self._slewed_ns, self._slewed_at_ns = correction.slewed_ns(arrival_ns), arrival_ns
        if not is_silent:
            return correction.slope(arrival_ns + LEAD_NS)
        # There are no samples to slew, so the next one makes up for it.
        if abs(correction.slewed_ns(now_ns) - self._slewed_ns) > UNNOTICED_SLEW_NS:
            self.timeline.interrupt_ns = 0
        self._slew = 0.0
        return 0.0

    # Sharing another source's clock

    def _shared_breakpoints(self, shift_ns: int, stream_ns: int, wall_ns: int) -> list[Breakpoint]:
        if self.policy.clock_source is None or not self._has_stamps:
            return []
        return shared_breakpoints(
            self.policy.clock_source, self._clock, shift_ns, stream_ns, wall_ns, self._furthest_ns
        )

    def _copy_clock_source(self, now_ns: int) -> bool:
        """False if it has none that agrees. With no error to correct, this copies its breakpoints exactly."""
        if abs(now_ns - self._correction.step_at_ns) < LEAD_NS:
            return self.obeys_setting  # One of the two may have taken the host's step, and the other not yet.
        end_ns, last = int(self.timeline.end_ns), self._map.breakpoints[-1]
        breakpoints = self._shared_breakpoints(self._map.shift_ns, end_ns, self._map.wall(end_ns))
        self.obeys_setting = bool(breakpoints)
        if not breakpoints:
            return False
        # A source that has found its rate changes its slope at once, which cannot be copied in time.
        steepest = max(abs(point.slope) for point in breakpoints[-KEPT_BREAKPOINTS:])
        stream_ns = max(end_ns, last.stream_ns, breakpoints[-1].stream_ns)
        error_ns = breakpoints[-1].wall(stream_ns) - self._map.wall(stream_ns)
        if steepest > MAX_SLOPE and abs(error_ns) > MAX_SHARED_ERROR_NS:
            self._map.converge(end_ns + 1, breakpoints[-1], steepest)
            self._fast_checks_until_ns = now_ns + FAST_CHECKS_NS
            return True
        if end_ns < last.stream_ns:
            return True
        stream_ns = next((point.stream_ns for point in breakpoints if point.stream_ns > end_ns), end_ns + 1)
        shared = breakpoint_at(breakpoints, stream_ns)
        if stream_ns == shared.stream_ns or end_ns - last.stream_ns > SHARED_CORRECTION_NS // 2:
            error_ns = shared.wall(stream_ns) - self._map.wall(stream_ns)
            correction = error_ns / SHARED_CORRECTION_NS if abs(error_ns) > ROUNDING_NS else 0.0
            base_rate = shared.slope if abs(shared.slope) > CRYSTAL_RATE else 0.0
            slope = base_rate + limited(shared.slope - base_rate + correction)
            self._map.change_slope(stream_ns, slope, min_change=0.0)
        return True

    @property
    def _known_slope(self) -> float:
        drift = self.drift
        if self._is_utc or self.policy.mode == "fixed":
            return 0.0
        if not drift.is_real_time:
            return drift.base_rate
        return drift.base_rate + limited(drift.lasting_rate - drift.base_rate)
