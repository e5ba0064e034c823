"""A recording, a shot or a history on disk, read as a hub is."""

from __future__ import annotations

import os
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from pipeline.archive.disk_view import DiskView
from pipeline.archive.layout import MANIFEST_FILE, SourceName, load_manifest, source_directories
from pipeline.archive.source_reader import SourceReader
from pipeline.archive.verification import losses
from pipeline.client.descriptions import archived_infos
from pipeline.client.keys import SignalKey
from pipeline.client.queries import DirectHub
from pipeline.errors import PipelineError
from pipeline.protocol.queries import SignalInfo, SourceInfo
from pipeline.protocol.ranges import EARLIEST_NS, LATEST_NS
from pipeline.runtime.files import absolute
from pipeline.store.query.signal_reader import SignalReader
from pipeline.store.query.span_finder import SharedSpans
from pipeline.store.query.spans import Span, picked
from pipeline.store.query.view import GoneError
from pipeline.text import printable


def open(path: str | os.PathLike[str]) -> ArchiveHub:
    """Open a recording, a shot or a hub's history. It is read as a live hub is, and needs none."""
    return ArchiveHub(path)


class ArchiveHub(DirectHub):
    """A folder that the recorder wrote. It refuses changes, and no file stays open between its queries.

    Its sources are those that it had when it was opened, but their samples may still be growing.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = absolute(os.fspath(path))
        self._readers: dict[str, SourceReader] = {}
        self._names: dict[str, SourceName] = {}
        self._faults: list[str] = []
        try:
            self.manifest = load_manifest(self.path)
            readers = [SourceReader(directory) for directory in source_directories(self.path)]
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise PipelineError(printable(f"cannot read {self.path} ({reason})")) from None
        for reader in readers:
            signal_sets = reader.signal_sets()
            if signal_sets:
                name = signal_sets[-1].source
                self._readers[name.id], self._names[name.id] = reader, name
            else:
                self._faults += reader.faults()
        super().__init__(f"{self.path} is a {self.manifest.kind}", self.manifest.calibration)

    def notes(self) -> list[str]:
        """A line for each thing that it lacks, such as a tail that was cut off."""
        return [
            *self.manifest.notes,
            *self._faults,
            *(n for each in self._readers for n in self._notes(each)),
        ]

    def sources(self) -> list[SourceInfo]:
        return [
            SourceInfo(name.id, name.label, name.addr, "disconnected", 0, 0, {}, notes=self._notes(name.id))
            for name in self._names.values()
        ]

    def signals(self) -> list[SignalInfo]:
        return [
            signal
            for name in self._names.values()
            for signal in archived_infos(name.id, name.label, self._readers[name.id], self.manifest.layouts)
        ]

    def producer_times(
        self, key: str, start_ns: int = EARLIEST_NS, stop_ns: int = LATEST_NS
    ) -> NDArray[np.int64]:
        """The producer's own nanoseconds, for each sample that `read` gives."""
        element, parts = self.resolve(key).element, [np.empty(0, np.int64)]
        for span, place in self.signal_reader(key).raw_places(start_ns, stop_ns):
            assert isinstance(span.view, DiskView)
            first, step = max(place.first, place.raw_first), span.view.plan.elements
            try:
                times_ns = span.view.producer_times(first, place.end)
            except GoneError:
                raise PipelineError("the samples were evicted while they were being read") from None
            parts.append(times_ns if element is None else times_ns[(element - first) % step :: step])
        return np.concatenate(parts)

    @property
    def is_gone(self) -> bool:
        """Whether it has been deleted or renamed since it was opened."""
        return not (self.path / MANIFEST_FILE).exists()

    def reader(self, source_id: str) -> SourceReader:
        return self._readers[source_id]

    def spans(self, key: SignalKey) -> list[Span]:
        """Oldest first, for a reader that goes through more samples than one query may take."""
        spans = self._readers[key.source_id].spans(key.name, key.element)
        return picked(spans, key.stream) if key.stream else spans

    def signal_reader_of(self, key: SignalKey, shared: SharedSpans | None = None) -> SignalReader:
        return SignalReader(None, key.name, key.element, disk=self._readers[key.source_id], stream=key.stream)

    def _labels(self) -> dict[str, str]:
        return {name.id: name.label for name in self._names.values()}

    def _element_counts(self, source_id: str) -> dict[str, int]:
        return self._readers[source_id].element_counts()

    def _notes(self, source_id: str) -> tuple[str, ...]:
        with suppress(GoneError):  # A history is being evicted.
            return tuple(losses(self._readers[source_id], is_evicted=self.manifest.kind == "history"))
        return ()
