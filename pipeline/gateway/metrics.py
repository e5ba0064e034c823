"""The hub and this gateway, as Prometheus reads them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar, get_args

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from pipeline.gateway.context import Gateway
from pipeline.gateway.events import source_reports
from pipeline.gateway.trigger_relay import TriggerRelay
from pipeline.protocol.messages import SourceReport
from pipeline.protocol.recorder import RecorderState
from pipeline.protocol.source_health import CONTROL_SILENCE_S
from pipeline.protocol.triggers import Phase, TriggerStatus

Item = TypeVar("Item")
_Table = list[tuple[type[CounterMetricFamily | GaugeMetricFamily], str, str, Callable[[Item], float]]]
"""Metrics that each of several items has: the kind, the name, the help text, and how to read the value."""

_PER_SOURCE: _Table[SourceReport] = [
    (GaugeMetricFamily, "connected", "1 while the source is connected.", lambda r: r.state == "connected"),
    (GaugeMetricFamily, "signals", "Signals in its CONFIG.", lambda r: r.signal_count),
    (CounterMetricFamily, "updates_received", "Whole updates.", lambda r: r.total_received),
    (CounterMetricFamily, "updates_lost", "Missing updates.", lambda r: r.total_lost),
    (GaugeMetricFamily, "updates_per_second", "The recent rate of updates.", lambda r: r.cycle.rate_hz),
    (GaugeMetricFamily, "samples_per_second", "The recent rate of samples.", lambda r: r.samples_per_s),
    (GaugeMetricFamily, "clock_skew_ppm", "How much faster its clock runs.", lambda r: r.skew_ppm),
    (GaugeMetricFamily, "memory_used_bytes", "Shared memory in its rings.", lambda r: r.used_bytes),
    (GaugeMetricFamily, "memory_wanted_bytes", "What the window needs.", lambda r: r.wanted_bytes),
]
_PER_TRIGGER: _Table[TriggerStatus] = [
    (GaugeMetricFamily, "buffer_fill", "It does not fire below 1.", lambda t: t.buffer_fill),
    (CounterMetricFamily, "captures", "Completed captures.", lambda t: t.capture_count),
    (CounterMetricFamily, "missed_triggers", "Events that gave no capture.", lambda t: t.missed_triggers),
    (CounterMetricFamily, "missed_samples", "Samples that it never searched.", lambda t: t.missed_samples),
]


def control_is_up(gateway: Gateway) -> bool:
    return gateway.hub.reports_age_s < CONTROL_SILENCE_S


def make_registry(gateway: Gateway) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_HubCollector(gateway))
    ProcessCollector(registry=registry)
    return registry


class _HubCollector(Collector):
    """Reads every value afresh at each scrape. It may block, so it runs off the event loop."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    def collect(self) -> Iterator[Metric]:
        gateway = self._gateway
        state = gateway.hub.state
        yield GaugeMetricFamily("streamhub_control_up", "1 while control is heard.", control_is_up(gateway))
        yield GaugeMetricFamily("streamhub_memory_budget_bytes", "For all rings.", state.budget_bytes)
        yield GaugeMetricFamily("streamhub_window_seconds", "The widest window wanted.", state.window_s)
        yield GaugeMetricFamily("streamhub_gateway_clients", "WebSocket clients.", gateway.publisher.clients)
        refusals = CounterMetricFamily("streamhub_gateway_events", "Refusals and discards.", labels=["kind"])
        for count, total in gateway.counters.items():
            refusals.add_metric([count.value], total)
        yield refusals
        yield from _trigger_metrics(gateway.triggers)
        yield from _recorder_metrics(gateway.recorder.glance())

        reports = source_reports(state, gateway.hub.reports)
        sources = [([source.id, source.settings.label], reports[source.id]) for source in state.sources]
        yield from _families("source", _PER_SOURCE, ["source", "label"], sources)
        discards = CounterMetricFamily(
            "streamhub_source_events", "The ingest's discards and events.", labels=["source", "label", "kind"]
        )
        for labels, report in sources:
            for name, total in report.counters.items():
                discards.add_metric([*labels, name], total)
        yield discards


def _families(
    subject: str, table: _Table[Item], label_names: list[str], items: list[tuple[list[str], Item]]
) -> Iterator[Metric]:
    for kind, name, meaning, read in table:
        family = kind(f"streamhub_{subject}_{name}", meaning, labels=label_names)
        for labels, item in items:
            family.add_metric(labels, read(item))
        yield family


def _recorder_metrics(state: RecorderState | None) -> Iterator[Metric]:
    yield GaugeMetricFamily("streamhub_recorder_up", "1 while the recorder answers.", state is not None)
    if state is None:
        return
    history, recording = state.history, state.recording
    phase = recording.state if recording else None
    missed_samples = recording.missed_samples if recording else 0
    for name, meaning, value in (
        ("recorder_warnings", "Such as of a full disk. `/healthz` has their text.", len(state.warnings)),
        ("history_bytes", "On disk.", history.size_bytes),
        ("history_budget_bytes", "0 if there is no history.", history.budget_bytes),
        ("recording_active", "1 while one is being written.", phase in ("recording", "finishing")),
        ("recording_failed", "1 if the last one stopped early.", phase == "failed"),
        ("recording_bytes", "Of the last one.", recording.size_bytes if recording else 0),
        ("recording_missed_samples", "That the last one lacks.", missed_samples),
        ("shots", "On disk.", state.shot_count),
        ("shots_bytes", "On disk.", state.shots_bytes),
    ):
        yield GaugeMetricFamily(f"streamhub_{name}", meaning, value)
    yield CounterMetricFamily(
        "streamhub_history_missed_samples", "That left the rings unwritten.", history.missed_samples
    )


def _trigger_metrics(relay: TriggerRelay) -> Iterator[Metric]:
    triggers = relay.states.triggers
    yield GaugeMetricFamily("streamhub_trigger_up", "1 while the trigger process is heard.", relay.is_up)
    states = GaugeMetricFamily("streamhub_trigger_state", "1 for its state.", labels=["trigger", "state"])
    for status in triggers:
        for phase in get_args(Phase):
            states.add_metric([status.name, phase], status.state == phase)
    yield states
    yield from _families("trigger", _PER_TRIGGER, ["trigger"], [([each.name], each) for each in triggers])
