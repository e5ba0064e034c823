"""Quantities as text, with SI prefixes."""

from __future__ import annotations

import math
from decimal import Decimal
from numbers import Integral
from typing import NamedTuple

NO_VALUE = "—"
PREFIXES = {-15: "f", -12: "p", -9: "n", -6: "µ", -3: "m", 0: "", 3: "k", 6: "M", 9: "G", 12: "T", 15: "P"}
POWERS = {prefix: power for power, prefix in PREFIXES.items()} | {"u": -6, "\N{GREEK SMALL LETTER MU}": -6}

_PLAIN_EXPONENTS = range(-4, 7)
"""Numbers from 0.0001 to 9999999 are easier to read without an exponent."""
_LOWEST_AXIS_POWER = -306
"""Its power of ten is still a normal float, which one can divide by."""

# Not C, F, G or g, which producers use for degrees, gauss and gravity as often as for the SI's units.
_ELECTRICAL = "V", "A", "W", "VA", "var", "Wh", "Ah", "As", "Vs", "S", "H", "T", "Wb", "Hz"
_OHMS = "Ω", "\N{OHM SIGN}", "Ohm", "ohm"
_OTHERS = "J", "eV", "N", "Nm", "Pa", "Sv", "Gy", "Bq", "mol"
_USUAL_POWERS = dict.fromkeys((*_ELECTRICAL, *_OHMS, *_OTHERS), (-15, 15)) | {
    **dict.fromkeys(("s", "K", "rad", "L", "Torr"), (-15, 0)),
    **dict.fromkeys(("m", "bar"), (-15, 3)),
    **dict.fromkeys(("B", "bit"), (0, 15)),
}
"""The lowest and highest prefix of each unit: nobody says kiloseconds or millibytes."""


class Prefixable(NamedTuple):
    power: int
    """Of the prefix that it came with."""
    base: str
    lowest_power: int
    highest_power: int


def split_prefix(unit: str) -> Prefixable | None:
    """None for a unit that takes no prefix. In `kA/s`, the prefix is that of `A`."""
    head, slash, divisor = unit.strip().partition("/")
    if head == "pH":
        return None
    readings = [(0, head), (POWERS.get(head[:1], 0), head[1:] if head[:1] in POWERS else "")]
    readings += {"cm": [(-2, "m")], "hPa": [(2, "Pa")]}.get(head, [])
    for power, base in readings:
        if (usual := _USUAL_POWERS.get(base)) and usual[0] <= power <= usual[1]:
            return Prefixable(power, base + slash + divisor, *usual)
    return None


def prefixed(magnitude: float, unit: str) -> tuple[int, str]:
    """For an axis that reaches this far: the power of ten to divide its numbers by, and their unit then."""
    if not magnitude or not math.isfinite(magnitude):
        return 0, unit
    exponent = Decimal(repr(float(magnitude))).adjusted()
    power, shown = _with_prefix(exponent, unit)
    if exponent - power in _PLAIN_EXPONENTS:
        return power, shown
    power = max(exponent // 3 * 3, _LOWEST_AXIS_POWER)
    return power, f"\N{MULTIPLICATION SIGN}1e{power} {unit}".rstrip()


def quantity_text(value: float | int, unit: str, digits: int = 4) -> str:
    """A float to this many digits, less trailing zeros. An int is exact, and gets no prefix."""
    if isinstance(value, Integral):
        return _joined(str(int(value)), unit)
    if math.isnan(value):
        return NO_VALUE
    if math.isinf(value):
        return _joined("∞" if value > 0 else "-∞", unit)
    if not value:
        return _joined("0", unit)
    # Rounded first, so that 999.96 V becomes 1 kV.
    rounded = Decimal(f"{value:.{min(max(digits, 1), 17) - 1}e}")
    power, shown = _with_prefix(rounded.adjusted(), unit)
    number = rounded.scaleb(-power)
    if number.adjusted() not in _PLAIN_EXPONENTS:
        return _joined(f"{rounded.normalize():e}".replace("+", ""), unit)
    if number.adjusted() >= max(digits, 3):  # Its own digits take no more room than zeros would.
        number = Decimal(float(value)).scaleb(-power).to_integral_value()
    return _joined(f"{number.normalize():f}", shown)


def _with_prefix(exponent: int, unit: str) -> tuple[int, str]:
    """The prefix that best suits a number with this decimal exponent, as `prefixed` gives it."""
    if not (found := split_prefix(unit)):
        return 0, unit
    power = min(max((exponent + found.power) // 3 * 3, found.lowest_power), found.highest_power)
    return power - found.power, PREFIXES[power] + found.base


def _joined(number: str, unit: str) -> str:
    return f"{number} {unit}" if unit else number
