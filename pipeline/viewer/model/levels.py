"""A trigger's settings: between the hub's raw units and the calibrated ones on screen, and through an edit.

The page's model/levels.js does the same, and tests/quantities holds both to one table.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from pipeline.protocol.settings import Calibration
from pipeline.protocol.triggers import TriggerSettings
from pipeline.viewer.model.catalogue import Catalogue

TWO_LEVEL_KINDS = ("window", "runt", "slope")
LEVEL_KINDS = ("edge", "width", "dropout", *TWO_LEVEL_KINDS)
_MIRRORED = {"rising": "falling", "falling": "rising", "both": "both"}

Fields = dict[str, Any]
"""Those of TriggerSettings, which need not be valid together while they are being edited."""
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


def shown_fields(settings: TriggerSettings, catalogue: Catalogue) -> Fields:
    fields = settings.model_dump()
    if settings.kind not in TWO_LEVEL_KINDS:  # One left from another kind would be in the threshold's way.
        fields["upper"] = None
    return _converted(fields, catalogue, lambda raw, by: _tidy_sum(raw * by.scale, by.offset), 1)


def raw_fields(shown: Fields, catalogue: Catalogue) -> Fields:
    raw = _converted(shown, catalogue, lambda level, by: (level - by.offset) / by.scale, -1)
    if raw["upper"] == raw["threshold"] and shown["upper"] > shown["threshold"]:
        raw["upper"] = math.nextafter(raw["upper"], math.inf)  # A large offset has rounded them into one.
    return raw


def is_used(field: str, kind: str) -> bool:
    return kind in _KINDS_OF_FIELD.get(field, (kind,))


def edited(fields: Fields, name: str, value: Any, span: tuple[float, float] | None = None) -> Fields:
    """With one field changed, and whatever else must change for the settings to stay valid.

    `span` is the range in which the signal is seen, where a level that is needed may be put.
    """
    before, fields = fields, {**fields, name: value}
    span = span if span and all(map(math.isfinite, span)) else None
    kind, quarter = fields["kind"], (span[1] / 4 - span[0] / 4 if span else 1.0)
    if name == "signal" and span and not span[0] < fields["threshold"] < span[1]:
        fields |= {
            "threshold": _round_level(span[0] / 2 + span[1] / 2, quarter),
            "hysteresis": 0.0,
            "upper": None,
        }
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
            fields["upper"] = _round_level(fields["threshold"] + height, height)
        if 2 * fields["hysteresis"] > fields["upper"] - fields["threshold"]:
            fields["hysteresis"] = 0.0
    if name in ("mask", "kind") and fields["pattern"]:
        fields["pattern"] &= fields["mask"]
    return fields


def _converted(
    fields: Fields, catalogue: Catalogue, convert: Callable[[float, Calibration], float], power: int
) -> Fields:
    """A negative scale turns the trace over, and with it each direction and each pair of levels."""
    fields = dict(fields)
    by = _calibration(fields["signal"], catalogue)
    if by and fields["kind"] in LEVEL_KINDS:
        fields["threshold"] = convert(fields["threshold"], by)
        margin, factor = fields["hysteresis"], abs(by.scale)
        fields["hysteresis"] = _tidy_sum(margin * factor, 0) if power > 0 else margin / factor
        if fields["upper"] is not None:
            fields["upper"] = convert(fields["upper"], by)
        if by.scale < 0:
            fields["edge"] = _MIRRORED[fields["edge"]]
            if fields["kind"] in TWO_LEVEL_KINDS:
                fields["threshold"], fields["upper"] = fields["upper"], fields["threshold"]
    qualifier = fields["qualifier"]
    by = _calibration(qualifier["signal"], catalogue) if qualifier else None
    if by:
        bounds = [
            None if each is None else convert(each, by) for each in (qualifier["above"], qualifier["below"])
        ]
        above, below = bounds if by.scale > 0 else reversed(bounds)
        fields["qualifier"] = {**qualifier, "above": above, "below": below}
    return fields


def _calibration(key: str, catalogue: Catalogue) -> Calibration | None:
    entry = catalogue.find(key)
    return entry.calibration if entry else None


def _tidy_sum(scaled: float, offset: float) -> float:
    """Their sum, less the digits that are rounding errors, so that a level reads as it was typed."""
    level = scaled + offset
    if not 0 < abs(level) < 1e308:  # Rounding a larger one could overflow.
        return level
    return round(level, 14 - math.floor(math.log10(max(abs(scaled), abs(offset), abs(level))))) + 0.0


def _round_level(level: float, height: float) -> float:
    """To a hundredth of the height or finer, so that it stays in a narrow span far from 0."""
    return round(level, 2 - math.floor(math.log10(height))) if height > 0 and abs(level) < 1e308 else level
