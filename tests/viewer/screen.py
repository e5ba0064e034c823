"""A real window, worked with real X events and read back as pixels."""

import subprocess
from contextlib import contextmanager, nullcontext

import numpy as np
from PyQt6 import sip
from PyQt6.QtCore import QPoint, Qt
from PyQt6.QtGui import QImage, QWindow
from PyQt6.QtWidgets import QApplication, QFileDialog, QMenu

from pipeline.viewer.model.timeline import Interval
from pipeline.viewer.widgets.window import Window
from tests.support.desktop import environment

TIMEOUT_MS = 30_000
WHEEL_IN, WHEEL_OUT = 4, 5
DOUBLE_CLICK_MS = 150


def pixels_of(image: QImage) -> np.ndarray:
    image = image.convertToFormat(QImage.Format.Format_RGBA8888)
    flat = np.frombuffer(image.constBits().asstring(image.sizeInBytes()), np.uint8)
    return flat.reshape(image.height(), image.width(), 4)[:, :, :3].astype(int)


def has_colour(pixels: np.ndarray, colour, ground) -> np.ndarray:
    """Where the colour covers at least about two thirds of a pixel."""
    blank, ink = np.array(ground[:3]), np.array(colour[:3]) - ground[:3]
    cover = (pixels - blank) @ ink / (ink @ ink)
    return (cover > 0.62) & (np.abs(pixels - blank - cover[..., None] * ink).max(axis=-1) < 20)


