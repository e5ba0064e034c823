"""All that runs in the loop's own thread. It takes up commands between cycles, never within one."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from pipeline.debug.controls import Breakpoint, Controls
from pipeline.debug.override import Override
from pipeline.debug.protocol import COMPARISONS
from pipeline.debug.traces import TraceBuffer
from pipeline.debug.variables import Variable

logger = logging.getLogger(__package__)


class Hook(Protocol):
    def __call__(self, time_ns: int | None = None) -> None: ...


def _is_met(point: Breakpoint) -> bool:
    variable, compare = point.variable, COMPARISONS[point.comparison]
    try:
        if variable.shape or variable.dtype == np.float32:  # So that a float32 of 0.1 equals 0.1.
            with np.errstate(all="ignore"):
                return bool(compare(np.asarray(variable.value, variable.dtype), point.threshold).any())
        return bool(compare(variable.value, point.threshold))
    except Exception:  # The loop may have stored anything, and being watched must not end it.
        return False


class Loop:
    def __init__(self, controls: Controls, buffer: TraceBuffer) -> None:
        self.controls, self.buffer = controls, buffer
        self.traces = controls.traces
        self.paused_ns = 0
        self._last_stage = -1
        self._writers: dict[Variable, list[int]] = {}
        self._overrides: dict[Variable, Override] = {}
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
        if controls.has_news:
            with controls.changed:
                self._take_news()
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
                self._take_news()
        finally:
            controls.is_stopped = False
            self.paused_ns += time.monotonic_ns() - since_ns

    def _take_news(self) -> None:
        controls = self.controls
        for variable, override in list(self._overrides.items()):
            if variable not in controls.forces or controls.forces[variable].value is not override.forced:
                self._overrides.pop(variable).release()
        for variable, force in controls.forces.items():
            if variable not in self._overrides:
                self._overrides[variable] = Override(variable, force.value)
        self._breakpoints = {}
        for point in controls.breakpoints:
            for stage in self._writers.get(point.variable, [self._last_stage]):
                self._breakpoints.setdefault(stage, []).append(point)
        self.traces = controls.traces
        controls.has_news = bool(controls.holders)
        controls.is_busy = bool(
            controls.holders or self._overrides or self._breakpoints or self.traces.groups
        )
