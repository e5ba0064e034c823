"""A source, from its sockets to its rings and its report. It knows nothing of the hub around it."""

from __future__ import annotations

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np

from pipeline.errors import PipelineError
from pipeline.ingest.kernels.counters import TOTALS, Counters
from pipeline.ingest.kernels.sequence import HRT_BYTES, Sequence
from pipeline.ingest.kernels.statistics import Spacing, measure_spacing
from pipeline.ingest.sources.table import connection_class
from pipeline.ingest.stream import Stream
from pipeline.ingest.warmup import load_all_kernels
from pipeline.native.records import address, new, point
from pipeline.protocol.messages import CycleStatistics, SourceReport
from pipeline.protocol.settings import HubSettings
from pipeline.protocol.source_settings import SourceSettings
from pipeline.protocol.wall_time import NO_CORRECTION, host_offset_ns
from pipeline.runtime.instance import SHARED_MEMORY_DIR
from pipeline.store.reader import StoreReader
from pipeline.store.retention import Retention
from pipeline.store.writer import StoreWriter

ROUND_NS, CONNECTED_ROUND_NS = 100_000_000, 250_000_000
"""How long the pump runs before Python has its turn, unless it needs Python sooner. Each turn starts cold."""
RATE_SPAN_NS = 900_000_000

MEASURED_UPDATES = 1024
HISTOGRAM_BINS = len(CycleStatistics().histogram)


class Receiver:
    """Lets a source's connection and its stream take turns on one thread, and reports on both."""

    def __init__(
        self, writer: StoreWriter, source: SourceSettings, limits: HubSettings, wall_offset_ns: int
    ) -> None:
        writer.prepare_pool()
        make_connection = connection_class(source)
        raw = make_connection.raw_format(source)
        full_first = source.time_modes == "full-first"
        self.stream = Stream(writer, limits, wall_offset_ns, full_first=full_first, raw=raw)
        writer.supply.is_writer_behind = self.stream.memory.reader.is_behind
        self.connection = make_connection(self.stream, source, limits.socket_buffer_bytes)
        self.stream.run(1)  # With no socket yet, this only sets the stream's time.
        self.stream.take_raw_config()
        self._cycles = _CycleMeter(self.stream.memory.sequence, HRT_BYTES if raw else 0)
        self._rate_start = self.stream.now_ns, int(self.stream.counters.samples)
        self._samples_per_s = 0.0

    def run_round(self) -> None:
        self.connection.tick()
        round_ns = CONNECTED_ROUND_NS if self.connection.state == "connected" else ROUND_NS
        self.stream.run(self.stream.now_ns + round_ns)
        if self.connection.state != "connected":
            self.connection.tick()  # Or a report could count updates from a source that is absent.

    def report(self, number: int) -> SourceReport:
        stream, counters = self.stream, self.stream.counters
        self.connection.count_discards()
        self.connection.fit_to_stream()
        start_ns, start_samples = self._rate_start
        if stream.now_ns - start_ns >= RATE_SPAN_NS:
            self._samples_per_s = (counters.samples - start_samples) * 1e9 / (stream.now_ns - start_ns)
            self._rate_start = stream.now_ns, int(counters.samples)
        is_connected = self.connection.state == "connected"
        counts = dict(zip(Counters.dtype.names or (), counters.item(), strict=True))
        return SourceReport(
            number=number,
            state=self.connection.state,
            signal_count=len(stream.plan.config.signals) if stream.plan else 0,
            total_received=int(counters.updates),
            total_lost=int(counters.lost_updates),
            counters={name: count for name, count in counts.items() if name not in TOTALS},
            cycle=self._cycles.measure() if is_connected else CycleStatistics(),
            samples_per_s=self._samples_per_s,
            skew_ppm=stream.timebase.skew_ppm,
            used_bytes=stream.writer.used_bytes,
            wanted_bytes=stream.writer.wanted_bytes,
            notes=tuple(filter(None, (*self.connection.notes, *stream.notes))),
        )

    def close(self) -> None:
        self.connection.close()
        self.stream.flush()


class _CycleMeter:
    """Gives the statistics of a sequence's newest updates, less `added_bytes` that were never sent."""

    def __init__(self, sequence: Sequence, added_bytes: int) -> None:
        self._sequence_address, self._added_bytes = address(sequence), added_bytes
        self._arrivals_ns = np.zeros(MEASURED_UPDATES, np.int64)
        self._histogram = np.zeros(HISTOGRAM_BINS, np.int64)
        self._spacing = new(Spacing, arrivals_ns=point(self._arrivals_ns), histogram=point(self._histogram))
        self._spacing_address = address(self._spacing)

    def measure(self) -> CycleStatistics:
        measure_spacing(self._sequence_address, self._spacing_address)
        spacing = self._spacing
        updates = int(spacing.updates)
        if updates < 2:
            return CycleStatistics()
        average_ms, std_ms = max(float(spacing.mean_ns) / 1e6, 1e-6), float(spacing.deviation_ns) / 1e6
        return CycleStatistics(
            rate_hz=1e3 / average_ms,
            rate_std_hz=1e3 * std_ms / average_ms**2,
            fragments_per_cycle=int(spacing.fragments) / updates,
            bytes_per_cycle=int(spacing.size_bytes) / updates - self._added_bytes,
            average_ms=average_ms,
            std_ms=std_ms,
            min_ms=int(spacing.shortest_ns) / 1e6,
            max_ms=int(spacing.longest_ns) / 1e6,
            histogram=tuple(self._histogram.tolist()),
        )


class PrivateSource:
    """A source received inside this process, with no hub.

    It receives on a thread of its own, so a slow reader of `store` costs no datagram.
    """

    def __init__(self, source: SourceSettings, retention: Retention) -> None:
        load_all_kernels()
        name = f"streamhub-private-{uuid.uuid4().hex}"
        try:
            writer = StoreWriter(name, retention.allowance_bytes, retention)
            self.store = StoreReader(name)
            self.store.generations()  # This maps the segment.
        finally:
            # Without a name, its memory goes with this process, however that ends.
            (SHARED_MEMORY_DIR / name).unlink(missing_ok=True)
        self._report, self._stopping = SourceReport(number=0), threading.Event()
        self._thread = ThreadPoolExecutor(1, "receiver")
        self._receiving = self._thread.submit(self._receive, writer, source)

    def report(self) -> SourceReport:
        """Raises PipelineError if the sockets cannot be opened."""
        if self._receiving.done():
            self._receiving.result()
        return self._report

    def close(self) -> None:
        """Leave the producer. `store` then has all that was received. May be called again."""
        self._stopping.set()
        self._thread.shutdown()

    def _receive(self, writer: StoreWriter, source: SourceSettings) -> None:
        wall_offset_ns, correction = host_offset_ns(), NO_CORRECTION
        with closing(writer):
            with closing(Receiver(writer, source, HubSettings(), wall_offset_ns)) as receiver:
                while not self._stopping.is_set():
                    receiver.run_round()
                    host_ahead_ns = host_offset_ns() - wall_offset_ns
                    correction = correction.following(host_ahead_ns, receiver.stream.now_ns)
                    receiver.stream.timebase.set_correction(correction)
                    if receiver.connection.fault and receiver.stream.plan is None:
                        raise PipelineError(receiver.connection.fault)
                    self._report = receiver.report(0)
            self._report = receiver.report(0)
