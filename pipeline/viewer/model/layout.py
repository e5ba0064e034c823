"""The layout: a tree of panes with their traces, where they lie, and what a new window starts with."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pipeline.viewer.model.catalogue import Catalogue, Entry

MAX_PANES = 64
MAX_TRACES = 64
"""In one pane."""
WIDTH_RANGE_PT = 0.5, 8.0
DIVISIONS = 8
"""From the bottom of a pane to its top."""

PaneMode = Literal["normal", "digital", "mixed"]
"""Analogue traces overlaid; every trace as two levels; a band for each trace, in its own style."""
Orientation = Literal["cols", "rows"]
Side = Literal["left", "right", "top", "bottom"]

_pane_ids = itertools.count(1)
PALETTE = ("#fad65a", "#54ccfa", "#78e08c", "#fa96be", "#ffa85c", "#8ca6ff", "#5ae0d0", "#c8e26e")
"""No red and no violet: those mark gaps and invalid samples."""
MIN_PANE_PT = 80
BORDER_PT = 5
MAX_FIRST_PANES = 8
MAX_FIRST_TRACES = 4
_TIMER_NAME = re.compile(r"Counter|Time|AbsoluteTime|DeltaTime|TrigRephase|.*(Cycle|Read|Write|Exec)Time")
"""What MARTe2 calls the integers of its LinuxTimer and its TimingDataSource."""


@dataclass(frozen=True)
class Plot:
    """One signal in one pane. Its numbers are in calibrated units."""

    key: str
    """`label:name` or a bare name, so that it outlives the hub's ids."""
    colour: str = ""
    """`#rrggbb`; empty takes the theme's colour for its place in the pane."""
    width_pt: float = 1.5
    markers: Literal["auto", "on", "off"] = "auto"
    alias: str = ""
    scaling: Literal["auto", "range", "manual"] = "auto"
    per_division: float = 1.0
    """Above 0. On a log scale, decades."""
    offset: float = 0.0
    """The value at the middle of the pane. On a log scale, its logarithm."""
    is_log: bool = False
    has_own_scale: bool = False
    """Whether the user has parted it from the other traces of its unit."""
    style: Literal["analogue", "digital", "bits"] = "analogue"


@dataclass
class Pane:
    """A leaf of the layout. Panes that show the same compare equal, and `id` tells them apart."""

    plots: list[Plot] = field(default_factory=list)
    kind: str = "time"
    """The name of a PaneKind."""
    mode: PaneMode = "normal"
    is_measured: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    """The settings that kinds of pane declare, by their words, where they differ from the defaults."""
    id: int = field(default_factory=_pane_ids.__next__, compare=False)


@dataclass
class Split:
    """Two parts of the layout, side by side or one above the other."""

    orientation: Orientation
    ratio: float
    """The first child's share, between 0 and 1."""
    first: Node
    second: Node


Node = Pane | Split


def panes_of(node: Node) -> Iterator[Pane]:
    if isinstance(node, Pane):
        yield node
    else:
        yield from panes_of(node.first)
        yield from panes_of(node.second)


def split(root: Node, pane: Pane, side: Side, new: Pane) -> Node:
    """The root once `new` has taken that half of the pane."""
    first, second = (new, pane) if side in ("left", "top") else (pane, new)
    orientation: Orientation = "cols" if side in ("left", "right") else "rows"
    return _substitute(root, {id(pane): Split(orientation, 0.5, first, second)})


def close(root: Node, pane: Pane) -> Node:
    """The root once the pane's sibling has taken their parent's place. The last pane is emptied."""
    if isinstance(root, Pane):
        return Pane() if root is pane else root
    if root.first is pane or root.second is pane:
        return root.second if root.first is pane else root.first
    root.first, root.second = close(root.first, pane), close(root.second, pane)
    return root


def swap(root: Node, one: Pane, other: Pane) -> Node:
    return _substitute(root, {id(one): other, id(other): one})


def grid(panes: Sequence[Pane], rows: int, columns: int) -> Node:
    """Equal cells, filled row by row. The traces of the panes left over join a pane of their kind."""
    cells = sorted(panes, key=lambda pane: not pane.plots) if len(panes) > rows * columns else list(panes)
    cells, spare = cells[: rows * columns], cells[rows * columns :]
    cells += [Pane() for _ in range(rows * columns - len(cells))]
    for pane in spare:
        home = next((each for each in reversed(cells) if each.kind == pane.kind), None)
        if home:
            keys = {plot.key for plot in home.plots}
            home.plots += [plot for plot in pane.plots if plot.key not in keys]
            del home.plots[MAX_TRACES:]
    return evenly([evenly(cells[at : at + columns], "cols") for at in range(0, len(cells), columns)], "rows")


def evenly(nodes: Sequence[Node], orientation: Orientation) -> Node:
    if len(nodes) == 1:
        return nodes[0]
    return Split(orientation, 1 / len(nodes), nodes[0], evenly(nodes[1:], orientation))


def _substitute(node: Node, by_identity: dict[int, Node]) -> Node:
    if id(node) in by_identity:
        return by_identity[id(node)]
    if isinstance(node, Split):
        node.first, node.second = _substitute(node.first, by_identity), _substitute(node.second, by_identity)
    return node


# Where the panes lie


class Box(NamedTuple):
    """A rectangle, in device pixels from the top left."""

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


