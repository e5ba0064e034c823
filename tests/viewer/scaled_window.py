"""Prints the columns of a step, its tick and a cursor, since Qt takes a display scale only as it starts."""

import json
import sys
import tempfile
from pathlib import Path

from PyQt6.QtGui import QCursor
from PyQt6.QtWidgets import QApplication

from pipeline.client.connect import connect
from pipeline.viewer.model.timeline import Timeline
from pipeline.viewer.session.files import SessionFile
from pipeline.viewer.widgets.window import Window
from tests.support.waiting import wait_until
from tests.viewer.producers import stacked
from tests.viewer.screen import has_colour, pixels_of, runs

application, hub = QApplication([]), connect(sys.argv[1])
QCursor.setPos(1919, 1199)  # Off the window, whose handles would show.
square = hub.latest("Square", 0.1)
step_ns = int(square.time_ns[1:][square.values[1:] > square.values[:-1]][0])
with tempfile.TemporaryDirectory() as directory:
    session = stacked(["Square"], size_pt=(900, 500))
    window = Window(lambda: hub, SessionFile(Path(directory, "session.conf")), session)
    timeline = Timeline(
        span_ns=3_700_000, stop_ns=step_ns + 2_000_000, origin_ns=step_ns - 500_000_000, is_live=False
    )
    window.state.navigation.shared.jump(timeline)
    window.show()

    def columns(colour, rows):
        pixels = pixels_of(window.canvas.widget.grabFramebuffer())
        plot = window.scene.panes[0].plot
        return runs(
            has_colour(pixels[rows(plot), plot.left_px : plot.right_px], colour, window.context.theme.plot)
        )

    def is_drawn():
        application.processEvents()
        placed = window.scene.panes[0]
        return placed.shown[0].reading.width_px == placed.plot.width_px

    wait_until(is_drawn)
    theme = window.context.theme
    # The line rises from the sample before, so the step is where it reaches the top.
    step = columns(window.scene.panes[0].shown[0].colour, lambda plot: plot.top_px + plot.height_px // 20)[
        0
    ].mean()
    ticks = columns(theme.dim_text, lambda plot: plot.bottom_px + 1).mean(axis=1)
    session.has_cursors, session.cursors_ns = True, (500_000_000, 0)
    (cursor,) = columns(theme.text, lambda plot: plot.middle_px[1]).mean(axis=1)
    found = {"step": step, "tick": ticks[abs(ticks - step).argmin()], "cursor": cursor}
    print(json.dumps(found | {"pixel_ratio": window.canvas.pixel_ratio}))
    window.close()
