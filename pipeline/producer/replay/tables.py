"""From a file's rows to a stream whose time falls only at a restart.

Times become nanoseconds, and are carried through the wraps of a counter. Rows that are out of order are
sorted, and times that were rounded until they repeat are spaced evenly again.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.producer.replay.streams import BLOCK_BYTES, CLOCK, ReadOptions, RowBlock, Stream
from pipeline.producer.signals import Signal, elements_of

MAX_TIME_NS = 2**62
STEADY_SHARE = 0.9
WRAP_SHARE = 64
"""A fall is a wrap if the way round is under this part of a turn: 67 s for a u32 of microseconds."""

Values = Mapping[str, NDArray[Any]]
Batches = Callable[[], Iterator[tuple[NDArray[Any] | None, Values]]]
"""Reads from the start: each batch's times as the file counts them, if it has any, and its values."""

_Blocks = Callable[[], Iterator[RowBlock]]
Int64s = NDArray[np.int64]

BEGINNING_SHARE = 0.1
"""A time that falls to within this part of its run has gone back to the beginning."""
OVERLAP_ROWS = 16
"""So many rows that go over the same times again are another run, and not a few that are out of place."""
SHUFFLED_SHARE = 0.2
"""Where more of the steps fall than this, and not all to the beginning, none is a restart."""
ROUNDED_SHARE = 0.1
"""Where fewer of the steps are 0, a repeated time is an accident, or the two ends of an edge."""


@dataclass(frozen=True)
class Table:
    """A file's rows as they are written, before their times are checked."""

    signals: Sequence[Signal]
    batches: Batches
    tick_ns: int = 1
    counter: str | None = None
    """A signal that rises by one in each row, so that a jump tells of missing rows."""
    may_wrap: bool = True
    """False if the times are nanoseconds already."""


def stream_of(table: Table, options: ReadOptions, notes: list[str] | None = None) -> Stream:
    """It reads the whole file, so that a fault shows before anyone waits for the play."""

    timed = partial(_by_rate, table, options.rate_hz) if options.rate_hz else partial(_by_ticks, table)
    blocks, duration_ns = _in_order(timed, [] if notes is None else notes)
    if table.counter and not options.rate_hz:
        blocks = partial(_with_gaps, blocks, table.counter)
    first = next(blocks())
    steps_ns = np.diff(first.time_ns)
    period_ns = 1e9 / options.rate_hz if options.rate_hz else usual_step_ns(first.time_ns)
    is_even = options.rate_hz or np.all(steps_ns % max(period_ns, 1) == 0)
    signals = [_timed(signal, period_ns, bool(is_even)) for signal in table.signals]
    is_steady = np.sum(np.abs(steps_ns - period_ns) <= period_ns / 2) >= STEADY_SHARE * len(steps_ns)
    return Stream(signals, blocks, period_ns, bool(period_ns and is_steady), duration_ns=duration_ns)


def usual_step_ns(time_ns: NDArray[np.int64]) -> float:
    """The lower quartile, since half of the steps may span a missing row."""
    steps_ns = np.diff(time_ns)
    rising_ns = steps_ns[steps_ns > 0]
    return float(np.quantile(rising_ns, 0.25, method="lower")) if len(rising_ns) else 0.0


def _timed(signal: Signal, period_ns: float, is_even: bool) -> Signal:
    """An array is a burst that starts at its row's time, and fills the usual step."""
    elements = elements_of(signal)
    rate_hz = elements * 1e9 / period_ns if period_ns and (is_even or elements > 1) else 0.0
    return replace(signal, time_mode="first" if elements > 1 else "full", time_signal=CLOCK, rate_hz=rate_hz)


def _by_rate(table: Table, rate_hz: float) -> Iterator[RowBlock]:
    done = 0
    for _, values in table.batches():
        rows = len(next(iter(values.values())))
        if (done + rows) / rate_hz * 1e9 > MAX_TIME_NS:
            raise PipelineError(f"at {rate_hz:g} Hz it lasts over a century; check --rate")
        exact_ns = np.arange(done, done + rows, dtype=np.longdouble) * 1e9 / rate_hz
        yield RowBlock(np.rint(exact_ns).astype(np.int64), values)
        done += rows


