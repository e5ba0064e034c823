"""Reads a capture from the store into the version 2 frame. It blocks, so it runs off the event loop."""

from __future__ import annotations

import time
from contextlib import suppress

from pipeline.client.keys import SignalKey
from pipeline.client.local import LocalHub
from pipeline.client.trigger import stream_of
from pipeline.errors import UnknownSignalError
from pipeline.gateway.outbox import Message
from pipeline.protocol.triggers import CaptureInfo
from pipeline.store.query.signal_reader import SignalReader
from pipeline.wire.frames import encode_capture_head, encode_signal

SIGNAL_POINTS = 20_000
"""StreamHub's limit."""
FRAME_POINTS = 8_000_000
"""128 MB. Beyond 400 signals each gets fewer points, or 4,096 of them would make a frame of 1.3 GB."""
PIECE_BYTES = 128 * 1024


def encode_capture(hub: LocalHub, capture: CaptureInfo) -> Message | None:
    """None if no signal has a sample in it."""
    histories: dict[str, SignalReader] = {}
    current: set[str] = set()
    for source_id in capture.source_ids:
        with suppress(UnknownSignalError):  # It has just been removed.
            store, stream = hub.store(source_id), stream_of(capture, source_id)
            names = [signal.name for signal in store.signals()]
            current.update(f"{source_id}:{name}" for name in names)
            # A CONFIG may have dropped a signal since the capture began.
            for name in dict.fromkeys([*names, *store.element_counts()]):
                histories[f"{source_id}:{name}"] = hub.signal_reader_of(
                    SignalKey(source_id, name, None, stream)
                )
    points = min(max(FRAME_POINTS // max(len(histories), 1), 2), SIGNAL_POINTS)
    pieces, piece = list[bytes](), bytearray()
    signal_count = point_count = 0
    for key, history in histories.items():
        trace = history.envelope(capture.start_ns, capture.stop_ns, points)
        if len(trace) or key in current:
            piece += encode_signal(key, trace.time_ns, trace.values)
            signal_count += 1
            point_count += len(trace)
        if len(piece) >= PIECE_BYTES:
            pieces.append(bytes(piece))
            piece.clear()
            time.sleep(0)  # Offers the GIL to the event loop.
    if not point_count:
        return None
    head = encode_capture_head(capture.time_ns, capture.pre_ns, capture.post_ns, signal_count)
    return Message([head, *pieces, bytes(piece)], is_text=False)
