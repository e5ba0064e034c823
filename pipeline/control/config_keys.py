"""The keys of a configuration file's `Hub` node, and the settings that they fill."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Literal, NamedTuple

from pipeline.protocol.settings import MIB

KIB = 1024
MAX_WARNINGS = 20
"""They are published with every state, and a file of nothing but wrong keys would earn thousands."""


class Key(NamedTuple):
    field: str
    kind: Literal["text", "number", "list"]
    unit_bytes: int = 1
    """For a size, what one of the key's units is worth."""


HUB_KEYS = {
    # StreamHub's own
    "WSPort": Key("port", "number"),
    "MaxPoints": Key("max_points", "number"),
    "PushRate": Key("push_rate_hz", "number"),
    "MaxPushPoints": Key("max_push_points", "number"),
    "StatsRate": Key("stats_rate_hz", "number"),
    "RingTemporal": Key("ring_temporal_samples", "number"),
    "RingScalar": Key("ring_scalar_samples", "number"),
    "RingMaxMB": Key("ring_max_bytes", "number", MIB),
    "SourcesFile": Key("sources_file", "text"),
    "AllowedOrigins": Key("allowed_origins", "list"),
    # Access
    "Bind": Key("bind", "text"),
    "TrustedNetworks": Key("trusted_networks", "list"),
    "Token": Key("token", "text"),
    "TlsCertificate": Key("tls_certificate", "text"),
    "TlsKey": Key("tls_key", "text"),
    "Group": Key("group", "text"),
    "DebugServices": Key("debug_services", "list"),
    "DebugControl": Key("debug_control", "number"),
    # Disk
    "HistoryMB": Key("history_bytes", "number", MIB),
    "HistoryAge": Key("history_age_s", "number"),
    "ShotsMB": Key("shots_bytes", "number", MIB),
    # Memory and limits
    "MemoryMB": Key("memory_bytes", "number", MIB),
    "Window": Key("window_s", "number"),
    "SocketBufferKB": Key("socket_buffer_bytes", "number", KIB),
    "MaxSources": Key("max_sources", "number"),
    "MaxSignals": Key("max_signals", "number"),
    "MaxUpdateMB": Key("max_update_bytes", "number", MIB),
    "MaxUnfinishedMB": Key("max_unfinished_bytes", "number", MIB),
    "MaxClients": Key("max_clients", "number"),
    "MaxCommandKB": Key("max_command_bytes", "number", KIB),
    "MaxQueuedMB": Key("max_queued_bytes", "number", MIB),
    "MaxZoomPoints": Key("max_zoom_points", "number"),
}

SOURCE_KEYS = {
    "Label": Key("label", "text"),
    "Addr": Key("addr", "text"),
    "MulticastGroup": Key("multicast_group", "text"),
    "DataPort": Key("data_port", "number"),
    "Interface": Key("interface", "text"),
    "Silence": Key("silence_s", "number"),
    "Clock": Key("clock", "text"),
    "TimeModes": Key("time_modes", "text"),
    "Cores": Key("cores", "list"),
}
"""And `Port`, which becomes part of `addr`."""

STOCK_KEYS = {
    "MarteCfg": "marte_cfg",
    "Sender": "sender",
    "TimeSignal": "time_signal",
    "CounterSignal": "counter_signal",
    "TimeUnit": "time_unit",
}
"""Further keys of a source that listens to a stock UDPSender. All are text."""

HUB_NAMES = {key.field: name for name, key in HUB_KEYS.items()}


def ignored_key(name: str, known: Iterable[str], earlier_warnings: int) -> str:
    """What to say of a key that is not one of `known`."""
    if earlier_warnings >= MAX_WARNINGS:  # It will only be counted, and a search for each could take minutes.
        return f"unknown key {name[:40]!r} is ignored"
    by_folded = {candidate.casefold(): candidate for candidate in known}
    (nearest,) = get_close_matches(name[:40].casefold(), by_folded, n=1, cutoff=0)
    return f"unknown key {name[:40]!r} is ignored; the nearest is {by_folded[nearest]}"
