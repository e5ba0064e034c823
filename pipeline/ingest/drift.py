"""What arrivals say about a producer's clock: its rate, and where a new epoch lies in wall time.

Only the least-delayed arrival of each period is used. A *rate* is how much longer than a nanosecond one of
the clock's takes, so it is positive for a slow clock. Times of arrival are in steady time.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple, cast

from pipeline.ingest.kernels.clock import KEPT_ARRIVALS, Arrival, Timeline
from pipeline.ingest.kernels.stamps import JITTER_NS, REANCHOR_NS, SETTLING_NS
from pipeline.native.records import point, zeros

Arrivals = Sequence[tuple[int, int]]
"""The stream time and the time of arrival of each, oldest first."""

FITTED_ARRIVALS = 16
MIN_ARRIVALS = 4
"""With fewer, one late period would pass for drift."""
MATURE_NS = 4_000_000_000
MIN_STEPS, MIN_SPAN_NS = 8, 400_000_000
"""A rate needs so many updates or so much time. A few of a busy sender's delays may well lie on a line.

To replace one that a long run has confirmed, it needs the time.
"""
MIN_EVIDENCE_NS = 200_000
"""A smaller change of the delay may be the network's, however smooth it is."""
CRYSTAL_RATE = 150e-6
"""A clock that is this close to the rate expected of it needs no more than slewing."""
LASTING_TOLERANCE = 25e-6
BACKLOG_NS, BACKLOG_GAIN = 2_000_000, 500e-6
"""An arrival that is this late was held up, if the next makes up for it at this rate."""
MAX_SKEW = 0.0525
"""5 %, and the error of measuring it. A producer that is further off does not run in real time."""


