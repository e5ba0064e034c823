"""Which addresses, however they are spelt, lead to one producer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress

import psutil

from pipeline.protocol.source_settings import EVERY_ADDRESS, LOOPBACK, SourceSettings, ipv4


def find_aliases(sources: Iterable[SourceSettings], host_addresses: Mapping[str, str]) -> dict[str, str]:
    """For an `addr`, the one spelling of its producer's address. `host_addresses` are of the hosts' names.

    Two addresses of this machine are one producer only if it listens on all of them, since each could
    have a producer of its own. An address where the hub listens has no alias.
    """
    by_port: dict[int, dict[str, str]] = defaultdict(dict)
    for source in sources:
        if not source.kind.listens:
            address = host_addresses.get(source.host, source.host.lower())
            by_port[source.port][source.addr] = LOOPBACK if address == EVERY_ADDRESS else address
    shared_ports = {port for port, addresses in by_port.items() if len(set(addresses.values())) > 1}
    wildcard_ports = shared_ports & _wildcard_ports() if shared_ports else set()
    return {
        addr: f"{LOOPBACK if port in wildcard_ports and _is_local(address) else address}:{port}"
        for port, addresses in by_port.items()
        for addr, address in addresses.items()
    }


def _wildcard_ports() -> set[int]:
    """The UDP ports on which something listens at every address of this machine."""
    with suppress(psutil.Error, OSError):
        ends = (each.laddr for each in psutil.net_connections("udp"))
        return {end.port for end in ends if end and end.ip in (EVERY_ADDRESS, "::")}
    return set()


def _is_local(address: str) -> bool:
    if (parsed := ipv4(address)) and parsed.is_loopback:
        return True
    return any(each.address == address for card in psutil.net_if_addrs().values() for each in card)
