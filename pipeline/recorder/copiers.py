"""A Copier for each of a hub's sources, as they come and go."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress

from pipeline.archive.copier import Copier, Counts
from pipeline.archive.layout import SourceName
from pipeline.archive.writer import RunWriter
from pipeline.client.local import LocalHub
from pipeline.errors import UnknownSignalError
from pipeline.protocol.messages import Source


class Copiers:
    """Copies all of a hub's sources into one archive, and counts what is written and missed.

    `begin` makes a source's Copier, or returns None if that source is never wanted. A source that is removed
    is copied to its last sample.
    """

    def __init__(self, hub: LocalHub, begin: Callable[[Source], Copier | None]) -> None:
        self._hub, self._begin = hub, begin
        self._open: dict[str, tuple[int, Copier]] = {}
        self._unwanted: set[int] = set()
        self._counts = defaultdict[str, Counts](Counts)
        """By source id. They outlast a source's Copier, and any later one goes on with them."""

    @property
    def copiers(self) -> list[Copier]:
        return [copier for _, copier in self._open.values()]

    @property
    def writers(self) -> list[RunWriter]:
        return [writer for copier in self.copiers for writer in copier.writers]

    @property
    def written_samples(self) -> int:
        return sum(each.written for each in self._counts.values())

    @property
    def missed_samples(self) -> int:
        return sum(each.missed for each in self._counts.values())

    def missed_signals(self, source_id: str) -> Mapping[tuple[str, ...], int]:
        """By the names of a signal group, how many samples of each could not be written."""
        return self._counts[source_id].missed_by_signals

    def advance(self) -> bool:
        """Write a block of each source. Returns whether there is more to write at once."""
        sources, is_behind = self._hub.state.sources, False
        numbers = {source.number for source in sources}
        for source in sources:
            with suppress(UnknownSignalError):  # It has just been removed.
                if source.id in self._open or source.number in self._unwanted:
                    continue
                copier = self._begin(source)
                if copier:
                    copier.counts = self._counts[source.id]
                    self._open[source.id] = source.number, copier
                else:
                    self._unwanted.add(source.number)
        for source_id, (number, copier) in list(self._open.items()):
            if copier.advance(time.monotonic()):
                is_behind = True
            elif number not in numbers:  # Its rings stay mapped, and so readable, until now.
                copier.close()
                del self._open[source_id]
                is_behind = True  # It may have been added again.
        return is_behind

    def close(self) -> None:
        for copier in self.copiers:
            copier.close()
        self._open.clear()

    def abandon(self) -> None:
        """Leave the open runs as a crash would. Call this after an OSError."""
        for copier in self.copiers:
            copier.abandon()
        self._open.clear()


def name_of(source: Source) -> SourceName:
    return SourceName(id=source.id, label=source.settings.label, addr=source.settings.addr)
