"""One frame as plain data, in device pixels from the top left. The canvas draws it in three calls."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Colour = tuple[int, int, int, int]
"""Red, green, blue and opacity, from 0 to 255."""
Floats = NDArray[np.float64]


class Box(NamedTuple):
    left_px: int
    top_px: int
    right_px: int
    bottom_px: int

    @property
    def width_px(self) -> int:
        return self.right_px - self.left_px

    @property
    def height_px(self) -> int:
        return self.bottom_px - self.top_px


class Fills(NamedTuple):
    boxes_px: NDArray[Any]
    """Rows of left, top, right and bottom."""
    colour: Colour


class Curve(NamedTuple):
    """What a trace covers in each column of pixels; NaN where it covers nothing."""

    left_px: int
    tops_px: Floats
    bottoms_px: Floats
    colour: Colour


class Dots(NamedTuple):
    x_px: Floats
    y_px: Floats
    colour: Colour


class Label(NamedTuple):
    text: str
    x_px: float
    y_px: float
    """Of its middle."""
    room_px: int
    """A longer text is shortened to fit."""
    colour: Colour
    align: Literal["left", "centre", "right"] = "left"
    is_bold: bool = False


@dataclass
class Drawing:
    """Each list lies over the one before."""

    background: Colour
    fills: list[Fills] = field(default_factory=list)
    curves: list[Curve] = field(default_factory=list)
    dots: list[Dots] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)

    def fill(self, box: Box, colour: Colour) -> None:
        self.fills.append(Fills(np.array([box]), colour))

    def fill_columns(self, lefts_px: NDArray[Any], rights_px: NDArray[Any], box: Box, colour: Colour) -> None:
        """Stripes of the box's height, measured from its left."""
        boxes_px = np.tile(box, (len(lefts_px), 1))
        boxes_px[:, 0], boxes_px[:, 2] = box.left_px + lefts_px, box.left_px + rights_px
        self.fills.append(Fills(boxes_px, colour))
