"""What the mouse does on the panes: clicks, the wheel, drags and drops."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from PyQt6.QtCore import QEvent, QObject, QPointF, Qt
from PyQt6.QtGui import QDragMoveEvent, QDropEvent, QEnterEvent, QMouseEvent, QWheelEvent
from PyQt6.QtWidgets import QWidget

from pipeline.viewer.model import edits, layout
from pipeline.viewer.model.catalogue import Entry
from pipeline.viewer.model.layout import DIVISIONS, Box, Pane
from pipeline.viewer.model.levels import shown_fields
from pipeline.viewer.model.navigation import ZOOM_PER_NOTCH
from pipeline.viewer.model.scale import round_step
from pipeline.viewer.model.state import ViewState
from pipeline.viewer.model.timeline import Interval
from pipeline.viewer.render.scene import Band, Gesture, PaneScene, Scene, Target, TraceScene
from pipeline.viewer.widgets.context import Context
from pipeline.viewer.widgets.menus import Menus
from pipeline.viewer.widgets.signal_tree import dragged_keys

NOTCH = 120
"""Qt's units for one click of a wheel. A touchpad sends fractions of it."""
MAX_NOTCHES = 20
DRAG_START_PT = 4
"""A click that wobbles by less does not hold the view."""
WHEEL_GESTURE_S = 0.6
"""Turns of the wheel closer together than this are one step for Back."""

Shape, _Event = Qt.CursorShape, QEvent.Type
_SHAPES = {
    "plot": Shape.CrossCursor,
    "axis": Shape.SizeVerCursor,
    "level": Shape.SizeVerCursor,
    "cursor": Shape.SizeHorCursor,
    "heading": Shape.ArrowCursor,
    "cols": Shape.SplitHCursor,
    "rows": Shape.SplitVCursor,
}
_Move = Callable[[float, float], None]
NARROWEST_ZOOM = 1e-4
DIVISION_RANGE = 1e-300, 1e300


