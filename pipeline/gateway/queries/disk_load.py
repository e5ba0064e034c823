"""Bounds what one request takes from the disk, which may hold days where the rings hold seconds.

A screenful of an envelope costs little over any range. But an element has no summaries, so its whole array
is read; so are the samples of columns that are finer than the summaries; and a wide envelope has up to 16
rows of summaries in memory for each of its points.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from pipeline.errors import PipelineError
from pipeline.store.query.signal_range import MAX_DISK_SAMPLES
from pipeline.store.query.signal_reader import SignalReader
from pipeline.store.query.view import Place

MAX_SCANNED_SAMPLES = 2**26
"""A few seconds of reading."""
MAX_ELEMENT_SAMPLES = 2**22
"""Of one element. They are in memory together, at some 60 bytes each."""
MAX_LONG_POINTS = 2**16
"""Of an envelope of over MAX_DISK_SAMPLES samples: a million rows at most, as any shorter one has."""
SUMMARISED_SAMPLES_PER_POINT = 280
"""With this many, a column is over twice as wide as the finest summaries, and is made of them."""
LIGHT_SAMPLES = 2**20
LIGHT_POINTS = 50_000


class Load(NamedTuple):
    """What a request costs in reading from the disk."""

    is_heavy: bool
    """Whether it is work for the threads of large replies."""
    points: dict[str, int]
    """For each key's envelope: those asked for, or fewer. The reply says what resolution it has."""


def weigh(readers: Mapping[str, SignalReader], start_ns: int, stop_ns: int, points: int = 0) -> Load:
    """It refuses elements that are too much, before reading any. `points` is 0 unless for envelopes."""
    allowed, scanned, summarised = dict.fromkeys(readers, points), 0, 0
    for key, reader in readers.items():
        if reader.element is not None:
            scanned += _scanned(key, reader, start_ns, stop_ns)
        elif points * len(readers) > LIGHT_POINTS:
            places = [place for _, place in reader.disk_places(start_ns, stop_ns)]
            count, raw = sum(place.end - place.first for place in places), sum(map(_raw_count, places))
            summarised += count
            if count > MAX_DISK_SAMPLES:
                allowed[key] = min(points, MAX_LONG_POINTS)
            elif raw > max(MAX_SCANNED_SAMPLES // len(readers), points):
                with_rings = reader.count(start_ns, stop_ns) + count - raw
                allowed[key] = min(points, max(with_rings // SUMMARISED_SAMPLES_PER_POINT, 2))
        if scanned > MAX_SCANNED_SAMPLES:
            raise PipelineError(
                f"elements have no summaries, and these would take over {MAX_SCANNED_SAMPLES:,} samples of"
                " their arrays from the disk; ask for a shorter range, fewer elements or the whole array"
            )
    return Load(scanned + summarised > LIGHT_SAMPLES, allowed)


def _raw_count(place: Place) -> int:
    return max(place.end - max(place.first, place.raw_first), 0)


def _scanned(key: str, reader: SignalReader, start_ns: int, stop_ns: int) -> int:
    places = reader.disk_places(start_ns, stop_ns)
    picked = sum(_raw_count(place) // span.view.plan.elements for span, place in places)
    if picked > MAX_ELEMENT_SAMPLES:
        raise PipelineError(
            f"{key!r} has {picked:,} samples on disk in the range, and an element may have"
            f" {MAX_ELEMENT_SAMPLES:,}; ask for a shorter range or the whole array"
        )
    return sum(_raw_count(place) for _, place in places)
