"""From a file's rows to a track: their times in nanoseconds, through wraps, and their usual step."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.producer.replay.ordering import in_order
from pipeline.producer.replay.track import CLOCK, Chunk, Reading, Track
from pipeline.producer.signals import Signal

LONGEST_NS = 2**62
STEADY_SHARE = 0.9
WRAP_SHARE = 64
"""A fall is a wrap if the way round is under this part of a turn: 67 s for a u32 of microseconds."""

Values = Mapping[str, NDArray[Any]]
Batches = Callable[[], Iterator[tuple[NDArray[Any] | None, Values]]]
"""Reads from the start: each batch's times as the file counts them, if it has any, and its values."""


@dataclass(frozen=True)
class Table:
    signals: Sequence[Signal]
    batches: Batches
    tick_ns: int = 1
    counter: str | None = None
    """A signal that rises by one in each row, so that a jump tells of missing rows."""
    may_wrap: bool = True
    """False if the times are nanoseconds already."""


def track_of(table: Table, reading: Reading, notes: list[str] | None = None) -> Track:
    """It reads the whole file, so that a fault shows before anyone waits for the play."""

    def timed() -> Iterator[Chunk]:
        return _by_rate(table, reading.rate_hz) if reading.rate_hz else _by_ticks(table)

    ordered = in_order(timed, [] if notes is None else notes)

    def chunks() -> Iterator[Chunk]:
        counter = None if reading.rate_hz else table.counter
        return _with_gaps(ordered.chunks(), counter) if counter else ordered.chunks()

    first = next(chunks())
    steps_ns = np.diff(first.time_ns)
    period_ns = 1e9 / reading.rate_hz if reading.rate_hz else usual_step_ns(first.time_ns)
    is_even = reading.rate_hz or np.all(steps_ns % max(period_ns, 1) == 0)
    signals = [_timed(signal, period_ns, bool(is_even)) for signal in table.signals]
    is_steady = np.sum(np.abs(steps_ns - period_ns) <= period_ns / 2) >= STEADY_SHARE * len(steps_ns)
    return Track(signals, chunks, period_ns, bool(period_ns and is_steady), duration_ns=ordered.duration_ns)


def usual_step_ns(time_ns: NDArray[np.int64]) -> float:
    """The lower quartile, since half of the steps may span a missing row."""
    steps_ns = np.diff(time_ns)
    rising_ns = steps_ns[steps_ns > 0]
    return float(np.quantile(rising_ns, 0.25, method="lower")) if len(rising_ns) else 0.0


def _timed(signal: Signal, period_ns: float, is_even: bool) -> Signal:
    """An array is a burst that starts at its row's time, and fills the usual step."""
    elements = math.prod(np.atleast_1d(signal.shape).tolist())
    rate_hz = elements * 1e9 / period_ns if period_ns and (is_even or elements > 1) else 0.0
    return replace(signal, time_mode="first" if elements > 1 else "full", time_signal=CLOCK, rate_hz=rate_hz)


def _by_rate(table: Table, rate_hz: float) -> Iterator[Chunk]:
    done = 0
    for _, values in table.batches():
        rows = len(next(iter(values.values())))
        if (done + rows) / rate_hz * 1e9 > LONGEST_NS:
            raise PipelineError(f"at {rate_hz:g} Hz it lasts over a century; check --rate")
        exact_ns = np.arange(done, done + rows, dtype=np.longdouble) * 1e9 / rate_hz
        yield Chunk(np.rint(exact_ns).astype(np.int64), values)
        done += rows


def _by_ticks(table: Table) -> Iterator[Chunk]:
    clock, done = _Unwrapper(table.tick_ns), 0
    for ticks, values in table.batches():
        assert ticks is not None
        yield Chunk(clock.unwrap(ticks, done) if table.may_wrap else ticks, values)
        done += len(ticks)


def _with_gaps(chunks: Iterator[Chunk], name: str) -> Iterator[Chunk]:
    counter, done, last_count = _Unwrapper(1), 0, None
    for chunk in chunks:
        counts = counter.unwrap(chunk.values[name], done)
        jumps = np.diff(counts, prepend=counts[0] if last_count is None else last_count)
        yield replace(chunk, gaps=dict.fromkeys(np.flatnonzero(jumps > 1).tolist(), True))
        done, last_count = done + len(counts), counts[-1]


class _Unwrapper:
    """Gives a file's times in nanoseconds, and carries an integer's on through its wraps."""

    def __init__(self, tick_ns: int) -> None:
        self._tick_ns = tick_ns
        self._last: int | None = None
        self._turned = 0

    def unwrap(self, ticks: NDArray[Any], rows_before: int) -> NDArray[np.int64]:
        with np.errstate(invalid="ignore", over="ignore"):
            usable = np.abs(ticks.astype(np.float64)) < LONGEST_NS / self._tick_ns
        if not usable.all():
            row = int(np.argmin(usable))
            raise PipelineError(
                f"record {rows_before + row + 1} has the time {ticks[row]}, which is out of range; "
                "check --time and --time-unit, or give --rate"
            )
        if ticks.dtype.kind == "f":
            if ticks.dtype.itemsize == 4:  # By its shortest digits, so that 1.1 is not 1.100000024.
                ticks = np.asarray(pa.array(ticks.astype(np.float32)).cast(pa.string()).cast(pa.float64()))
            # The whole part apart, since a float64 of nanoseconds since 1970 would lose the last digits.
            part, whole = np.modf(ticks.astype(np.float64))
            return np.asarray(
                whole.astype(np.int64) * self._tick_ns + np.rint(part * self._tick_ns).astype(int)
            )
        # A wider column may still hold what a u32 counted.
        turn, counts = 256 ** min(ticks.dtype.itemsize, 4), ticks.astype(np.int64)
        around = np.diff(counts, prepend=counts[0] if self._last is None else self._last) + turn
        turned = self._turned + turn * np.cumsum((around > 0) & (around <= turn // WRAP_SHARE))
        self._last, self._turned = int(counts[-1]), int(turned[-1])
        return np.asarray((counts + turned) * self._tick_ns)
