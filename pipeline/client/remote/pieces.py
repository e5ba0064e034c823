"""Joins the pieces of a read that is too large for one reply."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from pipeline.store.results import Gap, Trace


def join_pieces(pieces: Sequence[Trace]) -> Trace:
    """Each was read from the time of the last sample of the one before.

    With that overlap every gap lies inside one piece, and it shows if the rings overtook the reader.
    """
    filled = [piece for piece in pieces if len(piece)]
    if len(filled) < 2:
        return filled[0] if filled else pieces[0]
    times_ns, values, gaps = [filled[0].time_ns], [filled[0].values], list(filled[0].gaps)
    for before, piece in pairwise(filled):
        seam_ns, first_ns = int(before.time_ns[-1]), int(piece.time_ns[0])
        gaps = [gap for gap in gaps if gap.start_ns < seam_ns]
        if first_ns > seam_ns:
            gaps.append(Gap(seam_ns, first_ns, "expired"))
        gaps += [gap for gap in piece.gaps if gap.start_ns >= first_ns]
        repeated = np.searchsorted(piece.time_ns, seam_ns, "right")
        times_ns.append(piece.time_ns[repeated:])
        values.append(piece.values[repeated:])
    return Trace(np.concatenate(times_ns), np.concatenate(values), tuple(gaps))