def _by_ticks(table: Table) -> Iterator[RowBlock]:
    clock, done = _Unwrapper(table.tick_ns), 0
    for ticks, values in table.batches():
        assert ticks is not None
        yield RowBlock(clock.unwrap(ticks, done) if table.may_wrap else ticks, values)
        done += len(ticks)


def _with_gaps(blocks: _Blocks, name: str) -> Iterator[RowBlock]:
    counter, done, last_count = _Unwrapper(1), 0, None
    for block in blocks():
        counts = counter.unwrap(block.values[name], done)
        jumps = np.diff(counts, prepend=counts[0] if last_count is None else last_count)
        yield replace(block, gaps=dict.fromkeys(np.flatnonzero(jumps > 1).tolist(), True))
        done, last_count = done + len(counts), counts[-1]


class _Unwrapper:
    """Gives a file's times in nanoseconds, and carries an integer's on through its wraps."""

    def __init__(self, tick_ns: int) -> None:
        self._tick_ns = tick_ns
        self._last: int | None = None
        self._turned = 0

    def unwrap(self, ticks: NDArray[Any], rows_before: int) -> NDArray[np.int64]:
        with np.errstate(invalid="ignore", over="ignore"):
            usable = np.abs(ticks.astype(np.float64)) < MAX_TIME_NS / self._tick_ns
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


def _in_order(blocks: _Blocks, notes: list[str]) -> tuple[_Blocks, int]:
    """The blocks with a time that falls only at a restart, and the duration of all their runs.

    Only a file that has to be mended costs memory for each row.
    """
    rows, falls, repeats, rise_ns = _count_steps(blocks)
    if not rows:
        raise PipelineError("it has no samples")
    if rows > 1 and repeats == rows - 1:
        raise PipelineError("its time does not rise; give another --time, or a --rate")
    is_rounded = repeats >= max(ROUNDED_SHARE * rows, 2)
    if repeats and not is_rounded:
        notes.append(f"{_rows(repeats)} the time of the row before, and will follow it by 1 ns")
    if not falls and not is_rounded:
        return blocks, rise_ns

    time_ns = _on_disk((block.time_ns for block in blocks()), np.dtype(np.int64), rows)
    restarts = _restarts(time_ns)
    if restarts:
        more = f", and {len(restarts) - 1:,} more times" * (len(restarts) > 1)
        notes.append(f"its time starts again at row {restarts[0] + 1:,}{more}; the runs are played in turn")
    runs = [slice(*ends) for ends in pairwise([0, *restarts, rows])]
    misplaced = falls - len(restarts)
    if misplaced:
        notes.append(
            f"{_rows(misplaced)} an earlier time than the row before, so the rows are sorted by time"
        )
        order = np.concatenate([run.start + np.argsort(time_ns[run], kind="stable") for run in runs])
        time_ns[:] = time_ns[order]
        blocks = _reordered(blocks, order)
    if is_rounded:
        for run in runs:
            time_ns[run] = _spread(time_ns[run])
        if np.count_nonzero(time_ns[1:] == time_ns[:-1]) >= ROUNDED_SHARE * rows:
            notes.append("its rows are less than 1 ns apart, the finest step there is, so they play slower")
        else:
            notes.append("its times are rounded so that they repeat; rows that share one are spaced evenly")
    duration_ns = sum(int(time_ns[run.stop - 1] - time_ns[run.start]) for run in runs)
    return partial(_retimed, blocks, time_ns) if misplaced or is_rounded else blocks, duration_ns


def _rows(count: int) -> str:
    return "1 row has" if count == 1 else f"{count:,} rows have"


def _count_steps(blocks: _Blocks) -> tuple[int, int, int, int]:
    """How many rows there are, how often their time falls and repeats, and how far it rises in all."""
    rows = falls = repeats = rise_ns = 0
    last_ns = np.empty(0, np.int64)
    for block in blocks():
        steps_ns = np.diff(np.concatenate([last_ns, block.time_ns]))
        rows, last_ns = rows + len(block.time_ns), block.time_ns[-1:]
        falls += int(np.sum(steps_ns < 0))
        repeats += int(np.sum(steps_ns == 0))
        rise_ns += int(steps_ns.sum())
    return rows, falls, repeats, rise_ns


def _on_disk(parts: Iterator[NDArray[Any]], dtype: np.dtype[Any], rows: int) -> NDArray[Any]:
    with tempfile.TemporaryFile() as file:
        for part in parts:
            file.write(part.astype(dtype, copy=False).tobytes())
        file.flush()
        return np.asarray(np.memmap(file, dtype, "r+", shape=rows))


