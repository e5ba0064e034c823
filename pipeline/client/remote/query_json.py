"""Sources, signals, settings and measurements as the WebSocket protocol spells them, in both directions."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

import numpy as np
from pydantic import ValidationError

from pipeline.client.hub import SignalInfo, SourceInfo
from pipeline.errors import PipelineError
from pipeline.protocol.messages import CycleStatistics, Unsaved
from pipeline.protocol.results import (
    CountedGap,
    Coverage,
    Gap,
    GapCause,
    Measurement,
    Run,
    SampleSpan,
    StreamRange,
)
from pipeline.protocol.settings import Calibration
from pipeline.text import printable

Json = dict[str, Any]

PROTOCOL = 1
"""Of our additions. It rises only with a change that an older client would misread."""
SOURCE_NAMES = {
    "multicast_group": "multicastGroup",
    "data_port": "dataPort",
    "silence_s": "silenceSec",
    "time_modes": "timeModes",
    "marte_signals": "marteSignals",
    "time_signal": "timeSignal",
    "counter_signal": "counterSignal",
    "time_unit": "timeUnit",
    "timer_hz": "timerHz",
}
"""The fields of SourceSettings that `addSource` spells otherwise."""
_SPAN_NAMES = ("startNs", "stopNs", "samples")
_CYCLE_NAMES = {
    "rate_hz": "rateHz",
    "rate_std_hz": "rateStdHz",
    "fragments_per_cycle": "fragsPerCycle",
    "bytes_per_cycle": "bytesPerCycle",
    "average_ms": "cycleAvgMs",
    "std_ms": "cycleStdMs",
    "min_ms": "cycleMinMs",
    "max_ms": "cycleMaxMs",
    "histogram": "cycleHist",
}


def number_json(number: float) -> float | str | None:
    """JSON has neither NaN nor an infinity."""
    if math.isinf(number):
        return "Infinity" if number > 0 else "-Infinity"
    return None if math.isnan(number) else number


def _parse_number(number: float | str | None) -> float:
    return math.nan if number is None else float(number) if isinstance(number, str) else number


def cycle_json(cycle: CycleStatistics) -> Json:
    spelt = {name: getattr(cycle, field) for field, name in _CYCLE_NAMES.items()}
    return {**spelt, "cycleHistMin": cycle.min_ms, "cycleHistMax": cycle.max_ms}


def source_json(source: SourceInfo) -> Json:
    return {
        "id": source.id,
        "label": source.label,
        "addr": source.addr,
        "state": source.state,
        "totalReceived": source.total_received,
        "totalLost": source.total_lost,
        "counters": source.counters,
        **cycle_json(source.cycle),
        "samplesPerSec": source.samples_per_s,
        "skewPpm": source.skew_ppm,
        "notes": source.notes,
        "doubt": source.doubt,
    }


def parse_source(fields: Json) -> SourceInfo:
    totals = fields.get("totalReceived", 0), fields.get("totalLost", 0), fields.get("counters", {})
    cycle = {field: fields[name] for field, name in _CYCLE_NAMES.items() if fields.get(name) is not None}
    added = fields.get("samplesPerSec", 0.0), fields.get("skewPpm", 0.0), tuple(fields.get("notes", ()))
    names = fields["id"], fields["label"], fields["addr"], fields["state"]
    return SourceInfo(*names, *totals, CycleStatistics(**cycle), *added, fields.get("doubt", ""))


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
        "range": signal.range,
        "layout": signal.layout,
        "layouts": signal.layouts,
        "matrix": signal.matrix,
    }


def parse_signal(fields: Json) -> SignalInfo:
    names = fields["sourceId"], fields["sourceLabel"], fields["name"], fields["unit"]
    dtype, shape = np.dtype(fields["dtype"]), tuple(fields["shape"])
    declared = (fields["range"][0], fields["range"][1]) if fields["range"] else None
    arranged = fields["layout"], tuple(fields["layouts"]), fields["matrix"]
    return SignalInfo(*names, dtype, shape, fields["samplingRate"], fields["isTime"], declared, *arranged)


def parse_calibration(event: Json) -> list[Calibration]:
    """Without any entry that could not be applied, as another kind of hub may have."""
    entries = []
    for fields in event["cal"] or ():
        with suppress(ValidationError):
            entries.append(Calibration(**{n: v for n, v in fields.items() if n in Calibration.model_fields}))
    return entries


def saved_path(event: Json) -> str:
    """Of a `configSaved` or a `configReloaded` event."""
    if not event["ok"]:
        raise PipelineError(printable(str(event.get("error") or "the hub could not save its sources")))
    return str(event["path"])


def unsaved_json(unsaved: Unsaved) -> Json:
    return {
        "added": unsaved.added,
        "removed": unsaved.removed,
        "cal": [{"source": source, "signal": signal} for source, signal in unsaved.calibration],
        "calCount": unsaved.calibration_count,
    }


def parse_unsaved(event: Json) -> Unsaved:
    return Unsaved(
        added=event["added"],
        removed=event["removed"],
        calibration=tuple((each["source"], each["signal"]) for each in event["cal"]),
        calibration_count=event["calCount"],
    )


def run_json(run: Run) -> Json:
    return {"startNs": run.start_ns, "stopNs": run.stop_ns, "suffix": run.suffix}


def parse_run(fields: Json) -> Run:
    return Run(fields["startNs"], fields["stopNs"], StreamRange.split_from(fields.get("suffix", ""))[1])


def measurement_json(found: Measurement) -> Json:
    numbers = {"min": found.minimum, "max": found.maximum, "mean": found.mean, "rms": found.rms}
    return {
        "count": found.count,
        "invalidCount": found.invalid,
        **{name: number_json(number) for name, number in numbers.items()},
        "resolutionNs": found.resolution_ns,
        **({"gaps": list(map(_gap_json, found.gaps))} if found.gaps else {}),
    }


def parse_measurement(fields: Json) -> Measurement:
    minimum, maximum, mean, rms = (_parse_number(fields[name]) for name in ("min", "max", "mean", "rms"))
    gaps = tuple(Gap(*_gap_fields(each)) for each in fields.get("gaps", ()))
    return Measurement(
        fields["count"], fields["invalidCount"], minimum, maximum, mean, rms, fields["resolutionNs"], gaps
    )


def coverage_json(coverage: Coverage) -> Json:
    def spelt(spans: tuple[SampleSpan, ...]) -> list[Json]:
        return [dict(zip(_SPAN_NAMES, span, strict=True)) for span in spans]

    gaps = [_gap_json(gap) | {"samples": gap.samples, "lackingNs": gap.lacking_ns} for gap in coverage.gaps]
    return {"raw": spelt(coverage.raw), "summarised": spelt(coverage.summarised), "gaps": gaps}


def parse_coverage(fields: Json) -> Coverage:
    def spans(kind: str) -> tuple[SampleSpan, ...]:
        return tuple(SampleSpan(*(each[name] for name in _SPAN_NAMES)) for each in fields[kind])

    gaps = tuple(
        CountedGap(*_gap_fields(each), each["samples"], each["lackingNs"]) for each in fields["gaps"]
    )
    return Coverage(spans("raw"), spans("summarised"), gaps)


def _gap_json(gap: Gap) -> Json:
    return {"startNs": gap.start_ns, "stopNs": gap.stop_ns, "cause": gap.cause, "lost": gap.lost_updates}


def _gap_fields(fields: Json) -> tuple[int, int, GapCause, int]:
    return fields["startNs"], fields["stopNs"], fields["cause"], fields["lost"]
