"""One export as a format's writer sees it: the chosen signals, in groups that are read a block at a time.

It is the same whichever hub the samples come from. The job also words the notes on what the file lacks.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.analysis.samples import calibrated
from pipeline.client.missing_samples import (
    amount_text,
    by_cause,
    missing_text,
    seconds_text,
    span_text,
)
from pipeline.errors import PipelineError
from pipeline.protocol.queries import SignalInfo
from pipeline.protocol.ranges import EARLIEST_NS, LATEST_NS
from pipeline.protocol.results import CountedGap, Coverage, Gap, Run
from pipeline.protocol.settings import Calibration
from pipeline.text import printable

MAX_NOTES_OF_A_KIND = 3
MIN_EDGE_NS = 10**9
"""Sources never start and stop at one instant, so a signal must fall this far short to be noted."""
_UNCOUNTED_CAUSES = ("restart", "config", "expired", "not held", "stalled", "silent")
"""No sample was due in the first two, and the rest have notes of their own."""
VERSION = 1
MAX_BLOCK_SAMPLES = 2**16
MAX_BLOCK_CELLS = 2**21
"""The most values in memory, of all the signals that are read side by side."""


@dataclass(frozen=True)
class Exported:
    """A signal that the caller wants in the file."""

    name: str
    """What the file calls it."""
    key: str
    calibration: Calibration | None


@dataclass(eq=False)
class ExportedSignal:
    """One signal of an export, and what has been found out about it."""

    column: Exported
    info: SignalInfo | None = None
    is_element: bool = False
    dtypes: list[np.dtype[Any]] = field(default_factory=list)
    """Its types in the range: more than one if a CONFIG changed it."""
    samples: int = 0
    gaps: int = 0
    lacking: tuple[CountedGap, ...] = ()
    """What the range notes of it, with one gap for each cause."""
    extent_ns: tuple[int, int] | None = None
    """The times of its first and last raw sample in the range."""
    is_missing: bool = False

    @property
    def name(self) -> str:
        return printable(self.column.name)

    def take_coverage(self, coverage: Coverage) -> None:
        self.lacking, self.extent_ns = by_cause(coverage.gaps), raw_extent_ns(coverage)

    @property
    def expired(self) -> CountedGap | None:
        """Its samples in the range that are no longer raw, as one gap."""
        return next((gap for gap in self.lacking if gap.cause == "expired"), None)

    def notes(self, origin_ns: int, range_ns: tuple[int, int]) -> Iterator[str]:
        """What it lacks, each to follow its name. `range_ns` is as far as any exported signal reaches."""
        everything, expired = (EARLIEST_NS, LATEST_NS), self.expired
        if self.is_missing:
            yield " went missing during the export" if self.samples else " is missing"
        elif expired:
            amount = f"{amount_text(expired)} {span_text(expired, origin_ns, everything)}"
            yield f": {'some' if self.samples else 'all'} of its raw samples have expired, {amount}"
        elif not self.samples:
            yield " has no samples in this range"
        if not self.samples:
            return
        inner = [gap for gap in self.lacking if gap.cause not in _UNCOUNTED_CAUSES and gap.samples]
        clauses = [f" has {self.gaps:,} gap{'s' * (self.gaps > 1)}"] if self.gaps else []
        if inner:
            clauses.append(f" lacks {missing_text(inner, origin_ns, everything)}")
        if clauses:
            yield ", and".join(clauses)
        for gap in self.lacking:
            is_long = min(gap.stop_ns, range_ns[1]) - max(gap.start_ns, range_ns[0]) > MIN_EDGE_NS
            if gap.cause == "not held" and is_long:
                yield f" has no samples before {seconds_text(gap.stop_ns - origin_ns)} s"
            elif gap.cause == "stalled" and is_long:
                yield f" has no samples after {seconds_text(gap.start_ns - origin_ns)} s"


class ExportBlock(NamedTuple):
    """One or more consecutive samples of a group's signals, over which no type changes."""

    time_ns: NDArray[np.int64]
    producer_ns: NDArray[np.int64] | None
    values: list[NDArray[Any]]
    gaps: list[Gap]
    """The gaps that end at one of its samples."""
    cycle_starts: NDArray[np.int64] | range
    """The places of the samples that open a cycle, where the format needs them."""
    first_cycle: int = 0
    """The number of the first of those cycles, on which all the groups of a `source_id` agree."""
    run: int = 0
    """The place of its run in the group's `runs`."""


