"""A source's sockets, and the route that they are opened on. Names and interfaces come and go."""

from __future__ import annotations

import select
import socket
import struct
import sys
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from ipaddress import IPv4Address
from pathlib import Path

import psutil

from pipeline.errors import PipelineError
from pipeline.ingest.socket_groups import MulticastGroup, Numbering, UnicastGroup
from pipeline.protocol.source_settings import EVERY_ADDRESS, SourceSettings
from pipeline.runtime.sockets import bind_own_port
from pipeline.wire.udps import MAX_DATAGRAM_BYTES

MEMBERSHIPS = Path("/proc/net/igmp")
# The socket module names these only from Python 3.12.
IP_ADD_SOURCE_MEMBERSHIP, IP_DROP_SOURCE_MEMBERSHIP = 39, 40
_IP_MREQN = struct.Struct("=4s4si")
"""group, interface address, interface index"""


@dataclass(frozen=True)
class Membership:
    """Of a multicast group, on one interface."""

    group: str
    interface: str
    index: int
    """An interface that is deleted and made again has another."""
    only_from: str = ""
    """The interface's own address, if no other host is to be heard."""

    def set(self, udp: socket.socket, is_member: bool) -> None:
        group = socket.inet_aton(self.group)
        if self.only_from:
            option = IP_ADD_SOURCE_MEMBERSHIP if is_member else IP_DROP_SOURCE_MEMBERSHIP
            request = group + 2 * socket.inet_aton(self.only_from)
        else:
            option = socket.IP_ADD_MEMBERSHIP if is_member else socket.IP_DROP_MEMBERSHIP
            request = _IP_MREQN.pack(group, bytes(4), self.index)
        udp.setsockopt(socket.IPPROTO_IP, option, request)

    def has_lapsed(self) -> bool:
        """Whether the interface has forgotten the group, as one does that comes back under its old index."""
        group, index = f"{int.from_bytes(socket.inet_aton(self.group), sys.byteorder):08X}", ""
        for line in MEMBERSHIPS.read_text().splitlines():
            index = index if line.startswith("\t") else line.split()[0]
            if index == str(self.index) and line.split()[0] == group:
                return False
        return True


@dataclass(frozen=True)
class Route:
    """How the network leads to a source just now. If it changes, the sockets must be opened again."""

    producer: tuple[str, int] | None
    """None for a sender that is never called."""
    own_host: str
    memberships: tuple[Membership, ...] = ()

    @property
    def is_local(self) -> bool:
        """Whether the producer runs on this machine."""
        is_own = self.producer is not None and self.producer[0] == self.own_host
        return is_own or IPv4Address(self.own_host).is_loopback


def route_to_producer(source: SourceSettings, avoided_ports: Collection[int]) -> Route:
    """It sends nothing to the producer, but looks its name up, which may take long."""
    try:
        return Route(*_ends((source.host, source.port), avoided_ports))
    except (socket.gaierror, UnicodeError, TypeError):
        raise PipelineError(
            f"the host {source.host!r} is unknown; check its spelling, or give its address"
        ) from None
    except OSError as error:
        raise PipelineError(f"cannot reach {source.addr} ({error.strerror}); check the address") from None


def with_memberships(route: Route, source: SourceSettings, avoided_ports: Collection[int]) -> Route:
    """The route, with the interfaces on which the source's multicast group is to be joined."""
    group, routed_host = source.multicast_group, EVERY_ADDRESS
    if not source.interface and (route.is_local or route.own_host == EVERY_ADDRESS):
        with suppress(OSError):  # There may be no route for multicast.
            routed_host = _ends((group, source.port), avoided_ports)[1]
    is_routed = routed_host != EVERY_ADDRESS
    if route.own_host == EVERY_ADDRESS:
        return replace(route, memberships=(_membership(group, routed_host if is_routed else "lo"),))
    memberships = [_membership(group, source.interface or route.own_host)]
    # Unless told otherwise, a local producer sends by that route, and Linux loops its datagrams back there.
    if is_routed:
        routed = _membership(group, routed_host, only_from=routed_host)
        memberships += [routed] if routed.index != memberships[0].index else []
    return replace(route, memberships=tuple(memberships))


def producer_ports(source: SourceSettings) -> set[int]:
    """Those that no socket of ours may take by chance."""
    return {source.port, source.kind.data_port}


