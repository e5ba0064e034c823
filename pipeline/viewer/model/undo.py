"""Undo and redo for the layout."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace

from pipeline.viewer.model.layout import Node, Pane, panes_of
from pipeline.viewer.model.navigation import TimeAxis

MAX_STEPS = 100
SCALING_S = 0.6
"""Changes of a scale closer together than this, as from a wheel, are one step."""


@dataclass
class Snapshot:
    """A layout as it was, with the pauses of its panes."""

    tree: Node
    """A copy, which no edit reaches."""
    panes: dict[int, Pane]
    """The window's own objects, by id."""
    paused: dict[int, TimeAxis]

    @classmethod
    def of(cls, tree: Node, paused: Mapping[int, TimeAxis]) -> Snapshot:
        return cls(deepcopy(tree), {pane.id: pane for pane in panes_of(tree)}, dict(paused))

    def restore(self) -> Node:
        """The same Pane objects get their old fields back, since an open dialog may have one."""
        return self._restore(self.tree)

    def _restore(self, node: Node) -> Node:
        if isinstance(node, Pane):
            vars(self.panes[node.id]).update(vars(deepcopy(node)))
            return self.panes[node.id]
        return replace(node, first=self._restore(node.first), second=self._restore(node.second))


class LayoutHistory:
    """Finds changes by comparing whole layouts, so no edit has to report itself."""

    def __init__(self, tree: Node) -> None:
        self._earlier: deque[Snapshot] = deque(maxlen=MAX_STEPS)
        self._later: deque[Snapshot] = deque()
        self._present = Snapshot.of(tree, {})
        self._scaled_s = -math.inf

    @property
    def can_undo(self) -> bool:
        return bool(self._earlier)

    @property
    def can_redo(self) -> bool:
        return bool(self._later)

    def record(self, tree: Node, paused: Mapping[int, TimeAxis], now_s: float) -> None:
        """Make one step of whatever has changed since the last call."""
        before = self._present
        if tree == before.tree and [pane.id for pane in panes_of(tree)] == list(before.panes):
            before.paused = dict(paused)
            return
        is_scaling = _unscaled(tree) == _unscaled(before.tree)
        if not (is_scaling and now_s - self._scaled_s < SCALING_S):
            self._earlier.append(before)
        self._later.clear()
        self._present = Snapshot.of(tree, paused)
        self._scaled_s = now_s if is_scaling else -math.inf

    def adopt(self, tree: Node) -> None:
        """Take this layout with no step: the user did not make the change."""
        self._present = Snapshot.of(tree, {})

    def undo(self) -> Snapshot | None:
        return self._move(self._earlier, self._later)

    def redo(self) -> Snapshot | None:
        return self._move(self._later, self._earlier)

    def _move(self, origin: deque[Snapshot], other: deque[Snapshot]) -> Snapshot | None:
        if not origin:
            return None
        other.append(self._present)
        self._present, self._scaled_s = origin.pop(), -math.inf
        return self._present


def _unscaled(node: Node) -> Node:
    if isinstance(node, Pane):
        plots = [replace(plot, scaling="auto", per_division=1, offset=0) for plot in node.plots]
        return replace(node, plots=plots)
    return replace(node, first=_unscaled(node.first), second=_unscaled(node.second))
