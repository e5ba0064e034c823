"""Tell a source that has fallen silent from one whose ingest is not reading its sockets."""

from __future__ import annotations

from collections.abc import Mapping

from pipeline.protocol.messages import Reports
from pipeline.trigger.survey import Progress

MAX_REPORT_AGE_NS = 1_500_000_000
"""An ingest reports twice a second, and control passes that on as often."""
CATCH_UP_NS = 2_000_000_000
"""For an ingest that runs again to read what its sockets hold."""
MAX_WAIT_NS = 30_000_000_000
"""A producer forgets a client that has been silent for this long, so no more samples are on their way."""


class LateIngests:
    """The numbers of the sources whose rings may be behind their sockets, and which are worth waiting for.

    A frozen or starved ingest looks just like a silent producer in the rings. Only its reports differ.
    """

    def __init__(self) -> None:
        self._heard_ns: dict[int, int] = {}
        self._late_until_ns: dict[int, int] = {}
        self._progress: Mapping[int, Progress] = {}
        self._now_ns = 0

    def update(self, reports: Reports, progress: Mapping[int, Progress], now_ns: int) -> None:
        # A restarted control has heard nothing yet.
        news = {report.number: report.heard_ns for report in reports.sources.values() if report.heard_ns}
        self._heard_ns = {n: heard_ns for n, heard_ns in (self._heard_ns | news).items() if n in progress}
        self._late_until_ns = {
            n: until_ns for n, until_ns in self._late_until_ns.items() if until_ns > now_ns
        }
        for number, heard_ns in self._heard_ns.items():
            if MAX_REPORT_AGE_NS < now_ns - heard_ns < MAX_WAIT_NS:
                self._late_until_ns[number] = now_ns + CATCH_UP_NS
        self._progress, self._now_ns = progress, now_ns

    def __contains__(self, number: object) -> bool:
        if not isinstance(number, int) or number not in self._heard_ns:
            return False
        if number in self._late_until_ns:
            return True
        # A silence counts only once the ingest has reported after it.
        progress, heard_ns = self._progress[number], self._heard_ns[number]
        is_unconfirmed = progress.is_stalled(self._now_ns) and not progress.is_stalled(heard_ns)
        return is_unconfirmed and self._now_ns - heard_ns < MAX_WAIT_NS
