"""The texts of the status bar."""

from __future__ import annotations

from collections.abc import Sequence

from pipeline.client.hub import SourceInfo
from pipeline.viewer.state import ViewState
from pipeline.viewer.ticks import clock_text, duration_text
from pipeline.viewer.timeline import Timeline

HINT = "Wheel: zoom   Drag: pan   Space: hold   Double-click: live   F: fit"


def mode_text(timeline: Timeline) -> str:
    return f"{'LIVE' if timeline.is_live else 'HELD'}  {duration_text(timeline.span_ns)}"


def health(sources: Sequence[SourceInfo], *, is_answering: bool) -> tuple[str, bool]:
    """The text, and whether all is well."""
    if not is_answering:
        return "The hub is not answering", False
    connected = sum(source.state == "connected" for source in sources)
    lost = sum(source.total_lost for source in sources)
    count = f"{connected}" if connected == len(sources) else f"{connected} of {len(sources)}"
    text = f"{count} source{'s' * (len(sources) != 1)}, {lost:,} update{'s' * (lost != 1)} lost"
    return text, connected == len(sources) and not lost


def page_text(state: ViewState) -> str:
    if not state.last_first_lane:
        return ""
    first, last = state.first_lane + 1, state.first_lane + len(state.page)
    return f"Signals {first:,} to {last:,} of {state.layout.lane_count:,}"


def pointer_text(state: ViewState, pointer_px: tuple[float, float] | None) -> str:
    """The time of day under the pointer, and the lane's whole name, which its label may have cut short."""
    row = state.layout.row_at(pointer_px[1]) if pointer_px else None
    if pointer_px is None or row is None:
        return HINT
    lane, share = state.page[row], state.layout.share_at(pointer_px[0])
    name = f"{lane.source}:{lane.name}" + (f" ({lane.unit})" if lane.unit else "")
    if not (0 <= share <= 1 and state.timeline.origin_ns):
        return name
    interval = state.timeline.interval
    return f"{clock_text(interval.time_at(share), interval.span_ns / state.layout.plot.width_px)}   {name}"
