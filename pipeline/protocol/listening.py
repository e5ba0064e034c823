"""Where a stock UDPSender's source listens, and why its datagrams might not get there."""

from __future__ import annotations

import errno
import socket
from ipaddress import IPv4Address

from pipeline.errors import PipelineError
from pipeline.protocol.settings import SourceSettings

LOOPBACK, EVERY_ADDRESS = "127.0.0.1", "0.0.0.0"


def bind_listener(udp: socket.socket, source: SourceSettings) -> None:
    try:
        udp.bind((source.host, source.port))
    except OSError as error:
        raise listening_error(source, error) from None


def listening_error(source: SourceSettings, error: OSError) -> PipelineError:
    remedies: dict[int | None, str] = {
        errno.EADDRINUSE: "the port is in use; stop what holds it, or change the sender's Port",
        errno.EACCES: "the port needs privileges; give the sender a Port of 1024 or above",
    }
    remedy = remedies.get(error.errno, "give --listen an address of this machine, or 0.0.0.0 for all")
    return PipelineError(f"cannot listen on {source.addr}: {remedy}")


def check_can_receive(source: SourceSettings) -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        if not (group := source.multicast_group):
            bind_listener(probe, source)
            return
        try:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((group, source.port))
            request = socket.inet_aton(group) + socket.inet_aton(source.host)
            probe.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, request)
        except OSError as error:
            raise listening_error(source, error) from None


def deafness_note(source: SourceSettings) -> str:
    """Why the application's datagrams would not reach this source, as far as its cfg shows."""
    destination = LOOPBACK if source.destination == "localhost" else source.destination
    if not destination or source.multicast_group:
        return ""
    if is_multicast(destination):
        remedy = "give --listen the address of the interface that is to join that group"
    elif source.host in (destination, EVERY_ADDRESS):
        return ""
    elif (address := ipv4(destination)) and address.is_loopback:
        remedy = "leave out --listen, or change the cfg's Address"
    elif not address and not IPv4Address(source.host).is_loopback:
        return ""  # A name, which may well be this address's.
    else:
        remedy = f"if that is this machine, use --listen {address or EVERY_ADDRESS}; if not, change Address"
    return f"the application sends to {destination}, so nothing will arrive on {source.addr}; {remedy}"


def ipv4(text: str) -> IPv4Address | None:
    try:
        return IPv4Address(text)
    except ValueError:
        return None


def is_multicast(text: str) -> bool:
    return bool((address := ipv4(text)) and address.is_multicast)
