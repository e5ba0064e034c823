"""What a query gives back. Times are int64 nanoseconds of the hub's wall time since the Unix epoch."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

GapCause = Literal["loss", "pause", "restart", "outage", "config", "expired", "overrun"]


@dataclass(frozen=True)
class Gap:
    """No samples lie between the two at `start_ns` and `stop_ns`, and no line should join them.

    `loss`: updates went missing. `pause`: the producer sent nothing for that time. `restart`: its
    time or counter began again, which opens an epoch. `outage`: the hub was not listening.
    `config`: the producer changed its signals. `expired`: what lay between is no longer held.
    `overrun`: the recorder fell behind, and the rings rolled before it had written them.
    """

    start_ns: int
    stop_ns: int
    cause: GapCause
    lost_updates: int = 0


@dataclass(frozen=True, eq=False)
class Trace:
    """Real samples of one signal, in time order. The arrays are the caller's own.

    Values have the signal's own type; a quantised signal reads as float64.
    """

    time_ns: NDArray[np.int64]
    values: NDArray[Any]
    gaps: tuple[Gap, ...] = ()
    """Those that touch the range. An envelope merges gaps that are closer than its resolution."""
    resolution_ns: int = 0
    """0 when every sample is here. Otherwise these are the minimum and maximum of spans this long."""
    invalid_ns: NDArray[np.int64] = field(default_factory=lambda: np.empty((0, 2), np.int64))
    """In an envelope, the [start, stop] of each span that holds NaN or an infinity."""

    def __len__(self) -> int:
        return len(self.time_ns)

    @property
    def time_s(self) -> NDArray[np.float64]:
        """Unix seconds, which float64 holds only to 238 ns."""
        seconds, rest_ns = np.divmod(self.time_ns, 10**9)
        return np.asarray(seconds + rest_ns / 1e9, np.float64)


@dataclass(frozen=True, eq=False)
class Block(Trace):
    """The samples that arrived since the previous block."""

    overrun_samples: int = 0
    """How many left the ring unread just before these, because the reader fell behind."""


@dataclass(frozen=True)
class Measurement:
    """Statistics of the finite samples in a range; NaN where there are none."""

    count: int
    """All samples, the invalid ones included."""
    invalid: int
    minimum: float
    maximum: float
    mean: float
    rms: float
    resolution_ns: int = 0
    """0 when exact. Otherwise raw samples have expired, and the range's ends are only this precise."""
