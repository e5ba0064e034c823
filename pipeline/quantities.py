"""Reads quantities as engineers type them, in any locale, for the command line and the desktop.

The page does the same in `gateway/web/model/typed.js`. The tests hold all three to one table of cases.
"""

from __future__ import annotations

import math
import re
from decimal import Decimal
from typing import NamedTuple

from pipeline.errors import PipelineError

MAX_CHARACTERS = 400
_MU = "\N{GREEK SMALL LETTER MU}"
PREFIXES = {-15: "f", -12: "p", -9: "n", -6: "µ", -3: "m", 0: "", 3: "k", 6: "M", 9: "G", 12: "T", 15: "P"}
POWERS = {prefix: power for power, prefix in PREFIXES.items()} | {"u": -6, _MU: -6}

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

_TIME_WORDS = {
    (-9, 1): "ns nsec nanosecond nanoseconds",
    (-6, 1): f"us µs {_MU}s usec µsec {_MU}sec microsecond microseconds",
    (-3, 1): "ms msec millisecond milliseconds",
    (0, 1): "s sec secs second seconds",
    (0, 60): "m min mins minute minutes",
    (0, 3600): "h hr hrs hour hours",
    (0, 86400): "d day days",
}
_TIME_UNITS = {word: size for size, words in _TIME_WORDS.items() for word in words.split()}
"""A power of ten and a factor, which together give seconds. `m` is minutes, as for `sleep` and systemd."""

_LOOKALIKES = str.maketrans(
    dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}", "-")
    | dict.fromkeys("\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\t", " ")
    | {"\N{RIGHT SINGLE QUOTATION MARK}": "'", "\N{OHM SIGN}": "Ω"}
)
_HEXADECIMAL = re.compile(r"[+-]?0[xX][0-9a-fA-F]{1,16}")
_BITS = re.compile(r"[0-9]{1,20}|0x[0-9a-f]{1,16}|0o[0-7]{1,22}|0b[01]{1,64}")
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
_NOT_FINITE = {"nan", "inf", "infinity", "∞"}


class Prefixable(NamedTuple):
    """A unit that takes SI prefixes, and the powers of ten between which those are used."""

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
        usual = _USUAL_POWERS.get(base)
        if usual and usual[0] <= power <= usual[1]:
            return Prefixable(power, base + slash + divisor, *usual)
    return None


def parse_number(text: str, unit: str = "") -> float:
    """The value in `unit`: for `kA`, both "1500" and "1.5 MA" are 1500. Raises PipelineError."""
    return float(parse_exact(text, unit))


def parse_exact(text: str, unit: str = "") -> Decimal:
    """As `parse_number`, with every digit that was typed."""
    if len(text) > MAX_CHARACTERS:
        raise PipelineError(f"a number has at most {MAX_CHARACTERS} characters")
    typed, unit = text.translate(_LOOKALIKES).strip(), unit.translate(_LOOKALIKES).strip()
    noun, examples = ("time", "2.5 s, 10 ms or 5 min") if unit == "s" else ("number", "2.5, 1e-3 or 10k")
    if not typed:
        raise PipelineError(f"type a {noun}, such as {examples}")
    # Taken off first, since a unit may itself begin with a number.
    bare = typed.removesuffix(f" {unit}").removesuffix(" \N{MULTIPLICATION SIGN}").strip()
    if _HEXADECIMAL.fullmatch(bare):
        return Decimal(int(bare, 16))
    match = _DECIMAL.fullmatch(bare)
    if not match:
        finite = "finite " * (bare.lstrip("+-").lower() in _NOT_FINITE)
        raise PipelineError(f"{_quoted(typed)} is not a {finite}{noun}; write one such as {examples}")
    digits = _with_decimal_point(match["digits"])
    suffix = match["suffix"] + (unit if match["suffix"] and bare != typed else "")
    power, factor = _size_of(suffix, unit, typed)
    value = Decimal(f"{match['sign']}{digits}e{int(match['exponent'] or 0) + power}")
    if not math.isfinite(float(value) * factor):
        raise PipelineError(f"{_quoted(typed)} is not a finite {noun}; the largest is 1.79e308")
    return value if factor == 1 else value * factor


