"""Joins the pieces of a read that is too large for one reply."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.protocol.results import Gap, Trace, joined_values


def join_pieces(pieces: Sequence[Trace]) -> Trace:
    """Each was read from the time of the last sample of the one before.

    With that overlap every gap lies inside one piece, and it shows if the rings overtook the reader.
    """
    whole = pieces[0]
    times_ns, values, gaps = [whole.time_ns], [whole.values], list(whole.gaps)
    seam_ns = int(whole.time_ns[-1]) if len(whole) else None
    for piece in pieces[1:]:
        repeated, own = 0, list(piece.gaps)
        if seam_ns is not None:
            repeated = int(np.searchsorted(piece.time_ns, seam_ns, "right"))
            gaps = [gap for gap in gaps if gap.start_ns < seam_ns]
            own = [replace(gap, start_ns=max(gap.start_ns, seam_ns)) for gap in own if gap.stop_ns > seam_ns]
            if len(piece) and not repeated:
                first_ns = int(piece.time_ns[0])
                own = [Gap(seam_ns, first_ns, "expired"), *(gap for gap in own if gap.start_ns >= first_ns)]
        gaps += [gap for gap in own if gap not in gaps[-2:]]
        if len(piece):
            seam_ns = int(piece.time_ns[-1])
            times_ns.append(piece.time_ns[repeated:])
            values.append(piece.values[repeated:])
    if len(times_ns) == 1:
        return replace(whole, gaps=tuple(gaps))
    return Trace(np.concatenate(times_ns), joined_values(values), tuple(gaps))
