"""`streamhub debug demo`."""

import sys
import threading
from typing import Annotated

import typer

from pipeline.cli.debug.options import sitting_of
from pipeline.debug.protocol import DEFAULT_PORT
from pipeline.errors import PipelineError
from pipeline.text import printable


def demo(
    context: typer.Context,
    host: Annotated[
        str | None, typer.Option(help="The local address to listen on.  [default: 127.0.0.1]")
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=0,
            max=65533,
            help=f"Commands on N, traces on N+1, log on N+2; 0 picks free ones.  [default: {DEFAULT_PORT}]",
        ),
    ] = None,
    group: Annotated[
        str, typer.Option(metavar="NAME", help="A Unix group whose members may change the loop too.")
    ] = "",
    release_forces: Annotated[
        bool, typer.Option("--release-forces", help="Release a client's forces when it goes away.")
    ] = False,
) -> None:
    """Run a PID loop on a model of a motor, to try the debugger on."""
    from pipeline.debug.demo import run_demo
    from pipeline.runtime.runner import run_process

    if context.obj.is_prompt:
        raise PipelineError("run `streamhub debug demo` in a shell of its own")
    sitting = sitting_of(context, host, port)

    def work(stopping: threading.Event) -> None:
        try:
            run_demo(sitting.host, sitting.port, group, release_forces, stopping)
        except PipelineError as error:  # A user's mistake, which the runner would make a log record.
            sys.exit(f"Error: {printable(str(error))}")

    run_process("demo", work)
