"""From a CONFIG, and the layouts given to its arrays, to signal groups and the rules that time them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from pipeline.ingest.kernels.clock import HRT, LATEST_READING_NS, NS_PER_US
from pipeline.ingest.kernels.decode import FIRST_ANCHORED, LAST_ANCHORED, STAMPED
from pipeline.ingest.kernels.sequence import ACCUMULATE_HEAD_BYTES, HRT_BYTES
from pipeline.protocol.settings import LARGEST, ArrayLayout
from pipeline.store.catalog import GroupPlan, StoredSignal
from pipeline.store.generation import MAX_GROUP_SIGNALS
from pipeline.store.kernels.cells import TYPES
from pipeline.store.query.feed import fit_vectors
from pipeline.wire.udps import QUANTISATIONS, Config, Descriptor, PublishMode, TimeMode

HRT_CLOCK = 0
"""The store's number for the hrt. Time signals follow it."""
MAX_ARRAY_SPAN_NS = 86400 * 10**9
NAMES_IN_A_NOTE = 3

_FULL_FIRST = {1: TimeMode.FULL_ARRAY, 2: TimeMode.FIRST_SAMPLE, 3: TimeMode.LAST_SAMPLE}


class Rule(NamedTuple):
    """Signals with equal rules share a signal group."""

    clock: int
    kind: int
    elements: int
    step_ns: float = 0.0


@dataclass(frozen=True)
class ClockPlan:
    """The hrt or a time signal. Fields of the same name are copied into the kernels' `Clock`."""

    number: int
    identity: tuple[object, ...]
    """A clock keeps its past over a change of CONFIG if this stays the same."""
    type_index: int
    cycle_offset_bytes: int = 0
    elements: int = 1
    stamp_bytes: int = 0
    unit_ns: int = 1
    latest_units: int = LATEST_READING_NS
    wrap_ns: int = 0
    resolution_ns: int = 1
    declared_cycle_ns: float = 0.0


@dataclass(frozen=True)
class Plan:
    """How the updates of one CONFIG are stored and timed. `notes` says where that departs from it."""

    config: Config
    groups: tuple[GroupPlan, ...]
    rules: tuple[Rule, ...]
    """One for each group, in the order of their clocks."""
    clocks: tuple[ClockPlan, ...]
    matrices: tuple[tuple[int, int, int, int], ...]
    """The fields of an Interleaving, for each matrix that is stored as channels."""
    cycle_bytes: int
    wide_cycle_bytes: int
    notes: tuple[str, ...]

    @property
    def accumulates(self) -> bool:
        return self.config.publish_mode == PublishMode.ACCUMULATE

    @property
    def head_bytes(self) -> int:
        return ACCUMULATE_HEAD_BYTES if self.accumulates else HRT_BYTES


def plan_config(
    config: Config,
    *,
    full_first: bool = False,
    nine_is_float64: bool = False,
    layouts: Mapping[str, ArrayLayout] | None = None,
    max_signals: int = LARGEST,
    time_unit_ns: int = 0,
) -> Plan:
    """`time_unit_ns` overrides the unit that UDPS gives a time signal by its type."""
    dtypes = config.wire_dtypes(nine_is_float64=nine_is_float64)
    offsets, timed = _offsets(config, dtypes), _timed_signals(config)
    splits, ignored = _fit_layouts(config, layouts or {}, timed, max_signals)
    signals, time_indices = list(config.signals), sorted(timed)
    for index, split in splits.items():  # The shape of one channel decides how a split matrix is timed.
        signals[index] = replace(signals[index], num_rows=split.elements, num_cols=1)
    numbers = {index: number for number, index in enumerate(time_indices, HRT_CLOCK + 1)}
    members: dict[Rule, list[StoredSignal]] = defaultdict(list)
    readings: dict[str, list[str]] = defaultdict(list)
    for index, signal in enumerate(signals):
        if index in numbers:
            rule = Rule(numbers[index], STAMPED, signal.elements)
        else:
            rule, reading = _rule(signals, signal, numbers, full_first)
            readings[reading].append(signal.name)
        whole = _stored(signal, dtypes[index], offsets[index], is_time=index in numbers)
        if index in splits:
            members[rule] += _channels(whole, splits[index])
        else:
            members[rule].append(whole)
    one_at_a_time = config.publish_mode != PublishMode.ACCUMULATE
    parts = [
        (rule, GroupPlan(rule.clock, rule.elements, one_at_a_time and rule.elements == 1, tuple(part)))
        for rule, stored in sorted(members.items())
        for part in (stored[at : at + MAX_GROUP_SIGNALS] for at in range(0, len(stored), MAX_GROUP_SIGNALS))
    ]
    clocks = [_hrt_clock(config, members)] if any(rule.clock == HRT_CLOCK for rule in members) else []
    clocks += [
        _signal_clock(numbers[i], signals[i], dtypes[i], offsets[i], time_unit_ns) for i in time_indices
    ]
    notes = [f"{_listed(names)}: {reading}" for reading, names in (readings | ignored).items() if reading]
    if dtypes != config.wire_dtypes():
        notes.append("type code 9 is read as float64, since only that width fits the DATA")
    return Plan(
        config=config,
        groups=tuple(group for _, group in parts),
        rules=tuple(rule for rule, _ in parts),
        clocks=tuple(clocks),
        matrices=tuple(_interleaving(split, dtypes[i], offsets[i]) for i, split in splits.items()),
        cycle_bytes=offsets[-1],
        wide_cycle_bytes=_offsets(config, config.wire_dtypes(nine_is_float64=True))[-1],
        notes=tuple(notes),
    )


