"""The data directory: what a hub keeps across reboots, and the models of control's files there.

They are the tokens, `source-ids.json`, `layouts.json` and `shots-budget.json`.
"""

from __future__ import annotations

import os
import re
import secrets
import stat
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from platformdirs import user_data_path
from pydantic import BaseModel, Field, PositiveInt

from pipeline.archive.deletion import beyond_budget, kept_shots
from pipeline.errors import PipelineError
from pipeline.protocol.settings import TOKEN_PATTERN, SignalLayout
from pipeline.runtime.files import NO_ROOM, NoRoomOnDiskError, absolute, read_limited, write_durably
from pipeline.runtime.instance import Instance, path_digest, standard_run_dir
from pipeline.runtime.locks import lock_exclusively, other_users
from pipeline.runtime.state_files import DamagedFileError, StateFile
from pipeline.runtime.validation import Model
from pipeline.text import mebibytes

DATA_DIR_VARIABLE = "STREAMHUB_DATA_DIR"
REMEMBERED_LABELS = 4096
"""Far more than a hub has at once, yet a bound for one whose labels are all different."""
MAX_LAYOUTS = 4096
"""The table is published with every state."""

Layouts = tuple[SignalLayout, ...]
"""The arrays that are not bursts, in the order of their sources and names."""


def default_data_dir(instance: Instance) -> Path:
    """One for each run directory, so that hubs side by side do not share sources or triggers."""
    given = os.environ.get(DATA_DIR_VARIABLE)
    if given:
        return absolute(given)
    is_standard = instance.run_dir == standard_run_dir().resolve()
    return user_data_path("streamhub") / ("default" if is_standard else path_digest(instance.run_dir))


