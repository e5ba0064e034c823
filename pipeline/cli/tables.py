"""A hub's status, laid out for a terminal."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console, Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from pipeline.control.status import HubStatus, SourceStatus
from pipeline.text import mebibytes, printable

_STYLES = {"connected": "green", "RUNNING": "green", "connecting": "yellow", "STARTING": "yellow"}
_UNWRAPPED_COLUMNS = 10_000


def console() -> Console:
    """Lines for a file or a pipe are never wrapped, so that grep finds them."""
    terminal = Console()
    return terminal if terminal.is_terminal else Console(width=_UNWRAPPED_COLUMNS)


def show(page: RenderableType) -> None:
    console().print(page)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))  # ASCII only, so no label can hold a terminal escape.


def status_page(hub: HubStatus) -> RenderableType:
    summary = (
        f"{hub.url}, run directory {hub.run_dir}, data directory {hub.data_dir}",
        f"Memory: {mebibytes(hub.memory.used_bytes)} of {mebibytes(hub.memory.budget_bytes)}."
        f" Window: {hub.window_s:g} s.",
    )
    processes = _table(
        ("Process", "Source", "State"),
        ("Port", "PID"),
        (
            (_plain(p.role), _plain(p.source), _state(p.state), _plain(p.port), _plain(p.pid))
            for p in hub.processes
        ),
    )
    return Group(*map(_plain, summary), "", *((processes, "") if hub.processes else ()), sources_page(hub))


def sources_page(hub: HubStatus) -> RenderableType:
    sources = _table(
        ("Id", "Label", "Address", "State"),
        ("Signals", "Updates/s", "Samples/s", "Received", "Lost", "MiB"),
        map(_source_row, hub.sources),
    )
    return Group(
        sources if hub.sources else _plain("No sources. Add one with `streamhub source add HOST:PORT`."),
        *(_plain(line) for source in hub.sources for line in _details(source)),
        *(_plain(f"Warning: {warning}", "yellow") for warning in hub.warnings),
    )


def _source_row(source: SourceStatus) -> list[Text]:
    return [
        *map(_plain, (source.id, source.label, source.addr)),
        _state(source.state),
        _plain(source.signal_count),
        _plain(_rate(source.cycle.rate_hz)),
        _plain(_rate(source.samples_per_s)),
        _plain(f"{source.total_received:,}"),
        _plain(f"{source.total_lost:,}", "red" if source.total_lost else ""),
        _plain(f"{source.used_bytes / 2**20:,.0f}/{source.allowance_bytes / 2**20:,.0f}"),
    ]


def _details(source: SourceStatus) -> Iterator[str]:
    facts = [f"{name} {count:,}" for name, count in source.counters.items() if count]
    if round(source.skew_ppm):
        facts.append(f"clock skew {source.skew_ppm:+,.0f} ppm")
    if facts:
        yield f"{source.id}: {', '.join(facts)}"
    for note in source.notes:
        yield f"{source.id}: {note}"


def _rate(per_s: float) -> str:
    for scale, prefix in ((1e9, " G"), (1e6, " M"), (1e3, " k")):
        if per_s >= scale:
            return f"{per_s / scale:.2f}{prefix}"
    return f"{per_s:.1f}"


def _table(words: Sequence[str], figures: Sequence[str], rows: Iterable[Sequence[Text]]) -> Table:
    table = Table(
        *(Column(heading, overflow="fold") for heading in words),
        *(Column(heading, justify="right", no_wrap=True) for heading in figures),
        box=None,
        pad_edge=False,
        collapse_padding=True,
    )
    for row in rows:
        table.add_row(*row)
    return table


def _state(state: str) -> Text:
    return _plain(state, _STYLES.get(state, "red"))


def _plain(value: object, style: str = "") -> Text:
    """rich reads markup in a str but not in a Text, and labels and notes come from the network."""
    return Text("" if value is None else printable(str(value)), style)
