"""One frame as plain data, in device pixels from the top left. The canvas draws it in three calls."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.viewer.model.layout import Box

Colour = tuple[int, int, int, int]
"""Red, green, blue and opacity, from 0 to 255."""
Floats = NDArray[np.float64]
Align = Literal["left", "centre", "right"]


class Curve(NamedTuple):
    """What a trace covers in each column of pixels; NaN where it covers nothing."""

    left_px: int
    tops_px: Floats
    bottoms_px: Floats
    width_px: float
    colour: Colour


class Dots(NamedTuple):
    """Single samples of one trace."""

    x_px: Floats
    y_px: Floats
    colour: Colour


class Label(NamedTuple):
    """One line of text."""

    text: str
    x_px: float
    y_px: float
    """Of its middle."""
    room_px: int
    """A longer text is shortened to fit."""
    colour: Colour
    align: Align = "left"
    is_bold: bool = False


@dataclass
class Fills:
    """A layer of solid rectangles."""

    rows: list[tuple[int, ...]] = field(default_factory=list)
    """Left, top, right and bottom, then the colour."""

    def add(self, box: Box, colour: Colour) -> None:
        self.rows.append((*box, *colour))

    def add_columns(self, lefts_px: NDArray[Any], rights_px: NDArray[Any], box: Box, colour: Colour) -> None:
        """Stripes of the box's height, measured from its left."""
        edges_px = zip((box.left_px + lefts_px).tolist(), (box.left_px + rights_px).tolist(), strict=True)
        self.rows += [(left, box.top_px, right, box.bottom_px, *colour) for left, right in edges_px]

    def add_outline(self, box: Box, line_px: int, colour: Colour) -> None:
        self.add(box.down(box.top_px, box.top_px + line_px), colour)
        self.add(box.down(box.bottom_px - line_px, box.bottom_px), colour)
        self.add(box.across(box.left_px, box.left_px + line_px), colour)
        self.add(box.across(box.right_px - line_px, box.right_px), colour)

    def add_dashes(self, line: Box, dash_px: int, colour: Colour) -> None:
        if line.width_px > line.height_px:
            for left_px in range(line.left_px, line.right_px, 2 * dash_px):
                self.add(line.across(left_px, min(left_px + dash_px, line.right_px)), colour)
        else:
            for top_px in range(line.top_px, line.bottom_px, 2 * dash_px):
                self.add(line.down(top_px, min(top_px + dash_px, line.bottom_px)), colour)


@dataclass
class Drawing:
    """Each layer lies over the one before."""

    background: Colour
    under: Fills = field(default_factory=Fills)
    curves: list[Curve] = field(default_factory=list)
    dots: list[Dots] = field(default_factory=list)
    over: Fills = field(default_factory=Fills)
    labels: list[Label] = field(default_factory=list)
