"""What clients ask of a loop (`Controls`), and the hooks that carry it out in the loop's own thread (`Loop`).

A client's thread only records a request. The loop takes requests up between cycles, so no cycle is half
forced, and a hook with nothing to do tests one flag and takes no lock.
"""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from pipeline.debug.protocol import COMPARISONS
from pipeline.debug.traces import TraceBuffer, TraceSet
from pipeline.debug.variables import Variable

logger = logging.getLogger(__package__)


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
    """A value at which a client holds a signal."""

    value: Any
    owner: Peer


@dataclass(eq=False)
class Breakpoint:
    """A condition on which the loop pauses. It ends with its owner's connection."""

    variable: Variable
    comparison: str
    threshold: int | float
    owner: Peer
    was_met: bool = False
    """It fires only as its condition becomes true, so that the loop can be stepped and resumed."""

    def __str__(self) -> str:
        return f"{self.variable.name} {self.comparison} {self.threshold}"


class Controls:
    """The forces, breakpoints, traces and pauses that clients have asked for, each with its owner.

    Hold `changed` for every use, and call `tell_loop` after a change.
    """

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
        self.has_changes = self.is_busy = False
        """Whether the loop must take the lock at the cycle's end, and whether its hooks have any work."""

    @property
    def state(self) -> Literal["running", "stepping", "pausing", "paused"]:
        if not self.holders:
            return "running"
        if self.cycle < self.stop_cycle:
            return "stepping"
        return "paused" if self.is_stopped else "pausing"

    def tell_loop(self) -> None:
        self.has_changes = self.is_busy = True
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


class Hook(Protocol):
    """What the loop calls after each of its stages."""

    def __call__(self, time_ns: int | None = None) -> None: ...


class Loop:
    """Applies forces, judges breakpoints, samples traces and waits out pauses, in the loop's own thread."""

    def __init__(self, controls: Controls, buffer: TraceBuffer) -> None:
        self.controls, self.buffer = controls, buffer
        self.traces = controls.traces
        self.paused_ns = 0
        self._last_stage = -1
        self._writers: dict[Variable, list[int]] = {}
        self._overrides: dict[Variable, _Override] = {}
        self._breakpoints: dict[int, list[Breakpoint]] = {}
        """By the stage after which they are judged."""
        self._hits: list[Breakpoint] = []
        self._unix_offset_ns = time.time_ns() - time.monotonic_ns()

    def add_stage(self, outputs: Sequence[Variable]) -> Hook:
        stage = self._last_stage = self._last_stage + 1
        for variable in outputs:
            self._writers.setdefault(variable, []).append(stage)
        controls = self.controls

        def hook(time_ns: int | None = None) -> None:
            if stage == self._last_stage:
                controls.cycle += 1
                if controls.is_busy:
                    self._end_cycle(stage, time_ns)
            elif controls.is_busy:
                self._end_stage(stage)

        return hook

    def _end_stage(self, stage: int) -> None:
        for override in self._overrides.values():
            override.apply()
        for point in self._breakpoints.get(stage, ()):
            was_met, point.was_met = point.was_met, _is_met(point)
            if point.was_met and not was_met and point not in self._hits:
                self._hits.append(point)

    def _end_cycle(self, stage: int, time_ns: int | None) -> None:
        self._end_stage(stage)
        controls = self.controls
        if self.traces.groups:
            time_ns = time.monotonic_ns() + self._unix_offset_ns if time_ns is None else time_ns
            self.buffer.put(self.traces, controls.cycle, time_ns)
        if self._hits:
            self._break()
        if controls.has_changes:
            with controls.changed:
                self._take_changes()
                if controls.state == "pausing":
                    self._wait()

    def _break(self) -> None:
        with self.controls.changed:
            hits = [point for point in self._hits if point in self.controls.breakpoints]
            for point in hits:
                self.controls.pause(point.owner, f"break {point}")
        self._hits = []
        for point in hits:
            logger.warning("cycle %d met the breakpoint %s of %s", self.controls.cycle, point, point.owner)

    def _wait(self) -> None:
        controls, since_ns = self.controls, time.monotonic_ns()
        controls.is_stopped = True
        controls.changed.notify_all()
        try:
            while controls.state == "paused":
                controls.changed.wait()
                self._take_changes()
        finally:
            controls.is_stopped = False
            self.paused_ns += time.monotonic_ns() - since_ns

    def _take_changes(self) -> None:
        controls = self.controls
        for variable, override in list(self._overrides.items()):
            if variable not in controls.forces or controls.forces[variable].value is not override.forced:
                self._overrides.pop(variable).release()
        for variable, force in controls.forces.items():
            if variable not in self._overrides:
                self._overrides[variable] = _Override(variable, force.value)
        self._breakpoints = {}
        for point in controls.breakpoints:
            for stage in self._writers.get(point.variable, [self._last_stage]):
                self._breakpoints.setdefault(stage, []).append(point)
        self.traces = controls.traces
        controls.has_changes = bool(controls.holders)
        controls.is_busy = bool(
            controls.holders or self._overrides or self._breakpoints or self.traces.groups
        )


class _ForcedInt(int):
    """Python has one object for each small int, so a write of the forced number itself would go unseen."""


class _Override:
    """A force in effect. It keeps what the loop last wrote, and gives that back when it is released.

    Otherwise a signal that is seldom written, such as a gain, would stay at the forced value.
    """

    def __init__(self, variable: Variable, forced: Any) -> None:
        self._variable, self.forced, self._own = variable, forced, variable.value
        self._impose()

    def apply(self) -> None:
        if self._note_write():
            self._impose()

    def release(self) -> None:
        self._note_write()
        self._variable.value = self._own

    def _impose(self) -> None:
        if self._variable.shape:
            self._imposed = self.forced.copy()
        else:
            self._imposed = _ForcedInt(self.forced) if isinstance(self.forced, int) else self.forced
        self._variable.value = self._imposed

    def _note_write(self) -> bool:
        """Returns whether the loop has written to the signal since the force was imposed."""
        value = self._variable.value
        if value is not self._imposed:
            self._own = value
            return True
        if not self._variable.shape or value.tobytes() == self.forced.tobytes():
            return False
        bits = f"u{value.itemsize}"  # So that NaN equals itself.
        with suppress(Exception):  # The loop may have stored anything, and being watched must not end it.
            # It wrote into the array that it was given. The other elements are the force's, not its own.
            # Its own array stays the same object if it can, since the loop may hold views of it.
            own = np.require(self._own, value.dtype, "W")
            self._own = own if own.shape == value.shape else own.reshape(value.shape)
            np.copyto(self._own, value, where=value.view(bits) != self.forced.view(bits))
        return True


def _is_met(point: Breakpoint) -> bool:
    variable, compare = point.variable, COMPARISONS[point.comparison]
    try:
        if variable.shape or variable.dtype == np.float32:  # So that a float32 of 0.1 equals 0.1.
            with np.errstate(all="ignore"):
                return bool(compare(np.asarray(variable.value, variable.dtype), point.threshold).any())
        return bool(compare(variable.value, point.threshold))
    except Exception:  # The loop may have stored anything, and being watched must not end it.
        return False
