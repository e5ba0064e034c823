"""A capture for the shell: its measurements on the terminal, and its samples in a file."""

from __future__ import annotations

import math
import os
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from rich.console import Group

from pipeline.cli import tables
from pipeline.cli.cells import plain, table
from pipeline.client.hub import Hub
from pipeline.client.trigger import Capture
from pipeline.errors import PipelineError
from pipeline.protocol.results import Measurement
from pipeline.protocol.triggers import lacks_of

NPZ_FORMAT = 1


def check_free(output: Path | None) -> None:
    """Before the wait, since the event may not come twice."""
    if output and os.path.lexists(output):
        raise PipelineError(f"{output} exists already; choose another --output")
    if output and not os.access(output.parent, os.W_OK | os.X_OK):
        raise PipelineError(f"cannot write in {output.parent}; choose another --output")


def present(hub: Hub, capture: Capture, output: Path | None, *, as_json: bool) -> None:
    if output:
        _save(capture, output)
    measured = {key: _measured(hub, capture, key) for key in capture}
    if as_json:
        fields = ("number", "cause", "time_ns", "start_ns", "stop_ns", "summaries_only")
        tables.print_json(
            {name: getattr(capture, name) for name in fields}
            | {"missing": [span.model_dump() for span in capture.missing]}
            | {"signals": {key: _finite_or_none(each) for key, each in measured.items()}}
        )
    else:
        tables.show(_page(capture, measured))


def _measured(hub: Hub, capture: Capture, key: str) -> Measurement:
    """A slow signal's trace may be its last value from before the window."""
    start_ns = min([capture.start_ns, *capture[key].time_ns[:1].tolist()])
    return hub.measure(capture.hub_keys[key], start_ns, capture.stop_ns)


def _finite_or_none(measurement: Measurement) -> dict[str, Any]:
    fields = asdict(measurement)
    return {name: value if name == "gaps" or math.isfinite(value) else None for name, value in fields.items()}


def _page(capture: Capture, measured: dict[str, Measurement]) -> Group:
    def span(start_ns: int, stop_ns: int) -> str:
        return f"{(start_ns - capture.time_ns) / 1e9:+g} to {(stop_ns - capture.time_ns) / 1e9:+g} s"

    when = datetime.fromtimestamp(capture.time_ns / 1e9).astimezone().isoformat(" ")
    rows = (
        [
            plain(key),
            plain(f"{m.count:,}"),
            *(plain(f"{v:.6g}") for v in (m.minimum, m.maximum, m.mean, m.rms)),
        ]
        for key, m in measured.items()
    )
    warnings = []
    for lack in lacks_of(capture.missing):
        where = f"{lack.subject(lack.source_id)} lacks {span(lack.start_ns, lack.stop_ns)}: {lack.cause}"
        amount = f" ({lack.lacking_ns / 1e9:.3g} s in all, {lack.samples:,} samples)"
        warnings.append(where + amount * (lack.samples > 0))
    warnings += [f"{source_id} is held only as summaries" for source_id in capture.summaries_only]
    return Group(
        plain(
            f"Capture {capture.number} ({capture.cause}) at {when}, {span(capture.start_ns, capture.stop_ns)}"
        ),
        table(("Signal",), ("Samples", "Min", "Max", "Mean", "RMS"), rows),
        *(plain(warning, "yellow") for warning in warnings),
    )


def _save(capture: Capture, output: Path) -> None:
    arrays: dict[str, Any] = {"format": NPZ_FORMAT, "time_ns": capture.time_ns}
    for key, trace in capture.items():
        name = quote(key, safe=":[] ")  # It becomes a path in the archive.
        arrays[f"{name}.time_ns"], arrays[f"{name}.values"] = trace.time_ns, trace.values
        arrays[f"{name}.gaps_ns"] = np.array([(g.start_ns, g.stop_ns) for g in trace.gaps], np.int64).reshape(
            -1, 2
        )
        arrays[f"{name}.resolution_ns"] = trace.resolution_ns
    with output.open("xb") as file:
        np.savez(file, **arrays)
