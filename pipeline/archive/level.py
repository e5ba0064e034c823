"""One level of a strip, samples or summaries: find its batches and rows by index or by time."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from operator import attrgetter

import numpy as np

from pipeline.archive import rows as r
from pipeline.archive import summaries
from pipeline.archive.segment import Batch, Segment
from pipeline.archive.summaries import Summaries
from pipeline.native.records import Int64s
from pipeline.store.clock_map import ENDLESS_NS

_FIRST_INDEX, _END_INDEX = attrgetter("first_index"), attrgetter("end_index")


class Level:
    def __init__(self, segments: Sequence[Segment]) -> None:
        self.segments = segments
        self._first_indices = [segment.name.first_index for segment in segments]
        self._first_times_ns = [segment.name.first_ns for segment in segments]
        self.first_index = self._first_indices[0] if segments else ENDLESS_NS
        self.first_ns = self._first_times_ns[0] if segments else ENDLESS_NS

    def batches(self, first: int, end: int) -> Iterator[Batch]:
        """Those that have any of these samples."""
        low = max(bisect_right(self._first_indices, first) - 1, 0)
        for segment in self.segments[low : bisect_left(self._first_indices, end)]:
            own = segment.batches()
            yield from own[bisect_right(own, first, key=_END_INDEX) : bisect_left(own, end, key=_FIRST_INDEX)]

    def last(self) -> Batch | None:
        return next((own[-1] for segment in self.segments[::-1] if (own := segment.batches())), None)

    def row_reaching(self, time_ns: int) -> tuple[Batch, int] | None:
        """The first that ends at or after a time."""
        for segment in self.segments[max(bisect_left(self._first_times_ns, time_ns) - 1, 0) :]:
            own = segment.batches()
            if (at := bisect_left(own, time_ns, key=attrgetter("last_ns"))) < len(own):
                return own[at], int(own[at].rows()[r.LAST_NS].searchsorted(time_ns))
        return None

    def row_begun(self, time_ns: int) -> tuple[Batch, int] | None:
        """The last that starts at or before a time."""
        for segment in reversed(self.segments[: bisect_right(self._first_times_ns, time_ns)]):
            own = segment.batches()
            if at := bisect_right(own, time_ns, key=attrgetter("first_ns")):
                return own[at - 1], int(own[at - 1].rows()[r.FIRST_NS].searchsorted(time_ns, "right")) - 1
        return None

    def heads(self, first: int, end: int) -> Int64s:
        """Of the rows that start among these samples."""
        return self.summaries((), first, end).heads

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
