"""The profile pane: one update of a vector, against element number."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pipeline.analysis.samples import calibrated
from pipeline.quantities import with_unit
from pipeline.viewer.model.catalogue import Entry
from pipeline.viewer.model.layout import Pane, Plot
from pipeline.viewer.model.readings import Reading, SignalRequest
from pipeline.viewer.model.scale import Scale
from pipeline.viewer.model.state import ViewState
from pipeline.viewer.panes.kind import ArrayKind
from pipeline.viewer.render.drawing import Floats
from pipeline.viewer.render.painter import Painter
from pipeline.viewer.render.scene import PaneScene, TraceScene

LABEL_SPACING_PT = 44


class ProfileKind(ArrayKind):
    """It shows the newest update, or the last by the right edge of a view that has stopped."""

    name = "vector"  # Session files name it after its signals.
    title = "Profile"
    modes = "normal", "mixed"
    takes_vectors = True
    is_read_each_frame = True

    def request(self, plot: Plot, entry: Entry) -> SignalRequest:
        return SignalRequest(entry.hub_key, elements=entry.info.elements)

    def fill(
        self, state: ViewState, pane: Pane, shown: TraceScene, entry: Entry, reading: Reading | None
    ) -> None:
        if reading:
            shown.reading = replace(reading, trace=None)
            if reading.vector is not None:
                shown.values = calibrated(reading.vector, entry.calibration)

    def positions(self, state: ViewState, pane: Pane, shown: TraceScene) -> Floats:
        return np.arange(len(shown.values), dtype=float)

    def max_labels(self, painter: Painter, placed: PaneScene, scale: Scale) -> int:
        """No more than there are elements."""
        fitting = placed.plot.width_px // painter.px(LABEL_SPACING_PT)
        return min(fitting, int(scale.high - scale.low)) + 1

    def note(self, state: ViewState, placed: PaneScene, shown: TraceScene) -> str:
        invalid = int(np.count_nonzero(~np.isfinite(shown.values)))
        remarks = [f"{invalid:,} invalid"] if invalid else []
        if not placed.timeline.is_live:
            remarks.append("at the end of the view")
        return shown.reading.error or " · ".join(remarks)

    def value_text(self, shown: TraceScene, positions: Floats, nearest: int, within_reach: slice) -> str:
        return f"{shown.title}[{nearest}] = {with_unit(str(shown.values[nearest]), shown.unit)}"
