"""Checks on hosts and ports, made early so that a mistake is refused instead of retried for ever."""

from __future__ import annotations

import asyncio
import errno
import socket
import threading
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from ipaddress import ip_address

from cachetools import LRUCache

from pipeline.errors import FieldError, PipelineError

LOOKUP_TIMEOUT_S = 5.0
"""Half of a command's time-out, so that the refusal still reaches whoever asked."""
MAX_LOOKUPS = 16
REMEMBERED_HOSTS = 4096


def check_host(host: str) -> str:
    """The host's IPv4 address, or else a PipelineError. May block for LOOKUP_TIMEOUT_S."""
    found: Future[str] = Future()

    def look_up() -> None:
        try:
            found.set_result(str(socket.getaddrinfo(host, None, socket.AF_INET, socket.SOCK_DGRAM)[0][4][0]))
        except (OSError, UnicodeError) as error:
            found.set_exception(error)

    # The resolver has no time-out and cannot be interrupted, so it gets a thread that may be abandoned.
    threading.Thread(target=look_up, daemon=True).start()
    try:
        return found.result(LOOKUP_TIMEOUT_S)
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
        """Of each name that has been checked."""

    async def check(self, host: str) -> None:
        if is_numeric(host):
            return
        if host not in self._lookups:
            self._lookups[host] = asyncio.get_running_loop().run_in_executor(self._threads, check_host, host)
            self._lookups[host].add_done_callback(lambda _: self._lookups.pop(host))
        self.addresses[host] = await self._lookups[host]

    async def check_all(self, needed: Iterable[str], others: Iterable[str]) -> None:
        """The others are looked up too, but may be unknown."""
        hosts = dict.fromkeys(others, False) | dict.fromkeys(needed, True)
        outcomes = await asyncio.gather(*map(self.check, hosts), return_exceptions=True)
        for is_needed, outcome in zip(hosts.values(), outcomes, strict=True):
            if outcome and (is_needed or not isinstance(outcome, PipelineError)):
                raise outcome

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


def is_numeric(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def check_can_listen(bind: str, port: int) -> None:
    try:
        with socket.socket(socket.AF_INET6 if ":" in bind else socket.AF_INET) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((bind, port))
    except (OSError, TypeError, UnicodeError) as error:  # The last two: a name that IDNA cannot encode.
        remedies: dict[int | None, str] = {
            errno.EADDRINUSE: f"port {port} is already in use; stop what holds it, or change WSPort (--port)",
            errno.EACCES: f"port {port} needs privileges; choose a WSPort (--port) of 1024 or above",
        }
        raise PipelineError(
            remedies.get(getattr(error, "errno", None))
            or f"cannot listen on {bind!r}; give Bind (--bind) an address of this machine, such as 127.0.0.1"
        ) from None


def is_loopback(bind: str) -> bool:
    return ip_address(bind).is_loopback if is_numeric(bind) else bind == "localhost"


def page_url(bind: str, port: int, *, tls: bool) -> str:
    """A browser cannot open the address that stands for all of a machine's, so that gets its name."""
    is_everywhere = not bind or (is_numeric(bind) and ip_address(bind).is_unspecified)
    return f"http{websocket_url(socket.gethostname() if is_everywhere else bind, port, tls=tls)[2:]}/"


def websocket_url(bind: str, port: int, *, tls: bool) -> str:
    host = f"[{bind}]" if ":" in bind else bind
    return f"{'wss' if tls else 'ws'}://{host}:{port}"
