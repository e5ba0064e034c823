"""The commands that act on the plant, and those that undo them."""

import re
from typing import Annotated

import typer

from pipeline.cli.debug.options import Hold, Host, Path, Paths, Patience, Port, Yes, sitting_of
from pipeline.cli.options import whole
from pipeline.debug.protocol import COMPARISONS, EVERYTHING, MAX_COUNT
from pipeline.errors import PipelineError
from pipeline.text import printable


def force(
    context: typer.Context,
    path: Path,
    values: Annotated[list[str], typer.Argument(metavar="VALUE...", help="One, or one for each element.")],
    yes: Yes = False,
    host: Host = None,
    port: Port = None,
) -> None:
    """Hold a signal at a value, until `unforce`."""
    _refuse_options(path, *values)
    if path == EVERYTHING:
        raise PipelineError("a force needs a signal's name; `signals` lists them")
    sitting, value = sitting_of(context, host, port), " ".join(values)
    what = f"{sitting.names(path)} to {printable(value)}"
    sitting.confirm(f"Force {what}", yes)
    sitting.debugger.force(path, value)
    print(f"Forced {what}.", flush=True)
    sitting.keep_force()


def unforce(context: typer.Context, paths: Paths = None, host: Host = None, port: Port = None) -> None:
    """Give signals back to the loop."""
    sitting = sitting_of(context, host, port)
    released = sum(map(sitting.debugger.unforce, sitting.checked(paths)))
    if sitting.debugger.status().is_reported:
        print(f"Forces released: {released}.")
    else:
        print("Asked for the release. This service does not say what is forced.")


def break_when(
    context: typer.Context,
    condition: Annotated[list[str], typer.Argument(metavar="CONDITION", help="Such as 'Speed >= 1.5'.")],
    hold_s: Hold = None,
    timeout_s: Patience = None,
    yes: Yes = False,
    host: Host = None,
    port: Port = None,
) -> None:
    """Pause the loop after the cycle in which a condition becomes true."""
    from pipeline.cli.debug.display import show_stop

    _refuse_options(*condition)
    match = re.fullmatch(r"\s*([^\s<>=!]+)\s*([<>=!]+)\s*(\S+)\s*", " ".join(condition))
    if not match or match[2] not in COMPARISONS or match[1] == EVERYTHING:
        raise PipelineError(
            f"give a condition such as 'Speed >= 1.5', in quotes, with one of {' '.join(COMPARISONS)}"
        )
    sitting = sitting_of(context, host, port)
    what = printable(f"{sitting.names(match[1])} {match[2]} {match[3]}")
    sitting.confirm(f"Pause the loop when {what}", yes)
    sitting.debugger.break_when(*match.groups())
    print(f"The loop will pause when {what}.", flush=True)
    if not sitting.is_prompt or (hold_s, timeout_s) != (None, None):
        show_stop(sitting.debugger, sitting.wait_for_break(timeout_s))
        sitting.keep_pause(hold_s)


def unbreak(context: typer.Context, paths: Paths = None, host: Host = None, port: Port = None) -> None:
    """Clear breakpoints, whoever set them."""
    sitting = sitting_of(context, host, port)
    print(f"Breakpoints cleared: {sum(map(sitting.debugger.unbreak, sitting.checked(paths)))}.")


def pause(
    context: typer.Context, hold_s: Hold = None, yes: Yes = False, host: Host = None, port: Port = None
) -> None:
    """Stop the loop after the cycle under way. It stays so while this command or prompt runs."""
    from pipeline.cli.debug.display import show_stop

    sitting = sitting_of(context, host, port)
    sitting.confirm("Pause the loop", yes)
    show_stop(sitting.debugger, sitting.settled(sitting.debugger.pause()))
    sitting.keep_pause(hold_s)


def step(
    context: typer.Context,
    cycles: Annotated[int, typer.Argument(metavar="[CYCLES]", parser=whole(1, MAX_COUNT))] = 1,
    hold_s: Hold = None,
    yes: Yes = False,
    host: Host = None,
    port: Port = None,
) -> None:
    """Run so many cycles, and pause."""
    from pipeline.cli.debug.display import show_stop

    sitting = sitting_of(context, host, port)
    sitting.confirm(f"Run {cycles} cycle{'s' * (cycles > 1)} and pause the loop", yes)
    state = sitting.settled(sitting.debugger.step(cycles))
    show_stop(sitting.debugger, state)
    if len(state.holders) <= 1 or hold_s is not None:  # Otherwise another client keeps it paused.
        sitting.keep_pause(hold_s)


def resume(context: typer.Context, host: Host = None, port: Port = None) -> None:
    """Let the loop run, whoever paused it."""
    from pipeline.cli.debug.display import state_line

    print(state_line(sitting_of(context, host, port).debugger.resume()))


def _refuse_options(*words: str) -> None:
    """So that -1 can be a value, the parser lets unknown options through. A misspelt --port must not act."""
    for word in words:
        if re.match(r"-(?!inf\b|nan\b)[a-z-]", word, re.IGNORECASE):
            raise typer.BadParameter(f"there is no option {word}")
