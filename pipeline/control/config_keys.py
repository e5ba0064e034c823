"""The keys of a configuration file's `Hub` node, and the settings that they fill."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Literal, NamedTuple

from pipeline.protocol.settings import MIB
from pipeline.protocol.source_settings import SOURCE_SETTINGS, SourceSettings, UdpsUnicastKind

KIB = 1024
MAX_WARNINGS = 20
"""They are published with every state, and a file of nothing but wrong keys would earn thousands."""


class Key(NamedTuple):
    """The field that a key fills, and how its value is read."""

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


def _source_keys(*, for_any_source: bool) -> dict[str, Key]:
    keys = {}
    for name, setting in SOURCE_SETTINGS.items():
        is_for_any = setting.scope is None or UdpsUnicastKind in setting.scope.kinds
        if setting.cfg_key and is_for_any == for_any_source:
            is_number = SourceSettings.model_fields[name].annotation in (int, float)
            keys[setting.cfg_key] = Key(
                name, "list" if setting.is_list else "number" if is_number else "text"
            )
    return keys


SOURCE_KEYS = _source_keys(for_any_source=True)
"""Those whose value can be checked by itself. There is also `Port`, which becomes part of `addr`."""

KIND_KEYS = {"MarteCfg": "marte_cfg", "Sender": "sender"} | {
    name: key.field for name, key in _source_keys(for_any_source=False).items()
}
"""Those of one kind of source. They are read as text, and checked together with the rest of the source."""

HUB_NAMES = {key.field: name for name, key in HUB_KEYS.items()}


def ignored_key(name: str, known: Iterable[str], earlier_warnings: int) -> str:
    """What to say of a key that is not one of `known`."""
    if earlier_warnings >= MAX_WARNINGS:  # It will only be counted, and a search for each could take minutes.
        return f"unknown key {name[:40]!r} is ignored"
    by_folded = {candidate.casefold(): candidate for candidate in known}
    (nearest,) = get_close_matches(name[:40].casefold(), by_folded, n=1, cutoff=0)
    return f"unknown key {name[:40]!r} is ignored; the nearest is {by_folded[nearest]}"
