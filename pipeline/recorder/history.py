"""Write the rolling history, and keep it within its budget and its age."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator
from concurrent.futures import Executor
from contextlib import suppress
from pathlib import Path

from pipeline.archive.copier import BLOCK_BYTES, Copier
from pipeline.archive.layout import MANIFEST_FILE, Manifest, check_is_history, load_manifest, save_manifest
from pipeline.archive.source_reader import SourceReader
from pipeline.archive.writer import SEGMENT_BYTES, mend_archive
from pipeline.errors import PipelineError, reason_of
from pipeline.protocol.messages import Source
from pipeline.protocol.recorder import HistoryStatus
from pipeline.protocol.triggers import WantedRange
from pipeline.recorder import disk
from pipeline.recorder.context import Context
from pipeline.recorder.copiers import Copiers, name_of
from pipeline.recorder.eviction import RAW, DeletionLog, Eviction, Inventory, RunFiles
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.query.signal_reader import SignalReader
from pipeline.store.query.view import GoneError
from pipeline.text import mebibytes

OPEN_PARTS = 64
"""The open segments of each level take at most one such part of the budget, since they cannot be evicted."""
MIN_SEGMENT_BYTES = 2**15
AGE_PARTS = 8
"""A segment is sealed within one such part of the age, and so outstays it by no more."""
RETRY_S = 2.0
EVICTING_SHARE = 0.05
"""The most of the time that evicting takes. A large history is slow to survey, but seldom needs it."""


class HistoryWriter:
    """Copies every source into the history, and deletes the oldest files to make room.

    It also keeps a margin of the disk free. A fault stops nothing else: it is a warning, and the history is
    tried again.
    """

    def __init__(self, context: Context, syncing: Executor) -> None:
        self._context, self._syncing, self._hub = context, syncing, context.hub()
        self._directory, self._deletions = context.history_dir, DeletionLog()
        self._inventory = Inventory(self._directory, self._deletions)
        self._folder = disk.OpenFolder(self._directory)
        self._copiers = Copiers(self._hub, self._begin)
        self._manifest: Manifest | None = None
        self._is_checked = False
        self._segment_bytes = self._segment_size(context.settings.history_bytes)
        self._retry_s = self._evict_s = 0.0
        self._sealed_s = time.monotonic()

    def advance(self) -> bool:
        """Write the next blocks, and evict. Returns whether there is more to write at once."""
        if time.monotonic() < self._retry_s:
            return False
        try:
            if self._manifest and self._folder.is_replaced:  # A user has moved it, and a new one begins.
                self._copiers.abandon()
                self._manifest = None
            self._update_manifest()
            is_behind = self._copiers.advance()
            began_s = time.monotonic()
            if began_s >= self._evict_s:
                began_cpu_s = time.thread_time()
                self._evict()
                self._evict_s = began_s + (time.thread_time() - began_cpu_s) / EVICTING_SHARE
        except (OSError, PipelineError) as error:
            self._fail(error)
            return False
        self._context.warn("history", "")
        self._deletions.write_if_due(time.monotonic())
        return is_behind

    def give_way(self) -> bool:
        """Make room for a shot's next block, if the disk lacks it. Returns whether anything was deleted."""
        before_bytes = self._deletions.total_bytes
        with suppress(OSError):
            free_bytes, margin_bytes = disk.margins(self._directory)
            if free_bytes < margin_bytes + BLOCK_BYTES and self._is_ours:
                self._evict(extra_bytes=BLOCK_BYTES)
        return self._deletions.total_bytes > before_bytes

    def close(self) -> None:
        with suppress(OSError):
            self._copiers.close()
            if self._manifest:
                self._evict()
        self._deletions.write()
        self._folder.close()

    @property
    def _is_ours(self) -> bool:
        """Whether the folder is the one that has been found to be a history of a version that is known."""
        return self._is_checked and not self._folder.is_replaced

    def _fail(self, error: Exception) -> None:
        self._context.warn(
            "history", f"cannot write the history in {self._directory} ({reason_of(error)}); trying again"
        )
        self._copiers.abandon()
        self._manifest, self._retry_s = None, time.monotonic() + RETRY_S
        if self._is_ours:
            with suppress(OSError):
                self._evict()

    def _begin(self, source: Source) -> Copier:
        store, store_id = self._hub.store(source.id), self._hub.state.store_id(source)
        return Copier(self._directory, name_of(source), store, store_id, segment_bytes=self._segment_bytes)

    def _update_manifest(self) -> None:
        """Begin or take over the history's folder, or else save any new calibration or layout."""
        tables = self._context.manifest_tables()
        if self._manifest is None:
            self._is_checked = False
            check_is_history(self._directory)
            disk.make_folder(self._directory, self._context.settings.group)
            self._folder.reopen()
            is_old = (self._directory / MANIFEST_FILE).exists()
            created_ns = load_manifest(self._directory).created_ns if is_old else self._context.now_ns()
            self._is_checked = True
            manifest = Manifest(kind="history", created_ns=created_ns, **tables)
            save_manifest(self._directory, manifest)
            mend_archive(self._directory)
            self._manifest, self._inventory = manifest, Inventory(self._directory, self._deletions)
            return
        manifest = self._manifest.model_copy(update=tables)
        if manifest != self._manifest:
            self._manifest = manifest
            self._syncing.submit(save_manifest, self._directory, manifest)

    def _evict(self, extra_bytes: int = 0) -> None:
        """Delete what is beyond the limits, leaving the disk's margin and `extra_bytes` free."""
        context, settings = self._context, self._context.settings
        age_s = settings.history_age_s
        is_due = age_s and time.monotonic() - self._sealed_s >= max(age_s / AGE_PARTS, 1)
        runs = self._survey(self._seal() if is_due else ())
        free_bytes, margin_bytes = disk.margins(self._directory)
        used_bytes = sum(run.size_bytes for run in runs)
        room_bytes = max(used_bytes + free_bytes - margin_bytes - extra_bytes, 0)
        budget_bytes = min(settings.history_bytes, room_bytes)
        is_cramped = budget_bytes < settings.history_bytes
        limit = "the disk's room for" if is_cramped else "its budget of"
        age_limit = f" and its age of {age_s:g} s" if age_s else ""
        self._deletions.reason = f"{limit} {mebibytes(budget_bytes)}{age_limit}"
        held = context.held_ranges.choose_files(self._files_of, budget_bytes)
        eviction = Eviction(runs, budget_bytes, age_s, time.time(), held)
        self._inventory.delete(eviction.to_delete)
        if eviction.size_bytes > budget_bytes:
            runs = self._survey(self._seal())
            eviction = Eviction(runs, budget_bytes, age_s, time.time(), held)
            self._inventory.delete(eviction.to_delete)
        self._segment_bytes = self._segment_size(budget_bytes)
        for copier in self._copiers.copiers:
            copier.segment_bytes = self._segment_bytes
        cramped = f"the disk has room for only {mebibytes(budget_bytes)} of history; free some of it"
        context.warn("room", cramped if is_cramped else "")
        context.history = HistoryStatus(
            budget_bytes=settings.history_bytes,
            size_bytes=eviction.size_bytes,
            oldest_ns=min((kind[0].first_ns for run in runs for kind in run.kinds if kind), default=None),
            oldest_raw_ns=self._oldest_raw_ns(runs),
            missed_samples=self._copiers.missed_samples,
        )

    def _files_of(self, wanted: WantedRange) -> dict[Path, int]:
        """The files that have a range's samples, with their sizes."""
        reader, files = self._hub.disk(wanted.source_id), dict[Path, int]()
        assert reader is not None
        reader.forget()
        start_ns, stop_ns = wanted.range_ns
        for run in reader.listed():
            is_wanted = not wanted.signals or not run.signals.columns.keys().isdisjoint(wanted.signals)
            if not is_wanted or not any(s.start_ns <= stop_ns and start_ns <= s.stop_ns for s in run.spans):
                continue
            with suppress(GoneError, FileNotFoundError):  # Someone else has deleted it.
                for segment in run.load().segments_in(start_ns, stop_ns):
                    files[segment.path] = segment.path.stat().st_blocks * disk.STAT_BLOCK_BYTES
        return files

    def _oldest_raw_ns(self, runs: list[RunFiles]) -> int | None:
        """From when on every signal has its raw samples. A fast one loses them long before a slow one."""
        firsts_ns = [run.kinds[RAW][0].first_ns for run in runs if run.kinds[RAW]]
        if not firsts_ns:
            return None
        readers = (self._hub.disk(source.id) for source in self._hub.state.sources)
        return max([min(firsts_ns), *(ns for reader in readers if reader for ns in _raw_starts_ns(reader))])

    def _survey(self, sealed: Collection[Path]) -> list[RunFiles]:
        return self._inventory.survey({writer.directory for writer in self._copiers.writers}, sealed)

    def _seal(self) -> set[Path]:
        """Finish every open segment, so that it can be evicted. Returns the open runs' folders."""
        self._sealed_s = time.monotonic()
        for writer in self._copiers.writers:
            writer.seal()
        return {writer.directory for writer in self._copiers.writers}

    def _segment_size(self, budget_bytes: int) -> int:
        share_bytes = budget_bytes // (OPEN_PARTS * max(len(self._copiers.writers), 1))
        return min(max(share_bytes, MIN_SEGMENT_BYTES), SEGMENT_BYTES)


def _raw_starts_ns(reader: SourceReader) -> Iterator[int]:
    """When the raw samples start, for each signal group that has lost some. One that began late has not."""
    reader.forget()
    for name in {signals.records[0].name for signals in reader.signal_sets()}:
        held = SignalReader(None, name, disk=reader).coverage(-ENDLESS_NS, ENDLESS_NS, max_gaps=0)
        if held.raw and (held.summarised or any(span.indices.start for span in reader.spans(name, None)[:1])):
            # What is held for a stopped view may be raw long before the rest.
            lost_ns = held.summarised[-1].stop_ns if held.summarised else -ENDLESS_NS
            yield next((span.start_ns for span in held.raw if span.stop_ns > lost_ns), lost_ns)
        elif held.summarised:
            yield held.summarised[-1].stop_ns
