"""A source, from its socket to its rings and its report. It knows nothing of the hub around it."""

from __future__ import annotations

from pipeline.ingest.kernels.counters import TOTALS, Counters
from pipeline.ingest.kernels.update import HRT_BYTES
from pipeline.ingest.raw_format import Stock
from pipeline.ingest.sources.connection import Connection
from pipeline.ingest.sources.raw_udp import Listener
from pipeline.ingest.sources.udps_unicast import Link
from pipeline.ingest.statistics import CycleMeter
from pipeline.ingest.stream import Stream
from pipeline.protocol.messages import CycleStatistics, SourceReport
from pipeline.protocol.settings import HubSettings
from pipeline.protocol.source_settings import SourceSettings
from pipeline.store.writer import StoreWriter

ROUND_NS, CONNECTED_ROUND_NS = 100_000_000, 250_000_000
"""How long the pump runs before Python has its turn, unless it needs Python sooner. Each turn starts cold."""
RATE_SPAN_NS = 900_000_000


class Receiver:
    def __init__(
        self, writer: StoreWriter, source: SourceSettings, limits: HubSettings, wall_offset_ns: int
    ) -> None:
        writer.stock_up()
        stock = Stock(source) if source.marte_signals else None
        full_first = source.time_modes == "full-first"
        self.stream = Stream(writer, limits, wall_offset_ns, full_first=full_first, stock=stock)
        writer.supply.is_writer_behind = self.stream.machine.inbox_owner.is_behind
        self.connection = Connection(self.stream, source, limits.socket_buffer_bytes)
        self.link = (Listener if stock else Link)(self.stream, source, self.connection)
        self.stream.run(1)  # With no socket yet, this only sets the stream's time.
        if stock:
            self.stream.take_stock_config()
        self._cycles = CycleMeter(self.stream.machine.sequence, HRT_BYTES if stock else 0)
        self._rate_mark = self.stream.now_ns, int(self.stream.counters.samples)
        self._samples_per_s = 0.0

    def run_round(self) -> None:
        self.link.tend()
        self.stream.run(
            self.stream.now_ns + (CONNECTED_ROUND_NS if self.link.state == "connected" else ROUND_NS)
        )
        if self.link.state != "connected":  # Or a report could count updates from a source that is absent.
            self.link.tend()

    def report(self, number: int) -> SourceReport:
        stream, counters = self.stream, self.stream.counters
        self.connection.count_discards()
        self.connection.fit_to_stream()
        marked_ns, marked_samples = self._rate_mark
        if stream.now_ns - marked_ns >= RATE_SPAN_NS:
            self._samples_per_s = (counters.samples - marked_samples) * 1e9 / (stream.now_ns - marked_ns)
            self._rate_mark = stream.now_ns, int(counters.samples)
        is_connected = self.link.state == "connected"
        counts = dict(zip(Counters.dtype.names or (), counters.item(), strict=True))
        return SourceReport(
            number=number,
            state=self.link.state,
            signal_count=len(stream.plan.config.signals) if stream.plan else 0,
            total_received=int(counters.updates),
            total_lost=int(counters.lost_updates),
            counters={name: count for name, count in counts.items() if name not in TOTALS},
            cycle=self._cycles.measure() if is_connected else CycleStatistics(),
            samples_per_s=self._samples_per_s,
            skew_ppm=stream.timebase.skew_ppm,
            used_bytes=stream.writer.used_bytes,
            wanted_bytes=stream.writer.wanted_bytes,
            notes=tuple(filter(None, (*self.link.notes, *self.connection.notes, *stream.notes))),
        )

    def close(self) -> None:
        self.link.close()
        self.stream.flush()
