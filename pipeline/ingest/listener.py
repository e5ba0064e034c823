"""The socket of a stock UDPSender's source, and what to tell the user of it. It never sends."""

from __future__ import annotations

import numpy as np

from pipeline.bus.listening import deafness_note
from pipeline.bus.messages import SourceState
from pipeline.bus.settings import SourceSettings
from pipeline.errors import PipelineError
from pipeline.ingest.link import REOPEN_NS
from pipeline.ingest.machine import NO_MISFIT
from pipeline.ingest.sockets import ListeningSocket
from pipeline.ingest.stream import Stream

STRIDE_UPDATES = 16
"""So many equal leaps of the counter in a row are its stride, and no loss."""


class Listener:
    """It stands where a UDPS source has its Link."""

    def __init__(self, stream: Stream, source: SourceSettings, buffer_bytes: int) -> None:
        self._stream, self._source, self._buffer_bytes = stream, source, buffer_bytes
        self._silence_ns = round(min(source.silence_s, 1e9) * 1e9)
        self._socket: ListeningSocket | None = None
        self.fault = ""
        """Why there is no socket. Opening it is tried again and again."""
        self.state: SourceState = "connecting"
        self._reopen_ns = self._kernel_drops = 0

    @property
    def notes(self) -> list[str]:
        if self._socket is None:
            return [self.fault] if self.fault else []
        notes = [self._silence_note(), self._misfit_note(), self._stride_note(), self._socket.buffer_note()]
        return [note for note in notes if note]

    def tend(self) -> None:
        """Call several times a second."""
        stream, before = self._stream, self.state
        if self._socket is None and stream.now_ns >= self._reopen_ns:
            self._open()
        if self.fault:
            self.state = "disconnected"
        elif not (heard_ns := int(stream.machine.pump.bare.arrival_ns)):
            self.state = "connecting"
        else:
            self.state = "connected" if stream.now_ns - heard_ns < self._silence_ns else "disconnected"
        stream.counters.reconnects += (before, self.state) == ("disconnected", "connected")

    def count_socket_discards(self) -> None:
        if self._socket:
            drops = self._socket.kernel_drops()
            self._stream.counters.kernel_drops += (drops - self._kernel_drops) % 2**32
            self._kernel_drops = drops

    def close(self) -> None:
        self.count_socket_discards()
        if self._socket:
            self._stream.machine.listen([], 0)
            self._socket.close()
        self._socket = None

    def _open(self) -> None:
        try:
            self._socket = ListeningSocket(self._source, self._buffer_bytes)
        except (PipelineError, OSError) as error:
            self.fault, self._reopen_ns = str(error), self._stream.now_ns + REOPEN_NS
        else:
            self.fault = ""
            self._stream.machine.listen(self._socket.fds, self._socket.buffer_bytes)

    def _silence_note(self) -> str:
        if self._stream.last_arrival_ns:
            return ""
        return deafness_note(self._source) or f"nothing has arrived on {self._source.addr} yet"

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
        counter = self._source.marte_counter
        if not counter or len(leaps) < STRIDE_UPDATES or not 1 < leaps.min() == leaps.max():
            return ""
        return (
            f"{counter.name} rises by {leaps[0]} with each datagram, so the rest count as lost;"
            " if that is meant, use --counter-signal ''"
        )
