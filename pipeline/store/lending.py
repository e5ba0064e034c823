"""A hold is a frozen generation that lists some of another's chunks, so a capture costs no copy."""

from __future__ import annotations

import numpy as np

from pipeline.native.records import Int64s
from pipeline.store.generation import Generation
from pipeline.store.kernels.search import find_row_above
from pipeline.store.kernels.series import CHUNK_BYTES, commit
from pipeline.store.kernels.track import BLOCKS, FIRST_BANK, FIRST_INDEX_OFFSET, FIRST_LEVEL, GAPS, STAMPS
from pipeline.store.rings import Rings
from pipeline.store.spans import spans_of
from pipeline.store.track_view import TrackView


def rows_to_lend(
    lenders: list[Rings], start_ns: int, stop_ns: int, max_bytes: int
) -> list[tuple[Rings, Int64s]]:
    """For each generation that has some of the range, the first and end row of each series.

    The finest detail is left out until the rest fits in `max_bytes`.
    """
    loans = [(lender, _rows_in_range(lender, start_ns, stop_ns)) for lender in lenders]
    loans = [(lender, rows) for lender, rows in loans if rows[lender.generation.catalog.clock_count :].any()]
    for finest in range(FIRST_LEVEL, FIRST_BANK):
        chunks = sum(
            int((-(-np.diff(rows)[:, 0] // lender.series["chunk_rows"])).sum()) for lender, rows in loans
        )
        if chunks * CHUNK_BYTES <= max_bytes:
            break
        for lender, rows in loans:
            for layout in lender.generation.layout.tracks:
                own = rows[layout.series]
                left_out = [BLOCKS, STAMPS, *range(FIRST_LEVEL, finest), *range(FIRST_BANK, len(own))]
                own[left_out, 0] = own[left_out, 1]
    return loans


def _rows_in_range(lender: Rings, start_ns: int, stop_ns: int) -> Int64s:
    generation, series = lender.generation, lender.series
    rows = np.zeros((len(series), 2), np.int64)
    clocks = slice(generation.catalog.clock_count)
    rows[clocks, 0], rows[clocks, 1] = series["first_row"][clocks], series["end_row"][clocks]
    for number, layout in enumerate(generation.layout.tracks):
        view = TrackView(generation, number)
        places = [place for span in spans_of([view]) if (place := span.locate(start_ns, stop_ns))]
        if not places:
            continue
        first, last, own = places[0], places[-1], rows[layout.series]
        for kind in (BLOCKS, STAMPS, GAPS, *range(FIRST_LEVEL, FIRST_BANK)):
            keys = (first.first_ns, last.last_ns) if kind == STAMPS else (first.first, last.end - 1)
            own[kind] = [find_row_above(view.track, kind, FIRST_INDEX_OFFSET, key) for key in keys]
            own[kind, 0] -= 1
        own[FIRST_BANK:] = first.first, last.end
        tails = series["first_row"][layout.series]
        own[:, 0] -= own[:, 0] % series["chunk_rows"][layout.series]
        own[:, 0] = np.minimum(np.maximum(own[:, 0], tails), own[:, 1])
    return rows


def fill_hold(hold: Generation, lender: Generation, rows: Int64s) -> None:
    for number, (first_row, end_row) in enumerate(rows.tolist()):
        places = lender.table_places(number, first_row, end_row)
        hold.table(number)[places] = lender.table(number)[places]
    series = hold.blank_series.copy()
    hold.tails[:], series["end_row"] = rows.T
    commit(hold.commits, series)
