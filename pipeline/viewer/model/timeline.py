"""A time axis: the stretch of time that it shows, its ticks, and times as text.

Times stay integers until the start of the view has been subtracted, since a float would lose nanoseconds.
"""

from __future__ import annotations

import re
import time
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.quantities import time_unit

SECOND_NS = 10**9
DEFAULT_SPAN_NS = 10 * SECOND_NS
MIN_SPAN_NS, MAX_SPAN_NS = 100, 366 * 86400 * 10**9
"""From ten samples at 100 MS/s, with whole nanoseconds between ticks, to a year of a history's summaries."""
MINUTE_NS, HOUR_NS, DAY_NS = 60 * SECOND_NS, 3600 * SECOND_NS, 86400 * SECOND_NS
MIN_LABEL_CHARACTERS = 9
"""Few enough that a narrow pane has two labels."""
RELATIVE_REACH_NS = 601 * SECOND_NS
"""Further than this from the axis's zero, nobody counts in seconds."""
_STEPS_NS = (
    *(mantissa * 10**exponent for exponent in range(9) for mantissa in (1, 2, 5)),
    *(count * unit_ns for unit_ns in (SECOND_NS, MINUTE_NS) for count in (1, 2, 5, 10, 15, 30)),
    *(hours * HOUR_NS for hours in (1, 2, 3, 6, 12)),
    *(days * DAY_NS for days in (1, 2, 7, 14, 28, 91, 182)),
)
_MOMENT = re.compile(r"(?:(\d{4}-\d\d-\d\d)[ T]*)?(?:(\d?\d)(:\d\d(?::\d\d(?:[.,]\d+)?)?))?")


@dataclass(frozen=True)
class Interval:
    """A range of wall time, with both its ends."""

    start_ns: int
    stop_ns: int

    @property
    def span_ns(self) -> int:
        return self.stop_ns - self.start_ns

    def covers(self, other: Interval) -> bool:
        return self.start_ns <= other.start_ns and other.stop_ns <= self.stop_ns

    def time_at(self, share: float) -> int:
        return self.start_ns + round(share * self.span_ns)

    def to_px(self, times_ns: NDArray[np.int64], width_px: int) -> NDArray[np.float64]:
        return (times_ns - self.start_ns).astype(np.float64) * width_px / self.span_ns


