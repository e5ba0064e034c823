"""Times that do not simply rise: restarts, rows out of order, and times rounded until they repeat."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.producer.replay.track import CHUNK_BYTES, Chunk

Chunks = Callable[[], Iterator[Chunk]]
Int64s = NDArray[np.int64]

BEGINNING_SHARE = 0.1
"""A time that falls to within this part of its run has gone back to the beginning."""
OVERLAP_ROWS = 16
"""So many rows that go over the same times again are another run, and not a few that are out of place."""
SHUFFLED_SHARE = 0.2
"""Where more of the steps fall than this, and not all to the beginning, none is a restart."""
ROUNDED_SHARE = 0.1
"""Where fewer of the steps are 0, a repeated time is an accident, or the two ends of an edge."""


class Ordered(NamedTuple):
    chunks: Chunks
    duration_ns: int
    """Of all its runs, each from its first row to its last."""


class _Steps(NamedTuple):
    rows: int
    falls: int
    repeats: int
    rise_ns: int


def in_order(chunks: Chunks, notes: list[str]) -> Ordered:
    """Time then falls only at a restart. Only a file that has to be mended costs memory for each row."""
    steps = _count_steps(chunks)
    if not steps.rows:
        raise PipelineError("it has no samples")
    if steps.rows > 1 and steps.repeats == steps.rows - 1:
        raise PipelineError("its time does not rise; give another --time, or a --rate")
    is_rounded = steps.repeats >= max(ROUNDED_SHARE * steps.rows, 2)
    if steps.repeats and not is_rounded:
        notes.append(f"{_rows(steps.repeats)} the time of the row before, and will follow it by 1 ns")
    if not steps.falls and not is_rounded:
        return Ordered(chunks, steps.rise_ns)

    time_ns = _on_disk((chunk.time_ns for chunk in chunks()), np.dtype(np.int64), steps.rows)
    restarts = _restarts(time_ns)
    if restarts:
        more = f", and {len(restarts) - 1:,} more times" * (len(restarts) > 1)
        notes.append(f"its time starts again at row {restarts[0] + 1:,}{more}; the runs are played in turn")
    runs = [slice(*ends) for ends in pairwise([0, *restarts, steps.rows])]
    if misplaced := steps.falls - len(restarts):
        notes.append(
            f"{_rows(misplaced)} an earlier time than the row before, so the rows are sorted by time"
        )
        order = np.concatenate([run.start + np.argsort(time_ns[run], kind="stable") for run in runs])
        time_ns[:] = time_ns[order]
        chunks = _reordered(chunks, order)
    if is_rounded:
        for run in runs:
            time_ns[run] = _spread(time_ns[run])
        if np.count_nonzero(time_ns[1:] == time_ns[:-1]) >= ROUNDED_SHARE * steps.rows:
            notes.append("its rows are less than 1 ns apart, the finest step there is, so they play slower")
        else:
            notes.append("its times are rounded so that they repeat; rows that share one are spaced evenly")
    duration_ns = sum(int(time_ns[run.stop - 1] - time_ns[run.start]) for run in runs)
    return Ordered(_retimed(chunks, time_ns) if misplaced or is_rounded else chunks, duration_ns)


def _rows(count: int) -> str:
    return "1 row has" if count == 1 else f"{count:,} rows have"


def _count_steps(chunks: Chunks) -> _Steps:
    rows = falls = repeats = rise_ns = 0
    last_ns = np.empty(0, np.int64)
    for chunk in chunks():
        steps_ns = np.diff(np.concatenate([last_ns, chunk.time_ns]))
        rows, last_ns = rows + len(chunk.time_ns), chunk.time_ns[-1:]
        falls += int(np.sum(steps_ns < 0))
        repeats += int(np.sum(steps_ns == 0))
        rise_ns += int(steps_ns.sum())
    return _Steps(rows, falls, repeats, rise_ns)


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


def _reordered(chunks: Chunks, order: NDArray[np.intp]) -> Chunks:
    values = next(chunks()).values
    dtype = np.dtype([(str(n), each.dtype, each.shape[1:]) for n, each in enumerate(values.values())])
    names = list(values)

    def packed(chunk: Chunk) -> NDArray[np.void]:
        records = np.empty(len(chunk.time_ns), dtype)
        for n, name in enumerate(names):
            records[str(n)] = chunk.values[name]
        return records

    stored, chunk_rows = _on_disk(map(packed, chunks()), dtype, len(order)), CHUNK_BYTES // dtype.itemsize + 1

    def reordered() -> Iterator[Chunk]:
        for first in range(0, len(order), chunk_rows):
            records = stored[order[first : first + chunk_rows]]
            yield Chunk(
                np.zeros(len(records), np.int64), {name: records[str(n)] for n, name in enumerate(names)}
            )

    return reordered


def _retimed(chunks: Chunks, time_ns: Int64s) -> Chunks:
    def retimed() -> Iterator[Chunk]:
        done = 0
        for chunk in chunks():
            yield Chunk(time_ns[done : done + len(chunk.time_ns)].copy(), chunk.values)
            done += len(chunk.time_ns)

    return retimed
