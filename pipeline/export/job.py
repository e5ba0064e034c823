"""One export, as a format's writer sees it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.analysis.samples import calibrated
from pipeline.client.missing_samples import amount_text, by_cause, lack_text, seconds_text, span_text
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


@dataclass(frozen=True)
class Exported:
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
    """More than one if a CONFIG changed its type."""
    samples: int = 0
    gaps: int = 0
    lacking: tuple[CountedGap, ...] = ()
    """What the range lacks of it, with one gap for each cause."""
    extent_ns: tuple[int, int] | None = None
    """Of its raw samples in the range."""
    is_missing: bool = False

    @property
    def name(self) -> str:
        return printable(self.column.name)

    def take_coverage(self, coverage: Coverage) -> None:
        self.lacking = by_cause(coverage.gaps)
        if raw := coverage.raw:
            self.extent_ns = min(each.start_ns for each in raw), max(each.stop_ns for each in raw)

    @property
    def expired(self) -> CountedGap | None:
        """All of its samples in the range that are no longer raw."""
        return next((gap for gap in self.lacking if gap.cause == "expired"), None)

    def lacks(self, origin_ns: int, range_ns: tuple[int, int]) -> Iterator[str]:
        """Each is to follow its name. `range_ns` is as far as any of the export's signals reaches."""
        everything = EARLIEST_NS, LATEST_NS
        if self.is_missing:
            yield " went missing during the export" if self.samples else " is missing"
        elif expired := self.expired:
            amount = f"{amount_text(expired)} {span_text(expired, origin_ns, everything)}"
            yield f": {'some' if self.samples else 'all'} of its raw samples have expired, {amount}"
        elif not self.samples:
            yield " has no samples in this range"
        if not self.samples:
            return
        inner = [gap for gap in self.lacking if gap.cause not in _UNCOUNTED_CAUSES and gap.samples]
        count = f" has {self.gaps:,} gap{'s' * (self.gaps > 1)}" * bool(self.gaps)
        lack = f" lacks {lack_text(inner, origin_ns, everything)}" * bool(inner)
        if count or lack:
            yield ", and".join(filter(None, (count, lack)))
        for gap in self.lacking:
            is_long = min(gap.stop_ns, range_ns[1]) - max(gap.start_ns, range_ns[0]) > MIN_EDGE_NS
            if gap.cause == "not held" and is_long:
                yield f" has no samples before {seconds_text(gap.stop_ns - origin_ns)} s"
            elif gap.cause == "stalled" and is_long:
                yield f" has no samples after {seconds_text(gap.start_ns - origin_ns)} s"


class ExportBlock(NamedTuple):
    """One sample or more, each signal's in one type. Only its first may follow a seam."""

    time_ns: NDArray[np.int64]
    producer_ns: NDArray[np.int64] | None
    values: list[NDArray[Any]]
    gaps: list[Gap]
    """Those that end in it."""
    cycle_starts: NDArray[np.int64] | range
    """The places of the samples that open a cycle, where the format needs them."""
    first_cycle: int = 0
    """Numbers the first of those, as the other groups of its `source_id` do."""
    run: int = 0
    """Its place among its group's `runs`."""


@dataclass(eq=False)
class SignalGroup(ABC):
    series: list[ExportedSignal]
    elements: set[int]
    """In a cycle. More than one number if a CONFIG changed it."""
    has_producer_times: bool = False
    source_id: str | None = None
    """If its cycles are numbered."""
    generations: frozenset[int] = frozenset()
    runs: list[Run] = field(default_factory=list)
    """Those that reach into the range, oldest first."""

    @abstractmethod
    def slices(self, series: Sequence[ExportedSignal], max_samples: int) -> Iterator[ExportBlock]:
        """Run after run and each in time order, of some of its signals."""


def notes_on(
    series: Sequence[ExportedSignal], origin_ns: int, window_start_ns: int = EARLIEST_NS
) -> Iterator[str]:
    """A thousand signals with the same gap make one line.

    A shot has a slow signal's last value from before its window, which makes no other signal late.
    """
    names: dict[str, list[str]] = {}
    ends_ns = [end_ns for each in series for end_ns in each.extent_ns or ()] or [0]
    range_ns = max(min(ends_ns), window_start_ns), max(ends_ns)
    for each in series:
        for lack in each.lacks(origin_ns, range_ns):
            names.setdefault(lack, []).append(each.name)
    for lack, own in names.items():
        if len(own) > MAX_NOTES_OF_A_KIND:
            yield f"{own[0]}{lack}; the same goes for {len(own) - 1:,} other signals"
        else:
            yield from (name + lack for name in own)


VERSION = 1
MAX_SLICE_SAMPLES = 2**16
MAX_SLICE_CELLS = 2**21
"""Of all the signals that are read side by side."""


