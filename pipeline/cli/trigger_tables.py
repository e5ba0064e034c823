"""Triggers, laid out for a terminal."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from rich.console import Group, RenderableType

from pipeline.cli.cells import plain, table
from pipeline.protocol.triggers import TriggerSettings, TriggerStatus
from pipeline.quantities import with_unit


def triggers_page(
    statuses: Sequence[TriggerStatus], units: Mapping[str, str] | None = None
) -> RenderableType:
    """`units` are those of the levels, by key."""
    rows = (
        [
            *map(
                plain,
                (status.name, _state(status), status.settings.mode, _event(status.settings, units or {})),
            ),
            *map(plain, (f"{status.settings.window_s:g} s", f"{status.settings.pre_percent:g} %")),
            plain(f"{status.capture_count:,}"),
        ]
        for status in statuses
    )
    notes = (plain(f"{status.name}: {note}", "yellow") for status in statuses for note in status.notes)
    return Group(table(("Trigger", "State", "Mode", "Event"), ("Window", "Pre", "Captures"), rows), *notes)


def _state(status: TriggerStatus) -> str:
    filling = (
        f"filling {status.buffer_fill:.0%}" if status.state == "armed" and status.buffer_fill < 1 else ""
    )
    return ", ".join(
        filter(None, (status.state, filling, "stopped" * status.stopped, "locked" * status.locked))
    )


def _event(settings: TriggerSettings, units: Mapping[str, str]) -> str:
    def level(value: float, key: str = settings.signal) -> str:
        return with_unit(f"{value:g}", units.get(key, ""))

    if not settings.signal:
        return "none set"
    levels = f"{settings.threshold:g} to {level(settings.upper_level)}"
    pattern = settings.mask if settings.pattern is None else settings.pattern
    words = [
        settings.signal,
        {
            "window": f"{settings.crossing}s {levels}",
            "runt": f"runt, {settings.edge}, {levels}",
            "slope": f"slope, {settings.edge}, {levels}",
            "mask": f"& {settings.mask:#x} = {pattern:#x}, {settings.edge}",
            "start": "starts",
        }.get(settings.kind, f"{settings.kind}, {settings.edge}, at {level(settings.threshold)}"),
        f">= {settings.longer_s:g} s" if settings.longer_s else "",
        f"<= {settings.shorter_s:g} s" if settings.shorter_s else "",
    ]
    if qualifier := settings.qualifier:
        words += [
            f"while {qualifier.signal}",
            "" if qualifier.above is None else f"> {level(qualifier.above, qualifier.signal)}",
            "" if qualifier.below is None else f"< {level(qualifier.below, qualifier.signal)}",
        ]
    return " ".join(filter(None, words))
