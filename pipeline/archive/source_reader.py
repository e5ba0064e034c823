"""All that an archive holds of one source. The recorder may be writing and evicting meanwhile."""

from __future__ import annotations

import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.archive.description import STRIP_FILE, StripInfo, load
from pipeline.archive.names import strip_directories
from pipeline.archive.strip import Strip
from pipeline.errors import PipelineError
from pipeline.store.catalog import TrackPlan
from pipeline.store.spans import Span, copies_together, outside, split_runs
from pipeline.store.view import GoneError

FRESH_S, ROUGH_S = 0.25, 2.0
"""How old a listing may be. What each live frame asks for needs only a rough one."""
INDEX_S = 30.0
"""A process that follows the history for months would otherwise remember where every batch in it is."""
MAX_ATTEMPTS = 5
FIRST_FOREIGN_ORIGIN = -(2**40)


@dataclass(frozen=True)
class _Listing:
    strips: tuple[tuple[Strip, list[Span]], ...] = ()
    element_counts: dict[str, int] = field(default_factory=dict)
    faults: tuple[str, ...] = ()
    spans: dict[tuple[str, int], list[Span]] = field(default_factory=dict)
    """Of the signals that have been asked for."""
    runs: dict[tuple[str, int], list[list[Span]]] = field(default_factory=dict)

    def spans_of(self, name: str, element: int) -> list[Span]:
        if (name, element) not in self.spans:
            self.spans[name, element] = _laid_out(
                [
                    span
                    for strip, spans in self.strips
                    if name in strip.names and element < strip.info.elements
                    for span in spans
                ]
            )
        return self.spans[name, element]


class SourceReader:
    """May be shared between threads. `live_store` names the rings that go on where it ends, if any do."""

    def __init__(self, directory: Path, live_store: str = "") -> None:
        self.directory, self._live_store = directory, live_store
        self._lock = threading.Lock()
        self._strips: dict[Path, Strip] = {}
        self._origins: dict[tuple[str, int], int] = {}
        self._listing = _Listing()
        self._listed_s: float | None = None
        self._swept_s = time.monotonic()

    def strips(self) -> list[Strip]:
        """Oldest first."""
        return [strip for strip, _ in self._list().strips]

    def plans(self) -> list[TrackPlan]:
        """The tracks that it has samples or summaries of, oldest first."""
        return [span.view.plan for _, spans in self._list().strips for span in spans[:1]]

    def faults(self) -> tuple[str, ...]:
        """A line for each strip that is left out because it cannot be read."""
        return self._list().faults

    def element_counts(self) -> dict[str, int]:
        return self._list(ROUGH_S).element_counts

    def spans(self, name: str, element: int | None) -> list[Span]:
        return self._list().spans_of(name, element or 0)

    def runs(self, name: str, element: int | None, *, is_rough: bool) -> list[list[Span]]:
        listing, key = self._list(ROUGH_S if is_rough else FRESH_S), (name, element or 0)
        if key not in listing.runs:
            listing.runs[key] = split_runs(listing.spans_of(*key))
        return listing.runs[key]

    def forget(self) -> None:
        self._listed_s = None

    def _list(self, most_age_s: float = FRESH_S) -> _Listing:
        with self._lock:
            if (listed_s := self._listed_s) is None or time.monotonic() - listed_s > most_age_s:
                self._listing = self._read()
                self._listed_s = now_s = time.monotonic()
                if now_s - self._swept_s >= INDEX_S:
                    self._swept_s = now_s
                    for strip in self._strips.values():
                        strip.drop_unused_indexes()
            return self._listing

    def _read(self) -> _Listing:
        known, self._strips, faults = self._strips, {}, list[str]()
        directories = self._directories(faults)
        found = known | self._open([each for each in directories if each not in known], faults)
        for directory in directories:
            try:
                if (strip := found.get(directory)) and _refreshed(strip):
                    self._strips[directory] = strip
            except PipelineError as error:
                faults.append(str(error))
        strips = tuple((strip, strip.spans) for strip in self._strips.values())
        if self._strips == known:
            return _Listing(strips, self._listing.element_counts, tuple(faults))
        counts = {name: strip.info.elements for strip, _ in strips for name in strip.names}
        return _Listing(strips, counts, tuple(faults))

    def _directories(self, faults: list[str]) -> list[Path]:
        try:
            return strip_directories(self.directory)
        except OSError as error:
            faults.append(f"cannot read {self.directory} ({error.strerror})")
            return []

    def _open(self, directories: list[Path], faults: list[str]) -> dict[Path, Strip]:
        infos, strips = dict[Path, StripInfo](), {}
        for directory in directories:
            try:
                if info := load(directory / STRIP_FILE, StripInfo):  # Or it is being made or removed.
                    infos[directory] = info
            except PipelineError as error:
                faults.append(str(error))
        # Origins must rise as the samples came, and a hold may have been copied after a later generation.
        stores = {store: turn for turn, store in enumerate(dict.fromkeys(i.store for i in infos.values()))}
        for directory, info in sorted(
            infos.items(), key=lambda each: (stores[each[1].store], each[1].generation)
        ):
            origin = info.generation
            if info.store != self._live_store:
                origin = self._origins.setdefault(info.lane[:2], FIRST_FOREIGN_ORIGIN + len(self._origins))
            strips[directory] = Strip(directory, info, origin)
        return strips


def _refreshed(strip: Strip) -> bool:
    for _ in range(MAX_ATTEMPTS):
        with suppress(GoneError):
            strip.refresh()
            return True
    return False


def _laid_out(spans: list[Span]) -> list[Span]:
    """Oldest first. Of samples that were written twice, it takes the later copy."""
    shown: list[Span] = []
    for copies in copies_together(spans):
        own: list[Span] = []
        for span in copies:
            before, after = outside(own, span.start_ns, span.stop_ns)
            own = [*before, span, *after]
        shown += own
    return shown
