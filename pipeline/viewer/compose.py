"""Lay a snapshot out as a drawing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.store.results import Gap, Trace
from pipeline.text import printable
from pipeline.viewer.drawing import Box, Colour, Curve, Dots, Drawing, Floats, Label
from pipeline.viewer.fetch import Reading, Snapshot
from pipeline.viewer.lanes import Lane
from pipeline.viewer.layout import AXIS_PT, Layout
from pipeline.viewer.outline import Int64s, bands_px, gap_spans_ns, invalid_spans_ns, outline
from pipeline.viewer.scale import Scale
from pipeline.viewer.theme import CHARACTER_PT, LINE_PT, Theme, faded
from pipeline.viewer.ticks import duration_text, time_ticks
from pipeline.viewer.timeline import Timeline

MARGIN_PT = 8
HEADROOM_PT = 4
"""Between a scale's ends and its lane's, so that a trace at either end is seen whole."""
DOT_SPACING_PT = 7
MARK_PT = 3
"""The least width of a gap's band, and the height of the bar along its top."""
BAND_OPACITY = 0.22
COARSE_PT = 4
"""A summary whose steps are wider than this no longer looks like the signal, so the lane says so."""
_HARMLESS_CAUSES = ("pause", "restart", "config")


def compose(
    snapshot: Snapshot, page: Sequence[Lane], timeline: Timeline, layout: Layout, theme: Theme
) -> Drawing:
    composer = _Composer(Drawing(theme.background), timeline, layout, theme)
    if not page:
        composer.note(_why_empty(snapshot), layout.plot._replace(left_px=0), theme.dim_text)
        return composer.drawing
    states = {source.id: source.state for source in snapshot.sources}
    grid_px = composer.time_axis()
    for row, lane in enumerate(page):
        box, reading = layout.lane(row), snapshot.readings.get(lane.key)
        colour = theme.traces[lane.number % len(theme.traces)]
        composer.drawing.fill(box, theme.lane)
        composer.drawing.fill_columns(grid_px, grid_px + layout.px(1), box, theme.grid)
        composer.heading(
            lane, states.get(lane.source_id, ""), reading.scale if reading else None, box, colour
        )
        if reading:
            composer.contents(reading, box, colour)
        elif not snapshot.readings:  # The first query loads the kernels, which takes a moment.
            composer.note("loading", box, theme.dim_text)
    return composer.drawing


def _why_empty(snapshot: Snapshot) -> str:
    if not snapshot.sources:
        return "No sources yet. Add one with: streamhub source add HOST:PORT"
    return f"Waiting for {printable(', '.join(source.addr for source in snapshot.sources[:4]))}"


def _gap_text(gap: Gap) -> str:
    lost = f", {gap.lost_updates:,} update{'s' * (gap.lost_updates > 1)}" if gap.lost_updates else ""
    return f"{gap.cause}: {duration_text(gap.stop_ns - gap.start_ns)}{lost}"


