"""A spreadsheet's cells as numbers and times, exactly, or else a message that names the line."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.errors import PipelineError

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


@dataclass(frozen=True)
class Cells:
    """Part of a column."""

    name: str
    text: Any
    """Arrow strings."""
    lines: NDArray[np.int64]

    def take(self, rows: NDArray[np.intp]) -> Cells:
        return Cells(self.name, self.text.take(rows), self.lines[rows])

    def describe(self, where: Any) -> str | None:
        """The first cell for which `where` is true."""
        row = pc.index(where, True).as_py()
        return (
            f"line {self.lines[row]} has {self.text[row].as_py()!r:.60} for {self.name!r}"
            if row >= 0
            else None
        )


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
            elif name not in self._proven and (found := cells.describe(has_mark)):
                self._seen.setdefault(name, found)
                may_group = pc.match_substring_regex(text, rf"^-?[1-9]\d{{0,2}}[{mark}]\d{{3}}$")
                self._proven |= {name} if pc.any(pc.and_not(has_mark, may_group)).as_py() else set()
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
            self._proven |= (
                {name} if pc.any(pc.and_(has_other, pc.match_substring(plain, mark))).as_py() else set()
            )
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
            # Semicolons are how the lands of the decimal comma save a sheet, and there 1.234 is whole.
            is_usual = name == "point" and self._delimiter != ";"
            if not (self._decimal or is_usual or name in self._proven):
                raise PipelineError(f"{found}, where the {name} may mark decimals or thousands; {remedy}")


class Kind:
    """The type that holds every cell of a column."""

    def __init__(self) -> None:
        self.first_text: str | None = None
        self.has_numbers = False
        self._is_whole = True
        self._lowest = self._highest = 0

    def learn(self, cells: Cells, notation: Notation) -> Any:
        """Returns the plain numbers."""
        numbers, is_text = notation.plain(cells)
        self.first_text = self.first_text or cells.describe(is_text)
        self.has_numbers |= numbers.null_count < len(numbers) or _looks_numeric(cells.text, is_text)
        whole = numbers.filter(
            pc.and_(pc.match_substring_regex(numbers, _WHOLE), pc.not_equal(numbers, "-0"))
        )
        self._is_whole &= len(whole) == len(numbers)
        if len(whole):
            ends = pc.min_max(whole.cast(pa.decimal128(21, 0))).as_py()
            self._lowest, self._highest = min(self._lowest, ends["min"]), max(self._highest, ends["max"])
        if self.has_numbers and self.first_text:
            raise not_a_number(self.first_text)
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


def not_a_number(found: str) -> PipelineError:
    return PipelineError(
        f"{found}, which is not a plain number; mend it, leave its column out with --signal, "
        "or give --decimal if it has thousands marks"
    )


def values_of(numbers: Any, type_name: str) -> NDArray[Any]:
    """A missing value is NaN."""
    return np.asarray(numbers.cast(type_name).to_numpy(zero_copy_only=False), type_name)
