"""One run of `streamhub debug`: its connection, the questions that it asks, and its prompt."""

from __future__ import annotations

import math
import shlex
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import typer

from pipeline.cli.debug import display
from pipeline.cli.entry import usage_message
from pipeline.cli.terminal import show
from pipeline.debug.protocol import DEFAULT_PORT, EVERYTHING
from pipeline.errors import DebugUnavailableError, PipelineError
from pipeline.text import printable

if TYPE_CHECKING:
    from pipeline.debug.client import Debugger
    from pipeline.debug.results import Status


POLL_S = 0.05
MAX_NAMES = 8
_LEAVING = ("quit", "exit")


class DebugSession:
    """The connection that the commands of one run share, and how long the run stays.

    A pause and a breakpoint end with their connection. So a single command that makes one stays until it is
    over, where the prompt just goes on.
    """

    def __init__(self, host: str | None, port: int | None, timeout_s: float, *, is_confirmed: bool) -> None:
        self.host, self.port = host or "127.0.0.1", port or DEFAULT_PORT
        self._timeout_s, self._is_confirmed = timeout_s, is_confirmed
        self.is_prompt = False

    def set_address(self, host: str | None, port: int | None) -> None:
        """The options may follow the command as well as precede it."""
        if self.is_prompt and (host, port) != (None, None):
            raise PipelineError("a prompt stays with one service; open another for --host or --port")
        self.host, self.port = host or self.host, self.port if port is None else port

    @cached_property
    def debugger(self) -> Debugger:
        from pipeline.debug.client import Debugger

        host = f"[{self.host}]" if self.host.count(":") > 1 else self.host
        return Debugger(f"{host}:{self.port}", timeout_s=self._timeout_s)

    def close(self) -> None:
        if "debugger" in vars(self):
            self.debugger.close()

    def names(self, *paths: str) -> str:
        """What the paths stand for, since a short one may match more than was meant."""
        names = [printable(signal.name) for signal in self.debugger.signals(*paths)]
        return ", ".join(names[:MAX_NAMES]) + f" and {len(names) - MAX_NAMES} more" * (len(names) > MAX_NAMES)

    def checked(self, paths: Sequence[str] | None) -> Sequence[str]:
        """One that is unknown is refused before any is acted on."""
        if paths:
            self.debugger.signals(*paths)
        return paths or [EVERYTHING]

    def confirm(self, action: str, is_confirmed: bool) -> None:
        """Raises PipelineError unless the user agrees, or has agreed beforehand."""
        if is_confirmed or self._is_confirmed:
            return
        if not sys.stdin or not sys.stdin.isatty():
            raise PipelineError("this acts on a live plant, and there is no terminal to ask on; add --yes")
        self.debugger.status()  # There is no use in asking if the service is away.
        choices = "y/N/always" if self.is_prompt else "y/N"
        question = f"{action}, on the live plant at {self.host}:{self.port}? [{choices}] "
        print(question, end="", file=sys.stderr, flush=True)  # Seen even if the output is redirected.
        answer = sys.stdin.readline().strip().lower()
        self._is_confirmed = self.is_prompt and answer in ("a", "always")
        if answer not in ("y", "yes") and not self._is_confirmed:
            raise PipelineError("not confirmed, so nothing was changed")

    def settled(self, status: Status) -> Status:
        """Once a long step or a slow cycle has ended, or another client has resumed the loop."""
        return self._poll(status, lambda now: now.state in ("paused", "running"))

    def wait_for_break(self, timeout_s: float | None) -> Status:
        def is_over(now: Status) -> bool:
            is_hit = now.paused and now.you in now.holders and now.reason.startswith("break")
            if not is_hit and not any(point.by == now.you for point in now.breakpoints):
                raise PipelineError("another client has cleared the breakpoint")
            return is_hit

        status = self.debugger.status()
        if not status.is_reported:
            raise PipelineError("this service does not say when its loop stops; use the prompt")
        status = self._poll(status, is_over, timeout_s)
        if not is_over(status):
            raise PipelineError(f"the condition was not met within {timeout_s:g} s")
        return status

    def keep_pause(self, pause_s: float | None) -> None:
        """Stay until the time is up, the user interrupts, or someone resumes the loop."""
        if self.is_prompt and pause_s is None:
            return
        status = self.debugger.status()
        if pause_s is None and status.state != "running":
            print("It stays paused until Ctrl-C here, or `streamhub debug resume`.", flush=True)
        with suppress(KeyboardInterrupt):
            status = self._poll(status, lambda now: now.state == "running", pause_s)
        if status.state != "running" and len(status.holders) > 1:
            print("Another client keeps the loop paused.")
        else:
            if status.state != "running" and self.is_prompt:
                self.debugger.resume()
            print("The loop runs again.")

    def keep_force(self) -> None:
        """Stay, if the service would release this client's force when it leaves."""
        if self.is_prompt:
            return
        status = self.debugger.status()
        if status.releases_forces:
            print(
                "This service releases a force when its client goes, so it lasts until Ctrl-C here.",
                flush=True,
            )
            with suppress(KeyboardInterrupt):
                self._poll(status, lambda now: not any(force.by == now.you for force in now.forces))

    def _poll(
        self, status: Status, is_over: Callable[[Status], bool], timeout_s: float | None = None
    ) -> Status:
        deadline_s, you = time.monotonic() + (math.inf if timeout_s is None else timeout_s), status.you
        while not is_over(status):
            left_s = deadline_s - time.monotonic()
            if left_s <= 0:
                break
            time.sleep(min(POLL_S, left_s))
            status = self.debugger.status()
            if status.you != you:
                raise DebugUnavailableError("the connection was lost, and with it any pause or breakpoint")
        return status


def run_prompt(app: typer.Typer, session: DebugSession) -> None:
    """Without a terminal it reads a script, and stops at the first error."""
    session.is_prompt = True
    status = session.debugger.status()
    if not sys.stdin.isatty():
        for number, line in enumerate(sys.stdin.buffer, 1):
            try:
                if not _run_line(app, session, line.decode("utf-8-sig", "replace")):
                    return
            except PipelineError as error:
                raise PipelineError(f"line {number}: {error}") from None
        return

    _offer_completion(app, session.debugger)
    print(f"Debugging {session.host}:{session.port}. Tab completes, `help` helps, and Ctrl-D leaves.")
    show(display.status_page(status))
    while True:
        try:
            if not _run_line(app, session, input(_prompt(session.debugger))):
                break
        except (PipelineError, UnicodeError) as error:
            print(f"Error: {printable(str(error))}", file=sys.stderr)
        except KeyboardInterrupt:
            print()
        except EOFError:
            print()
            break
    with suppress(PipelineError):
        _say_what_remains(session.debugger.status())


def _run_line(app: typer.Typer, session: DebugSession, line: str) -> bool:
    """Returns whether to go on."""
    try:
        words = shlex.split(line, comments=True)
    except ValueError as error:
        raise PipelineError(f"cannot read the line: {str(error).lower()}") from None
    if not words or words[0] in _LEAVING:
        return not words
    try:
        arguments = [*words[1:2], "--help"] if words[0] == "help" else words
        if app(arguments, prog_name="", standalone_mode=False, obj=session):  # Its status after Ctrl-C.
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
    kept = [force for force in status.forces if not (status.releases_forces and force.by == status.you)]
    if kept:
        print(f"Still forced: {printable(', '.join(force.name for force in kept))}.")


def _completions(commands: Sequence[str], debugger: Debugger, before: str, word: str) -> list[str]:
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
        return _completions(commands, debugger, before, word)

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
