"""What a gateway's start-up message says about who can use it."""

from __future__ import annotations

from pipeline.control.network import is_loopback
from pipeline.protocol.settings import HubSettings


def access_lines(settings: HubSettings, bind: str) -> list[str]:
    plant = f"Forcing, pausing, breaking and stepping a plant take the token in {settings.debug_token_file}."
    return _hub_lines(settings, bind) + [plant] * settings.debug_control


def _hub_lines(settings: HubSettings, bind: str) -> list[str]:
    token = f"the token in {settings.token_file}" if settings.token_file else "the Token that was set"
    if is_loopback(bind):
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
