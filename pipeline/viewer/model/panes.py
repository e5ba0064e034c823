"""The split tree, and what each of its panes shows."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pipeline.analysis.spectrum import SpectrumSettings

MAX_PANES = 64
MAX_TRACES = 64
"""In one pane."""
WIDTH_RANGE_PT = 0.5, 8.0
DIVISIONS = 8
"""From the bottom of a pane to its top."""

PaneKind = Literal["time", "vector", "spectrum"]
PaneMode = Literal["normal", "digital", "mixed"]
"""Analogue traces overlaid; every trace as two levels; a band for each trace, in its own style."""
Orientation = Literal["cols", "rows"]
Side = Literal["left", "right", "top", "bottom"]

_pane_ids = itertools.count(1)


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
    plots: list[Plot] = field(default_factory=list)
    kind: PaneKind = "time"
    mode: PaneMode = "normal"
    is_measured: bool = False
    spectrum: SpectrumSettings = field(default_factory=SpectrumSettings)
    id: int = field(default_factory=_pane_ids.__next__, compare=False)


@dataclass
class Split:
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
        if home := next((each for each in reversed(cells) if each.kind == pane.kind), None):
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
