"""One level of a strip, samples or summaries: find its batches and rows by index or by time."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from operator import attrgetter

import numpy as np

from pipeline.archive import rows as r
from pipeline.archive import summaries
from pipeline.archive.segment import Batch, Part
from pipeline.archive.summaries import Summaries
from pipeline.store.clock_map import ENDLESS_NS

_FIRST_INDEX, _END_INDEX = attrgetter("first_index"), attrgetter("end_index")


class Level:
    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts, self.segments = parts, [part.segment for part in parts]
        self._first_indices = [part.first_index for part in parts]
        self._first_times_ns = [part.first_ns for part in parts]
        self.first_index = self._first_indices[0] if parts else ENDLESS_NS
        self.first_ns = self._first_times_ns[0] if parts else ENDLESS_NS

    def batches(self, first: int, end: int) -> Iterator[Batch]:
        """Those that have any of these samples."""
        low = max(bisect_right(self._first_indices, first) - 1, 0)
        for part in self.parts[low : bisect_left(self._first_indices, end)]:
            own = part.batches()
            yield from own[bisect_right(own, first, key=_END_INDEX) : bisect_left(own, end, key=_FIRST_INDEX)]

    def last(self) -> Batch | None:
        return next((own[-1] for part in self.parts[::-1] if (own := part.batches())), None)

    def row_reaching(self, time_ns: int) -> tuple[Batch, int] | None:
        """The first that ends at or after a time."""
        for part in self.parts[max(bisect_left(self._first_times_ns, time_ns) - 1, 0) :]:
            own = part.batches()
            if (at := bisect_left(own, time_ns, key=attrgetter("last_ns"))) < len(own):
                return own[at], int(own[at].rows()[r.LAST_NS].searchsorted(time_ns))
        return None

    def row_begun(self, time_ns: int) -> tuple[Batch, int] | None:
        """The last that starts at or before a time."""
        for part in reversed(self.parts[: bisect_right(self._first_times_ns, time_ns)]):
            own = part.batches()
            if at := bisect_right(own, time_ns, key=attrgetter("first_ns")):
                return own[at - 1], int(own[at - 1].rows()[r.FIRST_NS].searchsorted(time_ns, "right")) - 1
        return None

    def summaries(self, columns: Sequence[int], first: int, end: int) -> Summaries:
        """The rows that start among these samples."""
        pieces = []
        for batch in self.batches(first, end):
            heads = batch.rows()[: len(r.HEAD_FIELDS)]
            no_cells = (len(r.CELL_FIELDS), 0, heads.shape[1])
            piece = Summaries(heads, batch.cells(columns) if columns else np.empty(no_cells, np.int64))
            if batch.first_index < first or batch.end_index > end:
                piece = piece.take(slice(*heads[r.FIRST_INDEX].searchsorted([first, end])))
            pieces.append(piece)
        return summaries.joined(pieces or [summaries.no_summaries(len(columns))])
