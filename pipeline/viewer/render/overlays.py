"""The overlaid shots' traces. A shot has one colour in every pane, and a shade of it for each signal."""

from __future__ import annotations

from pipeline.text import printable
from pipeline.viewer.model.overlays import Overlay
from pipeline.viewer.model.panes import Pane
from pipeline.viewer.model.readings import Reading
from pipeline.viewer.model.state import ViewState
from pipeline.viewer.model.timeline import Timeline
from pipeline.viewer.render.drawing import Colour
from pipeline.viewer.render.scene import Band, Shown
from pipeline.viewer.render.theme import Theme, shot_colour
from pipeline.viewer.render.values import fill

SHADES = 1.0, 0.68, 0.84, 0.52
"""For the signals that share a band, in turn."""


def add_overlays(state: ViewState, pane: Pane, timeline: Timeline, shown: list[Shown], theme: Theme) -> None:
    for own in shown:
        own.overlays = [_in_shot(state, pane, timeline, own, each, theme) for each in state.overlays.values()]
        if timeline.has_only_shots:
            # It stays for its legend and its scale, which are then those of the first shot that has it.
            own.reading, own.values, own.remark = Reading(), own.values[:0], ""
            if first := next((each for each in own.overlays if each.entry), None):
                own.entry, own.unit = own.entry or first.entry, first.unit


def tint_overlays(bands: list[Band], timeline: Timeline, theme: Theme) -> None:
    for band in (each for each in bands if not each.bit):
        for place, own in enumerate(each for each in band.shown if not each.shot):
            if timeline.has_only_shots:
                own.colour = theme.text
            for each in [own] * timeline.has_only_shots + own.overlays:
                each.colour = _shaded(each.colour, SHADES[place % len(SHADES)], theme)


def _in_shot(
    state: ViewState, pane: Pane, timeline: Timeline, own: Shown, overlay: Overlay, theme: Theme
) -> Shown:
    entry, name = overlay.find(own.plot.key, own.entry), printable(overlay.shot.name)
    shown = Shown(
        own.plot, entry, f"{own.title} · {name}", shot_colour(overlay.colour_number, theme), shot=name
    )
    if entry is None:
        shown.remark = overlay.fault or ("not in this shot" if overlay.catalogue else "loading")
        return shown
    reading = overlay.frame.readings.get((pane.id, entry.hub_key))
    reading = Reading(error=overlay.fault) if overlay.fault else reading
    shown.unit = entry.unit
    fill(shown, state, pane, reading and reading.shifted(overlay.lead_ns(timeline)))
    return shown


def _shaded(colour: Colour, share: float, theme: Theme) -> Colour:
    red, green, blue, _ = (round(b + share * (a - b)) for a, b in zip(colour, theme.plot, strict=True))
    return red, green, blue, 255
