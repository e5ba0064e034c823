"""The version 3 frame: a JSON header, then traces with their own types and exact times.

Every array starts at a multiple of 8 bytes, so that a browser can view it in place.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from pipeline.protocol.results import Gap, Seam, Trace
from pipeline.wire.frames import FrameError

TRACES_VERSION = 3
_START = struct.Struct("<B3xI")
_INT64, _FLOAT64 = np.dtype("<i8"), np.dtype("<f8")
_ALIGNMENT_BYTES = 8


def encode_traces(header: Mapping[str, Any], traces: Mapping[str, Trace]) -> list[bytes]:
    """The frame, in pieces."""
    entries, pieces, remainders = [], list[bytes](), list[bytes]()
    for key, trace in traces.items():
        causes = sorted({gap.cause for gap in trace.gaps})
        gaps = [(g.start_ns, g.stop_ns, causes.index(g.cause), g.lost_updates) for g in trace.gaps]
        narrow, is_wide = trace.values, trace.values.dtype.itemsize > _FLOAT64.itemsize
        if is_wide:  # A long double differs between machines, and a browser has none.
            narrow = trace.values.astype(_FLOAT64)
            with np.errstate(invalid="ignore"):
                remainders.append(np.nan_to_num((trace.values - narrow).astype(_FLOAT64)).tobytes())
        entries.append(
            {
                "key": key,
                "dtype": narrow.dtype.name,
                "count": len(trace),
                "gapCount": len(gaps),
                "causes": causes,
                "invalidSpanCount": len(trace.invalid_ns),
                "resolutionNs": int(trace.resolution_ns),
                **({"seams": [list(seam) for seam in trace.seams]} if trace.seams else {}),
                **({"hasRemainders": True} if is_wide else {}),
            }
        )
        values = np.asarray(narrow, narrow.dtype.newbyteorder("<")).tobytes()
        times, *spans = (
            np.asarray(each, _INT64).tobytes() for each in (trace.time_ns, gaps, trace.invalid_ns)
        )
        pieces += times, values, b"".join([bytes(-len(values) % _ALIGNMENT_BYTES), *spans])
    text = orjson.dumps({**header, "traces": entries})
    text += b" " * (-len(text) % _ALIGNMENT_BYTES)
    return [_START.pack(TRACES_VERSION, len(text)) + text, *filter(None, pieces + remainders)]


def decode_traces(frame: bytes) -> dict[str, Any]:
    """The header, with `traces` as a Trace for each key. The arrays are copies."""
    at = _START.size

    def take(dtype: np.dtype[Any], count: int) -> NDArray[Any]:
        nonlocal at
        if count < 0 or dtype.kind not in "iuf":
            raise ValueError(f"{count} values of {dtype}")
        array = np.frombuffer(frame, dtype.newbyteorder("<"), count, at)
        at += array.nbytes + -array.nbytes % _ALIGNMENT_BYTES
        return array.astype(dtype)

    try:
        version, header_bytes = _START.unpack_from(frame)
        if version != TRACES_VERSION:
            raise ValueError(f"version {version}")
        header: dict[str, Any] = orjson.loads(frame[at : at + header_bytes])
        at += header_bytes
        traces = {}
        for entry in header["traces"]:
            time_ns, values = take(_INT64, entry["count"]), take(np.dtype(entry["dtype"]), entry["count"])
            rows = take(_INT64, 4 * entry["gapCount"]).reshape(-1, 4).tolist()
            gaps = tuple(Gap(start, stop, entry["causes"][cause], lost) for start, stop, cause, lost in rows)
            invalid_ns = take(_INT64, 2 * entry["invalidSpanCount"]).reshape(-1, 2)
            seams = tuple(Seam(*each) for each in entry.get("seams", ()))
            traces[entry["key"]] = Trace(time_ns, values, gaps, entry["resolutionNs"], invalid_ns, seams)
        for entry in header["traces"]:
            if entry.get("hasRemainders"):
                exact = traces[entry["key"]].values.astype(np.longdouble) + take(_FLOAT64, entry["count"])
                traces[entry["key"]] = replace(traces[entry["key"]], values=exact)
        if at != len(frame):
            raise ValueError(f"{len(frame)} bytes where its header gives {at}")
    except (struct.error, ValueError, LookupError, TypeError) as error:
        raise FrameError(f"not a frame of traces: {error}") from None
    return {**header, "traces": traces}
