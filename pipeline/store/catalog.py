"""What a generation of a source's rings holds. It is stored beside them, for readers."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import msgpack
import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class StoredSignal:
    """One signal of a CONFIG, and how its stored values become those that readers get."""

    name: str
    stored_type: str
    """One of `store.kernels.cells.TYPES`."""
    cycle_offset_bytes: int
    """Where its values start in one cycle of the data that the writer is given."""
    unit: str = ""
    shape: tuple[int, ...] = ()
    rate_hz: float = 0.0
    is_time: bool = False
    quantised: tuple[int, int, float, float] | None = None
    """The lowest integer, the number of steps, and the values at each end."""
    matrix: str = ""
    """The name of the matrix of which this signal is one channel."""

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of the values that readers get."""
        return np.dtype("f8" if self.quantised else self.stored_type)

    def physical(self, stored: NDArray[Any]) -> NDArray[Any]:
        if self.quantised is None:
            return stored
        lowest, steps, minimum, maximum = self.quantised
        with np.errstate(all="ignore"):  # The range came from the network, and may be anything.
            return minimum + (stored.astype(np.float64) - lowest) / steps * (maximum - minimum)


@dataclass(frozen=True)
class GroupPlan:
    """A signal group: signals that share their times, and are stored together."""

    clock: int
    elements: int
    """Samples in each cycle."""
    by_rows: bool
    """Whether samples come one at a time, so that adjacent signals are best copied together."""
    signals: tuple[StoredSignal, ...]


@dataclass(frozen=True)
class Catalog:
    """A generation's signal groups, and where it comes from. It never changes once it is listed."""

    groups: tuple[GroupPlan, ...]
    config_payload: bytes
    max_chunks: int
    """The most that the rings may ever grow to, which sizes their tables."""
    cause: Literal["outage", "config"] = "outage"
    """Of the gap since the generation before."""
    parent_serial: int = 0
    """In a hold, the serial of the generation whose chunks it shares."""
    hold: str = ""
    held_ns: tuple[int, int] = (0, 0)
    samples_before: tuple[tuple[str, int], ...] = ()
    """How many each signal had in earlier generations, so that a reader can count those that it never saw."""
    held_signals: tuple[str, ...] = ()
    """In a hold that keeps only some of its parent's signals, those. Its groups are then numbered anew."""

    @property
    def needs_compaction(self) -> bool:
        """Whether it is such a hold, and still has other signals too."""
        return bool(self.held_signals) and not self.places.keys() <= set(self.held_signals)

    @property
    def clock_count(self) -> int:
        return 1 + max((group.clock for group in self.groups), default=-1)

    @cached_property
    def places(self) -> dict[str, tuple[int, int]]:
        """Each signal's group and column."""
        return {
            signal.name: (number, column)
            for number, group in enumerate(self.groups)
            for column, signal in enumerate(group.signals)
        }

    @cached_property
    def encoded(self) -> bytes:
        # `astuple` copies each value, and would keep an ingest of many signals from its socket for too long.
        return bytes(msgpack.packb(self, default=_field_values))

    @classmethod
    def decode(cls, encoded: bytes) -> Catalog:
        groups, *rest = msgpack.unpackb(encoded, use_list=False)
        plans = tuple(
            GroupPlan(clock, elements, by_rows, tuple(StoredSignal(*signal) for signal in signals))
            for clock, elements, by_rows, signals in groups
        )
        return cls(plans, *rest)


def _field_values(instance: Any) -> list[Any]:
    return [getattr(instance, name) for name in instance.__dataclass_fields__]
