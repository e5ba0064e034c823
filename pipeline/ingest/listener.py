"""The state of a stock UDPSender's source, and what to tell the user of it. It never sends."""

from __future__ import annotations

from collections import deque

import numpy as np

from pipeline.ingest.connection import Connection
from pipeline.ingest.machine import NO_MISFIT
from pipeline.ingest.stream import Stream
from pipeline.protocol.messages import SourceState
from pipeline.protocol.source_settings import RawUdpKind, SourceSettings

STRIDE_UPDATES = 16
"""So many equal leaps of the counter in a row are its stride, and no loss."""
SILENT_CYCLES = 2.5
"""A slow sender is not called disconnected for one missed cycle."""


class Listener:
    """It stands where a UDPS source has its Link."""

    def __init__(self, stream: Stream, source: SourceSettings, connection: Connection) -> None:
        self._stream, self._source, self._connection = stream, source, connection
        self._silence_ns = round(min(source.silence_s, 1e9) * 1e9)
        self._heard_ns, self._intervals_ns = 0, deque([0, 0], maxlen=2)
        self.state: SourceState = "connecting"

    @property
    def notes(self) -> list[str]:
        if self._connection.sockets is None:
            return []
        return [self._silence_note(), self._misfit_note(), self._stride_note()]

    def tend(self) -> None:
        """Call several times a second."""
        stream, connection, before = self._stream, self._connection, self.state
        # Only a group's membership can lapse.
        if route := connection.tend(is_silent=before != "connected" and bool(self._source.multicast_group)):
            connection.open(route)
        if connection.fault:
            self.state = "disconnected"
        elif not (heard_ns := int(stream.machine.pump.bare.arrival_ns)):
            self.state = "connecting"
        else:
            if heard_ns != self._heard_ns:
                self._intervals_ns.append(heard_ns - (self._heard_ns or heard_ns))
                self._heard_ns = heard_ns
            # The lesser of two intervals, since one may be the pause between two runs.
            silence_ns = max(self._silence_ns, SILENT_CYCLES * min(self._intervals_ns))
            self.state = "connected" if stream.now_ns - heard_ns < silence_ns else "disconnected"
        stream.counters.reconnects += (before, self.state) == ("disconnected", "connected")

    def close(self) -> None:
        self._connection.close()

    def _silence_note(self) -> str:
        if self._stream.last_arrival_ns:
            return ""
        return self._source.kind.unreachable_note or f"nothing has arrived on {self._source.addr} yet"

    def _misfit_note(self) -> str:
        bare = self._stream.machine.pump.bare
        if bare.misfit_bytes == NO_MISFIT:
            return ""
        return (
            f"a datagram had {bare.misfit_bytes} bytes, but the cfg's signals take {bare.size_bytes};"
            " check that the application runs this cfg, and that nothing else sends to this port"
        )

    def _stride_note(self) -> str:
        leaps = np.diff(self._stream.recent_updates()["counter"][-1 - STRIDE_UPDATES :])
        counter = RawUdpKind(self._source).counter_signal
        if not counter or len(leaps) < STRIDE_UPDATES or not 1 < leaps.min() == leaps.max():
            return ""
        return (
            f"{counter.name} rises by {leaps[0]} with each datagram, so the rest count as lost;"
            " if that is meant, use --counter-signal ''"
        )
