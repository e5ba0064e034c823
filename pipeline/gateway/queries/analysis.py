"""The oscilloscope's measurements, made here so that a browser needs no raw samples for them."""

from __future__ import annotations

from dataclasses import fields
from functools import partial

from pipeline.analysis.measurements import Statistics
from pipeline.client.measuring import BLOCK_SAMPLES, WholeStatistics, statistics, value_at
from pipeline.errors import PipelineError
from pipeline.gateway.queries.disk_load import weigh
from pipeline.gateway.queries.runner import Plan, Queries
from pipeline.gateway.queries.subjects import Subject
from pipeline.protocol.queries import Analyse, Analysis, Figures
from pipeline.protocol.settings import Calibration
from pipeline.protocol.spelling import number_to_wire


class Analyses:
    """One client's measurements.

    One that is of every raw sample takes a command for each step, so the client's other commands pass between
    them, and the work ends when the client stops asking. It has tens of megabytes, so only the last is kept.
    """

    def __init__(self, queries: Queries) -> None:
        self._queries = queries
        self._unfinished: tuple[Subject, WholeStatistics] | None = None

    async def analyse(self, request: Analyse) -> Analysis:
        calibration = Calibration(source="any", signal="any", scale=request.scale, offset=request.offset)
        subject = await self._queries.subjects.find(request.shot)
        hub, key = subject.hub, request.signal
        arguments = hub, key, *request.range_ns, calibration
        if request.whole:
            self._unfinished = None

        def plan() -> Plan[Analysis]:
            reader = hub.signal_reader(key)
            if request.figures:
                weigh({key: reader}, *request.range_ns)  # It refuses an element that is too long.
            return Plan(request.figures, answer)

        def answer() -> Analysis:
            values = [number_to_wire(value_at(hub, key, time_ns, calibration)) for time_ns in request.at_ns]
            if not request.figures:
                return Analysis(values)
            if request.whole:
                return self._advance(subject, WholeStatistics(*arguments))._replace(values=values)
            found = statistics(*arguments)
            return Analysis(values, _figures(found), partial=found.count > BLOCK_SAMPLES)

        return await self._queries.carry_out(subject, self._queries.small_threads, plan)

    async def analyse_more(self) -> Analysis:
        if self._unfinished is None:
            raise PipelineError("no analysis is unfinished; send analyse with whole first")
        (subject, whole), self._unfinished = self._unfinished, None
        return await subject.run(self._queries.large_threads, partial(self._advance, subject, whole))

    def _advance(self, subject: Subject, whole: WholeStatistics) -> Analysis:
        found = whole.advance()
        self._unfinished = None if whole.is_done else (subject, whole)
        return Analysis(figures=_figures(found), partial=not whole.is_done)


def _figures(found: Statistics) -> Figures:
    return Figures(**{field.name: getattr(found, field.name) for field in fields(Figures)})
