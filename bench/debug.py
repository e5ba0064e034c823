"""What the debugger's hooks cost a loop: idle, and for each signal that is traced."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import median
from typing import Any

from bench.result import Result, figure
from pipeline import Debugger, DebugService

SIGNALS = 100
CYCLES = 2000
ROUNDS = 21
DRAINING_S = 0.03


@dataclass(slots=True)
class _Plain:
    value: float = 0.0


def run() -> Iterator[Result]:
    service = DebugService(port=0, buffer_bytes=2**26)
    signals = [service.signal(f"App.Data.S{number}") for number in range(SIGNALS)]
    hook = service.stage("App.Law", outputs=signals)
    bare = _loop([_Plain() for _ in signals], None)
    hooked, hook_alone, nothing = _loop(signals, hook), _loop([], hook), _loop([], None)
    with service, Debugger(service.port) as debugger:
        idle = [(_ns(hook_alone)[0] - _ns(nothing)[0], _ns(hooked)[0], _ns(bare)[0]) for _ in range(ROUNDS)]
        bare_ns = median(each[2] for each in idle)
        beside = f"the bare loop takes {figure(bare_ns)} ns a cycle"
        yield Result.of_rounds("Nanoseconds for an idle hook", (each[0] for each in idle), beside)
        yield Result.of_rounds(
            f"Time of a cycle of {SIGNALS} signals with an idle hook / bare",
            (ours / theirs for _, ours, theirs in idle),
            beside,
        )

        one, every = [], []
        for _ in range(ROUNDS):
            for path, rounds in (("S0", one), ("*", every)):
                debugger.untrace()
                debugger.trace(path)
                hook()  # It takes up the command.
                rounds.append(_ns(hook_alone))
        assert debugger.status().drops == 0
        yield Result.of_rounds(
            "Nanoseconds for a hook that traces one signal",
            (own for own, _ in one),
            f"{figure(median(whole for _, whole in one))} ns with the sending thread; {beside}",
        )
        own, whole = (
            [(b[i] - a[i]) / (SIGNALS - 1) for a, b in zip(one, every, strict=True)] for i in (0, 1)
        )
        yield Result.of_rounds(
            "Nanoseconds for each further traced signal",
            own,
            f"{figure(median(whole))} ns with the sending thread;"
            f" the bare loop takes {figure(bare_ns / SIGNALS)} ns a signal",
        )


def _loop(signals: list[Any], hook: Callable[[], None] | None) -> Callable[[], None]:
    """A first-order filter on each signal."""

    def cycles() -> None:
        for _ in range(CYCLES):
            for signal in signals:
                signal.value += 0.01 * (1.0 - signal.value)
            if hook:
                hook()

    return cycles


def _ns(cycles: Callable[[], None]) -> tuple[float, float]:
    """The CPU time of a cycle: in the loop's thread, and in all threads until the traces have gone."""
    thread_ns, process_ns = time.thread_time_ns(), time.process_time_ns()
    cycles()
    thread_ns = time.thread_time_ns() - thread_ns
    time.sleep(DRAINING_S)
    return thread_ns / CYCLES, (time.process_time_ns() - process_ns) / CYCLES
