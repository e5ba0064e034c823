"""Opens a WebSocket to a hub, or says in one line why it cannot."""

from __future__ import annotations

import logging
import re
import socket
import ssl
from contextlib import suppress
from dataclasses import dataclass, field

import orjson
from websockets.exceptions import InvalidStatus, InvalidURI, WebSocketException
from websockets.sync.client import ClientConnection, connect
from websockets.uri import parse_uri

from pipeline.errors import HubUnavailableError, PipelineError
from pipeline.protocol.settings import TOKEN_PATTERN
from pipeline.runtime.sockets import connect_from_own_port
from pipeline.runtime.users import is_loopback
from pipeline.text import printable

OPEN_TIMEOUT_S = 10.0
CLOSE_TIMEOUT_S = 1.0
MAX_MESSAGE_BYTES = 2**30

_quiet_log = logging.getLogger(__name__)
# The library's debugging lines hold the token, and each of its errors reaches the caller anyway.
_quiet_log.setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class Address:
    url: str = field(repr=False)
    token: str = field(repr=False)
    tls: ssl.SSLContext | None
    timeout_s: float
    """How long the hub may leave a request unanswered."""

    def __post_init__(self) -> None:
        try:
            is_secure = parse_uri(self.url).secure
        except (InvalidURI, ValueError):
            raise PipelineError(f"{self} is not a hub's address, such as ws://127.0.0.1:8090") from None
        if self.tls and not is_secure:
            raise PipelineError(f"{self} would not use TLS; write wss://")
        if not re.fullmatch(TOKEN_PATTERN, self.token):
            raise PipelineError("a token has up to 512 ASCII letters, digits and punctuation marks")
        if not self.timeout_s > 0:
            raise PipelineError(f"the time-out must be above 0 s, not {self.timeout_s}")

    def __str__(self) -> str:
        """Without the parts that may hold a secret."""
        return printable(re.sub(r"//[^/]*@", "//", self.url.partition("?")[0]))


def _local_socket(url: str, timeout_s: float) -> socket.socket | None:
    """For a hub on this machine, whose own port and whose producers' ports must stay free.

    The library connects to any other, since only then does it follow a proxy's redirection.
    """
    uri = parse_uri(url)
    if uri.host != "localhost" and not is_loopback(uri.host):
        return None
    connection = connect_from_own_port(uri.host, uri.port, timeout_s, [uri.port])
    connection.settimeout(None)
    return connection


def dial(address: Address) -> ClientConnection:
    timeout_s = min(address.timeout_s, OPEN_TIMEOUT_S)
    try:
        return connect(
            address.url,
            sock=_local_socket(address.url, timeout_s),
            ssl=address.tls,
            additional_headers={"Authorization": f"Bearer {address.token}"} if address.token else None,
            compression=None,
            proxy=None,  # A site's web proxy does not lead to its plant network.
            open_timeout=timeout_s,
            ping_interval=address.timeout_s / 2,
            ping_timeout=address.timeout_s,
            close_timeout=CLOSE_TIMEOUT_S,
            max_size=MAX_MESSAGE_BYTES,
            logger=_quiet_log,
            legacy=True,
        )
    except InvalidStatus as error:
        reason = f"HTTP {error.response.status_code}"
        with suppress(ValueError, LookupError, TypeError):
            reason = str(orjson.loads(bytes(error.response.body))["message"])
        kind = HubUnavailableError if error.response.status_code >= 500 else PipelineError
        raise kind(f"{address} refused the connection: {printable(reason)}") from None
    except ssl.SSLCertVerificationError as error:
        raise PipelineError(
            f"the certificate of {address} is not trusted ({error.verify_message}); name it, or its"
            " authority's, in SSL_CERT_FILE"
        ) from None
    except (ssl.SSLError, WebSocketException, ConnectionResetError):
        raise HubUnavailableError(
            f"{address} did not answer as a hub; check the port, and use wss:// if and only if it has TLS"
        ) from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise HubUnavailableError(
            f"no hub at {address} ({cause}); check that it is running, and that its Bind serves this host"
        ) from None
