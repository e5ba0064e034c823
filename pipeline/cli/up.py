"""`streamhub up`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.options import (
    Bind,
    DataDir,
    HubPort,
    Memory,
    RunDir,
    parse_disk_budget,
    path_option,
    shared_options,
    time_option,
)
from pipeline.cli.source_options import MarteFlags, named_sources


@shared_options("marte", MarteFlags)
def up(
    *,
    config: Annotated[
        Path | None, path_option("FILE", "A MARTe2 cfg file with a Hub node.", "--config", "-cfg")
    ] = None,
    port: HubPort = None,
    bind: Bind = None,
    trust: Annotated[
        list[str] | None,
        typer.Option(metavar="CIDR", help="A network whose clients need no token. May be repeated."),
    ] = None,
    source: Annotated[
        list[str] | None,
        typer.Option(metavar="[LABEL=]HOST:PORT", help="A UDPS stream to receive. May be repeated."),
    ] = None,
    cores: Annotated[
        list[str] | None,
        typer.Option(metavar="[LABEL=]LIST", help="Pin a source's ingest, as in coils=2-3. May be repeated."),
    ] = None,
    marte: MarteFlags,
    debug: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[LABEL=]HOST:PORT",
            help="A debug service, for the page; its traces become a source. May be repeated.",
        ),
    ] = None,
    debug_control: Annotated[
        bool, typer.Option("--debug-control", help="Let pages with the debugger's token act on those plants.")
    ] = False,
    run_dir: RunDir = None,
    data_dir: DataDir = None,
    memory: Memory = None,
    history: Annotated[
        int | None,
        typer.Option(
            metavar="SIZE", parser=parse_disk_budget, help="Keep a rolling history of this size on disk."
        ),
    ] = None,
    history_age: Annotated[
        float | None, time_option("Keep its samples no longer than this, such as 12h.")
    ] = None,
    shots_budget: Annotated[
        int | None,
        typer.Option(
            metavar="SIZE",
            parser=parse_disk_budget,
            help="Delete the oldest shots beyond this size.  [default: 0, no limit]",
        ),
    ] = None,
    delete_old_shots: Annotated[
        bool, typer.Option("--delete-old-shots", help="Confirm a new shots budget that deletes some at once.")
    ] = False,
    max_points: Annotated[
        int | None,
        typer.Option(
            "--max-points",
            "-maxPoints",
            metavar="N",
            help="The most points in a default window.  [default: 20000]",
        ),
    ] = None,
) -> None:
    """Run a hub in the foreground, until Ctrl-C, SIGTERM or `streamhub down`."""
    from pipeline.cli.foreground import StopRequest, bring_up, keep_up
    from pipeline.control.configuration import default_config, gather_configuration, with_pins
    from pipeline.control.lifecycle import Launcher
    from pipeline.runtime.instance import Instance

    sources = named_sources(source, marte)
    instance = Instance(run_dir)
    configuration = gather_configuration(
        instance,
        config or default_config(),
        port=port,
        bind=bind,
        trusted_networks=trust or None,
        sources=sources,
        debug_services=debug or None,
        debug_control=debug_control or None,
        data_dir=data_dir and str(data_dir),
        memory_bytes=memory,
        history_bytes=history,
        history_age_s=history_age,
        shots_bytes=shots_budget,
        max_points=max_points,
    )
    configuration = replace(configuration, may_delete_shots=delete_old_shots)
    stop = StopRequest()
    with Launcher(instance, with_pins(configuration, cores or ())) as launcher:
        running = bring_up(launcher, stop)
        while running:
            running = keep_up(launcher, stop)