@dataclass
class Job:
    series: list[ExportedSignal]
    """In the order chosen."""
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

    def begin(self, groups: list[SignalGroup], share_done: float) -> None:
        self.groups, self._share = groups, share_done
        self._share_of_a_sample = (1 - share_done) / max(self.samples, 1)

    @property
    def samples(self) -> int:
        return sum(each.samples for each in self.series) - self.left_out_samples

    def notes(self) -> tuple[str, ...]:
        """Whole once every slice has been read."""
        start_ns = (
            int(self.shot["capture"]["time_ns"]) - int(self.shot["capture"]["pre_ns"])
            if self.shot
            else EARLIEST_NS
        )
        return (*notes_on(self.series, self.origin_ns, start_ns), *self.remarks)

    def applied(self, series: ExportedSignal) -> Calibration | None:
        calibration = series.column.calibration
        return calibration if self.is_calibrated and calibration and not calibration.is_identity else None

    def dtype(self, series: ExportedSignal) -> np.dtype[Any]:
        """One type for all of its values."""
        raw = np.result_type(*series.dtypes or [series.info.dtype if series.info else np.dtype("f8")])
        return calibrated(np.empty(0, raw), self.applied(series)).dtype

    def slices(
        self, group: SignalGroup, series: Sequence[ExportedSignal], max_samples: int, work: float = 1.0
    ) -> Iterator[ExportBlock]:
        """Calibrated if they are to be, and otherwise in the type that they came in.

        `work` is the share of a sample's progress that is made once it has been read.
        """
        for each in group.slices(series, max_samples):
            self.count_done(work * len(each.time_ns) * len(series))
            values = zip(each.values, map(self.applied, series), strict=True)
            yield each._replace(values=[calibrated(*pair) for pair in values])

    def count_done(self, samples: float) -> None:
        self._share = min(self._share + samples * self._share_of_a_sample, 1.0)
        self.report(self._share)

    def report_again(self) -> None:
        """A chance to cancel, where one slice takes long to write."""
        self.report(self._share)

    def typed_slices(self, group: SignalGroup, max_samples: int) -> Iterator[ExportBlock]:
        """Of all of a group's signals, each in its `dtype`."""
        dtypes = list(map(self.dtype, group.series))
        for series, dtype in zip(group.series, dtypes, strict=True):
            if len(series.dtypes) > 1:
                self.remarks.append(f"{series.name} changes its type, so all of it is written as {dtype}")
        for each in self.slices(group, group.series, max_samples):
            yield each._replace(values=list(map(_widened, each.values, dtypes, group.series)))

    def description(self) -> dict[str, str | int]:
        shot = (
            {f"shot_{name}": str(self.shot.get(name, "")) for name in ("name", "label")} if self.shot else {}
        )
        is_calibrated = any(map(self.applied, self.series))
        return {
            "format": "streamhub-export",
            "version": VERSION,
            "values": "calibrated" if is_calibrated else "raw",
            "origin_ns": self.origin_ns,
            **shot,
        }

    def description_of(self, series: ExportedSignal) -> dict[str, Any]:
        """`unit` is that of the values in the file. The calibration is given even if it is not applied."""
        info, calibration, applied = series.info, series.column.calibration, self.applied(series)
        raw_unit = info.unit if info else ""
        described: dict[str, Any] = {
            "name": series.name,
            "values": "calibrated" if applied else "raw",
            "unit": (applied and applied.unit) or raw_unit,
        }
        if info:
            described["source"] = info.source_label
        if info and info.shape and not series.is_element:
            described["cycle_shape"] = list(info.shape)
        if calibration and not calibration.is_identity:
            units = {"raw_unit": raw_unit, "calibrated_unit": calibration.unit or raw_unit}
            described |= {"scale": calibration.scale, "offset": calibration.offset, **units}
        return described


def slice_samples(signals: int) -> int:
    return max(min(MAX_SLICE_CELLS // max(signals, 1), MAX_SLICE_SAMPLES), 1)


def unique(names: Iterable[str], max_bytes: int | None = None) -> list[str]:
    """One that an earlier one has, if only once they are cut to length, ends in `~2`, `~3` and so on."""
    taken: dict[str, None] = {}
    turns: dict[str, int] = {}
    for name in names:
        stem = fitted = _cut(name, "", max_bytes)
        while fitted in taken:
            turns[stem] = turns.get(stem, 1) + 1
            fitted = _cut(name, f"~{turns[stem]}", max_bytes)
        taken[fitted] = None
    return list(taken)


def _cut(name: str, ending: str, max_bytes: int | None) -> str:
    return name.encode()[: max_bytes and max_bytes - len(ending)].decode(errors="ignore") + ending


def _widened(values: NDArray[Any], dtype: np.dtype[Any], series: ExportedSignal) -> NDArray[Any]:
    if values.dtype == dtype:
        return values
    with np.errstate(invalid="ignore"):  # A NaN may be a signalling one.
        wide = values.astype(dtype)
        if values.dtype.kind != "f" and not np.array_equal(wide.astype(values.dtype), values):
            raise PipelineError(
                f"{series.name} is {' and then '.join(map(str, series.dtypes))}, and no one type holds "
                "all of its values; export the times before and after the change apart, or choose CSV"
            )
    return wide
