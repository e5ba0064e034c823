"""What the window's buttons and keys do to its state. A change that cannot be made raises PipelineError."""

from __future__ import annotations

from dataclasses import replace

from pipeline.errors import PipelineError
from pipeline.protocol.recorder import ShotInfo
from pipeline.quantities import parse_number
from pipeline.viewer.model import layout
from pipeline.viewer.model.catalogue import Entry
from pipeline.viewer.model.layout import Pane, Plot
from pipeline.viewer.model.navigation import Navigation, TimeAxis
from pipeline.viewer.model.state import Session, ViewState
from pipeline.viewer.model.timeline import SECOND_NS, Interval, moment_text, parse_moment_ns
from pipeline.viewer.model.undo import Snapshot

PAN_SHARE = 0.1
CURSOR_STEP_SHARE = 0.02
"""Of the view's span."""
CURSOR_NUDGE_SHARE = 0.001
"""About a pixel."""


# Time


def selected_axis(state: ViewState) -> TimeAxis:
    """The shared one, unless the selected pane is paused."""
    return state.navigation.of(state.selected.id)


def zoom(state: ViewState, notches: float) -> None:
    axis = selected_axis(state)
    axis.remember()
    axis.zoom(notches)


def pan(state: ViewState, steps: float) -> None:
    axis = selected_axis(state)
    axis.remember()
    axis.move(axis.timeline.panned(steps * PAN_SHARE))


def fit(state: ViewState) -> None:
    """The whole capture, or else all that the hub holds."""
    chosen = selected_axis(state)
    state.zooms.clear()
    whole = chosen.timeline.capture or state.frame.extent
    if whole:
        chosen.remember()
        chosen.move(chosen.timeline.fitted(whole))


def toggle_selected_pause(state: ViewState) -> None:
    state.navigation.toggle_pane_pause(state.selected.id)


def set_span(state: ViewState, span_ns: int) -> None:
    state.navigation.shared.remember()
    state.navigation.shared.set_span(span_ns)


# Across a history


