"""Who may connect, and who may change the hub. It touches no socket."""

from __future__ import annotations

import hmac
import socket
from dataclasses import dataclass
from ipaddress import ip_network
from typing import NamedTuple
from urllib.parse import urlsplit

from websockets.datastructures import Headers

from pipeline.gateway.counters import Count, RefusalError
from pipeline.protocol.settings import HubSettings
from pipeline.runtime.users import LocalUser, is_loopback, parse_ip
from pipeline.text import printable

_DEFAULT_PORTS = {"http": 80, "https": 443}
_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Real-IP")


@dataclass(frozen=True)
class Permit:
    """What one admitted request or WebSocket client may do."""

    watch_only_because: str = ""
    """Empty for a client that may change the hub."""
    origin: str = ""
    """The accepted origin of the page that asks, if a page does."""
    who: str = ""
    """For the log: the client's address, and what else is known of it."""


class _Site(NamedTuple):
    scheme: str
    host: str
    port: int | None


def _site(text: str) -> _Site | None:
    try:
        parts = urlsplit(text)
        port = parts.port or _DEFAULT_PORTS.get(parts.scheme)
    except ValueError:
        return None
    if not parts.hostname or parts.username is not None or parts.path.strip("/"):
        return None
    return _Site(parts.scheme, parts.hostname, port)


def _describe(peer: str, user: LocalUser | None, headers: Headers, has_token: bool) -> str:
    details = [f"user {user.name}"] if user else []
    # A client can write these itself, so they are quoted and never replace its address.
    details += [f"{name} {value[:100]!r}" for name in _PROXY_HEADERS for value in headers.get_all(name)[-1:]]
    if has_token:
        details.append("with the token")
    return f"{peer} ({', '.join(details)})" if details else peer


class Access:
    """Gives each request its rights, by its headers, its address and, on loopback, its user."""

    def __init__(self, settings: HubSettings, bind: str) -> None:
        self._token = settings.token.encode()
        self._networks = [ip_network(text, strict=False) for text in settings.trusted_networks]
        self._origins = {site for site in map(_site, settings.allowed_origins) if site}
        self._names = {"localhost", bind.lower(), socket.gethostname().lower()}
        self._names |= {site.host for site in self._origins}

    def admit(
        self, peer: str, headers: Headers, query_token: str = "", user: LocalUser | None = None
    ) -> Permit:
        """Raises RefusalError for a request that may not even watch. `user` owns the client's socket."""
        # Repeated headers, joined, match nothing.
        host, origin = (" ".join(headers.get_all(name)) for name in ("Host", "Origin"))
        address, is_local = parse_ip(peer), is_loopback(peer)
        own_name = self._is_own_name(host)
        if is_local and not own_name:
            raise RefusalError(
                Count.FOREIGN_HOSTS,
                f"Host {host[:100]!r} is not a name of this gateway; use its address, or add the name"
                " to AllowedOrigins",
            )
        if "Origin" in headers and not self._accepts_origin(origin, host):
            raise RefusalError(
                Count.FOREIGN_ORIGINS,
                f"pages from {origin[:100]!r} may not connect; add that to AllowedOrigins",
            )
        trusted = address is not None and any(address in network for network in self._networks)
        # Any site can point its own name at this machine, and so borrow the address of a trusted browser.
        may_be_rebound = bool(origin) and not own_name and _site(origin) not in self._origins
        # A proxy would lend its own address to anyone, and the address that it reports can be forged.
        is_relayed = any(name in headers for name in _PROXY_HEADERS)
        by_user = is_local and user is not None and user.may_change
        needs_token = is_relayed or not (by_user or (trusted and not may_be_rebound))
        has_token = needs_token and self._shows_token(headers, query_token)
        if has_token or not needs_token:
            reason = ""
        elif is_relayed:
            reason = "it needs the token when it comes through a proxy"
        elif trusted:
            reason = f"it needs the token, or {origin[:100]!r} in AllowedOrigins"
        elif is_local and user:
            reason = f"it needs the token, or the user {user.name} in the hub's Group"
        else:
            reason = f"it needs the token, or {peer} in TrustedNetworks"
        return Permit(reason, origin, _describe(peer, user, headers, has_token))

    def _is_own_name(self, host: str) -> bool:
        if not host:  # No browser leaves it out.
            return True
        site = _site(f"http://{host}")
        return site is not None and (site.host in self._names or parse_ip(site.host) is not None)

    def _accepts_origin(self, origin: str, host: str) -> bool:
        site = _site(origin)
        return site is not None and (site in self._origins or site == _site(f"{site.scheme}://{host}"))

    def _shows_token(self, headers: Headers, query_token: str) -> bool:
        scheme, _, credentials = " ".join(headers.get_all("Authorization")).partition(" ")
        # Header bytes arrive as Latin-1 or as surrogates, and this gives them back either way.
        bearer = (
            credentials.strip().encode("latin-1", "surrogateescape") if scheme.lower() == "bearer" else b""
        )
        shown = bearer or query_token.encode()
        if shown and not hmac.compare_digest(shown, self._token):
            raise RefusalError(Count.WRONG_TOKENS, "the token is wrong; leave it out to watch only")
        return bool(shown)


def without_paths(text: str, *folders: str) -> str:
    """The text with each path in one of these folders made relative to it."""
    spellings = {spell(folder.rstrip("/")) for folder in folders for spell in (str, printable)}
    for folder in sorted(filter(None, spellings), key=len, reverse=True):
        text = text.replace(f"{folder}/", "").replace(folder, "its folder")
    return text


def as_told(text: str, permit: Permit, data_dir: str) -> str:
    """The text as this client may read it: one that may only watch is not told where the data is kept."""
    return without_paths(text, data_dir) if permit.watch_only_because else text
