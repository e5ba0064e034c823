"""Makes the Scene from the window's state: each pane's traces, bands and scales, and where they lie."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import numpy as np

from pipeline.text import printable
from pipeline.viewer.model.layout import Box, Pane, Plot, Tiling
from pipeline.viewer.model.readings import Reading
from pipeline.viewer.model.scale import Scale, auto_log_scale, auto_scale, extremes
from pipeline.viewer.model.shots import Overlay
from pipeline.viewer.model.state import ViewState
from pipeline.viewer.model.timeline import Timeline
from pipeline.viewer.render.drawing import Colour
from pipeline.viewer.render.heading import lay_out_legend
from pipeline.viewer.render.scene import Band, PaneScene, Scene, TextWidth, TraceScene
from pipeline.viewer.render.theme import CHARACTER_PT, Theme, shot_colour, trace_colour

if TYPE_CHECKING:
    from pipeline.viewer.panes.kind import PaneKind


# In points, which are pixels at a display scale of 1.
MARGIN_PT = 3
HEADING_PT = 22
GUTTER_PT = 72
RIGHT_MARGIN_PT = 10
AXIS_PT = 20
FOOT_PT = 4
HEADROOM_PT = 5
LANE_PT = 18
"""Of a digital trace or a bit, beneath analogue ones."""
MAX_LANE_SHARE = 0.6
MIN_BITS = 4
AXES_PER_BAND = 2
SHADES = 1.0, 0.68, 0.84, 0.52
"""For the signals that share a band, in turn."""


def _rough_width_px(text: str, is_bold: bool) -> int:
    return round(len(text) * CHARACTER_PT)


class Arranger:
    """Remembers each automatic scale and each count of bits, so that they hold still from frame to frame."""

    def __init__(self, text_width_px: TextWidth = _rough_width_px) -> None:
        self._text_width_px = text_width_px
        self._scales: dict[Hashable, Scale] = {}
        self._bit_counts: dict[Hashable, int] = {}

    def arrange(self, state: ViewState, size_px: tuple[int, int], pixel_ratio: float, theme: Theme) -> Scene:
        margin_px = round(MARGIN_PT * pixel_ratio)
        inner = Box(margin_px, margin_px, size_px[0] - margin_px, size_px[1] - margin_px)
        scene = Scene(Box(0, 0, *size_px), inner, Tiling.of(state.tree, inner, pixel_ratio))
        scales, self._scales = self._scales, {}
        bit_counts, self._bit_counts = self._bit_counts, {}
        sources = () if state.opened else state.sources
        down = {source.id: source.state for source in sources if source.state != "connected"}
        for pane, box in scene.tiling.panes:
            shown = [_show(state, pane, plot, place, down, theme) for place, plot in enumerate(pane.plots)]
            kind, timeline = state.kind_of(pane), state.navigation.of(pane.id).timeline
            has_overlays = bool(state.overlays and timeline.capture and not kind.takes_vectors)
            if has_overlays:
                _add_overlays(state, pane, timeline, shown, theme)
            bands = self._bands(pane, kind, shown, bit_counts)
            if has_overlays:
                _tint_overlays(bands, timeline, theme)
            for number, band in enumerate(bands):
                if band.style != "bits":
                    self._scale(band, (pane.id, pane.kind, number), scales, state, pane)
            bands = [part for band in bands for part in _give_axes(band, state.left_axis_keys.get(pane.id))]
            scene.panes.append(PaneScene(pane, kind, box, timeline, shown, bands))
        for placed in scene.panes:
            _place(placed, scene, state, self._text_width_px)
        return scene

    def _bands(
        self, pane: Pane, kind: PaneKind, shown: list[TraceScene], bit_counts: dict[Hashable, int]
    ) -> list[Band]:
        overlaid, bands = Band("analogue", []), []
        for each in shown:
            style = each.plot.style if kind.has_waveforms else "analogue"
            together = [each, *each.overlays]
            if style == "bits" and each.is_integer:
                place = pane.id, each.plot.key
                counts = (_bit_count(one) for one in together if one.is_integer)
                count = self._bit_counts[place] = max(*counts, bit_counts.get(place, 0))
                bands += [Band("bits", together, bit) for bit in reversed(range(count))]
            elif kind.has_waveforms and "digital" in (style, pane.mode):
                bands.append(Band("digital", together))
            elif pane.mode == "mixed":
                bands.append(Band("analogue", together))
            else:
                overlaid.shown += together
        return [overlaid, *bands] if overlaid.shown else bands

    def _scale(
        self, band: Band, place: Hashable, before: dict[Hashable, Scale], state: ViewState, pane: Pane
    ) -> None:
        """Traces of one unit, or of none, share a scale so that they can be compared, unless parted."""
        sharing = defaultdict(list)
        for each in band.shown:
            each.scale = _fixed_scale(each, has_range=state.kind_of(pane).has_signal_scale)
            if each.shot:  # A declared range moves with the calibration, and would hide a change of it.
                own = next(one for one in band.shown if each in one.overlays)
                each.scale = own.scale if each.unit == own.unit else None
            parted_key = each.plot.key if each.plot.has_own_scale else None
            each.axis = place, each.unit, each.scale, parted_key, each.is_log
            if each.scale is None:
                sharing[place, each.unit, parted_key, each.is_log].append(each)
        for sharing_key, members in sharing.items():
            is_log, previous = sharing_key[-1], before.get(sharing_key)
            ends = list(filter(len, (extremes(each.values, is_log=is_log) for each in members)))
            fit = auto_log_scale if is_log else auto_scale
            scale = fit(np.concatenate(ends or [np.empty(0)]), previous)
            # The start of a sweep says little about its end, and the last capture says more.
            if previous and scale and state.navigation.is_sweeping and pane.id not in state.navigation.paused:
                scale = previous if previous.low <= scale.low and scale.high <= previous.high else scale
            for each in members:
                each.scale = scale
            if scale:
                self._scales[sharing_key] = scale


def _give_axes(band: Band, left_key: str | None) -> list[Band]:
    """A band has an axis on each side. Traces on further scales go to bands beneath it."""
    if band.style != "analogue":
        return [band]
    # A missing signal has no unit yet, and takes no axis.
    axes = dict.fromkeys(each.axis for each in band.shown if each.entry)
    part_of = {axis: number // AXES_PER_BAND for number, axis in enumerate(axes)}
    parts = [Band("analogue", []) for _ in range(max(part_of.values(), default=0) + 1)]
    for each in band.shown:
        parts[part_of.get(each.axis, 0)].shown.append(each)
    for part in parts:
        firsts: dict[Hashable, TraceScene] = {}
        for each in sorted(part.shown, key=lambda each: each.plot.key != left_key):
            if each.entry and each.scale:
                firsts.setdefault(each.axis, each)
        part.axes = list(firsts.values())
    return parts


def _show(
    state: ViewState, pane: Pane, plot: Plot, place: int, down: dict[str, str], theme: Theme
) -> TraceScene:
    entry, alias = state.catalogue.find(plot.key), printable(plot.alias)
    if entry is None:
        return TraceScene(plot, None, alias or printable(plot.key), theme.dim_text, remark="missing")
    colour, remark = trace_colour(plot.colour, place, theme), down.get(entry.info.source_id, "")
    shown = TraceScene(plot, entry, alias or entry.title, colour, entry.unit, remark)
    state.kind_of(pane).fill(state, pane, shown, entry, state.frame.readings.get((pane.id, entry.hub_key)))
    return shown


def _fixed_scale(shown: TraceScene, *, has_range: bool) -> Scale | None:
    """A signal that declares no range is on auto scale."""
    plot, declared = shown.plot, shown.entry and has_range and shown.entry.range
    if plot.scaling == "manual":
        return Scale.manual(plot.per_division, plot.offset, is_log=shown.is_log)
    if plot.scaling != "range" or not declared:
        return None
    if shown.is_log:
        return auto_log_scale(np.array([max(declared[0], 0) or declared[1] / 1e6, declared[1]]))
    return Scale.between(*declared)


def _bit_count(shown: TraceScene) -> int:
    """Enough for the declared range, and for every value that has been seen."""
    assert shown.entry is not None
    info, bits = shown.entry.info, shown.reading.bits
    declared = int(info.range[1]).bit_length() if info.range and info.range[0] >= 0 else 0
    seen = int(bits.values.max()).bit_length() if bits is not None and len(bits) else 0
    return min(max(declared or MIN_BITS, seen), 8 * info.dtype.itemsize)


def _place(placed: PaneScene, scene: Scene, state: ViewState, text_width_px: TextWidth) -> None:
    box, px = placed.box, scene.tiling.px
    column = [
        each for each in scene.panes if (each.box.left_px, each.box.right_px) == (box.left_px, box.right_px)
    ]
    below = min(
        (each for each in column if each.box.top_px >= box.bottom_px),
        key=lambda each: each.box.top_px,
        default=None,
    )
    placed.has_axis = not (
        below
        and below.box.top_px - box.bottom_px < px(HEADING_PT)
        and below.pane.plots
        and below.kind.has_time_axis
        and placed.kind.has_time_axis
        and state.navigation.of(placed.pane.id) is state.navigation.of(below.pane.id)
    )
    # The panes of a column keep one width, so that an instant is at one place in all of them.
    alike = [each for each in column if each.kind.has_time_axis] if placed.kind.has_time_axis else [placed]
    has_two_scales = any(len(band.axes) > 1 for each in alike for band in each.bands)
    gutter_px = min(px(GUTTER_PT), box.width_px // 3)
    left_px = box.left_px + gutter_px
    right_px = box.right_px - (gutter_px if has_two_scales else px(RIGHT_MARGIN_PT))
    placed.heading = box.down(box.top_px, box.top_px + px(HEADING_PT))
    placed.legend = lay_out_legend(placed, state, px, text_width_px)
    top_px = max((entry.box.bottom_px for entry in placed.legend.entries), default=placed.heading.bottom_px)
    bottom_px = box.bottom_px - px(AXIS_PT if placed.has_axis else FOOT_PT)
    placed.plot = plot = Box(left_px, top_px, max(right_px, left_px + 1), max(bottom_px, top_px + 1))

    plot = plot.down(top_px + min(px(placed.kind.caption_pt), plot.height_px // 2), plot.bottom_px)
    lanes = sum(band.style != "analogue" for band in placed.bands)
    wide = len(placed.bands) - lanes
    lanes_px = min(lanes * px(LANE_PT), plot.height_px * MAX_LANE_SHARE) if wide else plot.height_px
    heights_px = (
        (plot.height_px - lanes_px) / wide if band.style == "analogue" else lanes_px / lanes
        for band in placed.bands
    )
    edges_px = map(round, accumulate(heights_px, initial=float(plot.top_px)))
    for band, edges in zip(placed.bands, pairwise(edges_px), strict=True):
        band.box = plot.down(*edges)
        share = 8 if band.style == "analogue" else 4
        band.headroom_px = min(px(HEADROOM_PT), band.box.height_px // share) + 0.5


def _add_overlays(
    state: ViewState, pane: Pane, timeline: Timeline, shown: list[TraceScene], theme: Theme
) -> None:
    for own in shown:
        own.overlays = [_in_shot(state, pane, timeline, own, each, theme) for each in state.overlays.values()]
        if timeline.has_only_shots:
            # It stays for its legend and its scale, which are then those of the first shot that has it.
            own.reading, own.values, own.remark = Reading(), own.values[:0], ""
            first = next((each for each in own.overlays if each.entry), None)
            if first:
                own.entry, own.unit = own.entry or first.entry, first.unit


def _tint_overlays(bands: list[Band], timeline: Timeline, theme: Theme) -> None:
    for band in (each for each in bands if not each.bit):
        for place, own in enumerate(each for each in band.shown if not each.shot):
            if timeline.has_only_shots:
                own.colour = theme.text
            for each in [own] * timeline.has_only_shots + own.overlays:
                each.colour = _shaded(each.colour, SHADES[place % len(SHADES)], theme)


def _in_shot(
    state: ViewState, pane: Pane, timeline: Timeline, own: TraceScene, overlay: Overlay, theme: Theme
) -> TraceScene:
    entry, name = overlay.find(own.plot.key, own.entry), printable(overlay.shot.name)
    shown = TraceScene(
        own.plot, entry, f"{own.title} · {name}", shot_colour(overlay.colour_number, theme), shot=name
    )
    if entry is None:
        shown.remark = overlay.fault or ("not in this shot" if overlay.catalogue else "loading")
        return shown
    reading = overlay.frame.readings.get((pane.id, entry.hub_key))
    if overlay.fault:
        reading = Reading(error=overlay.fault)
    elif reading:
        reading = reading.shifted(overlay.lead_ns(timeline))
    shown.unit = entry.unit
    state.kind_of(pane).fill(state, pane, shown, entry, reading)
    return shown


def _shaded(colour: Colour, share: float, theme: Theme) -> Colour:
    red, green, blue, _ = (round(b + share * (a - b)) for a, b in zip(colour, theme.plot, strict=True))
    return red, green, blue, 255
