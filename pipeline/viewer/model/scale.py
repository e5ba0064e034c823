"""The range of values that a trace is drawn against, and the marks on its axis.

Its ends are decimals and its arithmetic is in long doubles, because float64 neither tells large 64-bit
integers apart nor holds the distance between its own extremes.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.quantities import with_unit
from pipeline.viewer.model.layout import DIVISIONS
from pipeline.viewer.model.units import prefixed

MAX_STEPS = 10
"""The ends are multiples of a round step. The data's own range is at most this many of them."""
MAX_SLACK = 2
"""A scale stays until a fresh one would be this many times narrower, so noise does not make it jump."""
MAX_LOPSIDED = Decimal("1.3")
"""A signal that swings about this evenly round 0 gets 0 in the middle, so that like probes look alike."""
OVERHANG_SHARE = Decimal("1e-5")
"""A float's 0.1 is a little more than 0.1, which is no reason for another step."""
MAX_DECADES = 30
"""On auto scale. One value next to 0 would otherwise flatten all the others."""
MIN_REACH, MIN_LOG_REACH = Decimal("1e-323"), Decimal("1e-15")
"""From the middle of a manual scale to its ends. No two floats are much closer."""
FAR_SHARE = 1e6
"""Any sample further off the scale is drawn as if it were here, which keeps the arithmetic finite."""
LABEL_CHARACTERS = 9
"""What fits beside a pane."""
NUMBER_CHARACTERS = 7
MAX_POWER = Decimal(400)
"""A log scale has no marks beyond this power of ten, where no float lies."""


