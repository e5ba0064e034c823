"""The fields of each command, as clients spell them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Self

import orjson
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from pipeline.client.remote.query_json import SOURCE_NAMES
from pipeline.gateway.counters import BadFieldError, Count, RefusalError
from pipeline.gateway.events import RequestId
from pipeline.protocol.settings import LARGEST, MAX_WINDOW_S, ArrayLayout
from pipeline.runtime.validation import field_error

ShotName = Annotated[str, Field(min_length=1, max_length=64, coerce_numbers_to_str=True)]


def parse_command(data: str | bytes, max_command_bytes: int) -> dict[str, Any]:
    encoded = data.encode() if isinstance(data, str) else data
    if len(encoded) > max_command_bytes:
        raise RefusalError(
            Count.OVERSIZED_COMMANDS,
            f"the command has {len(encoded)} bytes, over the limit of {max_command_bytes} (MaxCommandKB)",
        )
    if isinstance(data, bytes):
        raise RefusalError(Count.BAD_COMMANDS, "a command is JSON in a text frame, and this frame is binary")
    try:
        fields = orjson.loads(encoded)
    except orjson.JSONDecodeError as error:
        raise RefusalError(Count.BAD_COMMANDS, f"the command is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise RefusalError(Count.BAD_COMMANDS, 'a command is a JSON object, such as {"type": "ping"}')
    return fields


def request_id(fields: Mapping[str, Any]) -> RequestId:
    """What to echo, even if the rest of the command is wrong."""
    found = fields.get("reqId")
    return found if isinstance(found, int | float | str) else None


def bad_fields(kind: str, error: ValidationError, names: Mapping[str, str] = SOURCE_NAMES) -> BadFieldError:
    found = field_error(error, names, f"bad {kind}: ")
    return BadFieldError(found.field, found.problem, str(found))


class Request(BaseModel):
    """Unknown fields are ignored and null means absent, since clients were written for other hubs."""

    model_config = ConfigDict(frozen=True, alias_generator=to_camel, allow_inf_nan=False)

    req_id: RequestId = None
    ack: bool = False
    """Asks for a `done` event if the command succeeds."""

    def given(self) -> dict[str, Any]:
        """The command's own fields."""
        return self.model_dump(exclude={"req_id", "ack"}, exclude_none=True)

    @classmethod
    def parse(cls, fields: Mapping[str, Any]) -> Self:
        fields = {**fields, "reqId": request_id(fields)}
        return cls.model_validate({name: value for name, value in fields.items() if value is not None})


class Query(Request):
    shot: Annotated[str, Field(min_length=1, max_length=320, coerce_numbers_to_str=True)] | None = None
    """To read, in place of the live hub: a shot's name, or `recordings/` and a recording's."""


class AddSource(Request):
    """SourceSettings checks these, and has the defaults."""

    addr: str
    label: str = ""
    multicast_group: str | None = None
    data_port: int | None = None
    interface: str | None = None
    silence_s: Annotated[float | None, Field(alias="silenceSec")] = None
    clock: str | None = None
    time_modes: str | None = None
    cores: Any = None
    """Only to be refused."""
    marte_signals: str | None = None
    time_signal: str | None = None
    counter_signal: str | None = None
    time_unit: str | None = None
    writers: int | None = None
    timer_hz: float | None = None
    destination: str | None = None


class RemoveSource(Request):
    id: str


class GetConfig(Request):
    source_id: str


class SetWindow(Request):
    seconds: Annotated[
        float, Field(ge=0, le=MAX_WINDOW_S, validation_alias=AliasChoices("seconds", "windowSec"))
    ]


class SetMaxPoints(Request):
    max_points: Annotated[int, Field(ge=2, le=LARGEST)]


class SetMonotonic(Request):
    enabled: bool


class SetCalibration(Request):
    source: str
    signal: str
    scale: float = 1.0
    offset: float = 0.0
    unit: str = ""


class SetLayout(Request):
    source_id: str
    signal: str
    layout: ArrayLayout


class SetPush(Request):
    live: bool | None = None
    captures: bool | None = None


class Zoom(Query):
    t0: float
    t1: float
    n: float | None = None
    """A client may work it out from a width in pixels, and leave a fraction."""
    signals: str | list[str] = ""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.t0 > self.t1:
            raise ValueError(f"t0 ({self.t0}) is after t1 ({self.t1})")
        return self
