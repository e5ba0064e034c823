"""MARTe2's FileWriter formats, binary and CSV, as its FileReader takes them: a record for each cycle.

A record needs every signal's part of a cycle. So partial cycles at the ends are left out, with a note, and
signals that do not share their cycles are refused.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.export.job import ExportedSignal, Job, SignalGroup, block_samples, unique
from pipeline.export.long_csv import numbers
from pipeline.export.merging import Columns, run_ranks, side_by_side
from pipeline.wire import filewriter
from pipeline.wire.filewriter import Column

BATCH_CELLS = 2**17
PARSER_ERROR_STEPS = 16
"""FileReader rounds at each digit, so a float this near the largest of its type can overflow."""
_UNFIT_FOR_BINARY = re.compile(r"\.")
"""FileReader takes a name with a dot for a path, and then misreads that signal and all after it."""
_UNFIT_FOR_CSV = re.compile(r'[.\s,;|()"]|^[-=+@]')
"""There it also ends a name at a space or a separator, and a spreadsheet would run a formula."""


def write_binary(path: Path, job: Job) -> None:
    signals, columns = _layout(job, is_csv=False)
    with path.open("wb") as file:
        file.write(filewriter.encode_binary_header(columns))
        dtype = filewriter.record_dtype(columns)
        for fields in _fields(job, signals):
            records = np.empty(len(fields[0]), dtype)
            for column, values in zip(columns, fields, strict=True):
                records[column.name] = values if column.elements > 1 else values[:, 0]
            file.write(records.view("u1").data)


def write_csv(path: Path, job: Job) -> None:
    signals, columns = _layout(job, is_csv=True)
    rows = BATCH_CELLS // sum(column.elements for column in columns) + 1
    with path.open("wb") as file:
        file.write(filewriter.encode_csv_header(columns).encode() + b"\n")
        for fields in _fields(job, signals):
            _check_parsable(signals, fields)
            for at in range(0, len(fields[0]), rows):
                file.write(_lines([values[at : at + rows] for values in fields]))
                job.report_again()


def _check_parsable(signals: list[ExportedSignal], fields: list[NDArray[Any]]) -> None:
    for each, values in zip(signals, fields, strict=False):
        if values.dtype.kind != "f":
            continue
        largest, limits = np.abs(values).max(initial=0), np.finfo(values.dtype)
        if not largest <= limits.max * (1 - PARSER_ERROR_STEPS * limits.eps):
            found = (
                f"a value at the limit of {values.dtype}" if np.isfinite(largest) else "a NaN or an infinity"
            )
            raise PipelineError(
                f"{each.name} has {found}, at which FileReader stops reading a CSV;"
                " use the binary format (.bin), or leave that signal out"
            )


def _layout(job: Job, *, is_csv: bool) -> tuple[list[ExportedSignal], list[Column]]:
    """The signals that have samples, and the file's columns: theirs, and then the times."""
    elements = {each: _elements_of(group) for group in job.groups for each in group.signals}
    signals = [each for each in job.signals if each in elements]
    columns = [Column(each.name, job.dtype(each), elements[each]) for each in signals]
    times = ["time_ns", "wallclock_ns"] + ["producer_ns"] * job.groups[0].has_producer_times
    columns += [Column(name, np.dtype("i8")) for name in times]
    columns += [Column("calibrated", np.dtype("u1"))] * any(map(job.applied, signals))
    unfit = _UNFIT_FOR_CSV if is_csv else _UNFIT_FOR_BINARY
    wanted = (unfit.sub("_", each.name) or "unnamed" for each in columns)
    named = list(zip(columns, unique(wanted, filewriter.MAX_NAME_BYTES), strict=True))
    job.remarks += [f"{each.name} is named {name} in the file" for each, name in named if name != each.name]
    return signals, [Column(name, each.dtype, each.elements) for each, name in named]


def _fields(job: Job, signals: list[ExportedSignal]) -> Iterator[list[NDArray[Any]]]:
    """The file's values, some cycles at a time: for each column, a row for each cycle."""
    is_calibrated = any(map(job.applied, signals))
    for time_ns, producer_ns, values in _shared_cycles(job):
        ours = [time_ns - job.origin_ns, time_ns, *([] if producer_ns is None else [producer_ns])]
        ours += [np.ones_like(time_ns)] * is_calibrated
        yield [*(values[each] for each in signals), *(each[:, None] for each in ours)]


def _lines(fields: list[NDArray[Any]]) -> bytes:
    """The cells are laid side by side, each behind a comma, and then lose the NULs that pad them."""
    rows, parts = len(fields[0]), list[NDArray[np.uint8]]()
    opening, closing, end = (np.tile(np.frombuffer(text, "u1"), (rows, 1)) for text in (b",{", b"}", b"\n"))
    for values in fields:
        cells = numbers(values.ravel()).view("u1").reshape(rows, -1)
        parts += [opening, cells[:, 1:], closing] if values.shape[1] > 1 else [cells]
    return np.hstack([*parts, end])[:, 1:].tobytes().translate(None, b"\0")


class _Cycles(NamedTuple):
    """Consecutive whole cycles. Their times are those of the first signal's first element."""

    time_ns: NDArray[np.int64]
    producer_ns: NDArray[np.int64] | None
    values: dict[ExportedSignal, NDArray[Any]]
    """For each signal, a row for each cycle."""


def _elements_of(group: SignalGroup) -> int:
    if len(group.elements) > 1:
        _refuse_length(group)
    return min(group.elements)


