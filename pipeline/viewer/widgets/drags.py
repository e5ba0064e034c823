"""What dragging each kind of thing does."""

from __future__ import annotations

import math
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from pipeline.viewer.model import cursors, edits, panes
from pipeline.viewer.model.box import Box
from pipeline.viewer.model.levels import shown_fields
from pipeline.viewer.model.panes import DIVISIONS
from pipeline.viewer.model.scale import round_step
from pipeline.viewer.model.state import ViewState
from pipeline.viewer.model.timeline import Interval
from pipeline.viewer.render.scene import Band, Gesture, PaneScene, Scene, Shown, Target
from pipeline.viewer.widgets.context import Context

Move = Callable[[float, float], None]
NARROWEST_ZOOM = 1e-4
DIVISION_RANGE = 1e-300, 1e300


class Drag(NamedTuple):
    move: Move
    release: Move = lambda x_px, y_px: None


def begin_drag(
    context: Context,
    scene: Scene,
    gesture: Gesture,
    target: Target,
    from_px: tuple[float, float],
    *,
    zooms: bool,
) -> Drag | None:
    state, placed = context.state, target.pane
    if target.action == "border":
        state.mark_chosen()
        return Drag(lambda x_px, y_px: scene.tiling.drag(target.subject, x_px, y_px))
    if placed is None:
        return None
    match target.action:
        case "plot" | "split" if zooms:
            return _zoom_box(state, placed, gesture, from_px[0])
        case "plot" | "split":
            return _pan(state, placed, from_px[0])
        case "axis":
            return _offset(state, placed, target.subject, from_px[1])
        case "cursor":
            return _cursor(state, placed, target.subject)
        case "level":
            return _level(context, placed, *target.subject)
        case "legend" | "heading":
            return _carry(state, scene, gesture, placed, target.subject)
    return None


def zoom_array(state: ViewState, placed: PaneScene, start: float, stop: float) -> None:
    """To these shares of what the pane shows now."""
    low, high = state.zooms.get(placed.pane.id, (0.0, 1.0))
    width = min(max((stop - start) * (high - low), NARROWEST_ZOOM), 1.0)
    first = min(max(low + (start + stop) / 2 * (high - low) - width / 2, 0.0), 1 - width)
    state.zooms[placed.pane.id] = first, first + width


def step_scale(state: ViewState, placed: PaneScene, shown: Shown, steps: int, y_px: float) -> None:
    """Through 1, 2, 5 as a scope's knob does, about the value under the pointer."""
    if not (steps and shown.scale and (band := placed.band_of(shown))):
        return
    plot = next((each for each in placed.pane.plots if each.key == shown.plot.key), shown.plot)
    is_manual = plot.scaling == "manual"  # The wheel may be ahead of the last frame.
    before, middle = (
        (plot.per_division, plot.offset) if is_manual else (shown.scale.per_division, shown.scale.middle)
    )
    after = before
    for _ in range(abs(steps)):
        larger = round_step(Decimal(after) * Decimal("1.001"))
        smaller = max(
            each
            for factor in ("0.19", "0.39", "0.49", "0.99")
            if (each := round_step(Decimal(after) * Decimal(factor))) < Decimal(after) * Decimal("0.999")
        )
        after = min(max(float(smaller if steps > 0 else larger), DIVISION_RANGE[0]), DIVISION_RANGE[1])
    offset = middle + (band.share_at(y_px) - 0.5) * DIVISIONS * (before - after)
    _set_scale(state, placed, band, shown, after, _rounded(offset, after))


def _set_scale(
    state: ViewState, placed: PaneScene, band: Band, shown: Shown, step: float, offset: float
) -> None:
    """The traces that shared the axis go on sharing it."""
    for each in band.shown:
        if each.axis == shown.axis:
            state.change(placed.pane, each.plot.key, scaling="manual", per_division=step, offset=offset)


def _rounded(value: float, grain: float) -> float:
    """To the decimal place of the grain."""
    return (
        round(value, -math.floor(math.log10(grain))) if 0 < grain < math.inf and abs(value) < 1e300 else value
    )


