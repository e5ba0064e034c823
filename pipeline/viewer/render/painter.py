"""What every part of a pane is drawn with."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pipeline.viewer.model.layout import Box
from pipeline.viewer.model.scale import value_axis
from pipeline.viewer.model.state import ViewState
from pipeline.viewer.model.timeline import Interval, clock_ticks, shows_clock, time_ticks
from pipeline.viewer.model.units import quantity_text
from pipeline.viewer.render.drawing import Align, Colour, Curve, Dots, Drawing, Label
from pipeline.viewer.render.outline import Points, outline
from pipeline.viewer.render.scene import Band, Gesture, PaneScene, Scene, Target, TextWidth, TraceScene
from pipeline.viewer.render.theme import CHARACTER_PT, LINE_PT, Theme, faded

DOT_SPACING_PT = {"auto": 7.0, "on": 0.5, "off": 1e9}
LABEL_SPACING_PT = 24
PADDING_PT = 5
SHOT_LINE_PT = 1.25
DENSE_OPACITY = 0.72
"""Of a dense trace among overlaid shots. A solid band would hide all that lies beneath it."""
EARLIER_RUN_OPACITY = 0.4
"""Where runs overlap, the newest in view stands out."""


@dataclass(frozen=True)
class Painter:
    """Adds text, axes and traces to one frame's Drawing, and targets of the mouse to its Scene."""

    state: ViewState
    scene: Scene
    gesture: Gesture
    theme: Theme
    text_width_px: TextWidth
    drawing: Drawing

    def px(self, length_pt: float) -> int:
        return self.scene.tiling.px(length_pt)

    def is_pointed(self, box: Box) -> bool:
        pointer_px = self.gesture.pointer_px
        return bool(pointer_px and not self.gesture.is_dragging and box.holds(*pointer_px))

    def add_target(self, target: Target) -> None:
        self.scene.targets.append(target)

    def write(
        self, text: str, x_px: float, y_px: float, room_px: int, colour: Colour, align: Align = "left"
    ) -> None:
        if text and room_px > 0:
            self.drawing.labels.append(Label(text, x_px, y_px, room_px, colour, align))

    def note(self, text: str, box: Box, colour: Colour) -> None:
        """In the middle of a box, on a plate that keeps it legible over a trace."""
        (x_px, y_px), room_px = box.middle_px, box.width_px - 2 * self.px(PADDING_PT)
        reach_px = min(self.text_width_px(text, False), room_px) // 2 + self.px(3)
        half_px = self.px(LINE_PT / 2)
        plate = Box(x_px - reach_px, y_px - half_px, x_px + reach_px, y_px + half_px)
        self.drawing.over.add(plate, faded(self.theme.plot, 0.7))
        self.write(text, x_px, y_px, room_px, colour, "centre")

    def paragraph(self, text: str, box: Box, colour: Colour) -> None:
        """A note that may need several lines."""
        room_px, line_px = box.width_px - 2 * self.px(PADDING_PT), self.px(LINE_PT + 1)
        width_px = self.text_width_px(text, False)
        if width_px <= room_px:
            self.note(text, box, colour)
            return
        characters, line_limit = max(int(0.9 * len(text) * room_px / width_px), 8), box.height_px // line_px
        lines = textwrap.wrap(text, characters, max_lines=max(line_limit, 1), placeholder=" …")
        for number, line in enumerate(lines):
            top_px = box.middle_px[1] + (2 * number - len(lines)) * line_px // 2
            self.note(line, box.down(top_px, top_px + line_px), colour)

    def flag(self, text: str, box: Box, colour: Colour) -> None:
        self.drawing.over.add(box, colour)
        self.drawing.labels.append(Label(text, *box.middle_px, box.width_px, self.theme.plot, "centre", True))

    def curve(self, shown: TraceScene, band: Band, points: Points, *, is_earlier_run: bool = False) -> None:
        box, is_stepped = band.box, band.style != "analogue"
        ratio, plot = self.scene.tiling.pixel_ratio, shown.plot
        shape = outline(points, box.width_px, DOT_SPACING_PT[plot.markers] * ratio, is_stepped=is_stepped)
        line_px = (min(plot.width_pt, SHOT_LINE_PT) if shown.shot else plot.width_pt) * ratio
        tops_px, bottoms_px = band.to_y_px(shape.highs), band.to_y_px(shape.lows)
        is_over_shots = (shown.shot or shown.overlays) and len(points.x_px) > box.width_px
        colour = faded(shown.colour, DENSE_OPACITY) if is_over_shots else shown.colour
        dot_colour = shown.colour
        if is_earlier_run:
            colour = dot_colour = faded(shown.colour, EARLIER_RUN_OPACITY)
        self.drawing.curves.append(Curve(box.left_px, tops_px, bottoms_px, line_px, colour))
        if len(shape.dot_x_px):
            dots = Dots(box.left_px + shape.dot_x_px, band.to_y_px(shape.dot_heights), dot_colour)
            self.drawing.dots.append(dots)

    def time_axis(self, placed: PaneScene) -> None:
        timeline, is_clock = placed.timeline, shows_clock(placed.timeline)
        stop_ns = timeline.stop_ns - (0 if is_clock else timeline.origin_ns)
        from_zero = Interval(stop_ns - timeline.span_ns, stop_ns)
        character_px = self.px(10 * CHARACTER_PT) / 10
        self.horizontal_axis(placed, _time_marks(from_zero, placed.plot.width_px, character_px, is_clock))

    def horizontal_axis(self, placed: PaneScene, marks: Iterable[tuple[float, str]]) -> None:
        """Each mark is its distance from the plot's left, in pixels, and its label."""
        plot, box, under = placed.plot, placed.box, self.drawing.under
        for offset_px, label in marks:
            left_px = plot.left_px + min(int(offset_px), plot.width_px - 1)
            line = plot.across(left_px, left_px + self.px(1))
            under.add(line, self.theme.grid if label else faded(self.theme.grid, 0.5))
            if label and placed.has_axis:
                under.add(line.down(plot.bottom_px, plot.bottom_px + self.px(3)), self.theme.dim_text)
                x_px = min(left_px, box.right_px - self.text_width_px(label, False) // 2 - self.px(2))
                self.write(
                    label, x_px, plot.bottom_px + self.px(11), box.width_px, self.theme.dim_text, "centre"
                )

    def vertical_axes(self, placed: PaneScene, band: Band) -> None:
        box, pad_px, half_px = band.box, self.px(PADDING_PT), self.px(LINE_PT / 2 - 2)
        if band is not placed.bands[0]:
            self.drawing.under.add(box.down(box.top_px, box.top_px + self.px(1)), self.theme.panel)
        gutters = box.across(placed.box.left_px, box.left_px), box.across(box.right_px, placed.box.right_px)
        for side, (shown, gutter) in enumerate(zip(band.axes, gutters, strict=False)):
            assert shown.scale is not None
            self.add_target(
                Target("axis", gutter, placed, shown, "Wheel: scale   Drag: offset   Double-click: auto")
            )
            is_alone = len(band.axes) == len(placed.bands) == 1
            colour = self.theme.dim_text if is_alone else shown.colour
            axis = value_axis(shown.scale, shown.unit, box.height_px // self.px(LABEL_SPACING_PT) + 1)
            rows_px = band.to_y_px(np.array([mark.share for mark in axis.marks])).astype(int).tolist()
            align: Align
            x_px, align = (gutter.left_px + pad_px, "left") if side else (gutter.right_px - pad_px, "right")
            for mark, y_px in zip(axis.marks, rows_px, strict=True):
                if not side:
                    is_minor = shown.scale.is_log and not mark.label
                    grid = faded(self.theme.grid, 0.5) if is_minor else self.theme.grid
                    self.drawing.under.add(box.down(y_px, y_px + self.px(1)), grid)
                if box.height_px >= 4 * half_px:
                    y_px = min(max(y_px, box.top_px + half_px), box.bottom_px - half_px)
                    self.write(mark.label, x_px, y_px, gutter.width_px - pad_px, colour, align)
            x_px, align = (box.right_px - pad_px, "right") if side else (box.left_px + pad_px, "left")
            if 2 * half_px <= box.height_px < 4 * half_px:  # Room for one line, which gives both ends.
                ends = " to ".join(quantity_text(shown.scale.value_at(end), shown.unit) for end in (0, 1))
                self.write(ends, x_px, box.middle_px[1], box.width_px // 2, colour, align)
            elif axis.base:
                self.write(axis.base, x_px, box.top_px + self.px(LINE_PT), box.width_px // 2, colour, align)


@lru_cache(maxsize=64)
def _time_marks(
    interval: Interval, width_px: int, character_px: float, is_clock: bool
) -> list[tuple[float, str]]:
    characters = width_px / character_px
    ticks = clock_ticks(interval, characters) if is_clock else time_ticks(interval, 0, characters)
    return [((tick.time_ns - interval.start_ns) * width_px / interval.span_ns, tick.label) for tick in ticks]
