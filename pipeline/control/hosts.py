"""The hosts of sources: whether each exists, and which addresses, however spelt, lead to one producer.

A host is looked up before its source is added, so that a mistake is refused instead of retried for ever.
"""

from __future__ import annotations

import asyncio
import socket
from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
from cachetools import LRUCache

from pipeline.errors import FieldError, PipelineError
from pipeline.protocol.source_settings import EVERY_ADDRESS, LOOPBACK, SourceSettings, ipv4
from pipeline.runtime.threads import start_apart
from pipeline.runtime.users import parse_ip

LOOKUP_TIMEOUT_S = 5.0
"""Half of a command's time-out, so that the refusal still reaches whoever asked."""
MAX_LOOKUPS = 16
REMEMBERED_HOSTS = 4096


def is_numeric(host: str) -> bool:
    return parse_ip(host) is not None


def check_host(host: str) -> str:
    """The host's IPv4 address, or else a PipelineError. May block for LOOKUP_TIMEOUT_S."""
    # The resolver has no time-out and cannot be interrupted, so it gets a thread that may be abandoned.
    lookup = start_apart(lambda: socket.getaddrinfo(host, None, socket.AF_INET, socket.SOCK_DGRAM))
    try:
        return str(lookup.result(LOOKUP_TIMEOUT_S)[0][4][0])
    except TimeoutError:
        raise FieldError(
            "addr",
            f"no answer in {LOOKUP_TIMEOUT_S:g} s when looking up host {host!r}; give its IPv4 address",
        ) from None
    except (OSError, UnicodeError):
        raise FieldError(
            "addr", f"unknown host {host!r}; check its spelling, or give its IPv4 address"
        ) from None


class HostChecker:
    """`check_host` for an event loop. Retries of a slow request share its look-up."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(MAX_LOOKUPS)
        self._lookups: dict[str, asyncio.Future[str]] = {}
        self.addresses = LRUCache[str, str](REMEMBERED_HOSTS)
        """The address of each host name that has been checked."""

    async def check(self, host: str) -> None:
        if is_numeric(host):
            return
        if host not in self._lookups:
            self._lookups[host] = asyncio.get_running_loop().run_in_executor(self._threads, check_host, host)
            self._lookups[host].add_done_callback(lambda _: self._lookups.pop(host))
        self.addresses[host] = await self._lookups[host]

    async def check_all(self, needed: Iterable[str], others: Iterable[str]) -> None:
        """Raise if a needed host is unknown. The others are looked up too, but may be unknown."""
        hosts = dict.fromkeys(others, False) | dict.fromkeys(needed, True)
        outcomes = await asyncio.gather(*map(self.check, hosts), return_exceptions=True)
        for is_needed, outcome in zip(hosts.values(), outcomes, strict=True):
            if outcome and (is_needed or not isinstance(outcome, PipelineError)):
                raise outcome

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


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
    parsed = ipv4(address)
    if parsed and parsed.is_loopback:
        return True
    return any(each.address == address for card in psutil.net_if_addrs().values() for each in card)
