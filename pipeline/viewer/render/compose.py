"""Makes the Drawing from a Scene, with the cursors and trigger levels, and lists the targets of the mouse."""

from __future__ import annotations

import numpy as np

from pipeline.text import printable
from pipeline.viewer.model.layout import Box
from pipeline.viewer.model.levels import LEVEL_KINDS, TWO_LEVEL_KINDS, shown_fields
from pipeline.viewer.model.state import ViewState
from pipeline.viewer.render.drawing import Colour, Drawing
from pipeline.viewer.render.heading import paint_handles, paint_heading
from pipeline.viewer.render.painter import Painter
from pipeline.viewer.render.scene import Gesture, PaneScene, Scene, Target, TextWidth
from pipeline.viewer.render.theme import Theme, faded

FLAG_PT = 7
GRIP_PT = 4
DASH_PT = 4


def compose(
    state: ViewState, scene: Scene, gesture: Gesture, theme: Theme, text_width_px: TextWidth
) -> Drawing:
    # Software OpenGL clears far faster than it fills, so the background has the plots' colour.
    painter = Painter(state, scene, gesture, theme, text_width_px, Drawing(theme.plot))
    _frame(painter, scene.whole, scene.inner, theme.background)
    for placed in scene.panes:
        _paint_pane(painter, placed)
    for border in scene.tiling.borders:
        painter.drawing.under.add(
            border.box, theme.accent if painter.is_pointed(border.box) else theme.background
        )
        painter.add_target(Target("border", border.box, subject=border, hint="Drag to resize"))
    if gesture.zoom_box:
        painter.drawing.over.add(gesture.zoom_box, faded(theme.accent, 0.25))
    return painter.drawing


def _paint_pane(painter: Painter, placed: PaneScene) -> None:
    theme, gesture, state = painter.theme, painter.gesture, painter.state
    _frame(painter, placed.box, placed.plot, theme.panel)
    painter.add_target(Target("plot", placed.box, placed))
    if not placed.shown:
        painter.note(_why_empty(state), placed.plot, theme.dim_text)
    else:
        placed.kind.paint(painter, placed)
    paint_heading(painter, placed)
    paint_handles(painter, placed)
    if placed.shown and placed.kind.has_time_axis:
        _paint_markers(painter, placed)
    if gesture.drop_pane_id == placed.pane.id:
        colour = theme.lost if gesture.drop_refusal else theme.accent
        painter.drawing.over.add_outline(placed.box, painter.px(2), colour)
        if gesture.drop_refusal:
            painter.note(gesture.drop_refusal, placed.plot, theme.warning)
    elif len(painter.scene.panes) > 1 and placed.pane is state.selected:
        painter.drawing.over.add_outline(placed.box, painter.px(1), faded(theme.accent, 0.6))


def _frame(painter: Painter, outer: Box, inner: Box, colour: Colour) -> None:
    under = painter.drawing.under
    under.add(outer.down(outer.top_px, inner.top_px), colour)
    under.add(outer.down(inner.bottom_px, outer.bottom_px), colour)
    under.add(inner.across(outer.left_px, inner.left_px), colour)
    under.add(inner.across(inner.right_px, outer.right_px), colour)


def _why_empty(state: ViewState) -> str:
    if state.catalogue.signals:
        return "Drag a signal here, or double-click one"
    if state.fault:
        return state.fault
    if state.opened:
        return f"This {state.opened.kind} has no signals"
    if not state.sources:
        return "No sources yet: add one from the Sources menu"
    return f"Waiting for {printable(', '.join(source.addr for source in state.sources[:4]))}"


def _paint_markers(painter: Painter, placed: PaneScene) -> None:
    plot, timeline = placed.plot, placed.timeline
    line = _line_at(painter, placed, 0) if timeline.capture else None
    if line:
        painter.drawing.over.add_dashes(line, painter.px(DASH_PT), painter.theme.warning)
        flag = Box.around(line.left_px, plot.top_px + painter.px(FLAG_PT), painter.px(FLAG_PT))
        painter.flag("T", flag, painter.theme.warning)
    if placed.kind.has_waveforms:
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
    line = _line_at(painter, placed, offset_ns)
    if line:
        painter.drawing.over.add(line, painter.theme.text)
        grip = line.across(line.left_px - painter.px(GRIP_PT), line.right_px + painter.px(GRIP_PT))
        painter.add_target(Target("cursor", grip, placed, number, hint))
        flag, colour = Box.around(line.left_px, y_px, reach_px), painter.theme.text
    else:
        is_before = placed.timeline.origin_ns + offset_ns < placed.timeline.interval.start_ns
        x_px = plot.left_px + reach_px if is_before else plot.right_px - reach_px
        flag = Box.around(x_px, y_px - (1 - number) * (2 * reach_px + 1), reach_px)
        colour = painter.theme.dim_text
    painter.flag(name, flag, painter.theme.accent if number == painter.state.chosen_cursor else colour)
    painter.add_target(Target("cursor", flag, placed, number, hint))


def _paint_levels(painter: Painter, placed: PaneScene) -> None:
    status, catalogue = painter.state.trigger, painter.state.catalogue
    watched = catalogue.find(status.settings.signal)
    if watched is None or status.settings.kind not in LEVEL_KINDS:
        return
    shown = next(
        (each for each in placed.shown if each.entry and each.entry.hub_key == watched.hub_key), None
    )
    band = placed.band_of(shown) if shown else None
    if not (shown and shown.scale and band and band.style == "analogue"):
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
            painter.add_target(Target("level", grip, placed, (shown, name), hint))
        else:
            letter = "↑" if share[0] > 0 else "↓"
        y_px = min(max(y_px, box.top_px + reach_px), box.bottom_px - reach_px)
        flag = Box.around(box.left_px + reach_px, y_px, reach_px)
        painter.flag(letter, flag, painter.theme.warning)
        painter.add_target(Target("level", flag, placed, (shown, name), hint))
