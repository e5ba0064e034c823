"""Quantities as text, with SI prefixes."""

from __future__ import annotations

import math
from collections.abc import Callable
from decimal import Decimal
from numbers import Integral

from pipeline.errors import PipelineError
from pipeline.quantities import PREFIXES, split_prefix, with_unit

NO_VALUE = "—"

_PLAIN_EXPONENTS = range(-4, 7)
"""Numbers from 0.0001 to 9999999 are easier to read without an exponent."""
_LOWEST_AXIS_POWER = -306
"""Its power of ten is still a normal float, which one can divide by."""
_SIZE_UNITS = "B", "KiB", "MiB", "GiB", "TiB"


def prefixed(magnitude: float, unit: str) -> tuple[int, str]:
    """For an axis that reaches this far: the power of ten to divide its numbers by, and their unit then."""
    if not magnitude or not math.isfinite(magnitude):
        return 0, unit
    exponent = Decimal(repr(float(magnitude))).adjusted()
    power, shown = _with_prefix(exponent, unit)
    if exponent - power in _PLAIN_EXPONENTS:
        return power, shown
    power = max(exponent // 3 * 3, _LOWEST_AXIS_POWER)
    return power, with_unit(f"\N{MULTIPLICATION SIGN}1e{power}", unit)


def quantity_text(value: float | int, unit: str, digits: int = 4) -> str:
    """A float to this many digits, less trailing zeros. An int is exact, and gets no prefix."""
    if isinstance(value, Integral):
        return with_unit(str(int(value)), unit)
    if math.isnan(value):
        return NO_VALUE
    if math.isinf(value):
        return with_unit("∞" if value > 0 else "-∞", unit)
    if not value:
        return with_unit("0", unit)
    # Rounded first, so that 999.96 V becomes 1 kV.
    rounded = Decimal(f"{value:.{min(max(digits, 1), 17) - 1}e}")
    power, shown = _with_prefix(rounded.adjusted(), unit)
    number = rounded.scaleb(-power)
    if number.adjusted() not in _PLAIN_EXPONENTS:
        return with_unit(f"{rounded.normalize():e}".replace("+", ""), unit)
    if number.adjusted() >= max(digits, 3):  # Its own digits take no more room than zeros would.
        number = Decimal(float(value)).scaleb(-power).to_integral_value()
    return with_unit(f"{number.normalize():f}", shown)


def typed_text(value: float, unit: str, digits: int = 12) -> str:
    """For a field: how it was understood, in words that read back. Whole minutes are given as such."""
    if unit == "s":
        for name, length_s in (("d", 86400), ("h", 3600), ("min", 60)):
            if 0 < abs(value) < 1e12 and value % length_s == 0:
                return f"{value / length_s:.0f} {name}"
    return quantity_text(float(value), unit, digits)


def understood_text(typed: str, understand: Callable[[str], str]) -> str:
    """Empty if it would only repeat the text, or if that is refused: half a number is no mistake yet."""
    try:
        meaning = typed.strip() and understand(typed)
    except PipelineError:
        return ""
    return "" if meaning == typed.strip() else f"= {meaning}"


def _with_prefix(exponent: int, unit: str) -> tuple[int, str]:
    """The prefix that best suits a number with this decimal exponent, as `prefixed` gives it."""
    found = split_prefix(unit)
    if not found:
        return 0, unit
    power = min(max((exponent + found.power) // 3 * 3, found.lowest_power), found.highest_power)
    return power - found.power, PREFIXES[power] + found.base


def count_text(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size_text(size_bytes: int) -> str:
    power = min(max(size_bytes.bit_length() - 1, 0) // 10, len(_SIZE_UNITS) - 1)
    size = size_bytes / 1024**power
    return f"{size:.{int(power > 0 and size < 100)}f} {_SIZE_UNITS[power]}"
