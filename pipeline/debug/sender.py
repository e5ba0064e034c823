"""From the buffer of traced samples to UDPS datagrams on the network."""

from __future__ import annotations

import logging
import socket
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from ipaddress import IPv4Address

import numpy as np

from pipeline.debug.loop import Loop
from pipeline.debug.traces import Entry, Group, TraceSet
from pipeline.debug.variables import TIME_SIGNAL
from pipeline.producer.server import UdpsServer
from pipeline.producer.signals import ACCUMULATE_PREFIX, Encoder, Signal
from pipeline.wire import udps
from pipeline.wire.udps import DEFAULT_DATAGRAM_BYTES, MAX_DATAGRAM_BYTES, PacketType, PublishMode

logger = logging.getLogger(__package__)

TRACING_PERIOD_S = 0.01
IDLE_PERIOD_S = 0.05
MAX_UPDATE_NS = 20_000_000
"""A hub takes a step from one update to the next for a pause if it is 50 ms longer than usual."""
MAX_UPDATE_BYTES = 60_000
Block = list[list[bytes]]
"""The records of each group."""
Send = Callable[[list[bytes]], None]


class Sender:
    """The thread that empties the loop's trace buffer, and sends it to each receiver that has connected."""

    def __init__(self, loop: Loop, udp: socket.socket) -> None:
        self._loop = loop
        idle_config = _config_datagrams([], 0, DEFAULT_DATAGRAM_BYTES)  # A receiver always gets an answer.
        self._server = UdpsServer(udp, idle_config, group=None, timeout_s=30.0, max_clients=16)
        # Each send gives up the interpreter, which a busy loop takes 5 ms to give back. So few are best.
        is_local = IPv4Address(udp.getsockname()[0]).is_loopback
        datagram_bytes = MAX_DATAGRAM_BYTES if is_local else DEFAULT_DATAGRAM_BYTES
        publish = partial(self._server.publish, more=True)  # Each round ends with a flush.
        self._updates = _Updates(self._server.announce, publish, datagram_bytes)
        self._misfit, self._reported_drops = "", 0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="debug-traces", daemon=True)
        self._thread.start()

    @property
    def drops(self) -> int:
        return self._loop.buffer.drops + self._updates.drops

    @property
    def receivers(self) -> int:
        return len(self._server.addresses())

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()
        self._server.close()

    def _run(self) -> None:
        while not self._stopping.wait(TRACING_PERIOD_S if self._loop.traces.groups else IDLE_PERIOD_S):
            self._drain()
        self._drain()
        self._updates.flush()

    def _drain(self) -> None:
        loop = self._loop
        # Read first: they say something of the samples only if those were in the buffer by then.
        traces, is_stopped = loop.traces, loop.controls.is_stopped
        entries = loop.buffer.take()
        if entries:
            self._updates.add(entries)
        else:
            self._updates.change(traces)
            if is_stopped:
                self._updates.flush()
        self._server.flush()
        if loop.buffer.misfit != self._misfit:
            self._misfit = loop.buffer.misfit
            logger.warning("traces are dropped while %s", self._misfit)
        if self.drops > 2 * self._reported_drops:
            self._reported_drops = self.drops
            logger.warning("%d traced cycles dropped so far", self._reported_drops)


