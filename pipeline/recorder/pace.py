"""How long the recorder may rest. Long rests make large batches, but a short ring must not lap it."""

from __future__ import annotations

import time
from contextlib import suppress

from pipeline.client.local import LocalHub
from pipeline.errors import UnknownSignalError
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.track_view import TrackView
from pipeline.store.view import GoneError

LONGEST_REST_S, SHORTEST_REST_S = 0.5, 0.02
LOOKS_PER_RING = 5


class Pace:
    def __init__(self, hub: LocalHub) -> None:
        self._hub, self._looked_s = hub, time.monotonic()
        self._tracks: dict[tuple[int, int, int], tuple[int, float]] = {}
        """The samples in each, and how long its ring lasts once it has wrapped."""

    def rest_s(self) -> float:
        known, self._tracks, shortest_s = self._tracks, {}, LONGEST_REST_S * LOOKS_PER_RING
        elapsed_s, self._looked_s = time.monotonic() - self._looked_s, time.monotonic()
        for source in self._hub.state.sources:
            with suppress(UnknownSignalError, GoneError):
                if (generation := self._hub.store(source.id).newest()) is None:
                    continue
                for number in range(len(generation.catalog.tracks)):
                    if place := TrackView(generation, number).locate(-ENDLESS_NS, ENDLESS_NS, ENDLESS_NS):
                        key = source.number, generation.serial, number
                        end, lasts_s = known.get(key, (0, float("inf")))
                        if place.end > end:
                            # A ring that has not wrapped lasts at least as long as it has been filling.
                            lasts_s = elapsed_s * (place.end - place.raw_first) / (place.end - end)
                        shortest_s = min(shortest_s, lasts_s)
                        self._tracks[key] = place.end, lasts_s if place.raw_first else float("inf")
        return max(shortest_s / LOOKS_PER_RING, SHORTEST_REST_S)
