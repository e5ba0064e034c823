"""What a kind of pane provides, and a base for the kinds that draw an array against something but time."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np

from pipeline.client.hub import Hub
from pipeline.viewer.model.catalogue import Entry
from pipeline.viewer.model.layout import Pane, PaneMode, Plot
from pipeline.viewer.model.readings import Question, Reading, SignalRequest
from pipeline.viewer.model.scale import Scale, value_axis
from pipeline.viewer.model.state import ViewState
from pipeline.viewer.render.drawing import Floats
from pipeline.viewer.render.outline import array_points
from pipeline.viewer.render.painter import PADDING_PT, Painter
from pipeline.viewer.render.scene import PaneScene, TraceScene
from pipeline.viewer.render.theme import LINE_PT

Value = TypeVar("Value")


@dataclass(frozen=True)
class Option(Generic[Value]):
    """A setting of a kind of pane. Its item in the pane's menu and its key in session files are made from it.

    A pane keeps its options when its kind changes. Kinds that want the same `word` share the one Option.
    """

    word: str
    """Its key on a `leaf` of a session file."""
    title: str
    default: Value
    """A bool makes it a switch."""
    choices: Mapping[Value, str] = field(default_factory=dict)
    """What the menu offers, with their captions."""
    limits: tuple[float, float] | None = None
    """Of a number, which a session file may give more freely than the menu does."""
    resets: Literal["", "scales", "zoom"] = ""
    """What no longer suits the pane once this has changed."""

    def of(self, pane: Pane) -> Value:
        value: Value = pane.options.get(self.word, self.default)
        return value

    def store(self, pane: Pane, value: Value) -> None:
        """A default is left out, so that panes which look the same compare equal."""
        pane.options[self.word] = value
        if value == self.default:
            del pane.options[self.word]


class Analysis(NamedTuple):
    """What a kind computes from the samples in view, for each trace, on a thread of its own.

    It is asked again when the view, the samples or the settings change, and of each overlaid shot too.
    """

    settings: Callable[[Pane], Hashable]
    """Becomes `Question.settings`."""
    answer: Callable[[Hub, Question], Any]
    """It may block. For a long range it returns a `Partial`, which is shown while the rest is read."""
    refusal: Callable[[str], Any]
    """Makes the answer to a question that the hub refused, from the reason."""


class PaneKind(ABC):
    """All that differs between kinds of pane. One instance serves every pane of its kind, and has no state.

    For each frame, the window calls `fill` for each trace, chooses scales and bands, and then calls `paint`.
    """

    name: str
    """In `Pane.kind` and in session files."""
    title: str
    """In menus."""
    shortcut = ""
    """If it has one, the key opens a pane of this kind beneath the selected waveforms, with their signals."""
    options: tuple[Option[Any], ...] = ()
    modes: tuple[PaneMode, ...] = ()
    """Those that its menu offers."""
    analysis: Analysis | None = None

    takes_vectors = False
    """Whether its signals are vectors, or else samples in time. Only the latter are drawn from shots too."""
    is_read_each_frame = False
    """Whether `fill` is given a `Reading` of what `request` asks for."""
    has_time_axis = False
    """Whether time runs across it. If so it has cursors and the mouse moves time; if not, it zooms alone."""
    has_waveforms = False
    """Whether it draws samples against time, which can be measured, triggered on, and drawn as bits."""
    has_signal_scale = True
    """Whether its vertical axis has the signal's own values, so that a declared range applies."""
    caption_pt = 0
    """The room that it wants above its traces."""

    def request(self, plot: Plot, entry: Entry) -> SignalRequest:
        return SignalRequest(entry.hub_key, is_bits=plot.style == "bits")

    def result(self, state: ViewState, pane: Pane, entry: Entry | None) -> Any:
        """The newest answer of `analysis` for a trace, or None."""
        return state.analyses.get(self.name, {}).get((pane.id, entry.answer_key)) if entry else None

    @abstractmethod
    def fill(
        self, state: ViewState, pane: Pane, shown: TraceScene, entry: Entry, reading: Reading | None
    ) -> None:
        """Set `shown.values`, which the vertical scale is fitted to, and its unit if that differs."""

    @abstractmethod
    def paint(self, painter: Painter, placed: PaneScene) -> None:
        """Draw the axes and the traces. The heading and the cursors are drawn over them."""

    @abstractmethod
    def read_out(
        self, state: ViewState, placed: PaneScene, traces: list[TraceScene], shares: list[float]
    ) -> Iterator[str]:
        """For the status bar. `shares` of the plot's width: the pointer, and its reach to each side."""


class _HorizontalAxis(NamedTuple):
    scale: Scale
    positions: dict[TraceScene, Floats]
    """Of the values of each trace that has any."""