def runs(mask: np.ndarray) -> np.ndarray:
    """Rows of first and end."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


@contextmanager
def _one_gesture():
    """However far a busy machine draws its events apart."""
    QApplication.setDoubleClickInterval(TIMEOUT_MS)
    try:
        yield
    finally:
        QApplication.setDoubleClickInterval(DOUBLE_CLICK_MS)


class _EventMarker(QWindow):
    """A window that is never shown. The X server's word of its new size comes behind all earlier events.

    A round trip to the server is not enough, since Qt reads events on a thread that may be kept waiting.
    """

    def __init__(self) -> None:
        super().__init__()
        self.resize(1, 1)
        self.create()
        self._asked = self._reported = 1

    def send(self):
        """Returns a condition, which holds once Qt has handled every event that the server had before."""
        self._asked = asked = self._asked + 1
        self.resize(asked, 1)
        return lambda: self._reported >= asked

    def resizeEvent(self, event) -> None:  # noqa: N802
        self._reported = event.size().width()


class Screen:
    """Panes and traces are given by number. A place is a QPoint on the whole screen."""

    def __init__(
        self, qtbot, display: str, connect, session_file, session, streamer=None, opened=None
    ) -> None:
        self._qtbot, self._display, self._marker = qtbot, display, _EventMarker()
        QApplication.setDoubleClickInterval(DOUBLE_CLICK_MS)
        self.move_away()
        self.window = Window(connect, session_file, session, streamer, opened)
        self.state, self.context = self.window.state, self.window.context
        self.navigation, self.status = self.state.navigation, self.window.status_bar
        self.window.show()
        self.focus(self.window)

    def close(self) -> None:
        if not sip.isdeleted(self.window):
            with self._qtbot.waitSignal(self.window.destroyed, timeout=TIMEOUT_MS):
                self.window.close()

    def wait(self, condition):
        found = []
        self._qtbot.waitUntil(lambda: bool(found.append(condition()) or found[-1]), timeout=TIMEOUT_MS)
        return found[-1]

    def catch_up(self) -> None:
        """Until the window has handled every click, key and move of a window that has happened so far."""
        self.wait(self._marker.send())

    # What it shows

    @property
    def timeline(self):
        return self.navigation.shared.timeline

    def pane(self, number: int = 0):
        self.window.drawing()
        return self.window.scene.panes[number]

    def plotted(self) -> list[list[str]]:
        return [[plot.key for plot in pane.plots] for pane in self.state.panes]

    def texts(self) -> list[str]:
        return [label.text for label in self.window.drawing().labels]

    def settle(self) -> None:
        """Until every trace against time shows what was fetched for the present view."""

        def is_fresh():
            self.window.drawing()
            timed = [each for each in self.window.scene.panes if each.kind.has_waveforms]
            views = [
                (shown.reading.interval, shown.reading.width_px)
                == (each.timeline.interval, each.plot.width_px)
                for each in timed
                for shown in each.shown
            ]
            return views and all(views)

        self.wait(is_fresh)

    def pause(self) -> None:
        """Stop the view, and wait for the picture that it then keeps."""
        self.settle()
        self.press("space")
        assert self.navigation.is_paused
        self.wait(lambda: self.state.frame.newest_ns > self.timeline.stop_ns)
        self.settle()

    def look_at(self, start_ns: int, stop_ns: int) -> None:
        self.wait(lambda: self.timeline.origin_ns)
        self.context.attempt(
            lambda: self.navigation.shared.move(self.timeline.fitted(Interval(start_ns, stop_ns)))
        )
        self.settle()

    def where(self, colour, box) -> np.ndarray:
        pixels = pixels_of(self.window.canvas.widget.grabFramebuffer())
        inside = pixels[box.top_px : box.bottom_px, box.left_px : box.right_px]
        return has_colour(inside, colour, self.context.theme.plot)

    def ink(self, pane: int = 0, trace: int = 0) -> np.ndarray:
        placed = self.pane(pane)
        return self.where(placed.shown[trace].colour, placed.plot)

    def marks(self, colour, pane: int = 0) -> np.ndarray:
        """The columns of each band of this colour."""
        return runs(self.where(colour, self.pane(pane).plot)[1])

    def column_of(self, time_ns: int, pane: int = 0) -> float:
        placed = self.pane(pane)
        return placed.timeline.interval.to_px(np.array([time_ns]), placed.plot.width_px)[0]

    def row_of(self, value: float, pane: int = 0, trace: int = 0) -> int:
        placed = self.pane(pane)
        shown = placed.shown[trace]
        return (
            int(placed.band_of(shown).to_y_px(shown.scale.shares(np.array([value])))[0]) - placed.plot.top_px
        )

    def readout(self, row: int = 0) -> dict[str, str]:
        table = self.window.readout.table
        titles = (table.horizontalHeaderItem(column).text().strip() for column in range(table.columnCount()))
        return {
            title: item.text() for column, title in enumerate(titles) if (item := table.item(row, column))
        }

    # Places

    def on_canvas(self, x_px: float, y_px: float) -> QPoint:
        return self.window.canvas.widget.mapToGlobal(QPoint(int(x_px), int(y_px)))

    def on_plot(self, column: float, row: float = 40, pane: int = 0) -> QPoint:
        plot = self.pane(pane).plot
        return self.on_canvas(plot.left_px + column, plot.top_px + row)

    def on_target(self, action: str, pane: int | None = 0, matches=lambda subject: True) -> QPoint:
        if action == "legend":  # Its names move up once a new source is no longer marked as connecting.
            self.wait(lambda: all(source.state != "connecting" for source in self.state.sources))
        self.window.drawing()
        placed = None if pane is None else self.window.scene.panes[pane]
        targets = (each for each in self.window.scene.targets if (each.action, each.pane) == (action, placed))
        box = next(each.box for each in targets if matches(each.subject))
        return self.on_canvas(
            box.middle_px[0], box.top_px + box.height_px // 4 if action == "axis" else box.middle_px[1]
        )

    def on_widget(self, widget) -> QPoint:
        self.wait(widget.isVisible)
        self.catch_up()
        return widget.mapToGlobal(widget.rect().center())

    def on_button(self, action) -> QPoint:
        action = self.window.commands[action] if isinstance(action, str) else action
        bars = self.window.view_bar, self.window.trigger_bar, self.window.trigger_bar.more_bar
        return self.on_widget(next(filter(None, (bar.widgetForAction(action) for bar in bars))))

    def signal_item(self, name: str):
        tree = self.window.signal_tree.tree
        sources = (tree.topLevelItem(number) for number in range(tree.topLevelItemCount()))
        items = (source.child(number) for source in sources for number in range(source.childCount()))
        return next((item for item in items if item.text(0) == name), None)

    def on_signal(self, name: str) -> QPoint:
        tree, item = self.window.signal_tree.tree, self.wait(lambda: self.signal_item(name))
        return tree.viewport().mapToGlobal(tree.visualItemRect(item).topLeft() + QPoint(20, 6))

    # The mouse and the keys

    def do(self, *arguments: object) -> None:
        """Qt runs meanwhile, since a drag has a loop of its own that must see each step."""
        with subprocess.Popen(
            ["xdotool", *map(str, arguments)], env=environment(DISPLAY=self._display)
        ) as process:
            self.wait(lambda: process.poll() is not None)
        assert process.returncode == 0
        self.catch_up()

    def move_away(self) -> None:
        self.do("mousemove", 1919, 1199)

    def point(self, place: QPoint) -> None:
        self.do("mousemove", place.x(), place.y())
        # On a slow machine the pointer rests long enough for a tool tip, which would take the next click.
        for each in QApplication.topLevelWidgets():
            if each.windowType() == Qt.WindowType.ToolTip:
                each.hide()

    def click(self, place: QPoint, button: int = 1, times: int = 1) -> None:
        self.point(place)
        with _one_gesture() if times > 1 and button == 1 else nullcontext():
            self.do("click", "--repeat", times, "--delay", 1, button)

    def drag(self, start: QPoint, end: QPoint, *, holding: str = "") -> None:
        steps = [start + (end - start) * share for share in (0.25, 0.5, 0.75, 1)]
        moves = [word for step in steps for word in ("mousemove", step.x(), step.y(), "sleep", 0.03)]
        self.point(start)
        self.do(
            *("keydown", holding) * bool(holding),
            "mousedown",
            1,
            *moves,
            "mouseup",
            1,
            *("keyup", holding) * bool(holding),
        )

    def press(self, *keys: str) -> None:
        self.do("key", *keys)

    def enter(self, field, text: str) -> None:
        self.click(self.on_widget(field))
        self.submit(text)

    def submit(self, text: str) -> None:
        self.press("ctrl+a")
        self.do("type", "--delay", 1, "--", text)
        self.press("Return")

    def save_as(self, path) -> None:
        dialog = self.dialog(QFileDialog)
        self.press("ctrl+a")
        self.do("type", "--delay", 1, path)
        while (
            not sip.isdeleted(dialog) and dialog.isVisible()
        ):  # The first may only close a list of completions.
            self.focus(dialog)
            self.press("Return")
        self.wait(
            lambda: self.status.notice.text.startswith("Saved") and str(path) in self.status.notice.text
        )
        self.focus()

    def choose(self, combo, text: str) -> None:
        self.wait(lambda: combo.findText(text) >= 0)
        # A bar may still be laying itself out.
        for _ in range(5):
            self.point(place := self.on_widget(combo))
            if self.on_widget(combo) == place:
                break
        view = combo.view()
        with _one_gesture():  # A release that came late would close the list again.
            self.do("click", 1)
            self.wait(view.isVisible)
        self.catch_up()  # The list may open under the pointer, which then picks a row.
        steps = combo.findText(text) - max(view.currentIndex().row(), 0)
        self.press(*["Down" if steps > 0 else "Up"] * abs(steps), "Return")
        self.wait(lambda: not view.isVisible())

    def menu(self, place: QPoint, *path: str) -> None:
        """Right-click, and follow the items with these texts."""
        self.click(place, 3)
        menu = self.wait(QApplication.activePopupWidget)
        for text in path:
            self.wait(menu.isVisible)
            action = next(each for each in menu.actions() if each.text() == text)
            middle, inner = menu.mapToGlobal(menu.actionGeometry(action).center()), action.menu()
            self.point(middle - QPoint(9, 0))
            self.click(middle)
            menu = inner
        self.wait(lambda: not isinstance(QApplication.activePopupWidget(), QMenu))

    def dialog(self, kind):
        found = self.wait(
            lambda: next((each for each in self.window.findChildren(kind) if each.isVisible()), None)
        )
        self.focus(found)
        return found

    def focus(self, window=None) -> None:
        """There is no window manager to do it."""
        window = window or self.window
        self.wait(lambda: window.activateWindow() or window.isActiveWindow())
        self.catch_up()
