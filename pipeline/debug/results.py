"""What a debug service reports. Every text in here came from the network, and may hold anything."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Value = int | float | list["Value"] | None
"""Integers are exact, floats may be NaN or infinite, and None is a value that the service does not give."""


def spelt(value: Value, most_elements: int = 8) -> str:
    """For people. A whole float has no `.0`, and a long array is cut short."""
    if isinstance(value, list):
        shown = [spelt(element, most_elements) for element in value[:most_elements]]
        return f"[{', '.join(shown + ['...'] * (len(value) > most_elements))}]"
    if isinstance(value, float):
        return f"{value:.9g}"
    return "" if value is None else str(value)


@dataclass(frozen=True)
class Node:
    """An object of the tree, or a signal in it."""

    name: str
    path: str
    """Dotted, from the root, whose own is empty."""
    kind: str
    """`Node`, `Stage` or `Signal`; from MARTe2, a class's name."""
    signal: str = ""
    """The canonical name, if this is a signal or an alias of one."""
    children: tuple[Node, ...] = ()


@dataclass(frozen=True)
class SignalState:
    name: str
    aliases: tuple[str, ...] = ()
    dtype: str = ""
    elements: int = 1
    unit: str = ""
    value: Value = None
    forced: bool = False
    decimation: int = 0
    """0 unless it is traced."""
    breaks: tuple[str, ...] = ()
    """Conditions, such as `> 1.5`."""


@dataclass(frozen=True)
class ForceState:
    name: str
    value: Value
    by: str = ""
    """The client's address."""


@dataclass(frozen=True)
class BreakState:
    name: str
    comparison: str
    value: Value
    by: str = ""


@dataclass(frozen=True)
class TraceState:
    name: str
    decimation: int


@dataclass(frozen=True)
class Status:
    state: Literal["running", "stepping", "pausing", "paused"] = "running"
    """`pausing` lasts until the cycle under way has ended."""
    cycle: int | None = None
    """Cycles completed."""
    reason: str = ""
    """Of a stop: `pause`, `step`, or `break` and the condition."""
    holders: tuple[str, ...] = ()
    """The addresses of the clients that keep the loop paused. It resumes when the last has gone."""
    you: str = ""
    """This client's address, as in `holders` and `by`. It changes with each new connection."""
    forces: tuple[ForceState, ...] = ()
    breakpoints: tuple[BreakState, ...] = ()
    traces: tuple[TraceState, ...] = ()
    tree_version: int = 0
    """It changes when the loop registers a signal or a stage."""
    drops: int = 0
    """Traced cycles that were not sent."""
    receivers: int = 0
    """Of the traces."""
    clients: int = 0
    releases_forces: bool = False
    """Whether a force ends when its client goes away."""
    is_reported: bool = True
    """False if the service has no STATUS. The rest is then only what this client has asked of it."""

    @property
    def paused(self) -> bool:
        return self.state == "paused"

    @property
    def depends_on_you(self) -> bool:
        """Whether a pause, a breakpoint or a force would end with this client's connection."""
        if not self.is_reported:
            return self.paused or bool(self.breakpoints)
        owners = [*self.holders, *(point.by for point in self.breakpoints)]
        if self.releases_forces:
            owners += [force.by for force in self.forces]
        return self.you in owners


@dataclass(frozen=True)
class LogRecord:
    level: str
    """`Debug`, `Information`, `Warning` or `FatalError`; empty for a line that could not be parsed."""
    message: str
    """Such a line stands here as it came."""
    time_s: float | None = None
    """Unix time at the service, if the line has it."""
