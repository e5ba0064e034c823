"""The JSON files of an archive. These models are the format: a field may be added, but never changed."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError
from xxhash import xxh3_64_hexdigest

from pipeline.errors import PipelineError
from pipeline.protocol.settings import Calibration, SignalLayout
from pipeline.runtime.files import read_limited, write_durably
from pipeline.runtime.validation import explain
from pipeline.text import printable

VERSION = 2
MANIFEST_FILE, STRIP_FILE, END_FILE = "archive.json", "strip.json", "end.json"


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


class Lane(NamedTuple):
    """A track, in which each sample has one index wherever it is held."""

    store: str
    generation: int
    track: int


class StripInfo(Stored):
    """A strip is a run of samples, none missed, of signals that share their times."""

    version: int = VERSION
    """Version 1 did not write it, here or in a StripEnd."""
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
    def lane(self) -> Lane:
        return Lane(self.store, self.generation, self.track)


class StripEnd(Stored):
    """Written when a strip is finished, so that it can be listed without reading it."""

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
