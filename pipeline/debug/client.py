"""`Debugger`: the client of a debug service, ours or MARTe2's."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

from pipeline.debug.protocol import (
    COMPARISONS,
    DEFAULT_PORT,
    EVERYTHING,
    LOG_PORT_OFFSET,
    MAX_COMMAND_BYTES,
    TRACE_PORT_OFFSET,
    Value,
    unknown_path,
)
from pipeline.debug.results import (
    BreakState,
    Fields,
    ForceState,
    LogRecord,
    Node,
    SignalState,
    Status,
    TraceState,
    log_record,
    read_signals,
    read_status,
    read_tree,
)
from pipeline.debug.session import Link, Session, parse_address
from pipeline.errors import DebugUnavailableError, PipelineError

_POLL_S = 0.02
_LOG_POLL_S = 0.25
_REPLAYED_LINES = 1000


class Debugger:
    """Traces, forces, breaks and steps a loop.

        with Debugger("127.0.0.1:8080") as debugger:
            debugger.force("Setpoint", 2.0)

    It connects on first use, and again on the first use after a connection was lost. Any thread may call
    any method. A refusal raises `PipelineError`, and has changed nothing. A service that is away, or takes
    over `timeout_s`, raises its subclass `DebugUnavailableError`; the command may then have been obeyed.

    A pause and breakpoints last only as long as the connection that made them. Traces and forces outlast it.
    A thread keeps that connection alive; our service ends it if the thread is not heard for 5 s.
    A path is a signal's name or alias, or the end of one, and may match several. `*` matches all, except
    for a force or a new breakpoint.
    """

    def __init__(
        self, address: str | int = DEFAULT_PORT, *, timeout_s: float = 5.0, log_port: int | None = None
    ) -> None:
        if not isinstance(timeout_s, int | float) or not 0 < timeout_s <= 86400:
            raise PipelineError(f"the time-out is {timeout_s!r}; use seconds, above 0 and up to a day")
        self.host, self.port = parse_address(address)
        self._timeout_s = timeout_s
        self._log_port = parse_address(log_port)[1] if log_port else self.port + LOG_PORT_OFFSET
        self._session = Session(self.host, self.port, timeout_s)
        self._asked = _OwnRequests()

    @property
    def trace_address(self) -> str:
        """What to add to a hub as a source."""
        return f"{self.host}:{self.port + TRACE_PORT_OFFSET}"

    def tree(self) -> Node:
        """The root of the object tree."""
        return read_tree(self._session.ask("TREE").fields)

    def signals(self, *paths: str) -> list[SignalState]:
        """Those that match, or all, each with its value now. Poll this to monitor them."""
        words = list(map(_word, paths))
        if words and self._session.is_extended():
            return read_signals(self._session.ask(" ".join(["MONITOR", *words])).fields)
        signals = read_signals(self._session.ask("DISCOVER").fields)
        return signals if self._session.is_extended() else self._asked.select(signals, words)

    def status(self) -> Status:
        with self._session.lock:
            if self._session.is_extended():
                return read_status(self._session.ask("STATUS").fields)
            return self._asked.status(self._session.losses)

    def trace(self, path: str, decimation: int = 1) -> int:
        """Send every `decimation`-th cycle's value to `trace_address`. Returns how many signals matched."""
        if self._must_spell_out(path):
            return sum(self.trace(name, decimation) for name in self._names())
        matches = self._matches("TRACE", path, "1", *([] if decimation == 1 else [_word(decimation)]))
        self._asked.traces[path] = decimation
        return matches

    def untrace(self, path: str = EVERYTHING) -> int:
        if self._must_spell_out(path):
            matches = sum(map(self.untrace, self._names()))
        else:
            matches = self._matches("TRACE", path, "0")
        self._asked.undo(self._asked.traces, path)
        return matches

    def force(self, path: str, value: float | str | Iterable[object]) -> int:
        """Hold a signal at a value: a number, its text, or an array's elements. Returns how many matched."""
        text = _value_text(value)
        matches = self._matches("FORCE", path, text)
        self._asked.forces[path] = text
        return matches

    def unforce(self, path: str = EVERYTHING) -> int:
        """Returns how many forces were released."""
        if self._must_spell_out(path):
            return self._unforce_each()
        released = self._session.ask(f"UNFORCE {_word(path)}").matches
        self._asked.undo(self._asked.forces, path)
        return released

    def break_when(self, path: str, comparison: str, value: float | str) -> int:
        """Pause after each cycle in which the condition becomes true, as in `break_when("Ip", ">", 5)`."""
        if comparison not in tuple(COMPARISONS):
            raise PipelineError(f"{comparison!r:.60} is no comparison; use one of {' '.join(COMPARISONS)}")
        matches = self._matches("BREAK", path, comparison, _word(_value_text(value)))
        self._asked.breakpoints[path] = comparison, _value_text(value)
        return matches

    def unbreak(self, path: str = EVERYTHING) -> int:
        """Clear breakpoints, whoever set them. Returns how many there were."""
        if self._must_spell_out(path):
            return sum(map(self.unbreak, list(self._asked.breakpoints)))
        cleared = self._session.ask(f"BREAK {_word(path)} OFF").matches
        self._asked.undo(self._asked.breakpoints, path)
        return cleared

    def pause(self) -> Status:
        """Stop after the cycle under way. Only if that takes over a second is the result still `pausing`."""
        return self._set_pause("PAUSE", is_paused=True)

    def step(self, cycles: int = 1) -> Status:
        """Run so many cycles and pause. If they take over a second, the result is still `stepping`."""
        return self._set_pause(f"STEP {_word(cycles)}", is_paused=True)

    def resume(self) -> Status:
        """End the pause, whoever began it."""
        return self._set_pause("RESUME", is_paused=False)

    def wait_until_paused(self, timeout_s: float | None = None) -> Status:
        """For a breakpoint, or a long step. Raises `PipelineError` if it does not come in time."""
        deadline_s = time.monotonic() + (math.inf if timeout_s is None else timeout_s)
        status = first = self.status()
        while not status.paused:
            if not status.is_reported:
                raise PipelineError("this service does not say whether its loop is paused")
            if time.monotonic() >= deadline_s:
                raise PipelineError(f"the loop did not pause within {timeout_s:g} s")
            time.sleep(_POLL_S)
            status = self.status()
            if status.you != first.you:
                raise DebugUnavailableError("the connection was lost, and with it any breakpoint or step")
        return status

    def logs(self, timeout_s: float | None = None) -> Iterator[LogRecord]:
        """The service's recent log, then each new record, on a connection of its own.

        It ends after `timeout_s` without a record, or on `close`. It raises if it cannot connect at first;
        later it keeps trying, and leaves out the records that it has given already.
        """
        patience_s = math.inf if timeout_s is None else timeout_s
        given: deque[bytes] = deque(maxlen=_REPLAYED_LINES)
        link: Link | None = Link(self.host, self._log_port, self._timeout_s)
        repeats, deadline_s = set[bytes](), time.monotonic() + patience_s
        try:
            while not self._session.is_closed and time.monotonic() < deadline_s:
                try:
                    link = link or Link(self.host, self._log_port, self._timeout_s)
                    line = link.read_line(min(deadline_s, time.monotonic() + _LOG_POLL_S), MAX_COMMAND_BYTES)
                except TimeoutError:
                    continue
                except (OSError, DebugUnavailableError):
                    if link:
                        link.close()
                    link, repeats = None, set(given)
                    time.sleep(_LOG_POLL_S)
                    continue
                record = log_record(line.decode(errors="replace").rstrip("\r\n"))
                if line.strip() and (record.time_s is None or line not in repeats):
                    given.append(line)
                    yield record
                    deadline_s = time.monotonic() + patience_s
        finally:
            if link:
                link.close()

    def disconnect(self) -> None:
        """End the connection, and with it this client's pause and breakpoints. The next use makes another."""
        with self._session.lock:
            self._session.hang_up(*self._asked.undo_commands())

    def close(self) -> None:
        """Disconnect for good, and end `logs`."""
        self._session.is_closed = True
        self.disconnect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _set_pause(self, command: str, *, is_paused: bool) -> Status:
        with self._session.lock:
            self._session.ask(command)
            self._asked.paused_on = self._session.losses if is_paused else None
            return self.status()

    def _must_spell_out(self, path: str) -> bool:
        """`*` is ours. Another service may match nothing with it, and still say OK."""
        return path == EVERYTHING and not self._session.is_extended()

    def _names(self) -> list[str]:
        return [s.name for s in self.signals() if s.name != EVERYTHING]

    def _unforce_each(self) -> int:
        """Such a service does not say what is forced, so only this client's own forces are counted."""
        released = sum(map(self.unforce, list(self._asked.forces)))
        for name in self._names():
            try:
                self.unforce(name)
            except DebugUnavailableError:
                raise
            except PipelineError:  # It may refuse to release what is not forced.
                pass
        return released

    def _matches(self, verb: str, path: str, *rest: str) -> int:
        if path == EVERYTHING and verb != "TRACE":
            raise PipelineError(f"a force or a breakpoint needs a signal's name, and not {EVERYTHING}")
        matches = self._session.ask(" ".join([verb, _word(path), *rest])).matches
        if not matches:
            raise unknown_path(path)
        return matches


