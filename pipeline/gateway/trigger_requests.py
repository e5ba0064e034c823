"""The fields of the trigger's commands, as clients spell them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from pipeline.bus import triggers
from pipeline.bus.settings import MAX_WINDOW_S
from pipeline.client.remote.trigger_json import BASE_SETTINGS
from pipeline.gateway.requests import Request

_Duration = Annotated[float, Field(gt=0, le=triggers.MAX_DURATION_S)]
_Bits = Annotated[int, Field(ge=0, lt=2**64)]
_ADDED_DEFAULTS = triggers.TriggerSettings().model_dump(exclude=set(BASE_SETTINGS))


def _clamp(lowest: float, highest: float) -> Callable[[float], float]:
    return lambda value: min(max(value, lowest), highest)


class Named(Request):
    name: triggers.TriggerName = triggers.DEFAULT_TRIGGER


class SetTrigger(Named):
    """The trigger process checks these against each other, and against those that stay."""

    signal: Annotated[str, Field(max_length=400)] | None = None
    edge: triggers.Edge | None = None
    threshold: float | None = None
    hysteresis: Annotated[float, Field(ge=0)] | None = None
    window_s: Annotated[
        float | None, Field(alias="windowSec"), AfterValidator(_clamp(triggers.MIN_WINDOW_S, MAX_WINDOW_S))
    ] = None
    pre_percent: Annotated[float | None, AfterValidator(_clamp(0.0, 100.0))] = None
    mode: triggers.Mode | None = None
    holdoff_s: Annotated[
        float | None, Field(alias="holdoffSec"), AfterValidator(_clamp(0.0, triggers.MAX_HOLDOFF_S))
    ] = None
    kind: triggers.Kind | None = None
    upper: float | None = None
    crossing: Literal["enter", "leave"] | None = None
    longer_s: Annotated[_Duration | None, Field(alias="longerSec")] = None
    shorter_s: Annotated[_Duration | None, Field(alias="shorterSec")] = None
    mask: _Bits | None = None
    pattern: _Bits | None = None
    qualifier: triggers.Qualifier | None = None
    locked: bool | None = None

    @property
    def changes(self) -> dict[str, Any]:
        """StreamHub's clients always name the signal, and must get a plain edge whatever was set before."""
        given = {name: value for name, value in self.given().items() if name not in ("name", "locked")}
        return given if self.signal is None else _ADDED_DEFAULTS | given


class TrigStop(Named):
    stopped: bool | None = None


class LockTrigger(Named):
    locked: bool = True


class WatchTriggers(Request):
    enabled: bool = True
