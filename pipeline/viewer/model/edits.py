"""What the window's buttons and keys do to its state."""

from __future__ import annotations

from dataclasses import replace

from pipeline.errors import PipelineError
from pipeline.viewer.model import panes
from pipeline.viewer.model.catalogue import Entry
from pipeline.viewer.model.navigation import Navigator
from pipeline.viewer.model.panes import Pane, Plot
from pipeline.viewer.model.session import Session
from pipeline.viewer.model.state import ViewState
from pipeline.viewer.model.undo import Snapshot

PAN_SHARE = 0.1


def navigator(state: ViewState) -> Navigator:
    """The shared one, unless the selected pane is paused."""
    return state.navigation.of(state.selected.id)


def zoom(state: ViewState, notches: float) -> None:
    navigator(state).remember()
    navigator(state).zoom(notches)


def pan(state: ViewState, steps: float) -> None:
    navigator(state).remember()
    navigator(state).move(navigator(state).timeline.panned(steps * PAN_SHARE))


def fit(state: ViewState) -> None:
    """The whole capture, or else all that the hub holds."""
    chosen = navigator(state)
    state.zooms.clear()
    if whole := chosen.timeline.capture or state.frame.extent:
        chosen.remember()
        chosen.move(chosen.timeline.fitted(whole))


def toggle_cursors(state: ViewState) -> None:
    """They come back where they were, if that is in view."""
    session, timeline = state.session, navigator(state).timeline
    session.has_cursors = not session.has_cursors
    start_ns, stop_ns = (
        end_ns - timeline.origin_ns for end_ns in (timeline.interval.start_ns, timeline.stop_ns)
    )
    first_ns, last_ns = sorted(session.cursors_ns)
    if session.has_cursors and not start_ns <= first_ns < last_ns <= stop_ns:
        session.cursors_ns = start_ns + timeline.span_ns * 3 // 10, start_ns + timeline.span_ns * 7 // 10


def toggle_measurements(state: ViewState) -> None:
    is_on = any(pane.is_measured for pane in state.panes)
    state.mark_chosen()
    for pane in state.panes:
        pane.is_measured = not is_on and pane.kind == "time"


def auto_scale(state: ViewState, pane: Pane) -> None:
    for plot in pane.plots:
        state.change(pane, plot.key, scaling="auto")


def close_pane(state: ViewState, pane: Pane) -> None:
    state.rearrange(panes.close(state.tree, pane))


def set_grid(state: ViewState, rows: int, columns: int) -> None:
    state.rearrange(panes.grid(state.panes, rows, columns))


def undo(state: ViewState) -> None:
    _restore(state, state.layout_history.undo())


def redo(state: ViewState) -> None:
    _restore(state, state.layout_history.redo())


def _restore(state: ViewState, snapshot: Snapshot | None) -> None:
    """A pane that comes back has its pause again. The others keep what they have now."""
    if snapshot is None:
        return
    present = {pane.id for pane in state.panes}
    state.rearrange(snapshot.restore())
    for pane_id in snapshot.paused.keys() - present:
        state.navigation.paused[pane_id] = snapshot.paused[pane_id]


def open_layout(state: ViewState, session: Session) -> None:
    """Its panes and its span. A view that is stopped stays where it is."""
    if session.tree is None:
        raise PipelineError("that layout has no panes")
    state.rearrange(session.tree)
    shared = state.navigation.shared
    if shared.timeline.is_live:
        shared.remember()
        shared.set_span(session.span_ns)


def select_next(state: ViewState) -> None:
    ids = [pane.id for pane in state.panes]
    state.select(state.panes[(ids.index(state.selected.id) + 1) % len(ids)])


def show_signal(state: ViewState, entry: Entry) -> None:
    """In the selected pane if it is of the right kind; otherwise in an empty one, or in a new one."""
    plot, is_vector = Plot(state.key_of(entry)), entry.is_vector
    suitable = (pane for pane in (state.selected, *state.panes) if not pane.plots)
    if (state.selected.kind == "vector") == is_vector:
        state.add(state.selected, plot, is_vector=is_vector)
    elif pane := next(suitable, None):
        state.add(pane, plot, is_vector=is_vector)
    else:
        show_in_new_pane(state, entry)


def show_in_new_pane(state: ViewState, entry: Entry) -> None:
    state.split(state.selected, "bottom")
    state.add(state.selected, Plot(state.key_of(entry)), is_vector=entry.is_vector)


def show_spectrum(state: ViewState, pane: Pane, plots: list[Plot]) -> None:
    """In a new pane beneath."""
    if not plots or pane.kind != "time":
        raise PipelineError("select a pane that shows signals in time, and its spectrum opens beneath")
    copies = [replace(plot, scaling="auto", style="analogue", is_log=False, width_pt=1.0) for plot in plots]
    state.split(pane, "bottom", Pane(copies, "spectrum"))


def move_trace(state: ViewState, origin: Pane, plot: Plot, pane: Pane) -> None:
    is_rescaled = (origin.kind == "spectrum") != (pane.kind == "spectrum")
    is_clashing = plot.colour in {each.colour for each in pane.plots}
    moved = replace(
        plot, scaling="auto" if is_rescaled else plot.scaling, colour="" if is_clashing else plot.colour
    )
    state.add(pane, moved, is_vector=origin.kind == "vector")
    state.remove(origin, plot.key)
