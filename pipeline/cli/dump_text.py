"""A source's CONFIGs and cycles as lines of text, for `streamhub dump`."""

from __future__ import annotations

import difflib
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.native.records import Int64s
from pipeline.protocol.results import Gap
from pipeline.store.generation import Generation
from pipeline.store.query.follower import Follower, GroupCursor
from pipeline.store.query.view import gaps_of_rows
from pipeline.store.reader import StoreReader
from pipeline.text import printable
from pipeline.wire.udps import (
    QUANTISATIONS,
    TYPE_CODES,
    Config,
    Descriptor,
    PublishMode,
    TimeMode,
    decode_config,
)

SHOWN_ELEMENTS = 4
_TIME_MODES = {mode.value: mode.name.lower().replace("_", " ") for mode in TimeMode}

BATCH_SAMPLES = 2**18


class DumpText:
    """Follows a source's rings, and gives each CONFIG, cycle and gap as lines of text.

    With no `names` it shows every signal, and with no `count` it never ends.
    """

    def __init__(
        self, store: StoreReader, names: Sequence[str], *, count: int | None, every_s: float, full: bool
    ) -> None:
        self._wanted, self._left, self._full = list(dict.fromkeys(names)), count, full
        self._every_ns, self._shown_ns = round(every_s * 1e9), 0
        self._follower, self._payload = Follower(store, self._open), b""
        self._opening: list[str] | None = None
        """The lines that begin a generation, until they have been given."""
        self._reader: _CycleReader | None = None
        self._labels: list[str] = []

    @property
    def has_config(self) -> bool:
        return self._follower.serial > 0

    @property
    def is_finished(self) -> bool:
        return self.has_config and self._left == 0

    def next_lines(self) -> list[str] | None:
        """None if there is nothing new yet."""
        return self._follower.poll(self._look)

    def _look(self) -> list[str] | None:
        opening, self._opening = self._opening, None
        if opening is not None:
            return opening
        cycles = self._reader.read() if self._reader else None
        return list(self._cycle_lines(cycles)) if cycles else None

    def _open(self, generation: Generation) -> None:
        catalog = generation.catalog
        config = decode_config(catalog.config_payload)
        missing = [name for name in self._wanted if name not in catalog.places]
        if missing and not self.has_config:
            nearest = difflib.get_close_matches(missing[0], catalog.places, 1)
            remedy = f"did you mean {nearest[0]!r}?" if nearest else "--count 0 lists those that it has"
            raise PipelineError(f"the stream has no signal {missing[0]!r}; {remedy}")
        names = [name for name in self._wanted or (s.name for s in config.signals) if name in catalog.places]
        self._reader = _CycleReader(generation, names)
        self._labels = [f"{printable(name)}=" for name in names]
        is_new, self._payload = catalog.config_payload != self._payload, catalog.config_payload
        self._opening = _config_lines(config) if is_new else []

    def _cycle_lines(self, cycles: _Cycles) -> Iterator[str]:
        if cycles.overrun:
            yield f"-- {cycles.overrun} cycles not shown: the output is too slow; try --every or --signal"
        gaps = {gap.stop_ns: gap for gap in cycles.gaps}
        for number, time_ns in enumerate(cycles.times_ns.tolist()):
            if self._left == 0:
                return
            is_due = not 0 <= time_ns - self._shown_ns < self._every_ns
            # Short bursts have a pause before each, which would undo the thinning.
            gap = gaps.get(time_ns)
            if gap and (is_due or gap.cause != "pause"):
                yield _gap_line(gap)
            if is_due:
                self._shown_ns, self._left = time_ns, self._left and self._left - 1
                texts = (self._text(rows[number]) for rows in cycles.values)
                yield "  ".join([_time_of_day(time_ns), *map(str.__add__, self._labels, texts)])

    def _text(self, values: NDArray[Any]) -> str:
        if len(values) == 1:
            return str(values[0])
        if self._full or len(values) <= SHOWN_ELEMENTS + 2:
            return f"[{' '.join(map(str, values))}]"
        return f"[{' '.join(map(str, values[:SHOWN_ELEMENTS]))} ... {values[-1]!s}]"


def _time_of_day(time_ns: int) -> str:
    seconds, rest_ns = divmod(time_ns, 10**9)
    return f"{time.strftime('%H:%M:%S', time.localtime(seconds))}.{rest_ns // 1000:06d}"


def _gap_line(gap: Gap) -> str:
    lost = f", {gap.lost_updates} lost" if gap.lost_updates else ""
    return f"-- {gap.cause}: a gap of {(gap.stop_ns - gap.start_ns) / 1e6:.3f} ms{lost}"