def _offsets(config: Config, dtypes: list[np.dtype[Any]]) -> list[int]:
    """Of each signal in a cycle, and then of the cycle's end."""
    sizes = (signal.elements * dtype.itemsize for signal, dtype in zip(config.signals, dtypes, strict=True))
    return list(accumulate(sizes, initial=0))


def _time_signal(signals: Sequence[Descriptor], signal: Descriptor) -> Descriptor | None:
    if signal.time_mode not in _FULL_FIRST or signal.time_signal_index >= len(signals):
        return None
    named = signals[signal.time_signal_index]
    return None if named.quant_type else named


def _timed_signals(config: Config) -> dict[int, list[int]]:
    """The indices of the other signals that each time signal times."""
    timed: dict[int, list[int]] = defaultdict(list)
    for index, signal in enumerate(config.signals):
        if _time_signal(config.signals, signal):
            timed[signal.time_signal_index] += [index] * (index != signal.time_signal_index)
    return dict(timed)


def _declared_step_ns(signal: Descriptor) -> float:
    step_ns = 1e9 / signal.sampling_rate_hz if signal.sampling_rate_hz > 0 else 0.0
    return step_ns if step_ns >= 1 and step_ns * signal.elements <= MAX_ARRAY_SPAN_NS else 0.0


def _rule(
    signals: Sequence[Descriptor], signal: Descriptor, numbers: dict[int, int], full_first: bool
) -> tuple[Rule, str]:
    """Also says how the signal is read, where that is not what its descriptor says."""
    elements, times = signal.elements, _time_signal(signals, signal)
    step_ns = _declared_step_ns(signal) if elements > 1 else 0.0
    if times is None:
        reading = "timed by the hrt, for want of a usable time mode and time signal" * bool(signal.time_mode)
        return Rule(HRT_CLOCK, STAMPED if elements == 1 else LAST_ANCHORED, elements, step_ns), reading
    mode, reading = _FULL_FIRST[signal.time_mode] if full_first else signal.time_mode, ""
    if full_first:
        reading = "time modes are read as 1 full array, 2 first, 3 last (TimeModes = full-first)"
    if elements == 1:
        mode = TimeMode.FULL_ARRAY if times.elements == 1 else TimeMode.FIRST_SAMPLE
    elif mode == TimeMode.FULL_ARRAY and times.elements == 1:
        mode, reading = TimeMode.LAST_SAMPLE, "read as last-sample, since the time signal has one element"
    elif mode == TimeMode.FULL_ARRAY and times.elements != elements:
        mode, reading = TimeMode.FIRST_SAMPLE, "read as first-sample, since the time signal's length differs"
    elif mode == TimeMode.FIRST_SAMPLE and not step_ns and times.elements == elements:
        mode, reading = TimeMode.FULL_ARRAY, "read as full-array, since each sample has a stamp and no rate"
    clock = numbers[signal.time_signal_index]
    if mode == TimeMode.FULL_ARRAY:
        return Rule(clock, STAMPED, elements), reading
    kind = FIRST_ANCHORED if mode == TimeMode.FIRST_SAMPLE else LAST_ANCHORED
    return Rule(clock, kind, elements, step_ns), reading


def _stored(signal: Descriptor, dtype: np.dtype[Any], offset_bytes: int, *, is_time: bool) -> StoredSignal:
    rows, columns = max(signal.num_rows, 1), max(signal.num_cols, 1)
    shape = (rows, columns) if min(rows, columns) > 1 else (signal.elements,) if signal.elements > 1 else ()
    scale = QUANTISATIONS.get(signal.quant_type)
    return StoredSignal(
        name=signal.name,
        stored_type=dtype.str[1:],
        cycle_offset_bytes=offset_bytes,
        unit=signal.unit,
        shape=shape,
        rate_hz=signal.sampling_rate_hz if _declared_step_ns(signal) else 0.0,
        is_time=is_time,
        quantised=(scale.lowest, scale.steps, signal.range_min, signal.range_max) if scale else None,
    )


def _channels(matrix: StoredSignal, split: _Split) -> list[StoredSignal]:
    """As they lie once `separate_channels` has been at work."""
    at, size_bytes = matrix.cycle_offset_bytes, split.elements * np.dtype(matrix.stored_type).itemsize
    return [
        replace(matrix, name=name, cycle_offset_bytes=at + k * size_bytes, matrix=matrix.name)
        for k, name in enumerate(split.names(matrix.name))
    ]


def _interleaving(split: _Split, dtype: np.dtype[Any], offset_bytes: int) -> tuple[int, int, int, int]:
    turns = 1 if split.layout == "rows" else split.elements
    return offset_bytes, split.channels, turns, split.elements // turns * dtype.itemsize


