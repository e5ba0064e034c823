"""The JSON of DISCOVER, MONITOR and STATUS. The lock is held only to copy, since the loop takes it too."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from pipeline.debug.controls import Controls, Peer
from pipeline.debug.variables import Variable, as_json


def signals(controls: Controls, variables: Iterable[Variable]) -> dict[str, Any]:
    with controls.changed:
        forces, points, decimations = (
            dict(controls.forces),
            list(controls.breakpoints),
            controls.traces.decimations,
        )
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


def status(controls: Controls, peer: Peer) -> dict[str, Any]:
    with controls.changed:
        forces, points, decimations = (
            dict(controls.forces),
            list(controls.breakpoints),
            controls.traces.decimations,
        )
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
