"""What the clients have asked of the loop, and whose each wish is. Every use holds `changed`."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from typing import Any, Literal

from pipeline.debug.traces import TraceSet
from pipeline.debug.variables import Variable


@dataclass(eq=False)
class Peer:
    """One connection."""

    address: str
    user: str = ""
    """Known on loopback."""
    watch_only_because: str = ""
    has_heartbeat: bool = False
    """Whether it has promised to send something each second."""
    was_refused: bool = False

    def __str__(self) -> str:
        return f"{self.address} (user {self.user})" if self.user else self.address


@dataclass(eq=False)
class Force:
    value: Any
    owner: Peer


@dataclass(eq=False)
class Breakpoint:
    variable: Variable
    comparison: str
    threshold: int | float
    owner: Peer
    was_met: bool = False
    """It fires only as its condition becomes true, so that the loop can be stepped and resumed."""

    def __str__(self) -> str:
        return f"{self.variable.name} {self.comparison} {self.threshold}"


class Controls:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.forces: dict[Variable, Force] = {}
        self.breakpoints: list[Breakpoint] = []
        self.traces = TraceSet({})
        self.holders: list[Peer] = []
        """Those who paused, stepped or had their breakpoint hit. The loop runs free once there is none."""
        self.stop_cycle = 0
        """While there are holders, the loop waits once this many cycles are complete."""
        self.reason = ""
        self.is_stopped = False
        self.cycle = 0
        """Cycles completed. The loop counts them without the lock."""
        self.has_news = self.is_busy = False
        """Whether the loop must take the lock at the cycle's end, and whether its hooks have any work."""

    @property
    def state(self) -> Literal["running", "stepping", "pausing", "paused"]:
        if not self.holders:
            return "running"
        if self.cycle < self.stop_cycle:
            return "stepping"
        return "paused" if self.is_stopped else "pausing"

    def tell_loop(self) -> None:
        self.has_news = self.is_busy = True
        self.changed.notify_all()

    def pause(self, peer: Peer, reason: str) -> None:
        if self.state != "paused":
            self.reason = reason
        self._hold(peer, self.cycle)

    def step(self, peer: Peer, cycles: int) -> None:
        """Steps that are still to run are added to, so that n quick steps run n cycles."""
        self.reason = "step"
        self._hold(peer, max(self.cycle, self.stop_cycle if self.holders else 0) + cycles)

    def resume(self) -> None:
        self.holders, self.reason = [], ""
        self.tell_loop()

    def forget(self, peer: Peer, *, release_forces: bool) -> list[str]:
        """Undo what was the peer's alone, and say what that was."""
        undone = [f"cleared the breakpoint {each}" for each in self.breakpoints if each.owner is peer]
        self.breakpoints = [each for each in self.breakpoints if each.owner is not peer]
        for variable, force in list(self.forces.items()):
            if release_forces and force.owner is peer:
                del self.forces[variable]
                undone.append(f"released {variable.name}")
        if self.holders == [peer]:
            self.resume()
            undone.append("resumed the loop")
        self.holders = [holder for holder in self.holders if holder is not peer]
        if undone:
            self.tell_loop()
        return undone

    def _hold(self, peer: Peer, stop_cycle: int) -> None:
        if peer not in self.holders:
            self.holders.append(peer)
        self.stop_cycle = stop_cycle
        self.tell_loop()
