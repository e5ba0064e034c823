"""Where queries are carried out: DirectHub, and a handler for each Query of protocol/queries.py.

A handler reads the rings or the files directly. It runs in a script's own process for a local hub or an
opened folder, and in one of a gateway's threads for a remote client, so all get the same answer.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from pipeline.client.hub import SHORT_SAMPLES, Hub
from pipeline.client.keys import SignalKey, resolve_key, resolve_known
from pipeline.errors import UnknownSignalError
from pipeline.protocol import queries
from pipeline.protocol.queries import DEFAULT_ENVELOPE_POINTS
from pipeline.protocol.ranges import EARLIEST_NS, LATEST_NS
from pipeline.protocol.results import Coverage, Run, Trace, extent_of_runs
from pipeline.protocol.schema import Command
from pipeline.store.query.signal_reader import SignalReader
from pipeline.store.query.span_finder import SharedSpans

MAX_UNKNOWN_KEYS = 16
"""Each costs a search for the nearest name."""


class DirectHub(Hub):
    """What LocalHub and ArchiveHub share. Each says which signals it has, and gives a reader for one.

    Traces and extents, which a viewer asks for in every frame, are read without making a command of them.
    """

    @abstractmethod
    def _labels(self) -> dict[str, str]:
        """By source id."""

    @abstractmethod
    def _element_counts(self, source_id: str) -> Mapping[str, int]:
        """By the name of each signal that the source has."""

    @abstractmethod
    def signal_reader_of(self, key: SignalKey, shared: SharedSpans | None = None) -> SignalReader: ...

    def resolve(self, key: str) -> SignalKey:
        """Raises UnknownSignalError, with the nearest name, unless the key names exactly one signal."""
        return resolve_key(key, self._labels(), self._element_counts)

    def signal_reader(self, key: str) -> SignalReader:
        return self.signal_reader_of(self.resolve(key))

    def signal_readers(self, keys: Sequence[str]) -> dict[str, SignalReader]:
        """Of the keys that name a signal, for one round of queries on this thread."""
        readers, shared = {}, SharedSpans()
        for key, found in resolve_known(keys, self._labels(), self._element_counts).items():
            with suppress(UnknownSignalError):  # Its source has been removed meanwhile.
                readers[key] = self.signal_reader_of(found, shared)
        return readers

    def _ask(self, command: Command[Any]) -> Any:
        handler = QUERY_HANDLERS.get(type(command))
        return handler(self, command) if handler else super()._ask(command)

    @property
    def short_samples(self) -> int:
        return SHORT_SAMPLES

    def extent(self, key: str) -> tuple[int, int] | None:
        return self.signal_reader(key).extent()

    def runs(self, key: str) -> list[Run]:
        return self.signal_reader(key).runs()

    def read(self, key: str, start_ns: int = EARLIEST_NS, stop_ns: int = LATEST_NS) -> Trace:
        return self.signal_reader(key).read(*self._asked_range_ns(key, start_ns, stop_ns))

    def _read_counted(self, key: str, start_ns: int, stop_ns: int, count: int, *, from_end: bool) -> Trace:
        reader = self.signal_reader(key)
        return reader.last(start_ns, stop_ns, count) if from_end else reader.first(start_ns, stop_ns, count)

    def envelope(
        self,
        key: str,
        start_ns: int = EARLIEST_NS,
        stop_ns: int = LATEST_NS,
        points: int = DEFAULT_ENVELOPE_POINTS,
    ) -> Trace:
        return self.signal_reader(key).envelope(*self._asked_range_ns(key, start_ns, stop_ns), points)

    def extents(self, keys: Sequence[str]) -> dict[str, tuple[int, int] | None]:
        return {key: reader.extent() for key, reader in self.signal_readers(keys).items()}

    def runs_of(self, keys: Sequence[str]) -> dict[str, list[Run]]:
        return {key: reader.runs() for key, reader in self.signal_readers(keys).items()}

    def envelopes(self, keys: Sequence[str], start_ns: int, stop_ns: int, points: int) -> dict[str, Trace]:
        return self._ask_each(keys, start_ns, stop_ns, lambda each: each.envelope(start_ns, stop_ns, points))

    def read_each(self, keys: Sequence[str], start_ns: int, stop_ns: int) -> dict[str, Trace]:
        return self._ask_each(keys, start_ns, stop_ns, lambda each: each.read(start_ns, stop_ns))

    def _ask_each(
        self, keys: Sequence[str], start_ns: int, stop_ns: int, ask: Callable[[SignalReader], Trace]
    ) -> dict[str, Trace]:
        return {key: ask(reader) for key, reader in self.signal_readers(keys).items()}


# The handlers

_Query = TypeVar("_Query", bound=queries.Query[Any])
_Handler = Callable[[DirectHub, _Query], Any]

QUERY_HANDLERS: dict[type, _Handler[Any]] = {}


def _carries_out(kind: type[_Query]) -> Callable[[_Handler[_Query]], _Handler[_Query]]:
    return lambda handler: QUERY_HANDLERS.setdefault(kind, handler)


@_carries_out(queries.GetExtent)
def _get_extent(hub: DirectHub, query: queries.GetExtent) -> queries.Extents:
    def extent(reader: SignalReader) -> queries.Extent | None:
        runs = reader.runs()
        ends_ns = extent_of_runs(runs)
        return queries.Extent(*ends_ns, runs if query.runs else None) if ends_ns else None

    found = Found(hub.signal_readers(query.keys), {}) if query.skip_unknown else find_signals(hub, query.keys)
    return queries.Extents({key: extent(reader) for key, reader in found.readers.items()}, found.unknown)


@_carries_out(queries.Measure)
def _measure(hub: DirectHub, query: queries.Measure) -> queries.Measurements:
    readers, unknown = find_signals(hub, query.keys)
    measured = {key: reader.measure(*query.range_ns) for key, reader in readers.items()}
    return queries.Measurements(measured, unknown)


@_carries_out(queries.GetCoverage)
def _get_coverage(hub: DirectHub, query: queries.GetCoverage) -> Coverage:
    return hub.signal_reader(query.signal).coverage(*query.range_ns, query.max_gaps)


class Found(NamedTuple):
    """The signals that a query's keys name, and the reason for each key that names none."""

    readers: dict[str, SignalReader]
    unknown: dict[str, str]


def find_signals(hub: DirectHub, keys: list[str], *, may_find_none: bool = False) -> Found:
    """One stale key in a saved layout should not blank the other traces, so a few may be unknown."""
    found = Found({}, {})
    for key in dict.fromkeys(keys):
        try:
            found.readers[key] = hub.signal_reader(key)
        except UnknownSignalError as error:
            found.unknown[key] = str(error)
            if len(found.unknown) > MAX_UNKNOWN_KEYS:
                raise UnknownSignalError(f"over {MAX_UNKNOWN_KEYS} keys are unknown: {error}") from None
    if found.unknown and not found.readers and not may_find_none:
        raise UnknownSignalError(next(iter(found.unknown.values())))
    return found
