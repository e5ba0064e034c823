"""Puts a drawing on screen in three OpenGL calls, however many panes and traces it has."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PyQt6.QtCore import QPointF, QRectF, Qt
from PyQt6.QtGui import QFont, QFontMetrics, QImage, QPainter
from PyQt6.QtOpenGLWidgets import QOpenGLWidget
from vispy import app, gloo

from pipeline.viewer.model.layout import Box
from pipeline.viewer.render.drawing import Curve, Dots, Drawing, Fills, Floats, Label
from pipeline.viewer.render.theme import FONT_PT

SIDE_PX = 2048
"""Every OpenGL 2.1 driver allows this much, and it holds several screens of labels at a scale of 3."""
DOT_PT = 5
MAX_TEXT_CHARACTERS = 400
MAX_TEXTS = 4096
"""Texts that were shortened to nothing take no room in the texture, so their number has its own limit."""
_NOTHING = Box(0, 0, 0, 0)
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
varying vec2 texel;
varying vec4 colour;
varying float y_px;
void main() {{
    vec4 bytes = texture2D(picture, texel) * 255.0;
    vec2 ends = (bytes.ga * 256.0 + bytes.rb) / {STEPS_PER_PX}.0;
    float cover = clamp(min(ends.y, y_px + 0.5) - max(ends.x, y_px - 0.5), 0.0, 1.0);
    gl_FragColor = vec4(colour.rgb, colour.a * cover);
}}
"""
_CORNERS = np.array([(0, 1), (2, 1), (0, 3), (0, 3), (2, 1), (2, 3)])
"""Two triangles, as indices into left, top, right and bottom."""


