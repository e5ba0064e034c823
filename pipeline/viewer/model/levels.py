"""A trigger's levels, between the raw units that the hub compares and the calibrated ones on screen."""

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


def shown_fields(settings: TriggerSettings, catalogue: Catalogue) -> Fields:
    fields = settings.model_dump()
    if settings.kind not in TWO_LEVEL_KINDS:  # One left from another kind would be in the threshold's way.
        fields["upper"] = None
    return _converted(fields, catalogue, lambda raw, by: _tidy(raw * by.scale, by.offset), 1)


def raw_fields(shown: Fields, catalogue: Catalogue) -> Fields:
    raw = _converted(shown, catalogue, lambda level, by: (level - by.offset) / by.scale, -1)
    if raw["upper"] == raw["threshold"] and shown["upper"] > shown["threshold"]:
        raw["upper"] = math.nextafter(raw["upper"], math.inf)  # A large offset has rounded them into one.
    return raw


def _tidy(scaled: float, offset: float) -> float:
    """Their sum, less the digits that are rounding errors, so that a level reads as it was typed."""
    if not 0 < abs(level := scaled + offset) < 1e308:  # Rounding a larger one could overflow.
        return level
    return round(level, 14 - math.floor(math.log10(max(abs(scaled), abs(offset), abs(level))))) + 0.0


def _converted(
    fields: Fields, catalogue: Catalogue, convert: Callable[[float, Calibration], float], power: int
) -> Fields:
    """A negative scale turns the trace over, and with it each direction and each pair of levels."""
    fields = dict(fields)
    if (by := _calibration(fields["signal"], catalogue)) and fields["kind"] in LEVEL_KINDS:
        fields["threshold"] = convert(fields["threshold"], by)
        margin, factor = fields["hysteresis"], abs(by.scale)
        fields["hysteresis"] = _tidy(margin * factor, 0) if power > 0 else margin / factor
        if fields["upper"] is not None:
            fields["upper"] = convert(fields["upper"], by)
        if by.scale < 0:
            fields["edge"] = _MIRRORED[fields["edge"]]
            if fields["kind"] in TWO_LEVEL_KINDS:
                fields["threshold"], fields["upper"] = fields["upper"], fields["threshold"]
    if (qualifier := fields["qualifier"]) and (by := _calibration(qualifier["signal"], catalogue)):
        bounds = [
            None if (each := qualifier[name]) is None else convert(each, by) for name in ("above", "below")
        ]
        above, below = bounds if by.scale > 0 else reversed(bounds)
        fields["qualifier"] = {**qualifier, "above": above, "below": below}
    return fields


def _calibration(key: str, catalogue: Catalogue) -> Calibration | None:
    entry = catalogue.find(key)
    return entry.calibration if entry else None
