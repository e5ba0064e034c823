"""How the network leads to a source's producer and group just now. Names and interfaces come and go."""

from __future__ import annotations

import socket
import struct
import sys
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address
from pathlib import Path

import psutil

from pipeline.errors import PipelineError
from pipeline.protocol.source_settings import EVERY_ADDRESS, SourceSettings
from pipeline.runtime.sockets import bind_own_port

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
    """If it changes, the source's sockets must be opened again."""

    producer: tuple[str, int] | None
    """None for a stock UDPSender, which is never called."""
    own_host: str
    memberships: tuple[Membership, ...]

    @property
    def is_local(self) -> bool:
        """Whether the producer runs on this machine."""
        is_own = self.producer is not None and self.producer[0] == self.own_host
        return is_own or IPv4Address(self.own_host).is_loopback


def find_route(source: SourceSettings, avoided_ports: Collection[int]) -> Route:
    """It sends nothing to the producer, but looks its name up, which may take long."""
    producer, own_host = (None, source.host) if source.marte_signals else _route_to(source, avoided_ports)
    route = Route(producer, own_host, ())
    if not (group := source.multicast_group):
        return route
    routed_host = ""
    if not source.interface and (route.is_local or own_host == EVERY_ADDRESS):
        with suppress(OSError):  # There may be no route for multicast.
            routed_host = _ends((group, source.port), avoided_ports)[1]
    if own_host == EVERY_ADDRESS:
        is_routed = routed_host not in ("", EVERY_ADDRESS)
        return Route(producer, own_host, (_membership(group, routed_host if is_routed else "lo"),))
    memberships = [_membership(group, source.interface or own_host)]
    # Unless told otherwise, a local producer sends by that route, and Linux loops its datagrams back there.
    if routed_host not in ("", EVERY_ADDRESS):
        routed = _membership(group, routed_host, only_from=routed_host)
        memberships += [routed] if routed.index != memberships[0].index else []
    return Route(producer, own_host, tuple(memberships))


def _route_to(source: SourceSettings, avoided_ports: Collection[int]) -> tuple[tuple[str, int], str]:
    try:
        return _ends((source.host, source.port), avoided_ports)
    except (socket.gaierror, UnicodeError, TypeError):
        raise PipelineError(
            f"the host {source.host!r} is unknown; check its spelling, or give its address"
        ) from None
    except OSError as error:
        raise PipelineError(f"cannot reach {source.addr} ({error.strerror}); check the address") from None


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


def is_broadcast(host: str) -> bool:
    addresses = (address for each in psutil.net_if_addrs().values() for address in each)
    return host == "255.255.255.255" or any(host == address.broadcast for address in addresses)
