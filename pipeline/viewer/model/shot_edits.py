"""Choosing the shots to overlay, and whether the current capture lies among them."""

from __future__ import annotations

from pipeline.errors import PipelineError
from pipeline.protocol.recorder import ShotInfo
from pipeline.viewer.model.state import ViewState


def toggle_overlay(state: ViewState, shot: ShotInfo) -> None:
    """A view that has no trigger instant gives way to one of the shots alone."""
    if state.overlays.pop(shot.name, None):
        settle(state)
        return
    state.overlays.add(shot)
    timeline = state.navigation.shared.timeline
    # The user's zoom is kept, but a view of the whole goes on being one.
    if not timeline.capture or (timeline.has_only_shots and timeline.interval == timeline.capture):
        show_only_shots(state)


def clear_overlays(state: ViewState) -> None:
    state.overlays.clear()
    settle(state)


def restore_overlays(state: ViewState) -> None:
    """Those of the session that the hub still has, once it has listed its shots."""
    session = state.session
    kept = {(shot.name, shot.capture.time_ns): shot for shot in state.shots if shot.state == "kept"}
    for wanted in session.overlays:
        if shot := kept.get((wanted.name, wanted.time_ns)):
            state.overlays.add(shot)
    if session.has_only_shots and state.overlays and state.navigation.shared.timeline.is_live:
        show_only_shots(state)
    session.overlays, session.has_only_shots = (), False


def settle(state: ViewState) -> None:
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
