"""The `Hub` node of a MARTe2 configuration file: its keys, and reading it into settings.

A new setting of the hub needs one line in `HUB_KEYS`. A source's keys come from `SourceSettings`.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import ValidationError

from pipeline.control.admission import check_count
from pipeline.errors import PipelineError
from pipeline.protocol.marte_sources import one_source
from pipeline.protocol.settings import MIB, HubSettings
from pipeline.protocol.source_settings import SOURCE_SETTINGS, SourceSettings, UdpsUnicastKind
from pipeline.runtime.files import absolute, read_limited
from pipeline.runtime.validation import Model, explain
from pipeline.wire.cfg import CfgError, Leaf, Node, naming_file, parse

KIB = 1024
MAX_WARNINGS = 20
"""They are published with every state, and a file of nothing but wrong keys would earn thousands."""
_SOURCE_ID = re.compile(r"[^\s:,\x00-\x1f\x7f-\x9f\udc80-\udcff]{1,60}")
"""`:` and `,` have meanings in keys, and a binary frame gives an id 255 bytes."""
_FIRST_WORD = re.compile(r'^[\s,{]*(?:\([^)|]*\))?[\s,{"]*([^\s,"{}]+)')
"""Of a value, after any type in parentheses."""
_BOUNDS = {"ge": "at least", "le": "at most"}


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


if TYPE_CHECKING:
    from pipeline.wire.cfg_outline import Outline


@dataclass
class ConfigFile:
    settings: dict[str, Any] = field(default_factory=dict)
    """The fields of HubSettings that the file gives, but for its sources."""
    sources: dict[str, SourceSettings] = field(default_factory=dict)
    """By node name, which is the source's id."""
    warnings: list[str] = field(default_factory=list)


def read_config_file(path: Path, max_sources: int | None = None) -> ConfigFile:
    """Touches no network, and no file but this one and the applications' that it names.

    `max_sources` overrides the file's own MaxSources.
    """
    data = read_limited(path)
    if data is None:
        raise PipelineError(f"there is no configuration file {path}; check its name")
    reader = _Reader(path, max_sources)
    with naming_file(path):
        reader.read(parse(data, reader.check_outline))
    return reader.found


