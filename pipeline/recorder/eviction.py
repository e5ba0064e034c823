"""Keep the history within its budget and its age.

The Inventory lists its files. HeldRanges says which of them stopped views need, an Eviction chooses which of
the others go, and the DeletionLog accounts for them. Raw samples go first, and summaries outlive them.
"""

from __future__ import annotations

import heapq
import logging
import math
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.archive.deletion import delete_run, is_users_copy
from pipeline.archive.layout import (
    END_FILE,
    RUN_FILE,
    SAMPLES,
    run_directories,
    segment_names,
    source_directories,
    utc_text,
)
from pipeline.errors import PipelineError
from pipeline.protocol.triggers import HOLD_LEASE_S, HoldNotes, WantedRange, WantHolds
from pipeline.recorder.disk import STAT_BLOCK_BYTES
from pipeline.text import mebibytes, printable

log = logging.getLogger(__name__)

KINDS = RAW, FINEST, *COARSE = range(5)
"""The kinds of segment: raw samples, and then the four levels of summaries."""
SHARES = dict(zip(COARSE, (0.1, 0.05, 0.05), strict=True))
"""The most of the budget that each coarse level takes. Raw samples have all that these leave."""
AGE_FACTORS = {RAW: 1} | dict(zip(COARSE, (100, 1000, 10_000), strict=True))
"""How many times the history's age each kind is kept. The finest summaries go with their samples."""
NEVER = 2**63
LOG_PERIOD_S = 60.0
"""A full history deletes several files a second, and a line for each would push all else out of the log."""
HISTORY_SHARE = 0.5
"""The most of the history's budget that all views together may hold. The rest goes on rolling."""
MAX_RANGES = 1024
TOO_MANY = "too many ranges are held, so this one lasts only as long as the history"

HoldRequests = dict[str, tuple[WantedRange, ...]]
"""The ranges that each holder wants kept."""


@dataclass
class SegmentFile:
    """What an Eviction needs to know of a segment. Only a sealed one may go."""

    name: str
    kind: int
    first_index: int
    first_ns: int
    size_bytes: int = 0
    written_s: float = 0.0
    is_sealed: bool = False


@dataclass
class RunFiles:
    """The files of one run."""

    directory: Path
    kinds: list[deque[SegmentFile]] = field(default_factory=lambda: [deque() for _ in KINDS])
    """The segments of each kind, oldest first."""
    other_bytes: int = 0
    """The size of the folder itself and of its JSON files."""
    is_open: bool = False

    @property
    def size_bytes(self) -> int:
        return self.other_bytes + sum(file.size_bytes for kind in self.kinds for file in kind)

    @property
    def is_spent(self) -> bool:
        """Whether it is finished and has no segment left, so that its folder can go."""
        return not self.is_open and not any(self.kinds)

    def can_spare(self, kind: int) -> bool:
        """Whether the oldest of a kind is sealed, and nothing finer is left of what it covers."""
        own = self.kinds[kind]
        if not own or not own[0].is_sealed:
            return False
        end_index = own[1].first_index if len(own) > 1 else NEVER
        return all(finer[0].first_index >= end_index for finer in self.kinds[:kind] if finer)