@dataclass(eq=False, kw_only=True)
class SignalGroup(ABC):
    """Signals that share their times, and so are read together. It has at least one sample."""

    signals: list[ExportedSignal] = field(default_factory=list)
    elements: set[int]
    """The samples in a cycle: more than one number if a CONFIG changed it."""
    has_producer_times: bool = False
    source_id: str | None = None
    """Given only if its cycles are numbered, as they are in an archive."""
    generations: frozenset[int] = frozenset()
    runs: list[Run] = field(default_factory=list)
    """The runs that reach into the range, oldest first."""

    @abstractmethod
    def blocks(self, signals: Sequence[ExportedSignal], max_samples: int) -> Iterator[ExportBlock]:
        """The samples of some of its signals, run after run and each run in time order."""


@dataclass
class Job:
    """What a format's writer is given. It reads each signal once, through `blocks` or `typed_blocks`.

    Those apply the calibration and report the progress, and so raise if the export is cancelled.
    """

    signals: list[ExportedSignal]
    """In the order chosen. One with no samples is in no group."""
    origin_ns: int
    is_calibrated: bool
    report: Callable[[float], None]
    """Takes the share done, and raises if the export is to stop."""
    groups: list[SignalGroup] = field(default_factory=list)
    shot: dict[str, Any] | None = None
    remarks: list[str] = field(default_factory=list)
    """The notes that are not about one signal's samples."""
    left_out_samples: int = 0
    _share: float = 0.0
    _share_of_a_sample: float = 0.0

    def begin(self, groups: Sequence[SignalGroup], share_done: float) -> None:
        self.groups, self._share = list(groups), share_done
        self._share_of_a_sample = (1 - share_done) / max(self.samples, 1)

    @property
    def samples(self) -> int:
        return sum(each.samples for each in self.signals) - self.left_out_samples

    def notes(self) -> tuple[str, ...]:
        """A line for each thing that the file lacks. They are complete once every block has been read."""
        return (*self._notes_on_signals(), *self.remarks)

    def _notes_on_signals(self) -> Iterator[str]:
        """A thousand signals with the same gap make one line."""
        ends_ns = [end_ns for each in self.signals for end_ns in each.extent_ns or ()] or [0]
        start_ns = min(ends_ns)
        if self.shot:  # It has a slow signal's last value from before its window, which makes no other late.
            capture = self.shot["capture"]
            start_ns = max(start_ns, int(capture["time_ns"]) - int(capture["pre_ns"]))
        range_ns, names = (start_ns, max(ends_ns)), dict[str, list[str]]()
        for each in self.signals:
            for note in each.notes(self.origin_ns, range_ns):
                names.setdefault(note, []).append(each.name)
        for note, own in names.items():
            if len(own) > MAX_NOTES_OF_A_KIND:
                yield f"{own[0]}{note}; the same goes for {len(own) - 1:,} other signals"
            else:
                yield from (name + note for name in own)

    def applied(self, signal: ExportedSignal) -> Calibration | None:
        """The calibration that is applied to a signal's values in the file, if any is."""
        calibration = signal.column.calibration
        return calibration if self.is_calibrated and calibration and not calibration.is_identity else None

    def dtype(self, signal: ExportedSignal) -> np.dtype[Any]:
        """One type that holds all of a signal's values."""
        raw = np.result_type(*signal.dtypes or [signal.info.dtype if signal.info else np.dtype("f8")])
        return calibrated(np.empty(0, raw), self.applied(signal)).dtype

    def blocks(
        self, group: SignalGroup, signals: Sequence[ExportedSignal], max_samples: int, work: float = 1.0
    ) -> Iterator[ExportBlock]:
        """A group's blocks, calibrated if they are to be, and otherwise in the types that they came in.

        `work` is the share of a sample's progress that is made once it has been read.
        """
        for each in group.blocks(signals, max_samples):
            self.count_done(work * len(each.time_ns) * len(signals))
            values = zip(each.values, map(self.applied, signals), strict=True)
            yield each._replace(values=[calibrated(*pair) for pair in values])

    def count_done(self, samples: float) -> None:
        self._share = min(self._share + samples * self._share_of_a_sample, 1.0)
        self.report(self._share)

    def report_again(self) -> None:
        """A chance to cancel, where one block takes long to write."""
        self.report(self._share)

    def typed_blocks(self, group: SignalGroup, max_samples: int) -> Iterator[ExportBlock]:
        """The blocks of all of a group's signals, each signal in its one `dtype`."""
        dtypes = list(map(self.dtype, group.signals))
        for signal, dtype in zip(group.signals, dtypes, strict=True):
            if len(signal.dtypes) > 1:
                self.remarks.append(f"{signal.name} changes its type, so all of it is written as {dtype}")
        for each in self.blocks(group, group.signals, max_samples):
            yield each._replace(values=list(map(_widened, each.values, dtypes, group.signals)))

    def description(self) -> dict[str, str | int]:
        """What the file says of itself, in a format that has room for that."""
        shot = (
            {f"shot_{name}": str(self.shot.get(name, "")) for name in ("name", "label")} if self.shot else {}
        )
        is_calibrated = any(map(self.applied, self.signals))
        return {
            "format": "streamhub-export",
            "version": VERSION,
            "values": "calibrated" if is_calibrated else "raw",
            "origin_ns": self.origin_ns,
            **shot,
        }

    def description_of(self, signal: ExportedSignal) -> dict[str, Any]:
        """What the file says of a signal. It gives the calibration even if that is not applied."""
        info, calibration, applied = signal.info, signal.column.calibration, self.applied(signal)
        raw_unit = info.unit if info else ""
        described: dict[str, Any] = {
            "name": signal.name,
            "values": "calibrated" if applied else "raw",
            "unit": (applied and applied.unit) or raw_unit,
        }
        if info:
            described["source"] = info.source_label
        if info and info.shape and not signal.is_element:
            described["cycle_shape"] = list(info.shape)
        if calibration and not calibration.is_identity:
            units = {"raw_unit": raw_unit, "calibrated_unit": calibration.unit or raw_unit}
            described |= {"scale": calibration.scale, "offset": calibration.offset, **units}
        return described


