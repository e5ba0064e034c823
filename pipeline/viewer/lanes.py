"""Which signals get a lane."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.client.hub import SignalInfo
from pipeline.text import printable


@dataclass(frozen=True)
class Lane:
    """Its texts are safe to show: control characters are spelled out."""

    key: str
    source_id: str
    source: str
    name: str
    unit: str
    number: int
    """Within its source, so that its colour stays as other sources come and go."""


def lanes_of(signals: Sequence[SignalInfo]) -> tuple[Lane, ...]:
    """Every signal but the time stamps, which are the axis."""
    lanes = []
    counts: Counter[str] = Counter()
    for signal in signals:
        if not signal.is_time:
            texts = map(printable, (signal.source_label or signal.source_id, signal.name, signal.unit))
            source, name, unit = texts
            lanes.append(Lane(signal.key, signal.source_id, source, name, unit, counts[signal.source_id]))
            counts[signal.source_id] += 1
    return tuple(lanes)


def same_place(old: Sequence[Lane], first: int, new: Sequence[Lane]) -> int:
    """The index in `new` that keeps the lanes from `old[first]` on screen. The top stays the top."""
    if not first:
        return 0
    places = {lane.key: place for place, lane in enumerate(new)}
    return next((places[lane.key] for lane in old[first:] if lane.key in places), len(new))
