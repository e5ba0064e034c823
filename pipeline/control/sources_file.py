"""`SourcesFile`: StreamHub's flat JSON array of sources and calibration entries."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson
from pydantic import ValidationError

from pipeline.control.admission import check_calibration_count, check_count, labelled, stream_of
from pipeline.control.config_file import ignored_key
from pipeline.protocol.settings import Calibration, HubSettings
from pipeline.protocol.source_settings import SOURCE_SETTINGS, SourceSettings
from pipeline.runtime.files import read_limited, write_durably
from pipeline.runtime.validation import explain
from pipeline.wire.cfg import CfgError, decode_text, naming_file

_SOURCE_FIELDS = {setting.file_key: name for name, setting in SOURCE_SETTINGS.items()}
_CALIBRATION_FIELDS = {name: name for name in Calibration.model_fields}
_EXAMPLE = '{"label": "wave", "addr": "127.0.0.1:44500"}'
_BEFORE_ENTRY = re.compile(r"[ \t\n]*[\[,][ \t\n]*")


@dataclass
class SourcesFile:
    """What a file held, with a warning for each key or entry that was ignored."""

    sources: list[SourceSettings] = field(default_factory=list)
    calibration: list[Calibration] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_sources_file(path: Path, max_sources: int = HubSettings().max_sources) -> SourcesFile | None:
    """None if there is no such file. A malformed one is a PipelineError that gives the line."""
    data = read_limited(path)
    if data is None:
        return None
    found = SourcesFile()
    labels_by_stream: dict[object, str] = {}
    labels: set[str] = set()
    text = decode_text(data)
    with naming_file(path):
        whole = _array(text)
        _check_counts(whole, max_sources, path)
        for line, pairs in _entries(text, len(whole)):
            entry, warnings = _read_entry(pairs, line, len(found.warnings))
            if isinstance(entry, Calibration):
                found.calibration.append(entry)
            elif stream_of(entry) in labels_by_stream:
                earlier = labels_by_stream[stream_of(entry)]
                warnings.append(f"{entry.addr} is listed already, as {earlier!r}, so this entry is ignored")
            elif entry.label in labels:
                raise CfgError(line, f"a source is already labelled {entry.label!r}; change this label")
            else:
                found.sources.append(entry)
                labels_by_stream[stream_of(entry)] = entry.label
                labels.add(entry.label)
            found.warnings += [f"{path}, line {line}: {warning}" for warning in warnings]
    return found


def write_sources_file(
    path: Path, sources: Iterable[SourceSettings], calibration: Iterable[Calibration]
) -> None:
    entries = [
        {name: given[attribute] for name, attribute in _SOURCE_FIELDS.items() if attribute in given}
        for given in (source.model_dump(exclude_defaults=True) for source in sources)
    ]
    entries += [entry.model_dump() for entry in calibration]
    write_durably(path, "[" + ",".join(f"\n  {_flat(entry)}" for entry in entries) + "\n]\n")


def _flat(entry: dict[str, Any]) -> str:
    """StreamHub scans from each { to the next }, so a label must not show either."""
    inside = json.dumps(entry, ensure_ascii=False)[1:-1]
    return "{" + inside.replace("{", "\\u007b").replace("}", "\\u007d") + "}"


def _check_counts(entries: list[object], max_sources: int, path: Path) -> None:
    """Before any entry is validated, which for all that fit in a file would take many seconds."""
    streams, changes = set(), {}
    for entry in entries:
        if not isinstance(entry, dict):
            return
        get = entry.get
        try:
            if "addr" in entry:
                streams.add((entry["addr"], get("multicastGroup"), get("dataPort"), get("interface")))
                if len(streams) > max_sources:
                    check_count(len(streams), max_sources, path)
            else:
                is_change = get("scale", 1) != 1 or get("offset") or get("unit")
                changes[get("source"), get("signal")] = bool(is_change)
        except TypeError:  # It is nested, which is refused with its line.
            return
    check_calibration_count(sum(changes.values()), path)


def _array(text: str) -> list[object]:
    if "\0" in text:
        raise CfgError(1, "this is not UTF-8 text; save it as UTF-8")
    if not text.strip():
        return []
    # orjson is several times faster, but stricter, and says less of a fault.
    with suppress(orjson.JSONDecodeError):
        whole = orjson.loads(text)
        if isinstance(whole, list):
            return whole
    try:
        whole = json.JSONDecoder(parse_int=float).decode(text)
    except json.JSONDecodeError as error:
        raise CfgError(
            error.lineno,
            f"not valid JSON at column {error.colno} ({error.msg}); check the quotes and commas here,"
            " and remove any comment",
        ) from None
    except RecursionError:
        raise CfgError(
            1, f"the file is nested; it must be an array of flat objects like {_EXAMPLE}"
        ) from None
    if not isinstance(whole, list):
        raise CfgError(1, f"the file must be one array, such as [{_EXAMPLE}]")
    return whole


def _entries(text: str, count: int) -> Iterator[tuple[int, object]]:
    """Each element of the array, with the line that it starts on. Objects come as tuples of pairs."""
    decoder = json.JSONDecoder(object_pairs_hook=tuple, parse_int=float)
    line, counted, end = 1, 0, 0
    for _ in range(count):
        gap = _BEFORE_ENTRY.match(text, end)
        assert gap is not None  # The text has been parsed once already.
        start = gap.end()
        line += text.count("\n", counted, start)
        counted = start
        entry, end = decoder.raw_decode(text, start)
        yield line, entry


def _read_entry(
    pairs: object, line: int, earlier_warnings: int
) -> tuple[SourceSettings | Calibration, list[str]]:
    """The entry, and the warnings that it earns."""
    if not isinstance(pairs, tuple):
        raise CfgError(line, f"each entry must be an object, such as {_EXAMPLE}")
    entry = dict(pairs)
    if len(entry) < len(pairs):
        raise CfgError(line, "this entry has the same key twice; remove one")
    if ("addr" in entry) == ("signal" in entry):
        raise CfgError(line, 'an entry needs either "addr", for a source, or "signal", for a calibration')
    fields = _SOURCE_FIELDS if "addr" in entry else _CALIBRATION_FIELDS
    unknown = (name for name in entry if name not in fields)
    warnings = [ignored_key(name, fields, place) for place, name in enumerate(unknown, earlier_warnings)]
    values = {}
    for name, value in entry.items():
        if isinstance(value, tuple | list) or (name in fields and isinstance(value, bool)):
            raise CfgError(line, f"{name[:40]!r} must be text or a number, since entries are flat")
        # JavaScript writes NaN as null, and a default in its place would be a wrong calibration.
        if name in fields and (value is not None or name in ("scale", "offset")):
            if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
                raise CfgError(line, f"{name} is not UTF-8 text; save the file as UTF-8")
            values[fields[name]] = value
    try:
        if "signal" in entry:
            return Calibration.model_validate(values), warnings
        return labelled(SourceSettings.model_validate({"label": "", **values})), warnings
    except ValidationError as error:
        keys = {attribute: name for name, attribute in fields.items()}
        raise CfgError(line, explain(error, keys)) from None
