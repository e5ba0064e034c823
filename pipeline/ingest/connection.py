"""Keeps a source's sockets open and in step with the network, and counts what they discard."""

from __future__ import annotations

import queue
import threading
from collections.abc import Collection

from pipeline.errors import PipelineError
from pipeline.ingest.routes import Route, find_route
from pipeline.ingest.socket_groups import MAX_STREAM_SOCKETS
from pipeline.ingest.sockets import Sockets, producer_ports
from pipeline.ingest.stream import Stream
from pipeline.protocol.source_settings import SourceSettings

LOOK_PERIOD_NS = 2_000_000_000
"""Between two looks at the route, while there are no sockets or no DATA."""
PROMPT_LOOK_S = 0.05
"""An address needs no look-up, and is not kept waiting for the next round."""
OVERFLOW_NS = 600_000_000
"""Sockets that have overflowed are taken to go on doing so until their drops are next counted."""
UNCOUNTED_UPDATES = 64
"""So many under one count show a counter that stands still."""


class Connection:
    """What a UDPS source and a stock UDPSender's have in common."""

    def __init__(self, stream: Stream, source: SourceSettings, buffer_bytes: int) -> None:
        self._stream, self._source, self._buffer_bytes = stream, source, buffer_bytes
        self.sockets: Sockets | None = None
        self.opened_ns = 0
        self.fault = ""
        """Why there are no sockets. Opening them is tried again and again."""
        self.avoided_ports = producer_ports(source)
        self.max_sockets = MAX_STREAM_SOCKETS
        self._looking: queue.SimpleQueue[Route | str] | None = None
        self._next_look_ns = 0
        self._counted_drops = self._counted_messages = 0
        self._updates, self._expected = int(stream.counters.updates), 0

    @property
    def notes(self) -> list[str]:
        if self.sockets and self.sockets.multicast:
            return [self.sockets.multicast.shortfall_note]
        return [self.fault]

    def avoid_ports(self, ports: Collection[int]) -> None:
        """Those of the hub's other producers. One of ours that is among them is given up."""
        self.avoided_ports = {*ports, *producer_ports(self._source)}

    def tend(self, is_silent: bool) -> Route | None:
        """Call several times a second. Returns a route if the sockets are to be opened anew on it."""
        sockets = self.sockets
        if sockets and not sockets.own_ports.isdisjoint(self.avoided_ports):
            return sockets.route
        if self._looking is None and sockets and not is_silent:
            return None
        found = self._look()
        if isinstance(found, str) and sockets is None:
            self.fault = found
        if not isinstance(found, Route):
            return None  # Open sockets stay so: a name server may fail while the producer does not.
        is_unchanged = sockets and found == sockets.route
        return None if is_unchanged and not any(each.has_lapsed() for each in found.memberships) else found

    def open(self, route: Route) -> None:
        self.close()
        try:
            self.sockets = Sockets(
                self._source, route, self._buffer_bytes, self.avoided_ports, self.max_sockets
            )
        except (PipelineError, OSError) as error:
            self.fault = str(error)
            return
        self.fault, self.opened_ns, self._counted_drops = "", self._stream.now_ns, 0
        self._stream.machine.inbox_owner.listen(self.sockets)

    def fit_to_stream(self) -> None:
        """Share the stream out among the sockets as its rate and its counter call for. Call it regularly."""
        machine, sockets = self._stream.machine, self.sockets
        updates, expected = int(self._stream.counters.updates), int(machine.sequence.expected)
        try:
            if updates - self._updates >= UNCOUNTED_UPDATES:
                if sockets and expected == self._expected and self._has_one_count():
                    sockets.stream_group.number_by_ip_header()
                self._updates, self._expected = updates, expected
            if sockets and sockets.multicast:
                sockets.multicast.fit_to(machine.inbox.traffic, self._stream.now_ns)
                machine.inbox_owner.fit_naps(sockets.multicast.capacity_bytes)
            elif sockets and sockets.unicast and (added := sockets.unicast.grow_for(machine.inbox.traffic)):
                machine.inbox_owner.add(added)
        except OSError as error:  # The interface has just gone.
            self.fail(f"cannot stay in the group ({error.strerror}); check the network")

    def count_discards(self) -> None:
        sockets, inbox, counters = self.sockets, self._stream.machine.inbox, self._stream.counters
        if sockets and sockets.unicast:
            counters.foreign_sender += sockets.unicast.take_foreign()
        # Asking every socket takes time, and one that had no room has had something to give.
        if sockets is None or inbox.traffic.messages == self._counted_messages:
            return
        self._counted_messages = int(inbox.traffic.messages)
        drops = int(inbox.multicast_drops.count) + (sockets.unicast.drops() if sockets.unicast else 0)
        if (more := (drops - self._counted_drops) % 2**32) < 2**31:
            counters.kernel_drops += more
            self._counted_drops = drops
            if more:
                now_ns = self._stream.now_ns + int(inbox.lag_ns)
                self._stream.machine.sequence.overflow_end_ns = now_ns + OVERFLOW_NS

    def fail(self, reason: str) -> None:
        self.close()
        self.fault, self._next_look_ns = reason, self._stream.now_ns + LOOK_PERIOD_NS

    def close(self) -> None:
        if self.sockets:
            self.count_discards()
            self._stream.machine.inbox_owner.listen(None)
            self.sockets.close()
        self.sockets = None

    def _has_one_count(self) -> bool:
        """Equal shots end on the same count too, but have had others."""
        sequence = self._stream.machine.sequence
        return bool(sequence.expected - sequence.first_counter <= 1)

    def _look(self) -> Route | str | None:
        """None until a look is due and has finished."""
        wait_s = 0.0
        if self._looking is None:
            if self._stream.now_ns < self._next_look_ns:
                return None
            self._looking, wait_s = queue.SimpleQueue(), 0.0 if self.sockets else PROMPT_LOOK_S
            # A daemon, so that a name server that hangs holds up neither reports nor a stop.
            threading.Thread(target=self._find_route, args=(self._looking,), daemon=True).start()
        try:
            found = self._looking.get(timeout=wait_s)
        except queue.Empty:
            return None
        self._looking, self._next_look_ns = None, self._stream.now_ns + LOOK_PERIOD_NS
        return found

    def _find_route(self, results: queue.SimpleQueue[Route | str]) -> None:
        try:
            results.put(find_route(self._source, self.avoided_ports))
        except (PipelineError, OSError) as error:
            results.put(str(error))