class _Updates:
    """Packs traced samples into UDPS updates. It has no socket and no clock.

    Each decimation has a time signal, and each accumulated cycle of an update is one block of the loop's.
    A block that ends early, at a pause or a change of the traces, has another shape and so its own CONFIG.
    """

    def __init__(self, announce: Send, publish: Send, datagram_bytes: int) -> None:
        self._announce, self._publish, self._datagram_bytes = announce, publish, datagram_bytes
        self._traces = TraceSet({})
        self._clocks = 1
        self._announced: tuple[TraceSet, tuple[int, ...]] | None = None
        self._block: Block = []
        self._batch: list[Block] = []
        self._is_broken = False
        self._update_count = self._config_count = 0
        self.drops = 0
        """Cycles that were given up, as the rest of a block that had lost some."""

    def add(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.change(entry.traces)
            if entry.follows_drop:
                self._send_batch()
                self._update_count += 1  # A receiver sees one update missing, and marks the gap.
                self._is_broken = len(entry.traces.groups) > 1
            for records, record in zip(self._block, entry.records, strict=True):
                if record:
                    records.append(record)
            if entry.cycle % entry.traces.block_cycles == 0:
                self._end_block()
        self._send_batch()

    def change(self, traces: TraceSet) -> None:
        if traces is not self._traces:
            self.flush()
            # A receiver aligns clocks only if they start together, so none is added to or taken from others.
            self._clocks = max(self._clocks, len(traces.groups)) if traces.groups else 1
            self._traces, self._block = traces, [[] for _ in traces.groups]
            self._describe(tuple(traces.block_cycles // group.decimation for group in traces.groups))

    def flush(self) -> None:
        """Send the unfinished block too."""
        self._end_block()
        self._send_batch()

    def _end_block(self) -> None:
        block, self._block = self._block, [[] for _ in self._block]
        if self._is_broken:  # Otherwise a loop that keeps outrunning us would keep changing the CONFIG.
            self.drops += len({record[:8] for records in block for record in records})
            self._is_broken = False
        elif any(block):
            if self._batch and not self._fits_batch(block):
                self._send_batch()
            self._batch.append(block)

    def _fits_batch(self, block: Block) -> bool:
        first = self._batch[0]
        size_bytes = sum(len(records) * len(records[0]) for records in block if records)
        return (
            list(map(len, first)) == list(map(len, block))
            and 0 < _newest_ns(block) - _newest_ns(first) < MAX_UPDATE_NS
            and (len(self._batch) + 1) * size_bytes <= MAX_UPDATE_BYTES
        )

    def _send_batch(self) -> None:
        if not self._batch:
            return
        batch, self._batch = self._batch, []
        self._describe(tuple(map(len, batch[0])))
        first_ns = min(_time_ns(records[0]) for records in batch[0] if records)
        parts = [ACCUMULATE_PREFIX.pack(first_ns, len(batch))]
        for clock in range(self._clocks):
            if clock < len(batch[0]) and batch[0][clock]:
                records = b"".join(record for block in batch for record in block[clock])
                parts += _columns(self._traces.groups[clock], records)
            else:
                parts += [_newest_ns(block).to_bytes(8, "little") for block in batch]
        self._publish(
            udps.fragment(PacketType.DATA, self._update_count, b"".join(parts), self._datagram_bytes)
        )
        self._update_count += 1

    def _describe(self, counts: tuple[int, ...]) -> None:
        if self._announced != (self._traces, counts):
            self._announced = self._traces, counts
            self._config_count += 1
            signals = list(_signals(self._traces.groups, counts, self._clocks)) if counts else []
            self._announce(_config_datagrams(signals, self._config_count, self._datagram_bytes))


def _config_datagrams(signals: Sequence[Signal], counter: int, datagram_bytes: int) -> list[bytes]:
    mode = PublishMode.ACCUMULATE
    config = udps.encode_config(Encoder(signals, mode).config if signals else udps.Config((), mode, 0))
    return udps.fragment(PacketType.CONFIG, counter, config, datagram_bytes)


def _signals(groups: Sequence[Group], counts: tuple[int, ...], clocks: int) -> Iterator[Signal]:
    for clock in range(clocks):
        count = counts[clock] if clock < len(counts) else 0
        shape = (count,) if count > 1 else ()
        time = TIME_SIGNAL + f"{clock + 1}of{clocks}" * (clocks > 1)
        yield Signal(time, "uint64", shape, unit="ns", time_mode="full", time_signal=time)
        for variable in groups[clock].variables if count else ():
            for element in range(variable.elements):
                name = variable.name + f"[{element}]" * bool(variable.shape)
                yield Signal(
                    name, variable.dtype, shape, unit=variable.unit, time_mode="full", time_signal=time
                )


def _columns(group: Group, records: bytes) -> list[bytes]:
    """The records turned round: all the times, then all the values of each element."""
    table = np.frombuffer(records, np.uint8).reshape(-1, group.record_bytes)
    columns, at = [table[:, :8].tobytes()], 8
    for variable in group.variables:
        end = at + variable.elements * variable.dtype.itemsize
        columns.append(table[:, at:end].reshape(len(table), variable.elements, -1).swapaxes(0, 1).tobytes())
        at = end
    return columns


def _time_ns(record: bytes) -> int:
    return int.from_bytes(record[:8], "little")


def _newest_ns(block: Block) -> int:
    return max(_time_ns(records[-1]) for records in block if records)