@dataclass(frozen=True)
class Timeline:
    """What a time axis shows. It follows the newest samples, or is held where the user left it."""

    span_ns: int = DEFAULT_SPAN_NS
    stop_ns: int = 0
    origin_ns: int = 0
    """The axis's zero: the right edge as it was when last live, or the trigger of a capture."""
    is_live: bool = True
    live_span_ns: int = DEFAULT_SPAN_NS
    """What `reset` goes back to."""
    capture: Interval | None = None
    """The window of the capture on screen."""
    has_only_shots: bool = False
    """Whether that is the window of the overlaid shots, among which nothing of the hub's is drawn."""

    @property
    def interval(self) -> Interval:
        return Interval(self.stop_ns - self.span_ns, self.stop_ns)

    def shows_as(self, other: Timeline) -> bool:
        """Whether they are one view. A live one stays the same view as it scrolls."""
        return self.span_ns == other.span_ns if self.is_live and other.is_live else self == other

    def following(self, edge_ns: int, width_px: int) -> Timeline:
        """Scrolls by whole pixels, so that a sample keeps its neighbours in a column and nothing shimmers."""
        if not self.is_live:
            return self
        pixels = -(-edge_ns * width_px // self.span_ns)
        stop_ns = -(-pixels * self.span_ns // width_px)
        return replace(self, stop_ns=stop_ns, origin_ns=stop_ns)

    def held(self) -> Timeline:
        return replace(self, is_live=False)

    def reset(self) -> Timeline:
        return replace(self, is_live=True, span_ns=self.live_span_ns, capture=None, has_only_shots=False)

    def on_capture(self, time_ns: int, pre_ns: int, post_ns: int) -> Timeline:
        window = Interval(time_ns - pre_ns, time_ns + post_ns)
        return replace(self.fitted(window), origin_ns=time_ns, capture=window, has_only_shots=False)

    def zoomed(self, factor: float, share: float) -> Timeline:
        """Multiply the span. A held view keeps the time at `share` of its width; a live one, its edge."""
        span_ns = _allowed_span_ns(round(self.span_ns * factor))
        if self.is_live:
            return replace(self, span_ns=span_ns, live_span_ns=span_ns)
        start_ns = self.interval.time_at(share) - round(share * span_ns)
        return replace(self, span_ns=span_ns, stop_ns=start_ns + span_ns)

    def panned(self, share: float) -> Timeline:
        """Later, by this share of the span."""
        return replace(self, stop_ns=self.stop_ns + round(share * self.span_ns), is_live=False)

    def fitted(self, extent: Interval) -> Timeline:
        """An extent that is too short, such as one sample's, is put in the middle."""
        span_ns = _allowed_span_ns(extent.span_ns)
        stop_ns = extent.stop_ns + max(span_ns - extent.span_ns + 1, 0) // 2
        return replace(self, span_ns=span_ns, stop_ns=stop_ns, is_live=False)


def _allowed_span_ns(span_ns: int) -> int:
    return min(max(span_ns, MIN_SPAN_NS), MAX_SPAN_NS)


# Ticks


class Tick(NamedTuple):
    time_ns: int
    label: str


def shows_clock(timeline: Timeline) -> bool:
    """Whether its axis has the time of day, rather than the time from its zero."""
    from_zero_ns = timeline.stop_ns - timeline.origin_ns
    reach_ns = max(from_zero_ns, timeline.span_ns - from_zero_ns)
    return reach_ns > RELATIVE_REACH_NS and not timeline.capture and timeline.origin_ns != 0


def time_ticks(interval: Interval, origin_ns: int, width_characters: float) -> list[Tick]:
    """Round times since `origin_ns`, as close together as their labels allow."""
    first_ns, last_ns = interval.start_ns - origin_ns, interval.stop_ns - origin_ns
    reach_ns = max(abs(first_ns), abs(last_ns))
    unit_exponent, unit = time_unit(reach_ns)
    exponent = 0
    while True:
        decimals = max(unit_exponent - exponent, 0)
        # With a sign, the unit and some air.
        characters = max(len(_fixed(reach_ns, unit_exponent, decimals)) + 6, MIN_LABEL_CHARACTERS)
        for step_ns in (mantissa * 10**exponent for mantissa in (1, 2, 5)):
            if step_ns * max(width_characters, 1) >= interval.span_ns * characters:
                return [
                    Tick(origin_ns + at_ns, f"{_fixed(at_ns, unit_exponent, decimals)} {unit}")
                    for at_ns in range(first_ns + -first_ns % step_ns, last_ns + 1, step_ns)
                ]
        exponent += 1


def clock_ticks(interval: Interval, width_characters: float) -> list[Tick]:
    """Round local times, as close together as their labels allow. A midnight has its date."""
    step_ns = next(
        (
            step_ns
            for step_ns in _STEPS_NS
            if step_ns * width_characters >= interval.span_ns * (max(len(_label(1, step_ns)), 6) + 4)
        ),
        _STEPS_NS[-1],
    )
    # Each offset from UTC has its own round times, and the clocks may change within the view.
    offsets_ns = {_offset_ns(interval.time_at(quarter / 4)) for quarter in range(5)}
    times_ns = (
        at_ns
        for offset_ns in offsets_ns
        for at_ns in range(
            interval.start_ns + -(interval.start_ns + offset_ns) % step_ns, interval.stop_ns + 1, step_ns
        )
        if _offset_ns(at_ns) == offset_ns
    )
    return [Tick(at_ns, _label(at_ns, step_ns)) for at_ns in sorted(times_ns)]


def _fixed(time_ns: int, unit_exponent: int, decimals: int) -> str:
    whole, rest_ns = divmod(abs(time_ns), 10**unit_exponent)
    fraction = f".{rest_ns:0{unit_exponent}}"[: decimals + 1] if decimals else ""
    return f"{'-' * (time_ns < 0)}{whole}{fraction}"


def _offset_ns(time_ns: int) -> int:
    return _local(time_ns).tm_gmtoff * SECOND_NS


def _label(time_ns: int, step_ns: int) -> str:
    if step_ns < SECOND_NS:
        return _time_of_day(time_ns, decimals=10 - len(str(step_ns)))
    if step_ns < MINUTE_NS:
        return _time_of_day(time_ns)
    moment = _local(time_ns)
    if moment.tm_hour == moment.tm_min == 0:
        return f"{moment.tm_mday} {time.strftime('%b', moment)}"
    return time.strftime("%H:%M", moment)


# Times as text


def clock_text(time_ns: int, resolution_ns: float) -> str:
    """The local time of day, with the decimals that the resolution deserves."""
    return _time_of_day(time_ns, decimals=3 if resolution_ns >= 1e6 else 6 if resolution_ns >= 1e3 else 9)


def date_text(time_ns: int) -> str:
    """The date and a space, to go before a time of day. Today's is left out."""
    moment = _local(time_ns)
    return "" if moment[:3] == time.localtime()[:3] else time.strftime("%Y-%m-%d ", moment)


def moment_text(time_ns: int) -> str:
    """To the second, with the date unless it is today's."""
    return date_text(time_ns) + _time_of_day(time_ns)


def short_moment_text(time_ns: int) -> str:
    """For a list. Another day's is given to the minute, and without its year."""
    return time.strftime("%m-%d %H:%M" if date_text(time_ns) else "%H:%M:%S", _local(time_ns))


def elapsed_text(duration_ns: int) -> str:
    """As a stopwatch shows it."""
    minutes, seconds = divmod(max(duration_ns, 0) // SECOND_NS, 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def parse_moment_ns(text: str, newest_ns: int) -> int | None:
    """None unless it has the form of a local time. One with no date is the last such up to `newest_ns`."""
    match = _MOMENT.fullmatch(text.strip())
    if not (match and text.strip()):
        return None
    newest = datetime.fromtimestamp(newest_ns / SECOND_NS)
    day, hour, rest = match[1] or newest.date(), match[2] or "0", match[3] or ":00"
    try:
        moment = datetime.fromisoformat(f"{day} {hour:0>2}{rest}")
        moment -= timedelta(days=not match[1] and moment > newest)
        return round(moment.timestamp() * 1e6) * 1000
    except (ValueError, OverflowError):
        raise PipelineError(f"there is no such time as {text.strip()[:40]!r}") from None


def _local(time_ns: int) -> time.struct_time:
    return time.localtime(time_ns // SECOND_NS)


def _time_of_day(time_ns: int, decimals: int = 0) -> str:
    fraction = f".{time_ns % SECOND_NS:09}"[: decimals + 1] if decimals else ""
    return time.strftime("%H:%M:%S", _local(time_ns)) + fraction
