"""Make raw samples ready for arithmetic: calibrate them, and part them at gaps and invalid values."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.protocol.results import Gap, Trace, joined_values
from pipeline.protocol.settings import Calibration

Floats = NDArray[np.float64]


class FiniteSamples(NamedTuple):
    """Samples without the invalid ones. Two neighbours have the same `run` only if nothing came between."""

    time_ns: NDArray[np.int64]
    values: NDArray[Any]
    run: NDArray[np.int32]


def calibrated(values: NDArray[Any], calibration: Calibration | None) -> NDArray[Any]:
    """raw * scale + offset, in float64. Where that changes nothing it is the array itself, so stays exact."""
    if calibration is None or (calibration.scale, calibration.offset) == (1, 0):
        return values
    with np.errstate(all="ignore"):
        scaled = np.array(values, np.float64)
        scaled *= calibration.scale
        scaled += calibration.offset
    return scaled


def finite_samples(trace: Trace) -> FiniteSamples:
    """A gap, an invalid sample or a restart of the source's time each start a new run."""
    parts = [_finite(each.time_ns, each.values, each.gaps) for each in trace.by_run()]
    filled = [part for part in parts if len(part.run)] or parts[:1]
    if len(filled) == 1:
        return filled[0]
    firsts = np.cumsum([0, *(part.run[-1] + 1 for part in filled[:-1])], dtype=np.int32)
    return FiniteSamples(
        np.concatenate([part.time_ns for part in filled]),
        joined_values([part.values for part in filled]),
        np.concatenate([part.run + first for part, first in zip(filled, firsts, strict=True)]),
    )


def _finite(time_ns: NDArray[np.int64], values: NDArray[Any], gaps: tuple[Gap, ...]) -> FiniteSamples:
    is_finite = np.isfinite(values)
    if not gaps and is_finite.all():
        return FiniteSamples(time_ns, values, np.zeros(len(values), np.int32))
    is_break = ~is_finite
    after_gaps = np.searchsorted(time_ns, [gap.stop_ns for gap in gaps])
    is_break[after_gaps[after_gaps < len(values)]] = True
    run = np.cumsum(is_break, dtype=np.int32)
    return FiniteSamples(time_ns[is_finite], values[is_finite], run[is_finite])
