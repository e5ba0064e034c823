"""The texts of the status bar."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pipeline.client.hub import SourceInfo
from pipeline.store.results import Trace
from pipeline.viewer.state import ViewState
from pipeline.viewer.ticks import clock_text, duration_text
from pipeline.viewer.timeline import Timeline

HINT = "Wheel: zoom   Drag: pan   Space: hold   Double-click: live   F: fit"
REACH_PT = 4
"""How far from a sample the pointer may be, and still read it."""


def mode_text(timeline: Timeline) -> str:
    return f"{'LIVE' if timeline.is_live else 'HELD'}  {duration_text(timeline.span_ns)}"


def health(sources: Sequence[SourceInfo], *, is_answering: bool) -> tuple[str, bool]:
    """The text, and whether all is well."""
    if not is_answering:
        return "The hub is not answering", False
    connected = sum(source.state == "connected" for source in sources)
    lost = sum(source.total_lost for source in sources)
    count = f"{connected}" if connected == len(sources) else f"{connected} of {len(sources)}"
    text = f"{count} source{'s' * (len(sources) != 1)} connected, {lost:,} update{'s' * (lost != 1)} lost"
    return text, connected == len(sources) and not lost


def page_text(state: ViewState) -> str:
    if not state.last_first_lane:
        return ""
    first, last = state.first_lane + 1, state.first_lane + len(state.page)
    return f"Signals {first:,} to {last:,} of {state.layout.lane_count:,}"


def pointer_text(state: ViewState, pointer_px: tuple[float, float] | None) -> str:
    """The time of day and the samples under the pointer, and the name that a lane may have cut short."""
    row = state.layout.row_at(pointer_px[1]) if pointer_px else None
    if pointer_px is None or row is None:
        return HINT
    lane, share = state.page[row], state.layout.share_at(pointer_px[0])
    name = f"{lane.source}:{lane.name}" + (f" ({lane.unit})" if lane.unit else "")
    if not (0 <= share <= 1 and state.timeline.origin_ns):
        return name
    interval = state.timeline.interval
    time_ns, pixel_ns = interval.time_at(share), interval.span_ns / state.layout.plot.width_px
    reading, reach_ns = state.snapshot.readings.get(lane.key), round(state.layout.px(REACH_PT) * pixel_ns)
    values = _values_text(reading.trace, time_ns, reach_ns) if reading and reading.trace else ""
    return f"{clock_text(time_ns, pixel_ns)}   {name}" + (f" = {values}" if values else "")


def _values_text(trace: Trace, time_ns: int, reach_ns: int) -> str:
    """One value, or the extremes of several. Each has the digits of its own type, so none is rounded."""
    first, end = np.searchsorted(trace.time_ns, (time_ns - reach_ns, time_ns + reach_ns + 1))
    values = trace.values[first:end]
    finite = values[np.isfinite(values)]
    if not len(finite):
        return str(values[0]) if len(values) else ""
    return " to ".join(map(str, np.unique([finite.min(), finite.max()])))