class _Reader:
    """Fills `found` from a parsed file. A fault is a CfgError with its line, and an unknown key a warning."""

    def __init__(self, path: Path, max_sources: int | None) -> None:
        self._path, self._max_sources = path, max_sources
        self._labels: set[str] = set()
        self.found = ConfigFile()

    def check_outline(self, outline: Outline) -> None:
        """Refuse too many sources from the outline of a large file, before all of it is parsed."""
        texts = outline.value_texts(["Hub", "MaxSources"])
        if texts is None:
            return
        try:
            # The first word is the value, and the next entry's name follows it.
            leaves = [Leaf("MaxSources", 1, _FIRST_WORD.findall(text.decode())[0]) for text in texts]
            max_sources = self._limit(leaves)
        except (CfgError, IndexError, UnicodeDecodeError):
            return  # The parser says what is wrong with it, and where.
        check_count(outline.count_nodes(["Hub", "Sources"]), max_sources, self._path)

    def _limit(self, entries: Sequence[Node | Leaf]) -> int:
        given = [_checked(entry, HUB_KEYS["MaxSources"], HubSettings) for entry in entries]
        return self._max_sources or int(given[-1] if given else HubSettings().max_sources)

    def read(self, root: Node) -> None:
        hub = root.get("Hub")
        if hub is None:
            first = next(iter(root))
            raise CfgError(
                first.line,
                f"the file starts with {first.name[:40]!r} and has no Hub; put settings in Hub = {{ }}",
            )
        for entry in root:
            # Anything else at the top may be a MARTe2 application that shares the file.
            if entry.name in (*HUB_KEYS, "Sources"):
                self._warn(entry, f"{entry.name} is ignored here; move it inside Hub = {{ }}")
        for entry in _node(hub):
            if entry.name == "Sources":
                max_sources = self._limit([each for each in _node(hub) if each.name == "MaxSources"])
                count = sum(isinstance(each, Node) for each in _node(entry))
                check_count(count, max_sources, self._path)
                for source in _node(entry):
                    self._source(_node(source))
            elif entry.name in HUB_KEYS:
                key = HUB_KEYS[entry.name]
                self.found.settings[key.field] = _checked(entry, key, HubSettings)
            elif entry.name != "Class":
                self._warn(entry, ignored_key(entry.name, [*HUB_KEYS, "Sources"], len(self.found.warnings)))

    def _source(self, node: Node) -> None:
        if not _SOURCE_ID.fullmatch(node.name) or node.name in self.found.sources:
            raise CfgError(
                node.line,
                f"{node.name[:40]!r} cannot be a source's id; use a new name of up to 60 characters,"
                " with no space, colon or comma",
            )
        values: dict[str, Any] = {}
        unknown_keys = []
        for entry in node:
            if entry.name in SOURCE_KEYS:
                key = SOURCE_KEYS[entry.name]
                values[key.field] = _checked(entry, key, SourceSettings, label="", addr="127.0.0.1")
            elif entry.name in KIND_KEYS:
                values[KIND_KEYS[entry.name]] = _leaf(entry).text()
            elif entry.name not in ("Port", "Class"):
                known = [*SOURCE_KEYS, *KIND_KEYS, "Port"]
                unknown_keys.append(ignored_key(entry.name, known, len(self.found.warnings)))
                self._warn(entry, unknown_keys[-1])
        if "marte_cfg" in values:
            values = {"addr": "", **values, "marte_cfg": absolute(values["marte_cfg"])}
        elif "addr" not in values:
            hint = f" ({unknown_keys[0]})" if unknown_keys else ""
            raise CfgError(node.line, f"source {node.name} has no Addr{hint}; give the producer's host")
        port = node.get("Port")
        if port is not None:
            if ":" in values["addr"]:
                raise CfgError(port.line, f"the Addr of {node.name} has a port already; remove one of them")
            values["addr"] = f"{values['addr'].strip()}:{_checked(port, HUB_KEYS['WSPort'], HubSettings):.0f}"
        if not values.get("label", "").strip():
            values["label"] = node.name
        if values["label"] in self._labels:
            raise CfgError(node.line, f"a source is already labelled {values['label']!r}; change this Label")
        self._labels.add(values["label"])
        try:
            self.found.sources[node.name] = one_source(values.pop("addr"), values.pop("label"), values, ())
        except PipelineError as error:
            raise CfgError(node.line, str(error)) from None

    def _warn(self, entry: Node | Leaf, warning: str) -> None:
        self.found.warnings.append(f"{self._path}, line {entry.line}: {warning}")


def _node(entry: Node | Leaf) -> Node:
    if isinstance(entry, Leaf):
        raise CfgError(entry.line, f"{entry.name[:40]!r} must be a node here, as in NAME = {{ KEY = VALUE }}")
    return entry


def _leaf(entry: Node | Leaf) -> Leaf:
    if isinstance(entry, Node):
        raise CfgError(entry.line, f"{entry.name} takes a value, not a node")
    return entry


def _checked(entry: Node | Leaf, key: Key, model: type[Model], **required: str) -> Any:
    """The entry's value, tried on the model by itself so that a refusal has its line."""
    value = _value(_leaf(entry), key)
    try:
        model.model_validate({**required, key.field: value})
    except ValidationError as error:
        limits = error.errors()[0].get("ctx", {})
        for bound, words in _BOUNDS.items():
            if bound in limits:
                reason = f"{entry.name} must be {words} {limits[bound] / key.unit_bytes:.15g}"
                raise CfgError(entry.line, reason) from None
        raise CfgError(entry.line, explain(error, {key.field: entry.name})) from None
    return value


def _value(leaf: Leaf, key: Key) -> object:
    if key.kind == "text":
        return leaf.text()
    if key.kind == "list":
        return tuple(" ".join(leaf.texts()).replace(",", " ").split())
    number = leaf.number() * key.unit_bytes
    return round(number) if key.unit_bytes > 1 and math.isfinite(number) else number
