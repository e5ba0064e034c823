"""A Copier for each of a hub's sources, as they come and go."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from pipeline.archive.copier import Copier, Counts
from pipeline.archive.layout import SourceName
from pipeline.archive.writer import RunWriter
from pipeline.client.local import LocalHub
from pipeline.errors import UnknownSignalError
from pipeline.protocol.messages import Source


class Copiers:
    """Copies all of a hub's sources into one archive, and keeps the counts of those that have ended.

    `begin` makes a source's Copier, or returns None if that source is never wanted. A source that is removed
    is copied to its last sample.
    """

    def __init__(self, hub: LocalHub, begin: Callable[[Source], Copier | None]) -> None:
        self._hub, self._begin = hub, begin
        self._open: dict[str, tuple[int, Copier]] = {}
        self._unwanted: set[int] = set()
        self._ended = Counts()
        self._ended_missed = Counter[tuple[str, tuple[str, ...]]]()

    @property
    def copiers(self) -> list[Copier]:
        return [copier for _, copier in self._open.values()]

    @property
    def writers(self) -> list[RunWriter]:
        return [writer for copier in self.copiers for writer in copier.writers]

    @property
    def counts(self) -> Counts:
        every = [self._ended, *(copier.counts for copier in self.copiers)]
        return Counts(sum(each.written for each in every), sum(each.missed for each in every))

    @property
    def missed(self) -> Counter[tuple[str, tuple[str, ...]]]:
        """By a source's id and some of its signals, how many samples of each could not be written."""
        missed = self._ended_missed.copy()
        for source_id, (_, copier) in self._open.items():
            missed.update(
                {(source_id, names): count for names, count in copier.counts.missed_by_signals.items()}
            )
        return missed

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
                    self._open[source.id] = source.number, copier
                else:
                    self._unwanted.add(source.number)
        for source_id, (number, copier) in list(self._open.items()):
            if copier.advance(time.monotonic()):
                is_behind = True
            elif number not in numbers:  # Its rings stay mapped, and so readable, until now.
                copier.close()
                self._forget(source_id)
                is_behind = True  # It may have been added again.
        return is_behind

    def close(self) -> None:
        for source_id, (_, copier) in list(self._open.items()):
            copier.close()
            self._forget(source_id)

    def abandon(self) -> None:
        """Leave the open runs as a crash would. Call this after an OSError."""
        for source_id, (_, copier) in list(self._open.items()):
            copier.abandon()
            self._forget(source_id)

    def _forget(self, source_id: str) -> None:
        counts = self._open.pop(source_id)[1].counts
        self._ended.written += counts.written
        self._ended.missed += counts.missed
        self._ended_missed.update(
            {(source_id, names): count for names, count in counts.missed_by_signals.items()}
        )


def name_of(source: Source) -> SourceName:
    return SourceName(id=source.id, label=source.settings.label, addr=source.settings.addr)