class Pointer(QObject):
    """An event filter for the canvas, which judges each event against the last Scene.

    vispy's own events would do, but it drops quick mouse moves.
    """

    def __init__(self, context: Context, canvas: QWidget, menus: Menus, scene: Callable[[], Scene]) -> None:
        super().__init__()
        self._context, self._canvas, self._menus, self._scene = context, canvas, menus, scene
        self.gesture = Gesture()
        self._pressed: tuple[Target, tuple[float, float]] | None = None
        self._drag: _Drag | None = None
        self._spare_notches = self._wheeled_s = 0.0
        canvas.setAcceptDrops(True)
        QObject.installEventFilter(canvas, self)

    @property
    def target(self) -> Target | None:
        return self._scene().target_at(*self.gesture.pointer_px) if self.gesture.pointer_px else None

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:  # noqa: N802
        if isinstance(event, QWheelEvent):
            self._context.attempt(partial(self._wheel, event, *self._point(event.position())))
        elif isinstance(event, QMouseEvent):
            self._context.attempt(partial(self._mouse, event, self._point(event.position())))
        elif isinstance(event, QDropEvent):
            self._context.attempt(partial(self._drop, event, *self._point(event.position())))
        elif isinstance(event, QEnterEvent):
            self._context.attempt(partial(self._point, event.position()))
        elif event and event.type() in (_Event.Leave, _Event.DragLeave) and not self._drag:
            self.gesture.pointer_px = self.gesture.drop_pane_id = None
            self._context.edited.emit()
        else:
            return False
        return True

    def _point(self, position: QPointF) -> tuple[float, float]:
        position_px = position * self._canvas.devicePixelRatioF()
        self.gesture.pointer_px = position_px.x(), position_px.y()
        target = None if self._pressed else self.target
        if target:
            what = target.subject.split.orientation if target.action == "border" else target.action
            self._canvas.setCursor(_SHAPES.get(what, Shape.PointingHandCursor))
        return self.gesture.pointer_px

    def _wheel(self, event: QWheelEvent, x_px: float, y_px: float) -> None:
        target = self.target
        if self._drag or target is None or target.pane is None:
            return
        state, placed = self._context.state, target.pane
        share = placed.plot.share_at(x_px)
        across, notches = wheel_notches(event)
        if target.action == "axis" or event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            axes = next(
                (band.axes for band in placed.bands if band.box.top_px <= y_px < band.box.bottom_px), []
            )
            for shown in [target.subject] if target.action == "axis" else axes[:1]:
                _step_scale(state, placed, shown, self._whole_notches(notches), y_px)
        elif not placed.kind.has_time_axis:
            factor, shift = ZOOM_PER_NOTCH**-notches, -across * edits.PAN_SHARE
            _zoom_array(state, placed, share * (1 - factor) + shift, share * (1 - factor) + factor + shift)
        else:
            time_axis = state.navigation.of(placed.pane.id)
            if time.monotonic() - self._wheeled_s > WHEEL_GESTURE_S:
                time_axis.remember()
            self._wheeled_s = time.monotonic()
            if abs(across) > abs(notches):
                time_axis.move(time_axis.timeline.panned(-across * edits.PAN_SHARE))
            else:
                time_axis.zoom(notches, share)

    def _whole_notches(self, notches: float) -> int:
        whole = int(self._spare_notches + notches)
        self._spare_notches += notches - whole
        return whole

    def _mouse(self, event: QMouseEvent, at_px: tuple[float, float]) -> None:
        kind, button, target = event.type(), event.button(), self.target
        if kind == _Event.MouseMove:
            self._move(event, at_px)
        elif kind == _Event.MouseButtonRelease:
            if button == Qt.MouseButton.LeftButton:
                self._release(at_px)
        elif target and not self._pressed:
            self._canvas.setFocus()
            if target.pane:
                self._context.state.select(target.pane.pane)
            if button == Qt.MouseButton.RightButton:
                self._menus.pop_up(target, event.globalPosition().toPoint())
            elif button == Qt.MouseButton.LeftButton:
                is_used = kind == _Event.MouseButtonDblClick and self._double_click(target)
                self._pressed = None if is_used else (target, at_px)

    def _move(self, event: QMouseEvent, at_px: tuple[float, float]) -> None:
        if self._pressed and not self._drag:
            (target, from_px), scene = self._pressed, self._scene()
            min_px = 1 if target.action in ("cursor", "level", "border") else scene.tiling.px(DRAG_START_PT)
            if max(abs(at_px[0] - from_px[0]), abs(at_px[1] - from_px[1])) >= min_px:
                zooms = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
                self._drag = _begin_drag(self._context, scene, self.gesture, target, from_px, zooms=zooms)
                self.gesture.is_dragging = self._drag is not None
        if self._drag:
            self._drag.move(*at_px)

    def _release(self, at_px: tuple[float, float]) -> None:
        pressed, drag, gesture = self._pressed, self._drag, self.gesture
        self._pressed = self._drag = gesture.zoom_box = gesture.drop_pane_id = None
        gesture.is_dragging = False
        if drag:
            drag.release(*at_px)
        elif pressed and pressed[0].box.holds(*at_px):
            self._click(pressed[0])

    def _click(self, target: Target) -> None:
        if target.pane is None:
            return
        state, pane = self._context.state, target.pane.pane
        match target.action:
            case "close":
                edits.close_pane(state, pane)
            case "split":
                state.split(pane, target.subject)
            case "pause":
                state.navigation.toggle_pane_pause(pane.id)
            case "measure":
                state.mark_chosen()
                pane.is_measured = not pane.is_measured
            case "legend":
                state.left_axis_keys[pane.id] = target.subject.plot.key
            case "more":
                self._menus.pop_up(target, self._canvas.cursor().pos())

    def _double_click(self, target: Target) -> bool:
        """Whether a double click means something here. If not, it is a second click."""
        state, placed = self._context.state, target.pane
        if placed is None or target.action not in ("legend", "axis", "plot"):
            return False
        if target.action == "legend":
            self._menus.ask_style(placed.pane, target.subject)
        elif target.action == "axis":
            for each in placed.shown:
                if each.axis == target.subject.axis:
                    state.change(placed.pane, each.plot.key, scaling="auto")
        elif not placed.kind.has_time_axis:
            state.zooms.pop(placed.pane.id, None)
        elif placed.timeline.capture:
            edits.fit(state)
        else:
            state.navigation.resume(placed.pane.id)
        return True

    def _drop(self, event: QDropEvent, x_px: float, y_px: float) -> None:
        """Also each move of a drag from the signal tree."""
        state, gesture, placed = self._context.state, self.gesture, self._scene().pane_at(x_px, y_px)
        entries = list(filter(None, map(state.catalogue.find, dragged_keys(event.mimeData()))))
        gesture.drop_pane_id, gesture.pointer_px = None, None
        event.setAccepted(bool(entries))
        if not (entries and placed):
            return
        refusals = [self._refusal(placed.pane, entry) for entry in entries]
        if isinstance(event, QDragMoveEvent):
            gesture.drop_pane_id, gesture.drop_refusal = placed.pane.id, refusals[0] if all(refusals) else ""
            return
        for entry in entries:
            refusal = self._refusal(placed.pane, entry)
            if refusal:
                self._context.complain(f"{entry.title}: {refusal}")
            else:
                edits.add_signal(state, placed.pane, entry)

    def _refusal(self, pane: Pane, entry: Entry) -> str:
        return self._context.state.refusal(pane, entry.key, is_vector=entry.is_vector)


