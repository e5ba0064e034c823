"""One texture for all that is not a trace: a solid patch, a dot, and each text in use, painted once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PyQt6.QtCore import QPointF, QRectF, Qt
from PyQt6.QtGui import QFont, QFontMetrics, QImage, QPainter
from vispy import gloo

from pipeline.viewer.model.box import Box
from pipeline.viewer.render.drawing import Label
from pipeline.viewer.render.theme import FONT_PT

SIDE_PX = 2048
"""Every OpenGL 2.1 driver allows this much, and it holds several screens of labels at a scale of 3."""
DOT_PT = 5
MAX_TEXT_CHARACTERS = 400
MAX_TEXTS = 4096
"""Texts that were shortened to nothing take no room in the texture, so their number has its own limit."""
_NOTHING = Box(0, 0, 0, 0)


class Atlas:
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
        if (width_px := self._widths_px.get((text, is_bold))) is None:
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
