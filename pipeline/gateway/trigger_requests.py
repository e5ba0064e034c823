"""The fields of the trigger's commands, as clients spell them."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import Field

from pipeline.client.remote.trigger_json import BASE_SETTINGS, SETTING_NAMES
from pipeline.gateway.requests import Request
from pipeline.protocol import triggers
from pipeline.protocol.settings import MAX_WINDOW_S

_Duration = Annotated[float, Field(gt=0, le=triggers.MAX_DURATION_S)]
_Bits = Annotated[int, Field(ge=0, lt=2**64)]
_ADDED_DEFAULTS = triggers.TriggerSettings().model_dump(exclude=set(BASE_SETTINGS))
_CLAMPED_RANGES = {
    "window_s": (triggers.MIN_WINDOW_S, MAX_WINDOW_S),
    "pre_percent": (0.0, 100.0),
    "holdoff_s": (0.0, triggers.MAX_HOLDOFF_S),
}


class Named(Request):
    name: triggers.TriggerName = triggers.DEFAULT_TRIGGER


class SetTrigger(Named):
    """The trigger process checks these against each other, and against those that stay."""

    signal: Annotated[str, Field(max_length=400)] | None = None
    edge: triggers.Edge | None = None
    threshold: float | None = None
    hysteresis: Annotated[float, Field(ge=0)] | None = None
    window_s: Annotated[float | None, Field(alias="windowSec")] = None
    pre_percent: float | None = None
    mode: triggers.Mode | None = None
    holdoff_s: Annotated[float | None, Field(alias="holdoffSec")] = None
    kind: triggers.Kind | None = None
    upper: float | None = None
    crossing: Literal["enter", "leave"] | None = None
    longer_s: Annotated[_Duration | None, Field(alias="longerSec")] = None
    shorter_s: Annotated[_Duration | None, Field(alias="shorterSec")] = None
    mask: _Bits | None = None
    pattern: _Bits | None = None
    qualifier: triggers.Qualifier | None = None
    locked: bool | None = None
    clamp: bool = True
    """StreamHub's clients count on it. A form turns it off, so that a value out of range is refused."""

    @property
    def changes(self) -> dict[str, Any]:
        """StreamHub's clients always name the signal, and must get a plain edge whatever was set before."""
        given = {name: value for name, value in self.given().items() if name in SETTING_NAMES}
        for name, (lowest, highest) in _CLAMPED_RANGES.items():
            if self.clamp and name in given:
                given[name] = min(max(given[name], lowest), highest)
        return given if self.signal is None else _ADDED_DEFAULTS | given


class TrigStop(Named):
    stopped: bool | None = None


class LockTrigger(Named):
    locked: bool = True


class WatchTriggers(Request):
    enabled: bool = True
