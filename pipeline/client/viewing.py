"""What an oscilloscope needs of a hub beyond the public interface. Every way of reaching a hub has it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from pipeline.client.hub import Hub, checked_range_ns
from pipeline.client.plants import Plant
from pipeline.client.ranges import Range
from pipeline.errors import PipelineError
from pipeline.protocol.messages import Unsaved
from pipeline.protocol.settings import ArrayLayout, Calibration
from pipeline.protocol.triggers import MAX_HELD_RANGES as MAX_HELD_RANGES
from pipeline.store.results import Run, Trace

SHORT_SAMPLES = 4096
"""A query costs more than this many samples do, so signals with fewer are read many at a time."""


class HeldRange(NamedTuple):
    """A range of time to keep."""

    start_ns: int
    stop_ns: int
    keys: tuple[str, ...] = ()
    """Its signals, if they are not those of the whole request."""
    is_spare: bool = False
    """Whether it is kept only in case the user returns. It then gives way to others, and has no notes."""

    @property
    def range_ns(self) -> Range:
        return self.start_ns, self.stop_ns


class ViewingHub(Hub):
    """Queries on many keys cost one round trip, and leave out a key that names no signal."""

    @property
    def is_answering(self) -> bool:
        """False once the hub, or the link to it, has been silent for a few seconds. It never blocks."""
        return True

    def plants(self) -> list[Plant]:
        """Those of the hub's debug services. The first call starts watching them, so ask again soon."""
        return []

    @property
    def short_samples(self) -> int:
        """`envelopes` of this many points give what `read` would, wherever that fits. 0 if they do not."""
        return 0

    @abstractmethod
    def extents(self, keys: Sequence[str]) -> dict[str, tuple[int, int] | None]:
        """As `extent`. Cheap enough for each frame, so a base-protocol hub's start may be approximate."""

    def runs_of(self, keys: Sequence[str]) -> dict[str, list[Run]]:
        """As `runs`, and as cheap as `extents`."""
        return {key: [Run(*extent)] if extent else [] for key, extent in self.extents(keys).items()}

    @abstractmethod
    def envelopes(
        self, keys: Sequence[str], start_ns: int, stop_ns: int, points: int
    ) -> dict[str, Trace]: ...

    @abstractmethod
    def hold(self, ranges: Sequence[Range | HeldRange], keys: Sequence[str] = ()) -> list[str]:
        """Keep signals' samples in these ranges after the rings and the history have rolled, for any query.

        It replaces what this connection held before, and lasts as long as the connection. Returns a line for
        each thing that is not kept at full resolution. Repeat it every second or so, since those can change.
        """

    @abstractmethod
    def calibrations(self) -> list[Calibration]: ...

    @abstractmethod
    def calibrate(self, entry: Calibration) -> None:
        """`calibrations` shows it once this returns."""

    @abstractmethod
    def set_layout(self, source_id: str, name: str, layout: ArrayLayout) -> None:
        """Say what an array's elements are. `name` is as the producer sends it."""

    @abstractmethod
    def save_sources(self) -> str:
        """Have the hub write its sources and calibration to its SourcesFile. Returns the path."""

    def reload_sources(self) -> str:
        """Have it take that file's calibration, and add the sources that it lacks. Returns the path."""
        raise PipelineError("only a live StreamHub Pipeline can be told from here to reload its sources")

    def unsaved(self) -> Unsaved:
        """What `save_sources` would keep from a restart. Nothing, if the hub cannot tell."""
        return Unsaved()


def checked_hold(ranges: Sequence[Range | HeldRange], keys: Sequence[str]) -> tuple[HeldRange, ...]:
    """Each once, and with its keys."""
    given = (HeldRange(*each) for each in ranges)
    held = dict.fromkeys(
        HeldRange(*checked_range_ns(*each.range_ns), tuple(each.keys or keys), each.is_spare)
        for each in given
    )
    if len(held) > MAX_HELD_RANGES:
        raise PipelineError(f"a connection can hold {MAX_HELD_RANGES} ranges, not {len(held)}")
    if any(each.start_ns > each.stop_ns for each in held):
        raise PipelineError("a range to hold cannot end before it starts")
    return tuple(held)
