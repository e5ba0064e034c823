"""The commands that leave the plant as it is."""

import sys
import time
from dataclasses import asdict
from typing import Annotated, Literal

import typer

from pipeline.cli.debug.options import Host, Paths, Patience, Port, sitting_of
from pipeline.cli.options import Json, parse_duration
from pipeline.debug.protocol import LOG_LEVELS, MAX_COUNT
from pipeline.text import printable

BACKLOG_SILENCE_S = 0.5
"""A service sends its recent log at once, and does not mark the end."""


def status(context: typer.Context, json: Json = False, host: Host = None, port: Port = None) -> None:
    """Show the loop's state, forces, breakpoints and traces."""
    from pipeline.cli import tables
    from pipeline.cli.debug import display

    state = sitting_of(context, host, port).debugger.status()
    if json:
        display.print_json(asdict(state))
    else:
        tables.show(display.status_page(state))


def tree(context: typer.Context, json: Json = False, host: Host = None, port: Port = None) -> None:
    """Show the objects, and the signals in them."""
    from pipeline.cli import tables
    from pipeline.cli.debug import display

    debugger = sitting_of(context, host, port).debugger
    if json:
        display.print_json(asdict(debugger.tree()))
    else:
        tables.show(display.tree_page(debugger.tree(), debugger.signals()))


def signals(
    context: typer.Context, paths: Paths = None, json: Json = False, host: Host = None, port: Port = None
) -> None:
    """Show signals, with their values now."""
    from pipeline.cli import tables
    from pipeline.cli.debug import display

    found = sitting_of(context, host, port).debugger.signals(*paths or ())
    if json:
        display.print_json([asdict(signal) for signal in found])
    else:
        tables.show(display.signals_page(found))


def monitor(
    context: typer.Context,
    paths: Paths = None,
    every: Annotated[
        float | None, typer.Option(metavar="TIME", parser=parse_duration, help="The period.  [default: 0.5]")
    ] = None,
    count: Annotated[int | None, typer.Option(metavar="N", min=1, help="Stop after so many lines.")] = None,
    host: Host = None,
    port: Port = None,
) -> None:
    """Print a line of values again and again, until Ctrl-C. It outlasts a restart of the loop."""
    from pipeline.cli.debug.display import values_line
    from pipeline.errors import DebugUnavailableError

    debugger, lines, is_away = sitting_of(context, host, port).debugger, 0, False
    while True:
        try:
            print(values_line(debugger.signals(*paths or ())), flush=True)
            lines, is_away = lines + 1, False
        except DebugUnavailableError as error:
            if not lines:
                raise
            if not is_away:
                print(f"Reconnecting: {printable(str(error))}", file=sys.stderr)
            is_away = True
        if lines == count:
            return
        time.sleep(0.5 if every is None else min(max(every, 0.01), 86400))


def trace(
    context: typer.Context,
    paths: Annotated[list[str], typer.Argument(metavar="PATH...")],
    decimation: Annotated[
        int, typer.Option(metavar="N", min=1, max=MAX_COUNT, help="Keep every N-th cycle.")
    ] = 1,
    host: Host = None,
    port: Port = None,
) -> None:
    """Stream signals, for a hub to take as a source."""
    sitting = sitting_of(context, host, port)
    names = sitting.names(*paths)
    for path in paths:
        sitting.debugger.trace(path, decimation)
    print(f"Tracing {names}.")
    if (state := sitting.debugger.status()).is_reported and not state.receivers:
        print(f"Nothing receives the traces yet; try: streamhub source add {sitting.debugger.trace_address}")


def untrace(context: typer.Context, paths: Paths = None, host: Host = None, port: Port = None) -> None:
    """Stop streaming signals."""
    sitting = sitting_of(context, host, port)
    for path in sitting.checked(paths):
        sitting.debugger.untrace(path)
    if (state := sitting.debugger.status()).is_reported:
        print(f"Still traced: {len(state.traces)}.")


def wait(context: typer.Context, timeout_s: Patience = None, host: Host = None, port: Port = None) -> None:
    """Wait until the loop is paused, and show its signals."""
    from pipeline.cli.debug.display import show_stop

    sitting = sitting_of(context, host, port)
    show_stop(sitting.debugger, sitting.debugger.wait_until_paused(timeout_s))


def log(
    context: typer.Context,
    level: Annotated[
        Literal["Debug", "Information", "Warning", "FatalError"],
        typer.Option(case_sensitive=False, help="Only this level and above."),
    ] = "Debug",
    text: Annotated[str, typer.Option("--grep", help="Only lines with this text, in any case.")] = "",
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until Ctrl-C.")] = False,
    host: Host = None,
    port: Port = None,
) -> None:
    """Print the loop's recent log."""
    from pipeline.cli.debug.display import log_line

    hidden, first_s = LOG_LEVELS[: LOG_LEVELS.index(level)], 0.0
    for record in sitting_of(context, host, port).debugger.logs(None if follow else BACKLOG_SILENCE_S):
        if record.level not in hidden and text.casefold() in record.message.casefold():
            print(log_line(record), flush=True)
        first_s = first_s or time.monotonic()
        is_new = record.time_s is None or record.time_s > time.time() - BACKLOG_SILENCE_S
        if not follow and is_new and time.monotonic() > first_s + BACKLOG_SILENCE_S:
            return
