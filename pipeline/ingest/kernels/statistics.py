"""How the newest updates' arrivals were spaced. In numpy this took a fifth of a slow source's CPU."""

from __future__ import annotations

import numpy as np

from pipeline.ingest.kernels.sequence import RELEASED, Sequence, past_of
from pipeline.native.jit import inner, kernel
from pipeline.native.memory import items, record_at
from pipeline.native.records import Int64s, Record, Span


class Spacing(Record):
    """The sums that the statistics of arrival are made of."""

    arrivals_ns: Span[np.int64]
    """Room for as many updates as are to be looked at."""
    histogram: Span[np.int64]
    """Of the intervals, in equal bins from the shortest to the longest."""
    updates: int
    fragments: int
    size_bytes: int
    shortest_ns: int
    longest_ns: int
    mean_ns: float
    deviation_ns: float


@inner
def _insert(rising: Int64s, count: int, value: int) -> None:
    """Nearly all belong at the end."""
    while count and rising[count - 1] > value:
        rising[count] = rising[count - 1]
        count -= 1
    rising[count] = value


@inner
def _describe(spacing: Spacing, arrivals_ns: Int64s) -> None:
    intervals, histogram = len(arrivals_ns) - 1, items(spacing.histogram)
    mean_ns = (arrivals_ns[-1] - arrivals_ns[0]) / intervals
    shortest_ns, longest_ns, squares = 2**62, 0, 0.0
    for k in range(intervals):
        interval_ns = arrivals_ns[k + 1] - arrivals_ns[k]
        shortest_ns, longest_ns = min(shortest_ns, interval_ns), max(longest_ns, interval_ns)
        squares += (interval_ns - mean_ns) ** 2
    for number in range(len(histogram)):
        histogram[number] = 0
    bins_per_ns = len(histogram) / max(longest_ns - shortest_ns, 1)
    for k in range(intervals):
        histogram[
            min(int((arrivals_ns[k + 1] - arrivals_ns[k] - shortest_ns) * bins_per_ns), len(histogram) - 1)
        ] += 1
    spacing.shortest_ns, spacing.longest_ns = shortest_ns, longest_ns
    spacing.mean_ns, spacing.deviation_ns = mean_ns, np.sqrt(squares / intervals)


@kernel
def measure_spacing(sequence_address: int, spacing_address: int) -> None:
    """Of those since the last restart. With fewer than two, only the counts are set."""
    sequence, spacing = record_at(sequence_address, Sequence), record_at(spacing_address, Spacing)
    arrivals_ns = items(spacing.arrivals_ns)
    spacing.updates = spacing.fragments = spacing.size_bytes = 0
    for counter in range(
        max(sequence.first_counter, sequence.expected - len(arrivals_ns)), sequence.expected
    ):
        past = past_of(sequence, counter)
        if past.outcome == RELEASED and past.counter == counter:
            _insert(arrivals_ns, spacing.updates, past.arrival_ns)
            spacing.updates += 1
            spacing.fragments += past.fragments
            spacing.size_bytes += past.size_bytes
    if spacing.updates > 1:
        _describe(spacing, arrivals_ns[: spacing.updates])
