"""Copy a source's samples into an archive, by index, so that each is written once whatever its time."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pipeline.archive import rows as r
from pipeline.archive.description import STRIP_FILE, Lane, SignalRecord, SourceName, save
from pipeline.archive.mending import mend
from pipeline.archive.names import source_directory, strip_directories, strip_directory
from pipeline.archive.offers import Locate, Offer, Offers
from pipeline.archive.segment import DamageError
from pipeline.archive.slab import Slab, coarse_slab, slab_of_rings
from pipeline.archive.source_reader import SourceReader
from pipeline.archive.strip_view import StripView
from pipeline.archive.strip_writer import SEGMENT_BYTES, StripWriter
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.kernels.track import BUCKET_SAMPLES
from pipeline.store.reader import StoreReader
from pipeline.store.results import STREAM_END, StreamPosition
from pipeline.store.spans import Span
from pipeline.store.track_view import TrackView
from pipeline.store.view import GoneError, Place

SLAB_BYTES = 8 * 2**20
"""Large enough that Python's share is small; small enough to stay in the processor's cache."""


@dataclass
class Counts:
    """Samples of all signals."""

    written: int = 0
    missed: int = 0
    """That had left the rings before they could be written."""
    summarised: int = 0
    """That were written only as summaries."""
    missed_each: Counter[tuple[str, ...]] = field(default_factory=Counter)
    """For signals that share their times, how many of the missed are of each."""

    def miss(self, names: tuple[str, ...], samples: int) -> None:
        self.missed += samples * len(names)
        self.missed_each[names] += samples


@dataclass
class _Cursor:
    end: int
    """Of what has been written or given up."""
    line_ns: int
    """Tells its epoch, as a Span's `last_line_ns` does."""
    written_end: int = -1
    is_after_overrun: bool = False