class DataDirectory:
    """The files at one path.

    A hub starts even on a full disk: what there was no room for stays in `unwritten`, to be tried again.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.sources_file = path / "sources.json"
        """Stands in when no `SourcesFile` is set."""
        self.token_file = path / "token"
        self.layouts_file = path / "layouts.json"
        self.ids_file = path / "source-ids.json"
        self.lock_file = path / "data.lock"
        self.start_files: dict[Path, str] = {}
        """The text of each file that the hub starts with, kept in case the directory must be made again."""
        self.unwritten: set[Path] = set()
        """Those of them that are not on disk yet."""

    def claim(self) -> int:
        """Make the directory if need be and lock it. The lock lasts as long as the returned descriptor."""
        lock_fd = None
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock_fd = lock_exclusively(self.lock_file, unless_marked=True)
        except OSError as error:
            if not other_users(self.lock_file):
                raise (NoRoomOnDiskError if error.errno in NO_ROOM else PipelineError)(
                    f"cannot use {self.path} as the data directory ({error.strerror});"
                    " choose another --data-dir"
                ) from None
        if lock_fd is None:
            raise PipelineError(f"another hub keeps its data in {self.path}; choose another --data-dir")
        return lock_fd

    def write_start_files(self) -> None:
        """Write those that are not on disk yet."""
        for file in sorted(self.unwritten):
            write_durably(file, self.start_files[file])
            self.unwritten.remove(file)

    def _write_now_or_later(self, file: Path) -> None:
        self.unwritten.add(file)
        if self.path.exists():  # There may have been no room to make it.
            with suppress(NoRoomOnDiskError):
                self.write_start_files()

    def token(self, file: Path | None = None) -> str:
        """The token that earlier runs left in the file, or else a new one."""
        file = file or self.token_file
        data = read_limited(file)
        if data is None:
            token = secrets.token_urlsafe(32)
            self.start_files[file] = f"{token}\n"
            self._write_now_or_later(file)
            return token
        if file.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            raise PipelineError(f"others can read {file}; `chmod 600` it, or delete it for a new token")
        token = data.decode("utf-8-sig", "replace").strip()
        if not token or not re.fullmatch(TOKEN_PATTERN, token):
            raise PipelineError(f"{file} does not hold a token; delete it, and a new one is made")
        self.start_files[file] = f"{token}\n"
        return token

    def adopt_shots_budget(self, budget_bytes: int, *, may_delete: bool) -> None:
        """Refuse a new or lower budget that would cost shots. One that was in force must survive a reboot."""
        file = self.path / "shots-budget.json"
        try:
            last_bytes = (StateFile(file, _ShotsBudget).read() or _ShotsBudget()).size_bytes
        except DamagedFileError:
            last_bytes = 0
        self.start_files[file] = _ShotsBudget(size_bytes=budget_bytes).model_dump_json() + "\n"
        if budget_bytes == last_bytes:
            return
        if budget_bytes and not may_delete and not 0 < last_bytes < budget_bytes:
            to_delete, _ = beyond_budget(kept_shots(self.path / "shots"), budget_bytes)
            if to_delete:
                raise PipelineError(
                    f"a shots budget of {mebibytes(budget_bytes)} would delete {len(to_delete):,}"
                    f" shot{'s' * (len(to_delete) > 1)} in {self.path / 'shots'}; raise it, set it to 0 for"
                    " no limit, or confirm it by running `streamhub up` once with --delete-old-shots"
                )
        self._write_now_or_later(file)

    def load_ids(self) -> SourceIds:
        try:
            return StateFile(self.ids_file, SourceIds).read() or SourceIds()
        except DamagedFileError as error:
            raise PipelineError(f"{error}; delete it, and sources get new ids") from None

    def save_ids(self, ids: SourceIds) -> None:
        StateFile(self.ids_file, SourceIds).write(ids)


class SourceIds(BaseModel):
    """Which id each label has had, so that a client's saved keys still work after a reboot."""

    format: Literal[1] = 1
    next_serial: PositiveInt = 1
    by_label: dict[str, str] = {}
    """The least recently used first."""

    def reserve(self, ids_by_label: Mapping[str, str]) -> None:
        """Give these labels these ids, whoever had them before."""
        taken = set(ids_by_label.values())
        self.by_label = {label: old for label, old in self.by_label.items() if old not in taken}
        self.by_label.update(ids_by_label)

    def assign(self, label: str, labels_in_use: Collection[str]) -> str:
        """The label's id from before, or one that no source has had and that cannot be taken for a label."""
        source_id = self.by_label.pop(label, None)
        while source_id is None:
            candidate = f"s{self.next_serial}"
            self.next_serial += 1
            if candidate not in self.by_label.values() and (
                candidate == label or candidate not in labels_in_use
            ):
                source_id = candidate
        self.by_label[label] = source_id
        if len(self.by_label) > REMEMBERED_LABELS:
            self.by_label.pop(next((old for old in self.by_label if old not in labels_in_use), ""), None)
        return source_id


class _LayoutsFile(Model):
    format: Literal[1]
    layouts: Annotated[Layouts, Field(max_length=MAX_LAYOUTS, fail_fast=True)]
    """The limit stops the validation, which for all that fit in a file would take many seconds."""


def layout_table(entries: Iterable[SignalLayout]) -> Layouts:
    """The last entry of each signal, unless that one is the default."""
    newest = {(entry.source, entry.signal): entry for entry in entries}
    table = tuple(newest[key] for key in sorted(newest) if newest[key].layout != "burst")
    if len(table) > MAX_LAYOUTS:
        raise PipelineError(
            f"the hub is limited to {MAX_LAYOUTS:,} layouts; delete one by setting it to burst"
        )
    return table


def read_layouts(path: Path) -> Layouts:
    found = StateFile(path, _LayoutsFile).read()
    return layout_table(found.layouts) if found else ()


def write_layouts(path: Path, table: Layouts) -> None:
    # Reading first refuses a damaged file, which may hold someone's unfinished edit.
    if read_layouts(path) != table:
        StateFile(path, _LayoutsFile).write(_LayoutsFile(format=1, layouts=table))


class _ShotsBudget(BaseModel):
    """The budget for shots at the last start."""

    format: Literal[1] = 1
    size_bytes: int = 0
