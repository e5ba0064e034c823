"""What a reader remembers of each strip. A history may have a hundred thousand, and most are seldom read.

A loaded strip takes 25 kB and more, so one that is finished and intact is reduced to its span. Its view
loads it again when a query needs its files.
"""

from __future__ import annotations

import threading
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from cachetools import TTLCache

from pipeline.archive.description import STRIP_FILE, Lane, SignalRecord, SourceName, StripInfo, load
from pipeline.archive.names import LEVELS
from pipeline.archive.strip import Strip
from pipeline.archive.strip_view import StripView
from pipeline.store.catalog import TrackPlan
from pipeline.store.clock_map import WallClock
from pipeline.store.spans import Span
from pipeline.store.view import GoneError

LOADED_BYTES, LOADED_S = 32 * 2**20, 60.0
"""The strips that queries have loaded again, in a whole process."""
STRIP_BYTES, SIGNAL_BYTES, SEGMENT_BYTES = 25_000, 1200, 1000
"""About what a loaded strip takes."""


def _size_bytes(strip: Strip) -> int:
    segments = sum(len(strip.segments(level)) for level in LEVELS)
    size_bytes = STRIP_BYTES + SIGNAL_BYTES * len(strip.info.signals) + SEGMENT_BYTES * segments
    return min(size_bytes, LOADED_BYTES // 4)


_loaded: TTLCache[LazyStripView, Strip] = TTLCache(LOADED_BYTES, LOADED_S, getsizeof=_size_bytes)
_loaded_lock = threading.Lock()
_WALL_CLOCK = WallClock()


def drop_idle_strips() -> None:
    with _loaded_lock:
        _loaded.expire()


@dataclass(eq=False)
class StripSignals:
    """The part of a strip's description that most of a track's strips share."""

    source: SourceName
    elements: int
    records: tuple[SignalRecord, ...]
    """Their `samples_before` are those of some one strip."""
    columns: dict[str, int]
    plan: TrackPlan | None = None
    """Once any of the strips has had samples."""

    @classmethod
    def of(cls, info: StripInfo) -> StripSignals:
        return cls(info.source, info.elements, info.signals, {s.name: n for n, s in enumerate(info.signals)})

    @staticmethod
    def key_of(info: StripInfo) -> object:
        records = (tuple(value for name, value in each if name != "samples_before") for each in info.signals)
        return info.source, info.elements, *records


class LazyStripView(StripView):
    """It has the few numbers that lay a strip out. For anything more it loads the strip."""

    def __init__(self, view: StripView, signals: StripSignals, source: Path, name: str) -> None:
        self.origin, self.number, self.cause = view.origin, view.number, view.cause
        self.end, self.last_ns, self.raw_first = view.end, view.last_ns, view.raw_first
        self.overrun_index, self.plan, self.columns = (
            view.overrun_index,
            signals.plan or view.plan,
            signals.columns,
        )
        self._source, self._name, self._whole = source, name, view.whole()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.loaded().spans[0].view, name)

    def loaded(self, *, keeps: bool = True) -> Strip:
        """Raises GoneError if it is no longer as it was listed."""
        if strip := self.already_loaded():
            return strip
        directory = self._source / self._name
        if (info := load(directory / STRIP_FILE, StripInfo)) is None:
            raise GoneError
        strip = Strip(directory, info, self.origin)
        strip.refresh()
        if keeps or any(strip.damage()):
            with _loaded_lock:
                strip = _loaded.setdefault(self, strip)
        if [span.whole for span in strip.spans] != [self._whole]:
            raise GoneError
        return strip

    def already_loaded(self) -> Strip | None:
        with _loaded_lock:
            strip = _loaded.get(self)
        return strip if strip and [span.whole for span in strip.spans] == [self._whole] else None

    def unload(self) -> None:
        with _loaded_lock:
            _loaded.pop(self, None)

    def changed_strip(self) -> Strip | None:
        """The loaded strip, if a query has found it damaged or otherwise not as it was listed."""
        with _loaded_lock:
            strip = _loaded.get(self)
        return strip if strip and (any(strip.damage()) or not self.already_loaded()) else None


class ListedStrip(NamedTuple):
    """One strip, as a listing of its source found it."""

    lane: Lane
    first_index: int
    signals: StripSignals
    spans: list[Span]
    changed_ns: int
    """The time of its folder, from before it was looked into."""
    content: Strip | LazyStripView

    @property
    def is_intact(self) -> bool:
        """If so, it is finished, and lacks nothing but what an eviction may have taken from its start."""
        return isinstance(self.content, LazyStripView)

    def load(self) -> Strip:
        """Raises GoneError if it has changed since."""
        return self.content if isinstance(self.content, Strip) else self.content.loaded(keeps=False)

    def unloaded(self, source: Path) -> ListedStrip:
        """The same in little memory, if it is intact."""
        strip = self.content
        if not isinstance(strip, Strip) or not _is_intact(strip):
            return self
        (span,) = self.spans
        assert isinstance(span.view, StripView)
        view = LazyStripView(span.view, self.signals, source, strip.directory.name)
        return self._replace(spans=[replace(span, view=view, clock=_WALL_CLOCK)], content=view)


def _is_intact(strip: Strip) -> bool:
    if not strip.end or strip.end.is_mended or len(strip.spans) != 1 or any(strip.damage()):
        return False
    lasts = (segment for level in LEVELS for segment in strip.segments(level)[-1:])
    return strip.spans[0].end == strip.end.end_index and all(segment.is_sealed() for segment in lasts)
