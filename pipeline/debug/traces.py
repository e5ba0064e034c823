"""The loop's end of tracing: what is sampled when, and the bounded buffer that the samples wait in."""

from __future__ import annotations

import math
import struct
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from pipeline.debug.variables import Variable
from pipeline.errors import PipelineError
from pipeline.producer.signals import STRUCT_CODES

MAX_ELEMENTS = 4000
"""Each is a signal to a hub, which takes 4,096 of them, time signals included."""
MAX_BLOCK_CYCLES = 10_000
MAX_BLOCK_BYTES = 2**20
_ENTRY_BYTES = 256
"""About what Python needs for an entry, beside its values."""
_value_of = attrgetter("value")


class Group:
    """The signals of one decimation. A sample of them is a packed record: the time, scalars, then arrays."""

    def __init__(self, decimation: int, variables: Sequence[Variable]) -> None:
        self.decimation = decimation
        self._scalars = [variable for variable in variables if not variable.shape]
        self._arrays = [variable for variable in variables if variable.shape]
        self.variables = self._scalars + self._arrays
        self._pack = struct.Struct("<Q" + "".join(STRUCT_CODES[v.dtype.str[1:]] for v in self._scalars)).pack
        self.record_bytes = 8 + sum(variable.elements * variable.dtype.itemsize for variable in variables)

    def sample(self, time_ns: int) -> bytes:
        try:
            record = self._pack(time_ns, *map(_value_of, self._scalars))
        # An older numpy only warns of its boolean, and the loop may have made warnings errors.
        except (struct.error, TypeError, OverflowError, DeprecationWarning):
            record = struct.pack("<Q", time_ns) + b"".join(map(_bytes_of, self._scalars))
        for variable in self._arrays:
            record += _bytes_of(variable)
        return record

    def misfit(self) -> str:
        """Why a sample could not be taken."""
        for variable in self.variables:
            try:
                Group(1, [variable]).sample(0)
            except Exception:
                kind = variable.dtype.name
                return f"{variable.name} holds {variable.value!r:.60}, which is no {kind} of its shape"
        return "time_ns is not an integer from 0 to 2**64 - 1"


def _bytes_of(variable: Variable) -> bytes:
    """Takes what numpy's arithmetic gives: its booleans, whole floats, and arrays of one element."""
    given = np.asarray(variable.value).reshape(variable.elements)
    if given.dtype == variable.dtype:
        return given.tobytes()
    if variable.dtype.kind == "f" and given.dtype.kind in "biuf":
        with np.errstate(all="ignore"):  # A loop that diverges is the very one to trace.
            return given.astype(variable.dtype).tobytes()
    elements = map(_int_if_whole, np.asarray(variable.value, object).flat)  # numpy would round and wrap.
    return struct.pack(f"<{variable.elements}{STRUCT_CODES[variable.dtype.str[1:]]}", *elements)


def _int_if_whole(element: object) -> object:
    is_whole = isinstance(element, float | np.floating) and element.is_integer()
    return int(element) if is_whole or isinstance(element, np.bool_) else element  # type: ignore[call-overload]


class TraceSet:
    """What is traced. A UDPS update has a fixed shape, so it spans a block of cycles that suits all."""

    def __init__(self, decimations: Mapping[Variable, int]) -> None:
        self.decimations = dict(decimations)
        members = defaultdict(list)
        for variable, decimation in decimations.items():
            members[decimation].append(variable)
        self.groups = [Group(*item) for item in sorted(members.items())]
        self.block_cycles = math.lcm(*members)
        self.entry_bytes = _ENTRY_BYTES + sum(group.record_bytes for group in self.groups)
        elements = sum(variable.elements for variable in decimations)
        if elements > MAX_ELEMENTS:
            raise PipelineError(f"that would trace {elements} elements, and the limit is {MAX_ELEMENTS}")
        block_bytes = sum(self.block_cycles // g.decimation * g.record_bytes for g in self.groups)
        if len(members) > 1 and (self.block_cycles > MAX_BLOCK_CYCLES or block_bytes > MAX_BLOCK_BYTES):
            raise PipelineError(
                f"the decimations {', '.join(map(str, sorted(members)))} meet only every {self.block_cycles}"
                f" cycles ({block_bytes} bytes), over the limit of {MAX_BLOCK_CYCLES} ({MAX_BLOCK_BYTES}"
                " bytes); choose smaller ones, or multiples of each other"
            )


class Entry(NamedTuple):
    """One cycle's samples, as they wait in the buffer."""

    traces: TraceSet
    cycle: int
    records: list[bytes]
    """One for each group; empty for a group that passes over this cycle."""
    follows_drop: bool


class TraceBuffer:
    """A bounded queue of traced cycles. The loop puts and one other thread takes, and neither ever waits.

    A cycle that finds no room is dropped and counted.
    """

    def __init__(self, capacity_bytes: int) -> None:
        self._capacity_bytes = capacity_bytes
        self._entries: deque[Entry] = deque()
        self._put_bytes = self._taken_bytes = 0
        self._has_dropped = False
        self.drops = 0
        """Cycles whose samples found no room, or did not fit their types."""
        self.misfit = ""
        """The first case of the latter, for each set of traces."""
        self._misfit_in: TraceSet | None = None

    def put(self, traces: TraceSet, cycle: int, time_ns: int) -> None:
        records = []
        try:
            for group in traces.groups:
                records.append(b"" if cycle % group.decimation else group.sample(time_ns))
        except Exception:  # The loop may have stored anything, and being watched must not end it.
            if self._misfit_in is not traces:
                self._misfit_in, self.misfit = traces, group.misfit()
        else:
            if not any(records):
                return
            if self._put_bytes - self._taken_bytes < self._capacity_bytes:
                self._put_bytes += traces.entry_bytes
                self._entries.append(Entry(traces, cycle, records, self._has_dropped))
                self._has_dropped = False
                return
        self.drops += 1
        self._has_dropped = True

    def take(self) -> list[Entry]:
        entries = [self._entries.popleft() for _ in range(len(self._entries))]
        self._taken_bytes += sum(entry.traces.entry_bytes for entry in entries)
        return entries
