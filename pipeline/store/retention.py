"""How long each ring should be, from the measured rate and the memory allowed. Pure arithmetic."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipeline.native.records import Int64s
from pipeline.store.kernels.signal_group import BUCKET_SAMPLES, FAN_OUT, LEVEL_COUNT

Floats = NDArray[np.float64]

OVERVIEW_S = 600.0
"""Summaries reach back this far even if nobody has asked, so that a view can be widened at once."""
OVERVIEW_BUCKETS = 16384
"""More than any screen has columns; beyond it, the next level serves."""
MAX_VECTOR_BYTES = 128 * 2**20
"""Of one source's memory, for keeping its vectors raw beyond the window."""
MIN_VECTOR_S = 60.0
"""An array that is too fast to be kept this long is a burst, of whose elements none is of interest alone."""
MEASURING_S = 1.0
SUMMARY_SHARE = 0.25
"""Of a short allowance."""


@dataclass(frozen=True)
class Retention:
    """How much of a source's stream its rings should keep, and the memory that they may use for it."""

    allowance_bytes: int
    window_s: float = 10.0
    array_samples: int = 1
    """An array signal keeps this many even where the window needs fewer."""
    scalar_samples: int = 1
    signal_bytes: int = 0
    """The most for one signal's raw samples, or 0."""

    @property
    def keep_s(self) -> float:
        """More than the window, which is read only some time after its end."""
        return 1.25 * self.window_s + 1.0


class RateMeter:
    """Rows for each second *streamed*, so that a pulsed source keeps whole pulses through its silences."""

    def __init__(self, count: int) -> None:
        self._from_rows, self._from_s, self._settled = np.zeros((3, count))

    def measure(self, rows: Int64s, streamed_s: Floats) -> Floats:
        elapsed_s = streamed_s - self._from_s
        recent = np.divide(rows - self._from_rows, elapsed_s, np.zeros(len(rows)), where=elapsed_s > 0)
        due = elapsed_s >= MEASURING_S
        self._settled[due] = recent[due]
        self._from_rows[due], self._from_s[due] = rows[due], streamed_s[due]
        return np.where(self._from_s > 0, self._settled, recent)


def samples_to_keep(rate_hz: float, keep_s: float, min_samples: int, max_samples: float) -> Int64s:
    """Raw, and then in each level of summary."""
    raw = min(max(rate_hz * keep_s, min_samples), max_samples)
    overview = OVERVIEW_BUCKETS * BUCKET_SAMPLES * FAN_OUT ** np.arange(LEVEL_COUNT, dtype=float)
    overview[-1] = np.inf
    levels = np.maximum(raw, np.minimum(rate_hz * max(OVERVIEW_S, keep_s), overview))
    return np.minimum([raw, *levels], 2**60).astype(np.int64)


def vector_keep_s(bytes_per_s: float, spare_bytes: float) -> float:
    """An element has no summaries, so a vector stays raw for as long as a scalar stays summarised.

    It takes only memory that nothing wants, and so never shortens another ring.
    """
    seconds = min(spare_bytes / 2, MAX_VECTOR_BYTES) / bytes_per_s if bytes_per_s > 0 else 0.0
    return min(seconds, OVERVIEW_S) if seconds >= MIN_VECTOR_S else 0.0


def share_out(wanted: Floats, min_chunks: Int64s, is_raw: NDArray[np.bool_], available: int) -> Int64s:
    """Each ring's chunks, when not all that is wanted fits.

    Summaries are met smallest first, so the coarsest reach furthest. Raw ring all shrink alike.
    """
    extra, granted = np.maximum(wanted - min_chunks, 0), np.zeros(len(wanted))
    spare = max(available - int(min_chunks.sum()), 0)
    left = max(spare * SUMMARY_SHARE, spare - extra[is_raw].sum())
    summaries = np.flatnonzero(~is_raw)
    for done, number in enumerate(summaries[np.argsort(extra[summaries])]):
        granted[number] = min(extra[number], left / (len(summaries) - done))
        left -= granted[number]
    granted[is_raw] = extra[is_raw] * min((spare - granted.sum()) / max(extra[is_raw].sum(), 1), 1)
    return min_chunks + granted.astype(np.int64)
