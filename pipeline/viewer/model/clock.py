"""The time of day: marks for a long or distant view, and times as users type them."""

from __future__ import annotations

import re
import time
from datetime import datetime, timedelta

from pipeline.errors import PipelineError
from pipeline.viewer.model.ticks import DAY_NS, HOUR_NS, MINUTE_NS, Tick
from pipeline.viewer.model.timeline import SECOND_NS, Interval, Timeline

RELATIVE_REACH_NS = 601 * SECOND_NS
"""Further than this from the axis's zero, nobody counts in seconds."""
_STEPS_NS = (
    *(mantissa * 10**exponent for exponent in range(9) for mantissa in (1, 2, 5)),
    *(count * unit_ns for unit_ns in (SECOND_NS, MINUTE_NS) for count in (1, 2, 5, 10, 15, 30)),
    *(hours * HOUR_NS for hours in (1, 2, 3, 6, 12)),
    *(days * DAY_NS for days in (1, 2, 7, 14, 28, 91, 182)),
)
_MOMENT = re.compile(r"(?:(\d{4}-\d\d-\d\d)[ T]*)?(?:(\d?\d)(:\d\d(?::\d\d(?:[.,]\d+)?)?))?")


def shows_clock(timeline: Timeline) -> bool:
    """Whether its axis has the time of day, rather than the time from its zero."""
    from_zero_ns = timeline.stop_ns - timeline.origin_ns
    reach_ns = max(from_zero_ns, timeline.span_ns - from_zero_ns)
    return reach_ns > RELATIVE_REACH_NS and not timeline.capture and timeline.origin_ns != 0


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


def moment_text(time_ns: int) -> str:
    """To the second, with the date unless it is today's."""
    moment = time.localtime(time_ns // SECOND_NS)
    return time.strftime("%H:%M:%S" if moment[:3] == time.localtime()[:3] else "%Y-%m-%d %H:%M:%S", moment)


def elapsed_text(duration_ns: int) -> str:
    """As a stopwatch shows it."""
    minutes, seconds = divmod(max(duration_ns, 0) // SECOND_NS, 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def parse_moment_ns(text: str, newest_ns: int) -> int | None:
    """None unless it has the form of a local time. One with no date is the last such up to `newest_ns`."""
    if not (text.strip() and (match := _MOMENT.fullmatch(text.strip()))):
        return None
    newest = datetime.fromtimestamp(newest_ns / SECOND_NS)
    day, hour, rest = match[1] or newest.date(), match[2] or "0", match[3] or ":00"
    try:
        moment = datetime.fromisoformat(f"{day} {hour:0>2}{rest}")
        moment -= timedelta(days=not match[1] and moment > newest)
        return round(moment.timestamp() * 1e6) * 1000
    except (ValueError, OverflowError):
        raise PipelineError(f"there is no such time as {text.strip()[:40]!r}") from None


def _offset_ns(time_ns: int) -> int:
    return time.localtime(time_ns // SECOND_NS).tm_gmtoff * SECOND_NS


def _label(time_ns: int, step_ns: int) -> str:
    moment = time.localtime(time_ns // SECOND_NS)
    if step_ns < SECOND_NS:
        decimals = 10 - len(str(step_ns))
        return f"{time.strftime('%H:%M:%S', moment)}.{f'{time_ns % SECOND_NS:09}'[:decimals]}"
    if step_ns < MINUTE_NS:
        return time.strftime("%H:%M:%S", moment)
    is_midnight = moment.tm_hour == moment.tm_min == 0
    return (
        f"{moment.tm_mday} {time.strftime('%b', moment)}" if is_midnight else time.strftime("%H:%M", moment)
    )
