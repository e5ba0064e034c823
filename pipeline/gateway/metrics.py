"""The hub and this gateway, as Prometheus reads them."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from pipeline.bus.messages import SourceReport
from pipeline.gateway.context import Gateway
from pipeline.gateway.events import source_reports

CONTROL_SILENCE_S = 3.0
"""Control publishes twice a second, and a restart takes about one."""

_Family = type[CounterMetricFamily] | type[GaugeMetricFamily]
_PER_SOURCE: list[tuple[_Family, str, str, Callable[[SourceReport], float]]] = [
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


def control_is_up(gateway: Gateway) -> bool:
    return gateway.publisher.control_silence_s < CONTROL_SILENCE_S


def make_registry(gateway: Gateway) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_HubCollector(gateway))
    ProcessCollector(registry=registry)
    return registry


class _HubCollector(Collector):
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

        reports = source_reports(state, gateway.hub.reports)
        sources = [([source.id, source.settings.label], reports[source.id]) for source in state.sources]
        for kind, name, meaning, read in _PER_SOURCE:
            family = kind(f"streamhub_source_{name}", meaning, labels=["source", "label"])
            for labels, report in sources:
                family.add_metric(labels, read(report))
            yield family
        discards = CounterMetricFamily(
            "streamhub_source_events", "The ingest's discards and events.", labels=["source", "label", "kind"]
        )
        for labels, report in sources:
            for name, total in report.counters.items():
                discards.add_metric([*labels, name], total)
        yield discards
