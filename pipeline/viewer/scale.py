"""The range of values that a lane shows.

Its ends are decimals and its arithmetic is in long doubles, because float64 neither tells large 64-bit
integers apart nor holds the distance between its own extremes.
"""

from __future__ import annotations

from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

MOST_STEPS = 10
"""The ends are multiples of a round step. The data's own range is at most this many of them."""
MOST_SLACK = 2
"""A scale stays until a fresh one would be this many times narrower, so noise does not make it jump."""
MOST_LOPSIDED = Decimal("1.3")
"""A signal that swings about this evenly round 0 gets 0 in the middle, so that like probes look alike."""
OVERHANG_SHARE = Decimal("1e-5")
"""A float's 0.1 is a little more than 0.1, which is no reason for another step."""


@dataclass(frozen=True)
class Scale:
    low: Decimal
    high: Decimal

    def shares(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """0 at `low` and 1 at `high`, for finite values."""
        low, high = np.longdouble(str(self.low)), np.longdouble(str(self.high))
        return np.asarray((values.astype(np.longdouble) - low) / (high - low), np.float64)

    @property
    def labels(self) -> tuple[str, str]:
        return _number_text(self.low), _number_text(self.high)


def auto_scale(values: NDArray[Any], previous: Scale | None = None) -> Scale | None:
    """A round range about the finite values; `previous` if there are none, or if it still suits."""
    finite = values[np.isfinite(values)]
    if not len(finite):
        return previous
    least, most = Decimal(finite.min().item()), Decimal(finite.max().item())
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
    return previous if previous.high - previous.low <= MOST_SLACK * (fresh.high - fresh.low) else fresh


def _round_scale(least: Decimal, most: Decimal, *, is_integer: bool) -> Scale:
    if least < 0 < most and max(-least, most) <= MOST_LOPSIDED * min(-least, most):
        least, most = min(least, -most), max(-least, most)
    rough = (most - least) / MOST_STEPS
    power = Decimal(1).scaleb(rough.adjusted())
    step = next(power * mantissa for mantissa in (1, 2, 5, 10) if power * mantissa >= rough)
    if is_integer:
        step = max(step, Decimal(1))
    return Scale(
        (least / step).to_integral_value(ROUND_FLOOR) * step,
        (most / step).to_integral_value(ROUND_CEILING) * step,
    )


def _number_text(number: Decimal) -> str:
    if not number:
        return "0"
    plain, scientific = f"{number.normalize():f}", f"{number.normalize():e}".replace("e+", "e")
    return plain if len(plain.lstrip("-")) <= max(len(scientific), 6) else scientific