class Eviction:
    """Chooses the segments that go, oldest first. It touches no file.

    It takes them out of the `runs`, and lists them in `to_delete` in the order to delete them, each with its
    run's folder. A summary never goes before what it summarises. The files of samples in `held` stay, and
    newer ones go in their place.
    """

    def __init__(
        self,
        runs: Sequence[RunFiles],
        budget_bytes: int,
        age_s: float,
        now_s: float,
        held: Collection[Path] = (),
    ) -> None:
        self.to_delete: list[tuple[Path, SegmentFile]] = []
        self._held = held
        self._passed_over: list[tuple[RunFiles, SegmentFile]] = []
        self._runs, self._age_s, self._now_s = runs, age_s, now_s
        self._bytes = [sum(file.size_bytes for run in runs for file in run.kinds[kind]) for kind in KINDS]
        self._bytes[-1] += sum(run.other_bytes for run in runs if not run.is_spent)
        self._evict(RAW, NEVER)
        for kind in COARSE:
            self._evict(kind, round(SHARES[kind] * budget_bytes))
        for kind in (RAW, *COARSE):
            if self.size_bytes > budget_bytes:
                self._evict(kind, budget_bytes, of_all=True)
        for run, file in reversed(self._passed_over):
            self._bytes[-1] += run.other_bytes * run.is_spent
            run.kinds[RAW].appendleft(file)

    @property
    def size_bytes(self) -> int:
        return sum(self._bytes)

    def _evict(self, kind: int, max_bytes: int, *, of_all: bool = False) -> None:
        """Drop what is too old of a kind, and more until that kind, or the whole if `of_all`, fits."""
        oldest_s = self._now_s - self._age_s * AGE_FACTORS[kind] if self._age_s else -NEVER
        queue = [(run.kinds[kind][0].written_s, n) for n, run in enumerate(self._runs) if run.can_spare(kind)]
        heapq.heapify(queue)
        for run in self._runs if kind == RAW else ():
            self._drop_finest(run)
        while queue:
            written_s, number = heapq.heappop(queue)
            if written_s >= oldest_s and (self.size_bytes if of_all else self._bytes[kind]) <= max_bytes:
                return
            run = self._runs[number]
            self._drop(run, kind)
            self._drop_finest(run)
            if run.can_spare(kind):
                heapq.heappush(queue, (run.kinds[kind][0].written_s, number))

    def _drop_finest(self, run: RunFiles) -> None:
        while run.can_spare(FINEST):
            self._drop(run, FINEST)

    def _drop(self, run: RunFiles, kind: int) -> None:
        file = run.kinds[kind].popleft()
        self._bytes[-1] -= run.other_bytes * run.is_spent
        if self._held and run.directory / file.name in self._held:
            self._passed_over.append((run, file))
        else:
            self._bytes[kind] -= file.size_bytes
            self.to_delete.append((run.directory, file))


class Inventory:
    """Lists the history's files, and deletes those that an Eviction chooses.

    Only open runs are looked at more than once. A user's copy of a source's folder is never listed.
    """

    def __init__(self, archive: Path, deletions: DeletionLog) -> None:
        self._archive, self._deletions = archive, deletions
        self._runs: dict[Path, RunFiles] = {}
        self._own_sources: set[Path] = set()

    def survey(self, open_runs: Collection[Path], sealed: Collection[Path] = ()) -> list[RunFiles]:
        """The files of every run. The open runs that are in `sealed` have no open segment just now."""
        known, self._runs = self._runs, {}
        for source in source_directories(self._archive):
            if source not in self._own_sources and is_users_copy(source):
                continue
            self._own_sources.add(source)
            for directory in run_directories(source):
                run = known.get(directory) or RunFiles(directory, is_open=True)
                if run.is_open:
                    run.is_open = directory in open_runs
                    _list_files(run, is_sealed=not run.is_open or directory in sealed)
                self._runs[directory] = run
        return list(self._runs.values())

    def delete(self, segments: Iterable[tuple[Path, SegmentFile]]) -> None:
        """Delete some segments, and the folders that this leaves empty."""
        for directory, file in segments:
            (directory / file.name).unlink(missing_ok=True)
            self._deletions.add(directory, file)
        for run in [each for each in self._runs.values() if each.is_spent]:
            delete_run(run.directory)
            del self._runs[run.directory]
            with suppress(OSError):  # It has other runs.
                run.directory.parent.rmdir()


def _list_files(run: RunFiles, *, is_sealed: bool) -> None:
    known = {file.name: file for kind in run.kinds for file in kind if file.is_sealed}
    for kind in run.kinds:
        kind.clear()
    for name in segment_names(run.directory):
        file = known.get(str(name))
        if file is None:
            try:
                status = (run.directory / str(name)).stat()
            except FileNotFoundError:
                continue
            file = SegmentFile(str(name), name.level - SAMPLES, name.first_index, name.first_ns)
            file.size_bytes = status.st_blocks * STAT_BLOCK_BYTES
            file.written_s, file.is_sealed = status.st_mtime, is_sealed
        own = run.kinds[file.kind]
        if own:
            own[-1].is_sealed = True
        own.append(file)
    run.other_bytes = 0
    for path in (run.directory, run.directory / RUN_FILE, run.directory / END_FILE):
        with suppress(FileNotFoundError):
            run.other_bytes += path.stat().st_blocks * STAT_BLOCK_BYTES


@dataclass
class _Deleted:
    """What has been deleted of one source since the last line of the log."""

    oldest_ns: int
    newest_ns: int
    """When the oldest and the newest file began."""
    sample_files: int = 0
    summary_files: int = 0
    size_bytes: int = 0


