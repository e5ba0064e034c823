"""Which of a file's columns is the time, and what it counts where the file does not say."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.producer.replay.streams import listed

S_NS = 10**9
NS_PER_UNIT = {"ns": 1, "us": 10**3, "ms": 10**6, "s": S_NS, "min": 60 * S_NS, "h": 3600 * S_NS}
NS_PER_UNIT["d"] = 86_400 * S_NS
UNIX_RANGE_NS = 1e18, 4.2e18
"""2001 to 2103. It is narrower than a factor of 1,000, so a number fits it in one unit at most."""
SERIAL_RANGE_DAYS = 30_000, 60_000
"""1982 to 2064, as a spreadsheet counts days."""
MIN_TIMER_STEP_US = 10
"""No MARTe2 cycle is shorter."""

_LONG_NAMES = {"ns": "nanosecond", "us": "microsecond", "ms": "millisecond", "s": "second"}
_LONG_NAMES |= {"min": "minute", "h": "hour", "d": "day"}
_SPELLINGS = {name + end: unit for unit, name in _LONG_NAMES.items() for end in ("", "s")}
_SHORT_NAMES = {"nsec": "ns", "usec": "us", "µsec": "us", "μsec": "us", "msec": "ms", "sec": "s"}
_SHORT_NAMES |= {"nanosec": "ns", "microsec": "us", "millisec": "ms", "min": "min", "hr": "h"}
_SPELLINGS |= {name + end: unit for name, unit in _SHORT_NAMES.items() for end in ("", "s")}
_SPELLINGS |= {"µs": "us", "μs": "us", "nanos": "ns", "micros": "us", "millis": "ms"}
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?i:(?<=time)|(?<=stamp))(?=(?i:[mnuµμ]s(?:ecs?)?)$)")
_TIME_NAME = re.compile(r"(?:t|time|time[_ ]?stamp|date[_/ ]?time)(?:[_/ ]+(\w+))?", re.IGNORECASE)
_TIME_WORD = re.compile(r"(?i:time|stamp|epoch|elapsed|clock|zeit|temps|tempo|tiempo)|^t[A-Z\d_ ]")
_DATE_WORD = re.compile(r"(?:^|[\W_])(?i:date|datum|fecha)|Date")


def ns_per(unit: str) -> int | None:
    return NS_PER_UNIT.get(_SPELLINGS.get(unit.lower(), unit.lower()))


def unit_in_name(name: str) -> str:
    """Of `time_ms`, `TimeUs`, `timems`, `Seconds` or `ms_since_start`."""
    # `mSec` and `uS` are one word, though a capital begins a word elsewhere.
    joined = re.sub(r"(?<![A-Za-z])[mnu]S(?![a-df-z])", lambda match: match[0].lower(), name)
    words = [word for word in _WORD_BREAK.split(joined) if word]
    for place, word in reversed(list(enumerate(words))):
        if not ns_per(word) or word.lower() == "d":  # A lone `d` is more often a channel's letter.
            continue
        is_last = place == len(words) - 1
        if is_last and (place or len(word) > 3):
            return word
        # Before other words, `min` is more often a minimum, and a single letter a channel.
        if not is_last and len(word) > 1 and word.lower() not in ("min", "second"):
            return word
    return ""


def is_time_name(name: str) -> bool:
    """`t`, `Time`, `time_ms` and the like. `T` is more often a temperature."""
    match = _TIME_NAME.fullmatch(name)
    return match is not None and not re.match(r"T\b|T_", name) and ns_per(match[1] or "s") is not None


def speaks_of_time(name: str) -> bool:
    """Such as `tShot`, `AbsoluteTime`, `Seconds` or `Date`."""
    return bool(_TIME_WORD.search(name) or speaks_of_dates(name) or unit_in_name(name) == name != "")


def speaks_of_dates(name: str) -> bool:
    return _DATE_WORD.search(name) is not None


def rises(times: NDArray[Any]) -> bool:
    """Restarts aside. A duration such as `CycleTime` falls about as often as it rises."""
    rising, falling = np.sum(times[1:] > times[:-1]), np.sum(times[1:] < times[:-1])
    return bool(rising > 3 * falling) or len(times) == 1


def only_rising(
    candidates: Sequence[str], is_rising: Callable[[str], bool], lack: PipelineError, notes: list[str]
) -> str:
    """The time of a file in which no column is plainly called that."""
    rising = [name for name in candidates if is_rising(name)]
    if not rising:
        raise lack
    if len(rising) > 1:
        raise PipelineError(f"its time may be any of {listed(rising)}; give --time with one of them")
    notes.append(f"{rising[0]!r} is taken as the time; --time names another")
    return rising[0]


def unit_of_record(name: str, first: NDArray[Any], notes: list[str], *, is_marte: bool) -> str:
    """The unit of a typed signal, from its first values. MARTe2's timers count whole microseconds."""
    numbers = first[np.isfinite(first)].astype(np.float64)
    if not is_marte:
        return unit_of_numbers(name, numbers, notes)
    step = float(np.median(np.abs(np.diff(numbers)))) if len(numbers) > 1 else np.inf
    has_timer_steps = step >= MIN_TIMER_STEP_US and not np.any(numbers % 1)
    unix_unit = _unix_unit(numbers)
    if unix_unit in ("ns", "us") or (unix_unit and name != "Time" and not has_timer_steps):
        return _noted(name, unix_unit, " of Unix time", notes)
    if first.dtype.kind != "f":
        return "us"
    if unix_unit == "s" and not has_timer_steps:
        return _noted(name, "s", " of Unix time", notes)
    return _noted(name, "us" if has_timer_steps else "s", "", notes)


