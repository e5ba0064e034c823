"""The names of an archive's folders and segments."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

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


def segment_names(strip: Path) -> list[SegmentName]:
    """By level, oldest first."""
    matches = (_SEGMENT.fullmatch(path.name) for path in _entries(strip))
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


def strip_directory(source: Path, number: int) -> Path:
    return source / str(number)


def strip_directories(source: Path) -> list[Path]:
    """Oldest first."""
    found = (path for path in _entries(source) if re.fullmatch("[0-9]+", path.name))
    return sorted(found, key=lambda path: int(path.name))


def _entries(directory: Path) -> list[Path]:
    try:
        return list(directory.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []
