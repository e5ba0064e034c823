"""Whether the plants that a hub names are paused or forced, as its gateway last saw them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Plant:
    """The control loop behind one debug service. Every text came from the network."""

    label: str
    state: str = "running"
    """`running`, `stepping`, `pausing` or `paused`."""
    cycle: int | None = None
    reason: str = ""
    """Of a stop: `pause`, `step`, or `break` and the condition."""
    forces: tuple[str, ...] = ()
    """Such as `Gain = 4`."""
    breakpoints: tuple[str, ...] = ()
    """Such as `Speed > 1.5`."""
    is_current: bool = True
    """False while the service is out of reach. The rest is then what was last seen."""


def parse_plant(event: dict[str, Any]) -> Plant:
    """From a `debugState` event."""
    status, is_current = event["status"], not event["fault"]
    if not status:
        return Plant(event["service"], is_current=is_current)
    forces = tuple(f"{each['name']} = {each['value']}" for each in status["forces"])
    points = tuple(f"{each['name']} {each['comparison']} {each['value']}" for each in status["breakpoints"])
    stop = status["state"], status["cycle"], status["reason"]
    return Plant(event["service"], *stop, forces, points, is_current)
