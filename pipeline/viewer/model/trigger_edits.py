"""Changing one of a trigger's settings, and with it whatever else must change for them to stay valid."""

from __future__ import annotations

import math
from typing import Any

from pipeline.viewer.model.levels import LEVEL_KINDS, TWO_LEVEL_KINDS, Fields

_KINDS_OF_FIELD = {
    "edge": ("edge", "width", "runt", "slope", "dropout", "mask"),
    "threshold": LEVEL_KINDS,
    "hysteresis": LEVEL_KINDS,
    "upper": TWO_LEVEL_KINDS,
    "crossing": ("window",),
    "longer_s": ("width", "runt", "slope", "dropout", "start"),
    "shorter_s": ("width", "runt", "slope"),
    "mask": ("mask",),
    "pattern": ("mask",),
}
FIRST_DURATION_S = 1e-3
MIN_HEIGHT_SHARE = 1e-9
"""Of the lower level. Two levels that are closer might become one in raw units."""


def is_used(field: str, kind: str) -> bool:
    return kind in _KINDS_OF_FIELD.get(field, (kind,))


def edited(fields: Fields, name: str, value: Any, span: tuple[float, float] | None = None) -> Fields:
    """`span` is the range in which the signal is seen, where a level that is needed may be put."""
    before, fields = fields, {**fields, name: value}
    span = span if span and all(map(math.isfinite, span)) else None
    kind, quarter = fields["kind"], (span[1] / 4 - span[0] / 4 if span else 1.0)
    if name == "signal" and span and not span[0] < fields["threshold"] < span[1]:
        fields |= {"threshold": _round(span[0] / 2 + span[1] / 2, quarter), "hysteresis": 0.0, "upper": None}
    if name == "kind" and kind != before["kind"]:
        fields |= {each: None for each in ("longer_s", "shorter_s") if "start" in (kind, before["kind"])}
        fields |= {
            each: None for each in ("upper", "longer_s", "shorter_s", "pattern") if not is_used(each, kind)
        }
        if kind in ("width", "slope", "dropout") and not (fields["longer_s"] or fields["shorter_s"]):
            fields["longer_s"] = FIRST_DURATION_S
        fields["mask"] = (fields["mask"] or 1) if kind == "mask" else 0
    if name in ("signal", "kind") and kind in TWO_LEVEL_KINDS:
        if fields["upper"] is None or fields["upper"] <= fields["threshold"]:
            height = max(quarter, abs(fields["threshold"]) * MIN_HEIGHT_SHARE) or 1.0
            fields["upper"] = _round(fields["threshold"] + height, height)
        if 2 * fields["hysteresis"] > fields["upper"] - fields["threshold"]:
            fields["hysteresis"] = 0.0
    if name in ("mask", "kind") and fields["pattern"]:
        fields["pattern"] &= fields["mask"]
    return fields


def _round(level: float, height: float) -> float:
    """To a hundredth of the height or finer, so that it stays in a narrow span far from 0."""
    return round(level, 2 - math.floor(math.log10(height))) if height > 0 and abs(level) < 1e308 else level
