"""A recording, a shot or a history that a window shows in place of a live hub."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass

from pipeline.protocol.recorder import ShotInfo
from pipeline.protocol.triggers import CaptureInfo
from pipeline.text import printable
from pipeline.viewer.model import panes
from pipeline.viewer.model.catalogue import Catalogue
from pipeline.viewer.model.panes import Node, panes_of
from pipeline.viewer.model.timeline import Interval, Timeline


@dataclass(frozen=True)
class Opened:
    kind: str
    title: str
    """Safe to show, as the notes are."""
    extent: Interval | None
    notes: tuple[str, ...] = ()
    capture: CaptureInfo | None = None

    @classmethod
    def of_shot(cls, shot: ShotInfo, more_notes: tuple[str, ...] = ()) -> Opened:
        notes = tuple(dict.fromkeys(map(printable, (*shot.notes, *more_notes))))
        window = Interval(shot.capture.start_ns, shot.capture.stop_ns)
        return cls("shot", f"Shot {shot_title(shot)}", window, notes, shot.capture)

    @property
    def timeline(self) -> Timeline:
        """All of it. A recording counts from its start, and a history, as a live view does, from its end."""
        if self.capture:
            return Timeline().on_capture(self.capture.time_ns, self.capture.pre_ns, self.capture.post_ns)
        if self.extent is None:
            return Timeline()
        origin_ns = self.extent.stop_ns if self.kind == "history" else self.extent.start_ns
        return Timeline(origin_ns=origin_ns).fitted(self.extent)


def shot_title(shot: ShotInfo) -> str:
    return printable(f"{shot.name} · {shot.label}" if shot.label else shot.name)


def layout_within(tree: Node, catalogue: Catalogue) -> Node | None:
    """A copy without the signals that the catalogue lacks. None if nothing is left to draw against time."""
    tree = deepcopy(tree)
    for pane in list(panes_of(tree)):
        pane.plots = [plot for plot in pane.plots if catalogue.find(plot.key)]
        if not pane.plots:
            tree = panes.close(tree, pane)
    return tree if any(pane.plots and pane.kind == "time" for pane in panes_of(tree)) else None