class _OwnRequests:
    """What this client has asked for, which stands in for the reports that MARTe2's service does not give.

    That service has only the published commands, so it cannot say what is forced or whether it is paused.
    """

    def __init__(self) -> None:
        self.traces: dict[str, int] = {}
        self.forces: dict[str, str] = {}
        self.breakpoints: dict[str, tuple[str, str]] = {}
        """These three are by the path as it was given."""
        self.paused_on: int | None = None
        """The session's count of losses at the time. A pause is not believed to outlast another."""

    @staticmethod
    def undo(entries: dict[str, Any], path: str) -> None:
        for name in list(entries):
            if _is_same_path(path, name):
                entries.pop(name, None)

    def undo_commands(self) -> list[str]:
        """The commands that undo this client's breakpoints and pause, which it then forgets."""
        lines = [f"BREAK {path} OFF" for path in self.breakpoints]
        if lines or self.paused_on is not None:
            lines.append("RESUME")
        self.breakpoints, self.paused_on = {}, None
        return lines

    def status(self, losses: int) -> Status:
        is_paused = self.paused_on == losses
        return Status(
            state="paused" if is_paused else "running",
            reason="pause" if is_paused else "",
            forces=tuple(ForceState(path, _typed_value(text)) for path, text in self.forces.copy().items()),
            breakpoints=tuple(
                BreakState(path, comparison, _typed_value(text))
                for path, (comparison, text) in self.breakpoints.copy().items()
            ),
            traces=tuple(TraceState(*item) for item in self.traces.copy().items()),
            is_reported=False,
        )

    def select(self, signals: Sequence[SignalState], paths: Sequence[str]) -> list[SignalState]:
        for path in paths:
            if not any(_matches_signal(path, signal) for signal in signals):
                raise unknown_path(path)
        traces, forces = self.traces.copy(), self.forces.copy()
        return [
            replace(
                signal,
                forced=signal.forced or any(_matches_signal(path, signal) for path in forces),
                decimation=next(
                    (traces[path] for path in traces if _matches_signal(path, signal)), signal.decimation
                ),
            )
            for signal in signals
            if not paths or any(_matches_signal(path, signal) for path in paths)
        ]