def block_samples(signals: int) -> int:
    """How long a block may be when so many signals are read side by side."""
    return max(min(MAX_BLOCK_CELLS // max(signals, 1), MAX_BLOCK_SAMPLES), 1)


def unique(names: Iterable[str], max_bytes: int | None = None) -> list[str]:
    """The names, cut to length. One that is then taken already ends in `~2`, `~3` and so on."""
    taken: dict[str, None] = {}
    counts: dict[str, int] = {}
    for name in names:
        stem = fitted = _cut(name, "", max_bytes)
        while fitted in taken:
            counts[stem] = counts.get(stem, 1) + 1
            fitted = _cut(name, f"~{counts[stem]}", max_bytes)
        taken[fitted] = None
    return list(taken)


def _cut(name: str, ending: str, max_bytes: int | None) -> str:
    return name.encode()[: max_bytes and max_bytes - len(ending)].decode(errors="ignore") + ending


def _widened(values: NDArray[Any], dtype: np.dtype[Any], signal: ExportedSignal) -> NDArray[Any]:
    if values.dtype == dtype:
        return values
    with np.errstate(invalid="ignore"):  # A NaN may be a signalling one.
        wide = values.astype(dtype)
        if values.dtype.kind != "f" and not np.array_equal(wide.astype(values.dtype), values):
            raise PipelineError(
                f"{signal.name} is {' and then '.join(map(str, signal.dtypes))}, and no one type holds "
                "all of its values; export the times before and after the change apart, or choose CSV"
            )
    return wide


def raw_extent_ns(coverage: Coverage) -> tuple[int, int] | None:
    """The times of the first and the last raw sample."""
    if not coverage.raw:
        return None
    return min(each.start_ns for each in coverage.raw), max(each.stop_ns for each in coverage.raw)


def read_array(spool: IO[bytes], offset_bytes: int, dtype: np.dtype[Any], count: int) -> NDArray[Any]:
    spool.seek(offset_bytes)
    return np.frombuffer(spool.read(dtype.itemsize * count), dtype)
