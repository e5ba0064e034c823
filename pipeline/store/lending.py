"""A hold is a frozen generation that lists some of another's chunks, so a capture costs no copy."""

from __future__ import annotations

from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from pipeline.native.records import Int64s
from pipeline.protocol.results import StreamPosition, StreamRange
from pipeline.store.generation import Generation
from pipeline.store.kernels.search import find_row_above
from pipeline.store.kernels.series import CHUNK_BYTES, commit
from pipeline.store.kernels.track import (
    BLOCKS,
    BUCKET_SAMPLES,
    FAN_OUT,
    FIRST_BANK,
    FIRST_INDEX_OFFSET,
    FIRST_LEVEL,
    GAPS,
    STAMPS,
)
from pipeline.store.rings import Rings
from pipeline.store.spans import Span, picked, spans_of
from pipeline.store.track_view import TrackView
from pipeline.store.view import Place

MAX_RUNS = 8
"""Of a generation's runs in a range, the newest so many are lent. Each takes a place in the directory."""


class _Found(NamedTuple):
    """What one run of one track has of a range."""

    view: TrackView
    span: Span
    place: Place


def rows_to_lend(
    lenders: list[Rings], start_ns: int, stop_ns: int, max_bytes: int, position: tuple[int, int] | None
) -> list[tuple[Rings, Int64s]]:
    """For each run of each generation that has some of the range, the first and end row of each series.

    With a `position`, they are those of a capture that was taken there. The finest detail is left out until
    the rest fits in `max_bytes`.
    """
    stream = StreamRange(last=StreamPosition(*position)) if position else None
    loans = [
        (lender, _rows_of(lender, places))
        for lender in lenders
        for places in _places_by_run(lender.generation, start_ns, stop_ns, stream)
    ]
    loans = [(lender, rows) for lender, rows in loans if rows[lender.generation.catalog.clock_count :].any()]
    for finest in range(FIRST_LEVEL, FIRST_BANK):
        chunks = sum(
            int((-(-np.diff(rows)[:, 0] // lender.series["chunk_rows"])).sum()) for lender, rows in loans
        )
        if chunks * CHUNK_BYTES <= max_bytes:
            break
        for lender, rows in loans:
            for layout in lender.generation.layout.tracks:
                _leave_out_below(finest, rows[layout.series], lender.series["chunk_rows"][layout.series])
    return loans


def _leave_out_below(finest: int, rows: Int64s, chunk_rows: Int64s) -> None:
    """Each finer series keeps its newest rows, since the coarser bucket for them may be unfinished."""
    for kind in (BLOCKS, STAMPS, *range(FIRST_LEVEL, finest), *range(FIRST_BANK, len(rows))):
        first_row = rows[kind, 1] - (FAN_OUT if FIRST_LEVEL <= kind < FIRST_BANK else BUCKET_SAMPLES)
        rows[kind, 0] = max(rows[kind, 0], first_row - first_row % chunk_rows[kind])


def _places_by_run(
    generation: Generation, start_ns: int, stop_ns: int, stream: StreamRange | None
) -> list[tuple[_Found | None, ...]]:
    """By run, then by track. The rows between two runs' parts of a range may be most of a ring."""
    by_track = []
    for number in range(len(generation.catalog.tracks)):
        view = TrackView(generation, number)
        spans = picked(spans_of([view]), stream) if stream else spans_of([view])
        found = [_Found(view, span, place) for span in spans if (place := span.locate(start_ns, stop_ns))]
        by_track.append(found[-MAX_RUNS:])
    return list(zip_longest(*by_track))


def _rows_of(lender: Rings, by_track: tuple[_Found | None, ...]) -> Int64s:
    generation, series = lender.generation, lender.series
    rows = np.zeros((len(series), 2), np.int64)
    clocks = slice(generation.catalog.clock_count)
    rows[clocks, 0], rows[clocks, 1] = series["first_row"][clocks], series["end_row"][clocks]
    for layout, found in zip(generation.layout.tracks, by_track, strict=True):
        if found is None:
            continue
        (view, span, place), own = found, rows[layout.series]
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
        own[:, 1] = np.minimum(own[:, 1], series["end_row"][layout.series])
        tails = series["first_row"][layout.series]
        own[:, 0] -= own[:, 0] % series["chunk_rows"][layout.series]
        own[:, 0] = np.minimum(np.maximum(own[:, 0], tails), own[:, 1])
    return rows


def _row_above(view: TrackView, kind: int, key: int) -> int:
    """Of the last snapshot, which is safe because the caller is the writer."""
    return find_row_above(view.track, kind, FIRST_INDEX_OFFSET, key)


def fill_hold(hold: Generation, lender: Generation, rows: Int64s) -> None:
    for number, (first_row, end_row) in enumerate(rows.tolist()):
        places = lender.table_places(number, first_row, end_row)
        hold.table(number)[places] = lender.table(number)[places]
    series = hold.blank_series.copy()
    hold.tails[:], series["end_row"] = rows.T
    commit(hold.commits, series)
