"""`streamhub doctor`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.options import DataDir, HubPort, Json, Memory, RunDir
from pipeline.cli.source_options import (
    CounterSignal,
    Listen,
    MarteCfg,
    MarteFlags,
    Senders,
    TimeSignal,
    TimeUnit,
    parse_source,
)

if TYPE_CHECKING:
    from pipeline.cli.doctor.examination import Result

JSON_FORMAT = 1
_STYLES = {"ok": "green", "warning": "yellow", "fault": "red"}


def doctor(
    config: Annotated[
        Path | None,
        typer.Option("--config", "-cfg", metavar="FILE", readable=False, help="Check this cfg file's hub."),
    ] = None,
    source: Annotated[
        list[str] | None,
        typer.Option(metavar="[LABEL=]HOST:PORT", help="Try this UDPS stream. May be repeated."),
    ] = None,
    marte_cfg: MarteCfg = None,
    sender: Senders = None,
    listen: Listen = None,
    time_signal: TimeSignal = None,
    time_unit: TimeUnit = None,
    counter_signal: CounterSignal = None,
    port: HubPort = None,
    memory: Memory = None,
    data_dir: DataDir = None,
    run_dir: RunDir = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on a warning too.")] = False,
    json: Json = False,
) -> None:
    """Check this machine and each source, and say what to change. A fault gives exit status 1."""
    import logging

    from pipeline.cli.doctor.examination import examine
    from pipeline.cli.doctor.patient import find_patient
    from pipeline.cli.tables import print_json
    from pipeline.runtime.instance import Instance

    logging.disable(logging.WARNING)  # What the libraries would warn of comes as a finding.
    sources = [parse_source(text) for text in source or ()]
    stock = MarteFlags(marte_cfg, sender, listen, time_signal, time_unit, counter_signal)
    sources += stock.sources([each.label for each in sources])
    patient = find_patient(
        Instance(run_dir),
        config,
        sources=sources or None,
        port=port,
        memory_bytes=memory,
        data_dir=data_dir and str(data_dir),
    )
    results = list(examine(patient))
    levels = [result.finding.level for result in results]
    faults, warnings = levels.count("fault"), levels.count("warning")
    if json:
        findings = [{"check": r.check, "source": r.source, **r.finding._asdict()} for r in results]
        print_json({"format": JSON_FORMAT, "faults": faults, "warnings": warnings, "findings": findings})
    else:
        _show(results, f"Faults: {faults}. Warnings: {warnings}.")
    if faults or (strict and warnings):
        raise typer.Exit(1)


def _show(results: "list[Result]", totals: str) -> None:
    from rich.console import Group
    from rich.table import Column, Table

    from pipeline.cli.cells import plain
    from pipeline.cli.doctor.examination import TITLES
    from pipeline.cli.tables import console

    grid = Table.grid(
        Column(no_wrap=True), Column(overflow="fold", max_width=24), Column(overflow="fold"), padding=(0, 2)
    )
    for check, (level, summary, remedy), label in results:
        title = TITLES[check] if label is None else f"{TITLES[check]} {label}"
        grid.add_row(plain(level, _STYLES[level]), plain(title), plain(summary))
        if remedy:
            grid.add_row("", "", plain(f"Remedy: {remedy}", "bold"))
    console().print(Group(grid, "", plain(totals)))
