"""What a window shows before its user has chosen anything."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pipeline.viewer.model.catalogue import Entry
from pipeline.viewer.model.panes import Node, Pane, Plot, grid

MAX_PANES = 8
MAX_OVERLAID = 4
TIMER_NAME = re.compile(r"Counter|Time|AbsoluteTime|DeltaTime|TrigRephase|.*(Cycle|Read|Write|Exec)Time")
"""What MARTe2 calls the integers of its LinuxTimer and its TimingDataSource."""


def first_layout(entries: Sequence[Entry], palette: Sequence[str], *, bare_names: bool) -> Node | None:
    """A pane for each signal. If there are many, neighbours of one source and unit share one.

    Times and cycle counters are shown only if there is nothing else.
    """
    values = [entry for entry in entries if not entry.info.is_time]
    shown = [entry for entry in values if not _is_timer(entry)] or values or list(entries)
    groups: list[list[Entry]] = []
    for entry in shown:
        if groups and len(shown) > MAX_PANES // 2 and _goes_with(entry, groups[-1]):
            groups[-1].append(entry)
        else:
            groups.append([entry])
    panes, count = [], 0
    for group in groups[:MAX_PANES]:
        pane = Pane(kind="vector" if group[0].is_vector else "time")
        for entry in group:
            pane.plots.append(
                Plot(entry.info.name if bare_names else entry.key, palette[count % len(palette)])
            )
            count += 1
        panes.append(pane)
    if not panes:
        return None
    columns = 1 if len(panes) <= MAX_PANES // 2 else 2
    return grid(panes, -(-len(panes) // columns), columns)


def _is_timer(entry: Entry) -> bool:
    return entry.info.dtype.kind in "iu" and TIMER_NAME.fullmatch(entry.info.name) is not None


def _goes_with(entry: Entry, group: list[Entry]) -> bool:
    def family(each: Entry) -> object:
        # A pane's traces share a scale, which suits two with no unit only if they are channels of one thing.
        quantity = each.unit or re.sub(r"\d+", "", each.info.name)
        return each.info.source_id, quantity, each.info.shape, each.is_vector

    return len(group) < MAX_OVERLAID and family(entry) == family(group[0])
