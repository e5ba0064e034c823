"""Turn a hub's range into the signal groups that every format is written from.

An archive is read in place, with its files held open. A live hub is first copied to a spool, since a file is
far slower to write than the rings are to read, and they would roll meanwhile.

This module loads no kernel for a live hub, since a remote viewer exports too and does without numba.
"""

from __future__ import annotations

import heapq
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from pipeline.client.hub import Hub, short_signals
from pipeline.client.keys import SignalKey
from pipeline.client.missing_samples import by_cause, signal_groups, summed_coverage
from pipeline.client.reading import RangeReader
from pipeline.errors import PipelineError, UnknownSignalError
from pipeline.export.job import ExportBlock, ExportedSignal, Job, SignalGroup, raw_extent_ns, read_array
from pipeline.protocol.results import CountedGap, Coverage, Gap, Run, Trace

if TYPE_CHECKING:
    from pipeline.archive.disk_view import DiskView
    from pipeline.client.archived import ArchiveHub
    from pipeline.client.queries import DirectHub
    from pipeline.store.query.signal_range import RawPart, SignalRange
    from pipeline.store.query.signal_reader import SignalReader
    from pipeline.store.query.span_finder import SharedSpans

GENERATION_CYCLES = 2**44
"""Room for the cycles of one generation, so that cycle numbers rise from one generation to the next."""
MAX_ATTEMPTS = 20
"""To open a history's files, which may roll between their listing and their opening."""
SPOOLING_SHARE = 0.1
"""How much of the progress shown is for copying a live hub."""
SIGNALS_PER_QUERY = 256
SHARED_SPANS_S = 0.05
"""How long one look at the rings serves, which is far less than the shortest ring lasts."""
_WITHIN_AN_EPOCH = ("loss", "pause")
"""At any other gap a signal's type may change, or a cycle be cut short."""
_INT64 = np.dtype(np.int64)


class DamageFoundError(Exception):
    """An archive has damage that was not known when it was opened. The export should start again."""


@contextmanager
def opened(
    hub: Hub, job: Job, range_ns: tuple[int, int], folder: Path, *, with_cycles: bool
) -> Iterator[None]:
    """Give a job its signal groups, which end at the samples that are newest now.

    Reading one raises DamageFoundError if it meets damage; the next opening then has a gap there. Any spool
    is made in `folder`.
    """
    with ExitStack() as files:
        if not hasattr(hub, "manifest"):  # `isinstance` would have to import the archive, and so numba.
            spool = files.enter_context(tempfile.TemporaryFile(dir=folder))
            job.begin(_spooled_groups(hub, job, range_ns, spool, with_cycles=with_cycles), SPOOLING_SHARE)
            yield
            return
        from pipeline.store.query.view import GoneError, HoleError

        archive, groups = cast("ArchiveHub", hub), []
        job.shot, job.remarks = archive.manifest.shot, archive.notes()
        try:
            try:
                groups = _archive_groups(archive, job.signals, range_ns, files)
                if archive.manifest.kind != "history" and archive.is_gone:
                    raise GoneError
                job.begin(groups, 0.0)
                yield
            except HoleError:
                for group in groups:
                    group.find_damage(archive, job)
                raise DamageFoundError from None
        except GoneError:
            raise PipelineError(
                "the samples were deleted before they could be exported, so no file was made"
            ) from None


# An archive


@dataclass(eq=False, kw_only=True)
class _ArchiveGroup(SignalGroup):
    """Its files are held open, so it gives every sample that it listed, whatever is deleted meanwhile."""

    samples: SignalRange
    parts: list[RawPart]
    sample_count: int
    coverage: Coverage
    names: dict[ExportedSignal, str] = field(default_factory=dict)
    """What the archive calls each signal."""
    first_cycles: dict[int, int] = field(default_factory=dict)
    """The number of each generation's first cycle. All the groups of an export agree on these."""

    def add(self, signal: ExportedSignal, name: str) -> None:
        self.signals.append(signal)
        self.names[signal] = name
        views = (part.span.view for part in self.parts)
        signal.dtypes = list(dict.fromkeys(view.plan.signals[view.column_of(name)].dtype for view in views))
        signal.samples = self.sample_count
        signal.take_coverage(self.coverage)

    def blocks(self, signals: Sequence[ExportedSignal], max_samples: int) -> Iterator[ExportBlock]:
        for block in self.samples.blocks([self.names[each] for each in signals], max_samples, self.parts):
            gap_count = sum(gap.cause != "expired" for gap in block.gaps)
            for each in signals:
                each.gaps += gap_count
            # Every group of a source has every cycle of a generation, so an index tells its cycle.
            indices, elements = block.indices, block.view.plan.elements
            per_cycle = elements // indices.step
            starts = range(-indices.start % per_cycle, len(indices), per_cycle)
            cycle = self.first_cycles[block.view.origin] + (indices.start + starts.start) // elements
            yield ExportBlock(
                block.time_ns, block.producer_ns, block.values, block.gaps, starts, cycle, block.run
            )

    def find_damage(self, hub: ArchiveHub, job: Job) -> None:
        """Check every batch, so that however many are damaged, the export starts again only once."""
        for part in self.parts:
            segments = cast("DiskView", part.span.view).raw.segments
            for segment in segments:
                job.report_again()
                segment.check()
            if any(segment.faults for segment in segments):
                hub.reader(self.source_id or "").check(segments[0].path.parent)


def _archive_groups(
    hub: ArchiveHub, signals: Sequence[ExportedSignal], range_ns: tuple[int, int], files: ExitStack
) -> list[_ArchiveGroup]:
    """Signals that share their times are read together, so that each batch is read once."""
    keys = {}
    for each in signals:
        try:
            keys[each] = hub.resolve(each.column.key)
        except UnknownSignalError:
            each.is_missing = True
    first_names = {
        (source_id, name): names[0]
        for source_id in {key.source_id for key in keys.values()}
        for names in signal_groups([s.name for s in plan.signals] for plan in hub.reader(source_id).plans())
        for name in names
    }
    groups: dict[SignalKey, _ArchiveGroup] = {}
    for each, key in keys.items():
        shared = key._replace(name=first_names.get(key[:2], key.name))
        if shared not in groups:
            groups[shared] = _open_group(hub, each.column.key, range_ns, files)
        groups[shared].add(each, key.name)
    origins = sorted({origin for group in groups.values() for origin in group.generations})
    first_cycles = {origin: number * GENERATION_CYCLES for number, origin in enumerate(origins)}
    for group in groups.values():
        group.first_cycles = first_cycles
    return [group for group in groups.values() if group.signals[0].samples]


def _open_group(hub: ArchiveHub, key: str, range_ns: tuple[int, int], files: ExitStack) -> _ArchiveGroup:
    from pipeline.store.query.view import GoneError, HoleError

    resolved, attempts = hub.resolve(key), 0
    while True:
        try:
            with ExitStack() as own_files:
                group = _held_group(hub.signal_reader(key).range(*range_ns), resolved, own_files)
                files.push(own_files.pop_all())
                return group
        except GoneError as error:
            attempts += not isinstance(error, HoleError)
            if attempts == MAX_ATTEMPTS:
                raise
            hub.reader(resolved.source_id).forget()


def _held_group(samples: SignalRange, key: SignalKey, files: ExitStack) -> _ArchiveGroup:
    def coverage(start_ns: int, stop_ns: int, max_gaps: int) -> Coverage:
        """Of these very spans, where a fresh query might find that the history had rolled."""
        return replace(samples, start_ns=start_ns, stop_ns=stop_ns).coverage(max_gaps)

    parts = []
    for part in samples.raw_parts():
        view = cast("DiskView", part.span.view).held(part.indices, files)
        parts.append(part._replace(span=replace(part.span, view=view)))
    return _ArchiveGroup(
        elements={part.span.view.plan.elements if key.element is None else 1 for part in parts},
        has_producer_times=True,
        source_id=key.source_id,
        generations=frozenset(part.span.view.origin for part in parts),
        runs=samples.runs(),
        samples=samples,
        parts=parts,
        sample_count=samples.count(),
        coverage=summed_coverage(coverage, samples.start_ns, samples.stop_ns),
    )


# A live hub


class _SharedSpansHub:
    """The queries that spooling asks of a local hub, with a group's spans found once for all its signals.

    Finding them is much of the cost of a query, and a group may have thousands of signals.
    """

    def __init__(self, hub: DirectHub) -> None:
        self._hub, self._due_s = hub, 0.0
        self._shared: SharedSpans = {}

    def runs(self, key: str) -> list[Run]:
        return self._reader(key).runs()

    def coverage(self, key: str, start_ns: int, stop_ns: int, max_gaps: int) -> Coverage:
        return self._reader(key).coverage(start_ns, stop_ns, max_gaps)

    def read(self, key: str, start_ns: int, stop_ns: int) -> Trace:
        return self._reader(key).read(start_ns, stop_ns)

    def read_first(self, key: str, start_ns: int, stop_ns: int, count: int) -> Trace:
        return self._reader(key).first(start_ns, stop_ns, count)

    def _reader(self, key: str) -> SignalReader:
        if time.monotonic() >= self._due_s:
            self._shared, self._due_s = {}, time.monotonic() + SHARED_SPANS_S
        return self._hub.signal_reader_of(self._hub.resolve(key), self._shared)