def _pan(state: ViewState, placed: PaneScene, from_px: float) -> Drag:
    # From where the drag began, since in a short view one pixel is less than a nanosecond.
    navigator, zoom = state.navigation.of(placed.pane.id), state.zooms.get(placed.pane.id, (0.0, 1.0))
    timeline = navigator.timeline
    if placed.pane.kind == "time":
        navigator.remember()

    def move(x_px: float, _: float) -> None:
        share = (from_px - x_px) / placed.plot.width_px
        if placed.pane.kind != "time":
            state.zooms[placed.pane.id] = zoom
            zoom_array(state, placed, share, 1 + share)
        elif navigator.timeline.capture == timeline.capture:
            navigator.move(timeline.panned(share))

    return Drag(move)


def _zoom_box(state: ViewState, placed: PaneScene, gesture: Gesture, from_px: float) -> Drag:
    plot, navigator = placed.plot, state.navigation.of(placed.pane.id)
    if placed.pane.kind == "time":
        navigator.remember()
        navigator.move(navigator.timeline.held())

    def box(x_px: float) -> Box:
        return plot.across(
            *(round(min(max(at_px, plot.left_px), plot.right_px)) for at_px in sorted((from_px, x_px)))
        )

    def move(x_px: float, _: float) -> None:
        gesture.zoom_box = box(x_px)

    def release(x_px: float, _: float) -> None:
        start, stop = plot.share_at(box(x_px).left_px), plot.share_at(box(x_px).right_px)
        if start < stop and placed.pane.kind == "time":
            navigator.move(
                navigator.timeline.fitted(Interval(*map(navigator.timeline.interval.time_at, (start, stop))))
            )
        elif start < stop:
            zoom_array(state, placed, start, stop)

    return Drag(move, release)


def _offset(state: ViewState, placed: PaneScene, shown: Shown, from_px: float) -> Drag | None:
    if not ((scale := shown.scale) and (band := placed.band_of(shown))):
        return None
    step = min(max(float(f"{scale.per_division:.3g}"), DIVISION_RANGE[0]), DIVISION_RANGE[1])

    def move(_: float, y_px: float) -> None:
        offset = scale.middle + (band.share_at(from_px) - band.share_at(y_px)) * DIVISIONS * step
        _set_scale(state, placed, band, shown, step, _rounded(offset, step / 20))

    return Drag(move)


def _cursor(state: ViewState, placed: PaneScene, number: int) -> Drag:
    def move(x_px: float, _: float) -> None:
        timeline = state.navigation.of(placed.pane.id).timeline
        share = min(max(placed.plot.share_at(math.floor(x_px) + 0.5), 0), 1)
        cursors.place(state, number, timeline.interval.time_at(share) - timeline.origin_ns)

    return Drag(move)


def _level(context: Context, placed: PaneScene, shown: Shown, name: str) -> Drag | None:
    state, scale, band = context.state, shown.scale, placed.band_of(shown)
    if not (scale and band):
        return None

    def move(_: float, y_px: float) -> None:
        share = min(max(band.share_at(y_px), 0), 1)
        grain = abs(scale.value_at(share + 1 / band.box.height_px) - scale.value_at(share))
        level, fields = (
            _rounded(scale.value_at(share), grain),
            shown_fields(state.trigger.settings, state.catalogue),
        )
        fields[name] = level
        if fields["upper"] is None or fields["threshold"] < fields["upper"]:
            context.commands.set_trigger(fields)

    return Drag(move)


def _carry(state: ViewState, scene: Scene, gesture: Gesture, origin: PaneScene, shown: Shown | None) -> Drag:
    """A trace to another pane, or the whole pane to another's place."""

    def move(x_px: float, y_px: float) -> None:
        under = scene.pane_at(x_px, y_px)
        gesture.drop_pane_id, gesture.drop_refusal = (
            under.pane.id if under and under is not origin else None,
            "",
        )
        if under and shown:
            gesture.drop_refusal = state.refusal(
                under.pane, shown.plot.key, is_vector=origin.pane.kind == "vector"
            )

    def release(x_px: float, y_px: float) -> None:
        if (under := scene.pane_at(x_px, y_px)) is None or under is origin:
            return
        if shown:
            edits.move_trace(state, origin.pane, shown.plot, under.pane)
        else:
            state.rearrange(panes.swap(state.tree, origin.pane, under.pane))

    return Drag(move, release)
