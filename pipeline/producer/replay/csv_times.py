"""A CSV's times in nanoseconds, whether it has numbers, dates or times of day."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import chain

import dateutil.parser
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.producer.replay import time_columns
from pipeline.producer.replay.cells import Cells, Notation, values_of
from pipeline.producer.replay.sheet import Heading
from pipeline.producer.replay.time_columns import NS_PER_UNIT
from pipeline.producer.replay.track import Reading

Int64s = NDArray[np.int64]
Parts = tuple[Cells, Cells | None]
"""Some rows' times, and their dates if those have a column of their own."""

_DATED = r"\d:\d|\d[-/.]\d+[-/.]\d|\d[-/. ]*[A-Za-z]{3}|[A-Za-z]{3}[-/., ]*\d|^\d{8}T\d"
_COMPACT_DAY = r"^(19|20)\d\d(0[1-9]|1[0-2])([0-2]\d|3[01])"
_DATED += rf"|{_COMPACT_DAY}([01]\d|2[0-3])[0-5]\d[0-5]\d$"
_TIME_OF_DAY = re.compile(r"\d+:\d\d(:\d\d)?([.,]\d+)? ?([AP]M|Z|UTC|[-+][\d:]+)?", re.IGNORECASE)
_MINUTES_AND_SECONDS = r"^(\d\d?:\d\d[.,]\d+)$"
_SECONDS = r"^(?P<before>.*?\d:\d\d):(?P<whole>[0-5]\d|60)(?:[.,](?P<part>\d{1,9})\d*)?(?P<after>\D.*|)$"
_DAY_AND_MONTH = r"^(?:.*\s)?(?P<one>\d\d?)(?P<mark>[-/.])(?P<other>\d\d?)[-/.](?P<year>\d\d|\d{4})(?:\D|$)"
_ELAPSED = re.compile(r"(?:(?P<days>\d{1,4}) days?,? )?(?P<hours>\d{1,5}):(?P<minutes>[0-5]\d)")
"""Without its seconds: a spreadsheet's `25:00:00`, or `1 days 01:00:00` from pandas."""
_BACK_STEP_SHARE = 96
"""Of a day, a quarter of an hour."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_REMEDY = "write every time as a number, or every one as a date, and check --time-unit and --decimal"


def time_reader(
    heading: Heading,
    parts: Callable[[], Iterator[Parts]],
    notation: Notation,
    reading: Reading,
    notes: list[str],
) -> Callable[[Cells, Cells | None], Int64s]:
    """What reads a column a batch at a time, from its start. `parts` gives the batches to judge it by."""
    filled = (part for part in parts() if len(part[0].text))
    times, dates = next(filled, (None, None))
    if times is None:
        return lambda cells, _: np.zeros(len(cells.text), np.int64)
    if _is_dated(times):
        serial_dates = dates is not None and _are_serial(dates, notation)
        joins = dates is not None and not serial_dates and _is_dated(dates) and _is_time_of_day(times)
        whole = (_joined(*part) if joins else part[0] for part in chain([(times, dates)], filled))
        reader = _DateReader(_is_day_first(whole, reading, notes))
        if serial_dates and _is_time_of_day(times):
            of_day = _DateReader(False, runs_on=False)
            return lambda cells, days: of_day(cells) + _days_ns(days, notation)
        return lambda cells, days: reader(_joined(cells, days) if joins else cells)
    numbers = _numbers(times, notation)
    unit = reading.time_unit or heading.unit or time_columns.unit_in_name(heading.name)
    if (
        not unit
        and dates is not None
        and _are_serial(dates, notation)
        and np.all((numbers >= 0) & (numbers < 1))
    ):
        notes.append(f"{dates.name!r} and {times.name!r} are taken as a spreadsheet's date and time of day")
        return lambda cells, days: _days_ns(cells, notation) + _days_ns(days, notation)
    unit = unit or time_columns.unit_of_numbers(heading.name, numbers, notes)
    unit_ns = time_columns.ns_per(unit)
    if not unit_ns:
        raise PipelineError(f"its time, {heading.text!r}, has the unknown unit {unit!r}; give --time-unit")
    if unit_ns == NS_PER_UNIT["d"]:
        return lambda cells, _: _days_ns(cells, notation)
    return lambda cells, _: _numbers_ns(cells, notation, unit_ns)


def may_be_time(cells: Cells, notation: Notation) -> bool:
    return _is_dated(cells) or time_columns.rises(_numbers(cells, notation))


def _numbers(cells: Cells, notation: Notation) -> NDArray[np.float64]:
    numbers = values_of(notation.plain(cells)[0], "float64")
    return np.asarray(numbers[np.isfinite(numbers)])


def _are_serial(cells: Cells, notation: Notation) -> bool:
    return not _is_dated(cells) and time_columns.are_in_serial_range(_numbers(cells, notation))


def _numbers_ns(cells: Cells, notation: Notation, unit_ns: int, origin: int = 0) -> Int64s:
    """In decimal arithmetic, since no float holds the nanoseconds of a date."""
    exact_ns = [
        (Decimal(number or "nan") - origin) * unit_ns for number in notation.plain(cells)[0].to_pylist()
    ]
    is_bad = [not (each.is_finite() and abs(each) < 2**62) for each in exact_ns]
    if any(is_bad):
        raise PipelineError(f"{cells.describe(pa.array(is_bad))}, which is not a time; {_REMEDY}")
    return np.array([round(each) for each in exact_ns], np.int64)


def _days_ns(cells: Cells | None, notation: Notation) -> Int64s:
    """To the coarsest step that the digits allow, since a spreadsheet shows 1 s as 0.0000115741 or so."""
    assert cells is not None
    numbers = _numbers(cells, notation)
    origin_days = 25_569 if time_columns.are_in_serial_range(numbers) else 0  # The first of 1970.
    time_ns = _numbers_ns(cells, notation, NS_PER_UNIT["d"], origin_days)
    digits = pc.utf8_length(pc.replace_substring_regex(pc.utf8_trim_whitespace(cells.text), r"^\d*[.,]?", ""))
    error_ns = max(NS_PER_UNIT["d"] / 2 / 10 ** min(pc.max(digits).as_py() or 0, 12), 1000)
    for step_ns in (60 * 10**9, 10**9, 10**8, 10**7, 10**6):
        rounded_ns = (time_ns + step_ns // 2) // step_ns * step_ns
        if np.all(np.abs(rounded_ns - time_ns) <= error_ns):
            return np.asarray(rounded_ns)
    return time_ns


def _is_dated(cells: Cells) -> bool:
    pattern = f"{_DATED}|{_COMPACT_DAY}$" if time_columns.speaks_of_dates(cells.name) else _DATED
    return bool(pc.any(pc.match_substring_regex(pc.utf8_trim_whitespace(cells.text[:1]), pattern)).as_py())


def _is_time_of_day(cells: Cells) -> bool:
    return _TIME_OF_DAY.fullmatch(cells.text[0].as_py().strip()) is not None


def _joined(times: Cells, dates: Cells | None) -> Cells:
    assert dates is not None
    return Cells(times.name, pc.binary_join_element_wise(dates.text, times.text, " "), times.lines)


def _is_day_first(batches: Iterable[Cells], reading: Reading, notes: list[str]) -> bool:
    """It reads on until a number over 12 settles how `01/02/2026` is meant."""
    if reading.date_order:
        return reading.date_order == "dmy"
    example, days = None, set()
    for cells in batches:
        found = pc.extract_regex(pc.utf8_trim_whitespace(cells.text), _DAY_AND_MONTH)
        example = example or cells.describe(found.is_valid())
        if not example:
            return False
        found = found.drop_null()
        written = pa.table(found.flatten(), names=["one", "mark", "other", "year"])
        for day in written.group_by(written.column_names).aggregate([]).to_pylist():
            if max(int(day["one"]), int(day["other"])) > 12:
                return int(day["one"]) > 12
            days.add(tuple(day.values()))
    doubt = f"{example}, and no date in the file tells day from month"
    if len(days) == 1:
        notes.append(f"{doubt}; all rows are of that day, so their spacing is the same either way")
    elif all(mark == "." for _, mark, _, _ in days):
        notes.append(f"{doubt}; the day is taken to come first, as is usual with dots")
    else:
        raise PipelineError(f"{doubt}; give --date-order dmy or --date-order mdy")
    return True


class _DateReader:
    """Reads a column of dates, or of times of day that run on through midnight."""

    def __init__(self, is_day_first: bool, *, runs_on: bool = True) -> None:
        """`runs_on` is False where another column counts the days."""
        self._is_day_first, self._runs_on = is_day_first, runs_on
        self._last_ns: int | None = None
        self._turned_ns = 0
        self._last_date: re.Match[str] | None = None

    def __call__(self, cells: Cells) -> Int64s:
        if not len(cells.text):
            return np.empty(0, np.int64)
        written = pc.utf8_trim_whitespace(cells.text)
        text = pc.replace_substring_regex(written, _MINUTES_AND_SECONDS, r"00:\1")
        # The seconds are taken off, so that nanoseconds are kept, and each minute is parsed only once.
        before, whole, part, after = pc.extract_regex(text, _SECONDS).flatten()
        minutes = pc.coalesce(pc.binary_join_element_wise(before, after, ""), text).dictionary_encode()
        minutes_ns = [self._parsed_ns(each) for each in minutes.dictionary.to_pylist()]
        time_ns = pa.array(minutes_ns, pa.int64()).take(minutes.indices)
        if time_ns.null_count:
            raise PipelineError(f"{cells.describe(time_ns.is_null())}, which is not a time; {_REMEDY}")
        seconds = pc.binary_join_element_wise(whole, pc.utf8_rpad(part, 9, "0"), "").fill_null("0")
        exact_ns: Int64s = np.asarray(time_ns) + np.asarray(seconds.cast(pa.int64()))
        if not (self._runs_on and _is_time_of_day(cells)):
            return exact_ns
        return self._run_on(exact_ns, NS_PER_UNIT["d" if text[0] == written[0] else "h"])

    def _parsed_ns(self, text: str) -> int | None:
        if not re.search(f"{_DATED}|{_COMPACT_DAY}$", text):
            return None
        if elapsed := _ELAPSED.fullmatch(text):
            days, hours, minutes = (int(each or 0) for each in elapsed.groups())
            return ((days * 24 + hours) * 60 + minutes) * NS_PER_UNIT["min"]
        order = re.match(_DAY_AND_MONTH, text)
        last, self._last_date = self._last_date, order
        if order and last and len(order["year"]) == 2 and _differ_only_in_year(order, last):
            raise PipelineError(f"{text!r:.60} may begin with its year or end with it; write years in full")
        text = re.sub(r"(GMT|UTC)(?=[-+])", "", text)  # The library would turn the sign, as POSIX does.
        try:
            with warnings.catch_warnings(action="error"):
                # A zone that has only a name is one and the same throughout, unless it is a summer time.
                moment = dateutil.parser.parse(
                    text, default=_EPOCH, dayfirst=bool(order) and self._is_day_first, tzinfos=_offset_s
                )
            time_ns: int = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)
        except (ValueError, ArithmeticError, Warning):
            return None
        # The library falls back on the other order, which would read one file in two ways.
        if order and moment.day != int(order["one" if self._is_day_first else "other"]):
            return None
        return time_ns * 1000 if abs(time_ns * 1000) < 2**62 else None

    def _run_on(self, time_ns: Int64s, turn_ns: int) -> Int64s:
        steps_ns = np.diff(time_ns, prepend=time_ns[0] if self._last_ns is None else self._last_ns)
        # A step of all but a whole turn is one back over midnight, to a row that is out of order.
        turns = (steps_ns < -turn_ns // 2).astype(np.int64)
        turns -= (steps_ns > turn_ns - turn_ns // _BACK_STEP_SHARE) & (steps_ns < turn_ns)
        turned_ns = self._turned_ns + turn_ns * np.cumsum(turns)
        self._last_ns, self._turned_ns = int(time_ns[-1]), int(turned_ns[-1])
        return np.asarray(time_ns + turned_ns)


def _differ_only_in_year(date: re.Match[str], other: re.Match[str]) -> bool:
    return date.group("one", "other") == other.group("one", "other") and date["year"] != other["year"]


def _offset_s(zone: str | None, offset_s: int | None) -> int:
    if offset_s is not None:
        return offset_s
    return 3600 if re.fullmatch(r"BST|[CEMW]EST|MESZ|.+DT", zone or "") else 0
