"""The names of an archive's folders and segments."""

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
"""The level below the finest summaries."""
LEVELS = range(SAMPLES, 4)
"""Fixed by the format. The store has as many, but asking it would load numba into an idle recorder."""
MAX_NAME_BYTES, SHORTENED_NAME_BYTES = 255, 96
_KINDS = {level: "samples" if level == SAMPLES else f"summary{level}" for level in LEVELS}
_LEVELS = {kind: level for level, kind in _KINDS.items()}
_SEGMENT = re.compile(rf"({'|'.join(_LEVELS)})_([0-9]+)_([0-9]+)_(-?[0-9]+)\.arrows")


class SegmentName(NamedTuple):
    level: int
    serial: int
    first_index: int
    first_ns: int

    def __str__(self) -> str:
        return f"{_KINDS[self.level]}_{self.serial:08}_{self.first_index}_{self.first_ns}.arrows"


def segment_names(run: Path) -> list[SegmentName]:
    """By level, oldest first."""
    matches = (_SEGMENT.fullmatch(path.name) for path in _entries(run))
    return sorted(SegmentName(_LEVELS[m[1]], int(m[2]), int(m[3]), int(m[4])) for m in matches if m)


def source_directory(archive: Path, source_id: str) -> Path:
    """A name that would be too long ends in a hash instead. No id is quoted with a `+` in it."""
    name = f"source-{quote(source_id, safe='')}"
    if len(name) > MAX_NAME_BYTES:
        digest = hashlib.sha256(name.encode()).hexdigest()[:32]
        name = f"{name[:SHORTENED_NAME_BYTES]}+{digest}"
    return archive / name


def source_directories(archive: Path) -> list[Path]:
    found = (path for path in _entries(archive) if path.name.startswith("source-"))
    return sorted(found, key=lambda path: (len(path.name), path.name))


def run_directory(source: Path, number: int) -> Path:
    return source / str(number)


def run_directories(source: Path) -> list[Path]:
    """Oldest first."""
    found = (path for path in _entries(source) if re.fullmatch("[0-9]+", path.name))
    return sorted(found, key=lambda path: int(path.name))


def _entries(directory: Path) -> list[Path]:
    try:
        return list(directory.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []


def utc_text(time_ns: int) -> str:
    """How notes and logs name a place in an archive."""
    return datetime.fromtimestamp(time_ns // 10**6 / 1000, UTC).isoformat(" ", "milliseconds")


VERSION = 2
MANIFEST_FILE, RUN_FILE, END_FILE = "archive.json", "strip.json", "end.json"


class Stored(BaseModel):
    # A quantised range came from the network, and may be infinite.
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")


AnyStored = TypeVar("AnyStored", bound=Stored)
_OBJECT = TypeAdapter(dict[str, Any])


class _Version(Stored):
    format: Literal["streamhub-archive"]
    version: int


class Manifest(Stored):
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
    id: str
    label: str
    addr: str


class SignalRecord(Stored):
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
    """In the store's earlier generations."""


class GroupKey(NamedTuple):
    """A track, in which each sample has one index wherever it is held."""

    store: str
    generation: int
    track: int


class RunInfo(Stored):
    """A run is a run of samples, none missed, of signals that share their times."""

    version: int = VERSION
    """Version 1 did not write it, here or in a RunEnd."""
    source: SourceName
    signals: tuple[SignalRecord, ...]
    elements: int
    first_index: int
    store: str
    """With the two below, what `first_index` counts in: one source's rings, in one run of a hub."""
    generation: int
    track: int
    cause: Literal["outage", "config"]
    """Of the gap since the generation before."""
    is_after_overrun: bool = False
    epoch_ns: int
    line_ns: int
    """With `epoch_ns`, it orders the epochs of a generation that overlap in wall time."""

    @property
    def group(self) -> GroupKey:
        return GroupKey(self.store, self.generation, self.track)


class RunEnd(Stored):
    """Written when a run is finished, so that it can be listed without reading it."""

    version: int = VERSION
    end_index: int
    last_ns: int
    sample_segments: int
    is_mended: bool = False
    """Whether its writer was killed, and a successor finished it."""


def load(path: Path, kind: type[AnyStored], *, checks: bool = True) -> AnyStored | None:
    """None if there is no such file."""
    if (data := read_limited(path)) is None:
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


def _checksum(fields: dict[str, Any]) -> str:
    """Of what the file says, and not of its layout, which a copy by way of another system may change."""
    return xxh3_64_hexdigest(json.dumps(fields, sort_keys=True).encode())


def _text_of(stored: Stored) -> str:
    fields = _OBJECT.validate_json(stored.model_dump_json()) | {"version": VERSION}
    return json.dumps(fields | {"checksum": _checksum(fields)}, indent=1, ensure_ascii=False) + "\n"


def draft_of(path: Path) -> Path:
    return path.with_suffix(".draft")


def save(path: Path, stored: Stored) -> None:
    """Whole or not at all. It does not wait for the disk, as the segments beside it do not."""
    draft = draft_of(path)
    draft.write_text(_text_of(stored), "utf-8")
    draft.replace(path)


def load_manifest(directory: Path) -> Manifest:
    """Damage is one of its notes, since the samples can be read without it."""
    path = directory / MANIFEST_FILE
    if not (directory.is_dir() and path.exists()):
        reason = f"it is not a folder with an {MANIFEST_FILE}" if directory.exists() else "it does not exist"
        raise PipelineError(printable(f"{directory} is not a recording, a shot or a history: {reason}"))
    try:
        found = load(path, _Version, checks=False)
        if found and found.version <= VERSION and (manifest := load(path, Manifest)):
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


def check_is_history(directory: Path) -> None:
    """Before it is written to and rolled. A manifest that is missing or damaged is the hub's to replace."""
    try:
        manifest = load(directory / MANIFEST_FILE, Manifest, checks=False)
    except PipelineError:
        return
    if manifest and manifest.kind != "history":
        raise PipelineError(
            f"{directory} is a {manifest.kind}, and the history would take its place;"
            " move it, or choose another --data-dir"
        )


def save_manifest(directory: Path, manifest: Manifest) -> None:
    path = directory / MANIFEST_FILE
    if not path.exists():  # So that it has the mode of the files beside it.
        save(path, manifest)
    write_durably(path, _text_of(manifest))
