"""Read every byte of an archive, and say what is damaged."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from pipeline.archive.description import (
    END_FILE,
    MANIFEST_FILE,
    STRIP_FILE,
    Manifest,
    StripEnd,
    StripInfo,
    load,
    load_manifest,
)
from pipeline.archive.names import LEVELS, SAMPLES, segment_names, source_directories, strip_directories
from pipeline.archive.segment import END_OF_STREAM, Segment
from pipeline.archive.strip import Strip
from pipeline.errors import PipelineError
from pipeline.store.view import GoneError
from pipeline.text import printable


@dataclass
class Verdict:
    damage: list[str] = field(default_factory=list)
    """A line for each fault."""
    size_bytes: int = 0
    """Of the batches that were read."""
    unchecked_bytes: int = 0
    """Of those of them that are of version 1, and so have no checksums."""
    unfinished_strips: int = 0
    """That are being written, or whose recorder was killed. A torn last batch is then no damage."""


def archives_in(folder: Path) -> list[Path]:
    """The folder itself if it is one, or else those anywhere below it, as in a hub's data directory."""
    found = []
    for parent, folders, files in os.walk(folder, onerror=_refuse):
        folders.sort()
        has_strips = any(strip_directories(each) for each in source_directories(Path(parent)))
        if MANIFEST_FILE in files or has_strips:
            found.append(Path(parent))
            folders.clear()
    if not found:
        raise PipelineError(printable(f"{folder} has no recording, shot or history in it"))
    return found


def verify(archive: Path) -> Verdict:
    """It may be written to and evicted from meanwhile."""
    verdict, is_evicted = Verdict(), False
    if (archive / MANIFEST_FILE).exists():
        is_evicted = load_manifest(archive).kind == "history"  # It refuses a later version.
    try:
        if load(archive / MANIFEST_FILE, Manifest) is None:
            verdict.damage.append(f"{archive / MANIFEST_FILE} is missing")
    except PipelineError as error:
        verdict.damage.append(str(error))
    for source in source_directories(archive):
        for directory in strip_directories(source):
            try:
                verdict.damage += list(_damage_in(directory, verdict, is_evicted=is_evicted))
            except GoneError:
                if not is_evicted:
                    verdict.damage.append(f"{directory} lost a file while it was being checked")
            except PipelineError as error:
                verdict.damage.append(str(error))
    verdict.damage = [printable(line) for line in verdict.damage]
    return verdict


def _damage_in(directory: Path, verdict: Verdict, *, is_evicted: bool) -> Iterator[str]:
    if (info := load(directory / STRIP_FILE, StripInfo)) is None:
        if segment_names(directory):  # Or it is being made, or has been evicted.
            yield f"{directory / STRIP_FILE} is missing"
        return
    try:
        load(directory / END_FILE, StripEnd)
    except PipelineError as error:
        yield str(error)
    strip = Strip(directory, info, 0)
    strip.refresh()
    is_finished = strip.end is not None and not strip.end.is_mended
    verdict.unfinished_strips += not is_finished
    for level in LEVELS:
        for segment in strip.segments(level):
            with suppress(*[GoneError] * is_evicted):
                yield from _check(segment, verdict, is_finished=is_finished)
    yield from (f"{directory.parent}/{line}" for line in strip.damage())
    yield from _missing_files(strip, is_evicted=is_evicted, is_finished=is_finished)


def _check(segment: Segment, verdict: Verdict, *, is_finished: bool) -> Iterator[str]:
    """Yields what `Strip.damage` does not."""
    segment.check()
    batches = segment.batches()
    size_bytes = sum(batch.size_bytes for batch in batches)
    verdict.size_bytes += size_bytes
    verdict.unchecked_bytes += 0 if segment.has_checksums else size_bytes
    if segment.faults:
        return
    if batches and (batches[0].first_index, batches[0].first_ns) != segment.name[-2:]:
        yield f"{segment.path} has another name than it was given"
    if not segment.is_sealed() and (is_finished or segment.torn_bytes() == len(END_OF_STREAM)):
        yield f"{segment.path} is cut short, or its last bytes are damaged"


def _missing_files(strip: Strip, *, is_evicted: bool, is_finished: bool) -> Iterator[str]:
    """A history loses the oldest segments of each level by design, and samples after those that are held."""
    for level in LEVELS[is_evicted:]:
        serials = [segment.name.serial for segment in strip.segments(level)]
        # The serials of the files that would come before the first and after the last.
        before = [] if is_evicted else [-1]
        after = [strip.end.sample_segments] if strip.end and level == SAMPLES else []
        lacking = sum(max(later - earlier - 1, 0) for earlier, later in pairwise(before + serials + after))
        if level != SAMPLES and is_finished and not is_evicted and strip.end:
            last = strip.segments(level)[-1] if serials else None
            is_whole = last and last.is_sealed() and not last.faults and last.batches()
            lacking += not last or bool(is_whole and last.batches()[-1].end_index < strip.end.end_index)
        if lacking:
            kind = "samples" if level == SAMPLES else f"summary{level}"
            yield f"{strip.directory} lacks {lacking} of its {kind} files"


def _refuse(error: OSError) -> None:
    raise PipelineError(printable(f"cannot read {error.filename} ({error.strerror})"))
