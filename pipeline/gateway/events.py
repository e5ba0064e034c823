"""Turns the events of `protocol` into messages for clients, and makes those that describe the hub."""

from __future__ import annotations

import time
from typing import Any

from pipeline.gateway.counters import Count, Counters, RefusalError
from pipeline.gateway.outbox import Message
from pipeline.protocol import session
from pipeline.protocol.messages import HubState, Reports, SourceReport
from pipeline.protocol.schema import EVENT_NAMES, Command, ReplyType, RequestId
from pipeline.protocol.source_health import counted, discarded, doubt_of
from pipeline.protocol.spelling import Json, dumps, to_wire
from pipeline.protocol.trace_layout import encode_traces
from pipeline.wire.udps import Config

# Topics: each names a state, of which only the newest matters.
SOURCES = "sources"
CALIBRATION = "calibration"
MAX_POINTS = "maxPointsUpdated"
STATS = "stats"
TRIGGER_STATE = "triggerState"
TRIGGERS = "triggers"


def config_topic(source_id: str) -> str:
    return f"config {source_id}"


def event(value: object, request_id: RequestId = None) -> Message:
    """Of a class that is declared as an event."""
    return text_message(EVENT_NAMES[type(value)], to_wire(value), request_id)


def reply(command: Command[ReplyType], value: ReplyType) -> Message:
    return text_message(command.reply_event, to_wire(value), command.req_id)


def text_message(name: str, members: Json, request_id: RequestId) -> Message:
    whole = {"type": name, **members}
    if request_id is not None:
        whole["reqId"] = request_id
    return Message([dumps(whole)], is_text=True)


def frame(value: object, command: Command[Any] | None = None) -> Message:
    """The binary frame of an event that has `traces`, or of such a reply to `command`."""
    header = {"type": command.reply_event if command else EVENT_NAMES[type(value)], **to_wire(value)}
    traces = header.pop("traces")
    return Message(encode_traces(header, traces), is_text=False)


def error_code(refusal: Exception) -> str:
    if isinstance(refusal, RefusalError) and refusal.count is Count.BUSY_ZOOMS:
        return "busy"
    return next((code for code, kind in session.ERROR_CODES.items() if isinstance(refusal, kind)), "")


def source_reports(state: HubState, reports: Reports) -> dict[str, SourceReport]:
    """By id. The two are published apart, so a new source may have no report yet."""
    return {s.id: reports.sources.get(s.id) or SourceReport(number=s.number) for s in state.sources}


def sources(state: HubState, reports: Reports) -> Message:
    by_id = source_reports(state, reports)
    listed = [
        session.ListedSource(each.id, each.settings.label, each.settings.addr, by_id[each.id].state)
        for each in state.sources
    ]
    return event(session.SourceList(listed))


def config(source_id: str, received: Config) -> Message:
    names = session.ConfiguredSignal._fields
    signals = [
        session.ConfiguredSignal(*[getattr(each, name) for name in names]) for each in received.signals
    ]
    return event(session.SourceConfig(source_id, received.publish_mode, signals))


def stats(state: HubState, reports: Reports, age_s: float, clients: int, counters: Counters) -> Message:
    """`age_s` is that of the reports."""
    by_id = {
        each: _source_statistics(report, age_s) for each, report in source_reports(state, reports).items()
    }
    own = session.GatewayStatistics(clients, {count.value: total for count, total in counters.items()})
    return event(session.HubStatistics(by_id, own, state.monotonic, state.version, time.monotonic()))


def _source_statistics(report: SourceReport, age_s: float) -> session.SourceStatistics:
    return session.SourceStatistics(
        state=report.state,
        doubt=doubt_of(report, age_s),
        total_received=report.total_received,
        total_lost=report.total_lost,
        total_discarded=discarded(report.total_lost, report.counters),
        cycle=report.cycle,
        counters=report.counters,
        counted=counted(report.counters),
        samples_per_s=report.samples_per_s,
        skew_ppm=report.skew_ppm,
        used_bytes=report.used_bytes,
        wanted_bytes=report.wanted_bytes,
        notes=report.notes,
    )
