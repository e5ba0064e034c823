"""Finish the strips that a killed recorder left open, so that their summaries can outlive their samples."""

from __future__ import annotations

import logging

from pipeline.archive import gaps as g
from pipeline.archive.segment import DamageError
from pipeline.archive.strip import Strip
from pipeline.archive.strip_view import StripView
from pipeline.archive.strip_writer import StripWriter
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
            for batch in view.levels[level - 1].batches(ends[level], ends[level - 1]):
                first = max(batch.first_index, ends[level])
                if (rows := view.levels[level - 1].summaries(columns, first, batch.end_index)).row_count:
                    writer.summarise(level, rows, g.among(batch.gaps(), first, batch.end_index))
        for batch in view.raw.batches(first := max(*ends, view.raw_first), view.end):
            if (low := max(first, batch.first_index)) < batch.end_index:
                slab = view.slab(columns, low, batch.end_index)
                writer.summarise(0, slab.finest, slab.gaps)
        writer.end_index, writer.last_ns = view.end, view.last_ns
        writer.close(is_mended=True)
    except (DamageError, GoneError) as error:  # It can be read as it is, and must not stop the writing.
        log.warning("cannot mend %s (%s)", strip.directory, str(error) or "it lacks some samples")
    finally:
        writer.abandon()
