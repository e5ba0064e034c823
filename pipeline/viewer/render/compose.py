"""Lay a scene out as a drawing, and list what in it answers to the mouse."""

from __future__ import annotations

from pipeline.text import printable
from pipeline.viewer.model.box import Box
from pipeline.viewer.model.state import ViewState
from pipeline.viewer.render.array_panes import paint_array_pane
from pipeline.viewer.render.drawing import Drawing
from pipeline.viewer.render.heading import paint_handles, paint_heading
from pipeline.viewer.render.markers import paint_markers
from pipeline.viewer.render.painter import Painter
from pipeline.viewer.render.scene import Gesture, PaneScene, Scene, Target, TextWidth
from pipeline.viewer.render.theme import Theme, faded
from pipeline.viewer.render.time_pane import paint_time_pane


def compose(
    state: ViewState, scene: Scene, gesture: Gesture, theme: Theme, text_width_px: TextWidth
) -> Drawing:
    # Software OpenGL clears far faster than it fills, so the plots' colour is the ground.
    painter = Painter(state, scene, gesture, theme, text_width_px, Drawing(theme.plot))
    _frame(painter, scene.whole, scene.inner, theme.background)
    for placed in scene.panes:
        _paint_pane(painter, placed)
    for border in scene.tiling.borders:
        painter.drawing.under.add(
            border.box, theme.accent if painter.is_pointed(border.box) else theme.background
        )
        painter.offer(Target("border", border.box, subject=border, hint="Drag to resize"))
    if gesture.zoom_box:
        painter.drawing.over.add(gesture.zoom_box, faded(theme.accent, 0.25))
    return painter.drawing


def _paint_pane(painter: Painter, placed: PaneScene) -> None:
    theme, gesture, state = painter.theme, painter.gesture, painter.state
    _frame(painter, placed.box, placed.plot, theme.panel)
    painter.offer(Target("plot", placed.box, placed))
    if not placed.shown:
        painter.note(_why_empty(state), placed.plot, theme.dim_text)
    elif placed.pane.kind == "time":
        paint_time_pane(painter, placed)
    else:
        paint_array_pane(painter, placed)
    paint_heading(painter, placed)
    paint_handles(painter, placed)
    if placed.shown and placed.pane.kind == "time":
        paint_markers(painter, placed)
    if gesture.drop_pane_id == placed.pane.id:
        colour = theme.lost if gesture.drop_refusal else theme.accent
        painter.drawing.over.add_outline(placed.box, painter.px(2), colour)
        if gesture.drop_refusal:
            painter.note(gesture.drop_refusal, placed.plot, theme.warning)
    elif len(painter.scene.panes) > 1 and placed.pane is state.selected:
        painter.drawing.over.add_outline(placed.box, painter.px(1), faded(theme.accent, 0.6))


def _frame(painter: Painter, outer: Box, inner: Box, colour: tuple[int, int, int, int]) -> None:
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
