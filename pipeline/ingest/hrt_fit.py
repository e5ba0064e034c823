"""Find the hrt's frequency when the CONFIG does not give it. Until then, arrival stands in."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.ingest.kernels.clock import Timeline
from pipeline.ingest.machine import MAX_TICKS_PER_S

MIN_UPDATES = 32
"""The reference's."""
MIN_SPAN_NS = 250_000_000
LAST_SPAN_NS = 16_000_000_000
"""What error is left after this is taken for drift."""
MIN_TICKS_PER_S = 1000
MIN_CORRELATION = 0.9


class HrtFit:
    """It refits whenever the span that it has seen doubles."""

    def __init__(self) -> None:
        self._origin: tuple[int, int] | None = None
        """The mean arrival and mean hrt of the first updates."""
        self._span_ns = 0
        self._earliest_ns = 0

    @property
    def is_final(self) -> bool:
        return self._span_ns >= LAST_SPAN_NS

    def restart(self, now_ns: int) -> None:
        """The hrt may have begun again. The frequency found so far stays."""
        self._origin, self._earliest_ns = None, now_ns

    def refine(self, timeline: Timeline, recent: NDArray[Any]) -> None:
        """`recent` has the Past of the newest updates, oldest first."""
        recent = recent[recent["arrival_ns"] >= self._earliest_ns]
        falls = np.flatnonzero(recent["hrt"][1:] <= recent["hrt"][:-1])
        recent = recent[falls[-1] + 1 if len(falls) else 0 :]
        if len(recent) < MIN_UPDATES or timeline.disbelieved:
            return
        first_ns, first_ticks = int(recent["arrival_ns"][0]), int(recent["hrt"][0])
        elapsed_ns, ticks = recent["arrival_ns"] - first_ns, (recent["hrt"] - recent["hrt"][0]).astype(float)
        centre = first_ns + round(elapsed_ns.mean()), first_ticks + round(ticks.mean())
        self._origin = self._origin or centre
        if (span_ns := centre[0] - self._origin[0]) >= max(int(elapsed_ns[-1]), MIN_SPAN_NS):
            ticks_per_ns = (centre[1] - self._origin[1]) / span_ns
        elif (span_ns := int(elapsed_ns[-1])) >= MIN_SPAN_NS:
            (ticks_spread, shared), (_, elapsed_spread) = np.cov(ticks, elapsed_ns)
            is_straight = shared >= MIN_CORRELATION * np.sqrt(ticks_spread * elapsed_spread)
            ticks_per_ns = ticks_spread / shared if is_straight else 0.0
        else:
            return
        if span_ns >= 2 * self._span_ns and MIN_TICKS_PER_S <= ticks_per_ns * 1e9 <= MAX_TICKS_PER_S:
            self._span_ns = span_ns
            timeline.base_ticks, timeline.base_ns = timeline.last_ticks, timeline.reading_ns
            timeline.ticks_per_s = round(ticks_per_ns * 1e9)
