"""A pane's heading, with its legend and its buttons, and the handles that split the pane."""

from __future__ import annotations

from collections.abc import Callable

from pipeline.viewer.model.layout import Box, Side
from pipeline.viewer.model.state import ViewState
from pipeline.viewer.model.units import quantity_text
from pipeline.viewer.render.drawing import Colour, Label
from pipeline.viewer.render.painter import Painter
from pipeline.viewer.render.scene import Action, Legend, LegendEntry, PaneScene, Target, TextWidth, TraceScene
from pipeline.viewer.render.theme import faded

SWATCH_PT = 10
GAP_PT = 6
ROW_STEP_PT = 16
MORE_PT = 30
"""For the count of the entries that have no room."""
MAX_HEIGHT_SHARE = 0.4
"""Of the pane. The rest is left to the plot."""
BUTTON_PT = 20
HANDLE_PT = 8
INSET_PT = 13
"""Of a handle's middle, which keeps it clear of the border that resizes the pane."""
PAUSED_PT = 60
_LEGEND_HINT = (
    "Click: its scale on the left   Double-click: style   Drag: to another pane   Right-click: menu"
)
_BUTTON_HINTS: dict[Action, str] = {
    "close": "Close this pane",
    "pause": "Pause or resume this pane",
    "measure": "Measure this pane's traces",
}


