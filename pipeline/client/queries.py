"""Where queries are carried out: a handler for each Query of protocol/queries.py.

A handler reads the rings or the files directly. It runs in a script's own process for a local hub or an
opened folder, and in one of a gateway's threads for a remote client, so all get the same answer.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from pipeline.client.direct import DirectHub
from pipeline.errors import UnknownSignalError
from pipeline.protocol import queries
from pipeline.protocol.results import Coverage, extent_of_runs
from pipeline.store.query.signal_reader import SignalReader

MAX_UNKNOWN_KEYS = 16
"""Each costs a search for the nearest name."""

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
    return queries.Measurements(
        {key: each.measure(*query.range_ns) for key, each in readers.items()}, unknown
    )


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