def _hrt_clock(config: Config, members: dict[Rule, list[StoredSignal]]) -> ClockPlan:
    rates_hz = [signal.rate_hz for signal in members.get(Rule(HRT_CLOCK, STAMPED, 1), ()) if signal.rate_hz]
    is_declared = rates_hz and config.publish_mode == PublishMode.ACCUMULATE
    cycle_ns = 1e9 / rates_hz[0] if is_declared else 0.0
    return ClockPlan(HRT_CLOCK, (config.hrt_frequency_hz,), HRT, declared_cycle_ns=cycle_ns)


def wrap_ns_of(dtype: np.dtype[Any], unit_ns: int = NS_PER_US) -> int:
    """One turn of a time signal of this type, or 0 if it is too wide to wrap."""
    return int(256**dtype.itemsize * unit_ns) if dtype.kind != "f" and dtype.itemsize <= 4 else 0


def _signal_clock(
    number: int, signal: Descriptor, dtype: np.dtype[Any], offset_bytes: int, unit_ns: int
) -> ClockPlan:
    unit_ns = unit_ns or (1 if dtype == np.uint64 else NS_PER_US)
    return ClockPlan(
        number=number,
        identity=(signal.name, dtype.str),
        type_index=TYPES.index(dtype.str[1:]),
        cycle_offset_bytes=offset_bytes,
        elements=signal.elements,
        stamp_bytes=dtype.itemsize,
        unit_ns=unit_ns,
        latest_units=LATEST_READING_NS // unit_ns,
        wrap_ns=wrap_ns_of(dtype, unit_ns),
        resolution_ns=1 if dtype.kind == "f" else unit_ns,
    )


def _listed(names: list[str]) -> str:
    more = len(names) - NAMES_IN_A_NOTE
    return ", ".join(names[:NAMES_IN_A_NOTE]) + (f" and {more} more" if more > 0 else "")


# The layouts of arrays


class _Split(NamedTuple):
    """A matrix whose rows or columns are channels."""

    layout: ArrayLayout
    channels: int
    elements: int
    """Of one channel in each cycle."""

    @classmethod
    def of(cls, matrix: Descriptor, layout: ArrayLayout) -> _Split:
        sides = matrix.num_rows, matrix.num_cols
        return cls(layout, *(sides if layout == "rows" else sides[::-1]))

    def names(self, matrix: str) -> list[str]:
        return [
            f"{matrix}[{k},:]" if self.layout == "rows" else f"{matrix}[:,{k}]" for k in range(self.channels)
        ]


def _fit_layouts(
    config: Config, layouts: Mapping[str, ArrayLayout], timed: Mapping[int, list[int]], max_signals: int
) -> tuple[dict[int, _Split], dict[str, list[str]]]:
    """The matrices to split, by their index, and the names whose layout does not fit, by the reason.

    `timed` lists the signals that each time signal times.
    """
    signals = config.signals
    splits: dict[int, _Split] = {}
    ignored: dict[str, list[str]] = defaultdict(list)
    indices = {signal.name: index for index, signal in enumerate(signals)}
    room = max_signals - len(signals)
    vectors = fit_vectors(config, (name for name, layout in layouts.items() if layout == "vector"))
    for name, layout in sorted(item for item in layouts.items() if item[1] != "burst"):
        index = indices.get(name)
        if index is None:
            ignored["its layout is ignored, since the CONFIG has no such signal"].append(name)
        elif signals[index].elements == 1:
            ignored["its layout is ignored, since it is a scalar"].append(name)
        elif layout == "vector":
            if name in vectors.misfits:
                ignored[f"pushed as a burst, since {vectors.misfits[name]}"].append(name)
        elif reason := _why_not_split(signals[index], layout, indices, room, is_time=index in timed):
            ignored[reason].append(name)
        else:
            splits[index] = _Split.of(signals[index], layout)
            room -= splits[index].channels - 1
    for index, users in timed.items():
        # With a stamp for each element of its matrices, it is a matrix itself, whatever shape it declares.
        times = signals[index]
        of_users = {splits.get(user) for user in users if signals[user].elements == times.elements}
        split = of_users.pop() if len(of_users) == 1 else None
        if split and split.channels - 1 <= room and indices.keys().isdisjoint(split.names(times.name)):
            splits[index] = split
            room -= split.channels - 1
    return splits, ignored


def _why_not_split(
    signal: Descriptor, layout: ArrayLayout, names: Mapping[str, int], room: int, *, is_time: bool
) -> str:
    if min(signal.num_rows, signal.num_cols) <= 1:
        return "its layout is ignored, since it is not a matrix"
    if is_time:
        return "its layout is ignored, since a time signal takes that of the matrices that it times"
    split = _Split.of(signal, layout)
    if split.channels - 1 > room:
        return "its layout is ignored, since its channels would be too many signals (MaxSignals)"
    if any(name in names for name in split.names(signal.name)):
        return "its layout is ignored, since another signal has the name of one of its channels"
    return ""
