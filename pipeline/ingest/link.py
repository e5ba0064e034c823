"""A stream's connection to its producer: opening it, keeping it alive, and saying why it is silent."""

from __future__ import annotations

import queue
import threading
from contextlib import suppress

from pipeline.bus.messages import SourceState
from pipeline.bus.settings import SourceSettings
from pipeline.errors import PipelineError
from pipeline.ingest.handshake import UNANSWERED_NS, Handshake, Heard
from pipeline.ingest.sockets import Sockets
from pipeline.ingest.stream import Stream
from pipeline.ingest.tcp_control import TcpControl
from pipeline.wire.udps import PacketType, header_only

REOPEN_NS = 2_000_000_000
PROMPT_OPENING_S = 0.05
"""An address needs no look-up, and is not kept waiting for the next round."""


class Link:
    def __init__(self, stream: Stream, source: SourceSettings, buffer_bytes: int) -> None:
        self._stream, self._source, self._buffer_bytes = stream, source, buffer_bytes
        self._silence_ns = round(min(source.silence_s, 1e9) * 1e9)
        self._handshake = Handshake(self._silence_ns)
        self._sockets: Sockets | None = None
        self._tcp: TcpControl | None = None
        self._opening: queue.SimpleQueue[Sockets | str] | None = None
        self.fault = ""
        """Why there are no sockets. Opening them is tried again and again."""
        self._reopen_ns = 0
        self._updates, self._misfits = int(stream.counters.updates), int(stream.counters.wrong_length)
        self._unread = int(stream.counters.before_config)
        self._update_ns = self._misfit_ns = self._unread_ns = self._opened_ns = 0
        self._kernel_drops = 0

    @property
    def state(self) -> SourceState:
        return "disconnected" if self.fault else self._handshake.state

    @property
    def notes(self) -> list[str]:
        source, sockets = self._source, self._sockets
        if sockets is None:
            return [self.fault] if self.fault else []
        notes = [sockets.buffer_note()]
        if self._handshake.unanswered_ns >= UNANSWERED_NS:
            notes.insert(0, f"{source.addr} does not answer; check that the producer runs, and the firewall")
        heard_ns = max(self._update_ns, self._misfit_ns, self._unread_ns, self._opened_ns)
        if source.multicast_group and self._stream.now_ns - heard_ns > self._silence_ns:
            place = f"{source.multicast_group}:{source.data_port or source.port + 1}"
            notes.insert(
                0, f"no DATA on {place} at interface {sockets.interface}; check Interface and DataPort"
            )
        return [note for note in notes if note]

    def tend(self) -> None:
        """Call several times a second."""
        stream, counters, now_ns = self._stream, self._stream.counters, self._stream.now_ns
        if self._sockets is None and not self._open(now_ns):
            return
        if self._tcp:
            for frame in self._tcp.exchange():
                stream.take_control_packet(frame)
            self._tcp = self._tcp if self._tcp.is_open else None
        arrival_ns = stream.last_arrival_ns  # Dated now, DATA would outlive a DISCONNECT that followed it.
        if counters.updates != self._updates:
            self._updates, self._update_ns = int(counters.updates), arrival_ns
        if counters.wrong_length != self._misfits:
            self._misfits, self._misfit_ns = int(counters.wrong_length), arrival_ns
        if counters.before_config != self._unread:
            self._unread, self._unread_ns = int(counters.before_config), arrival_ns
        before = self._handshake.state
        heard = Heard(stream.config_ns, self._update_ns, self._misfit_ns, stream.disconnect_ns)
        if (kind := self._handshake.step(heard, now_ns)) is not None:
            self._send(kind)
        counters.reconnects += (before, self._handshake.state) == ("disconnected", "connected")

    def count_socket_discards(self) -> None:
        if self._sockets:
            drops = self._sockets.kernel_drops()
            self._stream.counters.kernel_drops += (drops - self._kernel_drops) % 2**32
            self._kernel_drops = drops
            self._stream.counters.foreign_sender += self._sockets.take_foreign()

    def close(self) -> None:
        self.count_socket_discards()
        if self._tcp:
            self._tcp.send(PacketType.DISCONNECT)
            self._tcp.exchange()
            self._tcp.close()
        if self._sockets:
            with suppress(OSError):
                self._sockets.send(header_only(PacketType.DISCONNECT))
            self._stream.machine.listen([], 0)
            self._sockets.close()
        self._sockets = self._tcp = None

    def _open(self, now_ns: int) -> bool:
        wait_s = 0.0
        if self._opening is None:
            if now_ns < self._reopen_ns:
                return False
            self._opening, wait_s = queue.SimpleQueue(), PROMPT_OPENING_S
            # A daemon, so that a name server that hangs holds up neither reports nor a stop.
            threading.Thread(target=self._make_sockets, args=(self._opening,), daemon=True).start()
        try:
            result = self._opening.get(timeout=wait_s)
        except queue.Empty:
            return False
        self._opening = None
        if isinstance(result, str):
            self.fault, self._reopen_ns = result, now_ns + REOPEN_NS
            return False
        self._sockets, self.fault, self._kernel_drops, self._opened_ns = result, "", 0, now_ns
        self._stream.machine.listen(result.fds, result.buffer_bytes)
        return True

    def _make_sockets(self, results: queue.SimpleQueue[Sockets | str]) -> None:
        try:
            results.put(Sockets(self._source, self._buffer_bytes))
        except (PipelineError, OSError) as error:
            results.put(str(error))

    def _send(self, kind: PacketType) -> None:
        assert self._sockets is not None
        if self._source.multicast_group and not self._tcp and self._handshake.unanswered_ns >= UNANSWERED_NS:
            self._tcp = TcpControl(self._sockets.producer)
        if self._tcp:
            self._tcp.send(kind)
        try:
            self._sockets.send(header_only(kind))
        except OSError as error:
            # Nothing is arriving, and this machine's address may have changed.
            if kind == PacketType.CONNECT:
                self.close()
                self.fault = f"cannot send to {self._source.addr} ({error.strerror}); check the network"
                self._reopen_ns = self._stream.now_ns + REOPEN_NS
