"""The marks on an axis of values."""

from __future__ import annotations

import math
from decimal import ROUND_CEILING, Decimal
from functools import lru_cache
from typing import NamedTuple

from pipeline.quantities import with_unit
from pipeline.viewer.model.panes import DIVISIONS
from pipeline.viewer.model.scale import Scale, round_step
from pipeline.viewer.model.units import prefixed

LABEL_CHARACTERS = 9
"""What fits beside a pane."""
NUMBER_CHARACTERS = 7
MAX_POWER = Decimal(400)
"""A log scale has no marks beyond this power of ten, where no float lies."""


class Mark(NamedTuple):
    share: float
    label: str
    """Empty for a line of the grid that has no room for one."""


class Axis(NamedTuple):
    marks: tuple[Mark, ...]
    base: str = ""
    """What to add to each label, where whole values would have too many digits."""


@lru_cache(maxsize=512)
def value_axis(scale: Scale, unit: str, most_labels: int) -> Axis:
    most_labels = max(most_labels, 2)
    if scale.is_log:
        return _log_axis(scale, unit, most_labels)
    span = scale.high - scale.low
    if scale.is_divided:
        every = next(step for step in (1, 2, 4, 8) if DIVISIONS // step < most_labels)
        values = [scale.low + span * number / DIVISIONS for number in range(DIVISIONS + 1)]
    else:
        every, values = 1, _round_values(scale, most_labels)
    labels, base = _labels(values, unit, every)
    marks = (
        Mark(float((value - scale.low) / span), "" if number % every else labels[number // every])
        for number, value in enumerate(values)
    )
    return Axis(tuple(marks), base)


def _round_values(scale: Scale, most: int, least_step: Decimal = Decimal(0)) -> list[Decimal]:
    """At least two, or there would be no telling the scale."""
    span = scale.high - scale.low
    values = _multiples(scale, max(round_step(span / min(most - 1, 10)), least_step))
    if len(values) < 2:
        finer = _multiples(scale, max(round_step(span / 5), least_step))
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


def _log_axis(scale: Scale, unit: str, most_labels: int) -> Axis:
    span = scale.high - scale.low
    held = Scale(max(scale.low, -MAX_POWER), min(scale.high, MAX_POWER))
    if held.low >= held.high:
        return Axis(())
    if math.floor(held.high) <= math.ceil(held.low):
        return _narrow_log_axis(scale, held, unit, most_labels)
    powers = _round_values(held, most_labels, least_step=Decimal(1))
    marks = [
        Mark(float((power - scale.low) / span), _in_one_prefix([Decimal(1).scaleb(int(power))], unit)[0])
        for power in powers
    ]
    if span <= most_labels / 2 and span <= 6:
        decades = range(math.floor(scale.low), math.ceil(scale.high))
        between = (decade + math.log10(factor) for decade in decades for factor in range(2, 10))
        shares = ((power - float(scale.low)) / float(span) for power in between)
        marks += [Mark(share, "") for share in shares if 0 <= share <= 1]
    return Axis(tuple(marks))


def _narrow_log_axis(scale: Scale, held: Scale, unit: str, most_labels: int) -> Axis:
    """With fewer than two powers of ten in view, other round values are marked."""
    linear, span = Scale(10**held.low, 10**held.high), scale.high - scale.low
    if linear.high > 5 * linear.low:
        decades = range(math.floor(held.low), math.ceil(held.high) + 1)
        values = [Decimal(factor).scaleb(decade) for decade in decades for factor in (1, 2, 5)]
        values = [value for value in values if linear.low <= value <= linear.high]
        values = values[:: math.ceil(len(values) / most_labels)]
        labels, base = [_in_one_prefix([value], unit)[0] for value in values], ""
    else:  # The marks at the top are up to twice as close as the average.
        values = _round_values(linear, max(most_labels * 2 // 3, 2))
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
