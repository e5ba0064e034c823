"""How values are written in the JSON of the WebSocket protocol, and read back.

A model, a dataclass or a named tuple becomes an object with a member for each field, in the same order.
`start_ns` is spelt `startNs`, and `window_s` is spelt `windowSec`. So a new class needs nothing from here.
A numpy array becomes a list, and is read back in the type that its field is annotated with.

Much of the protocol is StreamHub's and departs from that rule. A field says so in its annotation, with
`Spelt` or `Wire`. A class that departs further has a `to_wire` method and a `from_wire` class method.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping
from enum import Enum, auto
from functools import cache, partial
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import BaseModel

Json = dict[str, Any]
T = TypeVar("T")

NO_DEFAULT = dataclasses.MISSING


class Spelt(NamedTuple):
    """In a field's annotation: its name in JSON. A command's field has a pydantic alias instead."""

    json_name: str


class Wire(Enum):
    """In a field's annotation: how it is written."""

    OPTIONAL = auto()
    """It is left out while it has its default value."""
    FLAT = auto()
    """Its own fields are written in its place."""
    LAST = auto()
    """It comes after the other fields."""
    NEVER = auto()
    """It is not written or read."""
    NON_FINITE = auto()
    """It is a float that may be infinite. See `number_to_wire`."""


class WireField(NamedTuple):
    """One field of a class, as the protocol has it."""

    attribute: str
    name: str
    annotation: Any
    default: Any
    marks: frozenset[Wire]


def wire_name(attribute: str) -> str:
    first, *others = attribute.split("_")
    if others[-1:] == ["s"]:
        others[-1] = "sec"
    return first + "".join(word.capitalize() for word in others)


def is_object(kind: Any) -> bool:
    """Whether this is a class whose values are written as JSON objects."""
    if not isinstance(kind, type):
        return False
    return issubclass(kind, BaseModel) or dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")


@cache
def wire_fields(kind: Any) -> tuple[WireField, ...]:
    """The fields of a class, in the order in which they are written."""
    found = []
    for attribute, annotation, default, notes in _declared_fields(kind):
        # A source's `Setting` has a `json_name` too, which may be empty.
        names = (note.json_name for note in notes if getattr(note, "json_name", ""))
        name = next(names, wire_name(attribute))
        marks = frozenset(note for note in notes if isinstance(note, Wire))
        if Wire.NEVER not in marks:
            found.append(WireField(attribute, name, annotation, default, marks))
    return tuple(sorted(found, key=lambda field: Wire.LAST in field.marks))


def _declared_fields(kind: Any) -> list[tuple[str, Any, Any, list[Any]]]:
    """The name, type, default and annotations of each."""
    if issubclass(kind, BaseModel):
        return [
            (
                name,
                field.annotation,
                NO_DEFAULT if field.is_required() else field.get_default(call_default_factory=True),
                [*field.metadata, Spelt(field.alias or wire_name(name))],
            )
            for name, field in kind.model_fields.items()
        ]
    if dataclasses.is_dataclass(kind):
        defaults = {field.name: field.default for field in dataclasses.fields(kind)}
    else:
        defaults = {name: kind._field_defaults.get(name, NO_DEFAULT) for name in kind._fields}
    hints = get_type_hints(kind, include_extras=True)
    declared = []
    for name, default in defaults.items():
        annotation, *notes = get_args(hints[name]) if get_origin(hints[name]) is Annotated else [hints[name]]
        declared.append((name, annotation, default, notes))
    return declared


# Writing


def dumps(value: object) -> bytes:
    """JSON text. orjson walks the value, and asks `to_wire` about each object that it meets."""
    return orjson.dumps(value, default=_replacement, option=orjson.OPT_PASSTHROUGH_DATACLASS)


def _replacement(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return _array_to_wire(value)
    return value.name if isinstance(value, np.dtype) else to_wire(value)


def _array_to_wire(array: NDArray[Any]) -> Any:
    """Nested lists, with each element as `number_to_wire` has it. orjson itself writes NaN as null."""
    elements = array.astype(object)
    elements[np.isposinf(array)] = number_to_wire(math.inf)
    elements[np.isneginf(array)] = number_to_wire(-math.inf)
    return elements.tolist()


def to_wire(value: Any) -> Json:
    """The members of a value's JSON object. Objects within them are left for `dumps`."""
    own = getattr(value, "to_wire", None)
    return own() if own else write_fields(value)


def write_fields(value: Any) -> Json:
    """As `to_wire`, but by the annotations alone. A class's own `to_wire` starts from this."""
    kind: Any = type(value)
    members = {}
    for attribute, name, _, default, marks in wire_fields(kind):
        member = getattr(value, attribute)
        if not marks:
            members[name] = member
        elif Wire.FLAT in marks:
            members.update(to_wire(member))
        elif Wire.NON_FINITE in marks:
            members[name] = number_to_wire(member)
        elif Wire.OPTIONAL not in marks or member != default:
            members[name] = member
    return members


def number_to_wire(number: float) -> float | str | None:
    """JSON has neither NaN nor an infinity."""
    if math.isinf(number):
        return "Infinity" if number > 0 else "-Infinity"
    return None if math.isnan(number) else number


# Reading


def from_wire(kind: type[T], members: Mapping[str, Any]) -> T:
    """A reply or an event, from its JSON. Unknown members are ignored. Commands have `Command.parse`."""
    own = getattr(kind, "from_wire", None)
    return own(members) if own else kind(**read_fields(kind, members))


def read_fields(kind: Any, members: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that make a value of this class. What is absent or null is left to its default."""
    arguments = {}
    for field, read in _field_readers(kind):
        member = members if field.marks and Wire.FLAT in field.marks else members.get(field.name)
        if member is not None or (field.default is NO_DEFAULT and field.name in members):
            arguments[field.attribute] = read(member) if read else member
    return arguments


_Reader = Callable[[Any], Any]


@cache
def _field_readers(kind: Any) -> list[tuple[WireField, _Reader | None]]:
    return [(field, _reader(field.annotation)) for field in wire_fields(kind)]


def _reader(annotation: Any) -> _Reader | None:
    """What turns parsed JSON into a value of this type. None if it is one already."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if annotation is float:
        return _read_number
    if origin is np.dtype:
        return np.dtype
    if origin is np.ndarray:
        return partial(np.array, dtype=get_args(parts[1])[0])
    if origin is Annotated:
        return _reader(parts[0])
    if origin is None:
        return partial(_read_object, annotation) if is_object(annotation) else None
    if origin in (Union, UnionType):
        kinds = [part for part in parts if part is not NoneType]
        read = _reader(kinds[0]) if len(kinds) == 1 else None
        return read and partial(_read_optional, read)
    if origin is dict:
        read = _reader(parts[1])
        return read and partial(_read_dict, read)
    if origin in (tuple, list):
        read = _reader(parts[0])
        return (lambda items: origin(map(read, items))) if read else origin
    return None


def _read_number(member: float | str | None) -> float:
    if member is None:
        return math.nan
    return float(member) if isinstance(member, str) else member


def _read_object(kind: type, member: Any) -> Any:
    """A Trace comes out of its binary frame ready made."""
    return member if isinstance(member, kind) else from_wire(kind, member)


def _read_optional(read: _Reader, member: Any) -> Any:
    return None if member is None else read(member)


def _read_dict(read: _Reader, members: Json) -> dict[str, Any]:
    return {key: read(member) for key, member in members.items()}
