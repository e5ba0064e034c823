"""Where a gateway listens: checks of its port and TLS files before a start, its URLs, and who can use it."""

from __future__ import annotations

import errno
import socket
import ssl
from ipaddress import ip_address
from pathlib import Path

from pipeline.control.hosts import is_numeric
from pipeline.errors import PipelineError
from pipeline.protocol.settings import HubSettings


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


def check_tls(settings: HubSettings) -> None:
    """Load the files as the gateway will, so that a mistake stops the start and not each restart."""
    if not settings.tls_certificate:
        if settings.tls_key:
            raise PipelineError("TlsKey is set without TlsCertificate; set both, or neither")
        return
    for name, path in (("TlsCertificate", settings.tls_certificate), ("TlsKey", settings.tls_key)):
        try:
            Path(path).open("rb").close()
        except OSError as error:
            raise PipelineError(
                f"cannot read {name} {path} ({error.strerror}); check its name and permissions"
            ) from None

    def refuse_passphrase() -> str:
        raise PipelineError(f"TlsKey {settings.tls_key} has a passphrase; remove it with `openssl pkey`")

    try:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(settings.tls_certificate, settings.tls_key, refuse_passphrase)
    except ssl.SSLError:
        raise PipelineError(
            f"TlsCertificate {settings.tls_certificate} and TlsKey {settings.tls_key} are not a certificate"
            " and its key; give both in PEM form"
        ) from None


def page_url(bind: str, port: int, *, tls: bool) -> str:
    """A browser cannot open the address that stands for all of a machine's, so that gets its name."""
    is_everywhere = not bind or (is_numeric(bind) and ip_address(bind).is_unspecified)
    return f"http{websocket_url(socket.gethostname() if is_everywhere else bind, port, tls=tls)[2:]}/"


def websocket_url(bind: str, port: int, *, tls: bool) -> str:
    host = f"[{bind}]" if ":" in bind else bind
    return f"{'wss' if tls else 'ws'}://{host}:{port}"


def access_lines(settings: HubSettings, bind: str) -> list[str]:
    """What a gateway's start-up message says about who can use it."""
    lines = _hub_lines(settings, bind)
    if settings.debug_control:
        lines.append(
            f"Forcing, pausing, breaking and stepping a plant take the token in {settings.debug_token_file}."
        )
    return lines


def _hub_lines(settings: HubSettings, bind: str) -> list[str]:
    token = f"the token in {settings.token_file}" if settings.token_file else "the Token that was set"
    if bind == "localhost" or (is_numeric(bind) and ip_address(bind).is_loopback):
        return [
            "Only this machine can connect. To serve other hosts as StreamHub does, give Hub a Bind and a"
            ' TrustedNetworks line, such as Bind = "0.0.0.0" and TrustedNetworks = "192.168.1.0/24"'
            " (or use --bind and --trust).",
            f"Its other users can watch. To change the hub they must be in its Group, or have {token}.",
        ]
    if settings.trusted_networks:
        others = f"Clients in {', '.join(settings.trusted_networks)} (TrustedNetworks) need none."
    else:
        others = "StreamHub's clients cannot send one, so give their network in TrustedNetworks (--trust)."
    return [f"Other hosts can watch. Changing the hub from one takes {token}.", others]
