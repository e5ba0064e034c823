"""The time pane: signals against time, with their gaps and invalid samples."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.analysis.samples import calibrated
from pipeline.protocol.results import Gap
from pipeline.quantities import duration_text, with_unit
from pipeline.viewer.model.catalogue import Entry
from pipeline.viewer.model.layout import Box, Pane
from pipeline.viewer.model.readings import Reading
from pipeline.viewer.model.state import ViewState
from pipeline.viewer.model.timeline import Interval, clock_text, date_text
from pipeline.viewer.model.units import count_text, quantity_text
from pipeline.viewer.panes.kind import PaneKind
from pipeline.viewer.render.drawing import Colour
from pipeline.viewer.render.outline import (
    Int64s,
    are_harmless,
    bands_px,
    gap_spans_ns,
    invalid_spans_ns,
    trace_points,
)
from pipeline.viewer.render.painter import PADDING_PT, Painter
from pipeline.viewer.render.scene import Band, PaneScene, TraceScene
from pipeline.viewer.render.theme import CHARACTER_PT, LINE_PT, faded

MARK_PT = 3
"""The least width of a gap's band, and the height of the bar along its top."""
BAND_OPACITY = 0.22
COARSE_PT = 4
"""A summary whose steps are wider than this no longer looks like the signal, so the pane says so."""
MAX_GAP_LABELS = 8


class TimeKind(PaneKind):
    """It draws envelopes, so that a glitch of one sample shows at any zoom."""

    name = "time"
    title = "Against time"
    modes = "normal", "mixed", "digital"
    is_read_each_frame = True
    has_time_axis = True
    has_waveforms = True

    def fill(
        self, state: ViewState, pane: Pane, shown: TraceScene, entry: Entry, reading: Reading | None
    ) -> None:
        if reading:
            shown.reading = reading
            if reading.trace is not None:
                shown.values = calibrated(reading.trace.values, entry.calibration)

    def paint(self, painter: Painter, placed: PaneScene) -> None:
        painter.time_axis(placed)
        for band in placed.bands:
            painter.vertical_axes(placed, band)
            if band.style != "analogue":
                _name_lane(painter, placed, band)
            for shown in band.bottom_up:
                _paint_trace(painter, placed, band, shown)
            if band.style != "bits":
                _mark_gaps(painter, placed, band.shown, band.box)
            elif band.bit == 0:
                top = next(each for each in placed.bands if each.shown == band.shown)
                _mark_gaps(painter, placed, band.shown, band.box.down(top.box.top_px, band.box.bottom_px))
        _explain(painter, placed)

    def read_out(
        self, state: ViewState, placed: PaneScene, traces: list[TraceScene], shares: list[float]
    ) -> Iterator[str]:
        """The time of day, and each trace's samples within reach."""
        timeline = placed.timeline
        if not timeline.origin_ns:
            return
        time_ns, first_ns, last_ns = map(timeline.interval.time_at, shares)
        if timeline.has_only_shots:  # Each has a time of day of its own.
            yield quantity_text((time_ns - timeline.origin_ns) / 1e9, "s", 6)
        else:
            yield date_text(time_ns) + clock_text(time_ns, timeline.span_ns / placed.plot.width_px)
        for each in traces:
            if each.trace is not None:
                near = each.values[(each.trace.time_ns >= first_ns) & (each.trace.time_ns <= last_ns)]
                if len(near):
                    yield f"{each.title} = {with_unit(_values_text(near), each.unit)}"


def _paint_trace(painter: Painter, placed: PaneScene, band: Band, shown: TraceScene) -> None:
    view, scale, bits = (placed.timeline.interval, band.box.width_px), shown.scale, shown.reading.bits
    trace = bits if band.style == "bits" else shown.trace if scale else None
    runs = [] if trace is None else [each for each in trace.by_run() if len(each)]
    for run in runs:
        if scale and band.style != "bits":
            points = trace_points(run, *view, scale.shares)
        else:
            points = trace_points(run, *view, lambda words: (words >> band.bit & 1) * 1.0)
        if band.style == "digital":
            points = points._replace(heights=(points.heights >= 0.5).astype(np.float64))
        painter.curve(shown, band, points, is_earlier_run=run is not runs[-1])


def _name_lane(painter: Painter, placed: PaneScene, band: Band) -> None:
    """Where lanes are thinner than a line of text, only every few get a name."""
    box, shown, pad_px = band.box, band.shown[0], painter.px(PADDING_PT)
    every = 2 ** int(np.ceil(np.log2(max(painter.px(LINE_PT - 4) / max(box.height_px, 1), 1))))
    if (band.bit if band.style == "bits" else placed.bands.index(band)) % every == 0:
        text = f"bit {band.bit}" if band.style == "bits" else shown.title
        room_px = box.left_px - placed.box.left_px
        painter.write(
            text, box.left_px - pad_px, box.middle_px[1], room_px - 2 * pad_px, shown.colour, "right"
        )