def _ends(destination: tuple[str, int], avoided_ports: Collection[int]) -> tuple[tuple[str, int], str]:
    """The destination's address, and this machine's own that faces it."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as trial:
        bind_own_port(trial, EVERY_ADDRESS, avoided_ports)
        trial.connect(destination)
        return trial.getpeername(), trial.getsockname()[0]


def _membership(group: str, name_or_address: str, only_from: str = "") -> Membership:
    interfaces = psutil.net_if_addrs()
    wanted = "lo" if name_or_address.startswith("127.") else name_or_address
    for name, addresses in interfaces.items():
        if wanted in (name, *(each.address for each in addresses)):
            device = name.partition(":")[0]  # An alias such as eth0:1 joins through its device.
            return Membership(group, device, socket.if_nametoindex(device), only_from)
    raise PipelineError(
        f"there is no interface {name_or_address!r}; this machine has {', '.join(interfaces)}"
    )


class Sockets:
    """All the sockets of one source: a unicast group, a multicast group, or both.

    It starts with none, and the source's kind opens those that it needs. That sends nothing.
    """

    def __init__(
        self, route: Route, buffer_bytes: int, avoided_ports: Collection[int], max_sockets: int
    ) -> None:
        self.route, self._buffer_bytes, self._avoided_ports = route, buffer_bytes, avoided_ports
        self.max_sockets = max_sockets
        """Of one group."""
        self.unicast: UnicastGroup | None = None
        self.multicast: MulticastGroup | None = None
        self.own_ports: set[int] = set()
        """Those that were free to choose."""
        self._opened = ExitStack()

    def open_to_producer(self, max_sockets: int) -> None:
        """A unicast group on a free port, for a UDPS session with the route's producer."""
        bind = partial(bind_own_port, host=self.route.own_host, avoided=self._avoided_ports)
        self.listen(bind, Numbering(), max_sockets)
        # A group's sockets cannot be connected. This one shows `ss` and `streamhub doctor` whom they receive.
        marker = self._opened.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        bind(marker)
        marker.connect(self.producer)
        self.own_ports = {each.getsockname()[1] for each in (self.caller, marker)}

    def listen(self, bind: Callable[[socket.socket], None], numbering: Numbering, max_sockets: int) -> None:
        """A unicast group, where `bind` puts its first socket."""
        self.unicast = UnicastGroup(self._buffer_bytes, numbering, self.route.producer)
        self._opened.callback(self.unicast.close)
        self.unicast.open(bind, max_sockets)

    def join(self, group: str, port: int, numbering: Numbering) -> None:
        """A multicast group, on the route's interfaces."""
        self.multicast = MulticastGroup(self._buffer_bytes, numbering)
        self._opened.callback(self.multicast.close)
        self.multicast.open((group, port), self._set_memberships, self.max_sockets)

    @property
    def stream_group(self) -> UnicastGroup | MulticastGroup:
        """The one that DATA comes to."""
        group = self.multicast or self.unicast
        assert group is not None
        return group

    @property
    def readable(self) -> list[socket.socket]:
        return [each for group in (self.unicast, self.multicast) if group for each in group.sockets]

    @property
    def producer(self) -> tuple[str, int]:
        assert self.route.producer is not None
        return self.route.producer

    @property
    def caller(self) -> socket.socket:
        """The one that sends to the producer."""
        assert self.unicast is not None
        return self.unicast.sockets[0]

    def send(self, datagram: bytes) -> None:
        # Reading the error clears it. It tells only that an earlier datagram did not get there.
        self.caller.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        with suppress(ConnectionRefusedError, BlockingIOError):
            self.caller.sendto(datagram, self.producer)

    def receive(self, wait_s: float) -> list[bytes]:
        """At most one datagram from each socket. It is for a probe: an ingest's pump reads them itself."""
        poller, by_fd, datagrams = select.poll(), {each.fileno(): each for each in self.readable}, []
        for fd in by_fd:
            poller.register(fd, select.POLLIN)
        for fd, _ in poller.poll(wait_s * 1e3):
            with suppress(BlockingIOError):
                datagrams.append(by_fd[fd].recv(MAX_DATAGRAM_BYTES))
        return datagrams

    def close(self) -> None:
        self._opened.close()

    def _set_memberships(self, udp: socket.socket, is_member: bool) -> None:
        for membership in self.route.memberships:
            membership.set(udp, is_member)