class Fit(NamedTuple):
    """A straight line under some arrivals."""

    rate: float
    tolerance: float
    """How far the true rate may be from that."""
    stream_ns: int
    arrival_ns: int
    """These two are a point on it."""
    span_ns: int
    is_mature: bool
    """Whether the arrivals cover enough time to show the rate of a crystal, even through jitter."""

    @classmethod
    def of(cls, arrivals: Arrivals) -> Fit:
        """Of the newest FITTED_ARRIVALS. It takes two or more."""
        arrivals = arrivals[-FITTED_ARRIVALS:]
        # Short spans, so that a lasting step in the delay spoils fewer than half of them.
        pairs = zip(arrivals, arrivals[max(len(arrivals) // 4, 1) :], strict=False)
        fit = cls._at(arrivals, median(_rate_between(early, later) for early, later in pairs))
        if fit.is_mature:
            return fit
        # Over a short time, the few arrivals that nothing held up say more than the median does.
        return min(fit, cls._at(arrivals, _rate_of_lower_edge(arrivals)), key=lambda each: each.tolerance)

    @classmethod
    def _at(cls, arrivals: Arrivals, rate: float) -> Fit:
        stream_ns, last_ns = arrivals[-1]
        count, span_ns, tolerance = len(arrivals), stream_ns - arrivals[0][0], math.inf
        delays_ns = sorted([each[1] - last_ns - (each[0] - stream_ns) * (1 + rate) for each in arrivals])
        if count >= MIN_ARRIVALS:
            # Any two lie on a line, and the fewer the others, the likelier they are to be near it by chance.
            near = math.ceil(0.75 * count)
            scatter_ns = (delays_ns[near - 1] - delays_ns[0]) * (3 + 30 / (near - 2) ** 2)
            tolerance = (scatter_ns + MIN_EVIDENCE_NS) / max(span_ns, 1)
        is_mature = count >= MIN_ARRIVALS and last_ns - arrivals[0][1] >= MATURE_NS
        return cls(rate, tolerance, stream_ns, last_ns + round(delays_ns[0]), span_ns, is_mature)

    def rules_out(self, rate: float) -> bool:
        return abs(self.rate - rate) > self.tolerance

    def arrival_at(self, stream_ns: int) -> int:
        """When a sample of this stream time would arrive, if nothing held it up."""
        return self.arrival_ns + round((stream_ns - self.stream_ns) * (1 + self.rate))


def without_backlog(arrivals: Arrivals, stream_ns: int, due_ns: int, rate: float) -> Arrivals:
    """A backlog gains on its arrival as a fast clock does, from behind. `stream_ns` is due at `due_ns`."""
    lags_ns = [at_ns - due_ns - (own_ns - stream_ns) * (1 + rate) for own_ns, at_ns in arrivals]
    if max(lags_ns) <= BACKLOG_NS:
        return arrivals
    kept, is_backlog = [], False
    for (arrival, following), lag_ns in zip(pairwise(arrivals), lags_ns, strict=False):
        is_backlog = lag_ns > BACKLOG_NS and _rate_between(arrival, following) < rate - BACKLOG_GAIN
        if not is_backlog:
            kept.append(arrival)
    return kept if is_backlog else [*kept, *arrivals[-1:]]


def _rate_between(early: tuple[int, int], later: tuple[int, int]) -> float:
    return (later[1] - early[1]) / (later[0] - early[0]) - 1


def _rate_of_lower_edge(arrivals: Arrivals) -> float:
    """Of their convex hull, half way along."""
    hull: list[tuple[int, int]] = []
    for arrival in arrivals:
        while len(hull) > 1 and _rate_between(hull[-2], hull[-1]) >= _rate_between(hull[-1], arrival):
            hull.pop()
        hull.append(arrival)
    middle_ns = (arrivals[0][0] + arrivals[-1][0]) // 2
    return next(_rate_between(early, later) for early, later in pairwise(hull) if later[0] >= middle_ns)


class Drift:
    """One clock's arrivals, and the rate that they have shown. The rate is kept through a restart.

    The clock is taken to run at its nominal rate until arrivals clearly rule that out, so jitter does not
    tilt the map of a good clock.
    """

    def __init__(self, timeline: Timeline) -> None:
        self._ring = zeros(Arrival, KEPT_ARRIVALS)
        timeline.arrivals, timeline.wall_per_stream = point(self._ring), 1.0
        self.timeline = timeline
        self.nominal_rate = 0.0
        self.base_rate = 0.0
        """The nominal one, or the last that was measured beyond doubt. The map's slope stays near it."""
        self.rate = 0.0
        """As last measured."""
        self.lasting_rate = 0.0
        """The last that was measured well enough to go on with where there are no arrivals to steer by."""
        self._base_tolerance, self._is_confirmed = math.inf, False
        self._first_count = self._read_count = 0

    @property
    def has_new_arrivals(self) -> bool:
        return bool(self.timeline.arrival_count != self._read_count)

    @property
    def is_real_time(self) -> bool:
        return self.is_near_nominal(self.rate)

    @property
    def skew_ppm(self) -> float:
        """How much faster the producer's clock runs."""
        return (1 / max(1 + self.rate, 1e-9) - 1) * 1e6

    def is_near_nominal(self, rate: float) -> bool:
        return abs(rate - self.nominal_rate) <= MAX_SKEW * (1 + rate)

    def expect(self, nominal_rate: float) -> None:
        if nominal_rate != self.nominal_rate:
            self.nominal_rate = nominal_rate
            self._set_base(nominal_rate, math.inf)

    def restart(self) -> None:
        """An epoch has begun with the newest arrival."""
        self._first_count = int(self.timeline.arrival_count) - 1

    def arrivals(self, most: int = KEPT_ARRIVALS) -> Arrivals:
        """The epoch's newest, without the first of a next one."""
        timeline = self.timeline
        count = self._read_count = int(timeline.arrival_count)
        numbers = range(max(self._first_count, count - most), count - 1)
        ring = self._ring.tolist()
        ended = [ring[number % KEPT_ARRIVALS] for number in numbers]
        return ended if timeline.new_epoch else [*ended, cast(Any, timeline.least).item()]

    def adopt(self, fit: Fit) -> bool:
        """Returns whether the base rate has changed to one that the fit confirms."""
        has_steps = fit.span_ns >= MIN_STEPS * self.timeline.usual_step_ns and not self._is_confirmed
        if fit.span_ns < MIN_SPAN_NS and not has_steps:
            return False
        is_measured = self.base_rate != self.nominal_rate
        is_better = is_measured and not fit.is_mature and fit.tolerance < self._base_tolerance
        is_wrong = fit.rules_out(self.base_rate) and abs(fit.rate - self.base_rate) > CRYSTAL_RATE
        if not is_better and not is_wrong:
            return False
        if not self.is_near_nominal(fit.rate):
            self._set_base(self.nominal_rate, math.inf)
            return False
        is_off = fit.rules_out(self.nominal_rate) and abs(fit.rate - self.nominal_rate) > CRYSTAL_RATE
        self._set_base(fit.rate if is_off else self.nominal_rate, fit.tolerance)
        return True

    def learn(self, fit: Fit) -> None:
        self.rate = fit.rate
        self._is_confirmed |= fit.is_mature and self.is_real_time
        if self.is_real_time and (fit.rules_out(self.lasting_rate) or fit.tolerance < LASTING_TOLERANCE):
            self.lasting_rate = fit.rate

    def _set_base(self, rate: float, tolerance: float) -> None:
        if rate != self.base_rate:
            self.rate = self.lasting_rate = rate
            self._is_confirmed = False
        self.base_rate, self._base_tolerance, self.timeline.wall_per_stream = rate, tolerance, 1 + rate


# Placing an epoch

NS_PER_S = 10**9
CAUGHT_UP_NS = 20_000_000
MIN_CATCHING_UP = 0.005
"""A backlog is sent faster than the stream by at least this share."""
LONGEST_BURST_NS = 250_000_000
"""More of a stream than this at once, and then silence, is part of a backlog that has stalled again."""
STEADY_PACE = 0.25
"""A producer that paces itself by sleeping may be this far from real time."""
UNIX_TIMES_NS = range(2**59, 2**62 - 2**58)
"""From 1988 to 2107."""
SCALE_TOLERANCE_NS = 4 * NS_PER_S
"""For the network's delay, and for a host whose clock is not quite right."""


class TimeScale(NamedTuple):
    """What absolute stamps count."""

    ahead_ns: int
    """Of Unix time. The leap seconds are those since 2017."""
    note: str


UNIX = TimeScale(0, "")
SCALES = (
    UNIX,
    TimeScale(37 * NS_PER_S, "the stamps count TAI, so their times are moved back by 37 s to UTC"),
    TimeScale(18 * NS_PER_S, "the stamps count GPS time, so their times are moved back by 18 s to UTC"),
    TimeScale(
        (18 - 315_964_800) * NS_PER_S, "the stamps count GPS time since 1980, and are converted to UTC"
    ),
)


def scale_of(stamp_ns: int, arrival_wall_ns: int, otherwise: TimeScale) -> TimeScale:
    ahead_ns = stamp_ns - arrival_wall_ns
    return next((each for each in SCALES if abs(ahead_ns - each.ahead_ns) <= SCALE_TOLERANCE_NS), otherwise)


def least_delayed_ns(arrivals: Arrivals, stream_ns: int, rate: float) -> int:
    """When a sample of this stream time would have arrived, if nothing had held it up."""
    return min(
        at_ns - (own_ns - stream_ns) - round((own_ns - stream_ns) * rate) for own_ns, at_ns in arrivals
    )


class Stall(NamedTuple):
    """A silence through which a clock advanced much less than the hub's.

    Either the updates were held up, and a backlog follows, or the clock stood still or began again.
    The first update cannot tell which. The next ones can, since only a backlog gains on its arrival.
    """

    stream_ns: int
    arrival_ns: int
    """These two are of the last update before it."""
    lag_ns: int
    """How late the first one after it was."""
    run_ns: int
    """How long the clock had run before it."""
    lost: int
    rate: float

    @property
    def may_be_restart(self) -> bool:
        """Whether a new run had the time to get as far as the old one."""
        return self.lag_ns >= self.run_ns - JITTER_NS

    @property
    def is_slight(self) -> bool:
        """With nothing missing and little lag, the clock is trusted unless a steady stream contradicts it."""
        return not self.lost and self.lag_ns <= REANCHOR_NS

    def has_caught_up(self, arrivals: Arrivals) -> bool:
        return self._least_lag_ns(arrivals) <= max(CAUGHT_UP_NS, self.lag_ns // 10)

    def is_backlog(self, arrivals: Arrivals) -> bool:
        if self.has_caught_up(arrivals):
            return True
        fit = Fit.of(arrivals) if shows_trend(arrivals) else None
        if fit:
            middle_ns = (arrivals[0][1] + arrivals[-1][1]) // 2
            earlier_ns = self._least_lag_ns([each for each in arrivals if each[1] <= middle_ns])
            later_ns = self._least_lag_ns([each for each in arrivals if each[1] > middle_ns])
            gains_slowly = fit.rules_out(self.rate) and fit.rate < self.rate - MIN_CATCHING_UP
            if gains_slowly or earlier_ns - later_ns > CAUGHT_UP_NS:
                return True
        elif self.lag_ns - self._least_lag_ns(arrivals) > LONGEST_BURST_NS:
            return True
        return self.is_slight and (fit is None or abs(fit.rate - self.rate) > STEADY_PACE)

    def _least_lag_ns(self, arrivals: Arrivals) -> int:
        return least_delayed_ns(arrivals, self.stream_ns, self.rate) - self.arrival_ns


def shows_trend(arrivals: Arrivals) -> bool:
    """One burst says nothing about the pace."""
    return arrivals[-1][1] - arrivals[0][1] >= SETTLING_NS
