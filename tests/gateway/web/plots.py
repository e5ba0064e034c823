"""Layouts for a tab to start with, and what its panes' canvases really hold."""

import base64
import threading
import zlib
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, takewhile

import numpy as np

from tests.support.waiting import wait_until

GREEN, BLUE = "#00ff00", "#0000ff"
"""Nothing else in a pane is near these, so their pixels are a trace's."""

_SNAPSHOT = """(async () => {
  await new Promise(requestAnimationFrame);
  app.redraw();
  await new Promise(requestAnimationFrame);
  const { canvas, scene, pane } = grid.views[argument];
  const { left, top, width, height } = scene.plot;
  // From a copy, since a canvas that is often read is drawn in another way.
  const copy = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  copy.drawImage(canvas, -left, -top);
  const axes = scene.bands.flatMap((band) => band.axes);
  const { startNs, stopNs } = app.navigation.of(pane).range;
  const known = {
    start_ns: String(startNs),
    stop_ns: String(stopNs),
    scales: axes.map(({ scale }) => [scale.low, scale.high]),
    ticks: Object.fromEntries(scene.ticks.map(({ x, label }) => [label, x - left])),
    cursors: scene.cursors.filter(({ flag }) => !flag).map(({ x }) => x - left),
  };
  const reader = new FileReader();
  const raw = new Blob([copy.getImageData(0, 0, width, height).data]).stream();
  reader.readAsDataURL(await new Response(raw.pipeThrough(new CompressionStream("deflate"))).blob());
  await new Promise((resolve) => (reader.onload = resolve));
  return { ...known, width, pixels: reader.result.split(",")[1] };
})()"""


def layout(*panes, **fields):
    """A pane is a list of plots, and a plot is a key or its fields. The first two are green and blue."""

    def plot(given, colour):
        return {"colour": colour, "width": 1} | ({"key": given} if isinstance(given, str) else given)

    plots = [[plot(given, (GREEN, BLUE)[at % 2]) for at, given in enumerate(pane)] for pane in panes]
    return {"version": 1, "panes": [{"plots": each} for each in plots], **fields}


@dataclass
class Picture:
    """A pane's plot, in the screen's pixels."""

    pixels: np.ndarray
    start_ns: int
    stop_ns: int
    scales: list
    ticks: dict
    cursors: list

    def mask(self, colour=GREEN):
        wanted = np.array(list(bytes.fromhex(colour[1:])), np.int16)
        return (abs(self.pixels - wanted) < 100).all(axis=2)

    def columns(self, colour=GREEN):
        """Whether each has any of the trace."""
        return self.mask(colour).any(axis=0)

    def band(self, kind):
        """Whether each column is marked as `lost` (red) or `invalid` (violet)."""
        red, green, blue = self.pixels[2].T
        return (red > green + 20) & ((blue > green + 20) == (kind == "invalid"))

    def column_at(self, time_ns):
        return (int(time_ns) - self.start_ns) * self.pixels.shape[1] / (self.stop_ns - self.start_ns)

    def row_at(self, value, axis=0):
        low, high = self.scales[axis]
        return (high - value) / (high - low) * self.pixels.shape[0]


def runs(flags):
    """The first index of each run of true values, and the one after its last."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()


def picture(tab, pane=0):
    found = tab.read(_SNAPSHOT, pane)
    raw = zlib.decompress(base64.b64decode(found.pop("pixels")))
    pixels = np.frombuffer(raw, np.uint8).reshape(-1, found.pop("width"), 4)
    times = {name: int(found[name]) for name in ("start_ns", "stop_ns")}
    return Picture(pixels[..., :3].astype(np.int16), **found | times)


def drawn(tab, pane=0, colour=GREEN):
    """The picture, once it has the trace."""
    return wait_until(lambda: (found := picture(tab, pane)).columns(colour).any() and found)


def settled(tab, pane=0):
    """The picture of a stopped view, once the hub has answered for just that range."""
    frame = "app.feed.subscriptions.get('shared')?.frame"
    tab.wait(f"['startNs', 'stopNs'].every(end => {frame}?.[end] === app.navigation.shared.range[end])")
    return picture(tab, pane)


def look_at(tab, start_ns, stop_ns):
    span = "{ startNs: BigInt(argument[0]), stopNs: BigInt(argument[1]) }"
    tab.wait("app.feed.widthPx")
    tab.read(f"app.navigation.lookAt({span}), app.changed()", [str(start_ns), str(stop_ns)])
    return settled(tab)


def point(tab, across, down=0.5, pane=0):
    """Where these shares of a pane's plot are, for the mouse."""
    plot = tab.wait("grid.views[argument].scene?.plot", pane)
    canvas, scale = tab.page.locator(".pane canvas").nth(pane).bounding_box(), tab.read("devicePixelRatio")
    x, y = plot["left"] + across * plot["width"], plot["top"] + down * plot["height"]
    return canvas["x"] + x / scale, canvas["y"] + y / scale


def drag(tab, start, end):
    tab.page.mouse.move(*start)
    tab.page.mouse.down()
    tab.page.mouse.move(*end, steps=3)
    tab.page.mouse.up()


@contextmanager
def playing(producer, values):
    """`values(number)` are those of each update, for as long as this is entered."""
    stopping = threading.Event()
    numbers = takewhile(lambda _: not stopping.is_set(), count(producer.updates))
    thread = threading.Thread(target=producer.play, args=[map(values, numbers)])
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
