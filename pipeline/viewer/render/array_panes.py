"""The panes whose horizontal axis is not time: a profile by element, and a spectrum by frequency."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from pipeline.analysis.spectrum import Spectrum
from pipeline.viewer.model.scale import Scale, value_axis
from pipeline.viewer.model.state import ViewState
from pipeline.viewer.model.units import quantity_text
from pipeline.viewer.render.outline import array_points
from pipeline.viewer.render.painter import PADDING_PT, Painter
from pipeline.viewer.render.scene import PaneScene, Shown, Target
from pipeline.viewer.render.theme import LINE_PT

LABEL_SPACING_PT = {"vector": 44, "spectrum": 72}
PROGRESS_PT = 2
_LAST_PART = re.compile(r"(.+)(,| ·) .+")


@dataclass(frozen=True)
class Abscissa:
    scale: Scale
    unit: str
    places: dict[Shown, np.ndarray]
    """Each trace's elements or frequencies."""


def abscissa_of(state: ViewState, placed: PaneScene) -> Abscissa | None:
    """None while there is nothing to draw."""
    pane, places = placed.pane, {}
    for each in placed.traces:
        if each.entry and len(each.values):
            is_vector, place = pane.kind == "vector", (pane.id, each.entry.answer_key)
            spectrum = None if is_vector else state.spectra.get(place)
            if is_vector or (spectrum and len(spectrum.frequencies_hz) == len(each.values)):
                places[each] = (
                    spectrum.frequencies_hz if spectrum else np.arange(len(each.values), dtype=float)
                )
    if not places:
        return None
    is_log = pane.kind == "spectrum" and pane.spectrum.is_log_frequency
    low, high = 0.0, float(max(each[-1] for each in places.values())) or 1.0
    if is_log:
        low, high = (
            math.log10(min(each[min(1, len(each) - 1)] for each in places.values()) or 1),
            math.log10(high),
        )
    start, stop = (low + share * max(high - low, 1e-9) for share in state.zooms.get(pane.id, (0.0, 1.0)))
    # Rounded, so that a rate that wavers in its sixth digit does not relabel the axis.
    grain = Decimal(1).scaleb(Decimal(stop - start).adjusted() - 3)
    ends = ((Decimal(end) / grain).to_integral_value() * grain for end in (start, stop))
    return Abscissa(Scale(next(ends), next(ends), is_log), "Hz" if pane.kind == "spectrum" else "", places)


def paint_array_pane(painter: Painter, placed: PaneScene) -> None:
    plot, abscissa = placed.plot, abscissa_of(painter.state, placed)
    notes = list(dict.fromkeys(_note(painter.state, placed, each) for each in placed.traces)) or [""]
    if abscissa is None:
        painter.paragraph(notes[0] or "loading", plot, painter.theme.dim_text)
        return
    most_labels = plot.width_px // painter.px(LABEL_SPACING_PT[placed.pane.kind]) + 1
    if placed.pane.kind == "vector":
        most_labels = min(most_labels, int(abscissa.scale.high - abscissa.scale.low) + 1)
    axis = value_axis(abscissa.scale, abscissa.unit, most_labels)
    painter.horizontal_axis(placed, [(mark.share * plot.width_px, mark.label) for mark in axis.marks])
    pad_px, dim = painter.px(PADDING_PT), painter.theme.dim_text
    painter.write(
        axis.base, plot.right_px - pad_px, plot.bottom_px - painter.px(LINE_PT), plot.width_px, dim, "right"
    )
    for band in placed.bands:
        painter.vertical_axes(placed, band)
        for each in band.bottom_up:
            if each.scale and each in abscissa.places:
                first = int(abscissa.scale.is_log)  # 0 Hz has no place on a log axis.
                x_px = abscissa.scale.shares(abscissa.places[each][first:]) * plot.width_px
                painter.curve(each, band, array_points(x_px, each.values[first:], each.scale.shares))
    if placed.pane.kind == "spectrum":
        _paint_caption(painter, placed, next(filter(None, notes), ""))
    else:
        y_px, note = plot.top_px + painter.px(LINE_PT - 4), next(filter(None, notes), "")
        painter.write(note, plot.right_px - pad_px, y_px, plot.width_px - 2 * pad_px, dim, "right")


def _paint_caption(painter: Painter, placed: PaneScene, caption: str) -> None:
    """Pointing at it puts each spectrum's note in the status bar."""
    strip, pad_px = placed.plot.down(placed.plot.top_px, placed.bands[0].box.top_px), painter.px(PADDING_PT)
    found = {each.title: _spectrum_of(painter.state, placed, each) for each in placed.traces}
    if uneven := [title for title, spectrum in found.items() if spectrum and spectrum.is_uneven]:
        caption = f"uneven samples{' in ' + ', '.join(uneven) if len(found) > 1 else ''} · {caption}"
    room_px = strip.width_px - pad_px
    while painter.text_width_px(caption, False) > room_px and (parts := _LAST_PART.match(caption)):
        caption = parts[1]
    colour = painter.theme.warning if uneven else painter.theme.dim_text
    painter.drawing.over.add(strip, painter.theme.panel)
    if (share := min((each.share_done for each in found.values() if each), default=1)) < 1:
        bar = strip.across(strip.left_px, strip.left_px + round(share * strip.width_px))
        painter.drawing.over.add(
            bar.down(bar.bottom_px - painter.px(PROGRESS_PT), bar.bottom_px), painter.theme.accent
        )
    painter.write(caption, strip.right_px - pad_px, strip.middle_px[1], room_px, colour, "right")
    notes = (f"{title}: {spectrum.note}" for title, spectrum in found.items() if spectrum and spectrum.note)
    painter.offer(Target("plot", strip, placed, hint="     ".join(notes)))


def _spectrum_of(state: ViewState, placed: PaneScene, shown: Shown) -> Spectrum | None:
    return state.spectra.get((placed.pane.id, shown.entry.answer_key)) if shown.entry else None


def _note(state: ViewState, placed: PaneScene, shown: Shown) -> str:
    if shown.entry is None:
        return f"{shown.title}: waiting for the signal"
    if shown.entry.hub_key not in state.frame.runs and not (len(shown.values) or shown.shot):
        return "no samples yet"
    if placed.pane.kind == "vector":
        invalid = int(np.count_nonzero(~np.isfinite(shown.values)))
        remarks = (
            f"{invalid:,} invalid" * bool(invalid),
            "at the end of the view" * (not placed.timeline.is_live),
        )
        return shown.reading.error or " · ".join(filter(None, remarks))
    if (spectrum := _spectrum_of(state, placed, shown)) is None:
        return ""
    if not len(spectrum.amplitudes):
        return spectrum.note
    bins = quantity_text(spectrum.resolution_hz, "Hz", 3)
    made = f"{placed.pane.spectrum.window.title()}, {bins} bins, {spectrum.averages} averaged"
    # The coverage comes first, since a narrow pane drops the last parts.
    return " · ".join(filter(None, (spectrum.coverage, made)))
