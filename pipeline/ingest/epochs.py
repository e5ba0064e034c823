"""What a new epoch's first arrivals say about its place in wall time. Pure."""

from __future__ import annotations

from typing import NamedTuple

from pipeline.ingest.drift import FITTED_ARRIVALS, Arrivals, Fit
from pipeline.ingest.kernels.judge import JITTER_NS, REANCHOR_NS, SETTLING_NS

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


def least_delayed_ns(arrivals: Arrivals, line_ns: int, rate: float) -> int:
    """When a sample at this place on the line would have arrived, if nothing had held it up."""
    return min(at_ns - (own_ns - line_ns) - round((own_ns - line_ns) * rate) for own_ns, at_ns in arrivals)


class Stall(NamedTuple):
    """A silence through which a clock advanced much less than the hub's.

    Either the updates were held up, and a backlog follows, or the clock stood still or began again.
    The first update cannot tell which. The next ones can, since only a backlog gains on its arrival.
    """

    line_ns: int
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
        """With nothing missing and little lag, the clock is believed unless a steady stream belies it."""
        return not self.lost and self.lag_ns <= REANCHOR_NS

    def has_caught_up(self, arrivals: Arrivals) -> bool:
        return self._least_lag_ns(arrivals) <= max(CAUGHT_UP_NS, self.lag_ns // 10)

    def is_backlog(self, arrivals: Arrivals) -> bool:
        if self.has_caught_up(arrivals):
            return True
        fit = Fit.of(arrivals[-FITTED_ARRIVALS:]) if shows_trend(arrivals) else None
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
        return least_delayed_ns(arrivals, self.line_ns, self.rate) - self.arrival_ns


def shows_trend(arrivals: Arrivals) -> bool:
    """One burst says nothing about the pace."""
    return arrivals[-1][1] - arrivals[0][1] >= SETTLING_NS
