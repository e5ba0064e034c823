"""`Streamer`: what MARTe2's UDPStreamer does, for a Python producer."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable, Mapping
from typing import Literal, Self

from numpy.typing import ArrayLike

from pipeline.errors import PipelineError
from pipeline.producer.server import Address, UdpsServer, aim_at_group, bind_udp
from pipeline.producer.signals import Cycle, Encoder, Signal, is_real, is_whole
from pipeline.wire import udps
from pipeline.wire.udps import PacketType, PublishMode

_MODES = {mode.name.lower(): mode for mode in PublishMode}


class Streamer:
    """Sends signals over UDPS to every client that connects, or to a multicast group.

        with Streamer([Signal("Ip", "float32", unit="kA")]) as streamer:
            streamer.send({"Ip": 412.5})

    Nothing is kept for later: a client gets what is sent after it has connected. Any thread may call
    any method.

    Args:
        signals: What each cycle holds, in wire order.
        host: The local address that clients connect to.
        port: Its UDP port; 0 picks a free one, which `port` then gives.
        mode: `strict` sends every cycle, `accumulate` sends `cycles` of them in one update, and
            `decimate` sends the first of every `cycles`.
        datagram_bytes: The largest datagram, header included. Longer updates are fragmented.
        multicast_group: Send DATA once, to this group, rather than to each client.
        data_port: The group's port; by default, the one after `port`.
        interface: The name or address of the interface that multicast leaves by; by default, that of `host`.
        client_timeout_s: A client that sends no keep-alive for this long is forgotten.
        max_clients: Further clients get no answer, and a warning is logged.
    """

    def __init__(
        self,
        signals: Iterable[Signal],
        *,
        host: str = "127.0.0.1",
        port: int = udps.DEFAULT_PORT,
        mode: Literal["strict", "accumulate", "decimate"] = "strict",
        cycles: int = 1,
        datagram_bytes: int = udps.DEFAULT_DATAGRAM_BYTES,
        multicast_group: str | None = None,
        data_port: int | None = None,
        interface: str | None = None,
        client_timeout_s: float = 30.0,
        max_clients: int = 64,
    ) -> None:
        if mode not in tuple(_MODES):
            raise PipelineError(f"mode is {mode!r}; use one of {', '.join(_MODES)}")
        _require_whole("cycles", cycles, 1, 2**32 - 1)
        _require_whole("datagram_bytes", datagram_bytes, udps.HEADER_BYTES + 1, udps.MAX_DATAGRAM_BYTES)
        _require_whole("max_clients", max_clients, 1, 65535)
        if mode == "strict" and cycles != 1:
            raise PipelineError(f"cycles is {cycles}, but strict mode sends each; use accumulate or decimate")
        if not is_real(client_timeout_s) or not client_timeout_s > 0:
            raise PipelineError(f"client_timeout_s is {client_timeout_s!r}; use a time above 0")
        if not multicast_group and (data_port or interface):
            raise PipelineError("a data port and an interface are for multicast; give a multicast group too")

        self._mode = _MODES[mode]
        self._cycles_per_update = int(cycles) if mode == "accumulate" else 1
        self._decimation = int(cycles) if mode == "decimate" else 1
        self._datagram_bytes = int(datagram_bytes)
        self._lock = threading.Lock()
        self._closed = False
        self._has_more = False
        self._cycle_count = self._update_count = self._config_count = 0
        self._batch: list[Cycle] = []
        self._batch_hrt_ns = 0
        self._encoder, config = self._prepare(signals)

        udp = bind_udp(host, port)
        try:
            group = aim_at_group(udp, multicast_group, data_port, interface) if multicast_group else None
        except PipelineError:
            udp.close()
            raise
        self._address: Address = udp.getsockname()
        self._server = UdpsServer(
            udp, config, group=group, timeout_s=client_timeout_s, max_clients=max_clients
        )

    @property
    def port(self) -> int:
        """The UDP port that clients connect to."""
        return self._address[1]

    @property
    def clients(self) -> list[tuple[str, int]]:
        """The host and port of each connected client, oldest first."""
        return self._server.addresses()

    def wait_for_client(self, timeout_s: float | None = None) -> tuple[str, int]:
        """Wait until there is a client, and return the newest. Raises `PipelineError` if none comes."""
        client = self._server.wait_for_client(timeout_s)
        if client:
            return client
        self._require_open()
        host, port = self._address
        raise PipelineError(
            f"no client connected to {host}:{port} in {timeout_s} s; add it to a hub as a source"
        )

    def send(
        self, values: Mapping[str, ArrayLike], *, time_ns: int | None = None, more: bool = False
    ) -> None:
        """Give one cycle: the values of every signal, by name. They are copied, so buffers can be reused.

        `time_ns` is the cycle's time on the producer's clock; by default, the monotonic clock now.
        `more` says that the next cycle is ready too, and follows at once. Small updates may then wait for
        it, and leave together for less CPU. A refused cycle changes nothing.
        """
        if time_ns is not None:
            _require_whole("time_ns", time_ns, 0, 2**64 - 1)
        with self._lock:
            self._require_open()
            hrt_ns = time.monotonic_ns() if time_ns is None else time_ns
            cycle = self._encoder.cycle(values)
            if self._cycle_count % self._decimation == 0:
                if not self._batch:
                    self._batch_hrt_ns = hrt_ns
                self._batch.append(cycle)
            self._cycle_count += 1
            had_more, self._has_more = self._has_more, more
            if len(self._batch) == self._cycles_per_update:
                self._send_batch()
            if had_more and not more:
                self._server.flush()

    def flush(self) -> None:
        """Send the cycles accumulated so far, without waiting for a full update."""
        with self._lock:
            self._require_open()
            self._has_more = False
            self._send_batch()
            self._server.flush()

    def reconfigure(self, signals: Iterable[Signal]) -> None:
        """Flush, then change the signals and tell every client. A refused list changes nothing."""
        with self._lock:
            self._require_open()
            encoder, config = self._prepare(signals)
            self._send_batch()
            self._encoder = encoder
            self._server.announce(config)

    def close(self) -> None:
        """Flush, and free the port. Closing again does nothing."""
        with self._lock:
            if not self._closed:
                self._closed = True
                try:
                    self._send_batch()
                finally:
                    self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _prepare(self, signals: Iterable[Signal]) -> tuple[Encoder, list[bytes]]:
        encoder = Encoder(list(signals) if isinstance(signals, Iterable) else [], self._mode)
        config = udps.encode_config(encoder.config)
        self._require_fragments("the CONFIG", len(config))
        self._require_fragments("an update", encoder.payload_bytes(self._cycles_per_update))
        # Each CONFIG has its own counter, so that a receiver cannot mix the fragments of two.
        datagrams = udps.fragment(PacketType.CONFIG, self._config_count, config, self._datagram_bytes)
        self._config_count += 1
        return encoder, datagrams

    def _require_fragments(self, what: str, payload_bytes: int) -> None:
        fragments = -(-payload_bytes // (self._datagram_bytes - udps.HEADER_BYTES))
        if fragments > udps.MAX_FRAGMENTS:
            raise PipelineError(
                f"{what} of {payload_bytes:,} bytes needs {fragments:,} fragments, and UDPS allows "
                f"{udps.MAX_FRAGMENTS:,}; send less at a time, or raise datagram_bytes"
            )

    def _require_open(self) -> None:
        if self._closed:
            raise PipelineError("this Streamer is closed; make a new one")

    def _send_batch(self) -> None:
        if self._batch:
            batch, self._batch = self._batch, []
            self._publish(self._next_datagrams(self._encoder.payload(self._batch_hrt_ns, batch)))

    def _next_datagrams(self, payload: bytes) -> list[bytes]:
        """Those of one update, which takes the next number."""
        counter, self._update_count = self._update_count, self._update_count + 1
        return udps.fragment(PacketType.DATA, counter, payload, self._datagram_bytes)

    def _publish(self, datagrams: list[bytes]) -> None:
        """Send one update. The simulator overrides this to act as a bad network."""
        self._server.publish(datagrams, more=self._has_more)


def _require_whole(name: str, value: object, lowest: int, highest: int) -> None:
    if not is_whole(value, lowest, highest):
        raise PipelineError(f"{name} is {value!r}; use an integer from {lowest} to {highest}")