class _SpooledBlock(NamedTuple):
    """In the spool it has its times, its values, and then any places at which cycles start."""

    offset_bytes: int
    samples: int
    dtype: np.dtype[Any]
    cycles: int | None
    """None unless the format needs them."""
    gaps: tuple[Gap, ...]
    run: int


@dataclass(eq=False, kw_only=True)
class _SpooledGroup(SignalGroup):
    """One signal of a live hub, as far as it has been copied to the spool."""

    hub: Hub
    spool: IO[bytes]
    with_cycles: bool
    expected_samples: int
    """As many as were raw when the export began."""
    spooled: list[_SpooledBlock] = field(default_factory=list)
    last_ns: int = 0

    def blocks(self, signals: Sequence[ExportedSignal], max_samples: int) -> Iterator[ExportBlock]:
        for offset_bytes, samples, dtype, cycles, gaps, run in self.spooled:
            values_bytes = offset_bytes + _INT64.itemsize * samples
            starts = read_array(self.spool, values_bytes + dtype.itemsize * samples, _INT64, cycles or 0)
            for first in range(0, samples, max_samples):
                count = min(max_samples, samples - first)
                time_ns = read_array(self.spool, offset_bytes + _INT64.itemsize * first, _INT64, count)
                values = read_array(self.spool, values_bytes + dtype.itemsize * first, dtype, count)
                own_gaps = [gap for gap in gaps if time_ns[0] <= gap.stop_ns <= time_ns[-1]]
                own_starts = starts[(starts >= first) & (starts < first + count)] - first
                yield ExportBlock(
                    time_ns, None, [values], own_gaps, range(count) if cycles is None else own_starts, run=run
                )

    def append(self, trace: Trace, run: int) -> None:
        """Spool the signal's next samples, in a block for each stretch over which its type cannot change."""
        (signal,) = self.signals
        from_ns, gaps = int(trace.time_ns[0]), list[Gap]()
        if self.spooled and self.spooled[-1].run == run:
            from_ns = self.last_ns
        elif self.spooled:
            gaps.append(Gap(self.last_ns, from_ns, "restart"))
        self.last_ns = int(trace.time_ns[-1])
        gaps += [gap for gap in trace.gaps if from_ns <= gap.start_ns < gap.stop_ns <= self.last_ns]
        signal.gaps += sum(gap.cause != "expired" for gap in gaps)
        cuts = [int(trace.time_ns.searchsorted(g.stop_ns)) for g in gaps if g.cause not in _WITHIN_AN_EPOCH]
        for first, end in pairwise(sorted({0, *cuts, len(trace)})):
            time_ns, values = trace.time_ns[first:end], trace.values[first:end]
            ends_ns = int(time_ns[0]), int(time_ns[-1])
            if cuts:  # A read across a cut gives one type for both sides, which may round one of them.
                alone = self.hub.read(signal.column.key + self.runs[run].suffix, *ends_ns)
                values = alone.values if len(alone) == len(values) else values
            own_gaps = tuple(gap for gap in gaps if ends_ns[0] <= gap.stop_ns <= ends_ns[1])
            self._write(Trace(time_ns, values, own_gaps), run)

    def count_overtaken(self, expired: Sequence[Gap]) -> None:
        """Once all is read: the samples that the rings dropped before their turn have expired too."""
        (signal,) = self.signals
        samples = self.expected_samples - signal.samples
        if signal.extent_ns is None or samples <= 0:
            return
        first_ns, last_ns = signal.extent_ns
        start_ns = min((gap.start_ns for gap in expired), default=first_ns - 1)
        stop_ns = max((gap.stop_ns for gap in expired), default=last_ns + 1)
        lacking_ns = (last_ns - first_ns) * samples // max(self.expected_samples - 1, 1)
        overtaken = CountedGap(start_ns, stop_ns, "expired", samples=samples, lacking_ns=lacking_ns)
        signal.lacking = by_cause((*signal.lacking, overtaken))

    def _write(self, trace: Trace, run: int) -> None:
        (signal,), time_ns, dtype = self.signals, trace.time_ns, trace.values.dtype
        arrays, cycles = [time_ns, trace.values], None
        if self.with_cycles and signal.info:
            key = f"{signal.info.key}[0]{self.runs[run].suffix}"
            firsts = self.hub.read(key, int(time_ns[0]), int(time_ns[-1]))
            arrays.append(time_ns.searchsorted(firsts.time_ns))
            cycles = len(firsts)
        self.spooled.append(_SpooledBlock(self.spool.tell(), len(trace), dtype, cycles, trace.gaps, run))
        self.spool.writelines(np.ascontiguousarray(array).data for array in arrays)
        signal.samples += len(trace)
        if dtype not in signal.dtypes:
            signal.dtypes.append(dtype)


