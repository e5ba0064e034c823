"""Where the lanes and the axis are on the canvas, in device pixels."""

from __future__ import annotations

from dataclasses import dataclass

from pipeline.viewer.drawing import Box

# In points, which are pixels at a display scale of 1.
GUTTER_PT = 190
RIGHT_MARGIN_PT = 10
AXIS_PT = 26
LANE_SPACING_PT = 3
DEFAULT_LANE_PT = 52
"""Room for a label of two lines."""
MIN_LANE_PT = 20
"""Room for a label of one line."""


@dataclass(frozen=True)
class Layout:
    width_px: int
    height_px: int
    pixel_ratio: float
    lane_count: int
    """Of all pages."""
    wanted_rows: int | None = None

    def px(self, length_pt: float) -> int:
        return round(length_pt * self.pixel_ratio)

    @property
    def plot(self) -> Box:
        """What the lanes share between them."""
        left_px, top_px = self.px(GUTTER_PT), self.px(LANE_SPACING_PT)
        return Box(
            left_px,
            top_px,
            max(self.width_px - self.px(RIGHT_MARGIN_PT), left_px + 1),
            max(self.height_px - self.px(AXIS_PT), top_px + self.px(MIN_LANE_PT)),
        )

    @property
    def rows(self) -> int:
        """How many lanes are on screen."""
        height_px = self.plot.height_px
        wanted = height_px // self.px(DEFAULT_LANE_PT) if self.wanted_rows is None else self.wanted_rows
        return max(min(wanted, self.lane_count, height_px // self.px(MIN_LANE_PT)), 1)

    def lane(self, row: int) -> Box:
        plot, rows = self.plot, self.rows
        top_px, next_px = (plot.top_px + plot.height_px * edge // rows for edge in (row, row + 1))
        return Box(plot.left_px, top_px, plot.right_px, next_px - self.px(LANE_SPACING_PT))

    def row_at(self, y_px: float) -> int | None:
        row = int((y_px - self.plot.top_px) * self.rows // self.plot.height_px)
        return row if 0 <= row < min(self.rows, self.lane_count) else None

    def share_at(self, x_px: float) -> float:
        """0 at the plot's left edge and 1 at its right."""
        return (x_px - self.plot.left_px) / self.plot.width_px