def unit_of_numbers(name: str, numbers: NDArray[np.float64], notes: list[str]) -> str:
    """Seconds, unless their size shows that they are a Unix time or a spreadsheet's dates."""
    unit = _unix_unit(numbers)
    if unit not in ("", "s"):
        return _noted(name, unit, " of Unix time", notes)
    if are_in_serial_range(numbers) and _are_days(name, numbers):
        return _noted(name, "d", ", as a spreadsheet's dates do", notes)
    return "s"


def are_in_serial_range(numbers: NDArray[np.float64]) -> bool:
    return len(numbers) > 0 and SERIAL_RANGE_DAYS[0] < numbers.min() <= numbers.max() < SERIAL_RANGE_DAYS[1]


def _are_days(name: str, numbers: NDArray[np.float64]) -> bool:
    """Seconds since midnight have the same size. But what is round in one unit is seldom so in the other."""
    if speaks_of_dates(name):
        return True
    if len(numbers) < 2:
        return False
    if _are_multiples(numbers, 1e-4, 1e-10):
        if not _are_multiples(numbers, 1 / 24, 1e-10):
            return False
    elif _are_multiples(numbers * 86_400, 0.1, 1e-3) or _are_multiples(numbers * 86_400, 1e-3, 1e-5):
        return True
    elif np.ptp(np.diff(numbers)) < 1e-10 and len(numbers) > 8:
        return False
    raise PipelineError(
        f"{name!r} begins with {numbers[0]:.15g}, which may be seconds or a spreadsheet's date; "
        "give --time-unit s or --time-unit d"
    )


def _are_multiples(numbers: NDArray[np.float64], step: float, tolerance: float) -> bool:
    return bool(np.all(np.abs(numbers - np.rint(numbers / step) * step) <= tolerance))


def _unix_unit(numbers: NDArray[np.float64]) -> str:
    for unit in ("s", "ms", "us", "ns") if len(numbers) else ():
        if UNIX_RANGE_NS[0] <= float(numbers[0]) * NS_PER_UNIT[unit] <= UNIX_RANGE_NS[1]:
            return unit
    return ""


def _noted(name: str, unit: str, remark: str, notes: list[str]) -> str:
    notes.append(f"{name!r} is taken to count {_LONG_NAMES[unit]}s{remark}; --time-unit says otherwise")
    return unit
