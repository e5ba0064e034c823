"""The debugger's prompt. Without a terminal it reads a script, and stops at the first error."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import typer

from pipeline.cli.debug.sitting import Sitting
from pipeline.cli.entry import usage_message
from pipeline.debug.client import Debugger
from pipeline.debug.results import Status
from pipeline.errors import PipelineError
from pipeline.text import printable

_LEAVING = ("quit", "exit")


def run_prompt(app: typer.Typer, sitting: Sitting) -> None:
    sitting.is_prompt = True
    status = sitting.debugger.status()
    if not sys.stdin.isatty():
        for number, line in enumerate(sys.stdin.buffer, 1):
            try:
                if not _obey(app, sitting, line.decode("utf-8-sig", "replace")):
                    return
            except PipelineError as error:
                raise PipelineError(f"line {number}: {error}") from None
        return

    from pipeline.cli import tables
    from pipeline.cli.debug import display

    _offer_completion(app, sitting.debugger)
    print(f"Debugging {sitting.host}:{sitting.port}. Tab completes, `help` helps, and Ctrl-D leaves.")
    tables.show(display.status_page(status))
    while True:
        try:
            if not _obey(app, sitting, input(_prompt(sitting.debugger))):
                break
        except (PipelineError, UnicodeError) as error:
            print(f"Error: {printable(str(error))}", file=sys.stderr)
        except KeyboardInterrupt:
            print()
        except EOFError:
            print()
            break
    with suppress(PipelineError):
        _say_what_remains(sitting.debugger.status())


def _obey(app: typer.Typer, sitting: Sitting, line: str) -> bool:
    """Returns whether to go on."""
    try:
        words = shlex.split(line, comments=True)
    except ValueError as error:
        raise PipelineError(f"cannot read the line: {str(error).lower()}") from None
    if not words or words[0] in _LEAVING:
        return not words
    try:
        arguments = [*words[1:2], "--help"] if words[0] == "help" else words
        if app(arguments, prog_name="", standalone_mode=False, obj=sitting):  # Its status after Ctrl-C.
            raise KeyboardInterrupt
    except typer.TyperException as error:
        raise PipelineError(usage_message(error, "")) from None
    return True


def _prompt(debugger: Debugger) -> str:
    try:
        status = debugger.status()
    except PipelineError:
        return "debug [not connected]> "
    marks = [] if status.state == "running" else [status.state.upper()]
    marks += [f"{len(status.forces)} FORCED"] * bool(status.forces)
    return f"debug [{', '.join(marks)}]> " if marks else "debug> "


def _say_what_remains(status: Status) -> None:
    if status.holders == (status.you,):
        print("The loop runs again.")
    if kept := [force for force in status.forces if not (status.releases_forces and force.by == status.you)]:
        print(f"Still forced: {printable(', '.join(force.name for force in kept))}.")


def completions(commands: Sequence[str], debugger: Debugger, before: str, word: str) -> list[str]:
    """A path may begin at any of a name's parts."""
    if before.split() in ([], ["help"]):
        return [f"{command} " for command in commands if command.startswith(word)]
    try:
        signals = debugger.signals()
    except PipelineError:
        return []
    names = [name for signal in signals for name in (signal.name, *signal.aliases) if name.isprintable()]
    ends = {name.split(".", skipped)[-1] for name in names for skipped in range(name.count(".") + 1)}
    offered = ends if word else ends & {signal.name for signal in signals}
    return sorted(f"{end} " for end in offered if end.startswith(word))


def _offer_completion(app: typer.Typer, debugger: Debugger) -> None:
    import readline

    names = [info.name or getattr(info.callback, "__name__", "") for info in app.registered_commands]
    commands = sorted({*names, "help", *_LEAVING} - {"demo"})

    @lru_cache(maxsize=1)
    def choices(before: str, word: str) -> list[str]:
        return completions(commands, debugger, before, word)

    def complete(word: str, index: int) -> str | None:
        if index == 0:
            choices.cache_clear()
        found = choices(readline.get_line_buffer()[: readline.get_begidx()], word)
        return found[index] if index < len(found) else None

    readline.set_completer(complete)
    readline.set_completer_delims(" \t'\"")
    readline.parse_and_bind(
        "bind ^I rl_complete" if "libedit" in (readline.__doc__ or "") else "tab: complete"
    )
