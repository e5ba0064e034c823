"""Colours and type."""

from __future__ import annotations

import colorsys
from dataclasses import dataclass
from functools import lru_cache

from pipeline.viewer.model.layout import PALETTE
from pipeline.viewer.render.drawing import Colour

FONT_PT = 12
CHARACTER_PT = 7.7
"""The width of a digit, in the widest of the usual desktop fonts."""
LINE_PT = 15
LIGHTEST_ON_WHITE, DARKEST_ON_BLACK = 0.42, 0.25
GOLDEN_SHARE = 0.618
"""Steps of this round a circle stay well apart, however many are taken."""


@dataclass(frozen=True)
class Theme:
    """The colours of the window, dark or light."""

    background: Colour
    """Of the window, and between panes."""
    panel: Colour
    """Of a pane's heading and axes."""
    plot: Colour
    grid: Colour
    control: Colour
    edge: Colour
    text: Colour
    dim_text: Colour
    accent: Colour
    good: Colour
    warning: Colour
    """Also the trigger's."""
    lost: Colour
    """A gap in which samples went missing."""
    silent: Colour
    """A gap in which there were none to miss."""
    invalid: Colour
    traces: tuple[str, ...]
    """What it shows for each colour of the palette."""
    shots: tuple[str, ...]

    @property
    def is_light(self) -> bool:
        return self.plot[0] > 127


def rgba(colour: str) -> Colour:
    red, green, blue = bytes.fromhex(colour.removeprefix("#"))
    return red, green, blue, 255


DARK = Theme(
    background=rgba("#22262f"),
    panel=rgba("#171a21"),
    plot=rgba("#0d0f14"),
    grid=rgba("#242934"),
    control=rgba("#2f3542"),
    edge=rgba("#434b5c"),
    text=rgba("#dadee6"),
    dim_text=rgba("#9098a8"),
    accent=rgba("#3f84e5"),
    good=rgba("#6edc8c"),
    warning=rgba("#ffb854"),
    lost=rgba("#f04646"),
    silent=rgba("#8c96aa"),
    invalid=rgba("#c85aff"),
    traces=PALETTE,
    shots=("#ff7a33", "#f4f6fa", "#3f7bff", "#19b84a", "#ec4fb4", "#b8935a", "#00a3ad", "#a8a800"),
)
LIGHT = Theme(
    background=rgba("#e3e6ec"),
    panel=rgba("#f3f5f8"),
    plot=rgba("#ffffff"),
    grid=rgba("#e2e5eb"),
    control=rgba("#fafbfd"),
    edge=rgba("#b3bac7"),
    text=rgba("#1d2330"),
    dim_text=rgba("#5d6677"),
    accent=rgba("#2a6fd6"),
    good=rgba("#177d3a"),
    warning=rgba("#b35c00"),
    lost=rgba("#d62020"),
    silent=rgba("#76809a"),
    invalid=rgba("#9a1fe0"),
    traces=("#b58500", "#0a7fc0", "#1e9440", "#d1397c", "#d9650a", "#4558d6", "#079486", "#6e8c0a"),
    shots=("#ff6a1a", "#15181f", "#1f3fff", "#00c040", "#f020a8", "#7a4d14", "#00b9c7", "#a8a800"),
)
THEMES = {"dark": DARK, "light": LIGHT}


@lru_cache(maxsize=1024)
def trace_colour(chosen: str, place: int, theme: Theme) -> Colour:
    """A colour that was chosen under the other theme is brought to where it can be seen."""
    if not chosen or chosen.lower() in PALETTE:
        return rgba(theme.traces[PALETTE.index(chosen.lower()) if chosen else place % len(PALETTE)])
    hue, lightness, saturation = colorsys.rgb_to_hls(*(part / 255 for part in rgba(chosen)[:3]))
    if theme.is_light and lightness > 1 - LIGHTEST_ON_WHITE:
        lightness = LIGHTEST_ON_WHITE
    elif not theme.is_light and lightness < DARKEST_ON_BLACK:
        lightness = 1 - LIGHTEST_ON_WHITE
    red, green, blue = (round(255 * part) for part in colorsys.hls_to_rgb(hue, lightness, saturation))
    return red, green, blue, 255


@lru_cache(maxsize=256)
def shot_colour(number: int, theme: Theme) -> Colour:
    """Stronger than the palette's, so that no shot passes for the current capture."""
    if number < len(theme.shots):
        return rgba(theme.shots[number])
    hue = 0.06 + 0.6 * (number * GOLDEN_SHARE % 1)  # Short of red and violet.
    red, green, blue = (round(255 * part) for part in colorsys.hls_to_rgb(hue, 0.35 + number % 3 / 12, 0.7))
    return red, green, blue, 255


def faded(colour: Colour, opacity: float) -> Colour:
    return *colour[:3], round(colour[3] * opacity)


def css(colour: Colour) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)
