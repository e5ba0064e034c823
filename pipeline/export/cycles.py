"""Gather samples into cycles, with every signal's part of each."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.export.job import Job, slice_samples
from pipeline.export.lanes import Lane, Series
from pipeline.export.merging import Columns, side_by_side, turns_of
from pipeline.native.records import Int64s


class Cycles(NamedTuple):
    """Their times are those of the first signal's first element."""

    time_ns: Int64s
    producer_ns: Int64s | None
    values: dict[Series, NDArray[Any]]
    """A row for each cycle."""


def elements_of(lane: Lane) -> int:
    if len(lane.elements) > 1:
        _refuse_length(lane)
    return min(lane.elements)


def shared_cycles(job: Job) -> Iterator[Cycles]:
    """Those that all the job's lanes have whole. The job is told what is left out.

    One source's on disk go by their numbers, since its signals may have several clocks. Others go by time.
    """
    lanes, first = job.lanes, job.lanes[0]
    by_number = first.source_id is not None and all(lane.source_id == first.source_id for lane in lanes)
    for lane in lanes:
        if by_number and lane.generations != first.generations:
            _refuse(first, lane, "one of them is there for only part of the range", "a shorter range")
    width = sum((len(lane.series) + 2) * elements_of(lane) for lane in lanes)
    streams = [
        _whole_cycles(job, lane, slice_samples(width) * elements_of(lane), None if by_number else turns)
        for lane, turns in zip(lanes, turns_of(lanes), strict=True)
    ]
    odd_lane: int | None = None
    count, begun_turn = 0, None
    for turn, stretch in side_by_side(streams):
        keys = [own[0] if own else np.empty(0, np.int64) for own in stretch]
        common = keys[0]
        for own in keys[1:]:
            common = common if np.array_equal(own, common) else common[np.isin(common, own)]
        odd = [(lane, own[~np.isin(own, common)]) for lane, own in enumerate(keys) if len(own) != len(common)]
        if not by_number:
            has_begun = turn == begun_turn
            pending = odd_lane if has_begun else None
            odd_lane = _check_only_ends_differ(lanes, common, odd, pending, has_begun=has_begun)
        if len(common):
            kept = [slice(None) if len(own) == len(common) else own.searchsorted(common) for own in keys]
            values = {
                series: array[rows]
                for lane, own, rows in zip(lanes, stretch, kept, strict=True)
                for series, array in zip(lane.series, own[3:], strict=True)
            }
            time_ns, producer_ns = (times_ns[kept[0]] for times_ns in stretch[0][1:3])
            yield Cycles(time_ns, producer_ns if first.has_producer_times else None, values)
            count, begun_turn = count + len(common), turn
    if not count and len(lanes) > 1 and not by_number:
        other = next((lane for lane in lanes if lane.source_id != first.source_id), lanes[1])
        _refuse(first, other, "none start at the same time")
    if not count:
        raise PipelineError(
            "the range holds no whole cycle, and FileWriter has only those; choose a longer one"
        )
    if left_out := job.samples - count * sum(len(lane.series) * elements_of(lane) for lane in lanes):
        job.left_out_samples = left_out
        job.remarks.append(f"{left_out:,} sample{'s' * (left_out > 1)} of partial cycles had to be left out")


def _check_only_ends_differ(
    lanes: list[Lane], common: Int64s, odd: list[tuple[int, Int64s]], pending: int | None, *, has_begun: bool
) -> int | None:
    """Returns a lane that has a cycle of its own after the last shared one, if any has."""
    inner = pending if len(common) else None
    for lane, keys in odd:
        if not has_begun:
            keys = keys[keys > common[0]] if len(common) else keys[:0]
        if len(keys):
            pending, inner = lane, lane if len(common) and keys[0] < common[-1] else inner
    if inner is not None:
        other = (
            lanes[inner] if inner else next((s for s in lanes if s.source_id != lanes[0].source_id), lanes[1])
        )
        _refuse(lanes[0], other, "some start at different times")
    return pending


def _whole_cycles(
    job: Job, lane: Lane, samples: int, turns: list[int] | None
) -> Iterator[tuple[int, Columns]]:
    """Their keys, wall times and producer's times, and then each signal's values.

    Without `turns` the keys are their numbers, which rise from one run to the next.
    """
    elements, rest = elements_of(lane), list[NDArray[Any]]()
    for each in job.typed_slices(lane, samples):
        arrays = [each.time_ns, each.time_ns if each.producer_ns is None else each.producer_ns, *each.values]
        starts, number = each.cycle_starts, each.first_cycle
        if isinstance(starts, range):
            starts = np.arange(starts.start, starts.stop, starts.step)
        if rest and not (each.gaps and each.gaps[0].stop_ns <= each.time_ns[0]):
            starts, number = np.concatenate(([0], starts + len(rest[0]))), number - 1
            arrays = [np.concatenate(pair) for pair in zip(rest, arrays, strict=True)]
        lengths = np.diff(starts, append=len(arrays[0]))
        if (lengths > elements).any() or (lengths[:-1] < elements).sum() > 1:
            _refuse_length(lane)
        rest = [array[starts[-1] :].copy() for array in arrays] if (lengths[-1:] < elements).any() else []
        if len(whole := np.flatnonzero(lengths == elements)):
            time_ns, producer_ns = (array[starts[whole]] for array in arrays[:2])
            own = slice(starts[whole[0]], starts[whole[-1]] + elements)
            is_even = own.stop - own.start == len(whole) * elements
            places = own if is_even else (starts[whole, None] + np.arange(elements)).ravel()
            values = (array[places].reshape(-1, elements) for array in arrays[2:])
            turn, keys = (0, number + whole) if turns is None else (turns[each.run], time_ns)
            yield turn, [keys, time_ns, producer_ns, *values]


def _refuse(
    one: Lane, other: Lane, reason: str, remedy: str = "one source of a recording or shot"
) -> NoReturn:
    raise PipelineError(
        f"{one.series[0].name} and {other.series[0].name} do not share their cycles ({reason}), which a "
        f"FileWriter file needs; choose fewer signals, {remedy}, or Parquet or HDF5"
    )


def _refuse_length(lane: Lane) -> NoReturn:
    raise PipelineError(
        f"{lane.series[0].name} changes its number of elements, which it cannot in a FileWriter file; "
        "export the times before and after the change apart, or choose Parquet or HDF5"
    )