def _config_lines(config: Config) -> list[str]:
    """The descriptors as they were received."""
    hrt = f"{config.hrt_frequency_hz} Hz" if config.hrt_frequency_hz else "not given"
    rows = [["Signal", "Type", "Shape", "Unit", "Rate Hz", "Time"]]
    rows += [list(map(printable, _described(config, signal))) for signal in config.signals]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    mode = PublishMode(config.publish_mode).name.lower()
    return [
        f"CONFIG: {len(config.signals)} signals, {mode} mode, hrt frequency {hrt}",
        *(f"  {'  '.join(map(str.ljust, row, widths))}".rstrip() for row in rows),
    ]


def _described(config: Config, signal: Descriptor) -> list[str]:
    kind = np.dtype(TYPE_CODES.get(signal.type_code, "f4")).name
    scale = QUANTISATIONS.get(signal.quant_type)
    if scale:
        kind += f" as {np.dtype(scale.dtype).name} over {signal.range_min:g} to {signal.range_max:g}"
    timing = _TIME_MODES.get(signal.time_mode, f"mode {signal.time_mode}")
    if signal.time_mode and signal.time_signal_index < len(config.signals):
        timing += f", by {config.signals[signal.time_signal_index].name}"
    shape = f"{signal.num_rows}x{signal.num_cols}" if signal.num_cols > 1 else str(signal.elements)
    rate = f"{signal.sampling_rate_hz:.10g}" if signal.sampling_rate_hz else ""
    return [signal.name, kind, shape, signal.unit, rate, timing]


class _Cycles(NamedTuple):
    """Consecutive cycles, each with the values of all the signals that are shown."""

    times_ns: Int64s
    """Of the first signal's first sample in each."""
    values: list[NDArray[Any]]
    """For each signal, a row for each cycle."""
    gaps: list[Gap]
    """Each ends at one of the times."""
    overrun: int
    """How many left the rings unread just before these."""


class _CycleReader:
    """Reads a generation back as the cycles that its producer sent."""

    def __init__(self, generation: Generation, names: Sequence[str]) -> None:
        self._names, self._next = names, 0
        catalog = generation.catalog
        self._columns: dict[tuple[int, str], list[int]] = defaultdict(list)
        for group, column in (catalog.places[name] for name in names):
            self._columns[group, catalog.groups[group].signals[column].stored_type].append(column)
        self._cursors = {group: GroupCursor(generation, group) for group, _ in self._columns}
        cycle_samples = sum(catalog.groups[catalog.places[name][0]].elements for name in names)
        self._batch_cycles = BATCH_SAMPLES // max(cycle_samples, 1) + 1

    def read(self) -> _Cycles | None:
        """None if there is nothing new yet. Raises GoneError once the generation has been removed."""
        while self._cursors:
            held = [(each.fresh(), each.view.plan.elements) for each in self._cursors.values()]
            spans = [(-(-fresh.place.raw_first // n), fresh.place.end // n) for fresh, n in held if fresh]
            if len(spans) < len(held):
                break
            first = max(self._next, *(oldest for oldest, _ in spans))
            end = min(first + self._batch_cycles, *(newest for _, newest in spans))
            if first >= end:
                break
            cycles = self._take(first, end)
            if cycles:
                self._next = end
                return cycles
        return None

    def _take(self, first: int, end: int) -> _Cycles | None:
        """None if the writer got there first."""
        values, starts_ns = {}, []
        for (group, _), columns in self._columns.items():
            view = self._cursors[group].view
            elements = view.plan.elements
            start, stream_ns, stored = view.samples(columns, first * elements, end * elements)
            if start > first * elements:
                return None
            starts_ns.append(stream_ns[::elements].copy())
            for column, row in zip(columns, stored, strict=True):
                signal = view.plan.signals[column]
                values[signal.name] = signal.physical(row).reshape(-1, elements)
        view = next(iter(self._cursors.values())).view
        clock, rows = view.clock_map(), view.gaps(int(starts_ns[0][0]), int(starts_ns[0][-1]))
        rows = rows[rows["index"] < end * view.plan.elements]
        spans_ns = clock.move_to_wall(np.stack((rows["before_ns"], rows["after_ns"]), axis=1))
        return _Cycles(
            clock.move_to_wall(starts_ns[0]),
            [values[name] for name in self._names],
            gaps_of_rows(rows, spans_ns, -(2**62)),
            first - self._next,
        )
