"""`streamhub doctor`: its flags, the list of checks, and the table of what they find."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from pipeline.cli.doctor.finding import Finding
from pipeline.cli.options import DataDir, HubPort, Json, Memory, RunDir, path_option, shared_options
from pipeline.cli.source_options import MarteFlags, named_sources
from pipeline.cli.terminal import plain, print_json, show, stack

if TYPE_CHECKING:
    from pipeline.cli.doctor.hub import CheckedHub

JSON_FORMAT = 1
_STYLES = {"ok": "green", "warning": "yellow", "fault": "red"}
TITLES = {
    "hub": "Hub",
    "socket_buffers": "Socket buffers",
    "shared_memory": "Shared memory",
    "memory_limit": "Memory limit",
    "disk": "Disk",
    "kernel_cache": "Kernel cache",
    "opengl": "OpenGL",
    "source": "Source",
}


class Result(NamedTuple):
    """A finding, with the check that made it."""

    check: str
    """A key of TITLES."""
    finding: Finding
    source: str | None = None
    """A label."""


@shared_options("marte", MarteFlags)
def doctor(
    *,
    config: Annotated[
        Path | None, path_option("FILE", "Check this cfg file's hub.", "--config", "-cfg")
    ] = None,
    source: Annotated[
        list[str] | None,
        typer.Option(metavar="[LABEL=]HOST:PORT", help="Try this UDPS stream. May be repeated."),
    ] = None,
    marte: MarteFlags,
    port: HubPort = None,
    memory: Memory = None,
    data_dir: DataDir = None,
    run_dir: RunDir = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on a warning too.")] = False,
    json: Json = False,
) -> None:
    """Check this machine and each source, and say what to change. A fault gives exit status 1."""
    import logging

    from pipeline.cli.doctor.hub import find_checked_hub
    from pipeline.runtime.instance import Instance

    logging.disable(logging.WARNING)  # What the libraries would warn of comes as a finding.
    sources = named_sources(source, marte)
    hub = find_checked_hub(
        Instance(run_dir),
        config,
        sources=sources,
        port=port,
        memory_bytes=memory,
        data_dir=data_dir and str(data_dir),
    )
    results = list(examine(hub))
    levels = [result.finding.level for result in results]
    faults, warnings = levels.count("fault"), levels.count("warning")
    if json:
        findings = [{"check": r.check, "source": r.source, **r.finding._asdict()} for r in results]
        print_json({"format": JSON_FORMAT, "faults": faults, "warnings": warnings, "findings": findings})
    else:
        _show(results, f"Faults: {faults}. Warnings: {warnings}.")
    if faults or (strict and warnings):
        raise typer.Exit(1)


def examine(hub: CheckedHub) -> Iterator[Result]:
    """Every check, in the order in which they are shown."""
    from pipeline.cli.doctor import machine
    from pipeline.cli.doctor.sources import check_buffers, check_sources

    settings = hub.settings
    yield from (Result("hub", finding) for finding in hub.findings)
    yield Result("socket_buffers", check_buffers(settings.socket_buffer_bytes))
    yield Result("shared_memory", machine.check_memory(hub))
    yield Result("memory_limit", machine.check_memory_limit(hub))
    disk_findings = machine.check_disk(settings, is_ours=hub.uid == os.geteuid())
    yield from (Result("disk", finding) for finding in disk_findings)
    yield Result("kernel_cache", machine.check_kernels())
    yield Result("opengl", machine.check_opengl())
    sources = [Result("source", finding, label) for label, finding in check_sources(hub)]
    remedy = "name a hub's --run-dir, or give --config FILE or --source HOST:PORT"
    yield from sources or [Result("source", Finding("warning", "there is none to check", remedy))]


def _show(results: list[Result], totals: str) -> None:
    from rich.table import Column, Table

    grid = Table.grid(
        Column(no_wrap=True), Column(overflow="fold", max_width=24), Column(overflow="fold"), padding=(0, 2)
    )
    for check, (level, summary, remedy), label in results:
        title = TITLES[check] if label is None else f"{TITLES[check]} {label}"
        grid.add_row(plain(level, _STYLES[level]), plain(title), plain(summary))
        if remedy:
            grid.add_row("", "", plain(f"Remedy: {remedy}", "bold"))
    show(stack(grid, "", totals))
