"""What a message, a command and an event are.

A command is one class, which says all that there is to know about it:

    @command("setMonotonic", right="change")
    class SetMonotonic(ControlCommand[Done]):
        \"\"\"Smooths jitter in the updates' time stamps.\"\"\"

        enabled: bool

The fields validate it and set its limits. The decorator gives its WebSocket name, the right that it needs
and the event that answers it. The base class says who carries it out, and with what reply: it is a
`ControlCommand`, a `TriggerAction`, a `RecorderCommand` or a `Query`. The same object is passed to
`Hub.ask`, crosses the WebSocket and crosses the bus. Its docstrings are its row in the manual.

The modules that declare commands have no `from __future__ import annotations`. With it, pydantic compiles
every annotation of a class's bases again for each command, which slows the start of every process.
"""

import uuid
from collections.abc import Callable, Mapping
from functools import cache
from types import GenericAlias
from typing import Annotated, Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar, get_args, get_origin

import msgpack
from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    create_model,
)

from pipeline.protocol.spelling import NO_DEFAULT, Json, Wire, WireField, wire_fields, wire_name
from pipeline.runtime.validation import Model, field_error

Right = Literal["watch", "change", "plant"]
"""Any client may watch. To change the hub takes its token, and to act on a plant the debugger's."""
RequestId = int | float | str | None
ReplyType = TypeVar("ReplyType")

_FROM_A_CLIENT = {"from a client": True}


class Message(Model):
    """Anything that crosses the bus. Its class's name says what it is, so no two may have the same."""

    kinds: ClassVar[dict[str, type["Message"]]] = {}
    is_change: ClassVar[bool] = True
    """Whether the process that obeys it logs who sent it. Questions, leases and reports are no changes."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _register(Message.kinds, cls.__name__, cls)


def _register(table: dict[str, Any], name: str, kind: type) -> None:
    if table.setdefault(name, kind) is not kind:
        raise TypeError(f"the name {name} is taken by a class in {table[name].__module__}")


def encode(message: Message) -> list[bytes]:
    """The frames for the bus: the kind, which is also the topic, then the fields."""
    return [type(message).__name__.encode(), msgpack.packb(message.model_dump())]


def decode(frames: list[bytes]) -> Message:
    """Raises ValueError for anything that `encode` did not make."""
    kind, body = frames
    if kind.decode() not in Message.kinds:
        raise ValueError(f"unknown message {kind[:80]!r}")
    return Message.kinds[kind.decode()].model_validate(msgpack.unpackb(body))


class CommandFields(Model):
    """A command, or a part of one. Python names its fields one way, and a WebSocket client by their aliases.

    Unknown fields are ignored, since clients were written for other hubs.
    """

    model_config = ConfigDict(
        alias_generator=wire_name,
        validate_by_name=True,
        validate_by_alias=False,
        extra="ignore",
    )

    def to_wire(self) -> Json:
        """The fields that differ from their defaults, as a client sends them."""
        return _given_members(self)


def _given_members(model: Model) -> Json:
    members = {}
    for field in wire_fields(type(model)):
        value = getattr(model, field.attribute)
        if Wire.FLAT in field.marks:
            members.update(_given_members(value))
        elif value != field.default:
            members[field.name] = value
    return members


class Command(Message, CommandFields, Generic[ReplyType]):
    """Something that a client asks of a hub. The type parameter is the class of its reply."""

    wire_type: ClassVar[str]
    right: ClassVar[Right]
    reply_event: ClassVar[str]
    is_from_streamhub: ClassVar[bool]

    req_id: Annotated[RequestId, Field(exclude=True)] = None
    """Chosen by a WebSocket client, and repeated in the reply."""
    ack: Annotated[bool, Field(exclude=True)] = False
    """Asks the gateway for a `done` event once the command has succeeded."""

    def __class_getitem__(cls, reply_type: Any) -> Any:
        """pydantic would build a class for each `Command[X]`. That slows imports, and no field needs it."""
        return GenericAlias(cls, reply_type)

    @classmethod
    @cache
    def reply_type(cls) -> type[ReplyType]:
        bases = (base for kind in cls.__mro__ for base in vars(kind).get("__orig_bases__", ()))
        found: type[ReplyType] = next(get_args(base)[0] for base in bases if get_args(base))
        return found

    @classmethod
    def checked(cls, **fields: Any) -> Self:
        """As the constructor, for a script's arguments: one past a field's limits raises FieldError."""
        try:
            return cls(**fields)
        except ValidationError as error:
            raise field_error(error, lead="bad ") from None

    @classmethod
    def parse(cls, members: Mapping[str, Any]) -> Self:
        """Check the JSON that a client sent, in which null means absent. Raises FieldError."""
        given = {name: value for name, value in members.items() if value is not None}
        given["reqId"] = request_id_of(members)
        given.pop("requestId", None)  # Only `for_bus` sets it.
        names = {}
        try:
            for field in wire_fields(cls):
                if Wire.FLAT in field.marks:
                    names = {inner.attribute: inner.name for inner in wire_fields(field.annotation)}
                    typed = _types_of(field.annotation).model_validate(given, by_alias=True, by_name=False)
                    given[field.name] = field.annotation(**typed.model_dump(exclude_unset=True))
            return cls.model_validate(given, by_alias=True, by_name=False, context=_FROM_A_CLIENT)
        except ValidationError as error:
            raise field_error(error, names, f"bad {cls.wire_type}: ") from None

    @classmethod
    def client_fields(cls) -> list[WireField]:
        """Those that a WebSocket client may send, apart from `reqId` and `ack`."""
        fields: list[WireField] = []
        for field in wire_fields(cls):
            if Wire.FLAT in field.marks:
                fields += wire_fields(field.annotation)
            elif field.attribute not in Command.model_fields:
                fields.append(field)
        return fields

    def given(self) -> dict[str, Any]:
        """For a log: the command's own fields that have a value, by their Python names."""
        given = self.model_dump(exclude={"request_id"}, exclude_none=True)
        for field in wire_fields(type(self)):
            if Wire.FLAT in field.marks:
                del given[field.attribute]
                given |= getattr(self, field.attribute).model_dump(exclude_unset=True)
        return given

    def for_bus(self) -> Message:
        """The message for the process that carries it out. It gets a new `request_id`, if it has one."""
        if "request_id" not in type(self).model_fields:
            return self
        return self.model_copy(update={"request_id": uuid.uuid4().hex})


