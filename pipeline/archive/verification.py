"""Say what is wrong with an archive.

`verify` reads every byte, for `streamhub verify`. `losses` is quick, and tells only what the names and ends
of the files show and what queries have met, for an open archive's notes.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from pipeline.archive.disk_run import DiskRun, ListedRun
from pipeline.archive.layout import (
    END_FILE,
    LEVELS,
    MANIFEST_FILE,
    RUN_FILE,
    SAMPLES,
    Manifest,
    RunEnd,
    RunInfo,
    load,
    load_manifest,
    run_directories,
    segment_names,
    source_directories,
    utc_text,
)
from pipeline.archive.segment import END_OF_STREAM, Segment
from pipeline.archive.source_reader import SourceReader
from pipeline.errors import PipelineError
from pipeline.store.query.view import GoneError
from pipeline.text import printable


@dataclass
class Verdict:
    """What `verify` found in one archive."""

    damage: list[str] = field(default_factory=list)
    """A line for each fault."""
    size_bytes: int = 0
    """The size of the batches that were read."""
    unchecked_bytes: int = 0
    """How much of that is of version 1, and so has no checksums."""
    unfinished_runs: int = 0
    """Runs that are being written, or whose recorder was killed. A torn last batch is then no damage."""


def archives_in(folder: Path) -> list[Path]:
    """The folder itself if it is an archive, or else all those below it, as in a hub's data directory."""
    found = []
    for parent, folders, files in os.walk(folder, onerror=_refuse):
        folders.sort()
        has_runs = any(run_directories(each) for each in source_directories(Path(parent)))
        if MANIFEST_FILE in files or has_runs:
            found.append(Path(parent))
            folders.clear()
    if not found:
        raise PipelineError(printable(f"{folder} has no recording, shot or history in it"))
    return found


def verify(archive: Path) -> Verdict:
    """Check every byte of an archive, which may be written to and evicted from meanwhile."""
    verdict, is_evicted = Verdict(), False
    if (archive / MANIFEST_FILE).exists():
        is_evicted = load_manifest(archive).kind == "history"  # It refuses a later version.
    try:
        if load(archive / MANIFEST_FILE, Manifest) is None:
            verdict.damage.append(f"{archive / MANIFEST_FILE} is missing")
    except PipelineError as error:
        verdict.damage.append(str(error))
    for source in source_directories(archive):
        for directory in run_directories(source):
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
    info = load(directory / RUN_FILE, RunInfo)
    if info is None:
        if segment_names(directory):  # Or it is being made, or has been evicted.
            yield f"{directory / RUN_FILE} is missing"
        return
    try:
        load(directory / END_FILE, RunEnd)
    except PipelineError as error:
        yield str(error)
    run = DiskRun(directory, info, 0)
    run.refresh()
    is_finished = run.end is not None and not run.end.is_mended
    verdict.unfinished_runs += not is_finished
    for level in LEVELS:
        for segment in run.segments(level):
            with suppress(*[GoneError] * is_evicted):
                yield from _check(segment, verdict, is_finished=is_finished)
    yield from (f"{directory.parent}/{line}" for line in run.damage())
    yield from _missing_files(run, is_evicted=is_evicted, is_finished=is_finished)


def _check(segment: Segment, verdict: Verdict, *, is_finished: bool) -> Iterator[str]:
    """Check one segment. Yields the faults that `DiskRun.damage` does not list."""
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


def _missing_files(run: DiskRun, *, is_evicted: bool, is_finished: bool) -> Iterator[str]:
    """Count the files that a run lacks. A history loses its oldest by design, and samples after held ones."""
    for level in LEVELS[is_evicted:]:
        serials = [segment.name.serial for segment in run.segments(level)]
        # The serials of the files that would come before the first and after the last.
        before = [] if is_evicted else [-1]
        after = [run.end.sample_segments] if run.end and level == SAMPLES else []
        lacking = sum(max(later - earlier - 1, 0) for earlier, later in pairwise(before + serials + after))
        if level != SAMPLES and is_finished and not is_evicted and run.end:
            last = run.segments(level)[-1] if serials else None
            is_whole = last and last.is_sealed() and not last.faults and last.batches()
            lacking += not last or bool(is_whole and last.batches()[-1].end_index < run.end.end_index)
        if lacking:
            kind = "samples" if level == SAMPLES else f"summary{level}"
            yield f"{run.directory} lacks {lacking} of its {kind} files"


def _refuse(error: OSError) -> None:
    raise PipelineError(printable(f"cannot read {error.filename} ({error.strerror})"))


def losses(reader: SourceReader, *, is_evicted: bool) -> Iterator[str]:
    """A line for each thing that a source lacks because its writer was stopped, or its files were cut.

    If it `is_evicted`, as a history is, it is no loss that a run's first segments are missing.
    """
    yield from reader.faults()
    listing = reader.listed()
    starts = {(listed.group, listed.first_index) for listed in listing}
    for listed in listing:
        if listed.is_intact and (is_evicted or _has_its_start(listed)):
            continue
        run = listed.load()
        # A successor goes on from a killed recorder's last whole batch, and then nothing is lost.
        is_continued = bool(run.spans) and (run.info.group, run.spans[-1].end) in starts
        for line in _losses_of_run(run, is_continued=is_continued, is_evicted=is_evicted):
            names = [signal.name for signal in run.info.signals]
            yield printable(f"{run.info.source.label}:{names[0]}{' and others' * (len(names) > 1)}: {line}")


def _has_its_start(listed: ListedRun) -> bool:
    place = listed.spans[0].whole
    return place is not None and place.raw_first == listed.first_index


def _losses_of_run(run: DiskRun, *, is_continued: bool, is_evicted: bool) -> Iterator[str]:
    yield from run.damage()
    for earlier in run.spans[:-1]:
        if not earlier.view.is_damaged(earlier.indices.stop, earlier.indices.stop + 1):
            yield f"a segment is missing or cut, and with it the samples after {utc_text(earlier.stop_ns)}"
    segments = run.segments(SAMPLES)
    has_lost_all = not segments and run.end and run.end.sample_segments
    if not is_evicted and (has_lost_all or (segments and segments[0].name.serial)):
        yield "its first segments are missing, and only summaries of their samples are left"
    end = run.spans[-1].end if run.spans else run.info.first_index
    after = f"after {utc_text(run.spans[-1].stop_ns)}" if run.spans else "from its start on"
    if run.end and end < run.end.end_index:
        yield f"its tail is lost: {run.end.end_index - end:,} samples {after}"
    elif is_continued:
        return
    elif not run.end or run.end.is_mended:
        torn_bytes = segments[-1].torn_bytes() if segments else 0
        torn = f" ({torn_bytes:,} bytes of a torn tail were left out)" if torn_bytes else ""
        yield f"it is being written, or was cut short, and lacks anything {after}{torn}"
    else:
        for segment in (each for level in LEVELS for each in run.segments(level)[-1:]):
            if not segment.is_sealed():
                yield f"{segment.path.name} was cut short, but no sample is lost"
