"""What an oscilloscope needs of a hub beyond the public interface. Every way of reaching a hub has it."""

from __future__ import annotations

from collections.abc import Sequence

from pipeline.bus.settings import ArrayLayout, Calibration
from pipeline.client.hub import Hub
from pipeline.store.results import Trace

MAX_HELD_RANGES = 16


class ViewingHub(Hub):
    """Queries on many keys cost one round trip, and leave out a key that names no signal."""

    def extents(self, keys: Sequence[str]) -> dict[str, tuple[int, int] | None]:
        """As `extent`. Cheap enough for each frame, so a base-protocol hub's start may be approximate."""
        raise NotImplementedError

    def envelopes(self, keys: Sequence[str], start_ns: int, stop_ns: int, points: int) -> dict[str, Trace]:
        raise NotImplementedError

    def hold(self, ranges_ns: Sequence[tuple[int, int]], keys: Sequence[str]) -> list[str]:
        """Keep these signals' samples in these ranges after the rings have rolled, for any query to find.

        It replaces what this connection held before, and ends with it. It is repeated every second or so
        with the same arguments. Returns a line for each thing that could not be kept at full resolution.
        """
        raise NotImplementedError

    def calibrations(self) -> list[Calibration]:
        raise NotImplementedError

    def calibrate(self, entry: Calibration) -> None:
        """`calibrations` shows it once this returns."""
        raise NotImplementedError

    def set_layout(self, source_id: str, name: str, layout: ArrayLayout) -> None:
        """Say what an array's elements are. `name` is as the producer sends it."""
        raise NotImplementedError

    def save_sources(self) -> str:
        """Have the hub write its sources and calibration to its SourcesFile. Returns the path."""
        raise NotImplementedError
