"""Structures that Python fills in and kernels work on.

A subclass of Record is a numpy record type, with one field for each annotation. Kernels pass a
record as one pointer, where a tuple of arrays would be copied on each call.
"""

from __future__ import annotations

import typing
from operator import itemgetter
from typing import Any, ClassVar, Generic, TypeVar, cast

import numpy as np
from numba import from_dtype, types
from numba.extending import typeof_impl
from numpy.typing import NDArray

Item = TypeVar("Item")
AnyRecord = TypeVar("AnyRecord", bound="Record")

Bytes = NDArray[np.uint8]
Int64s = NDArray[np.int64]

SPAN_ITEMS: dict[str, np.dtype[Any]] = {}
"""The item type of each kind of span, by the name of the span's first field."""


class Span(Generic[Item]):
    """A field that points at an array. Kernels open it with `items`; Python sets it with `point`."""


def _field_dtype(annotation: Any) -> np.dtype[Any]:
    if typing.get_origin(annotation) is Span:
        (item,) = typing.get_args(annotation)
        # numba tells record types apart by their field names alone.
        name = f"{item.__name__}_address"
        SPAN_ITEMS[name] = _field_dtype(item)
        return np.dtype([(name, np.int64), ("length", np.int64)])
    return annotation.dtype if isinstance(annotation, _RecordClass) else np.dtype(annotation)


def _field_property(name: str) -> property:
    return property(itemgetter(name), lambda record, value: record.__setitem__(name, value))


class _RecordClass(type):
    dtype: np.dtype[Any]


class Record(metaclass=_RecordClass):
    """A C structure, declared by annotations. Make one with `new` or `zeros`, never by calling the class."""

    dtype: ClassVar[np.dtype[Any]]

    def __init_subclass__(cls) -> None:
        hints = typing.get_type_hints(cls)
        del hints["dtype"]
        assert not hints.keys() & dir(np.void), "numpy's own attribute would hide this field"
        fields = np.dtype([(name, _field_dtype(hint)) for name, hint in hints.items()], align=True)
        # numpy's own `record` finds a field in Python, after a failed look-up, which is far slower.
        scalar = type(
            cls.__name__, (np.void,), {name: _field_property(name) for name in hints} | {"__slots__": ()}
        )
        # Made once: numba recognises a dtype quickly only if it is the very same object.
        cls.dtype = np.dtype((scalar, fields))

    if typing.TYPE_CHECKING:

        def item(self) -> tuple[Any, ...]:
            """Its fields as Python's own values."""


@typeof_impl.register(_RecordClass)  # type: ignore[untyped-decorator]
def _type_of_record_class(value: _RecordClass, _: object) -> Any:
    return types.DType(from_dtype(value.dtype))


def zeros(kind: type[Record], count: int) -> NDArray[Any]:
    return np.zeros(count, kind.dtype)


def new(kind: type[AnyRecord], /, **fields: Any) -> AnyRecord:
    """A record that is zero but for `fields`."""
    array = zeros(kind, 1)
    for name, value in fields.items():
        array[name] = value
    return cast(AnyRecord, array[0])


def address(record: Record) -> int:
    return int(np.frombuffer(cast(Any, record), np.uint8).ctypes.data)


def point(array: NDArray[Any]) -> Any:
    """The value for a Span field. The caller keeps `array` alive for as long as the span is used."""
    assert array.flags.c_contiguous
    return array.ctypes.data, len(array)


class Spans:
    """Keeps alive the arrays that the Span fields of some records point at."""

    def __init__(self) -> None:
        self._arrays: dict[tuple[object, str], NDArray[Any]] = {}

    def attach(self, record: Any, field: str, array: NDArray[Any]) -> NDArray[Any]:
        """Point a field at an array, in place of any other. No two of the records may be of one type."""
        record[field] = point(array)
        self._arrays[record.dtype, field] = array
        return array
