"""A rectangle, in device pixels from the top left."""

from __future__ import annotations

from typing import NamedTuple


class Box(NamedTuple):
    left_px: int
    top_px: int
    right_px: int
    bottom_px: int

    @property
    def width_px(self) -> int:
        return self.right_px - self.left_px

    @property
    def height_px(self) -> int:
        return self.bottom_px - self.top_px

    @property
    def middle_px(self) -> tuple[int, int]:
        return (self.left_px + self.right_px) // 2, (self.top_px + self.bottom_px) // 2

    @classmethod
    def around(cls, x_px: int, y_px: int, reach_px: int) -> Box:
        return cls(x_px - reach_px, y_px - reach_px, x_px + reach_px, y_px + reach_px)

    def holds(self, x_px: float, y_px: float) -> bool:
        return self.left_px <= x_px < self.right_px and self.top_px <= y_px < self.bottom_px

    def across(self, left_px: int, right_px: int) -> Box:
        return Box(left_px, self.top_px, right_px, self.bottom_px)

    def down(self, top_px: int, bottom_px: int) -> Box:
        return Box(self.left_px, top_px, self.right_px, bottom_px)

    def share_at(self, x_px: float) -> float:
        """0 at the left edge and 1 at the right."""
        return (x_px - self.left_px) / self.width_px
