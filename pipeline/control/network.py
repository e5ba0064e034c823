"""Checks on hosts and ports, made early so that a mistake is refused instead of retried for ever."""

from __future__ import annotations

import errno
import socket
import threading
from concurrent.futures import Future
from ipaddress import ip_address

from pipeline.errors import PipelineError

LOOKUP_TIMEOUT_S = 5.0
"""Half of a command's time-out, so that the refusal still reaches whoever asked."""


def check_host(host: str) -> None:
    """Raise PipelineError unless the host has an IPv4 address. May block for LOOKUP_TIMEOUT_S."""
    found: Future[object] = Future()

    def look_up() -> None:
        try:
            found.set_result(socket.getaddrinfo(host, None, socket.AF_INET, socket.SOCK_DGRAM))
        except (OSError, UnicodeError) as error:
            found.set_exception(error)

    # The resolver has no time-out and cannot be interrupted, so it gets a thread that may be abandoned.
    threading.Thread(target=look_up, daemon=True).start()
    try:
        found.result(LOOKUP_TIMEOUT_S)
    except TimeoutError:
        raise PipelineError(
            f"no answer in {LOOKUP_TIMEOUT_S:g} s when looking up host {host!r}; give its IPv4 address"
        ) from None
    except (OSError, UnicodeError):
        raise PipelineError(f"unknown host {host!r}; check its spelling, or give its IPv4 address") from None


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
    except (OSError, TypeError) as error:  # TypeError: a name that IDNA cannot encode.
        remedies: dict[int | None, str] = {
            errno.EADDRINUSE: f"port {port} is already in use; stop what holds it, or choose another --port",
            errno.EACCES: f"port {port} needs privileges; choose a --port of 1024 or above",
        }
        raise PipelineError(
            remedies.get(getattr(error, "errno", None))
            or f"cannot listen on {bind!r}; give --bind an address of this machine, such as 127.0.0.1"
        ) from None


def is_loopback(bind: str) -> bool:
    return ip_address(bind).is_loopback if is_numeric(bind) else bind == "localhost"


def websocket_url(bind: str, port: int) -> str:
    return f"ws://[{bind}]:{port}" if ":" in bind else f"ws://{bind}:{port}"