@cache
def _types_of(kind: type[Model]) -> type[CommandFields]:
    """A model with the same fields under their aliases, with their types but none of their limits."""
    fields: dict[str, Any] = {}
    for field in wire_fields(kind):
        annotation = str if get_origin(field.annotation) is Literal else field.annotation
        fields[field.attribute] = (
            annotation,
            Field(... if field.default is NO_DEFAULT else None, alias=field.name),
        )
    return create_model(kind.__name__, __base__=CommandFields, **fields)


RetryId = Annotated[str, Wire.NEVER]
"""The type of `request_id`. A command is sent on the bus until it is answered, and this tells a retry from a
second request."""


def request_id_of(members: Mapping[str, Any]) -> RequestId:
    """The `reqId` to repeat, even if the rest of the command is wrong."""
    found = members.get("reqId")
    return found if isinstance(found, int | float | str) else None


def from_a_client(annotation: Any) -> BeforeValidator:
    """Ends a field's annotation: a type that a WebSocket client's value is first checked and converted by."""
    adapter = TypeAdapter(annotation, config=ConfigDict(defer_build=True))

    def check(value: object, info: ValidationInfo) -> object:
        return adapter.validate_python(value) if info.context == _FROM_A_CLIENT else value

    return BeforeValidator(check)


class EventSchema(NamedTuple):
    kind: type
    is_from_streamhub: bool


COMMANDS: dict[str, type[Command[Any]]] = {}
"""By WebSocket name. It has those of the modules that have been imported."""
EVENTS: dict[str, EventSchema] = {}
"""Likewise, all that a gateway sends: replies, and what nobody asked for."""
EVENT_NAMES: dict[type, str] = {}
"""Of the classes that `event` has declared."""

_CommandClass = TypeVar("_CommandClass", bound=type[Command[Any]])
_EventClass = TypeVar("_EventClass", bound=type)


def command(
    name: str, *, right: Right, reply: str = "done", is_from_streamhub: bool = False
) -> Callable[[_CommandClass], _CommandClass]:
    """Declare a command. `reply` names the event that has its reply. `done` is sent only with `ack`."""

    def declare(kind: _CommandClass) -> _CommandClass:
        kind.wire_type, kind.right, kind.reply_event = name, right, reply
        kind.is_from_streamhub, kind.is_change = is_from_streamhub, right != "watch"
        _register(COMMANDS, name, kind)
        if reply != "done":
            EVENTS.setdefault(reply, EventSchema(kind.reply_type(), is_from_streamhub))
        return kind

    return declare


def event(name: str, *, is_from_streamhub: bool = False) -> Callable[[_EventClass], _EventClass]:
    """Declare an event that a gateway sends of its own accord. One that is only a reply needs no more
    than its command's declaration."""

    def declare(kind: _EventClass) -> _EventClass:
        EVENTS[name], EVENT_NAMES[kind] = EventSchema(kind, is_from_streamhub), name
        return kind

    return declare