def _mark_gaps(painter: Painter, placed: PaneScene, shown: list[TraceScene], box: Box) -> None:
    traces, theme = [each.trace for each in shown if each.trace is not None], painter.theme
    if not traces:
        return
    interval = placed.timeline.interval
    _stripe(
        painter, np.concatenate([invalid_spans_ns(trace) for trace in traces]), interval, box, theme.invalid
    )
    shots = {gap: each.shot for each in shown if each.trace is not None for gap in each.trace.gaps}
    gaps = list(shots)
    if not gaps:
        return
    spans_ns, is_harmless = gap_spans_ns(gaps), are_harmless(gaps)
    _stripe(painter, spans_ns[is_harmless], interval, box, theme.silent)
    _stripe(painter, spans_ns[~is_harmless], interval, box, theme.lost)
    edges_px = box.left_px + np.clip(interval.to_px(spans_ns, box.width_px), 0, box.width_px).astype(int)
    labelled: list[Box] = []
    has_room = edges_px[:, 1] - edges_px[:, 0] >= painter.px(7 * CHARACTER_PT)
    for number in np.flatnonzero(has_room)[:MAX_GAP_LABELS]:
        room, whose = box.across(*edges_px[number].tolist()), f"{shots[gaps[number]]} ".lstrip()
        text = whose + _gap_text(gaps[number])
        if not any(each.left_px < room.right_px and room.left_px < each.right_px for each in labelled):
            labelled.append(room)
            if painter.text_width_px(text, False) > room.width_px:
                text = whose + gaps[number].cause
            y_px = box.top_px + min(painter.px(LINE_PT), box.height_px // 2)
            painter.write(text, room.middle_px[0], y_px, room.width_px, theme.text, "centre")


def _stripe(painter: Painter, spans_ns: Int64s, interval: Interval, box: Box, colour: Colour) -> None:
    """The bar lies over the traces, so that no other signal in the pane can hide it."""
    if len(spans_ns):
        mark_px = painter.px(MARK_PT)
        edges_px = bands_px(spans_ns, interval, box.width_px, mark_px)
        painter.drawing.under.add_columns(*edges_px, box, faded(colour, BAND_OPACITY))
        painter.drawing.over.add_columns(*edges_px, box.down(box.top_px, box.top_px + mark_px), colour)


def _gap_text(gap: Gap) -> str:
    lost = f", {count_text(gap.lost_updates, 'update')}" if gap.lost_updates else ""
    return f"{gap.cause}: {duration_text(gap.stop_ns - gap.start_ns)}{lost}"


def _explain(painter: Painter, placed: PaneScene) -> None:
    """Why a trace is absent, or is not what it seems."""
    plot, theme, traces = placed.plot, painter.theme, placed.traces
    reasons = {each.title: _why_absent(painter, placed, each) for each in traces}
    if all(reasons.values()) and len(set(reasons.values())) == 1:
        painter.paragraph(next(iter(reasons.values())), plot, theme.dim_text)
        return
    lines = [(f"{title}: {reason}", theme.dim_text) for title, reason in reasons.items() if reason]
    warnings = dict.fromkeys(filter(None, (_warning(painter, placed, each) for each in traces)))
    lines = [*((warning, theme.warning) for warning in warnings), *lines]
    line_px = painter.px(LINE_PT + 1)
    for number, (text, colour) in enumerate(lines[: min(plot.height_px // (2 * line_px) + 1, 3)]):
        bottom_px = plot.bottom_px - number * line_px - painter.px(2)
        painter.note(text, plot.down(bottom_px - line_px, bottom_px), colour)


def _why_absent(painter: Painter, placed: PaneScene, shown: TraceScene) -> str:
    reading, interval = shown.reading, placed.timeline.interval
    if shown.entry is None:
        return shown.remark if shown.shot else "waiting for the signal"
    if reading.trace is None or reading.extent is None:
        holder = painter.state.overlays[shown.entry.shot] if shown.shot else painter.state
        is_read = (placed.pane.id, shown.entry.hub_key) in holder.frame.readings
        return reading.error or ("no samples yet" if is_read else "loading")
    has_marks = len(reading.trace) or reading.trace.gaps or len(reading.trace.invalid_ns)
    if has_marks or reading.interval != interval:
        return ""
    if reading.extent.stop_ns < interval.start_ns:
        return "the samples end before this view"
    is_later = reading.extent.start_ns > interval.stop_ns
    return "the samples begin after this view" if is_later else "no raw samples are held here"


def _warning(painter: Painter, placed: PaneScene, shown: TraceScene) -> str:
    trace, interval = shown.reading.trace, placed.timeline.interval
    reason = painter.state.unmeasured.get((placed.pane.id, shown.entry.answer_key)) if shown.entry else None
    if reason:
        return f"{shown.title} is not measured: {reason}"
    if trace is None or shown.reading.interval != interval:
        return ""
    if trace.resolution_ns * placed.plot.width_px > painter.px(COARSE_PT) * interval.span_ns:
        reason = f"{len(trace.seams) + 1} runs overlap" if trace.seams else "raw samples have expired"
        return f"{reason}: extremes of each {duration_text(trace.resolution_ns)}"
    is_vague = shown.plot.style == "bits" and not shown.reading.are_bits_exact
    return "where the word changes, low bits may not have: zoom in" if is_vague else ""


def _values_text(values: NDArray[Any]) -> str:
    """One value, or the extremes of several. Each has the digits of its own type, so none is rounded."""
    finite = values[np.isfinite(values)]
    if not len(finite):
        return str(values[0])
    return " to ".join(map(str, np.unique([finite.min(), finite.max()])))
