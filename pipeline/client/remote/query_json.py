"""Sources, signals and measurements as the WebSocket protocol spells them, in both directions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pipeline.client.hub import SignalInfo, SourceInfo
from pipeline.store.results import Measurement

Json = dict[str, Any]

PROTOCOL = 1
"""Of our additions. It rises only with a change that an older client would misread."""
SOURCE_NAMES = {
    "multicast_group": "multicastGroup",
    "data_port": "dataPort",
    "silence_s": "silenceSec",
    "time_modes": "timeModes",
}
"""The fields of SourceSettings that `addSource` spells otherwise."""


def _number_json(number: float) -> float | str | None:
    """JSON has neither NaN nor the infinity that a sum of huge squares can reach."""
    if math.isinf(number):
        return "Infinity" if number > 0 else "-Infinity"
    return None if math.isnan(number) else number


def _parse_number(number: float | str | None) -> float:
    return math.nan if number is None else float(number) if isinstance(number, str) else number


def source_json(source: SourceInfo) -> Json:
    return {
        "id": source.id,
        "label": source.label,
        "addr": source.addr,
        "state": source.state,
        "totalReceived": source.total_received,
        "totalLost": source.total_lost,
        "counters": source.counters,
    }


def parse_source(fields: Json) -> SourceInfo:
    totals = fields.get("totalReceived", 0), fields.get("totalLost", 0), fields.get("counters", {})
    return SourceInfo(fields["id"], fields["label"], fields["addr"], fields["state"], *totals)


def signal_json(signal: SignalInfo) -> Json:
    return {
        "sourceId": signal.source_id,
        "sourceLabel": signal.source_label,
        "name": signal.name,
        "unit": signal.unit,
        "dtype": signal.dtype.name,
        "shape": signal.shape,
        "samplingRate": signal.sampling_rate_hz,
        "isTime": signal.is_time,
    }


def parse_signal(fields: Json) -> SignalInfo:
    names = fields["sourceId"], fields["sourceLabel"], fields["name"], fields["unit"]
    dtype, shape = np.dtype(fields["dtype"]), tuple(fields["shape"])
    return SignalInfo(*names, dtype, shape, fields["samplingRate"], fields["isTime"])


def measurement_json(found: Measurement) -> Json:
    numbers = {"min": found.minimum, "max": found.maximum, "mean": found.mean, "rms": found.rms}
    return {
        "count": found.count,
        "invalidCount": found.invalid,
        **{name: _number_json(number) for name, number in numbers.items()},
        "resolutionNs": found.resolution_ns,
    }


def parse_measurement(fields: Json) -> Measurement:
    minimum, maximum, mean, rms = (_parse_number(fields[name]) for name in ("min", "max", "mean", "rms"))
    return Measurement(
        fields["count"], fields["invalidCount"], minimum, maximum, mean, rms, fields["resolutionNs"]
    )
