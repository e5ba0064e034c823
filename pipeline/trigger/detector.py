"""A trigger's settings as a detector: feed it samples, and it gives the instants of its events. Pure."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import FieldError
from pipeline.native.records import Int64s, new, point, zeros
from pipeline.protocol.triggers import TriggerSettings
from pipeline.trigger.kernels import detect as kernels
from pipeline.trigger.kernels.detect import Detection, Lane, detect

_KINDS = {
    "edge": kernels.EDGE,
    "mask": kernels.EDGE,
    "width": kernels.WIDTH,
    "runt": kernels.RUNT,
    "slope": kernels.SLOPE,
    "dropout": kernels.DROPOUT,
    "enter": kernels.ENTER,
    "leave": kernels.LEAVE,
}
_SIGNS = {"rising": (1.0,), "falling": (-1.0,), "both": (1.0, -1.0)}


def check_type(settings: TriggerSettings, dtype: np.dtype[Any]) -> None:
    if settings.kind == "mask" and dtype.kind == "f":
        raise FieldError("signal", f"a mask needs an integer signal, and {settings.signal!r} is {dtype.name}")
    if settings.kind == "mask" and settings.mask >> 8 * dtype.itemsize:
        raise FieldError(
            "mask", f"the mask {settings.mask:#x} is wider than {settings.signal!r}, a {dtype.name}"
        )


class Events(NamedTuple):
    """What some samples have shown."""

    hits_ns: Int64s
    gap_hits_ns: Int64s
    """Those of the hits that happened during a gap, and are put at the first sample after it."""
    unknown_durations: int
    """How many pulses, slopes or waits could not be judged, for a gap in them."""


class DetectorState(NamedTuple):
    """All that a detector remembers of the samples so far, by the names of its kernel's fields."""

    detection: dict[str, int | float]
    lanes: list[dict[str, int | float]]
    next_join: int


class Detector:
    """For every kind but `start`, which needs no values."""

    def __init__(self, settings: TriggerSettings) -> None:
        self._settings, kind = settings, settings.kind
        low, margin = settings.threshold, settings.hysteresis
        high = settings.upper_level if kind in ("window", "runt", "slope") else low
        signs = _SIGNS["rising" if kind == "window" else settings.edge]
        if kind == "mask":
            # A match is 1 and the rest 0. The level is met only at a sample, so nothing is interpolated.
            lanes, margin = [(1.0, 1.0, 1.0) if sign > 0 else (-1.0, 0.0, 0.0) for sign in signs], 0.0
        else:
            lanes = [(1.0, low, high) if sign > 0 else (-1.0, -high, -low) for sign in signs]
        self._lanes = zeros(Lane, len(lanes))
        self._lanes["sign"], self._lanes["low"], self._lanes["high"] = zip(*lanes, strict=True)
        self._detection = new(
            Detection,
            kind=_KINDS[settings.crossing if kind == "window" else kind],
            lanes=point(self._lanes),
            hysteresis=margin,
            least_ns=round((settings.longer_s or 0) * 1e9),
            most_ns=round(settings.shorter_s * 1e9) if settings.shorter_s else kernels.NO_LIMIT,
            alternates=margin > 0 and len(lanes) > 1,
        )
        self._levels = np.unique([level + offset for level in (low, high) for offset in (-margin, 0, margin)])
        self._next_join = kernels.AFTER_RESTART

    def state(self) -> DetectorState:
        lanes = [_numbers(lane) for lane in self._lanes]
        return DetectorState(_numbers(self._detection), lanes, self._next_join)

    def restore(self, state: DetectorState) -> None:
        """Go on from where a detector with the same settings was."""
        records: list[Any] = [self._detection, *self._lanes]
        for record, numbers in zip(records, (state.detection, *state.lanes), strict=True):
            for name, number in numbers.items():
                record[name] = number
        self._next_join = state.next_join

    def cut_off(self) -> None:
        """There is a gap before the next sample."""
        self._next_join = max(self._next_join, kernels.AFTER_GAP)

    def feed(
        self, times_ns: Int64s, values: NDArray[Any], after_gaps: Int64s, after_restarts: Int64s
    ) -> Events:
        """The last two have the places of the samples that follow one; a place may lie just past the end."""
        joins = np.zeros(len(values) + 1, np.uint8)
        joins[after_gaps], joins[after_restarts] = kernels.AFTER_GAP, kernels.AFTER_RESTART
        joins[0] = max(joins[0], self._next_join)
        self._next_join, self._detection.unknown_durations = int(joins[-1]), 0
        hits_ns = np.empty(len(self._lanes) * len(values), np.int64)
        in_gap = np.zeros(len(hits_ns), bool)
        levels = self._matches(values) if self._settings.kind == "mask" else values
        count = detect(self._detection, times_ns, np.array(levels, np.float64), joins, hits_ns, in_gap)
        hits_ns = hits_ns[:count]
        return Events(np.sort(hits_ns), hits_ns[in_gap[:count]], int(self._detection.unknown_durations))

    def zones(self, lowest: NDArray[Any], highest: NDArray[Any]) -> Int64s:
        """A number for each range of values, or -1 if the detector could tell values in it apart.

        Of a run of samples in one zone, only the first and the last need to be fed.
        """
        if self._settings.kind == "mask":
            return np.where(lowest == highest, self._matches(lowest), -1).astype(np.int64)
        ends = np.array([lowest, highest], np.float64)
        zones = np.searchsorted(self._levels, ends, "left") + np.searchsorted(self._levels, ends, "right")
        return np.where(zones[0] == zones[1], zones[0], -1)

    def _matches(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        mask, pattern = self._settings.mask, self._settings.pattern
        return np.asarray(values.view(f"u{values.itemsize}") & mask == (mask if pattern is None else pattern))


def _numbers(record: Any) -> dict[str, int | float]:
    """Its fields, but for the pointers, which mean nothing to another process."""
    fields = zip(record.dtype.names, record.item(), strict=True)
    return {name: value for name, value in fields if not isinstance(value, tuple)}