class DeletionLog:
    """Accounts for every file that the history deletes: the first at once, and then in a line a minute."""

    def __init__(self) -> None:
        self.reason = ""
        """The limits that are in force."""
        self.total_bytes = 0
        self._waiting: dict[Path, _Deleted] = {}
        self._due_s = -math.inf

    def add(self, run: Path, file: SegmentFile) -> None:
        deleted = self._waiting.setdefault(run.parent, _Deleted(file.first_ns, file.first_ns))
        deleted.oldest_ns = min(deleted.oldest_ns, file.first_ns)
        deleted.newest_ns = max(deleted.newest_ns, file.first_ns)
        if file.kind == RAW:
            deleted.sample_files += 1
        else:
            deleted.summary_files += 1
        deleted.size_bytes += file.size_bytes
        self.total_bytes += file.size_bytes

    def write_if_due(self, now_s: float) -> None:
        if self._waiting and now_s >= self._due_s:
            self._due_s = now_s + LOG_PERIOD_S
            self.write()

    def write(self) -> None:
        for source, deleted in self._waiting.items():
            log.info(
                "deleted %d files of samples and %d of summaries (%s) from %s, begun from %s to %s,"
                " to keep within %s",
                deleted.sample_files,
                deleted.summary_files,
                mebibytes(deleted.size_bytes),
                printable(str(source)),
                utc_text(deleted.oldest_ns),
                utc_text(deleted.newest_ns),
                self.reason,
            )
        self._waiting = {}


class HeldRanges:
    """What stopped views have asked to keep, and which of the history's files that spares.

    The main loop takes requests and the writing thread chooses files; they share only dicts that are replaced
    whole. `save` is given the requests when they change, since a successor evicts before anyone has asked
    again.
    """

    def __init__(self, saved: HoldRequests, save: Callable[[HoldRequests], None]) -> None:
        lapses_s = time.monotonic() + HOLD_LEASE_S
        self._leases = {holder: (lapses_s, ranges) for holder, ranges in saved.items()}
        self._refusals: dict[WantedRange, str] = {}
        self._files: set[Path] = set()
        self._save = save

    def request(self, request: WantHolds) -> HoldNotes:
        """Replace a holder's ranges. A new one has no note until the history has next been surveyed."""
        now_s, before = time.monotonic(), self._wanted()
        leases = {h: each for h, each in self._leases.items() if each[0] > now_s and h != request.holder}
        granted = request.ranges[: max(MAX_RANGES - sum(len(own) for _, own in leases.values()), 0)]
        self._leases = leases | ({request.holder: (now_s + request.lease_s, granted)} if granted else {})
        if self._wanted() != before:
            self._save(self._wanted())
        notes = [self._refusals.get(each, "") for each in granted]
        return HoldNotes(notes=(*notes, *[TOO_MANY] * (len(request.ranges) - len(granted))))

    def choose_files(
        self, files_of: Callable[[WantedRange], Mapping[Path, int]], budget_bytes: int
    ) -> set[Path]:
        """The files to keep. Each range is kept whole or not at all; `files_of` gives its files' sizes.

        What is on a screen comes first. Of that, what is kept already stays, and then the smallest.
        """
        now_s, found = time.monotonic(), dict[WantedRange, Mapping[Path, int]]()
        for wanted in {each for lapses_s, own in self._leases.values() if lapses_s > now_s for each in own}:
            with suppress(PipelineError):  # Its source has been removed.
                found[wanted] = files_of(wanted)

        def rank(wanted: WantedRange) -> tuple[bool, int]:
            return wanted.is_spare, _size_bytes(found[wanted], but=self._files)

        room_bytes, files, refusals = int(HISTORY_SHARE * budget_bytes), set[Path](), {}
        for wanted in sorted(found, key=lambda each: (*rank(each), _size_bytes(found[each]))):
            needed_bytes = _size_bytes(found[wanted], but=files)
            if needed_bytes <= room_bytes:
                room_bytes -= needed_bytes
                files.update(found[wanted])
            else:
                refusals[wanted] = (
                    f"the range needs {mebibytes(needed_bytes)} of the history and {mebibytes(room_bytes)} is"
                    " free for it, so its samples will expire with the history; zoom in, or raise --history"
                )
        self._files, self._refusals = files, refusals
        return files

    def _wanted(self) -> HoldRequests:
        return {holder: own for holder, (_, own) in self._leases.items()}


def _size_bytes(files: Mapping[Path, int], but: Collection[Path] = ()) -> int:
    return sum(size_bytes for path, size_bytes in files.items() if path not in but)
