"""Puts a drawing on screen in three OpenGL calls, however many lanes it has."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PyQt6.QtOpenGLWidgets import QOpenGLWidget
from vispy import app, gloo

from pipeline.viewer.atlas import Atlas
from pipeline.viewer.drawing import Colour, Curve, Drawing

LINE_PT = 1.4
TILE_COLUMNS = 32
"""A curve is shaded in tiles that hug it, since software OpenGL pays for every pixel."""
STEPS_PER_PX = 8
"""A column's top and bottom are 16-bit fixed point in a plain RGBA texture, which every driver has."""

_VERTEX = """
uniform vec2 size_px;
attribute vec2 corner_px;
attribute vec2 corner_texel;
attribute vec4 corner_colour;
varying vec2 texel;
varying vec4 colour;
varying float y_px;
void main() {
    texel = corner_texel;
    colour = corner_colour;
    y_px = corner_px.y;
    gl_Position = vec4(vec2(2.0, -2.0) * corner_px / size_px + vec2(-1.0, 1.0), 0.0, 1.0);
}
"""
_SPRITE = """
uniform sampler2D picture;
varying vec2 texel;
varying vec4 colour;
void main() {
    gl_FragColor = vec4(colour.rgb, colour.a * texture2D(picture, texel).r);
}
"""
_CURVE = f"""
uniform sampler2D picture;
uniform float column_texels;
uniform float spill;
varying vec2 texel;
varying vec4 colour;
varying float y_px;
vec2 ends_px(float columns) {{
    vec4 bytes = texture2D(picture, texel + vec2(columns * column_texels, 0.0)) * 255.0;
    return (bytes.ga * 256.0 + bytes.rb) / {STEPS_PER_PX}.0;
}}
float cover(vec2 ends) {{
    return clamp(min(ends.y, y_px + 0.5) - max(ends.x, y_px - 0.5), 0.0, 1.0);
}}
void main() {{
    vec2 own = ends_px(0.0);
    // Its neighbours give a steep line the weight of a flat one, but an empty column stays empty.
    float spilt = spill * max(cover(ends_px(-1.0)), cover(ends_px(1.0))) * step(0.5, own.y);
    gl_FragColor = vec4(colour.rgb, colour.a * max(cover(own), spilt));
}}
"""
_CORNERS = np.array([(0, 1), (2, 1), (0, 3), (0, 3), (2, 1), (2, 3)])
"""Two triangles, as indices into left, top, right and bottom."""


class _Quads:
    """Rectangles of one texture, drawn together."""

    def __init__(self, fragment_shader: str) -> None:
        self.program = gloo.Program(_VERTEX, fragment_shader)
        self._batches: list[NDArray[np.float32]] = []

    def add(self, boxes_px: ArrayLike, texels: ArrayLike, colours: ArrayLike) -> None:
        """Texels and colours are one for all, or one for each."""
        batch = np.empty((len(np.asarray(boxes_px)), 12), np.float32)
        batch[:, :4], batch[:, 4:8], batch[:, 8:] = boxes_px, texels, colours
        self._batches.append(batch)

    def draw(self, texture: Any, size_px: tuple[int, int]) -> None:
        batches, self._batches = self._batches, []
        if not any(map(len, batches)):
            return
        quads, (rows, columns, _) = np.concatenate(batches), texture.shape
        texels = quads[:, 4:8] / np.array([columns, rows, columns, rows], np.float32)
        self.program["corner_px"] = np.ascontiguousarray(quads[:, _CORNERS]).reshape(-1, 2)
        self.program["corner_texel"] = np.ascontiguousarray(texels[:, _CORNERS]).reshape(-1, 2)
        self.program["corner_colour"] = np.repeat(quads[:, 8:] / 255, len(_CORNERS), axis=0)
        self.program["picture"], self.program["size_px"] = texture, size_px
        self.program.draw("triangles")


