"""What goes where in one frame: each pane's parts, bands and scales. The mouse is judged against it too."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.protocol.results import Trace
from pipeline.viewer.model.catalogue import Entry
from pipeline.viewer.model.layout import DIVISIONS, Box, Pane, Plot, Tiling
from pipeline.viewer.model.readings import PaneRequest, Reading
from pipeline.viewer.model.scale import Scale, auto_log_scale, auto_scale, round_step
from pipeline.viewer.model.timeline import Timeline
from pipeline.viewer.render.drawing import Colour, Floats

if TYPE_CHECKING:
    from pipeline.viewer.panes.kind import PaneKind

TextWidth = Callable[[str, bool], int]
"""Of a text, bold or not, in pixels."""
Action = Literal[
    "plot",
    "heading",
    "axis",
    "legend",
    "more",
    "close",
    "pause",
    "measure",
    "split",
    "border",
    "cursor",
    "level",
]


@dataclass(eq=False)
class TraceScene:
    """One trace in one frame: its Plot, with what is known of its signal and its samples."""

    plot: Plot
    entry: Entry | None
    title: str
    colour: Colour
    unit: str = ""
    remark: str = ""
    """Such as `missing`."""
    reading: Reading = field(default_factory=Reading)
    values: NDArray[Any] = field(default_factory=lambda: np.empty(0))
    """As they are drawn: calibrated samples, or what the pane's kind has made of them."""
    scale: Scale | None = None
    axis: Hashable = None
    """The same for the traces of a band that share a scale."""
    overlays: list[TraceScene] = field(default_factory=list)
    """The same plot in each overlaid shot."""
    shot: str = ""
    """The name of the shot, if this is one of those. Safe to show."""

    @property
    def is_integer(self) -> bool:
        return self.entry is not None and self.entry.info.dtype.kind != "f"

    def rescaled(self, scaling: str) -> dict[str, Any]:
        """The changes to its plot. A scale by divisions starts from the trace's own range."""
        if scaling != "manual" or self.plot.scaling == "manual":
            return {"scaling": scaling}
        scale = (auto_log_scale if self.is_log else auto_scale)(self.values) or self.scale
        if scale is None:
            return {"scaling": scaling}
        step = float(round_step((scale.high - scale.low) / DIVISIONS))
        return {"scaling": scaling, "per_division": step, "offset": scale.middle}

    @property
    def is_log(self) -> bool:
        """Whether its scale is logarithmic. Decibels are logarithms already, so theirs never is."""
        return self.plot.is_log and self.unit.partition(" ")[0] != "dB"

    @cached_property
    def trace(self) -> Trace | None:
        return None if self.reading.trace is None else replace(self.reading.trace, values=self.values)


@dataclass(eq=False)
class Band:
    """A strip of a pane, which its traces share. They have at most two scales, so each has an axis."""

    style: Literal["analogue", "digital", "bits"]
    shown: list[TraceScene]
    bit: int = 0
    box: Box = field(default=Box(0, 0, 0, 0))
    headroom_px: float = 0.0
    """Between a scale's ends and the band's, so that a trace at either end is seen whole."""
    axes: list[TraceScene] = field(default_factory=list)
    """The traces whose scales are on the left and, if another differs, on the right."""

    @property
    def bottom_up(self) -> list[TraceScene]:
        """Shots lie beneath the current capture."""
        return sorted(self.shown, key=lambda each: not each.shot) if len(self.shown) > 1 else self.shown

    def to_y_px(self, shares: Floats) -> Floats:
        """What is off the scale stays at the band's edge, where it can still be seen."""
        box, height_px = self.box, self.box.height_px - 2 * self.headroom_px
        y_px = box.bottom_px - self.headroom_px - shares * height_px
        return y_px.clip(box.top_px + 1, max(box.bottom_px - 1, box.top_px + 1))

    def share_at(self, y_px: float) -> float:
        return (self.box.bottom_px - self.headroom_px - y_px) / max(
            self.box.height_px - 2 * self.headroom_px, 1
        )


class LegendEntry(NamedTuple):
    """A trace's name in its pane's heading, and what is written after it."""

    shown: TraceScene
    box: Box
    detail: str


class Legend(NamedTuple):
    """The names in a pane's heading."""

    entries: list[LegendEntry]
    more: Box | None = None
    """Where the count of the traces that had no room goes, if there are any."""


@dataclass(eq=False)
class PaneScene:
    """One pane in one frame: its traces and bands, and where its parts lie."""

    pane: Pane
    kind: PaneKind
    box: Box
    timeline: Timeline
    shown: list[TraceScene]
    bands: list[Band]
    heading: Box = field(default=Box(0, 0, 0, 0))
    """Its first row, which has the buttons."""
    legend: Legend = field(default_factory=lambda: Legend([]))
    plot: Box = field(default=Box(0, 0, 0, 0))
    has_axis: bool = True
    """Panes in a column share the lowest one's."""

    @property
    def request(self) -> PaneRequest:
        wanted = tuple(self.kind.request(each.plot, each.entry) for each in self.shown if each.entry)
        is_drawn = self.kind.is_read_each_frame and self._shows_hub
        return PaneRequest(self.pane.id, wanted, self.timeline, self.plot.width_px, is_drawn)

    @property
    def traces(self) -> list[TraceScene]:
        """All that have samples to show: each plot's own, and those of the overlaid shots."""
        return [each for shown in self.shown for each in [shown] * self._shows_hub + shown.overlays]

    @property
    def _shows_hub(self) -> bool:
        """Vectors are not drawn from shots, so they stay when the shots are shown alone."""
        return not self.timeline.has_only_shots or self.kind.takes_vectors

    def band_of(self, shown: TraceScene) -> Band | None:
        return next((band for band in self.bands if shown in band.shown), None)


class Target(NamedTuple):
    """Something that answers to the mouse."""

    action: Action
    box: Box
    pane: PaneScene | None = None
    subject: Any = None
    hint: str = ""


@dataclass(eq=False)
class Scene:
    """One frame: its panes, and what in them answers to the mouse."""

    whole: Box
    inner: Box
    """What the panes share."""
    tiling: Tiling
    panes: list[PaneScene] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    """Each lies over those before."""

    def target_at(self, x_px: float, y_px: float) -> Target | None:
        return next((target for target in reversed(self.targets) if target.box.holds(x_px, y_px)), None)

    def pane_at(self, x_px: float, y_px: float) -> PaneScene | None:
        return next((pane for pane in self.panes if pane.box.holds(x_px, y_px)), None)


@dataclass
class Gesture:
    """What the pointer is doing, as far as it shows."""

    pointer_px: tuple[float, float] | None = None
    is_dragging: bool = False
    zoom_box: Box | None = None
    drop_pane_id: int | None = None
    drop_refusal: str = ""
