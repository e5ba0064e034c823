"""The thread that empties the trace buffer onto the network."""

from __future__ import annotations

import logging
import socket
import threading
from functools import partial
from ipaddress import IPv4Address

from pipeline.debug.loop import Loop
from pipeline.debug.updates import Updates, idle_config
from pipeline.producer.audience import Audience
from pipeline.wire.udps import DEFAULT_DATAGRAM_BYTES, MAX_DATAGRAM_BYTES

logger = logging.getLogger(__package__)

TRACING_PERIOD_S = 0.01
IDLE_PERIOD_S = 0.05


class Sender:
    def __init__(self, loop: Loop, udp: socket.socket) -> None:
        self._loop = loop
        self._audience = Audience(udp, idle_config(), group=None, timeout_s=30.0, max_clients=16)
        # Each send gives up the interpreter, which a busy loop takes 5 ms to give back. So few are best.
        is_local = IPv4Address(udp.getsockname()[0]).is_loopback
        datagram_bytes = MAX_DATAGRAM_BYTES if is_local else DEFAULT_DATAGRAM_BYTES
        publish = partial(self._audience.publish, more=True)  # Each round ends with a flush.
        self._updates = Updates(self._audience.announce, publish, datagram_bytes)
        self._misfit, self._reported_drops = "", 0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="debug-traces", daemon=True)
        self._thread.start()

    @property
    def drops(self) -> int:
        return self._loop.buffer.drops + self._updates.drops

    @property
    def receivers(self) -> int:
        return len(self._audience.addresses())

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()
        self._audience.close()

    def _run(self) -> None:
        while not self._stopping.wait(TRACING_PERIOD_S if self._loop.traces.groups else IDLE_PERIOD_S):
            self._drain()
        self._drain()
        self._updates.flush()

    def _drain(self) -> None:
        loop = self._loop
        # Read first: they say something of the samples only if those were in the buffer by then.
        traces, is_stopped = loop.traces, loop.controls.is_stopped
        if entries := loop.buffer.take():
            self._updates.add(entries)
        else:
            self._updates.change(traces)
            if is_stopped:
                self._updates.flush()
        self._audience.flush()
        if loop.buffer.misfit != self._misfit:
            self._misfit = loop.buffer.misfit
            logger.warning("traces are dropped while %s", self._misfit)
        if self.drops > 2 * self._reported_drops:
            self._reported_drops = self.drops
            logger.warning("%d traced cycles dropped so far", self._reported_drops)
