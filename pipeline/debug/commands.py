"""The service's commands, and the JSON of their replies."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterable
from typing import Any

import orjson

from pipeline.debug.loop import Breakpoint, Controls, Force, Peer
from pipeline.debug.protocol import COMPARISONS, EVERYTHING, MAX_COUNT, VERSION
from pipeline.debug.traces import TraceSet
from pipeline.debug.variables import Registry, Variable, as_json, parse_number, parse_value
from pipeline.errors import PipelineError
from pipeline.text import printable

logger = logging.getLogger(__package__)

MAX_BREAKPOINTS = 256
SETTLING_S = 1.0
"""How long PAUSE and STEP put off their reply for the loop to stop. A slower loop stops after the reply."""

_USAGES = {
    "TREE": ("TREE", 0, 0),
    "DISCOVER": ("DISCOVER", 0, 0),
    "LS": ("LS [path]", 0, 1),
    "MONITOR": ("MONITOR [path...]", 0, None),
    "STATUS": ("STATUS", 0, 0),
    "TRACE": ("TRACE path 1|0 [decimation]", 2, 3),
    "FORCE": ("FORCE path value", 2, None),
    "UNFORCE": ("UNFORCE path", 1, 1),
    "BREAK": (f"BREAK path {'|'.join(COMPARISONS)} value, or BREAK path OFF", 2, 3),
    "PAUSE": ("PAUSE", 0, 0),
    "RESUME": ("RESUME", 0, 0),
    "STEP": ("STEP [cycles]", 0, 1),
    "HEARTBEAT": ("HEARTBEAT", 0, 0),
}
"""With the fewest and the most arguments."""
_CHANGES = {"TRACE", "FORCE", "UNFORCE", "BREAK", "PAUSE", "RESUME", "STEP"}


def error_reply(cause: str) -> bytes:
    return f"ERROR {printable(cause)}\n".encode()


class Commands:
    """Turns one line into one reply. A command checks all that it was given before it changes anything.

    The verb `FORCE` is the method `_force`, and so on. `own_status` gives the service's part of STATUS.
    """

    def __init__(
        self, registry: Registry, controls: Controls, own_status: Callable[[], dict[str, Any]]
    ) -> None:
        self._registry, self._controls, self._own_status = registry, controls, own_status

    def answer(self, peer: Peer, line: bytes) -> bytes:
        words = [word.decode(errors="replace") for word in line.split()]
        if not words:
            return b""
        verb, arguments = words[0].upper(), words[1:]
        if verb not in _USAGES:
            return error_reply(f"unknown command {words[0]!r:.60}; there are {', '.join(_USAGES)}")
        if verb in _CHANGES and peer.watch_only_because:
            if not peer.was_refused:  # Once, so that it cannot fill the loop's log.
                logger.warning("%s: refused %s, as %s", peer, verb, peer.watch_only_because)
            peer.was_refused = True
            return error_reply(f"{verb} changes the loop, and {peer.watch_only_because}")
        usage, min_count, max_count = _USAGES[verb]
        if len(arguments) < min_count or (max_count is not None and len(arguments) > max_count):
            return error_reply(f"wrong number of arguments; use {usage}")
        try:
            with self._registry.lock:
                result = getattr(self, f"_{verb.lower()}")(peer, *arguments)
        except PipelineError as error:
            return error_reply(str(error))
        if verb in _CHANGES:
            logger.warning("%s: %s", peer, printable(" ".join([verb, *arguments])[:200]))
        if verb in ("PAUSE", "STEP"):
            with self._controls.changed:
                self._controls.changed.wait_for(
                    lambda: self._controls.state in ("paused", "running"), SETTLING_S
                )
        if isinstance(result, dict):
            return orjson.dumps(result) + f"\nOK {verb}\n".encode()
        return b"OK\n" if result is None else f"OK {verb} {result}\n".encode()

    def _tree(self, _: Peer) -> dict[str, Any]:
        return self._registry.tree() | {"Protocol": VERSION}

    def _ls(self, _: Peer, path: str = "") -> dict[str, Any]:
        return self._registry.listing(path)

    def _discover(self, peer: Peer) -> dict[str, Any]:
        return self._monitor(peer)

    def _monitor(self, _: Peer, *paths: str) -> dict[str, Any]:
        variables: dict[Variable, None] = {}
        for path in dict.fromkeys(paths or [EVERYTHING]):
            variables |= dict.fromkeys(self._registry.match(path, allow_everything=True))
        return _signals_report(self._controls, variables)

    def _status(self, peer: Peer) -> dict[str, Any]:
        return _status_report(self._controls, peer) | self._own_status()

    def _heartbeat(self, peer: Peer) -> None:
        peer.has_heartbeat = True

    def _trace(self, _: Peer, path: str, switch: str, decimation: str = "1") -> int:
        if switch not in ("0", "1"):
            raise PipelineError(f"TRACE takes 1 or 0 after the path, and not {switch!r:.60}")
        variables = self._registry.match(path, allow_everything=True)
        every = 0 if switch == decimation == "0" else _count("decimation", decimation)
        decimations = self._controls.traces.decimations | dict.fromkeys(variables, every)
        for variable in variables if switch == "0" else ():
            del decimations[variable]
        if decimations != self._controls.traces.decimations:
            traces = TraceSet(decimations)
            with self._controls.changed:
                self._controls.traces = traces
                self._controls.tell_loop()
        return len(variables)

    def _force(self, peer: Peer, path: str, *words: str) -> int:
        forces = {v: Force(parse_value(v, " ".join(words)), peer) for v in self._registry.match(path)}
        with self._controls.changed:
            self._controls.forces |= forces
            self._controls.tell_loop()
        return len(forces)

    def _unforce(self, _: Peer, path: str) -> int:
        variables = self._registry.match(path, allow_everything=True)
        with self._controls.changed:
            released = [self._controls.forces.pop(v) for v in variables if v in self._controls.forces]
            self._controls.tell_loop()
        return len(released)

    def _break(self, peer: Peer, path: str, comparison: str, threshold: str | None = None) -> int:
        if threshold is None and comparison.upper() == "OFF":
            return self._clear_breakpoints(path)
        if threshold is None or comparison not in COMPARISONS:
            raise PipelineError(f"that is no condition; use {_USAGES['BREAK'][0]}")
        if threshold.lower().lstrip("+-") == "nan":
            raise PipelineError("nothing compares with nan; give a number")
        points = [
            Breakpoint(v, comparison, parse_number(v, threshold), peer) for v in self._registry.match(path)
        ]
        with self._controls.changed:
            known = {str(point) for point in self._controls.breakpoints if point.owner is peer}
            fresh = [point for point in points if str(point) not in known]
            if len(self._controls.breakpoints) + len(fresh) > MAX_BREAKPOINTS:
                raise PipelineError(f"the limit is {MAX_BREAKPOINTS} breakpoints; clear some")
            self._controls.breakpoints += fresh
            self._controls.tell_loop()
        return len(points)

    def _clear_breakpoints(self, path: str) -> int:
        variables = set(self._registry.match(path, allow_everything=True))
        with self._controls.changed:
            before = self._controls.breakpoints
            self._controls.breakpoints = [point for point in before if point.variable not in variables]
            self._controls.tell_loop()
            return len(before) - len(self._controls.breakpoints)

    def _pause(self, peer: Peer) -> None:
        with self._controls.changed:
            self._controls.pause(peer, "pause")

    def _resume(self, _: Peer) -> None:
        with self._controls.changed:
            self._controls.resume()

    def _step(self, peer: Peer, text: str = "1") -> int:
        cycles = _count("number of cycles", text)
        with self._controls.changed:
            self._controls.step(peer, cycles)
        return cycles


def _count(what: str, text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,10}", text) or not 1 <= int(text) <= MAX_COUNT:
        raise PipelineError(f"the {what} is {text!r:.60}; use a whole number from 1 to {MAX_COUNT}")
    return int(text)


def _signals_report(controls: Controls, variables: Iterable[Variable]) -> dict[str, Any]:
    """For DISCOVER and MONITOR. The lock is held only to copy, since the loop takes it too."""
    with controls.changed:
        forces, points = dict(controls.forces), list(controls.breakpoints)
        decimations = controls.traces.decimations
    conditions: dict[Variable, list[str]] = {}
    for point in points:
        conditions.setdefault(point.variable, []).append(f"{point.comparison} {point.threshold}")
    return {
        "Signals": [
            {
                "Name": variable.name,
                "Aliases": variable.aliases,
                "Type": variable.dtype.name,
                "Elements": variable.elements,
                "Unit": variable.unit,
                "Value": as_json(forces.get(variable, variable).value),
                "Forced": variable in forces,
                "Decimation": decimations.get(variable, 0),
                "Breaks": conditions.get(variable, []),
            }
            for variable in variables
        ]
    }


def _status_report(controls: Controls, peer: Peer) -> dict[str, Any]:
    with controls.changed:
        forces, points = dict(controls.forces), list(controls.breakpoints)
        decimations = controls.traces.decimations
        run = {
            "State": controls.state,
            "Cycle": controls.cycle,
            "Reason": controls.reason,
            "Holders": [holder.address for holder in controls.holders],
            "You": peer.address,
        }
    return run | {
        "Forces": [
            {"Name": variable.name, "Value": as_json(force.value), "By": force.owner.address}
            for variable, force in forces.items()
        ],
        "Breakpoints": [
            {
                "Name": p.variable.name,
                "Comparison": p.comparison,
                "Value": as_json(p.threshold),
                "By": p.owner.address,
            }
            for p in points
        ],
        "Traces": [{"Name": variable.name, "Decimation": every} for variable, every in decimations.items()],
    }
