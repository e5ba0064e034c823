"""Where the entries of a pane's legend go. It takes more rows rather than cut a name or a unit."""

from __future__ import annotations

from collections.abc import Callable

from pipeline.viewer.model.box import Box
from pipeline.viewer.model.units import quantity_text
from pipeline.viewer.render.scene import Legend, LegendEntry, PaneScene, Shown, TextWidth

SWATCH_PT = 10
GAP_PT = 6
ROW_STEP_PT = 16
MORE_PT = 30
"""For the count of the entries that have no room."""
MAX_HEIGHT_SHARE = 0.4
"""Of the pane. The rest is left to the plot."""


def lay_out_legend(
    placed: PaneScene, first_row: Box, px: Callable[[float], int], text_width_px: TextWidth
) -> Legend:
    """Later rows pass beneath the pane's buttons. Where all are too few, details give way, then entries."""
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


def _detail(placed: PaneScene, shown: Shown) -> str:
    band, scale = placed.band_of(shown), shown.scale
    if not shown.entry or not band or band.style != "analogue":
        return shown.remark
    text = shown.unit
    if scale and scale.is_divided:
        step = shown.plot.per_division
        text = f"{step:.3g} dec/div" if scale.is_log else f"{quantity_text(step, shown.unit, 3)}/div"
    is_right = any(shown.axis == each.axis for each in band.axes[1:])
    return " ".join(filter(None, (text, "(right)" * is_right, shown.remark)))
