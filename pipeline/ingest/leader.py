"""The map of the source whose timing card this one shares, read from that source's rings."""

from __future__ import annotations

from bisect import bisect_right
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

import numpy as np

from pipeline.ingest.plan import HRT_CLOCK, ClockPlan, wrap_ns_of
from pipeline.store.kernels.breakpoints import wall_after
from pipeline.store.query.view import GoneError
from pipeline.store.reader import StoreReader
from pipeline.store.track_view import RingView

RECENT_KNOTS = 32


class Bend(NamedTuple):
    line_ns: int
    wall_ns: int
    slope: float

    def wall(self, line_ns: int) -> int:
        return wall_after(self.line_ns, self.wall_ns, self.slope, line_ns)


def bend_at(bends: list[Bend], line_ns: int) -> Bend:
    return bends[max(bisect_right(bends, line_ns, key=lambda bend: bend.line_ns) - 1, 0)]


def guide(
    leader: StoreReader, clock: ClockPlan, shift_ns: int, line_ns: int, wall_ns: int, furthest_ns: int
) -> list[Bend]:
    """The leader's bends, moved onto the follower's line; none if no clock of the leader's agrees.

    Of the leader's clocks and recent epochs, the one is taken that puts `line_ns` nearest to `wall_ns`.
    """
    generation = leader.newest()
    if generation is None:
        return []
    candidates: list[tuple[bool, int, list[Bend]]] = []
    tracks = generation.catalog.groups
    time_types = {plan.clock: s.stored_type for plan in tracks for s in plan.signals if s.is_time}
    for number, track in {plan.clock: at for at, plan in enumerate(tracks)}.items():
        # If either clock wraps, the two agree only to a whole number of its turns.
        turns_ns = clock.wrap_ns, wrap_ns_of(np.dtype(time_types.get(number, "u8")))
        wrap_ns = min(filter(None, turns_ns), default=0)
        with suppress(GoneError):
            knots = RingView(generation, track).clock_map().breakpoints[-RECENT_KNOTS:].tolist()
            for epoch_shift_ns, epoch in groupby(knots, key=lambda knot: knot[-1]):
                bends = [Bend(at_ns - epoch_shift_ns + shift_ns, *rest) for at_ns, *rest, _, _ in epoch]
                if wrap_ns:
                    wraps = round((bends[-1].wall(line_ns) - wall_ns) / wrap_ns)
                    bends = [bend._replace(line_ns=bend.line_ns + wraps * wrap_ns) for bend in bends]
                error_ns = abs(bend_at(bends, line_ns).wall(line_ns) - wall_ns)
                if error_ns <= furthest_ns:
                    candidates.append(((number == HRT_CLOCK) != (clock.number == HRT_CLOCK), error_ns, bends))
    return min(candidates)[-1] if candidates else []
