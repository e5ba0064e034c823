"""Opening a producer's socket, with errors that say what to change."""

from __future__ import annotations

import errno
import socket
import struct
from ipaddress import IPv4Address

from pipeline.errors import PipelineError
from pipeline.producer.signals import is_whole

Address = tuple[str, int]

IP_PKTINFO = 8  # The socket module names it only from Python 3.12.
# Datagrams queued for a vanished client count against the buffer until ARP gives up. The kernel queues
# one default buffer of them, so with the default size they would block the sends to everyone else.
SEND_BUFFER_BYTES = 4 * 2**20
_IP_MREQN = struct.Struct("=4s4si")
"""group, interface address, interface index"""


def listen(host: str, port: int) -> socket.socket:
    if not is_whole(port, 0, 65535):
        raise PipelineError(f"the port is {port!r}; use 1 to 65535, or 0 for any free one")
    udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    try:
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)
        udp.setsockopt(socket.IPPROTO_IP, IP_PKTINFO, 1)
        udp.bind((host, port))
    except (OSError, TypeError) as error:
        udp.close()
        code = getattr(error, "errno", None)
        if code == errno.EADDRINUSE:
            reason = "the port is in use; stop the other producer or choose another port"
        elif code == errno.EACCES:
            reason = "this user may not use that port; choose one from 1024 up"
        else:
            reason = f"{host!r} is not an IPv4 address of this machine; give one, such as 127.0.0.1"
        raise PipelineError(f"cannot stream from {host}:{port}: {reason}") from None
    return udp


def aim_at_group(udp: socket.socket, group: str, data_port: int | None, interface: str | None) -> Address:
    """Choose the interface that a listening socket's multicast leaves by, and return where it goes."""
    host, port = udp.getsockname()
    if not (address := _ipv4(group)) or not address.is_multicast:
        raise PipelineError(f"{group!r} is not a multicast group; those are 224.0.0.0 to 239.255.255.255")
    destination = (str(address), data_port or port + 1)
    if not is_whole(destination[1], 1, 65535):
        raise PipelineError(f"the data port is {destination[1]!r}; use 1 to 65535")
    request = _interface_request(interface or host)
    # Connecting looks up the route and sends nothing, so a dead end shows now rather than as silence.
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as trial:
        try:
            for each in (udp, trial):
                each.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, request)
            trial.bind((host, 0))
            trial.connect(destination)
        except OSError as error:
            way = f"interface {interface!r}" if interface else "the default interface"
            raise PipelineError(
                f"cannot send from {host} to {group} on {way} ({error.strerror}); "
                "name an interface that is up, and use its address as the host"
            ) from None
    return destination


def _interface_request(interface: str) -> bytes:
    if address := _ipv4(interface):
        return _IP_MREQN.pack(bytes(4), address.packed, 0)
    indices = {name: index for index, name in socket.if_nameindex()}
    if interface not in indices:
        raise PipelineError(f"there is no interface {interface!r}; this machine has {', '.join(indices)}")
    return _IP_MREQN.pack(bytes(4), bytes(4), indices[interface])


def _ipv4(text: str) -> IPv4Address | None:
    try:
        return IPv4Address(str(text))
    except ValueError:
        return None