class Copier:
    """One source into one archive. It goes on from what the archive has, so a successor repeats nothing.

    `store_id` tells these rings from those of any other run or source. `past` is the source's history, which
    serves what the rings have lost. It must have been made with the same id. `locate` takes the place of the
    range, and no run that starts after `until` is copied. The signals in `earlier_starts_ns` are copied from
    their own times on. After an OSError, call `abandon`.
    """

    def __init__(
        self,
        archive: Path,
        source: SourceName,
        store: StoreReader,
        store_id: str,
        *,
        names: Collection[str] | None = None,
        start_ns: int = -ENDLESS_NS,
        stop_ns: int = ENDLESS_NS,
        earlier_starts_ns: Mapping[str, int] | None = None,
        locate: Locate | None = None,
        past: SourceReader | None = None,
        until: StreamPosition = STREAM_END,
        keeps_summaries: bool = False,
        segment_bytes: int = SEGMENT_BYTES,
    ) -> None:
        self.start_ns, self.stop_ns, self.segment_bytes, self.counts = (
            start_ns,
            stop_ns,
            segment_bytes,
            Counts(),
        )
        self._directory, self._keeps_summaries = source_directory(archive, source.id), keeps_summaries
        self._offers = Offers(source, store, store_id, names, past, until)
        self._earlier_starts_ns = earlier_starts_ns or {}
        self._locate = locate or self._in_range
        self._writers: dict[Lane, StripWriter] = {}
        self._cursors: dict[Lane, _Cursor] = {}
        self._departed: set[tuple[str, int]] = set()
        self._newest: dict[tuple[str, str], tuple[int, _Cursor]] = {}
        """By store and signal: its samples in earlier generations, and its newest cursor."""
        for strip in SourceReader(self._directory).strips():
            mend(strip)
            for span in strip.spans:
                cursor = _Cursor(span.end, strip.info.line_ns, written_end=span.end)
                self._pass_on(strip.info.lane, strip.info.signals, cursor)
        self._last_number = max((int(path.name) for path in strip_directories(self._directory)), default=0)

    @property
    def writers(self) -> list[StripWriter]:
        """Of the strips that are open."""
        return list(self._writers.values())

    def advance(self, now_s: float) -> bool:
        """Write a slab of each track that has more. Returns whether there is more to write at once."""
        try:
            is_behind = self._advance()
        except GoneError:
            return True
        except DamageError:  # The rings and holds still serve, and the rest is counted as missed.
            self._offers.past = None
            return True
        for writer in self._writers.values():
            writer.segment_bytes = self.segment_bytes
            writer.tick(now_s)
        return is_behind

    def close(self) -> None:
        for lane in list(self._writers):
            self._close(lane)

    def abandon(self) -> None:
        """Leave the open strips as a crash would."""
        while self._writers:
            self._writers.popitem()[1].abandon()

    def _in_range(self, _: Lane, span: Span, later: Iterator[Span]) -> Place | None:
        """A range is a capture's, in which a run ends where a later one starts, if that one gets as far."""
        start_ns = self._earlier_starts_ns.get(span.view.plan.signals[0].name, self.start_ns)
        stop_ns = self.stop_ns
        if stop_ns < ENDLESS_NS and span.stop_ns >= start_ns and span.start_ns <= stop_ns:
            others = list(later)
            if any(each.stop_ns >= start_ns for each in others):
                stop_ns = min(stop_ns, *(each.start_ns - 1 for each in others))
        return span.locate(start_ns, stop_ns)

    def _forget_departed(self) -> None:
        """A copier may live for months. It takes two looks, since one may race with a new hold."""
        begun = [lane[:2] for lane in self._cursors]
        # A look back at the history starts from the newest that was begun, so that one is never forgotten.
        departed = set(begun) - self._offers.in_rings() - set(begun[-1:])
        if gone := departed & self._departed:
            self._cursors = {lane: cursor for lane, cursor in self._cursors.items() if lane[:2] not in gone}
        self._departed = departed

    def _advance(self) -> bool:
        if not (self._offers.past and self._offers.looks_back):
            self._forget_departed()
        done = {lane: cursor.end for lane, cursor in self._cursors.items()}
        generations = self._offers.generations(self._locate, (self.start_ns, self.stop_ns), done)
        is_behind = len(generations) > 1
        for lane, offers in generations[0].items() if generations else ():
            for older in [each for each in self._writers if each[:2] != lane[:2]]:
                self._close(older)
            self._copy(lane, offers)
            is_behind |= self._cursors[lane].end < max(offer.end for offer in offers)
        self._offers.looks_back &= is_behind
        return is_behind

    def _copy(self, lane: Lane, offers: list[Offer]) -> None:
        oldest = min(offers, key=lambda offer: offer.first)
        cursor = self._cursors.get(lane)
        if cursor is None or oldest.span.epoch_ns > cursor.line_ns:
            if unseen := self._unseen(lane, oldest):
                self._try_the_past()
            # Wall time only rises within a strip, so an epoch that overlaps the last starts another.
            self._close(lane)
            cursor = _Cursor(oldest.first, oldest.span.last_line_ns)
            self._pass_on(lane, oldest.signals(), cursor)
            if unseen and self.stop_ns == ENDLESS_NS:  # A range leaves samples out by design.
                for samples, names in unseen.items():
                    self.counts.miss(tuple(names), samples)
                cursor.is_after_overrun = True
        own = [offer for offer in offers if offer.span.epoch_ns <= cursor.line_ns]
        own.sort(key=lambda offer: (offer.raw_first, -offer.end))
        for offer in own:
            if offer.raw_first <= cursor.end and (slab := _raw_slab(offer)):
                self._write(lane, cursor, offer, slab)
                self.counts.written += (self._writers[lane].end_index - cursor.end) * len(offer.columns)
                cursor.end = self._writers[lane].end_index
                return
        self._try_the_past()
        if (offer := own[0]).raw_first > cursor.end:
            self._bridge(lane, cursor, oldest, offer.raw_first)
        else:  # The oldest samples would go again before they could be copied, but for those of a hold.
            end = offer.raw_first + 1 + (offer.end - offer.raw_first) // 8
            lasting = (each for each in own if each.span.is_held or each.span.view.is_on_disk)
            firsts = (each.raw_first for each in lasting if cursor.end < each.raw_first < each.end)
            self._bridge(lane, cursor, oldest, min([end, *firsts]))

    def _try_the_past(self) -> None:
        """Before any sample is given up. A copy that had caught up has asked only the rings."""
        if self._offers.past and not self._offers.looks_back:
            self._offers.look_back_again(self._cursors)
            raise GoneError

    def _unseen(self, lane: Lane, offer: Offer) -> dict[int, list[str]]:
        """The signals that have samples between an offer and their newest cursors, by how many."""
        names: dict[int, list[str]] = {}
        for signal in offer.signals():
            found = self._newest.get((lane.store, signal.name))
            if found and (samples := signal.samples_before + offer.first - found[0] - found[1].end) > 0:
                names.setdefault(samples, []).append(signal.name)
        return names

    def _pass_on(self, lane: Lane, signals: tuple[SignalRecord, ...], cursor: _Cursor) -> None:
        self._cursors[lane] = cursor
        self._newest |= {(lane.store, signal.name): (signal.samples_before, cursor) for signal in signals}

    def _bridge(self, lane: Lane, cursor: _Cursor, offer: Offer, end: int) -> None:
        """Over samples that nothing has raw any more."""
        self._close(lane)
        slab = None
        if self._keeps_summaries:
            end = min(end, offer.end)
            slab = coarse_slab(offer.span, offer.columns, offer.first, end)
        if slab:
            self._write(lane, cursor, offer, slab)
            self._close(lane)
            self.counts.summarised += (end - cursor.end) * len(offer.columns)
        else:
            self.counts.miss(tuple(signal.name for signal in offer.signals()), end - cursor.end)
            cursor.is_after_overrun = True
        cursor.end = end

    def _write(self, lane: Lane, cursor: _Cursor, offer: Offer, slab: Slab) -> None:
        if lane not in self._writers:
            first = int(slab.finest.heads[r.FIRST_INDEX, 0])
            if first != cursor.written_end:  # The sample before the gap is not in the archive.
                slab.drop_first_gap()
            info = self._offers.describe(lane, offer, first, is_after_overrun=cursor.is_after_overrun)
            # Never a number that an evicted strip had, which a reader may still remember.
            self._last_number = max(self._last_number + 1, time.time_ns() // 1000)
            directory = strip_directory(self._directory, self._last_number)
            self._directory.mkdir(exist_ok=True)
            directory.mkdir()
            save(directory / STRIP_FILE, info)
            self._writers[lane] = StripWriter(directory, info, self.segment_bytes)
        self._writers[lane].append(slab)
        cursor.written_end, cursor.is_after_overrun = self._writers[lane].end_index, False

    def _close(self, lane: Lane) -> None:
        if writer := self._writers.get(lane):
            writer.close()
            del self._writers[lane]


def _raw_slab(offer: Offer) -> Slab | None:
    """None if its start has just been overwritten."""
    view, first = offer.span.view, offer.raw_first
    sample_bytes = sum(np.dtype(view.plan.signals[column].stored_type).itemsize for column in offer.columns)
    # Ending at a bucket's edge saves summarising a part of one, twice.
    end = min(offer.end, (first + SLAB_BYTES // sample_bytes) // BUCKET_SAMPLES * BUCKET_SAMPLES)
    if isinstance(view, StripView):
        return view.slab(offer.columns, first, end)
    assert isinstance(view, TrackView)
    return slab_of_rings(view, offer.span.clock, offer.columns, first, end)
