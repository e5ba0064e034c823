"""Signals of a recording that have their times in common, read a page at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.client.archived import ArchiveHub
from pipeline.client.hub import SignalInfo
from pipeline.errors import PipelineError
from pipeline.store.query.signal_reader import SignalReader

PAGE_VALUES = 2**18
MIN_PAGE_SAMPLES = 4096
FIRST_PAGE_NS = 10**7
MAX_SLEW = 0.055
ROUNDING_NS = 2
"""Wall time follows a producer's to within these two, until that restarts or wraps."""
OVERLAP_PAUSE_NS = 10**8
"""A run that overlaps the last one is played this long after it."""
NO_GAP, GAP, LOSS = range(3)


@dataclass(frozen=True)
class Strand:
    signals: Sequence[SignalInfo]
    start_ns: int
    stop_ns: int
    """In its first run, and in its last."""
    rows: int
    elements: int
    """Samples in a row."""
    skipped: int = 0
    """The samples from `start_ns` on that come before its own."""
    head: int = 0
    tail: int = 0
    """Samples in a further row before the others, and in one after them; 0 if there is no such row."""

    @property
    def samples(self) -> int:
        return self.head + self.rows * self.elements + self.tail

    def without_part_cycles(self) -> Strand:
        """A head or a tail has one whole cycle in it, which stays."""
        skipped = self.skipped + (self.head and self.head - self.elements)
        rows = self.rows + bool(self.head) + bool(self.tail)
        return replace(self, rows=rows, skipped=skipped, head=0, tail=0)

    def read(self, hub: ArchiveHub) -> Iterator[NDArray[np.void]]:
        """Whole rows of samples, each with the fields `time_ns`, `gap`, and `0`, `1`... for its values."""
        pages, rest = self._every_sample(hub), np.empty(0, self._dtype)
        parts = (1, self.skipped), (1, self.head), (self.rows, self.elements), (1, self.tail)
        for number, (rows, width) in enumerate(parts):
            while rows and width:
                if len(rest) < width:
                    if (page := next(pages, None)) is None:
                        return
                    rest = np.concatenate([rest, page]) if len(rest) else page
                    continue
                taken = min(rows, len(rest) // width)
                if number:
                    yield rest[: taken * width].reshape(taken, width)
                rest, rows = rest[taken * width :], rows - taken

    @property
    def _dtype(self) -> np.dtype[np.void]:
        fields = [("time_ns", "i8"), ("gap", "u1")]
        return np.dtype(fields + [(str(n), signal.dtype) for n, signal in enumerate(self.signals)])

    def _every_sample(self, hub: ArchiveHub) -> Iterator[NDArray[np.void]]:
        clock = _ProducerClock()
        last_suffix = None
        for suffix, page_ns in self._pages(hub):
            traces = [hub.read(signal.key + suffix, *page_ns) for signal in self.signals]
            wall_ns = traces[0].time_ns
            page = np.zeros(len(wall_ns), self._dtype)
            is_restart, last_suffix = last_suffix not in (None, suffix), suffix
            producer_ns = hub.producer_times(self.signals[0].key + suffix, *page_ns)
            page["time_ns"] = clock.follow(wall_ns, producer_ns, is_restart=is_restart)
            page["gap"][0] = GAP if is_restart else NO_GAP
            for gap in traces[0].gaps:
                if wall_ns[0] <= gap.stop_ns <= wall_ns[-1] and gap.stop_ns != self.start_ns:
                    page["gap"][wall_ns.searchsorted(gap.stop_ns)] = LOSS if gap.cause == "loss" else GAP
            for number, (signal, trace) in enumerate(zip(self.signals, traces, strict=True)):
                if not np.array_equal(trace.time_ns, wall_ns):
                    raise PipelineError(f"{signal.name!r} falls out of step; play it alone with --signal")
                page[str(number)] = trace.values
            yield page

    def _pages(self, hub: ArchiveHub) -> Iterator[tuple[str, tuple[int, int]]]:
        """Each with the suffix of its run."""
        key = self.signals[0].key
        for suffix, *range_ns in run_ranges(hub, key, self.start_ns, self.stop_ns):
            yield from (
                (suffix, page_ns) for page_ns in self._pages_of(hub.signal_reader(key + suffix), *range_ns)
            )

    def _pages_of(self, history: SignalReader, start_ns: int, last_ns: int) -> Iterator[tuple[int, int]]:
        most, width_ns = max(PAGE_VALUES // len(self.signals), MIN_PAGE_SAMPLES), FIRST_PAGE_NS
        while start_ns <= last_ns:
            stop_ns = min(start_ns + width_ns - 1, last_ns)
            count = history.count(start_ns, stop_ns)
            # The first page shows the usual step, so none may be needlessly short.
            if (
                count < most // 16
                and stop_ns < last_ns
                and history.count(start_ns, stop_ns + 3 * width_ns) <= most
            ):
                width_ns *= 4
            elif count > most and width_ns > 1:
                width_ns //= 2
            else:
                yield from [(start_ns, stop_ns)] * (count > 0)
                start_ns = stop_ns + 1


def run_ranges(hub: ArchiveHub, key: str, start_ns: int, stop_ns: int) -> list[tuple[str, int, int]]:
    """Each run's suffix and range, from a time in the first run to a time in the last."""
    runs = hub.runs(key)
    return [
        (
            run.suffix,
            start_ns if run is runs[0] else run.start_ns,
            stop_ns if run is runs[-1] else run.stop_ns,
        )
        for run in runs
    ]


class _ProducerClock:
    """The producer's own spacing. Wall time gives the start, and the length of each break in its clock."""

    def __init__(self) -> None:
        self._last_ns: tuple[int, int, int] | None = None

    def follow(
        self, wall_ns: NDArray[np.int64], producer_ns: NDArray[np.int64], *, is_restart: bool
    ) -> NDArray[Any]:
        last_wall_ns, last_producer_ns, last_ns = self._last_ns or (wall_ns[0], producer_ns[0], wall_ns[0])
        wall_steps_ns = np.diff(wall_ns, prepend=last_wall_ns)
        steps_ns = np.diff(producer_ns, prepend=last_producer_ns)
        agrees = (np.abs(steps_ns - wall_steps_ns) <= ROUNDING_NS + MAX_SLEW * wall_steps_ns) & (steps_ns > 0)
        if is_restart:
            agrees[0], wall_steps_ns[0] = False, OVERLAP_PAUSE_NS
        time_ns = last_ns + np.cumsum(np.where(agrees, steps_ns, wall_steps_ns))
        self._last_ns = int(wall_ns[-1]), int(producer_ns[-1]), int(time_ns[-1])
        return np.asarray(time_ns)
