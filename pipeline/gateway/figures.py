"""The oscilloscope's measurements, made here so that a browser needs no raw samples for them."""

from __future__ import annotations

from typing import Any

from pipeline.bus.settings import Calibration
from pipeline.client.analysis.statistics import Statistics, statistics, value_at
from pipeline.client.remote.query_json import number_json
from pipeline.gateway import disk_load, events
from pipeline.gateway.outbox import Message
from pipeline.gateway.queries import Plan, Queries
from pipeline.gateway.query_requests import Analyse

_NAMES = {
    "count": "count",
    "invalid": "invalidCount",
    "minimum": "min",
    "maximum": "max",
    "peak_to_peak": "peakToPeak",
    "mean": "mean",
    "rms": "rms",
    "deviation": "deviation",
    "frequency_hz": "frequencyHz",
    "rise_s": "riseSec",
    "duty": "duty",
}


async def analyse(queries: Queries, request: Analyse) -> Message:
    calibration = Calibration(source="any", signal="any", scale=request.scale, offset=request.offset)
    subject = await queries.subjects.find(request.shot)
    hub, key = subject.hub, request.signal

    def plan() -> Plan[Message]:
        history = hub.history(key)
        if request.figures:
            disk_load.weigh({key: history}, *request.range_ns)  # It refuses an element that is too long.
        return Plan(request.figures, answer)

    def answer() -> Message:
        values = [number_json(value_at(hub, key, time_ns, calibration)) for time_ns in request.at_ns]
        fields: dict[str, Any] = {"values": values}
        if request.figures:
            fields["figures"] = _figures_json(statistics(hub, key, *request.range_ns, calibration))
        return events.reply("analysis", request.req_id, **fields)

    return await queries.carry_out(subject, queries.small_threads, plan)


def _figures_json(found: Statistics) -> dict[str, Any]:
    return {"note": found.note} | {name: number_json(getattr(found, field)) for field, name in _NAMES.items()}
