"""The spectrum pane: the amplitudes of the samples in view, against frequency."""

from __future__ import annotations

import re

import numpy as np

from pipeline.analysis.spectrum import MAX_AVERAGES, Spectrum, SpectrumSettings, WindowFunction
from pipeline.client.hub import Hub
from pipeline.client.measuring import WholeSpectrum, spectrum
from pipeline.viewer.model.catalogue import Entry
from pipeline.viewer.model.layout import Pane
from pipeline.viewer.model.readings import Partial, Question, Reading, in_steps
from pipeline.viewer.model.state import ViewState
from pipeline.viewer.model.units import quantity_text
from pipeline.viewer.panes.kind import Analysis, ArrayKind, Option
from pipeline.viewer.render.drawing import Floats
from pipeline.viewer.render.painter import PADDING_PT, Painter
from pipeline.viewer.render.scene import PaneScene, Target, TraceScene

DB_RANGE = 160.0
"""Below the peak. Exact zeros would otherwise stretch the scale to no purpose."""
PROGRESS_PT = 2
_LAST_PART = re.compile(r"(.+)(,| ·) .+")
"""A caption that is too long is cut at its punctuation."""

_WINDOW_TITLES: dict[WindowFunction, str] = {
    "hann": "Hann",
    "hamming": "Hamming",
    "blackman-harris": "Blackman-Harris",
    "flat-top": "Flat top",
    "rectangular": "Rectangular",
}
WINDOW = Option[WindowFunction]("window", "Window", "hann", _WINDOW_TITLES)
DECIBELS = Option("db", "Decibels", True, resets="scales")
LOG_FREQUENCY = Option("logfreq", "Log frequency", False, resets="zoom")
AVERAGES = Option(
    "averages", "Averages", 4, {n: str(n) for n in (1, 2, 4, 8, 16, 32, 64, 256)}, limits=(1, MAX_AVERAGES)
)


def answer_spectrum(hub: Hub, asked: Question) -> Spectrum | Partial[Spectrum]:
    """Of the newest samples while the view moves, and of all of them once it has stopped."""
    arguments = hub, asked.key, asked.start_ns, asked.stop_ns, asked.calibration, asked.settings
    if not asked.is_settled:
        return spectrum(*arguments)
    return in_steps(WholeSpectrum(*arguments).advance, lambda found: found.share_done >= 1)


class SpectrumKind(ArrayKind):
    """A caption above the traces says how they were made, and from how much of the view."""

    name = "spectrum"
    title = "Spectrum"
    shortcut = "X"
    options = WINDOW, DECIBELS, LOG_FREQUENCY, AVERAGES
    analysis = Analysis(
        settings=lambda pane: SpectrumSettings(window=WINDOW.of(pane), averages=AVERAGES.of(pane)),
        answer=answer_spectrum,
        refusal=lambda reason: Spectrum(note=reason),
    )
    has_signal_scale = False
    caption_pt = 16
    axis_unit = "Hz"

    def fill(
        self, state: ViewState, pane: Pane, shown: TraceScene, entry: Entry, reading: Reading | None
    ) -> None:
        found: Spectrum | None = self.result(state, pane, entry)
        if DECIBELS.of(pane):
            shown.unit = f"dB {entry.unit}".strip()
        if found and len(found.amplitudes):
            shown.values = _decibels(found.amplitudes) if DECIBELS.of(pane) else found.amplitudes

    def positions(self, state: ViewState, pane: Pane, shown: TraceScene) -> Floats:
        found: Spectrum = self.result(state, pane, shown.entry) or Spectrum()
        return found.frequencies_hz

    def is_log_axis(self, pane: Pane) -> bool:
        return LOG_FREQUENCY.of(pane)

    def note(self, state: ViewState, placed: PaneScene, shown: TraceScene) -> str:
        found: Spectrum = self.result(state, placed.pane, shown.entry) or Spectrum()
        if not len(found.amplitudes):
            return found.note
        bins = quantity_text(found.resolution_hz, "Hz", 3)
        made = f"{WINDOW.of(placed.pane).title()}, {bins} bins, {found.averages} averaged"
        # The coverage comes first, since a narrow pane drops the last parts.
        return " · ".join(filter(None, (found.coverage, made)))

    def paint_note(self, painter: Painter, placed: PaneScene, note: str) -> None:
        """As the caption. Pointing at it puts each spectrum's own note in the status bar."""
        theme, over, pad_px = painter.theme, painter.drawing.over, painter.px(PADDING_PT)
        strip = placed.plot.down(placed.plot.top_px, placed.bands[0].box.top_px)
        spectra: dict[str, Spectrum] = {
            each.title: self.result(painter.state, placed.pane, each.entry) or Spectrum()
            for each in placed.traces
        }
        uneven = [title for title, found in spectra.items() if found.is_uneven]
        if uneven:
            note = f"uneven samples{' in ' + ', '.join(uneven) if len(spectra) > 1 else ''} · {note}"
        room_px = strip.width_px - pad_px
        while painter.text_width_px(note, False) > room_px and (parts := _LAST_PART.match(note)):
            note = parts[1]
        over.add(strip, theme.panel)
        share_done = min(found.share_done for found in spectra.values())
        if share_done < 1:
            bar = strip.across(strip.left_px, strip.left_px + round(share_done * strip.width_px))
            over.add(bar.down(bar.bottom_px - painter.px(PROGRESS_PT), bar.bottom_px), theme.accent)
        colour = theme.warning if uneven else theme.dim_text
        painter.write(note, strip.right_px - pad_px, strip.middle_px[1], room_px, colour, "right")
        hint = "     ".join(f"{title}: {found.note}" for title, found in spectra.items() if found.note)
        painter.add_target(Target("plot", strip, placed, hint=hint))

    def value_text(self, shown: TraceScene, positions: Floats, nearest: int, within_reach: slice) -> str:
        """The highest peak within reach."""
        near = shown.values[within_reach]
        peak = within_reach.start + int(near.argmax()) if len(near) else nearest
        level = quantity_text(float(shown.values[peak]), shown.unit)
        return f"{shown.title} = {level} at {quantity_text(float(positions[peak]), 'Hz', 6)}"


def _decibels(amplitudes: Floats) -> Floats:
    floor = max(amplitudes.max() * 10 ** (-DB_RANGE / 20), 1e-300)
    return np.asarray(20 * np.log10(np.maximum(amplitudes, floor)))
