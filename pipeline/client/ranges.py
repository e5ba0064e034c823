"""Ranges of time, each with both its ends. Pure."""

from __future__ import annotations

from collections.abc import Iterable

from pipeline.client.hub import checked_range_ns as checked_range_ns

Range = tuple[int, int]


def overlap(one: Range, other: Range) -> Range | None:
    start_ns, stop_ns = max(one[0], other[0]), min(one[1], other[1])
    return (start_ns, stop_ns) if start_ns <= stop_ns else None


def uncovered(whole: Range, covers: Iterable[Range]) -> list[Range]:
    """The parts of `whole` that lie in none of `covers`, in order."""
    (from_ns, stop_ns), parts = whole, []
    for first_ns, last_ns in sorted(covers):
        parts.append((from_ns, min(first_ns - 1, stop_ns)))
        from_ns = max(from_ns, last_ns + 1)
    return [part for part in (*parts, (from_ns, stop_ns)) if part[0] <= part[1]]
