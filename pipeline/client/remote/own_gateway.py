"""How a client on the hub's own machine reaches its gateway, for what only the gateway knows."""

from __future__ import annotations

import ssl

from pipeline.client.remote.dial import Address
from pipeline.protocol.settings import HubSettings

TIMEOUT_S = 3.0
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def own_gateway(settings: HubSettings) -> Address:
    """To watch only: no token is sent."""
    host, tls = _LOOPBACK.get(settings.bind, settings.bind), None
    if settings.tls_certificate:
        # The certificate names the host as others know it, and this connection never leaves the machine.
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    place = f"[{host}]" if ":" in host else host
    return Address(f"{'wss' if tls else 'ws'}://{place}:{settings.port}", "", tls, TIMEOUT_S)
