"""`streamhub up`."""

from typing import Annotated

import typer

from pipeline.cli.options import Bind, HubPort, Memory, RunDir, parse_source


def up(
    port: HubPort = None,
    bind: Bind = None,
    source: Annotated[
        list[str] | None,
        typer.Option(metavar="[LABEL=]HOST:PORT", help="A UDPS stream to receive. May be repeated."),
    ] = None,
    run_dir: RunDir = None,
    memory: Memory = None,
) -> None:
    """Run a hub in the foreground, until Ctrl-C, SIGTERM or `streamhub down`."""
    from pipeline.bus.instance import Instance
    from pipeline.cli.foreground import StopRequest, bring_up, keep_up
    from pipeline.control.launcher import Launcher
    from pipeline.control.run import gather_settings

    sources = [parse_source(text) for text in source] if source else None
    settings = gather_settings(port=port, bind=bind, sources=sources, memory_bytes=memory)
    stop = StopRequest()
    with Launcher(Instance(run_dir), settings) as launcher:
        running = bring_up(launcher, stop)
        while running:
            running = keep_up(launcher, stop)