class _Found(NamedTuple):
    """What a live hub has of a signal in the range."""

    coverage: Coverage
    runs: list[Run]
    trace: Trace | None = None
    """All of its samples, if they are few."""


def _spooled_groups(
    hub: Hub, job: Job, range_ns: tuple[int, int], spool: IO[bytes], *, with_cycles: bool
) -> list[_SpooledGroup]:
    """A group for each signal that has samples. The short ones are spooled at once, many to a query."""
    groups, readers = list[_SpooledGroup](), list[tuple[_SpooledGroup, RangeReader]]()
    queries = cast(Hub, _SharedSpansHub(cast("DirectHub", hub))) if hasattr(hub, "signal_reader_of") else hub
    for number, signal in enumerate(job.signals):
        job.report(0.0)
        if number % SIGNALS_PER_QUERY == 0:
            keys = [each.column.key for each in job.signals[number : number + SIGNALS_PER_QUERY]]
            short = _find_short(queries, short_signals(hub, keys, *range_ns), range_ns)
        key, array = signal.column.key, signal.info if with_cycles and not signal.is_element else None
        try:
            coverage, runs, trace = short.get(key) or _find(queries, key, range_ns)
            signal.take_coverage(coverage)
            group = _SpooledGroup(
                signals=[signal],
                elements={array.elements if array else 1},
                runs=runs,
                hub=queries,
                spool=spool,
                with_cycles=bool(array),
                expected_samples=coverage.raw_samples,
            )
            groups.append(group)
            if trace:
                group.append(trace, 0)
            elif signal.extent_ns and runs:
                readers.append((group, RangeReader(queries, key, *signal.extent_ns, runs)))
            else:
                group.count_overtaken([])
        except UnknownSignalError:
            signal.is_missing = True
    _spool_oldest_first(readers, job)
    return [group for group in groups if group.spooled]


def _find(hub: Hub, key: str, range_ns: tuple[int, int]) -> _Found:
    coverage = hub.coverage(key, *range_ns, max_gaps=1)
    extent_ns = raw_extent_ns(coverage)
    return _Found(coverage, [run for run in hub.runs(key) if run.meets(*extent_ns)] if extent_ns else [])


def _find_short(hub: Hub, short: list[dict[str, Trace]], range_ns: tuple[int, int]) -> dict[str, _Found]:
    """Complete what `short_signals` has read. Signals with the same times share their queries."""
    found: dict[str, _Found] = {}
    for alike in short:
        key, example = next(iter(alike.items()))
        with suppress(UnknownSignalError):  # Each is then asked by itself.
            coverage, runs, _ = _find(hub, key, range_ns)
            if len(runs) == 1 and coverage.raw_samples == len(example):  # Or the rings have moved on since.
                found |= {key: _Found(coverage, runs, trace) for key, trace in alike.items()}
    return found


def _spool_oldest_first(readers: list[tuple[_SpooledGroup, RangeReader]], job: Job) -> None:
    """Of all the signals, since the oldest samples are those that the rings overwrite next."""

    def age(number: int) -> tuple[int, int, int]:
        reader = readers[number][1]
        return reader.run - len(reader.runs), reader.next_ns, number

    waiting = sorted(map(age, range(len(readers))))
    signals_done = float(len(job.signals) - len(readers))
    while waiting:
        job.report(min(signals_done / len(job.signals), 1.0) * SPOOLING_SHARE)
        *_, number = heapq.heappop(waiting)
        group, reader = readers[number]
        signal, share_before = group.signals[0], reader.share_done
        try:
            block = reader.read()
            if block.trace:
                group.append(block.trace, block.run)
        except UnknownSignalError:
            signal.is_missing = True
        if reader.is_done or signal.is_missing:
            signals_done += 1 - share_before
            group.count_overtaken(reader.expired)
        else:
            signals_done += reader.share_done - share_before
            heapq.heappush(waiting, age(number))