def parse_whole(text: str, lowest: int, highest: int) -> int:
    """A count or a port."""
    value = parse_exact(text)
    if not lowest <= value <= highest or value != value.to_integral_value():
        raise PipelineError(f"must be a whole number from {lowest} to {highest}")
    return int(value)


def parse_bits(text: str) -> int:
    typed = re.sub(r"[\s_]", "", text).lower()
    if _BITS.fullmatch(typed):
        bits = int(typed) if typed.isdigit() else int(typed, 0)
        if bits < 2**64:
            return bits
    raise PipelineError(f"{_quoted(text)} is not up to 64 bits; write them like 5, 0x05 or 0b101")


def parse_scale(text: str, unit: str, raw_unit: str) -> float:
    """A calibration's scale, in `unit` for each `raw_unit`: for `mT` and `V`, "2 mT" and "2 mT/V" are 2."""
    typed = text.strip()
    if raw_unit and not unit.endswith(f"/{raw_unit}"):
        typed = typed.removesuffix(f"/{raw_unit}")
    return parse_number(typed, unit)


def with_unit(number: str, unit: str) -> str:
    """A unit that starts with a digit, such as `1e19 m^-3`, would read as more of the number."""
    sign = "\N{MULTIPLICATION SIGN} " if re.match(r"\s*[-+.]?\d", unit) else ""
    return f"{number} {sign}{unit}".strip()


def duration_text(duration_ns: int) -> str:
    """To three digits."""
    for from_s, unit_s, name in ((2 * 86400, 86400, "d"), (3600, 3600, "h"), (120, 60, "min")):
        if abs(duration_ns) >= from_s * 10**9:
            return f"{float(f'{duration_ns / (unit_s * 10**9):.3g}'):g} {name}"
    rounded_ns = round(duration_ns, 3 - len(str(abs(duration_ns))))
    exponent, unit = time_unit(abs(rounded_ns))
    return f"{rounded_ns / 10**exponent:.12g} {unit}"


def time_unit(duration_ns: int) -> tuple[int, str]:
    """The unit, from ns to s, that suits a duration: its power of ten in nanoseconds, and its name."""
    exponent = next((each for each in (9, 6, 3) if duration_ns >= 10**each), 0)
    return exponent, f"{PREFIXES[exponent - 9]}s"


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


def _size_of(suffix: str, unit: str, typed: str) -> tuple[int, int]:
    """The power of ten and the factor that turn a number with this suffix into one in `unit`."""
    if suffix in ("", unit):
        return 0, 1
    wanted, given = split_prefix(unit), split_prefix(suffix)
    if wanted and wanted.power and suffix in POWERS and suffix != wanted.base:
        raise PipelineError(
            f"{_quoted(typed)} could be in {suffix}{wanted.base} or a multiple of {unit}; write the unit"
        )
    if wanted and wanted.base == "s" and suffix.lower() in _TIME_UNITS:
        power, factor = _TIME_UNITS[suffix.lower()]
        return power - wanted.power, factor
    if wanted and given and given.base == wanted.base:
        return given.power - wanted.power, 1
    # With no unit to go by, nothing says whether 2 mT is 2 or 0.002, or 2 T tesla and 3K kelvin.
    if not unit and (suffix in ("T", "K") or (given and given.power)):
        raise PipelineError(
            f"{_quoted(typed)} could be read in two ways, since there is no unit here; write the number alone"
        )
    prefix = suffix.removesuffix(unit).strip()
    if prefix in POWERS:
        return POWERS[prefix], 1
    if not unit and given:
        return 0, 1
    expected = f"{unit} or " * bool(unit) + "a prefix such as u, m, k or M"
    if unit == "s":
        expected = "a unit of time such as us, ms, s, min, h or d"
    raise PipelineError(f"{_quoted(typed)} ends in {_quoted(suffix)}, which is not {expected}")


def _quoted(text: str) -> str:
    return f'"{text[:40]}"'