def _restarts(time_ns: Int64s) -> list[int]:
    """The rows at which a new run begins."""
    falls = np.flatnonzero(time_ns[1:] < time_ns[:-1]) + 1
    restarts, first, others = [], 0, 0
    for row in map(int, falls):
        if _is_restart(time_ns[first:row], time_ns[row : row + OVERLAP_ROWS]):
            restarts.append(row)
            first = row
        else:
            others += 1
        if others and others + len(restarts) > max(SHUFFLED_SHARE * len(time_ns), 2):
            return []
    return restarts


def _is_restart(run_ns: Int64s, next_ns: Int64s) -> bool:
    start_ns, end_ns = int(run_ns[0]), int(run_ns[-1])
    # A row that is merely out of place is followed by one that goes on from the end.
    goes_on = len(next_ns) == 1 or next_ns[0] <= next_ns[1] <= end_ns
    if end_ns <= start_ns or not goes_on:
        return False
    if next_ns[0] - start_ns <= BEGINNING_SHARE * (end_ns - start_ns):
        return True
    overlapped = run_ns.searchsorted(next_ns[-1], "right") - run_ns.searchsorted(next_ns[0])
    return bool(len(next_ns) == OVERLAP_ROWS <= 2 * overlapped and np.all(np.diff(next_ns) >= 0))


def _spread(time_ns: Int64s) -> Int64s:
    """One even step for the whole run, if that explains its times; otherwise one for each repeated time."""
    firsts = np.flatnonzero(np.diff(time_ns, prepend=time_ns[0] - 1))
    if len(firsts) < 2:
        return time_ns
    sizes, steps_ns = np.diff(firsts, append=len(time_ns)), np.diff(time_ns[firsts])
    # The run may begin and end within the rows of one time, so only the changes of time show the rate.
    if len(firsts) > 2:
        step_ns = (time_ns[-1] - time_ns[firsts[1]]) / (firsts[-1] - firsts[1])
    else:
        step_ns = steps_ns[0] / sizes.max()
    even_ns = time_ns[0] + np.rint(np.arange(len(time_ns)) * step_ns).astype(np.int64)
    around_ns = np.maximum(np.r_[steps_ns[0], steps_ns], np.r_[steps_ns, steps_ns[-1]])
    has_hole = np.any(steps_ns > (sizes[:-1] + 2) * 2 * step_ns)
    if not has_hole and np.all(np.abs(even_ns - time_ns) <= 1.5 * np.repeat(around_ns, sizes)):
        return np.asarray(even_ns)
    usual_ns = int(np.quantile(steps_ns, 0.5, method="lower"))
    widths_ns = np.minimum(np.r_[steps_ns, usual_ns], usual_ns)
    places = np.arange(len(time_ns)) - np.repeat(firsts, sizes)
    return np.asarray(time_ns + np.rint(places * np.repeat(widths_ns / sizes, sizes)).astype(np.int64))


def _reordered(blocks: _Blocks, order: NDArray[np.intp]) -> _Blocks:
    """The values in another order, from a temporary file. The times are left at 0, for `_retimed`."""
    values = next(blocks()).values
    dtype = np.dtype([(str(n), each.dtype, each.shape[1:]) for n, each in enumerate(values.values())])
    names = list(values)

    def packed(block: RowBlock) -> NDArray[np.void]:
        records = np.empty(len(block.time_ns), dtype)
        for n, name in enumerate(names):
            records[str(n)] = block.values[name]
        return records

    stored, block_rows = _on_disk(map(packed, blocks()), dtype, len(order)), BLOCK_BYTES // dtype.itemsize + 1

    def reordered() -> Iterator[RowBlock]:
        for first in range(0, len(order), block_rows):
            records = stored[order[first : first + block_rows]]
            columns = {name: records[str(n)] for n, name in enumerate(names)}
            yield RowBlock(np.zeros(len(records), np.int64), columns)

    return reordered


def _retimed(blocks: _Blocks, time_ns: Int64s) -> Iterator[RowBlock]:
    done = 0
    for block in blocks():
        yield RowBlock(time_ns[done : done + len(block.time_ns)].copy(), block.values)
        done += len(block.time_ns)
