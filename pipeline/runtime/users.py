"""The users of this machine: opening a hub's files to its `Group`, and who is behind a loopback connection.

TCP carries no credentials, but Linux knows who made each socket, and tells anyone who asks.
"""

from __future__ import annotations

import grp
import os
import pwd
import socket
import struct
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import NamedTuple

from pipeline.errors import PipelineError
from pipeline.runtime.instance import Instance

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_EVERY_STATE, _NO_COOKIE = 2**32 - 1, 2**64 - 1
_REQUEST = struct.Struct("=IHH8x BB2xI 36s4xQ")
"""nlmsghdr: length, type, flags. inet_diag_req_v2: family, protocol, states, both ends, cookie."""
_REPLY = struct.Struct("=4xH10x 4x4s56x II")
"""nlmsghdr: type. inet_diag_msg: both ports, uid, inode."""
_ENDS = struct.Struct("!HH16s16s")


def group_id(group: str) -> int | None:
    """None when no group is set."""
    if not group:
        return None
    try:
        return (grp.getgrgid(int(group)) if group.isdecimal() else grp.getgrnam(group)).gr_gid
    except (KeyError, ValueError, OverflowError):
        raise PipelineError(f"Group {group!r} is not a group on this machine; `id` lists yours") from None


def share(path: Path, group_id: int, mode: int) -> None:
    os.chown(path, -1, group_id)
    path.chmod(mode)


def share_socket(instance: Instance, name: str, group: str) -> None:
    """With no group it stays private, whoever else can enter the run directory."""
    found = group_id(group)
    if found is not None:
        share(Path(instance.socket_path(name)), found, 0o660)


class _End(NamedTuple):
    address: IPv4Address | IPv6Address
    port: int


class _Owner(NamedTuple):
    uid: int
    inode: int


@dataclass(frozen=True)
class LocalUser:
    """The user of this machine who is behind a loopback connection."""

    name: str
    may_change: bool
    """Whether it is this process's own user, root, or a member of the group."""


def parse_ip(text: str) -> IPv4Address | IPv6Address | None:
    """An IPv4 address that is mapped into IPv6 is given as the IPv4 address."""
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def is_loopback(text: str) -> bool:
    address = parse_ip(text)
    return address is not None and address.is_loopback


def local_user(peer: tuple[str, int], own: tuple[str, int], group_id: int | None) -> LocalUser | None:
    """Who has the other end of a TCP connection, or None if that is not an open socket of this machine.

    It may block, since users and groups can be on a directory server.
    """
    peer_address, own_address = parse_ip(peer[0]), parse_ip(own[0])
    if peer_address is None or own_address is None:
        return None
    ends = _End(peer_address, peer[1]), _End(own_address, own[1])
    owner = _ask_kernel(*ends) or _search_proc(*ends)
    # A socket that its program has closed has no inode, and is listed as root's whoever made it.
    if owner is None or (owner.uid == 0 and owner.inode == 0):
        return None
    may_change = owner.uid in (0, os.geteuid()) or _is_member(owner.uid, group_id)
    return LocalUser(user_name(owner.uid), may_change)


@lru_cache(maxsize=256)
def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def _is_member(uid: int, group_id: int | None) -> bool:
    if group_id is None:
        return False
    try:
        user = pwd.getpwuid(uid)
    except KeyError:
        return False
    return group_id in os.getgrouplist(user.pw_name, user.pw_gid)


def _ask_kernel(source: _End, destination: _End) -> _Owner | None:
    """One look-up, however many sockets the machine has. It finds an IPv6 socket by a mapped address too."""
    ends = _ENDS.pack(source.port, destination.port, source.address.packed, destination.address.packed)
    family = socket.AF_INET if source.address.version == 4 else socket.AF_INET6
    header = _REQUEST.size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST
    with suppress(OSError), socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_REQUEST.pack(*header, family, socket.IPPROTO_TCP, _EVERY_STATE, ends, _NO_COOKIE))
        reply = kernel.recv(4096, socket.MSG_DONTWAIT)
        if len(reply) >= _REPLY.size:
            kind, ports, uid, inode = _REPLY.unpack_from(reply)
            # Where there is no such connection, Linux answers with whatever listens on the source's port.
            if kind == _SOCK_DIAG_BY_FAMILY and ends.startswith(ports):
                return _Owner(uid, inode)
    return None


def _search_proc(source: _End, destination: _End) -> _Owner | None:
    """For a kernel without sock_diag, or a sandbox that forbids netlink. It reads about every socket."""
    for table, size_bytes in (("tcp", 4), ("tcp6", 16)):
        if len(source.address.packed) > size_bytes:
            continue
        wanted = f" {_as_in_proc(source, size_bytes)} {_as_in_proc(destination, size_bytes)} "
        with suppress(OSError), Path("/proc/net", table).open() as lines:
            for line in lines:
                if wanted in line:
                    columns = line.split()
                    return _Owner(uid=int(columns[7]), inode=int(columns[9]))
    return None


def _as_in_proc(end: _End, size_bytes: int) -> str:
    packed = end.address.packed
    if len(packed) < size_bytes:
        packed = IPv6Address(f"::ffff:{end.address}").packed
    return "".join(f"{word:08X}" for (word,) in struct.iter_unpack("=I", packed)) + f":{end.port:04X}"
