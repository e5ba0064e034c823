"""Reads a configuration file's `Hub` node into settings."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from pipeline.control.admission import check_count
from pipeline.control.config_keys import HUB_KEYS, KIND_KEYS, SOURCE_KEYS, Key, ignored_key
from pipeline.errors import PipelineError
from pipeline.protocol.marte_sources import one_source
from pipeline.protocol.settings import HubSettings
from pipeline.protocol.source_settings import SourceSettings
from pipeline.runtime.files import absolute, read_limited
from pipeline.runtime.validation import Model, explain
from pipeline.wire.cfg import CfgError, Leaf, Node, parse

if TYPE_CHECKING:
    from pipeline.wire.cfg_outline import Outline

_SOURCE_ID = re.compile(r"[^\s:,\x00-\x1f\x7f-\x9f\udc80-\udcff]{1,60}")
"""`:` and `,` have meanings in keys, and a binary frame gives an id 255 bytes."""
_FIRST_WORD = re.compile(r'^[\s,{]*(?:\([^)|]*\))?[\s,{"]*([^\s,"{}]+)')
"""Of a value, after any type in parentheses."""
_BOUNDS = {"ge": "at least", "le": "at most"}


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
    if (data := read_limited(path)) is None:
        raise PipelineError(f"there is no configuration file {path}; check its name")
    reader = _Reader(path, max_sources)
    try:
        reader.read(parse(data, reader.check_outline))
    except CfgError as error:
        raise PipelineError(f"{path}, {error}") from None
    return reader.found


class _Reader:
    def __init__(self, path: Path, max_sources: int | None) -> None:
        self._path, self._max_sources = path, max_sources
        self._labels: set[str] = set()
        self.found = ConfigFile()

    def check_outline(self, outline: Outline) -> None:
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
        if (hub := root.get("Hub")) is None:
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
            elif key := HUB_KEYS.get(entry.name):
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
        strangers = []
        for entry in node:
            if key := SOURCE_KEYS.get(entry.name):
                values[key.field] = _checked(entry, key, SourceSettings, label="", addr="127.0.0.1")
            elif entry.name in KIND_KEYS:
                values[KIND_KEYS[entry.name]] = _leaf(entry).text()
            elif entry.name not in ("Port", "Class"):
                known = [*SOURCE_KEYS, *KIND_KEYS, "Port"]
                strangers.append(ignored_key(entry.name, known, len(self.found.warnings)))
                self._warn(entry, strangers[-1])
        if "marte_cfg" in values:
            values = {"addr": "", **values, "marte_cfg": absolute(values["marte_cfg"])}
        elif "addr" not in values:
            hint = f" ({strangers[0]})" if strangers else ""
            raise CfgError(node.line, f"source {node.name} has no Addr{hint}; give the producer's host")
        if (port := node.get("Port")) is not None:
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