def wheel_notches(event: QWheelEvent) -> tuple[float, float]:
    """Sideways, and away from the user."""
    turn = event.angleDelta()
    across, away = (min(max(each / NOTCH, -MAX_NOTCHES), MAX_NOTCHES) for each in (turn.x(), turn.y()))
    return across, away


class _Drag(NamedTuple):
    """What a drag does with the pointer's place, as it moves and as it ends."""

    move: _Move
    release: _Move = lambda x_px, y_px: None


def _begin_drag(
    context: Context,
    scene: Scene,
    gesture: Gesture,
    target: Target,
    from_px: tuple[float, float],
    *,
    zooms: bool,
) -> _Drag | None:
    state, placed = context.state, target.pane
    if target.action == "border":
        state.mark_chosen()
        return _Drag(lambda x_px, y_px: scene.tiling.drag(target.subject, x_px, y_px))
    if placed is None:
        return None
    match target.action:
        case "plot" | "split" if zooms:
            return _drag_zoom_box(state, placed, gesture, from_px[0])
        case "plot" | "split":
            return _drag_pan(state, placed, from_px[0])
        case "axis":
            return _drag_offset(state, placed, target.subject, from_px[1])
        case "cursor":
            return _drag_cursor(state, placed, target.subject)
        case "level":
            return _drag_level(context, placed, *target.subject)
        case "legend" | "heading":
            return _drag_to_pane(state, scene, gesture, placed, target.subject)
    return None


def _zoom_array(state: ViewState, placed: PaneScene, start: float, stop: float) -> None:
    """To these shares of what the pane shows now."""
    low, high = state.zooms.get(placed.pane.id, (0.0, 1.0))
    width = min(max((stop - start) * (high - low), NARROWEST_ZOOM), 1.0)
    first = min(max(low + (start + stop) / 2 * (high - low) - width / 2, 0.0), 1 - width)
    state.zooms[placed.pane.id] = first, first + width


def _step_scale(state: ViewState, placed: PaneScene, shown: TraceScene, steps: int, y_px: float) -> None:
    """Through 1, 2, 5 as a scope's knob does, about the value under the pointer."""
    band = placed.band_of(shown)
    if not (steps and shown.scale and band):
        return
    plot = next((each for each in placed.pane.plots if each.key == shown.plot.key), shown.plot)
    is_manual = plot.scaling == "manual"  # The wheel may be ahead of the last frame.
    before, middle = (
        (plot.per_division, plot.offset) if is_manual else (shown.scale.per_division, shown.scale.middle)
    )
    after = before
    for _ in range(abs(steps)):
        larger = round_step(Decimal(after) * Decimal("1.001"))
        candidates = (
            round_step(Decimal(after) * Decimal(factor)) for factor in ("0.19", "0.39", "0.49", "0.99")
        )
        smaller = max(each for each in candidates if each < Decimal(after) * Decimal("0.999"))
        after = min(max(float(smaller if steps > 0 else larger), DIVISION_RANGE[0]), DIVISION_RANGE[1])
    offset = middle + (band.share_at(y_px) - 0.5) * DIVISIONS * (before - after)
    _set_scale(state, placed, band, shown, after, _rounded(offset, after))


def _set_scale(
    state: ViewState, placed: PaneScene, band: Band, shown: TraceScene, step: float, offset: float
) -> None:
    """The traces that shared the axis go on sharing it."""
    for each in band.shown:
        if each.axis == shown.axis:
            state.change(placed.pane, each.plot.key, scaling="manual", per_division=step, offset=offset)


def _rounded(value: float, grain: float) -> float:
    """To the decimal place of the grain."""
    can_round = 0 < grain < math.inf and abs(value) < 1e300
    return round(value, -math.floor(math.log10(grain))) if can_round else value