def centre_on(navigation: Navigation, whole: Interval, time_ns: int) -> None:
    """Move the view to a time, keeping its span. It stops at either end of `whole`."""
    span_ns = navigation.shared.timeline.span_ns
    min_ns, max_ns = sorted((whole.start_ns + span_ns, whole.stop_ns))
    stop_ns = min(max(time_ns + span_ns // 2, min_ns), max_ns)
    navigation.look_at(Interval(stop_ns - span_ns, stop_ns))


def go_back(navigation: Navigation, whole: Interval, by_ns: int) -> str:
    """Move the view earlier. Returns a remark if that would pass the start of `whole`."""
    return _jump(navigation, whole, navigation.shared.timeline.interval.time_at(0.5) - by_ns)


def go_to(navigation: Navigation, whole: Interval, text: str) -> str:
    """A time of day, or how far to go back."""
    time_ns = parse_moment_ns(text, whole.stop_ns)
    if time_ns is None:
        by_s = min(abs(parse_number(text, "s")), 1e10)
        return go_back(navigation, whole, round(by_s * SECOND_NS))
    if not whole.start_ns - SECOND_NS < time_ns <= whole.stop_ns:
        held = f"{moment_text(whole.start_ns)} to {moment_text(whole.stop_ns)}"
        raise PipelineError(f"{moment_text(time_ns)} is not held; there is {held}")
    return _jump(navigation, whole, time_ns)


def show_all(navigation: Navigation, whole: Interval) -> None:
    navigation.shared.remember()
    navigation.look_at(whole)


def _jump(navigation: Navigation, whole: Interval, time_ns: int) -> str:
    navigation.shared.remember()
    centre_on(navigation, whole, time_ns)
    return f"Nothing is held from before {moment_text(whole.start_ns)}" * (time_ns < whole.start_ns)


# Cursors and measurements


def toggle_cursors(state: ViewState) -> None:
    """Cursors that are switched on come back where they were, if that is in view."""
    session, timeline = state.session, selected_axis(state).timeline
    session.has_cursors = not session.has_cursors
    start_ns, stop_ns = (
        end_ns - timeline.origin_ns for end_ns in (timeline.interval.start_ns, timeline.stop_ns)
    )
    first_ns, last_ns = sorted(session.cursors_ns)
    if session.has_cursors and not start_ns <= first_ns < last_ns <= stop_ns:
        session.cursors_ns = start_ns + timeline.span_ns * 3 // 10, start_ns + timeline.span_ns * 7 // 10


def choose_other_cursor(state: ViewState) -> None:
    """If the cursors are off, they come on with A chosen."""
    state.chosen_cursor = 1 - state.chosen_cursor if state.session.has_cursors else 0
    if not state.session.has_cursors:
        toggle_cursors(state)


def move_cursor(state: ViewState, share: float) -> None:
    """Move the chosen cursor later by this share of the span. It stays in view, or comes into it."""
    if not state.session.has_cursors:
        toggle_cursors(state)
    timeline = selected_axis(state).timeline
    step_ns = round(share * timeline.span_ns) or (1 if share > 0 else -1)
    stop_ns = timeline.stop_ns - timeline.origin_ns
    wanted_ns = state.session.cursors_ns[state.chosen_cursor] + step_ns
    place_cursor(state, state.chosen_cursor, min(max(wanted_ns, stop_ns - timeline.span_ns), stop_ns))


def place_cursor(state: ViewState, number: int, offset_ns: int) -> None:
    """Put A (0) or B (1) this far from the axis's zero, and choose it."""
    a_ns, b_ns = state.session.cursors_ns
    state.session.cursors_ns = (a_ns, offset_ns) if number else (offset_ns, b_ns)
    state.chosen_cursor = number


def toggle_measurements(state: ViewState) -> None:
    is_on = any(pane.is_measured for pane in state.panes)
    state.mark_chosen()
    for pane in state.panes:
        pane.is_measured = not is_on and state.kind_of(pane).has_waveforms


# Panes and traces


def select_next(state: ViewState) -> None:
    ids = [pane.id for pane in state.panes]
    state.select(state.panes[(ids.index(state.selected.id) + 1) % len(ids)])


def auto_scale(state: ViewState, pane: Pane) -> None:
    for plot in pane.plots:
        state.change(pane, plot.key, scaling="auto")


def close_pane(state: ViewState, pane: Pane) -> None:
    state.rearrange(layout.close(state.tree, pane))


def set_grid(state: ViewState, rows: int, columns: int) -> None:
    state.rearrange(layout.grid(state.panes, rows, columns))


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
    if state.navigation.shared.timeline.is_live:
        set_span(state, session.span_ns)


def show_signal(state: ViewState, entry: Entry) -> None:
    """In the selected pane if it is of the right kind; otherwise in an empty one, or in a new one."""
    empty = [pane for pane in (state.selected, *state.panes) if not pane.plots]
    if state.kind_of(state.selected).takes_vectors == entry.is_vector:
        add_signal(state, state.selected, entry)
    elif empty:
        add_signal(state, empty[0], entry)
    else:
        show_in_new_pane(state, entry)


def show_in_new_pane(state: ViewState, entry: Entry) -> None:
    state.split(state.selected, "bottom")
    add_signal(state, state.selected, entry)


def add_signal(state: ViewState, pane: Pane, entry: Entry) -> None:
    state.add(pane, Plot(state.key_of(entry)), is_vector=entry.is_vector)


def show_beneath(state: ViewState, pane: Pane, plots: list[Plot], kind: str) -> None:
    """Open a pane of this kind beneath a pane of waveforms, with these of its traces."""
    if not plots or not state.kind_of(pane).has_waveforms:
        title = state.kinds[kind].title.lower()
        raise PipelineError(f"select a pane that shows signals in time, and its {title} opens beneath")
    copies = [replace(plot, scaling="auto", style="analogue", is_log=False, width_pt=1.0) for plot in plots]
    state.split(pane, "bottom", Pane(copies, kind))


def move_trace(state: ViewState, origin: Pane, plot: Plot, pane: Pane) -> None:
    is_rescaled = not state.do_scales_carry(origin.kind, pane.kind)
    is_clashing = plot.colour in {each.colour for each in pane.plots}
    moved = replace(
        plot, scaling="auto" if is_rescaled else plot.scaling, colour="" if is_clashing else plot.colour
    )
    state.add(pane, moved, is_vector=state.kind_of(origin).takes_vectors)
    state.remove(origin, plot.key)


# Overlaid shots


def toggle_overlay(state: ViewState, shot: ShotInfo) -> None:
    """Overlay a shot, or take it off. If no capture is on screen, the shots are shown alone."""
    if state.overlays.pop(shot.name, None):
        leave_shots_if_none(state)
        return
    state.overlays.add(shot)
    timeline = state.navigation.shared.timeline
    # The user's zoom is kept, but a view of the whole goes on being one.
    if not timeline.capture or (timeline.has_only_shots and timeline.interval == timeline.capture):
        show_only_shots(state)


def clear_overlays(state: ViewState) -> None:
    state.overlays.clear()
    leave_shots_if_none(state)


def restore_overlays(state: ViewState) -> None:
    """Those of the session that the hub still has, once it has listed its shots."""
    session = state.session
    kept = {(shot.name, shot.capture.time_ns): shot for shot in state.shots if shot.state == "kept"}
    for wanted in session.overlays:
        shot = kept.get((wanted.name, wanted.time_ns))
        if shot:
            state.overlays.add(shot)
    if session.has_only_shots and state.overlays and state.navigation.shared.timeline.is_live:
        show_only_shots(state)
    session.overlays, session.has_only_shots = (), False


def leave_shots_if_none(state: ViewState) -> None:
    """An axis for shots alone has no use without any."""
    if not state.overlays and state.navigation.shared.timeline.has_only_shots:
        state.navigation.go_live()


def show_only_shots(state: ViewState) -> None:
    captures = [overlay.shot.capture for overlay in state.overlays.values()]
    reach = {
        "pre_ns": max(each.pre_ns for each in captures),
        "post_ns": max(each.post_ns for each in captures),
    }
    state.navigation.show_only_shots(captures[0].model_copy(update=reach))


def toggle_current_capture(state: ViewState) -> None:
    timeline, status = state.navigation.shared.timeline, state.trigger
    if timeline.capture and not timeline.has_only_shots:
        show_only_shots(state)
    elif status.last_capture is None and status.state == "idle":
        raise PipelineError("this trigger has no capture yet; Arm or Force it")
    else:
        state.navigation.show_captures()
        state.navigation.follow_trigger(status)
