"""Read numbers as engineers type them, in any locale."""

from __future__ import annotations

import math
import re

from pipeline.errors import PipelineError
from pipeline.viewer.model.units import NO_VALUE, POWERS, split_prefix

MAX_CHARACTERS = 400

_LOOKALIKES = str.maketrans(
    dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}", "-")
    | dict.fromkeys("\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\t", " ")
    | {"\N{RIGHT SINGLE QUOTATION MARK}": "'", "\N{OHM SIGN}": "Ω"}
)
_HEXADECIMAL = re.compile(r"[+-]?0[xX][0-9a-fA-F]{1,64}")
_DECIMAL = re.compile(
    r"(?P<sign>[+-]?) *(?P<digits>[.,]?[0-9](?:[0-9.,]|[ _'](?=[0-9]))*)"
    r"(?:[eE](?P<exponent>[+-]?[0-9]{1,9}))? *(?P<suffix>.*)",
    re.DOTALL,
)
_PLAIN = re.compile(r"[0-9]*[.,]?[0-9]*")
_GROUPED = re.compile(
    r"(?P<whole>[1-9][0-9]{0,2}(?P<mark>[., _'])[0-9]{3}(?:(?P=mark)[0-9]{3})*)"
    r"(?:(?!(?P=mark))[.,](?P<fraction>[0-9]*))?"
)
_NOT_FINITE = {"nan", "inf", "infinity", "∞", NO_VALUE}


def parse_number(text: str, unit: str = "") -> float:
    """The value in `unit`: for `kA`, both "1500" and "1.5 MA" are 1500. Raises PipelineError."""
    if len(text) > MAX_CHARACTERS:
        raise PipelineError(f"a number has at most {MAX_CHARACTERS} characters")
    typed, unit = text.translate(_LOOKALIKES).strip(), unit.translate(_LOOKALIKES).strip()
    if not typed:
        raise PipelineError("type a number, such as 2.5, 1e-3 or 10k")
    # Taken off first, since a unit may itself begin with a number.
    bare = typed.removesuffix(f" {unit}").strip()
    if _HEXADECIMAL.fullmatch(bare):
        return float(int(bare, 16))
    if not (match := _DECIMAL.fullmatch(bare)):
        kind = "a finite number" if bare.lstrip("+-").lower() in _NOT_FINITE else "a number"
        raise PipelineError(f"{_quoted(typed)} is not {kind}; write one such as 2.5, 1e-3 or 10k")
    digits = _with_decimal_point(match["digits"])
    suffix = match["suffix"] + (unit if match["suffix"] and bare != typed else "")
    exponent = int(match["exponent"] or 0) + _power_of(suffix, unit, typed)
    # As one literal, so that 2.5m is exactly the float 0.0025.
    if not math.isfinite(value := float(f"{match['sign']}{digits}e{exponent}")):
        raise PipelineError(f"{_quoted(typed)} is not a finite number; the largest is 1.79e308")
    return value


def _with_decimal_point(digits: str) -> str:
    """A lone point is always decimal, since that is how numbers are shown."""
    grouped = _GROUPED.fullmatch(digits)
    if _PLAIN.fullmatch(digits):
        if grouped and "," in digits:
            either, other = digits.replace(",", ""), digits.replace(",", ".").rstrip("0").rstrip(".")
            raise PipelineError(f"{digits} could mean {either} or {other}; write one of those")
        return digits.replace(",", ".")
    if not grouped:
        raise PipelineError(f"{_quoted(digits)} has misplaced separators; write it like 1234.5")
    return f"{grouped['whole'].replace(grouped['mark'], '')}.{grouped['fraction'] or 0}"


def _power_of(suffix: str, unit: str, typed: str) -> int:
    """The power of ten that turns a number with this suffix into one in `unit`."""
    if suffix in ("", unit):
        return 0
    if wanted := split_prefix(unit):
        if (given := split_prefix(suffix)) and given.base == wanted.base:
            return given.power - wanted.power
        if suffix in POWERS and wanted.power:
            raise PipelineError(
                f"{_quoted(typed)} could be in {suffix}{wanted.base} or a multiple of {unit}; write the unit"
            )
    if (prefix := suffix.removesuffix(unit).strip()) in POWERS:
        return POWERS[prefix]
    # With no unit to go by, 3K may as well be a slip for 3k as three kelvin.
    if not unit and suffix != "K" and (given := split_prefix(suffix)):
        return given.power
    expected = f"{_quoted(unit)} or " if unit else ""
    raise PipelineError(
        f"{_quoted(typed)} ends in {_quoted(suffix)}, which is not {expected}a prefix such as u, m, k or M"
    )


def _quoted(text: str) -> str:
    return repr(text[:40])