class Canvas:
    """`draw` is asked for the picture each time that `widget` is painted."""

    def __init__(self, draw: Callable[[], Drawing]) -> None:
        self._draw = draw
        # Qt puts the widget on screen itself, so there are no buffers to swap. Any dpi stops vispy
        # from running X tools to find one.
        self._canvas = app.Canvas(app="pyqt6", autoswap=False, dpi=96)
        self._canvas.events.draw.connect(self._paint)
        self.widget: QOpenGLWidget = self._canvas.native
        self._under, self._curves, self._over = _Quads(_SPRITE), _Quads(_CURVE), _Quads(_SPRITE)
        self._columns = gloo.Texture2D(np.zeros((1, 1, 4), np.uint8), interpolation="nearest")
        self._atlas = Atlas(self.pixel_ratio)

    @property
    def pixel_ratio(self) -> float:
        return self.widget.devicePixelRatioF()

    @property
    def size_px(self) -> tuple[int, int]:
        size = self.widget.size() * self.pixel_ratio
        return size.width(), size.height()

    def _paint(self, _event: object) -> None:
        drawing, size_px = self._draw(), self.size_px
        if self._atlas.pixel_ratio != self.pixel_ratio:
            self._atlas = Atlas(self.pixel_ratio)
        for fills in drawing.fills:
            self._under.add(fills.boxes_px, self._atlas.solid, fills.colour)
        self._add_curves(drawing.curves)
        self._add_dots_and_labels(drawing)
        gloo.set_viewport(0, 0, *size_px)
        gloo.set_state(blend=True, depth_test=False, blend_func=("src_alpha", "one_minus_src_alpha"))
        gloo.clear(color=_unit_colour(drawing.background), depth=False, stencil=False)
        self._under.draw(self._atlas.texture, size_px)
        self._curves.draw(self._columns, size_px)
        self._over.draw(self._atlas.texture, size_px)

    def _add_curves(self, curves: Sequence[Curve]) -> None:
        if not curves:
            return
        line_px = LINE_PT * self.pixel_ratio
        tiles = -(-max(len(curve.tops_px) for curve in curves) // TILE_COLUMNS)
        ends_px = np.full((len(curves), tiles * TILE_COLUMNS, 2), np.nan)
        for row, curve in zip(ends_px, curves, strict=True):
            row[: len(curve.tops_px), 0] = curve.tops_px - line_px / 2
            row[: len(curve.tops_px), 1] = curve.bottoms_px + line_px / 2
        steps = np.clip(np.nan_to_num(ends_px) * STEPS_PER_PX + 0.5, 0, 2**16 - 1).astype("<u2")
        self._columns.set_data(steps.view(np.uint8))
        self._curves.program["column_texels"] = 1 / steps.shape[1]
        self._curves.program["spill"] = min((line_px - 1) / 2, 1.0)

        tops_px = np.floor(_by_tile(np.fmin, ends_px[:, :, 0]))
        bottoms_px = np.ceil(_by_tile(np.fmax, ends_px[:, :, 1]))
        rows, numbers = np.nonzero(np.isfinite(tops_px))
        firsts, lefts_px = numbers * TILE_COLUMNS, np.array([curve.left_px for curve in curves])[rows]
        ends = firsts + TILE_COLUMNS
        self._curves.add(
            np.stack(
                (lefts_px + firsts, tops_px[rows, numbers], lefts_px + ends, bottoms_px[rows, numbers]), 1
            ),
            np.stack((firsts, rows + 0.5, ends, rows + 0.5), 1),
            np.array([curve.colour for curve in curves])[rows],
        )

    def _add_dots_and_labels(self, drawing: Drawing) -> None:
        dot = self._atlas.dot
        for dots in drawing.dots:
            corners_px = np.rint(np.stack((dots.x_px, dots.y_px), 1) - dot.width_px / 2)
            self._over.add(np.hstack((corners_px, corners_px + dot.width_px)), dot, dots.colour)
        if not drawing.labels:
            return
        pictures, boxes_px = self._atlas.place(drawing.labels), []
        for label, picture in zip(drawing.labels, pictures, strict=True):
            share = {"left": 0, "centre": 0.5, "right": 1}[label.align]
            left_px = round(label.x_px - share * picture.width_px)
            top_px = round(label.y_px - picture.height_px / 2)
            boxes_px.append((left_px, top_px, left_px + picture.width_px, top_px + picture.height_px))
        self._over.add(boxes_px, pictures, [label.colour for label in drawing.labels])


def _by_tile(extreme: np.ufunc, columns: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of each tile's own columns, and of the two that spill into it."""
    widened = columns.copy()
    extreme(widened[:, 1:], columns[:, :-1], out=widened[:, 1:])
    extreme(widened[:, :-1], columns[:, 1:], out=widened[:, :-1])
    return np.asarray(extreme.reduce(widened.reshape(len(columns), -1, TILE_COLUMNS), axis=2))


def _unit_colour(colour: Colour) -> tuple[float, ...]:
    return tuple(part / 255 for part in colour)
