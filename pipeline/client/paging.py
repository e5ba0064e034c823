"""Read a range of any length in pieces of bounded size, from a ring that may roll meanwhile."""

from __future__ import annotations

import math
from typing import Protocol

from pipeline.protocol.results import Coverage, Gap, Measurement, Run, Trace

PIECE_SAMPLES = 2**17
EXPIRED_PIECE_SAMPLES = 2**22
"""Where only summaries are left, a read is empty, so it may take long strides. The last lands on samples."""
FIRST_WIDTH_NS = 10**7
MAX_GROWTH = 16


class Queries(Protocol):
    """What a long read asks of a hub."""

    def runs(self, key: str) -> list[Run]: ...

    def read(self, key: str, start_ns: int, stop_ns: int) -> Trace: ...

    def measure(self, key: str, start_ns: int, stop_ns: int) -> Measurement: ...

    def coverage(self, key: str, start_ns: int, stop_ns: int, max_gaps: int) -> Coverage: ...


class Pager:
    """Reads one run of a signal, as far as that had got when it was listed.

    If the range is known to have no more than `most_samples`, and they fit in one piece, it takes one query.
    """

    def __init__(
        self, hub: Queries, key: str, run: Run, start_ns: int, stop_ns: int, most_samples: float = math.inf
    ) -> None:
        self._is_one_piece = most_samples <= PIECE_SAMPLES
        self._hub, self._key = hub, key + run.suffix
        self._start_ns, self._stop_ns = max(start_ns, run.start_ns), min(stop_ns, run.stop_ns)
        self._width_ns, self._most_samples = FIRST_WIDTH_NS, PIECE_SAMPLES
        self._last_ns: int | None = None
        self._last_gap_ns: int | None = None
        self.next_ns = self._start_ns
        self.expired: list[Gap] = []
        """Where the rings have overtaken it, or had only summaries."""
        self.has_expired = False
        """The same, also on a hub that states no gaps."""
        self.gaps = 0

    @property
    def share_done(self) -> float:
        return 1.0 if self.is_done else (self.next_ns - self._start_ns) / (self._stop_ns + 1 - self._start_ns)

    @property
    def is_done(self) -> bool:
        return self.next_ns > self._stop_ns

    def read(self) -> Trace:
        """The next samples, of which there may be none."""
        end_ns, count, is_coarse = (self._stop_ns, 0, False) if self._is_one_piece else self._next_range()
        # From the last sample read: it shows whether the ring has overtaken us, and rounding can skip none.
        from_ns = self.next_ns if self._last_ns is None else self._last_ns
        trace = self._hub.read(self._key, from_ns, end_ns)
        repeated = 0 if self._last_ns is None else int(trace.time_ns.searchsorted(from_ns, "right"))
        fresh = Trace(trace.time_ns[repeated:], trace.values[repeated:], trace.gaps)
        is_short = len(trace) < count or is_coarse
        self._count_gaps(trace)
        is_overtaken = self._last_ns is not None and not (len(trace) and trace.time_ns[0] <= from_ns)
        self.has_expired |= is_short or is_overtaken or bool(self.expired)
        if len(fresh):
            self._last_ns = int(fresh.time_ns[-1])
        self._most_samples = EXPIRED_PIECE_SAMPLES if is_short and not len(fresh) else PIECE_SAMPLES
        growth = min(0.8 * self._most_samples / max(count, 1), MAX_GROWTH)
        self._width_ns, self.next_ns = max(int(self._width_ns * growth), 1), end_ns + 1
        return fresh

    def _next_range(self) -> tuple[int, int, bool]:
        """Where the next piece ends, its count, and whether that comes from summaries that do not fit it."""
        while True:
            end_ns = min(self.next_ns + self._width_ns - 1, self._stop_ns)
            width_ns, measured = end_ns + 1 - self.next_ns, self._hub.measure(self._key, self.next_ns, end_ns)
            if measured.count <= self._most_samples or width_ns <= max(measured.resolution_ns, 1):
                return end_ns, measured.count, measured.resolution_ns > 0
            self._width_ns = max(int(width_ns * 0.8 * self._most_samples / measured.count), 1)

    def _count_gaps(self, trace: Trace) -> None:
        self.expired += [gap for gap in trace.gaps if gap.cause == "expired"]
        for gap in trace.gaps:
            is_new = self._last_gap_ns is None or gap.start_ns > self._last_gap_ns
            if is_new and gap.stop_ns > self._start_ns and gap.start_ns < self._stop_ns:
                self._last_gap_ns = gap.start_ns
                self.gaps += gap.cause != "expired"
