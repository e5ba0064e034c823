"""What every kind of source provides, and the upkeep of sockets that all of them share."""

from __future__ import annotations

import queue
import threading
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

from pipeline.errors import PipelineError
from pipeline.ingest.raw_format import RawFormat
from pipeline.ingest.socket_groups import MAX_STREAM_SOCKETS
from pipeline.ingest.sockets import Route, Sockets, producer_ports
from pipeline.protocol.messages import SourceState
from pipeline.protocol.settings import HubSettings
from pipeline.protocol.source_settings import SourceSettings

if TYPE_CHECKING:
    from pipeline.ingest.stream import Stream

LOOKUP_PERIOD_NS = 2_000_000_000
"""Between two look-ups of the route, while there are no sockets or no DATA."""
PROMPT_LOOKUP_S = 0.05
"""An address needs no name server, and is not kept waiting for the next round."""
OVERFLOW_NS = 600_000_000
"""Sockets that have overflowed are taken to go on doing so until their drops are next counted."""
UNCOUNTED_UPDATES = 64
"""So many under one count show a counter that stands still."""


class ProbeResult(NamedTuple):
    """What `streamhub doctor` found when it tried a source."""

    level: Literal["ok", "warning", "fault"]
    summary: str
    remedy: str = ""


class Connection(ABC):
    """A running source's link to its sender. Each kind of source is a subclass.

    It keeps the sockets open and in step with the network, and counts what they discard. The pump reads
    them. No method blocks for long, since all run on the receive thread between two runs of the pump.
    """

    probe_timeout_s: ClassVar[float] = 3.0

    def __init__(self, stream: Stream, source: SourceSettings, buffer_bytes: int) -> None:
        self._stream, self._source, self._buffer_bytes = stream, source, buffer_bytes
        self._silence_ns = round(min(source.silence_s, 1e9) * 1e9)
        self.state: SourceState = "connecting"
        self.sockets: Sockets | None = None
        self.fault = ""
        """Why there are no sockets. Opening them is tried again and again."""
        self.max_sockets = MAX_STREAM_SOCKETS
        self._avoided_ports = producer_ports(source)
        self._opened_ns = self._next_lookup_ns = 0
        self._lookup: queue.SimpleQueue[Route | str] | None = None
        self._counted_drops = self._counted_messages = 0
        self._fitted_updates, self._fitted_counter = int(stream.counters.updates), 0

    # What a kind provides

    @staticmethod
    def raw_format(source: SourceSettings) -> RawFormat | None:
        """The layout of its datagrams, or None if they are UDPS."""
        return None

    @staticmethod
    @abstractmethod
    def find_route(source: SourceSettings, avoided_ports: Collection[int]) -> Route:
        """It sends nothing, but may look a name up, which can take long. Raises PipelineError."""

    @classmethod
    @abstractmethod
    def add_sockets(cls, source: SourceSettings, sockets: Sockets) -> None:
        """Open those that it receives on, without sending anything. Raises PipelineError or OSError."""

    @abstractmethod
    def tick(self) -> None:
        """Open the sockets if need be, send what is due, and set `state`. Called several times a second."""

    @staticmethod
    @abstractmethod
    def is_received_here(source: SourceSettings) -> bool:
        """Whether a program on this machine has the stream already, so that `probe` would disturb it."""

    @classmethod
    @abstractmethod
    def probe(cls, source: SourceSettings, limits: HubSettings) -> ProbeResult:
        """Try the source for up to `probe_timeout_s`, with no pump, and leave again."""

    @property
    def notes(self) -> list[str]:
        """What the user should know. Empty ones are left out of the report."""
        if self.sockets and self.sockets.multicast:
            return [self.sockets.multicast.shortfall_note]
        return [self.fault]

    def close(self) -> None:
        self._close_sockets()

    # What the ingest calls

    def avoid_ports(self, ports: Collection[int]) -> None:
        """Those of the hub's other producers. One of ours that is among them is given up."""
        self._avoided_ports = {*ports, *producer_ports(self._source)}

    def fit_to_stream(self) -> None:
        """Share the stream out among the sockets as its rate and its counter call for. Call it regularly."""
        memory, sockets = self._stream.memory, self.sockets
        updates, counter = int(self._stream.counters.updates), int(memory.sequence.expected)
        try:
            if updates - self._fitted_updates >= UNCOUNTED_UPDATES:
                # Equal shots end on the same count too, but have had others.
                has_one_count = counter - memory.sequence.first_counter <= 1
                if sockets and counter == self._fitted_counter and has_one_count:
                    sockets.stream_group.number_by_ip_header()
                self._fitted_updates, self._fitted_counter = updates, counter
            if sockets and sockets.multicast:
                sockets.multicast.fit_to(memory.inbox.traffic, self._stream.now_ns)
                memory.reader.fit_naps(sockets.multicast.capacity_bytes)
            elif sockets and sockets.unicast:
                added = sockets.unicast.grow_for(memory.inbox.traffic)
                if added:
                    memory.reader.add(added)
        except OSError as error:  # The interface has just gone.
            self._fail(f"cannot stay in the group ({error.strerror}); check the network")

    def count_discards(self) -> None:
        sockets, inbox, counters = self.sockets, self._stream.memory.inbox, self._stream.counters
        if sockets and sockets.unicast:
            counters.foreign_sender += sockets.unicast.take_foreign()
        # Asking every socket takes time, and one that had no room has had something to give.
        if sockets is None or inbox.traffic.messages == self._counted_messages:
            return
        self._counted_messages = int(inbox.traffic.messages)
        drops = int(inbox.multicast_drops.count) + (sockets.unicast.drops() if sockets.unicast else 0)
        more = (drops - self._counted_drops) % 2**32
        if more < 2**31:
            counters.kernel_drops += more
            self._counted_drops = drops
            if more:
                now_ns = self._stream.now_ns + int(inbox.lag_ns)
                self._stream.memory.sequence.overflow_end_ns = now_ns + OVERFLOW_NS

    # What a kind calls

    @classmethod
    def _open_for_probe(cls, source: SourceSettings, limits: HubSettings) -> Sockets:
        """The fewest that will do, since many sources are tried at once."""
        ports = producer_ports(source)
        sockets = Sockets(cls.find_route(source, ports), limits.socket_buffer_bytes, ports, max_sockets=1)
        return cls._with_sockets(source, sockets)

    def _reopen_if_needed(self, is_silent: bool) -> bool:
        """Open the sockets if there are none, or if the network has changed. Returns whether it tried."""
        route = self._new_route(is_silent)
        if route is None:
            return False
        self.close()
        sockets = Sockets(route, self._buffer_bytes, self._avoided_ports, self.max_sockets)
        try:
            self.sockets = self._with_sockets(self._source, sockets)
        except (PipelineError, OSError) as error:
            self.fault = str(error)
        else:
            self.fault, self._opened_ns, self._counted_drops = "", self._stream.now_ns, 0
            self._stream.memory.reader.listen(sockets)
        return True

    def _fail(self, reason: str) -> None:
        self._close_sockets()
        self.state, self.fault = "disconnected", reason
        self._next_lookup_ns = self._stream.now_ns + LOOKUP_PERIOD_NS

    # Opening and closing

    @classmethod
    def _with_sockets(cls, source: SourceSettings, sockets: Sockets) -> Sockets:
        """Open all that the kind needs, or leave none open."""
        try:
            cls.add_sockets(source, sockets)
        except BaseException:
            sockets.close()
            raise
        return sockets

    def _close_sockets(self) -> None:
        if self.sockets:
            self.count_discards()
            self._stream.memory.reader.listen(None)
            self.sockets.close()
        self.sockets = None

    def _new_route(self, is_silent: bool) -> Route | None:
        """A route, if the sockets are to be opened anew on it."""
        sockets = self.sockets
        if sockets and not sockets.own_ports.isdisjoint(self._avoided_ports):
            return sockets.route
        if self._lookup is None and sockets and not is_silent:
            return None
        found = self._look_up_route()
        if isinstance(found, str) and sockets is None:
            self.fault = found
        if not isinstance(found, Route):
            return None  # Open sockets stay so: a name server may fail while the producer does not.
        is_unchanged = sockets and found == sockets.route
        return None if is_unchanged and not any(each.has_lapsed() for each in found.memberships) else found

    def _look_up_route(self) -> Route | str | None:
        """The route, or why there is none. None until a look-up is due and has finished."""
        wait_s = 0.0
        if self._lookup is None:
            if self._stream.now_ns < self._next_lookup_ns:
                return None
            self._lookup, wait_s = queue.SimpleQueue(), 0.0 if self.sockets else PROMPT_LOOKUP_S
            # A daemon, so that a name server that hangs holds up neither reports nor a stop.
            threading.Thread(target=self._run_lookup, args=(self._lookup,), daemon=True).start()
        try:
            found = self._lookup.get(timeout=wait_s)
        except queue.Empty:
            return None
        self._lookup, self._next_lookup_ns = None, self._stream.now_ns + LOOKUP_PERIOD_NS
        return found

    def _run_lookup(self, results: queue.SimpleQueue[Route | str]) -> None:
        try:
            results.put(self.find_route(self._source, self._avoided_ports))
        except (PipelineError, OSError) as error:
            results.put(str(error))
