"""Where everything is in an archive: the names of its folders and segments, and its JSON files.

The models here are the stored format, so a field may be added but never renamed or changed. Each JSON file
carries a checksum, and is replaced whole or not at all.
"""

from __future__ import annotations

import hashlib
import json
import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError
from xxhash import xxh3_64_hexdigest

from pipeline.errors import PipelineError
from pipeline.protocol.settings import Calibration, SignalLayout
from pipeline.runtime.files import read_limited, write_durably
from pipeline.runtime.validation import explain
from pipeline.text import printable

SAMPLES = -1
"""The level of the raw samples. The summaries are levels 0 (the finest) to 3."""
LEVELS = range(SAMPLES, 4)
"""Fixed by the format. The store has as many, but asking it would load numba into an idle recorder."""
MAX_NAME_BYTES, SHORTENED_NAME_BYTES = 255, 96
_KINDS = {level: "samples" if level == SAMPLES else f"summary{level}" for level in LEVELS}
_LEVELS = {kind: level for level, kind in _KINDS.items()}
_SEGMENT = re.compile(rf"({'|'.join(_LEVELS)})_([0-9]+)_([0-9]+)_(-?[0-9]+)\.arrows")
VERSION = 2
MANIFEST_FILE, RUN_FILE, END_FILE = "archive.json", "strip.json", "end.json"
_OBJECT = TypeAdapter(dict[str, Any])


class SegmentName(NamedTuple):
    """What a segment's file name says. `serial` counts the files of one level of a run from 0."""

    level: int
    serial: int
    first_index: int
    first_ns: int

    def __str__(self) -> str:
        return f"{_KINDS[self.level]}_{self.serial:08}_{self.first_index}_{self.first_ns}.arrows"


def source_directory(archive: Path, source_id: str) -> Path:
    """A source's folder. A name that would be too long ends in `+` and a hash; no quoted id has a `+`."""
    name = f"source-{quote(source_id, safe='')}"
    if len(name) > MAX_NAME_BYTES:
        digest = hashlib.sha256(name.encode()).hexdigest()[:32]
        name = f"{name[:SHORTENED_NAME_BYTES]}+{digest}"
    return archive / name


def source_directories(archive: Path) -> list[Path]:
    found = (path for path in _entries(archive) if path.name.startswith("source-"))
    return sorted(found, key=lambda path: (len(path.name), path.name))


def run_directories(source: Path) -> list[Path]:
    """A source's runs, oldest first. Each is named by a number."""
    found = (path for path in _entries(source) if re.fullmatch("[0-9]+", path.name))
    return sorted(found, key=lambda path: int(path.name))


def segment_names(run: Path) -> list[SegmentName]:
    """The segments in a run's folder, by level, and oldest first within each."""
    matches = (_SEGMENT.fullmatch(path.name) for path in _entries(run))
    return sorted(SegmentName(_LEVELS[m[1]], int(m[2]), int(m[3]), int(m[4])) for m in matches if m)


