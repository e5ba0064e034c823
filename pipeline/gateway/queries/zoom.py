"""Answers `zoom` and `/api/zoom`, from the rings, the history or a shot.

The reply is JSON and may be large. It is written in slices, since the encoder holds the GIL while it runs.
"""

from __future__ import annotations

import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from pipeline.client.queries import find_signals
from pipeline.gateway.outbox import Message
from pipeline.gateway.queries.disk_load import weigh
from pipeline.gateway.queries.keys import keys_of
from pipeline.gateway.queries.runner import SMALL_POINTS, Plan, Queries, points_of
from pipeline.gateway.queries.subjects import Subject
from pipeline.protocol.queries import DEFAULT_ENVELOPE_POINTS, Zoom
from pipeline.protocol.ranges import range_of_seconds
from pipeline.protocol.results import Gap, Trace
from pipeline.protocol.schema import RequestId
from pipeline.store.query.signal_reader import SignalReader
from pipeline.wire.frames import unix_seconds

SLICE_ITEMS = 4096
"""About 0.2 ms of encoding, for numbers."""
PIECE_BYTES = 128 * 1024


class Zoomed(NamedTuple):
    """One signal's part of the reply."""

    key: str
    trace: Trace
    invalid_count: int


@asynccontextmanager
async def zoom_reply(queries: Queries, request: Zoom) -> AsyncIterator[Message]:
    """The reply counts against the budget until the block ends, so send it inside."""
    subject = await queries.subjects.find(request.shot)
    with queries.budget.share() as hold:
        zoom = _Zoom(queries, subject, request, hold)
        keys = await subject.run(queries.small_threads, partial(keys_of, subject.hub, request.signals))
        yield await queries.carry_out(subject, queries.threads_for(0, len(keys)), partial(zoom.plan, keys))


class _Zoom:
    """One request. `hold` raises its share of the budget."""

    def __init__(
        self, queries: Queries, subject: Subject, request: Zoom, hold: Callable[[int], None]
    ) -> None:
        self._subject, self._request_id, self._hold = subject, request.req_id, hold
        self._max_points = queries.budget.max_zoom_points
        self._range_ns = range_of_seconds(request.t0, request.t1)
        if request.n is None:
            self._points = min(DEFAULT_ENVELOPE_POINTS, queries.hub.state.max_points)
        else:  # 0 stands for every sample, and 2 is a minimum and a maximum.
            self._points = 0 if request.n <= 0 else max(int(request.n), 2)

    def plan(self, keys: list[str]) -> Plan[Message]:
        """Find the signals, and refuse before reading if they are too much."""
        found, unknown = find_signals(self._subject.hub, keys)
        readers = {key: reader.flattened() for key, reader in found.items()}
        is_large = self._expected_points(readers) > SMALL_POINTS
        load = weigh(readers, *self._range_ns, min(self._points, self._max_points))
        encode = partial(encode_zoom, self._request_id, self._read(readers, load.points), unknown)
        return Plan(load.is_heavy or is_large, encode)

    def _expected_points(self, readers: dict[str, SignalReader]) -> int:
        most = self._points * len(readers)
        if 0 < most <= min(SMALL_POINTS, self._max_points):
            return most
        expected = 0
        for reader in readers.values():
            count = reader.count(*self._range_ns)
            expected += min(count, self._points or count)
            self._hold(expected)
        return expected

    def _read(self, readers: dict[str, SignalReader], points: dict[str, int]) -> Iterator[Zoomed]:
        total = 0
        for key, reader in readers.items():
            trace = (
                reader.envelope(*self._range_ns, points[key]) if points[key] else reader.read(*self._range_ns)
            )
            # The plan saw neither the samples that have arrived since, nor those left only as summaries.
            total += points_of(trace)
            self._hold(total)
            yield Zoomed(key, trace, _invalid_count(reader, trace, *self._range_ns))


def _invalid_count(reader: SignalReader, trace: Trace, start_ns: int, stop_ns: int) -> int:
    if not len(trace.invalid_ns):
        return len(trace) - int(np.count_nonzero(np.isfinite(trace.values)))
    # An envelope leaves them out. Its last span bounds the count, since more may have arrived by now.
    return reader.measure(start_ns, min(stop_ns, int(trace.invalid_ns[-1, 1]))).invalid


def encode_zoom(request_id: RequestId, traces: Iterable[Zoomed], unknown: Mapping[str, str]) -> Message:
    """Takes one trace at a time, so that only one is in memory beside the text."""
    pieces = []
    piece = bytearray()
    for text in _reply(request_id, traces, unknown):
        piece += text
        if len(piece) >= PIECE_BYTES:
            pieces.append(bytes(piece))
            piece.clear()
            time.sleep(0)  # Offers the GIL to the event loop.
    return Message([*pieces, bytes(piece)], is_text=True)


def _reply(request_id: RequestId, traces: Iterable[Zoomed], unknown: Mapping[str, str]) -> Iterator[bytes]:
    yield b'{"type":"zoom","reqId":%b,"signals":{' % orjson.dumps(request_id)
    for index, (key, trace, invalid_count) in enumerate(traces):
        yield b'%b%b:{"t":' % (b"," if index else b"", orjson.dumps(key))
        yield from _array(trace.time_ns, unix_seconds)
        yield b',"v":'
        yield from _array(trace.values, _exact)
        yield b',"gaps":'
        yield from _array(trace.gaps, _gaps)
        yield b',"invalid":'
        yield from _array(trace.invalid_ns, unix_seconds)
        yield b',"invalidCount":%d' % invalid_count
        yield b',"resolution":%b}' % orjson.dumps(int(trace.resolution_ns) / 1e9)
    yield b'},"unknown":%b}' % orjson.dumps(unknown) if unknown else b"}}"


def _array(items: Sequence[Any] | NDArray[Any], convert: Callable[[Any], Any]) -> Iterator[bytes]:
    yield b"["
    for start in range(0, len(items), SLICE_ITEMS):
        converted = convert(items[start : start + SLICE_ITEMS])
        if isinstance(converted, np.ndarray):
            converted = np.ascontiguousarray(converted)
        if start:
            yield b","
        yield orjson.dumps(converted, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
    yield b"]"


def _exact(values: NDArray[Any]) -> NDArray[Any]:
    """The shortest digits of a float32 would read back, as float64, as another number."""
    if values.dtype.kind != "f":
        return values
    with np.errstate(invalid="ignore"):  # Widening a signalling NaN raises the flag.
        return values.astype(np.float64, copy=False)


def _gaps(gaps: Sequence[Gap]) -> list[dict[str, Any]]:
    ends_s = unix_seconds(np.array([(gap.start_ns, gap.stop_ns) for gap in gaps], np.int64)).tolist()
    return [
        {"t0": start_s, "t1": stop_s, "cause": gap.cause, "lost": gap.lost_updates}
        for gap, (start_s, stop_s) in zip(gaps, ends_s, strict=True)
    ]