class Canvas:
    """The OpenGL widget. `draw` is asked for the picture each time that `widget` is painted."""

    def __init__(self, draw: Callable[[], Drawing]) -> None:
        self._draw = draw
        # Qt puts the widget on screen itself, so there are no buffers to swap. Any dpi stops vispy
        # from running X tools to find one.
        self._canvas = app.Canvas(app="pyqt6", autoswap=False, dpi=96)
        self._canvas.events.draw.connect(self._paint)
        self.widget: QOpenGLWidget = self._canvas.native
        self._under, self._curves, self._over = _Quads(_SPRITE), _Quads(_CURVE), _Quads(_SPRITE)
        self._columns = gloo.Texture2D(np.zeros((1, 1, 4), np.uint8), interpolation="nearest")
        self._atlas = _Atlas(self.pixel_ratio)

    @property
    def pixel_ratio(self) -> float:
        return self.widget.devicePixelRatioF()

    @property
    def size_px(self) -> tuple[int, int]:
        size = self.widget.size() * self.pixel_ratio
        return size.width(), size.height()

    def text_width_px(self, text: str, is_bold: bool) -> int:
        return self._atlas.text_width_px(text, is_bold)

    def _paint(self, _event: object) -> None:
        if self._atlas.pixel_ratio != self.pixel_ratio:
            self._atlas = _Atlas(self.pixel_ratio)
        drawing, size_px = self._draw(), self.size_px
        self._add_fills(self._under, drawing.under)
        self._add_curves(drawing.curves)
        self._add_dots(drawing.dots)
        self._add_fills(self._over, drawing.over)
        self._add_labels(drawing.labels)
        gloo.set_viewport(0, 0, *size_px)
        # The picture stays opaque, or a compositor or a PNG would show through at each soft edge.
        blending = "src_alpha", "one_minus_src_alpha", "zero", "one"
        gloo.set_state(blend=True, depth_test=False, blend_func=blending)
        gloo.clear(color=tuple(part / 255 for part in drawing.background), depth=False, stencil=False)
        self._under.draw(self._atlas.texture, size_px)
        self._curves.draw(self._columns, size_px)
        self._over.draw(self._atlas.texture, size_px)

    def _add_fills(self, quads: _Quads, fills: Fills) -> None:
        if fills.rows:
            rows = np.array(fills.rows, np.float32)
            quads.add(rows[:, :4], self._atlas.solid, rows[:, 4:])

    def _add_curves(self, curves: Sequence[Curve]) -> None:
        if not curves:
            return
        tiles = -(-max(len(curve.tops_px) for curve in curves) // TILE_COLUMNS)
        ends_px = np.full((2, len(curves), tiles * TILE_COLUMNS), np.nan, np.float32)
        for number, curve in enumerate(curves):
            ends_px[0, number, : len(curve.tops_px)] = _thickened(np.fmin, curve.tops_px, curve.width_px)
            ends_px[1, number, : len(curve.tops_px)] = _thickened(np.fmax, curve.bottoms_px, curve.width_px)
        halves_px = np.array([[max(curve.width_px, 1) / 2] for curve in curves], np.float32)
        ends_px[0] -= halves_px
        ends_px[1] += halves_px
        steps = np.fmin(np.fmax(ends_px * STEPS_PER_PX + 0.5, 0), 2**16 - 1).astype("<u2")
        self._columns.set_data(np.stack(tuple(steps), axis=2).view(np.uint8))

        by_tile = ends_px.reshape(2, len(curves), tiles, TILE_COLUMNS)
        tops_px, bottoms_px = np.floor(np.fmin.reduce(by_tile[0], 2)), np.ceil(np.fmax.reduce(by_tile[1], 2))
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

    def _add_dots(self, all_dots: Sequence[Dots]) -> None:
        dot = self._atlas.dot
        for dots in all_dots:
            corners_px = np.rint(np.stack((dots.x_px, dots.y_px), 1) - dot.width_px / 2)
            self._over.add(np.hstack((corners_px, corners_px + dot.width_px)), dot, dots.colour)

    def _add_labels(self, labels: Sequence[Label]) -> None:
        if not labels:
            return
        pictures, boxes_px = self._atlas.place(labels), []
        for label, picture in zip(labels, pictures, strict=True):
            share = {"left": 0, "centre": 0.5, "right": 1}[label.align]
            left_px = round(label.x_px - share * picture.width_px)
            top_px = round(label.y_px - picture.height_px / 2)
            boxes_px.append((left_px, top_px, left_px + picture.width_px, top_px + picture.height_px))
        self._over.add(boxes_px, pictures, [label.colour for label in labels])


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


def _thickened(extreme: np.ufunc, ends_px: Floats, width_px: float) -> Floats:
    """Its neighbours give a steep line the weight of a flat one, but an empty column stays empty."""
    columns = int(width_px + 0.4)
    if columns < 2:
        return ends_px
    thick_px = ends_px.copy()
    for shift in range(1, columns // 2 + 1):
        extreme(thick_px[shift:], ends_px[:-shift], out=thick_px[shift:])
        if 2 * shift < columns:
            extreme(thick_px[:-shift], ends_px[shift:], out=thick_px[:-shift])
    thick_px[np.isnan(ends_px)] = np.nan
    return thick_px


class _Atlas:
    """One texture for all that is not a trace: a solid patch, a dot, and each text in use, painted once."""

    def __init__(self, pixel_ratio: float) -> None:
        self.pixel_ratio = pixel_ratio
        self.texture = gloo.Texture2D(np.zeros((SIDE_PX, SIDE_PX, 1), np.uint8), interpolation="nearest")
        self._fonts = {is_bold: _font(pixel_ratio, is_bold) for is_bold in (False, True)}
        self._row_px = max(QFontMetrics(font).height() for font in self._fonts.values())
        self.solid = Box(1, 1, 2, 2)
        self.texture[:3, :3] = np.full((3, 3, 1), 255, np.uint8)
        dot_px = round(DOT_PT * pixel_ratio)
        self.dot = Box(4, 0, 4 + dot_px, dot_px)
        self.texture[:dot_px, 4 : 4 + dot_px] = _paint_dot(dot_px)
        self._widths_px: dict[tuple[str, bool], int] = {}
        self._forget()

    def text_width_px(self, text: str, is_bold: bool) -> int:
        width_px = self._widths_px.get((text, is_bold))
        if width_px is None:
            if len(self._widths_px) > MAX_TEXTS:
                self._widths_px.clear()
            width_px = QFontMetrics(self._fonts[is_bold]).horizontalAdvance(text[:MAX_TEXT_CHARACTERS]) + 1
            self._widths_px[text, is_bold] = width_px
        return width_px

    def place(self, labels: Sequence[Label]) -> list[Box]:
        """Where each label's picture is in the texture. The places hold until the next call."""
        boxes = [self._place(label) for label in labels]
        if None in boxes or len(self._places) > MAX_TEXTS:
            self._forget()
            boxes = [self._place(label) for label in labels]
        return [box or _NOTHING for box in boxes]

    def _forget(self) -> None:
        self._places: dict[tuple[str, int, bool], Box] = {}
        self._x_px, self._y_px = 0, self.dot.bottom_px + 1

    def _place(self, label: Label) -> Box | None:
        room_px = min(label.room_px, self.text_width_px(label.text, label.is_bold), SIDE_PX)
        key = label.text, room_px, label.is_bold
        if key in self._places:
            return self._places[key]
        font = self._fonts[label.is_bold]
        metrics = QFontMetrics(font)
        # Names of one source tend to differ at their ends.
        text = metrics.elidedText(label.text[:MAX_TEXT_CHARACTERS], Qt.TextElideMode.ElideMiddle, room_px)
        width_px = min(metrics.horizontalAdvance(text) + 1, SIDE_PX)
        if self._x_px + width_px > SIDE_PX:
            self._x_px, self._y_px = 0, self._y_px + self._row_px
        box = Box(self._x_px, self._y_px, self._x_px + width_px, self._y_px + self._row_px)
        if box.bottom_px > SIDE_PX:
            return None
        image = _blank(width_px, self._row_px)
        with QPainter(image) as painter:
            painter.setFont(font)
            painter.drawText(QPointF(0, metrics.ascent()), text)
        self.texture[box.top_px : box.bottom_px, box.left_px : box.right_px] = _opacity(image)
        self._x_px = box.right_px
        self._places[key] = box
        return box


def _font(pixel_ratio: float, is_bold: bool) -> QFont:
    font = QFont()
    font.setPixelSize(round(FONT_PT * pixel_ratio))
    font.setBold(is_bold)
    font.setStyleStrategy(QFont.StyleStrategy.NoSubpixelAntialias)
    return font


def _blank(width_px: int, height_px: int) -> QImage:
    image = QImage(width_px, height_px, QImage.Format.Format_RGBA8888_Premultiplied)
    image.fill(0)
    return image


def _paint_dot(size_px: int) -> NDArray[np.uint8]:
    image = _blank(size_px, size_px)
    with QPainter(image) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(Qt.GlobalColor.black)
        painter.drawEllipse(QRectF(0, 0, size_px, size_px))
    return _opacity(image)


def _opacity(image: QImage) -> NDArray[np.uint8]:
    bits = image.constBits()
    assert bits is not None
    pixels = np.frombuffer(bits.asstring(image.sizeInBytes()), np.uint8)
    return pixels.reshape(image.height(), image.width(), 4)[:, :, 3:].copy()
