"""The way into a hub for scripts."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from pipeline.client.hub import Hub

if TYPE_CHECKING:
    import ssl

TOKEN_VARIABLE = "STREAMHUB_TOKEN"
REMOTE_TIMEOUT_S = 30.0
"""Well over the 10 s for which a gateway may itself be waiting for a process to come back."""


def connect(
    where: str | os.PathLike[str] | None = None,
    *,
    token: str | None = None,
    tls: ssl.SSLContext | None = None,
    timeout_s: float = REMOTE_TIMEOUT_S,
) -> Hub:
    """Attach to the hub at a `ws://` or `wss://` address, to the one in a run directory, or to the default.

    The options are for an address. `token`, by default $STREAMHUB_TOKEN, gives the right to change the
    hub. `tls` says which certificates to trust. `timeout_s` is how long it may take to answer.
    """
    # Each kind is imported only if it is used. The local one loads numba, and the remote ones need not.
    if not (isinstance(where, str) and re.match(r"[A-Za-z]+://", where)):
        from pipeline.client.local import LocalHub

        return LocalHub(where)

    from pipeline.client.remote.connection import Address
    from pipeline.client.remote.hub import PlainProtocolError, RemoteHub

    shown = os.environ.get(TOKEN_VARIABLE, "") if token is None else token
    address = Address(where, shown.strip(), tls, timeout_s)
    try:
        return RemoteHub(address)
    except PlainProtocolError:
        from pipeline.client.remote.plain import PlainHub
    return PlainHub(address)
