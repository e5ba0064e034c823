"""Reads the binary frame of traces, whose layout and encoder are in protocol/trace_layout.py."""

from __future__ import annotations

import struct
from dataclasses import replace
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from pipeline.protocol.results import Gap, Seam, Trace
from pipeline.protocol.trace_layout import ALIGNMENT_BYTES, FLOAT64, FRAME_START, INT64, TRACES_VERSION
from pipeline.wire.frames import FrameError


def decode_traces(frame: bytes) -> dict[str, Any]:
    """The header, with `traces` as a Trace for each key. The arrays are copies."""
    at = FRAME_START.size

    def take(dtype: np.dtype[Any], count: int) -> NDArray[Any]:
        nonlocal at
        if count < 0 or dtype.kind not in "iuf":
            raise ValueError(f"{count} values of {dtype}")
        array = np.frombuffer(frame, dtype.newbyteorder("<"), count, at)
        at += array.nbytes + -array.nbytes % ALIGNMENT_BYTES
        return array.astype(dtype)

    try:
        version, header_bytes = FRAME_START.unpack_from(frame)
        if version != TRACES_VERSION:
            raise ValueError(f"version {version}")
        header: dict[str, Any] = orjson.loads(frame[at : at + header_bytes])
        at += header_bytes
        traces = {}
        for entry in header["traces"]:
            time_ns, values = take(INT64, entry["count"]), take(np.dtype(entry["dtype"]), entry["count"])
            rows = take(INT64, 4 * entry["gapCount"]).reshape(-1, 4).tolist()
            gaps = tuple(Gap(start, stop, entry["causes"][cause], lost) for start, stop, cause, lost in rows)
            invalid_ns = take(INT64, 2 * entry["invalidSpanCount"]).reshape(-1, 2)
            seams = tuple(Seam(*each) for each in entry.get("seams", ()))
            traces[entry["key"]] = Trace(time_ns, values, gaps, entry["resolutionNs"], invalid_ns, seams)
        for entry in header["traces"]:
            if entry.get("hasRemainders"):
                exact = traces[entry["key"]].values.astype(np.longdouble) + take(FLOAT64, entry["count"])
                traces[entry["key"]] = replace(traces[entry["key"]], values=exact)
        if at != len(frame):
            raise ValueError(f"{len(frame)} bytes where its header gives {at}")
    except (struct.error, ValueError, LookupError, TypeError) as error:
        raise FrameError(f"not a frame of traces: {error}") from None
    return {**header, "traces": traces}
