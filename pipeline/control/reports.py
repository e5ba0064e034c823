"""The newest report from each ingest, and what its silence means."""

from __future__ import annotations

from collections.abc import Iterable

from pipeline.protocol.messages import CycleStatistics, Reports, Source, SourceReport

SILENCE_S = 2.0
"""Four missed reports."""


class ReportBoard:
    def __init__(self) -> None:
        self._newest: dict[int, tuple[SourceReport, float]] = {}

    def post(self, report: SourceReport, now_s: float) -> bool:
        """Returns whether the source's state changed, which is published without delay."""
        before = self._read(report.number, now_s)
        self._newest[report.number] = (report, now_s)
        return report.state != before.state

    def has_heard(self, number: int) -> bool:
        return number in self._newest

    def forget(self, number: int) -> None:
        self._newest.pop(number, None)

    def reports(self, sources: Iterable[Source], now_s: float) -> Reports:
        return Reports(sources={source.id: self._read(source.number, now_s) for source in sources})

    def _read(self, number: int, now_s: float) -> SourceReport:
        if number not in self._newest:
            return SourceReport(number=number)
        report, heard_s = self._newest[number]
        if now_s - heard_s < SILENCE_S:
            return report
        return report.model_copy(
            update={
                "state": "disconnected",
                "samples_per_s": 0.0,
                "cycle": CycleStatistics(),
                "notes": (f"its ingest process is not reporting; see ingest-{number}.log",),
            }
        )
