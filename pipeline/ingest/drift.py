"""How a producer's clock runs against the hub's, judged by the least-delayed arrival of each period.

A *rate* is how much longer than a nanosecond one of the clock's takes, so it is positive for a slow clock.
Times of arrival are in steady time.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple, cast

from pipeline.ingest.kernels.clock import KEPT_ARRIVALS, Arrival, Timeline
from pipeline.native.records import point, zeros

Arrivals = Sequence[tuple[int, int]]
"""The line and the time of arrival of each, oldest first. The line rises."""

FITTED_ARRIVALS = 16
MIN_ARRIVALS = 4
"""With fewer, one late period would pass for drift."""
MATURE_NS = 4_000_000_000
MIN_STEPS, MIN_SPAN_NS = 8, 400_000_000
"""A rate needs so many updates or so much time. A few of a busy sender's delays may well lie on a line.

To replace one that a long run has borne out, it needs the time.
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
    line_ns: int
    arrival_ns: int
    """These two are a point on it."""
    span_ns: int
    is_mature: bool
    """Whether the arrivals cover enough time to show the rate of a crystal, even through jitter."""

    @classmethod
    def of(cls, arrivals: Arrivals) -> Fit:
        """Takes two or more."""
        # Short spans, so that a lasting step in the delay spoils fewer than half of them.
        pairs = zip(arrivals, arrivals[max(len(arrivals) // 4, 1) :], strict=False)
        rates = [(later[1] - early[1]) / (later[0] - early[0]) - 1 for early, later in pairs]
        fit = cls._at(arrivals, median(rates))
        if fit.is_mature:
            return fit
        # Over a short time, the few arrivals that nothing held up say more than the median does.
        return min(fit, cls._at(arrivals, _rate_of_lower_edge(arrivals)), key=lambda each: each.tolerance)

    @classmethod
    def _at(cls, arrivals: Arrivals, rate: float) -> Fit:
        count, (line_ns, last_ns), tolerance = len(arrivals), arrivals[-1], math.inf
        delays_ns = sorted([each[1] - last_ns - (each[0] - line_ns) * (1 + rate) for each in arrivals])
        if count >= MIN_ARRIVALS:
            # Any two lie on a line, and the fewer the others, the likelier they are to be near it by chance.
            near = math.ceil(0.75 * count)
            scatter_ns = (delays_ns[near - 1] - delays_ns[0]) * (3 + 30 / (near - 2) ** 2)
            tolerance = (scatter_ns + MIN_EVIDENCE_NS) / max(line_ns - arrivals[0][0], 1)
        is_mature = count >= MIN_ARRIVALS and last_ns - arrivals[0][1] >= MATURE_NS
        return cls(
            rate, tolerance, line_ns, last_ns + round(delays_ns[0]), line_ns - arrivals[0][0], is_mature
        )

    def rules_out(self, rate: float) -> bool:
        return abs(self.rate - rate) > self.tolerance

    def arrival_at(self, line_ns: int) -> int:
        """When a sample at this place on the line would arrive, if nothing held it up."""
        return self.arrival_ns + round((line_ns - self.line_ns) * (1 + self.rate))


def without_backlog(arrivals: Arrivals, line_ns: int, due_ns: int, rate: float) -> Arrivals:
    """A backlog gains on its arrival as a fast clock does, but from behind. `line_ns` is due at `due_ns`."""
    lags_ns = [at_ns - due_ns - (own_ns - line_ns) * (1 + rate) for own_ns, at_ns in arrivals]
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
    bend the map of a good clock.
    """

    def __init__(self, timeline: Timeline) -> None:
        self._ring = zeros(Arrival, KEPT_ARRIVALS)
        timeline.arrivals, timeline.wall_per_line = point(self._ring), 1.0
        self.timeline = timeline
        self.nominal_rate = 0.0
        self.base_rate = 0.0
        """The nominal one, or the last that was measured beyond doubt. The map's slope stays near it."""
        self.rate = 0.0
        """As last measured."""
        self.lasting_rate = 0.0
        """The last that was measured well enough to go on with where there are no arrivals to steer by."""
        self._base_tolerance, self._is_borne_out = math.inf, False
        self._first_count = self._read_count = 0

    @property
    def has_news(self) -> bool:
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
        """Returns whether the base rate has changed to one that the fit bears out."""
        has_steps = fit.span_ns >= MIN_STEPS * self.timeline.usual_step_ns and not self._is_borne_out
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
        self._is_borne_out |= fit.is_mature and self.is_real_time
        if self.is_real_time and (fit.rules_out(self.lasting_rate) or fit.tolerance < LASTING_TOLERANCE):
            self.lasting_rate = fit.rate

    def _set_base(self, rate: float, tolerance: float) -> None:
        if rate != self.base_rate:
            self.rate = self.lasting_rate = rate
            self._is_borne_out = False
        self.base_rate, self._base_tolerance, self.timeline.wall_per_line = rate, tolerance, 1 + rate