class ArrayKind(PaneKind):
    """Draws each trace's values against rising positions, such as element numbers or frequencies."""

    axis_unit = ""

    @abstractmethod
    def positions(self, state: ViewState, pane: Pane, shown: TraceScene) -> Floats:
        """One for each of `shown.values`."""

    @abstractmethod
    def value_text(self, shown: TraceScene, positions: Floats, nearest: int, within_reach: slice) -> str:
        """What the pointer reads of a trace. The last two index its values."""

    def is_log_axis(self, pane: Pane) -> bool:
        return False

    def max_labels(self, painter: Painter, placed: PaneScene, scale: Scale) -> int:
        return placed.plot.width_px // painter.px(72) + 1

    def note(self, state: ViewState, placed: PaneScene, shown: TraceScene) -> str:
        """How a trace was made, or why it is absent."""
        return ""

    def paint_note(self, painter: Painter, placed: PaneScene, note: str) -> None:
        plot, pad_px = placed.plot, painter.px(PADDING_PT)
        x_px, y_px = plot.right_px - pad_px, plot.top_px + painter.px(LINE_PT - 4)
        painter.write(note, x_px, y_px, plot.width_px - 2 * pad_px, painter.theme.dim_text, "right")

    def paint(self, painter: Painter, placed: PaneScene) -> None:
        plot, dim = placed.plot, painter.theme.dim_text
        notes = [self._note(painter.state, placed, each) for each in placed.traces] or [""]
        across = self._horizontal_axis(painter.state, placed)
        if across is None:
            painter.paragraph(notes[0] or "loading", plot, dim)
            return
        axis = value_axis(across.scale, self.axis_unit, self.max_labels(painter, placed, across.scale))
        painter.horizontal_axis(placed, [(mark.share * plot.width_px, mark.label) for mark in axis.marks])
        x_px, y_px = plot.right_px - painter.px(PADDING_PT), plot.bottom_px - painter.px(LINE_PT)
        painter.write(axis.base, x_px, y_px, plot.width_px, dim, "right")
        first = int(across.scale.is_log)  # Position 0 has no place on a log axis.
        for band in placed.bands:
            painter.vertical_axes(placed, band)
            for each in band.bottom_up:
                if each.scale and each in across.positions:
                    columns_px = across.scale.shares(across.positions[each][first:]) * plot.width_px
                    points = array_points(columns_px, each.values[first:], each.scale.shares)
                    painter.curve(each, band, points)
        self.paint_note(painter, placed, next(filter(None, notes), ""))

    def read_out(
        self, state: ViewState, placed: PaneScene, traces: list[TraceScene], shares: list[float]
    ) -> Iterator[str]:
        across = self._horizontal_axis(state, placed)
        if across is None:
            return
        at, low, high = map(across.scale.value_at, shares)
        for each in traces:
            if each in across.positions:
                positions = across.positions[each]
                within_reach = slice(*positions.searchsorted((low, high)).tolist())
                yield self.value_text(each, positions, int(np.abs(positions - at).argmin()), within_reach)

    def _note(self, state: ViewState, placed: PaneScene, shown: TraceScene) -> str:
        if shown.entry is None:
            return f"{shown.title}: waiting for the signal"
        if shown.entry.hub_key not in state.frame.runs and not (len(shown.values) or shown.shot):
            return "no samples yet"
        return self.note(state, placed, shown)

    def _horizontal_axis(self, state: ViewState, placed: PaneScene) -> _HorizontalAxis | None:
        """None while there is nothing to draw."""
        pane, is_log = placed.pane, self.is_log_axis(placed.pane)
        found = {each: self.positions(state, pane, each) for each in placed.traces if len(each.values)}
        # The pointer is judged against the last scene, and a newer result may have come since.
        found = {each: positions for each, positions in found.items() if len(positions) == len(each.values)}
        if not found:
            return None
        low = float(min(each[0] for each in found.values()))
        high = float(max(each[-1] for each in found.values()))
        if high == low:
            high = low + 1
        if is_log:
            low = math.log10(min(each[min(1, len(each) - 1)] for each in found.values()) or 1)
            high = math.log10(high)
        start, stop = (low + share * max(high - low, 1e-9) for share in state.zooms.get(pane.id, (0.0, 1.0)))
        # Rounded, so that a rate that wavers in its sixth digit does not relabel the axis.
        grain = Decimal(1).scaleb(Decimal(stop - start).adjusted() - 3)
        first, last = ((Decimal(end) / grain).to_integral_value() * grain for end in (start, stop))
        return _HorizontalAxis(Scale(first, last, is_log), found)