def _is_same_path(path: str, name: str) -> bool:
    """Whether either is the end of the other, by whole parts."""
    return path == EVERYTHING or f".{name}".endswith(f".{path}") or f".{path}".endswith(f".{name}")


def _matches_signal(path: str, signal: SignalState) -> bool:
    return any(_is_same_path(path, name) for name in (signal.name, *signal.aliases))


def _typed_value(text: str) -> Value:
    return Fields({"value": text.split(",") if "," in text else text}).value


def _word(value: object) -> str:
    text = str(value)
    if not text.isprintable() or text.split() != [text]:
        raise PipelineError(f"{text!r:.100} is empty, or has a space, a line break or a control character")
    return text


def _value_text(value: object) -> str:
    if isinstance(value, str):
        if not value.isprintable() or not value.strip():
            raise PipelineError(
                f"the value {value!r:.100} is empty, or has a line break or a control character"
            )
        return value.strip()
    if isinstance(value, Integral):
        return str(int(value))
    if isinstance(value, Real):
        return repr(float(value))
    if hasattr(value, "tolist"):
        return _value_text(value.tolist())
    if isinstance(value, list | tuple | range) and value:
        return ",".join(map(_value_text, value))
    raise PipelineError(f"the value is {value!r:.60}; give a number, or a list of them")