@dataclass(frozen=True)
class _Composer:
    drawing: Drawing
    timeline: Timeline
    layout: Layout
    theme: Theme

    def time_axis(self) -> Int64s:
        """Returns where the ticks are, from the plot's left."""
        plot, interval = self.layout.plot, self.timeline.interval
        ticks = time_ticks(interval, self.timeline.origin_ns, plot.width_px / self._width_px("0"))
        times_ns = np.array([tick.time_ns for tick in ticks], np.int64)
        grid_px = np.minimum(interval.to_px(times_ns, plot.width_px).astype(np.int64), plot.width_px - 1)
        marks = Box(plot.left_px, plot.bottom_px - self.layout.px(3), 0, plot.bottom_px + self.layout.px(2))
        self.drawing.fill_columns(grid_px, grid_px + self.layout.px(1), marks, self.theme.dim_text)
        y_px = plot.bottom_px + self.layout.px(AXIS_PT / 2)
        for tick, offset_px in zip(ticks, grid_px.tolist(), strict=True):
            x_px = min(plot.left_px + offset_px, self.layout.width_px - self._width_px(tick.label) / 2)
            self.drawing.labels.append(
                Label(tick.label, x_px, y_px, plot.width_px, self.theme.text, "centre")
            )
        return grid_px

    def heading(self, lane: Lane, state: str, scale: Scale | None, box: Box, colour: Colour) -> None:
        """The gutter: what the lane shows on the left, and the ends of its scale on the right."""
        labels, dim, line_px = self.drawing.labels, self.theme.dim_text, self.layout.px(LINE_PT)
        left_px, right_px = self.layout.px(MARGIN_PT), box.left_px - self.layout.px(MARGIN_PT - 2)
        room_px, middle_px = right_px - left_px, (box.top_px + box.bottom_px) / 2
        low, high = scale.labels if scale else ("", "")
        is_down = state != "connected"
        colour = dim if is_down else colour
        if box.height_px < 2 * line_px:
            ends = f"{low} to {high} {lane.unit}" if scale else lane.unit
            ends_px = min(self._width_px(ends), room_px * 3 // 5)
            labels.append(Label(lane.name, left_px, middle_px, room_px - ends_px, colour, is_bold=True))
            labels.append(Label(ends, right_px, middle_px, ends_px, dim, "right"))
            return
        high_px, low_px = box.top_px + line_px / 2, box.bottom_px - line_px / 2
        labels += [Label(high, right_px, high_px, room_px, dim, "right")]
        labels += [Label(low, right_px, low_px, room_px, dim, "right")]
        source = f"{lane.source} · {state}" if is_down and state else lane.source
        lines = [(lane.name, colour), (source, self.theme.warning if is_down else dim)]
        if box.height_px < 3 * line_px:
            lines[1] = " · ".join(filter(None, (lane.unit, source))), lines[1][1]
        elif lane.unit:
            lines.insert(1, (lane.unit, self.theme.text))
        for number, (text, text_colour) in enumerate(lines):
            y_px = middle_px + (number - (len(lines) - 1) / 2) * line_px
            beside = [end for end, end_px in ((high, high_px), (low, low_px)) if abs(y_px - end_px) < line_px]
            taken_px = max((self._width_px(end + " ") for end in beside), default=0)
            labels.append(Label(text, left_px, y_px, room_px - taken_px, text_colour, is_bold=not number))

    def contents(self, reading: Reading, box: Box, colour: Colour) -> None:
        trace, extent, interval = reading.trace, reading.extent, self.timeline.interval
        if trace is None or extent is None:
            self.note(reading.error or "no samples yet", box, self.theme.dim_text)
            return
        self._gaps(trace, box)
        self._bands(invalid_spans_ns(trace), box, self.theme.invalid)
        if reading.scale and len(trace):
            self._curve(trace, reading.scale, box, colour)
        if reading.interval != interval:  # The next reading will tell.
            return
        if extent.stop_ns < interval.start_ns:
            self.note("the samples end before this view", box, self.theme.dim_text)
        elif extent.start_ns > interval.stop_ns:
            self.note("the samples begin after this view", box, self.theme.dim_text)
        elif trace.resolution_ns * box.width_px > self.layout.px(COARSE_PT) * interval.span_ns:
            text = f"raw samples have expired: extremes of each {duration_text(trace.resolution_ns)}"
            self.note(text, box._replace(bottom_px=box.top_px + self.layout.px(LINE_PT)), self.theme.warning)
        elif not (len(trace) or trace.gaps or len(trace.invalid_ns)):
            self.note("no raw samples are held here", box, self.theme.dim_text)

    def note(self, text: str, box: Box, colour: Colour) -> None:
        x_px, y_px = (box.left_px + box.right_px) / 2, (box.top_px + box.bottom_px) / 2
        self.drawing.labels.append(Label(text, x_px, y_px, self.layout.plot.width_px, colour, "centre"))

    def _curve(self, trace: Trace, scale: Scale, box: Box, colour: Colour) -> None:
        headroom_px = min(self.layout.px(HEADROOM_PT), box.height_px // 8) + 0.5

        def to_y_px(shares: Floats) -> Floats:
            return box.bottom_px - headroom_px - shares * (box.height_px - 2 * headroom_px)

        if scale.low < 0 < scale.high:
            zero_px = int(to_y_px(scale.shares(np.zeros(1)))[0])
            self.drawing.fill(
                box._replace(top_px=zero_px, bottom_px=zero_px + self.layout.px(1)), self.theme.grid
            )
        shape = outline(trace, self.timeline.interval, scale, box.width_px, self.layout.px(DOT_SPACING_PT))
        self.drawing.curves.append(Curve(box.left_px, to_y_px(shape.highs), to_y_px(shape.lows), colour))
        if len(shape.dot_x_px):
            self.drawing.dots.append(Dots(box.left_px + shape.dot_x_px, to_y_px(shape.dot_heights), colour))

    def _gaps(self, trace: Trace, box: Box) -> None:
        if not trace.gaps:
            return
        spans_ns = gap_spans_ns(trace)
        is_harmless = np.array([gap.cause in _HARMLESS_CAUSES for gap in trace.gaps])
        self._bands(spans_ns[is_harmless], box, self.theme.silent)
        self._bands(spans_ns[~is_harmless], box, self.theme.lost)
        edges_px = np.clip(self.timeline.interval.to_px(spans_ns, box.width_px), 0, box.width_px)
        for number in np.flatnonzero(edges_px[:, 1] - edges_px[:, 0] >= self._width_px("outage")):
            gap, (left_px, right_px) = (
                trace.gaps[number],
                (box.left_px + edges_px[number]).astype(int).tolist(),
            )
            text = _gap_text(gap) if self._width_px(_gap_text(gap)) <= right_px - left_px else gap.cause
            self.note(text, box._replace(left_px=left_px, right_px=right_px), self.theme.text)

    def _bands(self, spans_ns: Int64s, box: Box, colour: Colour) -> None:
        if len(spans_ns):
            mark_px = self.layout.px(MARK_PT)
            edges_px = bands_px(spans_ns, self.timeline.interval, box.width_px, mark_px)
            self.drawing.fill_columns(*edges_px, box, faded(colour, BAND_OPACITY))
            self.drawing.fill_columns(*edges_px, box._replace(bottom_px=box.top_px + mark_px), colour)

    def _width_px(self, text: str) -> int:
        return self.layout.px(CHARACTER_PT * len(text))
