"""Finish the strips that a killed recorder left open, so that their summaries can outlive their samples."""

from __future__ import annotations

import logging

from pipeline.archive.segment import DamageError
from pipeline.archive.strip import Strip
from pipeline.archive.strip_view import StripView
from pipeline.archive.strip_writer import StripWriter
from pipeline.store.track_view import SLICE_SAMPLES
from pipeline.store.view import GoneError

log = logging.getLogger(__name__)


def mend(strip: Strip) -> None:
    """It only adds files. A torn segment stays as it is, and readers pass over its tail."""
    if strip.end or not strip.spans:
        return
    view = strip.spans[-1].view
    assert isinstance(view, StripView)
    writer, columns = StripWriter(strip.directory, strip.info), range(len(strip.info.signals))
    try:
        ends = [last.end_index if (last := level.last()) else 0 for level in view.levels]
        # The coarsest first, since each level hands its new rows on to the next.
        for level in reversed(range(1, len(ends))):
            if (rows := view.levels[level - 1].summaries(columns, ends[level], ends[level - 1])).row_count:
                writer.summarise(level, rows)
        for first in range(max(*ends, view.raw_first), view.end, SLICE_SAMPLES):
            writer.summarise(0, view.slab(columns, first, min(first + SLICE_SAMPLES, view.end)).finest)
        writer.end_index, writer.last_ns = view.end, view.last_ns
        writer.close(is_mended=True)
    except (DamageError, GoneError) as error:  # It can be read as it is, and must not stop the writing.
        log.warning("cannot mend %s (%s)", strip.directory, str(error) or "it lacks some samples")
    finally:
        writer.abandon()
