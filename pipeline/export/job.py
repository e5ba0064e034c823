"""One export, as a format's writer sees it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.client.calibrate import calibrated
from pipeline.client.hub import EARLIEST_NS
from pipeline.errors import PipelineError
from pipeline.export.lanes import Lane, Series, Slice, notes_on
from pipeline.protocol.settings import Calibration

VERSION = 1
MAX_SLICE_SAMPLES = 2**16
MAX_SLICE_CELLS = 2**21
"""Of all the signals that are read side by side."""


@dataclass
class Job:
    series: list[Series]
    """In the order chosen."""
    origin_ns: int
    is_calibrated: bool
    report: Callable[[float], None]
    """Takes the share done, and raises if the export is to stop."""
    lanes: list[Lane] = field(default_factory=list)
    shot: dict[str, Any] | None = None
    remarks: list[str] = field(default_factory=list)
    """The notes that are not about one signal's samples."""
    left_out_samples: int = 0
    _share: float = 0.0
    _share_of_a_sample: float = 0.0

    def begin(self, lanes: list[Lane], share_done: float) -> None:
        self.lanes, self._share = lanes, share_done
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

    def applied(self, series: Series) -> Calibration | None:
        calibration = series.column.calibration
        return calibration if self.is_calibrated and calibration and not calibration.is_identity else None

    def dtype(self, series: Series) -> np.dtype[Any]:
        """One type for all of its values."""
        raw = np.result_type(*series.dtypes or [series.info.dtype if series.info else np.dtype("f8")])
        return calibrated(np.empty(0, raw), self.applied(series)).dtype

    def slices(
        self, lane: Lane, series: Sequence[Series], most_samples: int, work: float = 1.0
    ) -> Iterator[Slice]:
        """Calibrated if they are to be, and otherwise in the type that they came in.

        `work` is the share of a sample's progress that is made once it has been read.
        """
        for each in lane.slices(series, most_samples):
            self.count_done(work * len(each.time_ns) * len(series))
            values = zip(each.values, map(self.applied, series), strict=True)
            yield each._replace(values=[calibrated(*pair) for pair in values])

    def count_done(self, samples: float) -> None:
        self._share = min(self._share + samples * self._share_of_a_sample, 1.0)
        self.report(self._share)

    def report_again(self) -> None:
        """A chance to cancel, where one slice takes long to write."""
        self.report(self._share)

    def typed_slices(self, lane: Lane, most_samples: int) -> Iterator[Slice]:
        """Of all of a lane's signals, each in its `dtype`."""
        dtypes = list(map(self.dtype, lane.series))
        for series, dtype in zip(lane.series, dtypes, strict=True):
            if len(series.dtypes) > 1:
                self.remarks.append(f"{series.name} changes its type, so all of it is written as {dtype}")
        for each in self.slices(lane, lane.series, most_samples):
            yield each._replace(values=list(map(_widened, each.values, dtypes, lane.series)))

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

    def description_of(self, series: Series) -> dict[str, Any]:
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


def unique(names: Iterable[str], most_bytes: int | None = None) -> list[str]:
    """One that an earlier one has, if only once they are cut to length, ends in `~2`, `~3` and so on."""
    taken: dict[str, None] = {}
    turns: dict[str, int] = {}
    for name in names:
        stem = fitted = _cut(name, "", most_bytes)
        while fitted in taken:
            turns[stem] = turns.get(stem, 1) + 1
            fitted = _cut(name, f"~{turns[stem]}", most_bytes)
        taken[fitted] = None
    return list(taken)


def _cut(name: str, ending: str, most_bytes: int | None) -> str:
    return name.encode()[: most_bytes and most_bytes - len(ending)].decode(errors="ignore") + ending


def _widened(values: NDArray[Any], dtype: np.dtype[Any], series: Series) -> NDArray[Any]:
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
