"""The queries that run at a gateway, of its live hub or of one of its shots."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pipeline.client.hub import (
    DEFAULT_ENVELOPE_POINTS,
    DEFAULT_MAX_GAPS,
    SHORT_SAMPLES,
    Hub,
    SignalInfo,
    SourceInfo,
    checked_max_gaps,
)
from pipeline.client.keys import MAX_SUFFIXED_CHARACTERS
from pipeline.client.remote import query_json
from pipeline.client.remote.link import Event
from pipeline.client.remote.linked import KEYS_PER_QUERY, batches, checked_points
from pipeline.client.remote.pieces import join_pieces
from pipeline.errors import UnknownSignalError
from pipeline.protocol.ranges import EARLIEST_NS, LATEST_NS, checked_range_ns
from pipeline.protocol.results import Coverage, Measurement, Run, Trace, join_runs

_SURROGATE = re.compile("[\ud800-\udfff]")


class RemoteQueries(Hub):
    _max_points: int
    """Of one reply."""

    @abstractmethod
    def _ask(self, kind: str, /, **fields: Any) -> Event: ...

    @property
    def short_samples(self) -> int:
        return min(SHORT_SAMPLES, self._max_points)

    def sources(self) -> list[SourceInfo]:
        return [query_json.parse_source(each) for each in self._ask("describe", signals=False)["sources"]]

    def signals(self) -> list[SignalInfo]:
        return [query_json.parse_signal(each) for each in self._ask("describe")["signals"]]

    def extent(self, key: str) -> tuple[int, int] | None:
        return _parse_extent(self._ask("getExtent", signals=[checked_key(key)])["signals"][key])

    def runs(self, key: str) -> list[Run]:
        return _parse_runs(self._ask("getExtent", signals=[checked_key(key)], runs=True)["signals"][key])

    def read(self, key: str, start_ns: int = EARLIEST_NS, stop_ns: int = LATEST_NS) -> Trace:
        start_ns, stop_ns = self._asked_range_ns(key, start_ns, stop_ns)
        reply = self._ask("read", signal=checked_key(key), startNs=start_ns, stopNs=stop_ns)
        traces = [self._with_rest(key, reply)]
        if "runs" not in reply:
            return traces[0]
        runs = list(map(query_json.parse_run, reply["runs"]))
        traces += [self.read(key + run.suffix, start_ns, stop_ns) for run in runs[1:]]
        return join_runs(list(zip(runs, traces, strict=True)))

    def envelope(
        self,
        key: str,
        start_ns: int = EARLIEST_NS,
        stop_ns: int = LATEST_NS,
        points: int = DEFAULT_ENVELOPE_POINTS,
    ) -> Trace:
        span = span_json(*self._asked_range_ns(key, start_ns, stop_ns))
        reply = self._ask("read", signal=checked_key(key), n=checked_points(points), **span)
        trace: Trace = reply["traces"][key]
        return trace

    def measure(self, key: str, start_ns: int = EARLIEST_NS, stop_ns: int = LATEST_NS) -> Measurement:
        span = span_json(*self._asked_range_ns(key, start_ns, stop_ns))
        reply = self._ask("measure", signals=[checked_key(key)], **span)
        return query_json.parse_measurement(reply["signals"][key])

    def coverage(
        self,
        key: str,
        start_ns: int = EARLIEST_NS,
        stop_ns: int = LATEST_NS,
        max_gaps: int = DEFAULT_MAX_GAPS,
    ) -> Coverage:
        span = span_json(*self._asked_range_ns(key, start_ns, stop_ns))
        reply = self._ask("getCoverage", signal=checked_key(key), maxGaps=checked_max_gaps(max_gaps), **span)
        return query_json.parse_coverage(reply)

    def extents(self, keys: Sequence[str]) -> dict[str, tuple[int, int] | None]:
        replies = (self._ask("getExtent", signals=each, skipUnknown=True) for each in batches(sendable(keys)))
        return {key: _parse_extent(found) for reply in replies for key, found in reply["signals"].items()}

    def runs_of(self, keys: Sequence[str]) -> dict[str, list[Run]]:
        replies = (
            self._ask("getExtent", signals=each, skipUnknown=True, runs=True)
            for each in batches(sendable(keys))
        )
        return {key: _parse_runs(found) for reply in replies for key, found in reply["signals"].items()}

    def envelopes(self, keys: Sequence[str], start_ns: int, stop_ns: int, points: int) -> dict[str, Trace]:
        points, span, traces = checked_points(points), span_json(start_ns, stop_ns), dict[str, Trace]()
        for batch in batches(sendable(keys), max(min(self._max_points // points, KEYS_PER_QUERY), 1)):
            traces |= self._ask("getEnvelopes", signals=batch, n=points, **span)["traces"]
        return traces

    def read_each(self, keys: Sequence[str], start_ns: int, stop_ns: int) -> dict[str, Trace]:
        """Short signals come many to a round trip, as envelopes that have left nothing out."""
        whole = [key for key in keys if "[" not in key]  # An element's envelope would read all its samples.
        short = self.envelopes(whole, start_ns, stop_ns, self.short_samples)
        traces, examples = dict[str, Trace](), dict[object, Trace]()
        for key in keys:
            if (found := short.get(key)) is None or found.resolution_ns or found.seams or not len(found):
                traces[key] = self.read(key, start_ns, stop_ns)
                continue
            # Only a read says what has expired before the oldest summary. One serves all with these times.
            times = key.partition(":")[0], found.time_ns.tobytes(), found.gaps
            if times not in examples:
                examples[times] = self.read(key, start_ns, stop_ns)
            is_same = len(examples[times]) == len(found)
            traces[key] = replace(found, gaps=examples[times].gaps) if is_same else found
        return traces

    def _with_rest(self, key: str, reply: Event) -> Trace:
        pieces = list(reply["traces"].values())
        while "rest" in reply:
            reply = self._ask("read", **{"signal": key} | reply["rest"])
            pieces += reply["traces"].values()
        return join_pieces(pieces)


def span_json(start_ns: int, stop_ns: int) -> Event:
    return dict(zip(("startNs", "stopNs"), checked_range_ns(start_ns, stop_ns), strict=True))


def _parse_extent(found: Event | None) -> tuple[int, int] | None:
    return (found["startNs"], found["stopNs"]) if found else None


def _parse_runs(found: Event | None) -> list[Run]:
    return list(map(query_json.parse_run, found.get("runs", [found]))) if found else []


def sendable(keys: Sequence[str]) -> list[str]:
    """The others name nothing."""
    return [
        key
        for key in dict.fromkeys(keys)
        if len(key) <= MAX_SUFFIXED_CHARACTERS and not _SURROGATE.search(key)
    ]


def checked_key(key: str) -> str:
    if not sendable([key]):
        raise UnknownSignalError(f"there is no signal {key[:80]!r}...")
    return key
