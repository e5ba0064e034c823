"""A real window, worked with real X events and read back as pixels."""

import os
import subprocess

import numpy as np
from PyQt6.QtCore import QPoint
from PyQt6.QtGui import QImage

from pipeline.viewer.draw.theme import DARK
from pipeline.viewer.model.timeline import Interval
from pipeline.viewer.window import Window

TIMEOUT_MS = 30_000
WHEEL_IN, WHEEL_OUT = 4, 5


def pixels_of(image: QImage) -> np.ndarray:
    image = image.convertToFormat(QImage.Format.Format_RGBA8888)
    flat = np.frombuffer(image.constBits().asstring(image.sizeInBytes()), np.uint8)
    return flat.reshape(image.height(), image.width(), 4)[:, :, :3].astype(int)


def has_colour(pixels: np.ndarray, colour) -> np.ndarray:
    """Where the colour covers at least about two thirds of a pixel."""
    blank, ink = np.array(DARK.lane[:3]), np.array(colour[:3]) - DARK.lane[:3]
    cover = (pixels - blank) @ ink / (ink @ ink)
    return (cover > 0.62) & (np.abs(pixels - blank - cover[..., None] * ink).max(axis=-1) < 20)


def runs(mask: np.ndarray) -> np.ndarray:
    """Rows of first and end."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def xdotool(display: str, *arguments: object) -> str:
    command, env = ["xdotool", *map(str, arguments)], {**os.environ, "DISPLAY": display}
    return subprocess.run(command, env=env, check=True, capture_output=True, text=True, timeout=30).stdout


class Screen:
    def __init__(self, qtbot, display: str, hub) -> None:
        self._qtbot, self._display = qtbot, display
        self.do("mousemove", 1919, 1199)  # Off the window, so that pointing anywhere is a move.
        self.window = Window(hub)
        self.state = self.window.state
        with qtbot.waitActive(self.window, timeout=TIMEOUT_MS):
            self.window.show()
            self.window.activateWindow()

    def close(self) -> None:
        with self._qtbot.waitSignal(self.window.destroyed, timeout=TIMEOUT_MS):
            self.window.close()

    def wait(self, condition) -> None:
        self._qtbot.waitUntil(lambda: bool(condition()), timeout=TIMEOUT_MS)

    def settle(self) -> None:
        """Until every lane on screen shows what was fetched for the present view."""

        def is_fresh():
            view = self.state.timeline.interval, self.state.layout.plot.width_px
            readings = [self.state.snapshot.readings.get(lane.key) for lane in self.state.page]
            return readings and all(each and (each.interval, each.width_px) == view for each in readings)

        self.wait(is_fresh)

    def look_at(self, start_ns: int, stop_ns: int) -> None:
        self.state.move(self.state.timeline.fitted(Interval(start_ns, stop_ns)))
        self.settle()

    def lane(self, row: int = 0) -> np.ndarray:
        pixels, box = pixels_of(self.window.canvas.widget.grabFramebuffer()), self.state.layout.lane(row)
        return pixels[box.top_px : box.bottom_px, box.left_px : box.right_px]

    def ink(self, row: int = 0) -> np.ndarray:
        """Where a lane's trace is."""
        return has_colour(self.lane(row), DARK.traces[self.state.page[row].number % len(DARK.traces)])

    def marks(self, colour, row: int = 0) -> np.ndarray:
        """The columns of each band of this colour."""
        return runs(has_colour(self.lane(row)[1], colour))

    def texts(self) -> list[str]:
        return [label.text for label in self.window.drawing().labels]

    def column_of(self, time_ns: int) -> float:
        return self.state.timeline.interval.to_px(np.array([time_ns]), self.state.layout.plot.width_px)[0]

    def point(self, column: float, row: int = 0) -> None:
        box = self.state.layout.lane(row)
        place = self.window.canvas.widget.mapToGlobal(QPoint(box.left_px + round(column), box.top_px + 5))
        self.do("mousemove", place.x(), place.y())

    def wheel(self, button: int, notches: int) -> None:
        self.do("click", "--repeat", notches, "--delay", 1, button)

    def do(self, *arguments: object) -> None:
        xdotool(self._display, *arguments)
