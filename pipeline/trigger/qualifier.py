"""Hold a trigger's events back until a second signal has got as far, and pass those that it allows."""

from __future__ import annotations

import numpy as np

from pipeline.native.records import Int64s
from pipeline.protocol.results import Trace
from pipeline.protocol.triggers import Qualifier
from pipeline.store.query.signal_reader import SignalReader

MAX_WAITING = 2**20
LOOK_BACK_NS = [10**exponent for exponent in range(4, 12)]
"""Tried in turn, to find the sample before the first event."""
LONGEST_READ_NS = 50_000_000
MAX_HELD_STEPS = 2
"""A value stands for so many samples that are invalid or have not come. A signal that lacks more is dead."""
HELD_THROUGH = ("loss", "pause", "outage", "config")
"""The causes of gaps across which a signal goes on from where it was."""


def judge(qualifier: Qualifier, trace: Trace, hits_ns: Int64s, newest_ns: int) -> tuple[Int64s, int]:
    """The events that the newest valid sample allows, and how many more a gap or a NaN leaves in doubt."""
    if not len(trace):
        return hits_ns[:0], 0
    values, places = trace.values.astype(np.float64), np.arange(len(trace))
    is_met = np.isfinite(values)
    last_valid = np.maximum.accumulate(np.where(is_met, places, -1))
    if qualifier.above is not None:
        is_met &= values > qualifier.above
    if qualifier.below is not None:
        is_met &= values < qualifier.below
    before = np.searchsorted(trace.time_ns, hits_ns, "right") - 1
    held = last_valid[before]
    is_allowed = (before >= 0) & (held >= 0) & (before - held <= MAX_HELD_STEPS) & is_met[held]
    is_allowed &= hits_ns - newest_ns <= MAX_HELD_STEPS * (trace.time_ns[-1] - trace.time_ns[-2:][0])
    is_in_doubt = (before >= 0) & (held < before)
    is_met_next = is_met[np.minimum(before + 1, len(trace) - 1)]
    for gap in trace.gaps:
        is_within = (hits_ns > gap.start_ns) & (hits_ns < gap.stop_ns)
        is_in_doubt |= is_within & is_met_next
        if gap.cause not in HELD_THROUGH:
            is_allowed &= ~is_within
    return hits_ns[is_allowed], int(np.count_nonzero(is_in_doubt & ~is_allowed))


def _samples_around(history: SignalReader, first_ns: int, last_ns: int, oldest_ns: int) -> Trace:
    """Enough to judge the events from one time to another."""
    for back_ns in LOOK_BACK_NS:
        trace = history.read(start_ns := first_ns - back_ns, last_ns)
        # One sample beyond a gap is enough, and a longer look back could be a whole ring to read.
        is_at_end = start_ns < oldest_ns or any(gap.start_ns < first_ns for gap in trace.gaps)
        if is_at_end or np.searchsorted(trace.time_ns, first_ns, "right") > MAX_HELD_STEPS:
            break
    if trace.gaps and (trace.gaps[0].start_ns < start_ns or trace.gaps[-1].stop_ns > last_ns):
        return history.read(min(trace.gaps[0].start_ns, start_ns), max(trace.gaps[-1].stop_ns, last_ns))
    return trace


class QualifierQueue:
    def __init__(self, qualifier: Qualifier) -> None:
        self._qualifier = qualifier
        self.waiting_ns = np.empty(0, np.int64)

    def add(self, hits_ns: Int64s) -> int:
        """Returns how many there was no room for."""
        room = MAX_WAITING - len(self.waiting_ns)
        self.waiting_ns = np.concatenate((self.waiting_ns, hits_ns[:room]))
        return max(len(hits_ns) - room, 0)

    def take(self, history: SignalReader | None, *, is_coming: bool) -> tuple[Int64s, int]:
        """As `judge`. `is_coming` says whether more of the qualifier's samples are worth waiting for."""
        waiting_ns, allowed, doubts = self.waiting_ns, [self.waiting_ns[:0]], 0
        extent = history.extent() if history and len(waiting_ns) else None
        newest_ns = extent[1] if extent else -(2**62)
        count = int(np.searchsorted(waiting_ns, newest_ns, "right")) if is_coming else len(waiting_ns)
        ready_ns, self.waiting_ns = waiting_ns[:count], waiting_ns[count:]
        while history and extent and len(ready_ns):
            count = max(int(np.searchsorted(ready_ns, ready_ns[0] + LONGEST_READ_NS)), 1)
            hits_ns, ready_ns = ready_ns[:count], ready_ns[count:]
            first_ns = min(int(hits_ns[0]), newest_ns)
            trace = _samples_around(history, first_ns, int(hits_ns[-1]), extent[0])
            passed_ns, in_doubt = judge(self._qualifier, trace, hits_ns, newest_ns)
            allowed.append(passed_ns)
            doubts += in_doubt
        return np.concatenate(allowed), doubts
