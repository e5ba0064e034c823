"""The version 3 frame: a JSON header, then traces with their own types and exact times.

docs/reference/websocket.md gives the layout byte by byte, and client/remote/trace_frames.py reads it.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from pipeline.protocol.results import Trace
from pipeline.protocol.spelling import dumps

TRACES_VERSION = 3
FRAME_START = struct.Struct("<B3xI")
"""The version, and the header's length."""
INT64, FLOAT64 = np.dtype("<i8"), np.dtype("<f8")
ALIGNMENT_BYTES = 8
"""Every array starts at a multiple of this, so that a browser can view it in place."""


def encode_traces(header: Mapping[str, Any], traces: Mapping[str, Trace]) -> list[bytes]:
    """The frame, in pieces."""
    entries, pieces, remainders = [], list[bytes](), list[bytes]()
    for key, trace in traces.items():
        causes = sorted({gap.cause for gap in trace.gaps})
        gaps = [(g.start_ns, g.stop_ns, causes.index(g.cause), g.lost_updates) for g in trace.gaps]
        narrow, is_wide = trace.values, trace.values.dtype.itemsize > FLOAT64.itemsize
        if is_wide:  # A long double differs between machines, and a browser has none.
            narrow = trace.values.astype(FLOAT64)
            with np.errstate(invalid="ignore"):
                remainders.append(np.nan_to_num((trace.values - narrow).astype(FLOAT64)).tobytes())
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
            np.asarray(each, INT64).tobytes() for each in (trace.time_ns, gaps, trace.invalid_ns)
        )
        pieces += times, values, b"".join([bytes(-len(values) % ALIGNMENT_BYTES), *spans])
    text = dumps({**header, "traces": entries})
    text += b" " * (-len(text) % ALIGNMENT_BYTES)
    return [FRAME_START.pack(TRACES_VERSION, len(text)) + text, *filter(None, pieces + remainders)]
