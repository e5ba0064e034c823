"""What a window shows before its user has chosen anything."""

from __future__ import annotations

from collections.abc import Sequence

from pipeline.viewer.model.catalogue import Entry
from pipeline.viewer.model.panes import Node, Pane, Plot, grid

MOST_PANES = 8
MOST_OVERLAID = 4


def first_layout(entries: Sequence[Entry], palette: Sequence[str], *, bare_names: bool) -> Node | None:
    """A pane for each signal. If there are many, neighbours of one source and unit share one."""
    shown = [entry for entry in entries if not entry.info.is_time] or list(entries)
    groups: list[list[Entry]] = []
    for entry in shown:
        if groups and len(shown) > MOST_PANES // 2 and _goes_with(entry, groups[-1]):
            groups[-1].append(entry)
        else:
            groups.append([entry])
    panes, count = [], 0
    for group in groups[:MOST_PANES]:
        pane = Pane(kind="vector" if group[0].is_vector else "time")
        for entry in group:
            pane.plots.append(
                Plot(entry.info.name if bare_names else entry.key, palette[count % len(palette)])
            )
            count += 1
        panes.append(pane)
    if not panes:
        return None
    columns = 1 if len(panes) <= MOST_PANES // 2 else 2
    return grid(panes, -(-len(panes) // columns), columns)


def _goes_with(entry: Entry, group: list[Entry]) -> bool:
    def family(each: Entry) -> object:
        return each.info.source_id, each.unit, each.info.shape, each.is_vector

    return len(group) < MOST_OVERLAID and family(entry) == family(group[0])
