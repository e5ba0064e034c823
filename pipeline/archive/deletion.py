"""Delete what the hub wrote in an archive, and nothing that a user has put there."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from pipeline.archive.description import (
    END_FILE,
    MANIFEST_FILE,
    STRIP_FILE,
    StripInfo,
    draft_of,
    load,
)
from pipeline.archive.names import segment_names, source_directories, source_directory, strip_directories
from pipeline.errors import PipelineError


def is_users_copy(source: Path) -> bool:
    """Whether a source's folder is a link, or has another name than the hub gave it."""
    if source.is_symlink():
        return True
    for strip in strip_directories(source):
        with suppress(PipelineError):
            if info := load(strip / STRIP_FILE, StripInfo):
                return source != source_directory(source.parent, info.source.id)
    return False


def delete_strip(strip: Path) -> None:
    """Its folder stays if anything else is in it."""
    if strip.is_symlink():
        return
    # The description goes first, since readers pass over a strip without it.
    descriptions = strip / STRIP_FILE, strip / END_FILE
    segments = (strip / str(name) for name in segment_names(strip))
    _delete(*descriptions, *map(draft_of, descriptions), *segments, folder=strip)


def delete_archive(archive: Path) -> None:
    """Its folder stays if anything else is in it. Of a link, only the link goes."""
    if archive.is_symlink():
        archive.unlink()
        return
    for source in source_directories(archive):
        if not is_users_copy(source):
            for strip in strip_directories(source):
                delete_strip(strip)
            _delete(folder=source)
    _delete(archive / MANIFEST_FILE, draft_of(archive / MANIFEST_FILE), folder=archive)


def _delete(*files: Path, folder: Path) -> None:
    for path in files:
        with suppress(OSError):
            path.unlink()
    with suppress(OSError):
        folder.rmdir()
