"""The `stats` event: how each source and the gateway itself are doing."""

from __future__ import annotations

import time
from typing import Any

from pipeline.client.remote.query_json import cycle_json
from pipeline.gateway import events
from pipeline.gateway.counters import Counters
from pipeline.gateway.outbox import Message
from pipeline.protocol.messages import HubState, Reports, SourceReport
from pipeline.protocol.source_health import counted, discarded, doubt_of


def stats_event(state: HubState, reports: Reports, age_s: float, clients: int, counters: Counters) -> Message:
    """`age_s` is that of the reports."""
    by_id = events.source_reports(state, reports)
    return events.event(
        "stats",
        sources={source: _source_stats(report, age_s) for source, report in by_id.items()},
        gateway={"clients": clients, "counters": {count.value: total for count, total in counters.items()}},
        monotonic=state.monotonic,
        stateVersion=state.version,
        steadySec=time.monotonic(),
    )


def _source_stats(report: SourceReport, age_s: float) -> dict[str, Any]:
    return {
        "state": report.state,
        "doubt": doubt_of(report, age_s),
        "totalReceived": report.total_received,
        "totalLost": report.total_lost,
        "totalDiscarded": discarded(report.total_lost, report.counters),
        **cycle_json(report.cycle),
        "counters": report.counters,
        "counted": [each._asdict() for each in counted(report.counters)],
        "samplesPerSec": report.samples_per_s,
        "skewPpm": report.skew_ppm,
        "usedBytes": report.used_bytes,
        "wantedBytes": report.wanted_bytes,
        "notes": report.notes,
    }
