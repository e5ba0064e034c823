"""Colours and type."""

from __future__ import annotations

from dataclasses import dataclass

from pipeline.viewer.drawing import Colour

FONT_PT = 12
CHARACTER_PT = 7.7
"""The width of a digit, in the widest of the usual desktop fonts."""
LINE_PT = 15


@dataclass(frozen=True)
class Theme:
    background: Colour
    lane: Colour
    grid: Colour
    text: Colour
    dim_text: Colour
    good: Colour
    warning: Colour
    lost: Colour
    """A gap in which samples went missing."""
    silent: Colour
    """A gap in which there were none to miss."""
    invalid: Colour
    traces: tuple[Colour, ...]


DARK = Theme(
    background=(26, 29, 36, 255),
    lane=(13, 15, 20, 255),
    grid=(38, 43, 54, 255),
    text=(218, 222, 230, 255),
    dim_text=(144, 152, 168, 255),
    good=(110, 220, 140, 255),
    warning=(255, 184, 84, 255),
    lost=(240, 70, 70, 255),
    silent=(140, 150, 170, 255),
    invalid=(200, 90, 255, 255),
    # No red and no violet: those mark gaps and invalid samples.
    traces=(
        (250, 214, 90, 255),
        (84, 204, 250, 255),
        (120, 224, 140, 255),
        (250, 150, 190, 255),
        (255, 168, 92, 255),
        (140, 166, 255, 255),
        (90, 224, 208, 255),
        (200, 226, 110, 255),
    ),
)


def faded(colour: Colour, opacity: float) -> Colour:
    return *colour[:3], round(colour[3] * opacity)


def css(colour: Colour) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)
