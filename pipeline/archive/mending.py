"""Finish the strips that a killed recorder left open, so that their summaries can outlive their samples."""

from __future__ import annotations

from pipeline.archive.strip import Strip
from pipeline.archive.strip_view import StripView
from pipeline.archive.strip_writer import StripWriter
from pipeline.store.track_view import SLICE_SAMPLES


def mend(strip: Strip) -> None:
    """It only adds files. A torn segment stays as it is, and readers pass over its tail."""
    if strip.end or not strip.spans:
        return
    view = strip.spans[-1].view
    assert isinstance(view, StripView)
    writer, columns = StripWriter(strip.directory, strip.info), range(len(strip.info.signals))
    ends = [last.end_index if (last := level.last()) else 0 for level in view.levels]
    try:
        # The coarsest first, since each level hands its new rows on to the next.
        for level in reversed(range(1, len(ends))):
            if (rows := view.levels[level - 1].summaries(columns, ends[level], ends[level - 1])).row_count:
                writer.summarise(level, rows)
        for first in range(max(*ends, view.raw_first), view.end, SLICE_SAMPLES):
            writer.summarise(0, view.slab(columns, first, min(first + SLICE_SAMPLES, view.end)).finest)
        writer.end_index, writer.last_ns = view.end, view.last_ns
        writer.close(is_mended=True)
    finally:
        writer.abandon()
