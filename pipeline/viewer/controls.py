"""What the mouse and the keys do."""

from __future__ import annotations

from collections.abc import Callable

from PyQt6.QtCore import QEvent, QObject, Qt, pyqtSignal
from PyQt6.QtGui import QEnterEvent, QKeyEvent, QMouseEvent, QSinglePointEvent, QWheelEvent

from pipeline.viewer.state import ViewState
from pipeline.viewer.timeline import Timeline

NOTCH = 120
"""Qt's units for one click of a wheel. A touchpad sends fractions of it."""
MOST_NOTCHES = 20
DRAG_START_PT = 4
"""A click that wobbles by less does not hold the view."""
PAN_SHARE = 0.1

_KEYS: dict[int, Callable[[ViewState], None]] = {
    Qt.Key.Key_Space: ViewState.toggle_hold,
    Qt.Key.Key_L: ViewState.go_live,
    Qt.Key.Key_F: ViewState.fit,
    Qt.Key.Key_Plus: lambda state: state.zoom(1),
    Qt.Key.Key_Equal: lambda state: state.zoom(1),
    Qt.Key.Key_Minus: lambda state: state.zoom(-1),
    Qt.Key.Key_Left: lambda state: state.pan(-PAN_SHARE),
    Qt.Key.Key_Right: lambda state: state.pan(PAN_SHARE),
    Qt.Key.Key_Up: lambda state: state.scroll(-1),
    Qt.Key.Key_Down: lambda state: state.scroll(1),
    Qt.Key.Key_PageUp: lambda state: state.scroll(-state.layout.rows),
    Qt.Key.Key_PageDown: lambda state: state.scroll(state.layout.rows),
    Qt.Key.Key_Home: lambda state: state.scroll_to(0),
    Qt.Key.Key_End: lambda state: state.scroll_to(state.last_first_lane),
    Qt.Key.Key_BracketLeft: lambda state: state.add_rows(-1),
    Qt.Key.Key_BracketRight: lambda state: state.add_rows(1),
}


class Controls(QObject):
    """An event filter for the canvas. vispy's own events would do, but it drops quick mouse moves."""

    changed = pyqtSignal(arguments=())

    def __init__(self, state: ViewState, canvas: QObject) -> None:
        super().__init__()
        self._state = state
        self.pointer_px: tuple[float, float] | None = None
        self._pressed_px: float | None = None
        self._dragged: Timeline | None = None
        self._spare_notches = 0.0
        canvas.installEventFilter(self)

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:  # noqa: N802
        if isinstance(event, QWheelEvent):
            self._wheel(event)
        elif isinstance(event, QMouseEvent):
            self._mouse(event)
        elif isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress and event.key() in _KEYS:
            _KEYS[event.key()](self._state)
        elif isinstance(event, QEnterEvent):
            self._point(event)
        elif event and event.type() == QEvent.Type.Leave:
            self.pointer_px = None
        else:
            return False
        self.changed.emit()
        return True

    def _point(self, event: QSinglePointEvent) -> float:
        position_px = event.position() * self._state.layout.pixel_ratio
        self.pointer_px = position_px.x(), position_px.y()
        return position_px.x()

    def _wheel(self, event: QWheelEvent) -> None:
        state, share = self._state, self._state.layout.share_at(self._point(event))
        across, notches = event.angleDelta().x() / NOTCH, event.angleDelta().y() / NOTCH
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            state.add_rows(-self._whole(notches))
        elif share < 0 or event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            state.scroll(-self._whole(notches or across) * max(state.layout.rows // 4, 1))
        elif abs(across) > abs(notches):
            state.pan(-across * PAN_SHARE)
        else:
            state.zoom(min(max(notches, -MOST_NOTCHES), MOST_NOTCHES), share)
        if self._dragged and self.pointer_px:  # The drag goes on from the new view.
            self._pressed_px, self._dragged = self.pointer_px[0], state.timeline

    def _whole(self, notches: float) -> int:
        whole = int(self._spare_notches + notches)
        self._spare_notches += notches - whole
        return whole

    def _mouse(self, event: QMouseEvent) -> None:
        state, x_px = self._state, self._point(event)
        is_left = event.button() == Qt.MouseButton.LeftButton
        if is_left:
            is_press = event.type() == QEvent.Type.MouseButtonPress and state.layout.share_at(x_px) >= 0
            self._pressed_px, self._dragged = x_px if is_press else None, None
            if event.type() == QEvent.Type.MouseButtonDblClick:
                state.go_live()
        elif self._pressed_px is not None:
            moved_px = x_px - self._pressed_px
            if self._dragged or abs(moved_px) >= state.layout.px(DRAG_START_PT):
                # From where the drag began, since in a short view one pixel is less than a nanosecond.
                self._dragged = self._dragged or state.timeline
                state.move(self._dragged.panned(-moved_px / state.layout.plot.width_px))
