"""A frame of the real window, on a real hub's rings, against pyqtgraph with the samples in its own memory."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from statistics import median

import numpy as np
import pyqtgraph
from PyQt6.QtCore import QSize
from PyQt6.QtWidgets import QApplication

import pipeline
from bench.hub import running_hub, wait_for
from bench.race import Race
from bench.result import Result
from pipeline.client.local import LocalHub
from pipeline.viewer.feed.frames import Fetcher
from pipeline.viewer.model.layout import PALETTE, Pane, Plot, grid
from pipeline.viewer.model.state import Session
from pipeline.viewer.model.timeline import Interval
from pipeline.viewer.session.files import SessionFile
from pipeline.viewer.widgets.window import Window

PANES, PANE_TRACES = 4, 4
NAMES = [f"ch{number}" for number in range(PANES * PANE_TRACES)]
SIZE = QSize(1280, 720)
"""Of the plots alone. Our window has its bars besides."""
STEP_NS, UPDATE_SAMPLES, STREAMED_SAMPLES = 1000, 1000, 11_000_000
FEW, MANY, MORE = 1600, 1_000_000, 10_000_000
SCROLLED_SHARE = 1 / 400
ROUNDS, ROUND_FRAMES = 7, 3

Frame = Callable[[int, int], None]
"""Draws so many samples of each trace, from this one on."""


def run() -> Iterator[Result]:
    values = _signals()
    with _application(), running_hub(window_s=20) as hub, tempfile.TemporaryDirectory() as directory:
        _stream(hub, values)
        ours, theirs = _our_window(hub, Path(directory)), _pyqtgraph(values)
        cases = (ours, FEW), (theirs, FEW), (ours, MANY), (theirs, MANY), (ours, MORE)
        ours_few, theirs_few, ours_many, theirs_many, ours_more = _race(cases)
        QApplication.closeAllWindows()
    for title, times, target in (
        ("1 M samples a trace / pyqtgraph's", Race(ours_many, theirs_many), 1 / 3),
        ("1,600 samples a trace / pyqtgraph's", Race(ours_few, theirs_few), 2),
        ("10 M samples a trace / with 1 M", Race(ours_more, ours_many), 1.3),
    ):
        yield Result.of_rounds(
            f"Time of a frame with {title}", times.time_ratios, times.detail, at_most=target
        )


@contextmanager
def _application() -> Iterator[QApplication]:
    """On an X server of its own, which ends with its last client."""
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "3000x1000x24", "-nolisten", "tcp", "-terminate"]
    reader, writer = os.pipe()
    os.posix_spawnp("Xvfb", command, os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, writer, 1)])
    os.close(writer)
    with os.fdopen(reader) as announced:
        application = QApplication(["bench", "-platform", "xcb", "-display", f":{int(announced.readline())}"])
    yield application


def _signals() -> np.ndarray:
    """Each has a slow wave, a fast one and noise, so that there is something to draw at every zoom."""
    times, random = np.arange(STREAMED_SAMPLES, dtype=np.float32), np.random.default_rng(1)
    values = np.empty((len(NAMES), STREAMED_SAMPLES), np.float32)
    for number, row in enumerate(values):
        row[:] = np.sin(times / 1e5 + number) + 0.3 * np.sin(times / 100 + number) + number % PANE_TRACES
        row += 0.05 * random.standard_normal(STREAMED_SAMPLES, np.float32)
    return values


def _stream(hub: LocalHub, values: np.ndarray) -> None:
    timing = {"unit": "V", "rate_hz": 1e9 / STEP_NS, "time_mode": "first", "time_signal": "Time"}
    signals = [pipeline.Signal(name, "float32", UPDATE_SAMPLES, **timing) for name in NAMES]
    with pipeline.Streamer([pipeline.Signal("Time", "uint64"), *signals], port=0) as streamer:
        hub.add_source(f"127.0.0.1:{streamer.port}", clock="fixed")
        streamer.wait_for_client(60)
        started_s = time.monotonic()
        for first in range(0, STREAMED_SAMPLES, UPDATE_SAMPLES):
            time.sleep(max(started_s + first * STEP_NS / 1e9 - time.monotonic(), 0))
            update = dict(zip(NAMES, values[:, first : first + UPDATE_SAMPLES], strict=True))
            streamer.send({"Time": first * STEP_NS, **update}, time_ns=(first + UPDATE_SAMPLES) * STEP_NS)
        wait_for(lambda: hub.measure(NAMES[-1]).count > 0.99 * STREAMED_SAMPLES)


def _our_window(hub: LocalHub, directory: Path) -> Frame:
    """A frame is its queries, which the window would run on another thread, and then its drawing."""
    plots = [Plot(name, PALETTE[number % PANE_TRACES]) for number, name in enumerate(NAMES)]
    tree = grid([Pane(plots[at : at + PANE_TRACES]) for at in range(0, len(plots), PANE_TRACES)], 2, 2)
    window = Window(lambda: LocalHub(hub.instance.run_dir), SessionFile(directory / "session"), Session(tree))
    window.canvas.widget.setFixedSize(SIZE)
    window.resize(SIZE + QSize(240, 120))
    window.show()
    wait_for(lambda: QApplication.processEvents() or window.state.frame.edge_ns)
    window.frame_timer.stop()
    fetcher, shared, (first_ns, _) = Fetcher(), window.state.navigation.shared, hub.extent(NAMES[0])

    def frame(samples: int, first: int) -> None:
        start_ns = first_ns + first * STEP_NS
        shared.move(shared.timeline.fitted(Interval(start_ns, start_ns + samples * STEP_NS)))
        requests = [replace(each.request, timeline=shared.timeline) for each in window.scene.panes]
        window.state.adopt_frame(fetcher.fetch(hub, requests))
        scene = window.scene
        window.canvas.widget.update()
        while window.scene is scene:
            QApplication.processEvents()
        drawn = [len(shown.values) for each in window.scene.panes for shown in each.shown]
        assert len(drawn) == len(NAMES)
        assert min(drawn) >= FEW

    return frame


class _Plots(pyqtgraph.GraphicsLayoutWidget):
    painted = 0

    def paintEvent(self, event: object) -> None:  # noqa: N802
        super().paintEvent(event)
        self.painted += 1


def _pyqtgraph(values: np.ndarray) -> Frame:
    """With its advice for speed: thin pens, no antialiasing, no check for NaN, and fixed ranges."""
    widget, times_s = _Plots(), np.arange(STREAMED_SAMPLES) * (STEP_NS / 1e9)
    plots = [widget.addPlot(row=number // 2, col=number % 2) for number in range(PANES)]
    curves = [
        plot.plot(pen=colour, skipFiniteCheck=True) for plot in plots for colour in PALETTE[:PANE_TRACES]
    ]
    for plot in plots:
        plot.setDownsampling(auto=True, mode="peak")
        plot.showGrid(x=True, y=True)
        plot.setRange(xRange=(0, 1), yRange=(float(values.min()), float(values.max())))
    widget.setFixedSize(SIZE)
    widget.move(1600, 0)
    widget.show()

    def frame(samples: int, first: int) -> None:
        shown, painted = slice(first, first + samples), widget.painted
        for curve in curves:
            curve.clear()  # Or the change of range would reduce the old samples once more.
        for plot in plots:
            plot.setXRange(times_s[first], times_s[first + samples], padding=0)
        for curve, row in zip(curves, values, strict=True):
            curve.setData(times_s[shown], row[shown], skipFiniteCheck=True)
        while widget.painted == painted:
            QApplication.processEvents()

    return frame


def _race(cases: tuple[tuple[Frame, int], ...]) -> list[list[float]]:
    """Each one's median seconds in each round. They take turns, and a turn's first frame is not counted."""
    taken_s: list[list[float]] = [[] for _ in cases]
    steps = [count() for _ in cases]
    for _ in range(ROUNDS):
        for (frame, samples), rounds_s, step in zip(cases, taken_s, steps, strict=True):
            frames_s = []
            for _ in range(ROUND_FRAMES + 1):
                started_s = time.perf_counter()
                frame(samples, next(step) % 30 * round(samples * SCROLLED_SHARE))
                frames_s.append(time.perf_counter() - started_s)
            rounds_s.append(median(frames_s[1:]))
            QApplication.processEvents()
    return taken_s
