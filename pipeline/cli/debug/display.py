"""A debugged loop, laid out for a terminal."""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from pipeline.cli import terminal
from pipeline.cli.terminal import plain, show, stack, table
from pipeline.debug.protocol import spelt
from pipeline.text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.text import Text
    from rich.tree import Tree

    from pipeline.debug.client import Debugger
    from pipeline.debug.results import LogRecord, Node, SignalState, Status

MAX_SIGNALS_AT_A_STOP = 40
_ALARM = "bold red"


def print_json(value: object) -> None:
    terminal.print_json(_finite(value))


def _finite(value: object) -> object:
    """JSON has no NaN or infinity, so they are text, as on the wire."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def state_line(status: Status) -> str:
    if status.state == "running":
        return "Running." if status.cycle is None else f"Running, at cycle {status.cycle}."
    cycle = "" if status.cycle is None else f" after cycle {status.cycle}"
    reason = f" ({status.reason})" if status.reason else ""
    return printable(f"{status.state.upper()}{cycle}{reason}.")


def show_stop(debugger: Debugger, status: Status) -> None:
    print(state_line(status), flush=True)
    if not status.paused:
        return
    signals = debugger.signals()
    if len(signals) <= MAX_SIGNALS_AT_A_STOP:
        show(signals_page(signals))


def status_page(status: Status) -> RenderableType:
    lines = [plain(state_line(status), "" if status.state == "running" else _ALARM)]
    lines += [plain(f"Held by {holder}") for holder in status.holders]
    lines += [plain(f"FORCED {f.name} = {spelt(f.value)}{_by(f.by)}", _ALARM) for f in status.forces]
    lines += [
        plain(f"Breakpoint {p.name} {p.comparison} {spelt(p.value)}{_by(p.by)}", "yellow")
        for p in status.breakpoints
    ]
    lines += [plain(f"Tracing {trace.name}{_one_in(trace.decimation)}") for trace in status.traces]
    if status.drops:
        lines.append(plain(f"{status.drops:,} traced cycles were dropped", "yellow"))
    if not status.is_reported:
        lines.append(
            plain("This service reports no state, so this is only what was asked from here.", "yellow")
        )
    return stack(*lines)


def signals_page(signals: Sequence[SignalState]) -> RenderableType:
    rows = (
        [
            signal.name,
            signal.dtype + f"[{signal.elements}]" * (signal.elements > 1),
            plain(spelt(signal.value), _ALARM * signal.forced),
            signal.unit,
            _marks(signal),
        ]
        for signal in signals
    )
    return table(("Signal", "Type", "Value", "Unit", ""), (), rows)


def tree_page(root: Node, signals: Sequence[SignalState]) -> RenderableType:
    from rich.tree import Tree

    by_name = {signal.name: signal for signal in signals}

    def grow(branch: Tree, node: Node) -> Tree:
        for child in node.children:
            label = plain(child.name, "" if child.signal else "bold")
            signal = by_name.get(child.signal)
            if signal:
                label += plain(f" = {spelt(signal.value)} {signal.unit}".rstrip() + " ") + _marks(signal)
                label.rstrip()
            grow(branch.add(label), child)
        return branch

    return grow(Tree("", hide_root=True), root)


def values_line(signals: Sequence[SignalState]) -> str:
    return printable("  ".join(f"{s.name}={spelt(s.value)}{' (FORCED)' * s.forced}" for s in signals))


def log_line(record: LogRecord) -> str:
    when = (
        "" if record.time_s is None else datetime.fromtimestamp(record.time_s).isoformat(" ", "milliseconds")
    )
    return printable(" ".join(filter(None, (when, record.level, record.message))))


def _marks(signal: SignalState) -> Text:
    marks = [plain("FORCED", _ALARM)] * signal.forced
    marks += [plain(f"traced{_one_in(signal.decimation)}")] * bool(signal.decimation)
    return plain("; ").join([*marks, *(plain(f"break {each}", "yellow") for each in signal.breaks)])


def _one_in(decimation: int) -> str:
    return f", 1 cycle in {decimation}" * (decimation > 1)


def _by(address: str) -> str:
    return f", by {address}" * bool(address)
