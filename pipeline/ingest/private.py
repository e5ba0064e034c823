"""A source received inside this process, with no hub."""

from __future__ import annotations

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from pipeline.errors import PipelineError
from pipeline.ingest.receiver import Receiver
from pipeline.ingest.warmup import load_all_kernels
from pipeline.protocol.messages import SourceReport
from pipeline.protocol.settings import HubSettings
from pipeline.protocol.source_settings import SourceSettings
from pipeline.protocol.wall_time import NO_CORRECTION, host_offset_ns
from pipeline.runtime.instance import SHARED_MEMORY_DIR
from pipeline.store.reader import StoreReader
from pipeline.store.retention import Retention
from pipeline.store.writer import StoreWriter


class PrivateSource:
    """It receives on a thread of its own, so a slow reader of `store` costs no datagram."""

    def __init__(self, source: SourceSettings, wishes: Retention) -> None:
        load_all_kernels()
        name = f"streamhub-private-{uuid.uuid4().hex}"
        try:
            writer = StoreWriter(name, wishes.allowance_bytes, wishes)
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