class Border(NamedTuple):
    """The strip between the two children of a split, which is dragged to resize them."""

    split: Split
    box: Box
    parent: Box


@dataclass
class Tiling:
    """Where the panes and borders lie. They fill the box, and no pane is under the least size if all fit."""

    pixel_ratio: float
    panes: list[tuple[Pane, Box]] = field(default_factory=list)
    borders: list[Border] = field(default_factory=list)

    @classmethod
    def of(cls, root: Node, box: Box, pixel_ratio: float) -> Tiling:
        tiling = cls(pixel_ratio)
        tiling._place(root, box)
        return tiling

    def px(self, length_pt: float) -> int:
        return round(length_pt * self.pixel_ratio)

    def drag(self, border: Border, x_px: float, y_px: float) -> None:
        """Move a border as near to a place as the panes on either side allow."""
        split, parent = border.split, border.parent
        at_px = x_px - parent.left_px if split.orientation == "cols" else y_px - parent.top_px
        room_px = self._room_px(split, parent)
        first_px = self._first_px(split, room_px, at_px - self.px(BORDER_PT) / 2)
        split.ratio = round(min(max(first_px / max(room_px, 1), 0.001), 0.999), 4)

    def can_split(self, box: Box, side: Side) -> bool:
        length_px = box.width_px if side in ("left", "right") else box.height_px
        return length_px >= 2 * self.px(MIN_PANE_PT) + self.px(BORDER_PT)

    def _place(self, node: Node, box: Box) -> None:
        if isinstance(node, Pane):
            self.panes.append((node, box))
            return
        room_px = self._room_px(node, box)
        is_across = node.orientation == "cols"
        part, start_px = (box.across, box.left_px) if is_across else (box.down, box.top_px)
        edge_px = start_px + self._first_px(node, room_px, node.ratio * room_px)
        next_px = edge_px + self.px(BORDER_PT)
        self.borders.append(Border(node, part(edge_px, next_px), box))
        self._place(node.first, part(start_px, edge_px))
        self._place(node.second, part(next_px, start_px + room_px + self.px(BORDER_PT)))

    def _room_px(self, split: Split, box: Box) -> int:
        return max((box.width_px if split.orientation == "cols" else box.height_px) - self.px(BORDER_PT), 0)

    def _first_px(self, split: Split, room_px: int, wanted_px: float) -> int:
        first_px, second_px = (self._min_px(node, split.orientation) for node in (split.first, split.second))
        if first_px + second_px > room_px:  # The window is too small for its panes, so all of them give way.
            return room_px * first_px // (first_px + second_px)
        return round(min(max(wanted_px, first_px), room_px - second_px))

    def _min_px(self, node: Node, orientation: Orientation) -> int:
        if isinstance(node, Pane):
            return self.px(MIN_PANE_PT)
        sizes_px = self._min_px(node.first, orientation), self._min_px(node.second, orientation)
        return sum(sizes_px) + self.px(BORDER_PT) if node.orientation == orientation else max(sizes_px)


# What a window starts with


def default_kind(*, is_vector: bool) -> str:
    """The kind of pane that a signal gets until the user chooses another."""
    return "vector" if is_vector else "time"


def first_layout(entries: Sequence[Entry], palette: Sequence[str], *, bare_names: bool) -> Node | None:
    """A pane for each signal. If there are many, neighbours of one source and unit share one.

    Times and cycle counters are shown only if there is nothing else.
    """
    values = [entry for entry in entries if not entry.info.is_time]
    shown = [entry for entry in values if not _is_timer(entry)] or values or list(entries)
    groups: list[list[Entry]] = []
    for entry in shown:
        if groups and len(shown) > MAX_FIRST_PANES // 2 and _goes_with(entry, groups[-1]):
            groups[-1].append(entry)
        else:
            groups.append([entry])
    panes, count = [], 0
    for group in groups[:MAX_FIRST_PANES]:
        pane = Pane(kind=default_kind(is_vector=group[0].is_vector))
        for entry in group:
            pane.plots.append(
                Plot(entry.info.name if bare_names else entry.key, palette[count % len(palette)])
            )
            count += 1
        panes.append(pane)
    if not panes:
        return None
    columns = 1 if len(panes) <= MAX_FIRST_PANES // 2 else 2
    return grid(panes, -(-len(panes) // columns), columns)


def _is_timer(entry: Entry) -> bool:
    return entry.info.dtype.kind in "iu" and _TIMER_NAME.fullmatch(entry.info.name) is not None


def _goes_with(entry: Entry, group: list[Entry]) -> bool:
    def likeness(each: Entry) -> object:
        # A pane's traces share a scale, which suits two with no unit only if they are channels of one thing.
        quantity = each.unit or re.sub(r"\d+", "", each.info.name)
        return each.info.source_id, quantity, each.info.shape, each.is_vector

    return len(group) < MAX_FIRST_TRACES and likeness(entry) == likeness(group[0])


def layout_within(tree: Node, catalogue: Catalogue) -> Node:
    """A copy without the signals that the catalogue lacks, and without the panes that this leaves empty."""
    tree = deepcopy(tree)
    for pane in list(panes_of(tree)):
        pane.plots = [plot for plot in pane.plots if catalogue.find(plot.key)]
        if not pane.plots:
            tree = close(tree, pane)
    return tree