def _drag_pan(state: ViewState, placed: PaneScene, from_px: float) -> _Drag:
    # From where the drag began, since in a short view one pixel is less than a nanosecond.
    time_axis, zoom = state.navigation.of(placed.pane.id), state.zooms.get(placed.pane.id, (0.0, 1.0))
    timeline = time_axis.timeline
    if placed.kind.has_time_axis:
        time_axis.remember()

    def move(x_px: float, _: float) -> None:
        share = (from_px - x_px) / placed.plot.width_px
        if not placed.kind.has_time_axis:
            state.zooms[placed.pane.id] = zoom
            _zoom_array(state, placed, share, 1 + share)
        elif time_axis.timeline.capture == timeline.capture:
            time_axis.move(timeline.panned(share))

    return _Drag(move)


def _drag_zoom_box(state: ViewState, placed: PaneScene, gesture: Gesture, from_px: float) -> _Drag:
    plot, time_axis = placed.plot, state.navigation.of(placed.pane.id)
    if placed.kind.has_time_axis:
        time_axis.remember()
        time_axis.move(time_axis.timeline.held())

    def box(x_px: float) -> Box:
        return plot.across(
            *(round(min(max(at_px, plot.left_px), plot.right_px)) for at_px in sorted((from_px, x_px)))
        )

    def move(x_px: float, _: float) -> None:
        gesture.zoom_box = box(x_px)

    def release(x_px: float, _: float) -> None:
        start, stop = plot.share_at(box(x_px).left_px), plot.share_at(box(x_px).right_px)
        if start < stop and placed.kind.has_time_axis:
            time_axis.move(
                time_axis.timeline.fitted(Interval(*map(time_axis.timeline.interval.time_at, (start, stop))))
            )
        elif start < stop:
            _zoom_array(state, placed, start, stop)

    return _Drag(move, release)


def _drag_offset(state: ViewState, placed: PaneScene, shown: TraceScene, from_px: float) -> _Drag | None:
    scale, band = shown.scale, placed.band_of(shown)
    if not (scale and band):
        return None
    step = min(max(float(f"{scale.per_division:.3g}"), DIVISION_RANGE[0]), DIVISION_RANGE[1])

    def move(_: float, y_px: float) -> None:
        offset = scale.middle + (band.share_at(from_px) - band.share_at(y_px)) * DIVISIONS * step
        _set_scale(state, placed, band, shown, step, _rounded(offset, step / 20))

    return _Drag(move)


def _drag_cursor(state: ViewState, placed: PaneScene, number: int) -> _Drag:
    def move(x_px: float, _: float) -> None:
        timeline = state.navigation.of(placed.pane.id).timeline
        share = min(max(placed.plot.share_at(math.floor(x_px) + 0.5), 0), 1)
        edits.place_cursor(state, number, timeline.interval.time_at(share) - timeline.origin_ns)

    return _Drag(move)


def _drag_level(context: Context, placed: PaneScene, shown: TraceScene, name: str) -> _Drag | None:
    state, scale, band = context.state, shown.scale, placed.band_of(shown)
    if not (scale and band):
        return None

    def move(_: float, y_px: float) -> None:
        share = min(max(band.share_at(y_px), 0), 1)
        grain = abs(scale.value_at(share + 1 / band.box.height_px) - scale.value_at(share))
        fields = shown_fields(state.trigger.settings, state.catalogue)
        fields[name] = _rounded(scale.value_at(share), grain)
        if fields["upper"] is None or fields["threshold"] < fields["upper"]:
            context.commands.set_trigger(fields)

    return _Drag(move)


def _drag_to_pane(
    state: ViewState, scene: Scene, gesture: Gesture, origin: PaneScene, shown: TraceScene | None
) -> _Drag:
    """A trace to another pane, or the whole pane to another's place."""

    def move(x_px: float, y_px: float) -> None:
        under = scene.pane_at(x_px, y_px)
        gesture.drop_pane_id = under.pane.id if under and under is not origin else None
        gesture.drop_refusal = ""
        if under and shown:
            gesture.drop_refusal = state.refusal(
                under.pane, shown.plot.key, is_vector=origin.kind.takes_vectors
            )

    def release(x_px: float, y_px: float) -> None:
        under = scene.pane_at(x_px, y_px)
        if under is None or under is origin:
            return
        if shown:
            edits.move_trace(state, origin.pane, shown.plot, under.pane)
        else:
            state.rearrange(layout.swap(state.tree, origin.pane, under.pane))

    return _Drag(move, release)
