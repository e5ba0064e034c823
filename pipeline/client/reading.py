"""Read any hub in bounded memory: the newest samples, the one nearest to a time, or a long range in blocks.

All of it stands on `Hub.read_first` and `Hub.read_last`, which count at the hub. It loads no kernel, so it
serves a remote client too.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from pipeline.client.hub import Hub
from pipeline.protocol.results import (
    Gap,
    Measurement,
    Run,
    Trace,
    extent_of_runs,
    has_expired_within,
)

BLOCK_SAMPLES = 2**17


class Newest(NamedTuple):
    """The last samples of a range, with what is known of the rest."""

    trace: Trace
    measured: Measurement
    """Of the whole range."""
    has_expired: bool
    """Whether the trace would have had newer or more samples, had raw ones not expired."""


def newest_samples(hub: Hub, key: str, start_ns: int, stop_ns: int, max_samples: int) -> Newest:
    """Those that came last: of the newest run in the range, and if it has too few, of those before it."""
    # The range ends where the samples do now, so that both queries are about the same ones.
    oldest_ns, newest_ns = extent_of_runs(hub.runs(key)) or (start_ns, stop_ns)
    start_ns = max(int(start_ns), oldest_ns)
    stop_ns = max(min(int(stop_ns), newest_ns), start_ns - 1)  # Empty, where it would be reversed.
    measured = hub.measure(key, start_ns, stop_ns)
    trace = hub.read_last(key, start_ns, stop_ns, max_samples)
    has_expired = len(trace) < min(measured.count, max_samples) or bool(measured.resolution_ns and not trace)
    if len(trace) < measured.count:
        has_expired |= any(
            has_expired_within(each, each.time_ns[0], stop_ns) for each in trace.by_run() if each
        )
    return Newest(trace, measured, has_expired)


def nearest_sample(hub: Hub, key: str, time_ns: int) -> NDArray[Any] | None:
    """The value nearest to a time, of the newest run that has one, as an array of one.

    There is none in a gap, outside the data, or where raw samples have expired.
    """
    for run in reversed(hub.runs(key)):
        if not run.meets(time_ns, time_ns):
            continue
        before = hub.read_last(key + run.suffix, run.start_ns, time_ns, 1)
        after = hub.read_first(key + run.suffix, time_ns, run.stop_ns, 1)
        is_in_gap = any(gap.start_ns < time_ns < gap.stop_ns for gap in (*before.gaps, *after.gaps))
        if before and after and not is_in_gap:
            return min(before, after, key=lambda each: abs(int(each.time_ns[0]) - time_ns)).values
    return None


class RangeBlock(NamedTuple):
    """One step of a `RangeReader`."""

    trace: Trace
    """It may be empty. Its gaps are those that end at one of its samples, so each comes once."""
    run: int
    """The place of its run in `RangeReader.runs`."""
    ends_run: bool


class RangeReader:
    """Reads every raw sample of a range, run after run, at most BLOCK_SAMPLES to a query.

    It stops where each run had got to when it was listed. The rings may roll meanwhile: what they drop
    before it is read is listed in `expired`. A caller that has the signal's `runs` already may give them.
    """

    def __init__(
        self, hub: Hub, key: str, start_ns: int, stop_ns: int, runs: Sequence[Run] | None = None
    ) -> None:
        self._hub, self._key, self._range_ns = hub, key, (start_ns, stop_ns)
        self.runs = [run for run in (hub.runs(key) if runs is None else runs) if run.meets(start_ns, stop_ns)]
        self.run = 0
        """The place in `runs` of the one that is being read."""
        self.expired: list[Gap] = []
        """Where the rings have overtaken it, or had only summaries."""
        self.has_expired = False
        """The same, also on a hub that states no gaps."""
        self._last_ns: int | None = None
        self._repeated = 0
        """The time of the run's last sample read, and how many of those read have that time."""

    @property
    def is_done(self) -> bool:
        return self.run == len(self.runs)

    @property
    def next_ns(self) -> int:
        """Where the next block starts."""
        return self._ends_ns[0] if self._last_ns is None else self._last_ns

    @property
    def share_done(self) -> float:
        if self.is_done:
            return 1.0
        start_ns, stop_ns = self._ends_ns
        return (self.run + (self.next_ns - start_ns) / (stop_ns + 1 - start_ns)) / len(self.runs)

    def read(self) -> RangeBlock:
        # From the last sample read: it shows whether the ring has overtaken us, and rounding can skip none.
        run, from_ns, stop_ns = self.run, self.next_ns, self._ends_ns[1]
        count = BLOCK_SAMPLES + self._repeated
        trace = self._hub.read_first(self._key + self.runs[run].suffix, from_ns, stop_ns, count)
        times_ns, skipped = trace.time_ns, 0
        if self._last_ns is not None:
            earlier, later = times_ns.searchsorted((from_ns, from_ns + 1))
            skipped = min(later, earlier + self._repeated)
            self.has_expired |= not later
        expired = [gap for gap in trace.gaps if gap.cause == "expired"]
        self.expired += expired
        self.has_expired |= bool(expired)
        # A read that the writer overtakes is short too, and says so.
        if len(trace) == skipped or (len(trace) < count and not expired):
            self.run, self._last_ns, self._repeated = run + 1, None, 0
        else:
            self._last_ns = int(times_ns[-1])
            self._repeated = len(trace) - int(times_ns.searchsorted(self._last_ns))
        gaps = tuple(gap for gap in trace.gaps if trace and from_ns < gap.stop_ns <= times_ns[-1])
        return RangeBlock(Trace(times_ns[skipped:], trace.values[skipped:], gaps), run, self.run > run)

    @property
    def _ends_ns(self) -> tuple[int, int]:
        run = self.runs[self.run]
        return max(self._range_ns[0], run.start_ns), min(self._range_ns[1], run.stop_ns)
