"""Makes one trace of the replies to a read that was too large for one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.protocol.results import Gap, Trace, joined_values


def trimmed(trace: Trace, count: int, *, from_end: bool) -> Trace:
    """A trace of one run, cut to its first or last samples."""
    if len(trace) <= count:
        return trace
    kept = slice(-count, None) if from_end else slice(count)
    times_ns = trace.time_ns[kept]
    gaps = (g for g in trace.gaps if (g.stop_ns >= times_ns[0] if from_end else g.start_ns <= times_ns[-1]))
    return Trace(times_ns, trace.values[kept], tuple(gaps))


def join_parts(parts: Sequence[Trace]) -> Trace:
    """The replies to a read too large for one. Each was read from the last sample of the one before.

    With that overlap every gap lies inside one part, and it shows if the rings overtook the reader.
    """
    whole = parts[0]
    times_ns, values, gaps = [whole.time_ns], [whole.values], list(whole.gaps)
    seam_ns = int(whole.time_ns[-1]) if len(whole) else None
    for part in parts[1:]:
        repeated, own = 0, list(part.gaps)
        if seam_ns is not None:
            repeated = int(np.searchsorted(part.time_ns, seam_ns, "right"))
            gaps = [gap for gap in gaps if gap.start_ns < seam_ns]
            own = [replace(gap, start_ns=max(gap.start_ns, seam_ns)) for gap in own if gap.stop_ns > seam_ns]
            if len(part) and not repeated:
                first_ns = int(part.time_ns[0])
                own = [Gap(seam_ns, first_ns, "expired"), *(gap for gap in own if gap.start_ns >= first_ns)]
        gaps += [gap for gap in own if gap not in gaps[-2:]]
        if len(part):
            seam_ns = int(part.time_ns[-1])
            times_ns.append(part.time_ns[repeated:])
            values.append(part.values[repeated:])
    if len(times_ns) == 1:
        return replace(whole, gaps=tuple(gaps))
    return Trace(np.concatenate(times_ns), joined_values(values), tuple(gaps))
