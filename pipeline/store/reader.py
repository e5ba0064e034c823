"""A source's segment, as any number of readers see it. Nothing here writes, locks or waits for the writer."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field

from pipeline.native.memory import fence_from_python
from pipeline.store.catalog import StoredSignal
from pipeline.store.generation import Generation
from pipeline.store.segment import Location, Segment, open_for_reading
from pipeline.wire.udps import Config, decode_config


@dataclass(frozen=True)
class _Listing:
    revision: int = -1
    generations: tuple[Generation, ...] = ()
    element_counts: dict[str, int] = field(default_factory=dict)


class StoreReader:
    """May be shared between threads."""

    def __init__(self, location: Location) -> None:
        self._location = location
        self._segment: Segment | None = None
        self._lock = threading.Lock()
        self._listing = _Listing()
        self._config: tuple[bytes, Config | None] = b"", None

    def generations(self) -> tuple[Generation, ...]:
        """Oldest first, holds included."""
        return self._list().generations

    def newest(self) -> Generation | None:
        return next((each for each in reversed(self.generations()) if not each.catalog.hold), None)

    def element_counts(self) -> dict[str, int]:
        """For each signal that has a history, those of earlier CONFIGs too."""
        return self._list().element_counts

    def signals(self) -> list[StoredSignal]:
        """Those of the newest CONFIG, in its order."""
        newest = self.newest()
        signals = [signal for group in (newest.catalog.groups if newest else ()) for signal in group.signals]
        return sorted(signals, key=lambda signal: signal.cycle_offset_bytes)

    def config(self) -> Config | None:
        newest = self.newest()
        with self._lock:
            if newest and newest.catalog.config_payload != self._config[0]:
                self._config = newest.catalog.config_payload, decode_config(newest.catalog.config_payload)
            return self._config[1]

    def _list(self) -> _Listing:
        with self._lock:
            segment = self._segment = self._segment or open_for_reading(self._location)
            if segment is None or (revision := segment.revision[0]) == self._listing.revision:
                return self._listing
            fence_from_python()
            known = {each.slot: each for each in self._listing.generations if each.is_listed}
            # A copy, since numpy counts before it lists, and the writer may act in between.
            slots = segment.directory["serial"].copy().nonzero()[0].tolist()
            found = (known.get(slot) or Generation.listed_at(segment, slot) for slot in slots)
            generations = tuple(sorted(filter(None, found), key=lambda each: each.serial))
            element_counts = {
                signal.name: group.elements
                for each in sorted(generations, key=lambda each: each.origin)
                for group in each.catalog.groups
                for signal in group.signals
            }
            self._listing = _Listing(revision, generations, element_counts)
            return self._listing
