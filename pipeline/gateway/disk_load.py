"""Bounds what one request takes from the disk, which may hold days where the rings hold seconds.

Most queries cost in proportion to their points. An element has no summaries, so its whole array is read;
and an envelope has up to 16 rows of summaries in memory for each of its points.
"""

from __future__ import annotations

from collections.abc import Mapping

from pipeline.errors import PipelineError
from pipeline.store.history import MAX_DISK_SAMPLES, SignalHistory

MAX_ELEMENT_SAMPLES = 2**22
"""Of one element. They are in memory together, at some 60 bytes each."""
MAX_LONG_POINTS = 2**16
"""Of an envelope of over MAX_DISK_SAMPLES samples: a million rows at most, as any shorter one has."""
LIGHT_SAMPLES = 2**20
"""A few milliseconds of reading."""
LIGHT_POINTS = 50_000


def is_heavy(histories: Mapping[str, SignalHistory], start_ns: int, stop_ns: int, points: int = 0) -> bool:
    """Whether it is work for the threads of large replies. It refuses what is too much, before reading it.

    `points` is that of each envelope, if the request is for envelopes.
    """
    is_wide = points * len(histories) > LIGHT_POINTS
    scanned = summarised = 0
    for key, history in histories.items():
        if history.element is not None:
            scanned += _scanned(key, history, start_ns, stop_ns)
        elif is_wide:
            summarised += _summarised(key, history, start_ns, stop_ns, points)
        if scanned > MAX_DISK_SAMPLES:
            raise PipelineError(
                f"elements have no summaries, and these would take over {MAX_DISK_SAMPLES:,} samples of their"
                " arrays from the disk; ask for a shorter range, fewer elements or the whole array"
            )
    return scanned + summarised > LIGHT_SAMPLES


def _scanned(key: str, history: SignalHistory, start_ns: int, stop_ns: int) -> int:
    scanned = picked = 0
    for span, place in history.disk_places(start_ns, stop_ns):
        count = max(place.end - max(place.first, place.raw_first), 0)
        scanned, picked = scanned + count, picked + count // span.view.plan.elements
    if picked > MAX_ELEMENT_SAMPLES:
        raise PipelineError(
            f"{key!r} has {picked:,} samples on disk in the range, and an element may have"
            f" {MAX_ELEMENT_SAMPLES:,}; ask for a shorter range or the whole array"
        )
    return scanned


def _summarised(key: str, history: SignalHistory, start_ns: int, stop_ns: int, points: int) -> int:
    count = sum(place.end - place.first for _, place in history.disk_places(start_ns, stop_ns))
    if count > MAX_DISK_SAMPLES and points > MAX_LONG_POINTS:
        raise PipelineError(
            f"{key!r} has {count:,} samples on disk in the range, and an envelope of so many may have"
            f" {MAX_LONG_POINTS:,} points; ask for a shorter range or a smaller n"
        )
    return count