def _shared_cycles(job: Job) -> Iterator[_Cycles]:
    """The cycles that all the job's groups have whole. The job is told what is left out.

    One archived source's groups are matched by cycle number, since they may have several clocks. Others are
    matched by time.
    """
    groups, first = job.groups, job.groups[0]
    by_number = first.source_id is not None and all(group.source_id == first.source_id for group in groups)
    for group in groups:
        if by_number and group.generations != first.generations:
            _refuse(first, group, "one of them is there for only part of the range", "a shorter range")
    width = sum((len(group.signals) + 2) * _elements_of(group) for group in groups)
    streams = [
        _whole_cycles(job, group, block_samples(width) * _elements_of(group), None if by_number else ranks)
        for group, ranks in zip(groups, run_ranks(groups), strict=True)
    ]
    odd_group: int | None = None
    count, begun_rank = 0, None
    for rank, stretch in side_by_side(streams):
        keys = [own[0] if own else np.empty(0, np.int64) for own in stretch]
        common = keys[0]
        for own in keys[1:]:
            common = common if np.array_equal(own, common) else common[np.isin(common, own)]
        odd = [
            (group, own[~np.isin(own, common)]) for group, own in enumerate(keys) if len(own) != len(common)
        ]
        if not by_number:
            has_begun = rank == begun_rank
            pending = odd_group if has_begun else None
            odd_group = _check_only_ends_differ(groups, common, odd, pending, has_begun=has_begun)
        if len(common):
            kept = [slice(None) if len(own) == len(common) else own.searchsorted(common) for own in keys]
            values = {
                signal: array[rows]
                for group, own, rows in zip(groups, stretch, kept, strict=True)
                for signal, array in zip(group.signals, own[3:], strict=True)
            }
            time_ns, producer_ns = (times_ns[kept[0]] for times_ns in stretch[0][1:3])
            yield _Cycles(time_ns, producer_ns if first.has_producer_times else None, values)
            count, begun_rank = count + len(common), rank
    if not count and len(groups) > 1 and not by_number:
        _refuse(first, _other_than_first(groups), "none start at the same time")
    if not count:
        raise PipelineError(
            "the range holds no whole cycle, and FileWriter has only those; choose a longer one"
        )
    left_out = job.samples - count * sum(len(group.signals) * _elements_of(group) for group in groups)
    if left_out:
        job.left_out_samples = left_out
        job.remarks.append(f"{left_out:,} sample{'s' * (left_out > 1)} of partial cycles had to be left out")


def _check_only_ends_differ(
    groups: list[SignalGroup],
    common: NDArray[np.int64],
    odd: list[tuple[int, NDArray[np.int64]]],
    pending: int | None,
    *,
    has_begun: bool,
) -> int | None:
    """Refuse a cycle that only some groups have, unless it is before or after all the shared ones.

    Returns a group that has a cycle of its own after the last shared one so far, if any has.
    """
    inner = pending if len(common) else None
    for group, keys in odd:
        if not has_begun:
            keys = keys[keys > common[0]] if len(common) else keys[:0]
        if len(keys):
            pending, inner = group, group if len(common) and keys[0] < common[-1] else inner
    if inner is not None:
        other = groups[inner] if inner else _other_than_first(groups)
        _refuse(groups[0], other, "some start at different times")
    return pending


def _other_than_first(groups: list[SignalGroup]) -> SignalGroup:
    """The group for a refusal to name beside the first: one of another source, if there is any."""
    return next((group for group in groups if group.source_id != groups[0].source_id), groups[1])


def _whole_cycles(
    job: Job, group: SignalGroup, samples: int, ranks: list[int] | None
) -> Iterator[tuple[int, Columns]]:
    """A group's whole cycles: their keys, wall times and producer's times, and each signal's values.

    The keys are the wall times or, without `ranks`, the cycles' numbers, which rise from one run to the next.
    """
    elements, rest = _elements_of(group), list[NDArray[Any]]()
    for each in job.typed_blocks(group, samples):
        arrays = [each.time_ns, each.time_ns if each.producer_ns is None else each.producer_ns, *each.values]
        starts, number = each.cycle_starts, each.first_cycle
        if isinstance(starts, range):
            starts = np.arange(starts.start, starts.stop, starts.step)
        if rest and not (each.gaps and each.gaps[0].stop_ns <= each.time_ns[0]):
            starts, number = np.concatenate(([0], starts + len(rest[0]))), number - 1
            arrays = [np.concatenate(pair) for pair in zip(rest, arrays, strict=True)]
        lengths = np.diff(starts, append=len(arrays[0]))
        if (lengths > elements).any() or (lengths[:-1] < elements).sum() > 1:
            _refuse_length(group)
        rest = [array[starts[-1] :].copy() for array in arrays] if (lengths[-1:] < elements).any() else []
        whole = np.flatnonzero(lengths == elements)
        if len(whole):
            time_ns, producer_ns = (array[starts[whole]] for array in arrays[:2])
            own = slice(starts[whole[0]], starts[whole[-1]] + elements)
            is_even = own.stop - own.start == len(whole) * elements
            places = own if is_even else (starts[whole, None] + np.arange(elements)).ravel()
            values = (array[places].reshape(-1, elements) for array in arrays[2:])
            rank, keys = (0, number + whole) if ranks is None else (ranks[each.run], time_ns)
            yield rank, [keys, time_ns, producer_ns, *values]


def _refuse(
    one: SignalGroup, other: SignalGroup, reason: str, remedy: str = "one source of a recording or shot"
) -> NoReturn:
    raise PipelineError(
        f"{one.signals[0].name} and {other.signals[0].name} do not share their cycles ({reason}), which a "
        f"FileWriter file needs; choose fewer signals, {remedy}, or Parquet or HDF5"
    )


def _refuse_length(group: SignalGroup) -> NoReturn:
    raise PipelineError(
        f"{group.signals[0].name} changes its number of elements, which it cannot in a FileWriter file; "
        "export the times before and after the change apart, or choose Parquet or HDF5"
    )
