"""Where the tree's panes, and the borders between them, lie."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.viewer.model.box import Box
from pipeline.viewer.model.panes import Node, Orientation, Pane, Side, Split

MIN_PANE_PT = 80
BORDER_PT = 5


class Border(NamedTuple):
    split: Split
    box: Box
    parent: Box


@dataclass
class Tiling:
    pixel_ratio: float
    panes: list[tuple[Pane, Box]] = field(default_factory=list)
    borders: list[Border] = field(default_factory=list)

    @classmethod
    def of(cls, root: Node, box: Box, pixel_ratio: float) -> Tiling:
        tiling = cls(pixel_ratio)
        tiling._place(root, box)
        return tiling

    def drag(self, border: Border, x_px: float, y_px: float) -> None:
        """Move a border as near to a place as the panes on either side allow."""
        split, parent = border.split, border.parent
        at_px = x_px - parent.left_px if split.orientation == "cols" else y_px - parent.top_px
        room_px = self._room_px(split, parent)
        first_px = self._first_px(split, room_px, at_px - self._px(BORDER_PT) / 2)
        split.ratio = round(min(max(first_px / max(room_px, 1), 0.001), 0.999), 4)

    def can_split(self, box: Box, side: Side) -> bool:
        length_px = box.width_px if side in ("left", "right") else box.height_px
        return length_px >= 2 * self._px(MIN_PANE_PT) + self._px(BORDER_PT)

    def _place(self, node: Node, box: Box) -> None:
        if isinstance(node, Pane):
            self.panes.append((node, box))
            return
        room_px = self._room_px(node, box)
        is_across = node.orientation == "cols"
        part, start_px = (box.across, box.left_px) if is_across else (box.down, box.top_px)
        edge_px = start_px + self._first_px(node, room_px, node.ratio * room_px)
        next_px = edge_px + self._px(BORDER_PT)
        self.borders.append(Border(node, part(edge_px, next_px), box))
        self._place(node.first, part(start_px, edge_px))
        self._place(node.second, part(next_px, start_px + room_px + self._px(BORDER_PT)))

    def _room_px(self, split: Split, box: Box) -> int:
        return max((box.width_px if split.orientation == "cols" else box.height_px) - self._px(BORDER_PT), 0)

    def _first_px(self, split: Split, room_px: int, wanted_px: float) -> int:
        first_px, second_px = (
            self._least_px(node, split.orientation) for node in (split.first, split.second)
        )
        if first_px + second_px > room_px:  # The window is too small for its panes, so all of them give way.
            return room_px * first_px // (first_px + second_px)
        return round(min(max(wanted_px, first_px), room_px - second_px))

    def _least_px(self, node: Node, orientation: Orientation) -> int:
        if isinstance(node, Pane):
            return self._px(MIN_PANE_PT)
        sizes_px = self._least_px(node.first, orientation), self._least_px(node.second, orientation)
        return sum(sizes_px) + self._px(BORDER_PT) if node.orientation == orientation else max(sizes_px)

    def _px(self, length_pt: float) -> int:
        return round(length_pt * self.pixel_ratio)
