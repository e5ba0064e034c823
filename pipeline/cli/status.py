"""`streamhub status`, and the table of sources that `source list` and `demo` show too."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pipeline.cli.options import Json, RunDir
from pipeline.cli.record import recorder_lines
from pipeline.cli.terminal import plain, print_json, show, stack, table
from pipeline.cli.trigger import triggers_page
from pipeline.text import mebibytes

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.text import Text

    from pipeline.control.status import HubStatus, SourceStatus

_STYLES = {"connected": "green", "RUNNING": "green", "connecting": "yellow", "STARTING": "yellow"}


def status(json: Json = False, run_dir: RunDir = None) -> None:
    """Show a hub's processes, sources, rates, losses and memory."""
    from pipeline.control.status import find_hub, read_status

    hub = read_status(find_hub(run_dir))
    if json:
        print_json(hub.model_dump(exclude={"recorder": {"recordings"}}))
    else:
        show(_status_page(hub))


def _status_page(hub: HubStatus) -> RenderableType:
    rows = ((each.role, each.source, _state(each.state), each.port, each.pid) for each in hub.processes)
    processes = table(("Process", "Source", "State"), ("Port", "PID"), rows)
    triggers = [status for status in hub.triggers if status.settings.signal or status.state != "idle"]
    return stack(
        f"{hub.url}, run directory {hub.run_dir}, data directory {hub.data_dir}",
        f"Memory: {mebibytes(hub.memory.used_bytes)} of {mebibytes(hub.memory.budget_bytes)}."
        f" Window: {hub.window_s:g} s.",
        *recorder_lines(hub.recorder),
        "",
        *((processes, "") if hub.processes else ()),
        *((triggers_page(triggers), "") if triggers else ()),
        sources_page(hub),
    )


def sources_page(hub: HubStatus) -> RenderableType:
    sources = table(
        ("Id", "Label", "Address", "State"),
        ("Signals", "Updates/s", "Samples/s", "Received", "Lost", "MiB"),
        map(_source_row, hub.sources),
    )
    return stack(
        sources if hub.sources else "No sources. Add one with `streamhub source add HOST:PORT`.",
        *(line for source in hub.sources for line in _details(source)),
        *(plain(f"Warning: {warning}", "yellow") for warning in hub.warnings),
    )


def _source_row(source: SourceStatus) -> list[object]:
    words = source.id, source.label, source.addr, _state(source.state)
    rates = _rate(source.cycle.rate_hz), _rate(source.samples_per_s)
    lost = plain(f"{source.total_lost:,}", "red" if source.total_lost else "")
    memory = f"{source.used_bytes / 2**20:,.0f}/{source.allowance_bytes / 2**20:,.0f}"
    return [*words, source.signal_count, *rates, f"{source.total_received:,}", lost, memory]


def _details(source: SourceStatus) -> Iterator[str]:
    from pipeline.protocol.source_health import counter_lines

    facts = [f"cores {source.cores}"] if source.cores else []
    if round(source.skew_ppm):
        facts.append(f"clock skew {source.skew_ppm:+,.0f} ppm")
    if facts:
        yield f"{source.id}: {', '.join(facts)}"
    for line in (*counter_lines(source.total_lost, source.counters), *source.notes):
        yield f"{source.id}: {line}"


def _rate(per_s: float) -> str:
    for scale, prefix in ((1e9, " G"), (1e6, " M"), (1e3, " k")):
        if per_s >= scale:
            return f"{per_s / scale:.2f}{prefix}"
    return f"{per_s:.1f}"


def _state(state: str) -> Text:
    return plain(state, _STYLES.get(state, "red"))
