"""A pane's furniture: its legend, its buttons and its split handles."""

from __future__ import annotations

from pipeline.viewer.draw.drawing import Colour, Label
from pipeline.viewer.draw.painter import Painter
from pipeline.viewer.draw.scene import Action, PaneScene, Shown, Target
from pipeline.viewer.draw.theme import faded
from pipeline.viewer.model.box import Box
from pipeline.viewer.model.panes import Side
from pipeline.viewer.model.units import quantity_text

BUTTON_PT = 20
HANDLE_PT = 8
INSET_PT = 13
"""Of a handle's middle, which keeps it clear of the border that resizes the pane."""
SWATCH_PT = 10
GAP_PT = 6
LEAST_NAME_PT = 70
_LEGEND_HINT = (
    "Click: its scale on the left   Double-click: style   Drag: to another pane   Right-click: menu"
)


def paint_heading(painter: Painter, placed: PaneScene) -> None:
    heading, theme, px = placed.heading, painter.theme, painter.px
    painter.offer(Target("heading", heading, placed, hint="Drag: swap with another pane   Right-click: menu"))
    is_paused, is_pointed = placed.pane.id in painter.state.navigation.paused, painter.is_pointed(placed.box)
    buttons: list[tuple[Action, str, Colour | None]] = [("close", "Close this pane", None)]
    if placed.shown:
        buttons.append(("pause", "Pause or resume this pane", theme.warning if is_paused else None))
    if placed.shown and placed.pane.kind == "time":
        buttons.append(
            ("measure", "Measure this pane's traces", theme.accent if placed.pane.is_measured else None)
        )
    right_px = heading.right_px
    for action, hint, lit in buttons[: max(heading.width_px // px(3 * BUTTON_PT), 1)]:
        box, right_px = heading.across(right_px - px(BUTTON_PT), right_px), right_px - px(BUTTON_PT)
        painter.offer(Target(action, box, placed, hint=hint))
        if painter.is_pointed(box):
            painter.drawing.under.add(box, theme.control)
        if is_pointed or lit:
            _icon(painter, action, box, lit or theme.dim_text)
    if is_paused and heading.width_px > px(300):
        painter.write("paused", right_px - px(GAP_PT), heading.middle_px[1], px(60), theme.warning, "right")
        right_px -= px(60)
    _legend(painter, placed, heading.across(heading.left_px + px(GAP_PT + 2), right_px))


def paint_handles(painter: Painter, placed: PaneScene) -> None:
    box, px, (x_px, y_px) = placed.box, painter.px, placed.box.middle_px
    middles: dict[Side, tuple[int, int]] = {
        "left": (box.left_px + px(INSET_PT), y_px),
        "right": (box.right_px - px(INSET_PT), y_px),
        "top": (x_px, placed.heading.bottom_px + px(HANDLE_PT + 1)),
        "bottom": (x_px, min(placed.plot.bottom_px, box.bottom_px - px(4)) - px(HANDLE_PT + 1)),
    }
    for side, middle in middles.items():
        if not painter.scene.tiling.can_split(box, side):
            continue
        handle = Box.around(*middle, px(HANDLE_PT))
        painter.offer(Target("split", handle, placed, side, f"Split: a new pane at the {side}"))
        if painter.is_pointed(box):
            is_pointed, over, arm_px = painter.is_pointed(handle), painter.drawing.over, px(4)
            over.add(handle, painter.theme.accent if is_pointed else faded(painter.theme.control, 0.85))
            cross, ink = (
                Box.around(*middle, arm_px),
                painter.theme.text if is_pointed else painter.theme.dim_text,
            )
            over.add(cross.across(middle[0] - px(1), middle[0] + px(1)), ink)
            over.add(cross.down(middle[1] - px(1), middle[1] + px(1)), ink)


def _icon(painter: Painter, action: Action, box: Box, colour: Colour) -> None:
    x_px, y_px = box.middle_px
    if action == "pause":
        bars = Box.around(x_px, y_px, painter.px(4))
        painter.drawing.over.add(bars.across(bars.left_px, x_px - painter.px(1)), colour)
        painter.drawing.over.add(bars.across(x_px + painter.px(1), bars.right_px), colour)
    else:
        sign = "\N{MULTIPLICATION X}" if action == "close" else "Σ"
        painter.drawing.labels.append(Label(sign, x_px, y_px, box.width_px, colour, "centre", True))


def _legend(painter: Painter, placed: PaneScene, room: Box) -> None:
    """Details give way first, then the ends of names, then whole entries."""
    px, width_px = painter.px, painter.text_width_px
    frame_px, details = px(SWATCH_PT + 3 * GAP_PT), {each: _detail(placed, each) for each in placed.shown}

    def wanted_px(each: Shown) -> int:
        detail_px = width_px(details[each], False) + px(GAP_PT) if details[each] else 0
        return frame_px + width_px(each.title, True) + detail_px

    if sum(map(wanted_px, placed.shown)) > room.width_px:
        details = {each: each.remark for each in placed.shown}
    listed, most_px = placed.shown, room.width_px
    if sum(map(wanted_px, listed)) > room.width_px:
        if len(listed) > 1 and len(listed) * (frame_px + px(LEAST_NAME_PT)) > room.width_px:
            listed = listed[: max((room.width_px - px(30)) // (frame_px + px(LEAST_NAME_PT)), 1)]
        most_px = (room.width_px - px(30) * (len(listed) < len(placed.shown))) // len(listed)
    left_px, y_px = room.left_px, room.middle_px[1]
    for each in listed:
        box = room.across(left_px, left_px + max(min(wanted_px(each), most_px), 0))
        _entry(painter, placed, each, box, details[each])
        left_px = box.right_px
    if hidden := len(placed.shown) - len(listed):
        painter.write(f"+{hidden}", left_px, y_px, room.right_px - left_px, painter.theme.dim_text)
        painter.offer(Target("more", room.across(left_px, room.right_px), placed, hint="The other traces"))


def _entry(painter: Painter, placed: PaneScene, shown: Shown, box: Box, detail: str) -> None:
    px, theme, y_px = painter.px, painter.theme, box.middle_px[1]
    grip = box.across(box.left_px - px(4), box.right_px - px(2 * GAP_PT - 4))
    painter.offer(Target("legend", grip, placed, shown, _LEGEND_HINT))
    if painter.is_pointed(grip):
        painter.drawing.under.add(grip, theme.control)
    painter.drawing.under.add(
        Box(box.left_px, y_px - px(2), box.left_px + px(SWATCH_PT), y_px + px(2)), shown.colour
    )
    left_px, right_px = box.left_px + px(SWATCH_PT + GAP_PT), box.right_px - px(2 * GAP_PT)
    if right_px <= left_px:
        return
    name_px = min(painter.text_width_px(shown.title, True), right_px - left_px)
    painter.drawing.labels.append(Label(shown.title, left_px, y_px, name_px + 1, shown.colour, is_bold=True))
    left_px += name_px + px(GAP_PT)
    if right_px - left_px >= min(painter.text_width_px(detail, False), px(30)):
        colour = theme.warning if shown.entry and shown.remark else theme.dim_text
        painter.write(detail, left_px, y_px, right_px - left_px + 1, colour)


def _detail(placed: PaneScene, shown: Shown) -> str:
    band, scale = placed.band_of(shown), shown.scale
    if shown.remark or not band or band.style != "analogue":
        return shown.remark
    if scale and scale.is_divided:
        step = shown.plot.per_division
        return f"{step:.3g} dec/div" if scale.is_log else f"{quantity_text(step, shown.unit, 3)}/div"
    return shown.unit
