"""The values that a trace is drawn from."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pipeline.analysis.samples import calibrated
from pipeline.viewer.model.layout import Pane
from pipeline.viewer.model.readings import Reading
from pipeline.viewer.model.state import ViewState
from pipeline.viewer.render.scene import Shown

DB_RANGE = 160.0
"""Below a spectrum's peak. Exact zeros would otherwise stretch the scale to no purpose."""


def fill(shown: Shown, state: ViewState, pane: Pane, reading: Reading | None) -> None:
    entry = shown.entry
    assert entry is not None
    if pane.kind == "spectrum":
        if pane.spectrum.is_db:
            shown.unit = f"dB {entry.unit}".strip()
        if (spectrum := state.spectra.get((pane.id, entry.answer_key))) and len(spectrum.amplitudes):
            shown.values = _decibels(spectrum.amplitudes) if pane.spectrum.is_db else spectrum.amplitudes
    elif reading:
        is_vector = pane.kind == "vector"
        shown.reading = replace(reading, trace=None) if is_vector else reading
        raw = reading.vector if is_vector else None if reading.trace is None else reading.trace.values
        if raw is not None:
            shown.values = calibrated(raw, entry.calibration)


def _decibels(amplitudes: np.ndarray) -> np.ndarray:
    floor = max(amplitudes.max() * 10 ** (-DB_RANGE / 20), 1e-300)
    return np.asarray(20 * np.log10(np.maximum(amplitudes, floor)))
