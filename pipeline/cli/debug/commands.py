"""The commands of `streamhub debug`. The prompt runs these same ones, on one connection."""

import re
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any, Literal

import typer

from pipeline.cli.debug import display
from pipeline.cli.debug.session import DebugSession, run_prompt
from pipeline.cli.entry import program, run_until_stopped
from pipeline.cli.options import Command, Json, port_option, shared_options, time_option, whole
from pipeline.cli.terminal import show
from pipeline.debug.protocol import COMPARISONS, DEFAULT_PORT, EVERYTHING, LOG_LEVELS, MAX_COUNT
from pipeline.errors import DebugUnavailableError, PipelineError
from pipeline.text import printable

Host = Annotated[str | None, typer.Option(help="The debug service's host.  [default: 127.0.0.1]")]
Port = Annotated[int | None, port_option(f"Its command port.  [default: {DEFAULT_PORT}]")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Act on the plant without asking.")]
SignalPath = Annotated[
    str, typer.Argument(metavar="PATH", help="A signal's name or alias, or the end of one.")
]
SignalPaths = Annotated[list[str] | None, typer.Argument(metavar="[PATH]...", help="By default, all.")]
PauseLength = Annotated[float | None, time_option("Keep the loop stopped only so long.", "--for")]
Timeout = Annotated[float | None, time_option("Fail if it takes longer to stop.", "--timeout")]
BACKLOG_SILENCE_S = 0.5
"""A service sends its recent log at once, and does not mark the end."""
_NEGATIVE_NUMBERS = {"ignore_unknown_options": True}

app = program("Trace, force, break and step a running control loop. With no command, open a prompt.")


def _session(context: typer.Context, host: Host = None, port: Port = None) -> DebugSession:
    session: DebugSession = context.obj
    session.set_address(host, port)
    return session


def _command(name: str | None = None, **settings: Any) -> Callable[[Command], Command]:
    """Registers a command that gets the `session`, and so takes --host and --port."""
    return lambda command: app.command(name, **settings)(shared_options("session", _session)(command))


@app.callback(invoke_without_command=True)
def debug(
    context: typer.Context,
    host: Host = None,
    port: Port = None,
    yes: Yes = False,
    reply_timeout: Annotated[float, time_option("How long the service may take to answer.")] = 5.0,
) -> None:
    if context.obj:  # This is a line typed at the prompt.
        if (host, port, yes) != (None, None, False) or not context.invoked_subcommand:
            raise PipelineError("begin with a command; `help` lists them")
        return
    context.obj = DebugSession(host, port, reply_timeout, is_confirmed=yes)
    context.call_on_close(context.obj.close)
    if not context.invoked_subcommand:
        run_prompt(app, context.obj)


@_command()
def status(json: Json = False, *, session: DebugSession) -> None:
    """Show the loop's state, forces, breakpoints and traces."""
    state = session.debugger.status()
    if json:
        display.print_json(asdict(state))
    else:
        show(display.status_page(state))


@_command()
def tree(json: Json = False, *, session: DebugSession) -> None:
    """Show the objects, and the signals in them."""
    if json:
        display.print_json(asdict(session.debugger.tree()))
    else:
        show(display.tree_page(session.debugger.tree(), session.debugger.signals()))


@_command()
def signals(paths: SignalPaths = None, json: Json = False, *, session: DebugSession) -> None:
    """Show signals, with their values now."""
    found = session.debugger.signals(*paths or ())
    if json:
        display.print_json([asdict(signal) for signal in found])
    else:
        show(display.signals_page(found))


@_command()
def monitor(
    paths: SignalPaths = None,
    every: Annotated[float | None, time_option("The period.  [default: 0.5]")] = None,
    count: Annotated[int | None, typer.Option(metavar="N", min=1, help="Stop after so many lines.")] = None,
    *,
    session: DebugSession,
) -> None:
    """Print a line of values again and again, until Ctrl-C. It outlasts a restart of the loop."""
    lines, is_away = 0, False
    while True:
        try:
            print(display.values_line(session.debugger.signals(*paths or ())), flush=True)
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


@_command()
def trace(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...")],
    decimation: Annotated[
        int, typer.Option(metavar="N", min=1, max=MAX_COUNT, help="Keep every N-th cycle.")
    ] = 1,
    *,
    session: DebugSession,
) -> None:
    """Stream signals, for a hub to take as a source."""
    names = session.names(*paths)
    for path in paths:
        session.debugger.trace(path, decimation)
    print(f"Tracing {names}.")
    state = session.debugger.status()
    if state.is_reported and not state.receivers:
        print(f"Nothing receives the traces yet; try: streamhub source add {session.debugger.trace_address}")


@_command()
def untrace(paths: SignalPaths = None, *, session: DebugSession) -> None:
    """Stop streaming signals."""
    for path in session.checked(paths):
        session.debugger.untrace(path)
    state = session.debugger.status()
    if state.is_reported:
        print(f"Still traced: {len(state.traces)}.")


@_command(context_settings=_NEGATIVE_NUMBERS)
def force(
    path: SignalPath,
    values: Annotated[list[str], typer.Argument(metavar="VALUE...", help="One, or one for each element.")],
    yes: Yes = False,
    *,
    session: DebugSession,
) -> None:
    """Hold a signal at a value, until `unforce`."""
    _refuse_options(path, *values)
    if path == EVERYTHING:
        raise PipelineError("a force needs a signal's name; `signals` lists them")
    value = " ".join(values)
    what = f"{session.names(path)} to {printable(value)}"
    session.confirm(f"Force {what}", yes)
    session.debugger.force(path, value)
    print(f"Forced {what}.", flush=True)
    session.keep_force()


@_command()
def unforce(paths: SignalPaths = None, *, session: DebugSession) -> None:
    """Give signals back to the loop."""
    released = sum(map(session.debugger.unforce, session.checked(paths)))
    if session.debugger.status().is_reported:
        print(f"Forces released: {released}.")
    else:
        print("Asked for the release. This service does not say what is forced.")


@_command("break", context_settings=_NEGATIVE_NUMBERS)
def break_when(
    condition: Annotated[list[str], typer.Argument(metavar="CONDITION", help="Such as 'Speed >= 1.5'.")],
    pause_s: PauseLength = None,
    timeout_s: Timeout = None,
    yes: Yes = False,
    *,
    session: DebugSession,
) -> None:
    """Pause the loop after the cycle in which a condition becomes true."""
    _refuse_options(*condition)
    match = re.fullmatch(r"\s*([^\s<>=!]+)\s*([<>=!]+)\s*(\S+)\s*", " ".join(condition))
    if not match or match[2] not in COMPARISONS or match[1] == EVERYTHING:
        raise PipelineError(
            f"give a condition such as 'Speed >= 1.5', in quotes, with one of {' '.join(COMPARISONS)}"
        )
    what = printable(f"{session.names(match[1])} {match[2]} {match[3]}")
    session.confirm(f"Pause the loop when {what}", yes)
    session.debugger.break_when(*match.groups())
    print(f"The loop will pause when {what}.", flush=True)
    if not session.is_prompt or (pause_s, timeout_s) != (None, None):
        display.show_stop(session.debugger, session.wait_for_break(timeout_s))
        session.keep_pause(pause_s)


@_command()
def unbreak(paths: SignalPaths = None, *, session: DebugSession) -> None:
    """Clear breakpoints, whoever set them."""
    print(f"Breakpoints cleared: {sum(map(session.debugger.unbreak, session.checked(paths)))}.")


@_command()
def wait(timeout_s: Timeout = None, *, session: DebugSession) -> None:
    """Wait until the loop is paused, and show its signals."""
    display.show_stop(session.debugger, session.debugger.wait_until_paused(timeout_s))


@_command()
def pause(pause_s: PauseLength = None, yes: Yes = False, *, session: DebugSession) -> None:
    """Stop the loop after the cycle under way. It stays so while this command or prompt runs."""
    session.confirm("Pause the loop", yes)
    display.show_stop(session.debugger, session.settled(session.debugger.pause()))
    session.keep_pause(pause_s)


@_command()
def step(
    cycles: Annotated[int, typer.Argument(metavar="[CYCLES]", parser=whole(1, MAX_COUNT))] = 1,
    pause_s: PauseLength = None,
    yes: Yes = False,
    *,
    session: DebugSession,
) -> None:
    """Run so many cycles, and pause."""
    session.confirm(f"Run {cycles} cycle{'s' * (cycles > 1)} and pause the loop", yes)
    state = session.settled(session.debugger.step(cycles))
    display.show_stop(session.debugger, state)
    if len(state.holders) <= 1 or pause_s is not None:  # Otherwise another client keeps it paused.
        session.keep_pause(pause_s)


@_command()
def resume(session: DebugSession) -> None:
    """Let the loop run, whoever paused it."""
    print(display.state_line(session.debugger.resume()))


@_command()
def log(
    level: Annotated[
        Literal["Debug", "Information", "Warning", "FatalError"],
        typer.Option(case_sensitive=False, help="Only this level and above."),
    ] = "Debug",
    text: Annotated[str, typer.Option("--grep", help="Only lines with this text, in any case.")] = "",
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until Ctrl-C.")] = False,
    *,
    session: DebugSession,
) -> None:
    """Print the loop's recent log."""
    hidden, first_s = LOG_LEVELS[: LOG_LEVELS.index(level)], 0.0
    for record in session.debugger.logs(None if follow else BACKLOG_SILENCE_S):
        if record.level not in hidden and text.casefold() in record.message.casefold():
            print(display.log_line(record), flush=True)
        first_s = first_s or time.monotonic()
        is_new = record.time_s is None or record.time_s > time.time() - BACKLOG_SILENCE_S
        if not follow and is_new and time.monotonic() > first_s + BACKLOG_SILENCE_S:
            return


@app.command()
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

    if context.obj.is_prompt:
        raise PipelineError("run `streamhub debug demo` in a shell of its own")
    session = _session(context, host, port)
    run_until_stopped("demo", partial(run_demo, session.host, session.port, group, release_forces))


def _refuse_options(*words: str) -> None:
    """So that -1 can be a value, the parser lets unknown options through. A misspelt --port must not act."""
    for word in words:
        if re.match(r"-(?!inf\b|nan\b)[a-z-]", word, re.IGNORECASE):
            raise typer.BadParameter(f"there is no option {word}")