@dataclass(frozen=True)
class Scale:
    """The values at the bottom and the top of a band. On a log scale they are logarithms."""

    low: Decimal
    high: Decimal
    is_log: bool = False
    is_divided: bool = False
    """Whether its marks are the divisions of a bench scope, rather than round values."""

    @classmethod
    def between(cls, low: float, high: float, *, is_log: bool = False) -> Scale:
        return cls(_decimal(low), _decimal(high), is_log)

    @classmethod
    def manual(cls, per_division: float, offset: float, *, is_log: bool = False) -> Scale:
        middle, least = _decimal(offset), MIN_LOG_REACH if is_log else MIN_REACH
        reach = max(_decimal(per_division) * DIVISIONS / 2, abs(middle).scaleb(-17), least)
        return cls(middle - reach, middle + reach, is_log, is_divided=True)

    @property
    def per_division(self) -> float:
        return float((self.high - self.low) / DIVISIONS)

    @property
    def middle(self) -> float:
        return float((self.high + self.low) / 2)

    def shares(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """0 at `low` and 1 at `high`, for finite values. On a log scale, 0 and less lie below the bottom."""
        low, span = self._ends
        with np.errstate(all="ignore"):
            if self.is_log:
                values = np.log10(np.maximum(values, 0, dtype=np.float64))
            wide = np.longdouble if values.dtype.kind != "f" and values.itemsize == 8 else low.dtype
            shares = np.subtract(values, low, dtype=wide) / span
            return np.asarray(shares.clip(-FAR_SHARE, FAR_SHARE), np.float64)

    def value_at(self, share: float) -> float:
        value = float(self.low + Decimal(share) * (self.high - self.low))
        return 10 ** min(value, 308.0) if self.is_log else value

    @cached_property
    def _ends(self) -> tuple[np.floating[Any], np.floating[Any]]:
        """Long doubles are several times slower, so only a scale that needs them has them."""
        span, reach = self.high - self.low, max(-self.low, self.high)
        is_plain = Decimal("1e-300") < span < Decimal("1e300") and reach < span.scaleb(10)
        kind = np.float64 if is_plain else np.longdouble
        return kind(str(self.low)), kind(str(span))


def extremes(values: NDArray[Any], *, is_log: bool = False) -> NDArray[Any]:
    """The least and the greatest of the values that can be drawn; none if none can."""
    if len(values) and not is_log:
        ends = np.array([values.min(), values.max()])
        if np.isfinite(ends).all():
            return ends
    usable = values[np.isfinite(values) & (values > 0)] if is_log else values[np.isfinite(values)]
    return np.array([usable.min(), usable.max()]) if len(usable) else usable


def auto_scale(values: NDArray[Any], previous: Scale | None = None) -> Scale | None:
    """A round range about the finite values; `previous` if there are none, or if it still suits."""
    ends = extremes(values)
    if not len(ends):
        return previous
    least, most = map(Decimal, ends.tolist())
    is_integer = values.dtype.kind != "f"
    if least == most:
        padding = Decimal(1) if is_integer or not least else abs(least) / 10
        least, most = least - padding, most + padding
    if not is_integer:
        overhang = (most - least) * OVERHANG_SHARE
        least, most = least + overhang, most - overhang
    fresh = _round_scale(least, most, is_integer=is_integer)
    if previous is None or least < previous.low or most > previous.high:
        return fresh
    return previous if previous.high - previous.low <= MAX_SLACK * (fresh.high - fresh.low) else fresh


def auto_log_scale(values: NDArray[Any], previous: Scale | None = None) -> Scale | None:
    """Whole decades about the positive values."""
    ends = extremes(values, is_log=True)
    if not len(ends):
        return previous
    least, most = np.log10(ends.astype(np.float64)).round(6)
    high = Decimal(int(np.ceil(most)))
    low = min(max(Decimal(int(np.floor(least))), high - MAX_DECADES), high - 1)
    if previous and 0 <= low - previous.low <= 1 and 0 <= previous.high - high <= 1:
        return previous
    return Scale(low, high, is_log=True)


def round_step(least: Decimal) -> Decimal:
    """The first of 1, 2, 5, 10, 20 and so on that is no smaller."""
    power = Decimal(1).scaleb(least.adjusted())
    return next(power * mantissa for mantissa in (1, 2, 5, 10) if power * mantissa >= least)


def _decimal(number: float) -> Decimal:
    """As it was typed, rather than as the float holds it."""
    return Decimal(repr(float(number)))


def _round_scale(least: Decimal, most: Decimal, *, is_integer: bool) -> Scale:
    if least < 0 < most and max(-least, most) <= MAX_LOPSIDED * min(-least, most):
        least, most = min(least, -most), max(-least, most)
    step = round_step((most - least) / MAX_STEPS)
    if is_integer:
        step = max(step, Decimal(1))
    return Scale(
        (least / step).to_integral_value(ROUND_FLOOR) * step,
        (most / step).to_integral_value(ROUND_CEILING) * step,
    )


# The marks on an axis


class Mark(NamedTuple):
    """A line of the grid, at a share of its scale."""

    share: float
    label: str
    """Empty for a line of the grid that has no room for one."""


class Axis(NamedTuple):
    """The marks of one scale."""

    marks: tuple[Mark, ...]
    base: str = ""
    """What to add to each label, where whole values would have too many digits."""


@lru_cache(maxsize=512)
def value_axis(scale: Scale, unit: str, max_labels: int) -> Axis:
    max_labels = max(max_labels, 2)
    if scale.is_log:
        return _log_axis(scale, unit, max_labels)
    span = scale.high - scale.low
    if scale.is_divided:
        every = next(step for step in (1, 2, 4, 8) if DIVISIONS // step < max_labels)
        values = [scale.low + span * number / DIVISIONS for number in range(DIVISIONS + 1)]
    else:
        every, values = 1, _round_values(scale, max_labels)
    labels, base = _labels(values, unit, every)
    marks = (
        Mark(float((value - scale.low) / span), "" if number % every else labels[number // every])
        for number, value in enumerate(values)
    )
    return Axis(tuple(marks), base)


def _round_values(scale: Scale, most: int, min_step: Decimal = Decimal(0)) -> list[Decimal]:
    """At least two, or there would be no telling the scale."""
    span = scale.high - scale.low
    values = _multiples(scale, max(round_step(span / min(most - 1, 10)), min_step))
    if len(values) < 2:
        finer = _multiples(scale, max(round_step(span / 5), min_step))
        return finer if len(finer) <= most else [finer[0], finer[-1]]
    return values


def _multiples(scale: Scale, step: Decimal) -> list[Decimal]:
    first = (scale.low / step).to_integral_value(ROUND_CEILING) * step
    return [first + number * step for number in range(math.floor((scale.high - first) / step) + 1)]


def _labels(values: list[Decimal], unit: str, every: int = 1) -> tuple[list[str], str]:
    # A scale that was dragged, or declared in float32, has more digits than can be told apart.
    grain = Decimal(1).scaleb((values[1] - values[0]).adjusted() - 2)
    values = [(value / grain).to_integral_value() * grain for value in values[::every]]
    labels = _in_one_prefix(values, unit)
    if max(map(len, labels)) <= LABEL_CHARACTERS:
        return labels, ""
    base = values[0]
    return _in_one_prefix([value - base for value in values], unit), with_unit(_signed(base), unit)


def _in_one_prefix(values: list[Decimal], unit: str) -> list[str]:
    """All in one prefix. A unit that is too long is left to the legend."""
    exponent, shown_unit = prefixed(float(max(map(abs, values))), unit)
    labels = [with_unit(number_text(value.scaleb(-exponent)), shown_unit) for value in values]
    return labels if max(map(len, labels)) <= LABEL_CHARACTERS else list(map(number_text, values))


def _log_axis(scale: Scale, unit: str, max_labels: int) -> Axis:
    span = scale.high - scale.low
    held = Scale(max(scale.low, -MAX_POWER), min(scale.high, MAX_POWER))
    if held.low >= held.high:
        return Axis(())
    if math.floor(held.high) <= math.ceil(held.low):
        return _narrow_log_axis(scale, held, unit, max_labels)
    powers = _round_values(held, max_labels, min_step=Decimal(1))
    marks = [
        Mark(float((power - scale.low) / span), _in_one_prefix([Decimal(1).scaleb(int(power))], unit)[0])
        for power in powers
    ]
    if span <= max_labels / 2 and span <= 6:
        decades = range(math.floor(scale.low), math.ceil(scale.high))
        between = (decade + math.log10(factor) for decade in decades for factor in range(2, 10))
        shares = ((power - float(scale.low)) / float(span) for power in between)
        marks += [Mark(share, "") for share in shares if 0 <= share <= 1]
    return Axis(tuple(marks))


def _narrow_log_axis(scale: Scale, held: Scale, unit: str, max_labels: int) -> Axis:
    """With fewer than two powers of ten in view, other round values are marked."""
    linear, span = Scale(10**held.low, 10**held.high), scale.high - scale.low
    if linear.high > 5 * linear.low:
        decades = range(math.floor(held.low), math.ceil(held.high) + 1)
        values = [Decimal(factor).scaleb(decade) for decade in decades for factor in (1, 2, 5)]
        values = [value for value in values if linear.low <= value <= linear.high]
        values = values[:: math.ceil(len(values) / max_labels)]
        labels, base = [_in_one_prefix([value], unit)[0] for value in values], ""
    else:  # The marks at the top are up to twice as close as the average.
        values = _round_values(linear, max(max_labels * 2 // 3, 2))
        labels, base = _labels(values, unit)
    shares = (float((value.log10() - scale.low) / span) for value in values)
    return Axis(tuple(map(Mark, shares, labels)), base)


def number_text(number: Decimal) -> str:
    if not number:
        return "0"
    plain, scientific = f"{number.normalize():f}", f"{number.normalize():e}".replace("e+", "e")
    return plain if len(plain.lstrip("-")) <= max(len(scientific), NUMBER_CHARACTERS - 1) else scientific


def _signed(number: Decimal) -> str:
    return f"{'+' * (number >= 0)}{number_text(number)}"
