"""Hold a trigger's events back until a second signal has got as far, and pass those that it allows."""

from __future__ import annotations

import numpy as np

from pipeline.bus.triggers import Qualifier
from pipeline.native.records import Int64s
from pipeline.store.history import SignalHistory
from pipeline.store.results import Trace

MAX_WAITING = 2**20
LOOK_BACK_NS = [10**exponent for exponent in range(4, 12)]
"""Tried in turn, to find the sample before the first event."""
LONGEST_READ_NS = 50_000_000


def allows(qualifier: Qualifier, trace: Trace, hits_ns: Int64s, newest_ns: int) -> Int64s:
    """The events at which the newest sample meets the qualifier. In a gap, nothing does.

    The very last sample holds for two of its steps, so that a slow signal counts and a dead one does not.
    """
    if not len(trace):
        return hits_ns[:0]
    before = np.searchsorted(trace.time_ns, hits_ns, "right") - 1
    values = trace.values[before].astype(np.float64)
    is_allowed = (before >= 0) & np.isfinite(values)
    if qualifier.above is not None:
        is_allowed &= values > qualifier.above
    if qualifier.below is not None:
        is_allowed &= values < qualifier.below
    is_allowed &= hits_ns - newest_ns <= 2 * (trace.time_ns[-1] - trace.time_ns[-2:][0])
    for gap in trace.gaps:
        is_allowed &= (hits_ns <= gap.start_ns) | (hits_ns >= gap.stop_ns)
    return hits_ns[is_allowed]


class QualifierQueue:
    def __init__(self, qualifier: Qualifier) -> None:
        self._qualifier = qualifier
        self.waiting_ns = np.empty(0, np.int64)

    def add(self, hits_ns: Int64s) -> int:
        """Returns how many there was no room for."""
        room = MAX_WAITING - len(self.waiting_ns)
        self.waiting_ns = np.concatenate((self.waiting_ns, hits_ns[:room]))
        return max(len(hits_ns) - room, 0)

    def take(self, history: SignalHistory | None, *, is_coming: bool) -> Int64s:
        """`is_coming` says whether more of the qualifier's samples are worth waiting for."""
        waiting_ns, allowed = self.waiting_ns, [self.waiting_ns[:0]]
        extent = history.extent() if history and len(waiting_ns) else None
        newest_ns = extent[1] if extent else -(2**62)
        count = int(np.searchsorted(waiting_ns, newest_ns, "right")) if is_coming else len(waiting_ns)
        ready_ns, self.waiting_ns = waiting_ns[:count], waiting_ns[count:]
        while history and extent and len(ready_ns):
            count = max(int(np.searchsorted(ready_ns, ready_ns[0] + LONGEST_READ_NS)), 1)
            hits_ns, ready_ns = ready_ns[:count], ready_ns[count:]
            first_ns = min(int(hits_ns[0]), newest_ns)
            for back_ns in LOOK_BACK_NS:
                trace = history.read(first_ns - back_ns, int(hits_ns[-1]))
                # What lies beyond a gap decides nothing, and could be a whole ring to read.
                is_at_end = first_ns - back_ns < extent[0] or any(g.start_ns < first_ns for g in trace.gaps)
                if is_at_end or np.searchsorted(trace.time_ns, first_ns, "right") >= 2:
                    break
            allowed.append(allows(self._qualifier, trace, hits_ns, newest_ns))
        return np.concatenate(allowed)
