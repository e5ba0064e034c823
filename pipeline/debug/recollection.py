"""What a client has asked for. It stands in for the reports of a service with only the published commands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pipeline.debug.protocol import EVERYTHING
from pipeline.debug.replies import Fields
from pipeline.debug.results import BreakState, ForceState, SignalState, Status, TraceState, Value
from pipeline.errors import PipelineError


def _agree(path: str, name: str) -> bool:
    return path == EVERYTHING or f".{name}".endswith(f".{path}") or f".{path}".endswith(f".{name}")


def _names(path: str, signal: SignalState) -> bool:
    return any(_agree(path, name) for name in (signal.name, *signal.aliases))


def _value(text: str) -> Value:
    return Fields({"value": text.split(",") if "," in text else text}).value


class Recollection:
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
            if _agree(path, name):
                entries.pop(name, None)

    def farewells(self) -> list[str]:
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
            forces=tuple(ForceState(path, _value(text)) for path, text in self.forces.copy().items()),
            breakpoints=tuple(
                BreakState(path, comparison, _value(text))
                for path, (comparison, text) in self.breakpoints.copy().items()
            ),
            traces=tuple(TraceState(*item) for item in self.traces.copy().items()),
            is_reported=False,
        )

    def select(self, signals: Sequence[SignalState], paths: Sequence[str]) -> list[SignalState]:
        for path in paths:
            if not any(_names(path, signal) for signal in signals):
                raise PipelineError(f"unknown path {path!r:.100}: no signal's name or alias ends with it")
        traces, forces = self.traces.copy(), self.forces.copy()
        return [
            replace(
                signal,
                forced=signal.forced or any(_names(path, signal) for path in forces),
                decimation=next((traces[path] for path in traces if _names(path, signal)), signal.decimation),
            )
            for signal in signals
            if not paths or any(_names(path, signal) for path in paths)
        ]
