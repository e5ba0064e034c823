"""What the hub may delete, and how: only files that it wrote, and shots only beyond a budget.

Anything that a user has put in an archive stays, and so does the folder that holds it. `streamhub up` asks
which shots a budget would cost, so this module loads no kernel.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pipeline.archive.layout import (
    END_FILE,
    MANIFEST_FILE,
    RUN_FILE,
    RunInfo,
    draft_of,
    load,
    load_manifest,
    run_directories,
    segment_names,
    source_directories,
    source_directory,
)
from pipeline.errors import PipelineError


def delete_archive(archive: Path) -> None:
    """Delete an archive's files. Its folder stays if it has others. Of a link, only the link goes."""
    if archive.is_symlink():
        archive.unlink()
        return
    for source in source_directories(archive):
        if not is_users_copy(source):
            for run in run_directories(source):
                delete_run(run)
            _delete(folder=source)
    _delete(archive / MANIFEST_FILE, draft_of(archive / MANIFEST_FILE), folder=archive)


def delete_run(run: Path) -> None:
    """Delete a run's files. Its folder stays if anything else is in it."""
    if run.is_symlink():
        return
    # The description goes first, since readers pass over a run without it.
    descriptions = run / RUN_FILE, run / END_FILE
    segments = (run / str(name) for name in segment_names(run))
    _delete(*descriptions, *map(draft_of, descriptions), *segments, folder=run)


def is_users_copy(source: Path) -> bool:
    """Whether a source's folder is a link, or has another name than the hub gave it."""
    if source.is_symlink():
        return True
    for run in run_directories(source):
        with suppress(PipelineError):
            info = load(run / RUN_FILE, RunInfo)
            if info:
                return source != source_directory(source.parent, info.source.id)
    return False


def _delete(*files: Path, folder: Path) -> None:
    for path in files:
        with suppress(OSError):
            path.unlink()
    with suppress(OSError):
        folder.rmdir()


class KeptShot(NamedTuple):
    """What the budget needs to know of a shot."""

    path: Path
    given_name: str
    """The name that the hub gave its folder."""
    size_bytes: int
    is_pinned: bool

    @property
    def is_managed(self) -> bool:
        """Whether the budget applies. A copy, a link, or a folder that has been renamed is its user's."""
        return self.path.name == self.given_name and not self.path.is_symlink()


def kept_shots(directory: Path) -> list[KeptShot]:
    """The shots in a folder, oldest first, without any that cannot be read."""
    found = []
    for folder in directory.glob("[!.]*"):
        with suppress(PipelineError, KeyError, TypeError, ValueError):
            manifest = load_manifest(folder)
            fields = manifest.shot or {}
            shot = KeptShot(folder, fields["name"], int(fields["size_bytes"]), bool(fields["pinned"]))
            found.append((manifest.created_ns, shot))
    return [shot for _, shot in sorted(found)]


def beyond_budget(shots: Sequence[KeptShot], budget_bytes: int) -> tuple[list[KeptShot], int]:
    """Given shots oldest first, return those that must go and the size of the rest.

    A budget of 0 is no limit. The newest stays whatever its size, since somebody has just asked for it.
    """
    managed, to_delete = [shot for shot in shots if shot.is_managed], []
    size_bytes = sum(shot.size_bytes for shot in managed)
    for shot in managed[:-1]:
        if 0 < budget_bytes < size_bytes and not shot.is_pinned:
            to_delete.append(shot)
            size_bytes -= shot.size_bytes
    return to_delete, size_bytes
