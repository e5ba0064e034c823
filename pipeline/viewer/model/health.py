"""Whether what the window shows is fresh. The page's model/health.js has the same rules."""

from __future__ import annotations

from pipeline.client.hub import SourceInfo
from pipeline.viewer.model.state import ViewState


def condition_of(state: ViewState, source: SourceInfo) -> str:
    """`connected` only while its samples are known to arrive; else `idle`, `unknown` or its state."""
    return (source.doubt or source.state) if not (state.fault or state.silence) else "unknown"


def liveness(state: ViewState) -> tuple[str, bool]:
    """What to call a view that follows the newest samples, and whether every source in it is sending."""
    if not state.is_answering:
        return "NOT CONNECTED", False
    if state.silence:
        return "DELAYED", False
    entries = (state.catalogue.find(plot.key) for pane in state.panes for plot in pane.plots)
    shown = {entry.info.source_id for entry in entries if entry}
    conditions = {condition_of(state, each) for each in state.sources if each.id in shown or not shown}
    if conditions <= {"connecting", "disconnected"}:
        return "NO DATA", False
    return "LIVE", conditions == {"connected"}
