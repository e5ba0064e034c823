"""The fields of the recorder's commands. The bus's own models check the rest, and have the defaults."""

from __future__ import annotations

from typing import Annotated

from pydantic import AfterValidator, Field

from pipeline.gateway.requests import Request, ShotName

MAX_NAME_BYTES = 200
"""A file system allows 255, and the recorder may add to a name."""


def _plain(name: str) -> str:
    is_path = "/" in name or "\\" in name or name.startswith((".", "~"))
    if is_path or not (name.isprintable() and name.strip() and len(name.encode()) <= MAX_NAME_BYTES):
        raise ValueError(
            f"over the network a recording gets a plain name such as run-12, not {name[:80]!r}: up to"
            f" {MAX_NAME_BYTES} bytes, with no slash, and no . or ~ at its start"
        )
    return name


class GetRecorder(Request):
    recording: str | None = None


class ListRecordings(Request):
    name: str | None = None


class StartRecording(Request):
    name: Annotated[str, AfterValidator(_plain)]
    signals: Annotated[list[str], Field(min_length=1)] | None = None
    duration_sec: float | None = None
    pre_roll_sec: float | None = None


class ListShots(Request):
    shot: ShotName | None = None


class KeepShot(Request):
    trigger: str | None = None
    capture_number: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    trig_ns: Annotated[int, Field(ge=-(2**63), lt=2**63)] | None = None
    number: int | None = None
    label: str | None = None
    pinned: bool | None = None


class KeepAllShots(Request):
    trigger: str | None = None
    enabled: bool | None = None


class NumberShots(Request):
    next_number: int | None = None
    signal: str | None = None


class DeleteShot(Request):
    shot: ShotName


class ChangeShot(DeleteShot):
    label: str | None = None
    pinned: bool | None = None
