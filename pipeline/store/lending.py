"""A hold is a frozen generation that lists some of another's chunks, so a capture costs no copy."""

from __future__ import annotations

from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from pipeline.native.records import Int64s
from pipeline.protocol.results import StreamPosition, StreamRange
from pipeline.store.generation import Generation
from pipeline.store.kernels.rings import CHUNK_BYTES, commit
from pipeline.store.kernels.search import find_row_above
from pipeline.store.kernels.signal_group import (
    BLOCKS,
    BUCKET_SAMPLES,
    FAN_OUT,
    FIRST_BANK,
    FIRST_INDEX_OFFSET,
    FIRST_LEVEL,
    GAPS,
    STAMPS,
)
from pipeline.store.query.spans import Span, picked, spans_of
from pipeline.store.query.view import Place
from pipeline.store.rings import Rings
from pipeline.store.track_view import RingView

MAX_RUNS = 8
"""Of a generation's runs in a range, the newest so many are lent. Each takes a place in the directory."""


class _Found(NamedTuple):
    """What one run of one group has of a range."""

    view: RingView
    span: Span
    place: Place


def rows_to_hold(
    parents: list[Rings], start_ns: int, stop_ns: int, max_bytes: int, position: tuple[int, int] | None
) -> list[tuple[Rings, Int64s]]:
    """For each run of each generation that has some of the range, the first and end row of each ring.

    With a `position`, they are those of a capture that was taken there. The finest detail is left out until
    the rest fits in `max_bytes`.
    """
    stream = StreamRange(last=StreamPosition(*position)) if position else None
    shared = [
        (parent, _rows_of(parent, places))
        for parent in parents
        for places in _places_by_run(parent.generation, start_ns, stop_ns, stream)
    ]
    shared = [
        (parent, rows) for parent, rows in shared if rows[parent.generation.catalog.clock_count :].any()
    ]
    for finest in range(FIRST_LEVEL, FIRST_BANK):
        chunks = sum(
            int((-(-np.diff(rows)[:, 0] // parent.records["chunk_rows"])).sum()) for parent, rows in shared
        )
        if chunks * CHUNK_BYTES <= max_bytes:
            break
        for parent, rows in shared:
            for layout in parent.generation.layout.groups:
                _leave_out_below(finest, rows[layout.rings], parent.records["chunk_rows"][layout.rings])
    return shared


def _leave_out_below(finest: int, rows: Int64s, chunk_rows: Int64s) -> None:
    """Each finer ring keeps its newest rows, since the coarser bucket for them may be unfinished."""
    for kind in (BLOCKS, STAMPS, *range(FIRST_LEVEL, finest), *range(FIRST_BANK, len(rows))):
        first_row = rows[kind, 1] - (FAN_OUT if FIRST_LEVEL <= kind < FIRST_BANK else BUCKET_SAMPLES)
        rows[kind, 0] = max(rows[kind, 0], first_row - first_row % chunk_rows[kind])


def _places_by_run(
    generation: Generation, start_ns: int, stop_ns: int, stream: StreamRange | None
) -> list[tuple[_Found | None, ...]]:
    """By run, then by group. The rows between two runs' parts of a range may be most of a ring."""
    by_group = []
    for number in range(len(generation.catalog.groups)):
        view = RingView(generation, number)
        spans = picked(spans_of([view]), stream) if stream else spans_of([view])
        found = [_Found(view, span, place) for span in spans if (place := span.locate(start_ns, stop_ns))]
        by_group.append(found[-MAX_RUNS:])
    return list(zip_longest(*by_group))


def _rows_of(parent: Rings, by_group: tuple[_Found | None, ...]) -> Int64s:
    generation, rings = parent.generation, parent.records
    rows = np.zeros((len(rings), 2), np.int64)
    clocks = slice(generation.catalog.clock_count)
    rows[clocks, 0], rows[clocks, 1] = rings["first_row"][clocks], rings["end_row"][clocks]
    for layout, found in zip(generation.layout.groups, by_group, strict=True):
        if found is None:
            continue
        (view, span, place), own = found, rows[layout.rings]
        # One sample more at each end shows that the hold has all of its range, right up to the edges.
        first_index, end_index = place.first - 1, min(place.end + 1, (span.locate() or place).end)
        for kind in (BLOCKS, GAPS, *range(FIRST_LEVEL, FIRST_BANK)):
            own[kind] = [_row_above(view, kind, index) for index in (first_index, end_index - 1)]
            own[kind, 0] -= 1
        own[STAMPS] = (
            _row_above(view, STAMPS, place.first_ns - 1) - 1,
            _row_above(view, STAMPS, place.last_ns) + 1,
        )
        own[FIRST_BANK:] = first_index, end_index
        own[:, 1] = np.minimum(own[:, 1], rings["end_row"][layout.rings])
        tails = rings["first_row"][layout.rings]
        own[:, 0] -= own[:, 0] % rings["chunk_rows"][layout.rings]
        own[:, 0] = np.minimum(np.maximum(own[:, 0], tails), own[:, 1])
    return rows


def _row_above(view: RingView, kind: int, key: int) -> int:
    """Of the last snapshot, which is safe because the caller is the writer."""
    return find_row_above(view.group, kind, FIRST_INDEX_OFFSET, key)


def fill_hold(hold: Generation, parent: Generation, rows: Int64s) -> None:
    for number, (first_row, end_row) in enumerate(rows.tolist()):
        places = parent.table_places(number, first_row, end_row)
        hold.table(number)[places] = parent.table(number)[places]
    rings = hold.blank_rings.copy()
    hold.tails[:], rings["end_row"] = rows.T
    commit(hold.commits, rings)