def _entries(directory: Path) -> list[Path]:
    try:
        return list(directory.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []


class Stored(BaseModel):
    """The base of every JSON file's model."""

    # A quantised range came from the network, and may be infinite.
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")


AnyStored = TypeVar("AnyStored", bound=Stored)


class _Version(Stored):
    """The part of a manifest that every release can read."""

    format: Literal["streamhub-archive"]
    version: int


class Manifest(Stored):
    """`archive.json`, at the top of every archive."""

    format: Literal["streamhub-archive"] = "streamhub-archive"
    version: int = VERSION
    kind: Literal["history", "recording", "shot"]
    created_ns: int
    calibration: tuple[Calibration, ...] = ()
    """The hub's, when the archive was last written. It is not applied to the values."""
    layouts: tuple[SignalLayout, ...] = ()
    notes: tuple[str, ...] = ()
    """A line for each thing that the recorder knows the archive to lack."""
    shot: dict[str, Any] | None = None


class SourceName(Stored):
    """Which source a run is of, as the hub knew it then."""

    id: str
    label: str
    addr: str


class SignalRecord(Stored):
    """One signal, as `strip.json` describes it."""

    name: str
    type: Literal["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"]
    position: int
    """Sorts a source's signals as its producer sends them."""
    unit: str = ""
    shape: tuple[int, ...] = ()
    rate_hz: float = 0.0
    is_time: bool = False
    quantised: tuple[int, int, float, float] | None = None
    range: tuple[float, float] = (0.0, 0.0)
    matrix: str = ""
    samples_before: int = 0
    """How many samples it had in the store's earlier generations."""


class GroupKey(NamedTuple):
    """Names a signal group. Within one, a sample has the same index in the rings, in a hold and on disk."""

    store: str
    generation: int
    number: int
    """Of the group in its generation. `strip.json` calls it `track`."""


class RunInfo(Stored):
    """`strip.json`: a run of consecutive samples, none missed, of one signal group."""

    version: int = VERSION
    """Version 1 did not write it, here or in a RunEnd."""
    source: SourceName
    signals: tuple[SignalRecord, ...]
    elements: int
    first_index: int
    store: str
    """One source's rings, in one start of a hub. With `generation` and `track` it is the GroupKey."""
    generation: int
    track: int
    cause: Literal["outage", "config"]
    """The cause of the gap since the generation before."""
    is_after_overrun: bool = False
    epoch_ns: int
    line_ns: int
    """With `epoch_ns`, it orders the epochs of a generation that overlap in wall time."""

    @property
    def group(self) -> GroupKey:
        return GroupKey(self.store, self.generation, self.track)


class RunEnd(Stored):
    """`end.json`, written when a run is finished, so that the run can be listed without reading it."""

    version: int = VERSION
    end_index: int
    last_ns: int
    sample_segments: int
    is_mended: bool = False
    """Whether its writer was killed, and a successor finished it."""


def load(path: Path, kind: type[AnyStored], *, checks: bool = True) -> AnyStored | None:
    """Read a JSON file, or return None if there is none. Raises PipelineError if it is damaged."""
    data = read_limited(path)
    if data is None:
        return None
    try:
        fields = _OBJECT.validate_json(data.decode("utf-8-sig", "replace"))
        checksum, version = fields.pop("checksum", None), fields.get("version", 1)
        # One flipped bit cannot hide both the checksum and the version that must have one.
        if checks and (checksum is not None or version == VERSION) and checksum != _checksum(fields):
            raise PipelineError(printable(f"{path} is damaged (it does not match its checksum)"))
        return kind.model_validate({"version": 1} | fields)
    except ValidationError as error:
        raise PipelineError(printable(f"{path} is damaged ({explain(error)[:200]})")) from None


def save(path: Path, stored: Stored) -> None:
    """Replace a file whole or not at all. Like the segments beside it, it does not wait for the disk."""
    draft = draft_of(path)
    draft.write_text(_text_of(stored), "utf-8")
    draft.replace(path)


def draft_of(path: Path) -> Path:
    """Where `save` writes a file before it renames it."""
    return path.with_suffix(".draft")


def load_manifest(directory: Path) -> Manifest:
    """Read an archive's manifest. Damage becomes one of its notes, since the samples can still be read."""
    path = directory / MANIFEST_FILE
    if not (directory.is_dir() and path.exists()):
        reason = f"it is not a folder with an {MANIFEST_FILE}" if directory.exists() else "it does not exist"
        raise PipelineError(printable(f"{directory} is not a recording, a shot or a history: {reason}"))
    try:
        found = load(path, _Version, checks=False)
        manifest = load(path, Manifest) if found and found.version <= VERSION else None
        if manifest:
            return manifest
    except PipelineError as error:
        manifest = Manifest(kind="recording", created_ns=0)
        with suppress(PipelineError):  # So that a shot stays in the list.
            manifest = load(path, Manifest, checks=False) or manifest
        notes = (*manifest.notes, f"{error}, so the calibration is lost")
        return manifest.model_copy(update={"calibration": (), "notes": notes})
    later = found.version if found else "unknown"
    raise PipelineError(
        printable(f"{directory} has format version {later}, and this release reads {VERSION}; upgrade")
    )


def save_manifest(directory: Path, manifest: Manifest) -> None:
    """Write an archive's manifest, and wait until it is on the disk."""
    path = directory / MANIFEST_FILE
    if not path.exists():  # So that it has the mode of the files beside it.
        save(path, manifest)
    write_durably(path, _text_of(manifest))


def check_is_history(directory: Path) -> None:
    """Refuse to roll a recording or a shot as a history. A missing or damaged manifest may be replaced."""
    try:
        manifest = load(directory / MANIFEST_FILE, Manifest, checks=False)
    except PipelineError:
        return
    if manifest and manifest.kind != "history":
        raise PipelineError(
            f"{directory} is a {manifest.kind}, and the history would take its place;"
            " move it, or choose another --data-dir"
        )


def utc_text(time_ns: int) -> str:
    """How notes and logs name a place in an archive."""
    return datetime.fromtimestamp(time_ns // 10**6 / 1000, UTC).isoformat(" ", "milliseconds")


def _checksum(fields: dict[str, Any]) -> str:
    """It covers the fields and not the whitespace, which a copy by way of another system may change."""
    return xxh3_64_hexdigest(json.dumps(fields, sort_keys=True).encode())


def _text_of(stored: Stored) -> str:
    fields = _OBJECT.validate_json(stored.model_dump_json()) | {"version": VERSION}
    return json.dumps(fields | {"checksum": _checksum(fields)}, indent=1, ensure_ascii=False) + "\n"
