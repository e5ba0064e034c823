"""What lies over the traces and can be dragged: the cursors, and the trigger's instant and levels."""

from __future__ import annotations

import numpy as np

from pipeline.viewer.model.box import Box
from pipeline.viewer.model.levels import LEVEL_KINDS, TWO_LEVEL_KINDS, shown_fields
from pipeline.viewer.render.painter import Painter
from pipeline.viewer.render.scene import PaneScene, Target
from pipeline.viewer.render.theme import faded

FLAG_PT = 7
GRIP_PT = 4
DASH_PT = 4


def paint_markers(painter: Painter, placed: PaneScene) -> None:
    plot, timeline = placed.plot, placed.timeline
    if timeline.capture and (line := _line_at(painter, placed, 0)):
        painter.drawing.over.add_dashes(line, painter.px(DASH_PT), painter.theme.warning)
        painter.flag(
            "T",
            Box.around(line.left_px, plot.top_px + painter.px(FLAG_PT), painter.px(FLAG_PT)),
            painter.theme.warning,
        )
    _paint_levels(painter, placed)
    if painter.state.session.has_cursors:
        for number, offset_ns in enumerate(painter.state.session.cursors_ns):
            _paint_cursor(painter, placed, number, offset_ns)


def _line_at(painter: Painter, placed: PaneScene, offset_ns: int) -> Box | None:
    """The column of pixels in which a sample of that time is drawn."""
    plot, interval = placed.plot, placed.timeline.interval
    since_ns = placed.timeline.origin_ns + offset_ns - interval.start_ns
    if not 0 <= since_ns <= interval.span_ns:
        return None
    left_px = plot.left_px + min(since_ns * plot.width_px // interval.span_ns, plot.width_px - 1)
    return plot.across(left_px, left_px + painter.px(1))


def _paint_cursor(painter: Painter, placed: PaneScene, number: int, offset_ns: int) -> None:
    """One that is out of view leaves its flag at the edge, from where it can be fetched."""
    plot, reach_px, name = placed.plot, painter.px(FLAG_PT), "AB"[number]
    hint, y_px = f"Drag cursor {name}", plot.bottom_px - reach_px
    if line := _line_at(painter, placed, offset_ns):
        painter.drawing.over.add(line, painter.theme.text)
        grip = line.across(line.left_px - painter.px(GRIP_PT), line.right_px + painter.px(GRIP_PT))
        painter.offer(Target("cursor", grip, placed, number, hint))
        flag, colour = Box.around(line.left_px, y_px, reach_px), painter.theme.text
    else:
        is_before = placed.timeline.origin_ns + offset_ns < placed.timeline.interval.start_ns
        x_px = plot.left_px + reach_px if is_before else plot.right_px - reach_px
        flag = Box.around(x_px, y_px - (1 - number) * (2 * reach_px + 1), reach_px)
        colour = painter.theme.dim_text
    painter.flag(name, flag, painter.theme.accent if number == painter.state.chosen_cursor else colour)
    painter.offer(Target("cursor", flag, placed, number, hint))


def _paint_levels(painter: Painter, placed: PaneScene) -> None:
    status, catalogue = painter.state.trigger, painter.state.catalogue
    watched = catalogue.find(status.settings.signal)
    if watched is None or status.settings.kind not in LEVEL_KINDS:
        return
    shown = next(
        (each for each in placed.shown if each.entry and each.entry.hub_key == watched.hub_key), None
    )
    if not (shown and shown.scale and (band := placed.band_of(shown)) and band.style == "analogue"):
        return
    fields, box, reach_px = shown_fields(status.settings, catalogue), band.box, painter.px(FLAG_PT)
    colour = faded(painter.theme.warning, 0.6 if status.state == "idle" else 1)
    names = (
        {"threshold": "L", "upper": "U"} if status.settings.kind in TWO_LEVEL_KINDS else {"threshold": "T"}
    )
    for name, letter in names.items():
        share = shown.scale.shares(np.array([fields[name]]))
        y_px = int(band.to_y_px(share)[0])
        line, hint = box.down(y_px, y_px + painter.px(1)), "Drag the trigger level"
        # Off the scale only the flag shows, since a line at the edge would say that the level is there.
        if -0.01 <= share[0] <= 1.01:
            painter.drawing.over.add_dashes(line, painter.px(DASH_PT), colour)
            grip = line.down(y_px - painter.px(GRIP_PT), y_px + painter.px(GRIP_PT))
            painter.offer(Target("level", grip, placed, (shown, name), hint))
        else:
            letter = "↑" if share[0] > 0 else "↓"
        y_px = min(max(y_px, box.top_px + reach_px), box.bottom_px - reach_px)
        painter.flag(
            letter, flag := Box.around(box.left_px + reach_px, y_px, reach_px), painter.theme.warning
        )
        painter.offer(Target("level", flag, placed, (shown, name), hint))
