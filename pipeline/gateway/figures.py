"""The oscilloscope's measurements, made here so that a browser needs no raw samples for them."""

from __future__ import annotations

from functools import partial
from typing import Any

from pipeline.analysis.measurements import Statistics
from pipeline.client.measuring import BLOCK_SAMPLES, WholeStatistics, statistics, value_at
from pipeline.client.remote.query_json import number_json
from pipeline.errors import PipelineError
from pipeline.gateway import disk_load, events
from pipeline.gateway.outbox import Message
from pipeline.gateway.queries import Plan, Queries
from pipeline.gateway.query_requests import Analyse
from pipeline.gateway.requests import Request
from pipeline.gateway.subjects import Subject
from pipeline.protocol.settings import Calibration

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


class Analyses:
    """One client's measurements.

    One that is of every raw sample takes a command for each step, so the client's other commands pass between
    them, and the work ends when the client stops asking. It has tens of megabytes, so only the last is kept.
    """

    def __init__(self, queries: Queries) -> None:
        self._queries = queries
        self._unfinished: tuple[Subject, WholeStatistics] | None = None

    async def analyse(self, request: Analyse) -> Message:
        calibration = Calibration(source="any", signal="any", scale=request.scale, offset=request.offset)
        subject = await self._queries.subjects.find(request.shot)
        hub, key = subject.hub, request.signal
        arguments = hub, key, *request.range_ns, calibration
        if request.whole:
            self._unfinished = None

        def plan() -> Plan[Message]:
            history = hub.signal_reader(key)
            if request.figures:
                disk_load.weigh({key: history}, *request.range_ns)  # It refuses an element that is too long.
            return Plan(request.figures, answer)

        def answer() -> Message:
            values = [number_json(value_at(hub, key, time_ns, calibration)) for time_ns in request.at_ns]
            fields: dict[str, Any] = {"values": values}
            if request.figures and request.whole:
                fields |= self._advance(subject, WholeStatistics(*arguments))
            elif request.figures:
                found = statistics(*arguments)
                fields |= {"figures": _figures_json(found), "partial": found.count > BLOCK_SAMPLES}
            return events.reply("analysis", request.req_id, **fields)

        return await self._queries.carry_out(subject, self._queries.small_threads, plan)

    async def analyse_more(self, request: Request) -> Message:
        if self._unfinished is None:
            raise PipelineError("no analysis is unfinished; send analyse with whole first")
        (subject, whole), self._unfinished = self._unfinished, None
        step = Plan(True, partial(self._advance, subject, whole))
        fields = await self._queries.carry_out(subject, self._queries.small_threads, lambda: step)
        return events.reply("analysis", request.req_id, **fields)

    def _advance(self, subject: Subject, whole: WholeStatistics) -> dict[str, Any]:
        found = whole.advance()
        self._unfinished = None if whole.is_done else (subject, whole)
        return {"figures": _figures_json(found), "partial": not whole.is_done}


def _figures_json(found: Statistics) -> dict[str, Any]:
    return {"note": found.note} | {name: number_json(getattr(found, field)) for field, name in _NAMES.items()}
