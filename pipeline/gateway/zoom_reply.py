"""The JSON of a reply to `zoom`, made in slices, since the encoder holds the GIL while it runs."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from pipeline.gateway.events import RequestId
from pipeline.gateway.outbox import Message
from pipeline.protocol.results import Gap, Trace
from pipeline.wire.frames import unix_seconds

SLICE_ITEMS = 4096
"""About 0.2 ms of encoding, for numbers."""
PIECE_BYTES = 128 * 1024


class Zoomed(NamedTuple):
    key: str
    trace: Trace
    invalid_count: int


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
