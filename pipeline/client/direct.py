"""The queries of a hub whose samples this process reads itself, from rings or from files."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence

from pipeline.client.hub import SHORT_SAMPLES, Hub
from pipeline.protocol.queries import DEFAULT_ENVELOPE_POINTS
from pipeline.protocol.ranges import EARLIEST_NS, LATEST_NS
from pipeline.protocol.results import Run, Trace
from pipeline.store.query.signal_reader import SignalReader


class DirectHub(Hub):
    @property
    def short_samples(self) -> int:
        return SHORT_SAMPLES

    @abstractmethod
    def signal_reader(self, key: str) -> SignalReader: ...

    @abstractmethod
    def signal_readers(self, keys: Sequence[str]) -> dict[str, SignalReader]:
        """Of the keys that name a signal."""

    def extent(self, key: str) -> tuple[int, int] | None:
        return self.signal_reader(key).extent()

    def runs(self, key: str) -> list[Run]:
        return self.signal_reader(key).runs()

    def read(self, key: str, start_ns: int = EARLIEST_NS, stop_ns: int = LATEST_NS) -> Trace:
        return self.signal_reader(key).read(*self._asked_range_ns(key, start_ns, stop_ns))

    def _read_counted(self, key: str, start_ns: int, stop_ns: int, count: int, *, from_end: bool) -> Trace:
        reader = self.signal_reader(key)
        return reader.last(start_ns, stop_ns, count) if from_end else reader.first(start_ns, stop_ns, count)

    def envelope(
        self,
        key: str,
        start_ns: int = EARLIEST_NS,
        stop_ns: int = LATEST_NS,
        points: int = DEFAULT_ENVELOPE_POINTS,
    ) -> Trace:
        return self.signal_reader(key).envelope(*self._asked_range_ns(key, start_ns, stop_ns), points)

    def extents(self, keys: Sequence[str]) -> dict[str, tuple[int, int] | None]:
        return {key: history.extent() for key, history in self.signal_readers(keys).items()}

    def runs_of(self, keys: Sequence[str]) -> dict[str, list[Run]]:
        return {key: history.runs() for key, history in self.signal_readers(keys).items()}

    def envelopes(self, keys: Sequence[str], start_ns: int, stop_ns: int, points: int) -> dict[str, Trace]:
        return {
            key: each.envelope(start_ns, stop_ns, points) for key, each in self.signal_readers(keys).items()
        }

    def read_each(self, keys: Sequence[str], start_ns: int, stop_ns: int) -> dict[str, Trace]:
        return {key: each.read(start_ns, stop_ns) for key, each in self.signal_readers(keys).items()}
