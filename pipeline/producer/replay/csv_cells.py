"""Read a CSV's cells as numbers and as times, exactly, or else give a message that names the line.

A time may be a number, a date, a time of day or a spreadsheet's count of days.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any

import dateutil.parser
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.producer.replay import time_columns
from pipeline.producer.replay.csv_table import Cells, Heading
from pipeline.producer.replay.streams import ReadOptions
from pipeline.producer.replay.time_columns import NS_PER_UNIT

_MISSING = pa.array(["", "na", "n/a", "null", "none", "?", "#n/a", "#nv", "#div/0!", "#num!", "#value!"])
_WHOLE = r"^-?\d{1,20}$"
_NUMBER = r"^-?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,4})?|nan|inf|infinity)$"
_PLAINLY_GROUPED = (
    r"^-?[1-9]\d{0,2}((,\d{3})+(\.\d+|,\d{3})|(\.\d{3})+(,\d+|\.\d{3})|"
    "([' \u00a0\u202f]\\d{3})+([.,]\\d+)?)$"
)
_MARKS = {"point": ".", "comma": ","}
_DOTTED_DATE = r"^\s*\d\d?\.\d\d?\.\d{2,4}\s*$|^\s*\d{4}\.\d\d\.\d\d\s*$"
_EXACT_IN_FLOAT64 = 2**53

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


class Notation:
    """The decimal mark of one file. `1,234` may be a thousand or more, so other cells must settle it."""

    def __init__(self, decimal: str | None, delimiter: str) -> None:
        self._decimal = decimal
        self._delimiter = delimiter
        self._seen: dict[str, str] = {}
        self._proven: set[str] = set()

    def plain(self, cells: Cells) -> tuple[Any, Any]:
        """The cells as a program writes numbers, with null for a missing value; and which are no number."""
        text = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(cells.text)), "\u2212", "-")
        text = pc.utf8_ltrim(pc.replace_substring(text, "∞", "inf"), "+")  # A scope's mark for over range.
        for word, digit in (("true", "1"), ("false", "0")):
            text = pc.if_else(pc.equal(text, word), digit, text)
        text = pc.if_else(pc.is_in(text, _MISSING), None, text)
        text = self._ungrouped(text) if self._decimal else self._plainly_ungrouped(text)
        is_number = pc.match_substring_regex(text, _NUMBER)
        for name, mark in _MARKS.items():
            has_mark = pc.and_(is_number, pc.match_substring(text, mark))
            if self._decimal not in (None, name):
                is_number = pc.and_not(is_number, has_mark)
                continue
            found = None if name in self._proven else cells.describe(has_mark)
            if found:
                self._seen.setdefault(name, found)
                may_group = pc.match_substring_regex(text, rf"^-?[1-9]\d{{0,2}}[{mark}]\d{{3}}$")
                if pc.any(pc.and_not(has_mark, may_group)).as_py():
                    self._proven.add(name)
        return pc.if_else(is_number, pc.replace_substring(text, ",", "."), None), pc.invert(is_number)

    def _plainly_ungrouped(self, text: Any) -> Any:
        """Without the thousands marks that can be nothing else, as in `1,234.5`, `1.234.567` or `1 234`."""
        is_grouped = pc.match_substring_regex(text, _PLAINLY_GROUPED)
        if not pc.any(is_grouped).as_py():
            return text
        plain = pc.replace_substring_regex(text, "[' \u00a0\u202f]", "")
        for (name, mark), other in zip(_MARKS.items(), ",.", strict=True):
            has_other = pc.and_(is_grouped, pc.match_substring_regex(plain, rf"[{other}]\d{{3}}[.,]"))
            plain = pc.if_else(has_other, pc.replace_substring(plain, other, ""), plain)
            if pc.any(pc.and_(has_other, pc.match_substring(plain, mark))).as_py():
                self._proven.add(name)
        return pc.if_else(is_grouped, plain, text)

    def _ungrouped(self, text: Any) -> Any:
        mark, others = (".", "[,' \u00a0\u202f]") if self._decimal == "point" else (",", "[.' \u00a0\u202f]")
        is_grouped = pc.match_substring_regex(text, rf"^-?[1-9]\d{{0,2}}({others}\d{{3}})+([{mark}]\d*)?$")
        return pc.if_else(is_grouped, pc.replace_substring_regex(text, others, ""), text)

    def require_settled(self) -> None:
        """Call it once every cell has been seen."""
        remedy = "give --decimal comma or --decimal point"
        if len(self._seen) > 1:
            raise PipelineError(f"{self._seen['comma']}, but {self._seen['point']}; {remedy}")
        for name, found in self._seen.items():
            # Where the decimal mark is a comma, files have semicolons, and 1.234 is a whole number.
            is_usual = name == "point" and self._delimiter != ";"
            if not (self._decimal or is_usual or name in self._proven):
                raise PipelineError(f"{found}, where the {name} may mark decimals or thousands; {remedy}")


class ColumnType:
    """Finds the type that holds every cell of a column."""

    def __init__(self) -> None:
        self.first_text: str | None = None
        self.has_numbers = False
        self._is_whole = True
        self._lowest = self._highest = 0

    def learn(self, cells: Cells, notation: Notation) -> Any:
        """Take more of its cells into account. Returns them as plain numbers."""
        numbers, is_text = notation.plain(cells)
        self.first_text = self.first_text or cells.describe(is_text)
        self.has_numbers |= numbers.null_count < len(numbers) or _looks_numeric(cells.text, is_text)
        is_whole = pc.and_(pc.match_substring_regex(numbers, _WHOLE), pc.not_equal(numbers, "-0"))
        whole = numbers.filter(is_whole)
        self._is_whole &= len(whole) == len(numbers)
        if len(whole):
            ends = pc.min_max(whole.cast(pa.decimal128(21, 0))).as_py()
            self._lowest, self._highest = min(self._lowest, ends["min"]), max(self._highest, ends["max"])
        if self.has_numbers and self.first_text:
            raise PipelineError(
                f"{self.first_text}, which is not a plain number; mend it, leave its column out with "
                "--signal, or give --decimal if it has thousands marks"
            )
        return numbers

    @property
    def type_name(self) -> str:
        for name in ("int64", "uint64") if self._is_whole else ():
            if np.iinfo(name).min <= self._lowest and self._highest <= np.iinfo(name).max:
                return name
        return "float64"

    @property
    def rounds_integers(self) -> bool:
        return self.type_name == "float64" and max(-self._lowest, self._highest) > _EXACT_IN_FLOAT64


def _looks_numeric(text: Any, is_text: Any) -> bool:
    """Such as `1,234.5` or `5%`, which must not be passed over as a column of remarks."""
    pattern = "^\\s*[-+(]?[$€£]?\\d[\\d,' \u00a0\u202f]*\\.?[\\d,.]*\\s*[%)€]?\\s*$"
    text = text.filter(is_text)
    is_date = pc.match_substring_regex(text, _DOTTED_DATE)
    return bool(pc.any(pc.and_not(pc.match_substring_regex(text, pattern), is_date)).as_py())


def values_of(numbers: Any, type_name: str) -> NDArray[Any]:
    """A missing value is NaN."""
    return np.asarray(numbers.cast(type_name).to_numpy(zero_copy_only=False), type_name)


def time_reader(
    heading: Heading,
    parts: Iterable[Parts],
    notation: Notation,
    options: ReadOptions,
    notes: list[str],
) -> Callable[[Cells, Cells | None], Int64s]:
    """A function that gives a column's times in nanoseconds. Call it on each batch in turn, from the first.

    `parts` are the batches from which the column's form is judged.
    """
    filled = (part for part in parts if len(part[0].text))
    times, dates = next(filled, (None, None))
    if times is None:
        return lambda cells, _: np.zeros(len(cells.text), np.int64)
    if _is_dated(times):
        serial_dates = dates is not None and _are_serial(dates, notation)
        joins = dates is not None and not serial_dates and _is_dated(dates) and _is_time_of_day(times)
        whole = (_joined(*part) if joins else part[0] for part in chain([(times, dates)], filled))
        reader = _DateReader(_is_day_first(whole, options, notes))
        if serial_dates and _is_time_of_day(times):
            of_day = _DateReader(False, runs_on=False)
            return lambda cells, days: of_day(cells) + _days_ns(days, notation)
        return lambda cells, days: reader(_joined(cells, days) if joins else cells)
    numbers = _numbers(times, notation)
    unit = options.time_unit or heading.unit or time_columns.unit_in_name(heading.name)
    are_fractions = np.all((numbers >= 0) & (numbers < 1))
    if not unit and dates is not None and _are_serial(dates, notation) and are_fractions:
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
    numbers = notation.plain(cells)[0].to_pylist()
    exact_ns = [(Decimal(number or "nan") - origin) * unit_ns for number in numbers]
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


def _is_day_first(batches: Iterable[Cells], options: ReadOptions, notes: list[str]) -> bool:
    """It reads on until a number over 12 settles how `01/02/2026` is meant."""
    if options.date_order:
        return options.date_order == "dmy"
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
        elapsed = _ELAPSED.fullmatch(text)
        if elapsed:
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