def lay_out_legend(
    placed: PaneScene, state: ViewState, px: Callable[[float], int], text_width_px: TextWidth
) -> Legend:
    """Later rows pass beneath the pane's buttons. Where all are too few, details give way, then entries."""
    taken_px = len(_buttons(placed, px)) * px(BUTTON_PT) + _says_paused(placed, state, px) * px(PAUSED_PT)
    first_row = placed.heading.across(
        placed.heading.left_px + px(GAP_PT + 2), placed.heading.right_px - taken_px
    )
    step_px = px(ROW_STEP_PT)
    more_rows = max(int((placed.box.height_px * MAX_HEIGHT_SHARE - first_row.height_px) // step_px), 0)
    wide = first_row.across(first_row.left_px, placed.box.right_px)
    rows = [first_row]
    rows += [
        wide.down(wide.top_px + at * step_px, wide.bottom_px + at * step_px) for at in range(1, more_rows + 1)
    ]

    def flow(details: list[str]) -> list[LegendEntry]:
        entries: list[LegendEntry] = []
        number, left_px = 0, first_row.left_px
        for shown, detail in zip(placed.shown, details, strict=True):
            detail_px = text_width_px(detail, False) + px(GAP_PT) if detail else 0
            width_px = px(SWATCH_PT + 3 * GAP_PT) + text_width_px(shown.title, True) + detail_px
            if left_px + width_px > rows[number].right_px:
                has_wider_row = number == 0 and len(rows) > 1
                if entries or has_wider_row:
                    number, left_px = number + 1, first_row.left_px
            if number == len(rows):
                break
            right_px = max(min(left_px + width_px, rows[number].right_px), left_px)
            entries.append(LegendEntry(shown, rows[number].across(left_px, right_px), detail))
            left_px = right_px
        return entries

    entries = flow([_detail(placed, each) for each in placed.shown])
    if len(entries) == len(placed.shown):
        return Legend(entries)
    entries = flow([each.remark for each in placed.shown])
    if len(entries) == len(placed.shown):
        return Legend(entries)
    last, last_row = entries[-1], rows[-1]
    left_px = min(last.box.right_px, last_row.right_px - px(MORE_PT))
    if len(entries) > 1 and left_px < last.box.right_px:
        left_px = entries.pop().box.left_px
    else:
        entries[-1] = last._replace(box=last.box.across(last.box.left_px, max(left_px, last.box.left_px)))
    return Legend(entries, last_row.across(left_px, last_row.right_px))


def paint_heading(painter: Painter, placed: PaneScene) -> None:
    heading, theme, px = placed.heading, painter.theme, painter.px
    whole = heading.down(heading.top_px, placed.plot.top_px)
    painter.add_target(
        Target("heading", whole, placed, hint="Drag: swap with another pane   Right-click: menu")
    )
    is_paused, is_pointed = placed.pane.id in painter.state.navigation.paused, painter.is_pointed(placed.box)
    lights = {
        "pause": theme.warning if is_paused else None,
        "measure": theme.accent if placed.pane.is_measured else None,
    }
    right_px = heading.right_px
    for action in _buttons(placed, px):
        box, right_px = heading.across(right_px - px(BUTTON_PT), right_px), right_px - px(BUTTON_PT)
        painter.add_target(Target(action, box, placed, hint=_BUTTON_HINTS[action]))
        if painter.is_pointed(box):
            painter.drawing.under.add(box, theme.control)
        if is_pointed or lights.get(action):
            _icon(painter, action, box, lights.get(action) or theme.dim_text)
    if _says_paused(placed, painter.state, px):
        y_px = heading.middle_px[1]
        painter.write("paused", right_px - px(GAP_PT), y_px, px(PAUSED_PT), theme.warning, "right")
    for entry in placed.legend.entries:
        _entry(painter, placed, *entry)
    more = placed.legend.more
    if more:
        hidden = len(placed.shown) - len(placed.legend.entries)
        painter.write(f"+{hidden}", more.left_px, more.middle_px[1], more.width_px, theme.dim_text)
        painter.add_target(Target("more", more, placed, hint="The other traces"))


def paint_handles(painter: Painter, placed: PaneScene) -> None:
    box, px, (x_px, y_px) = placed.box, painter.px, placed.box.middle_px
    middles: dict[Side, tuple[int, int]] = {
        "left": (box.left_px + px(INSET_PT), y_px),
        "right": (box.right_px - px(INSET_PT), y_px),
        "top": (x_px, placed.plot.top_px + px(HANDLE_PT + 1)),
        "bottom": (x_px, min(placed.plot.bottom_px, box.bottom_px - px(4)) - px(HANDLE_PT + 1)),
    }
    for side, middle in middles.items():
        if not painter.scene.tiling.can_split(box, side):
            continue
        handle = Box.around(*middle, px(HANDLE_PT))
        painter.add_target(Target("split", handle, placed, side, f"Split: a new pane at the {side}"))
        if painter.is_pointed(box):
            is_pointed, over, arm_px = painter.is_pointed(handle), painter.drawing.over, px(4)
            over.add(handle, painter.theme.accent if is_pointed else faded(painter.theme.control, 0.85))
            cross = Box.around(*middle, arm_px)
            ink = painter.theme.text if is_pointed else painter.theme.dim_text
            over.add(cross.across(middle[0] - px(1), middle[0] + px(1)), ink)
            over.add(cross.down(middle[1] - px(1), middle[1] + px(1)), ink)


def _detail(placed: PaneScene, shown: TraceScene) -> str:
    band, scale = placed.band_of(shown), shown.scale
    if not shown.entry or not band or band.style != "analogue":
        return shown.remark
    text = shown.unit
    if scale and scale.is_divided:
        step = shown.plot.per_division
        text = f"{step:.3g} dec/div" if scale.is_log else f"{quantity_text(step, shown.unit, 3)}/div"
    is_right = any(shown.axis == each.axis for each in band.axes[1:])
    return " ".join(filter(None, (text, "(right)" * is_right, shown.remark)))


def _buttons(placed: PaneScene, px: Callable[[float], int]) -> list[Action]:
    """From the right. They take at most a third of the heading."""
    count = 1 if not placed.shown else 3 if placed.kind.has_waveforms else 2
    return list(_BUTTON_HINTS)[: min(count, max(placed.heading.width_px // px(3 * BUTTON_PT), 1))]


def _says_paused(placed: PaneScene, state: ViewState, px: Callable[[float], int]) -> bool:
    return placed.pane.id in state.navigation.paused and placed.heading.width_px > px(300)


def _icon(painter: Painter, action: Action, box: Box, colour: Colour) -> None:
    x_px, y_px = box.middle_px
    if action == "pause":
        bars = Box.around(x_px, y_px, painter.px(4))
        painter.drawing.over.add(bars.across(bars.left_px, x_px - painter.px(1)), colour)
        painter.drawing.over.add(bars.across(x_px + painter.px(1), bars.right_px), colour)
    else:
        sign = "\N{MULTIPLICATION X}" if action == "close" else "Σ"
        painter.drawing.labels.append(Label(sign, x_px, y_px, box.width_px, colour, "centre", True))


def _entry(painter: Painter, placed: PaneScene, shown: TraceScene, box: Box, detail: str) -> None:
    px, theme, y_px = painter.px, painter.theme, box.middle_px[1]
    half_px = px(ROW_STEP_PT / 2)
    grip = Box(box.left_px - px(4), y_px - half_px, box.right_px - px(2 * GAP_PT - 4), y_px + half_px)
    painter.add_target(Target("legend", grip, placed, shown, _LEGEND_HINT))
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
