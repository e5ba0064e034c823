"""What a source's rings hold, as far as a capture cares: how far they reach, and how much a span takes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from pipeline.protocol.results import Run, StreamPosition, StreamRange
from pipeline.store.catalog import GroupPlan
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.generation import Generation
from pipeline.store.kernels.rings import CHUNK_BYTES, take_snapshot
from pipeline.store.kernels.signal_group import BUCKET_BYTES, CELL_BYTES, FIRST_BANK, FIRST_LEVEL
from pipeline.store.layout import Layout
from pipeline.store.narrowing import with_only_signals
from pipeline.store.query.coverage import SLACK, spacing_of
from pipeline.store.query.signal_reader import SignalReader
from pipeline.store.query.span_finder import Disk
from pipeline.store.query.spans import picked, spans_of
from pipeline.store.query.view import GoneError
from pipeline.store.reader import StoreReader
from pipeline.store.track_view import RingView

STALL_NS = 2_000_000_000
"""The reference's watchdog."""
MAX_CYCLE_NS = 10_000_000_000
"""The most that a capture waits, beyond STALL_NS, for a slow source's next update."""
MIN_SLOW_PERIOD_NS = 100_000_000
"""A faster source is simply waited for."""
MEASURING_PERIOD_NS = 1_000_000_000


def data_tracks(generation: Generation) -> list[tuple[int, GroupPlan]]:
    """A time signal of its own marks only where each burst starts, so it says less than the bursts do."""
    tracks = list(enumerate(generation.catalog.groups))
    return [(n, plan) for n, plan in tracks if not all(signal.is_time for signal in plan.signals)] or tracks


def typical_signal(store: StoreReader, plan: GroupPlan, names: Collection[str] = ()) -> str:
    """The one of a track, or of `names` in it, that the fewest holds have. It stands for the others."""
    held = Counter(name for each in store.generations() for name in each.catalog.held_signals)
    own = (signal.name for signal in plan.signals if not names or signal.name in names)
    return min(own, key=held.__getitem__) if held else next(own)


class Progress:
    """How far a source has got on its own clock, and when it last got further."""

    def __init__(self, store: StoreReader, disk: Disk | None = None) -> None:
        self.store, self.disk = store, disk
        self.reached_ns = -ENDLESS_NS
        """By every one of its signals."""
        self.piece: StreamRange | None = None
        """The positions of its newest samples, back to the last new generation or overlapping epoch."""
        self._advanced_ns = -ENDLESS_NS
        self._commit = 0, 0
        self._views: list[RingView] = []
        self._periods: list[tuple[float, float]] = []
        self._measured_ns: int | None = None

    def is_stalled(self, now_ns: int) -> bool:
        """A slow source is given one of its cycles longer."""
        if (idle_ns := now_ns - self._advanced_ns) <= STALL_NS:
            return False
        return idle_ns > STALL_NS + min(
            max((cycle for _, cycle in self._periods_ns()), default=0), MAX_CYCLE_NS
        )

    def is_between_samples(self, time_ns: int) -> bool:
        """Whether it is slow, and none of its signals is due another sample by a time."""
        period_ns = min((period for period, _ in self._periods_ns()), default=0)
        return period_ns >= MIN_SLOW_PERIOD_NS and time_ns - self.reached_ns < period_ns * (1 - SLACK)

    def _periods_ns(self) -> list[tuple[float, float]]:
        """Of each track's samples, and of its cycles. Measuring at each commit would cost too much."""
        if self._measured_ns is None or abs(self.reached_ns - self._measured_ns) >= MEASURING_PERIOD_NS:
            self._periods, self._measured_ns = [], self.reached_ns
            with suppress(GoneError):
                for view in self._views:
                    for span in spans_of([view])[-1:]:
                        period_ns = spacing_of(span, view.plan.signals[0].name, span.end).period_ns
                        self._periods.append((period_ns, period_ns * view.plan.elements))
        return self._periods

    def update(self, now_ns: int) -> None:
        generation = self.store.newest()
        if generation is None or (commit := (generation.serial, int(generation.sequence[0]))) == self._commit:
            return
        if generation.serial != self._commit[0]:
            self._views = [RingView(generation, number) for number, _ in data_tracks(generation)]
        self._commit = commit
        with suppress(GoneError):
            pieces = list(map(_newest_piece, self._views))
            reached_ns = min((time_ns for time_ns, _ in pieces), default=-ENDLESS_NS)
            self.piece = max(
                (piece for _, piece in pieces if piece), default=self.piece, key=lambda p: p.last
            )
            if reached_ns not in (self.reached_ns, -ENDLESS_NS):
                self.reached_ns, self._advanced_ns = reached_ns, now_ns


def newest_ns(view: RingView) -> int:
    return _newest_piece(view)[0]


def _newest_piece(view: RingView) -> tuple[int, StreamRange | None]:
    """The time of a track's newest sample, and the positions of those since time last stepped back."""
    clock = view.clock_map()
    place = view.locate(*clock.stream_ends_ns(clock.runs[-1]), view.sample_count) if clock.runs else None
    if place is None:
        return -ENDLESS_NS, None
    ends = (
        StreamPosition(view.origin, index // view.plan.elements) for index in (place.first, place.end - 1)
    )
    return clock.wall(place.last_ns), StreamRange(*ends)


def oldest_raw_ns(store: StoreReader, name: str) -> int:
    """From when on the rings hold every sample of a signal raw. Holds do not count."""
    oldest_ns = ENDLESS_NS
    for generation in reversed(store.generations()):
        if generation.catalog.hold or name not in generation.catalog.places:
            continue
        with suppress(GoneError):
            view = RingView(generation, generation.catalog.places[name][0])
            clock = view.clock_map()
            if place := view.locate(-ENDLESS_NS, clock.stop_ns, view.sample_count):
                # Not the very oldest, which the writer may take at any moment.
                _, times_ns, _ = view.samples([0], place.raw_first, min(place.raw_first + 65536, place.end))
                oldest_ns = min(oldest_ns, clock.wall(int(times_ns[0]))) if len(times_ns) else oldest_ns
                if place.raw_first:
                    break
    return oldest_ns


def is_in_older_half(store: StoreReader, time_ns: int) -> bool:
    """Of the raw samples in any ring. It goes by their count, since a ring does not age in a silence."""
    if (generation := store.newest()) is None:
        return False
    with suppress(GoneError):
        for number, _ in data_tracks(generation):
            view = RingView(generation, number)
            spans = picked(spans_of([view]), StreamRange())
            place = next(filter(None, (span.locate(time_ns) for span in spans)), None)
            if place and place.first - place.raw_first < view.sample_count - place.first:
                return True
    return False


def runs_of(store: StoreReader) -> list[Run]:
    """Those of a source's fastest signal, in its rings and holds."""
    name = fastest_signal(store)
    return SignalReader(store, name).runs() if name else []


def fastest_signal(store: StoreReader) -> str | None:
    generation = store.newest()
    plans = [plan for _, plan in data_tracks(generation)] if generation else []
    return max(plans, key=lambda plan: plan.elements).signals[0].name if plans else None


def has_samples(store: StoreReader, start_ns: int, stop_ns: int, names: Collection[str] = ()) -> bool:
    """Under any CONFIG, where `sizes` knows only the signals of the newest."""
    names = names or {plan.signals[0].name for each in store.generations() for plan in each.catalog.groups}
    return any(SignalReader(store, name).measure(start_ns, stop_ns).count for name in names)


class ListedHold(NamedTuple):
    range_ns: tuple[int, int]
    size_bytes: int
    generations: int
    signals: tuple[str, ...]


def listed_holds(store: StoreReader) -> dict[str, ListedHold]:
    """Those that the ingest has made, and finished, by name."""
    listed: dict[str, ListedHold] = {}
    generations = store.generations()
    unfinished = {each.catalog.hold for each in generations if each.catalog.needs_compaction}
    for generation in generations:
        catalog = generation.catalog
        if catalog.hold and catalog.hold not in unfinished:
            series = generation.blank_rings.copy()
            take_snapshot(generation.commits, series)
            series = series[series["first_row"] < series["end_row"]]
            chunks = (
                -(-series["end_row"] // series["chunk_rows"]) - series["first_row"] // series["chunk_rows"]
            )
            if generation.is_listed:
                _, size_bytes, count, _ = listed.get(catalog.hold, (None, 0, 0, ()))
                size_bytes += int(chunks.sum()) * CHUNK_BYTES + generation.layout.catalog_offset
                listed[catalog.hold] = ListedHold(
                    catalog.held_ns, size_bytes, count + 1, catalog.held_signals
                )
    return listed


class Size(NamedTuple):
    """Of one track's samples in a span."""

    samples: int
    raw_samples: int
    bytes_per_sample: float
    """With their times and summaries."""
    widest_item_bytes: int
    names: tuple[str, ...]
    """Those of its signals that were asked for by name."""


def sizes(
    store: StoreReader,
    start_ns: int,
    stop_ns: int,
    stream: StreamRange | None = None,
    names: Collection[str] = (),
) -> Iterator[Size]:
    """With `names`, of a hold that has only those signals."""
    generation = store.newest()
    if generation is None:
        return
    series = generation.blank_rings.copy()
    take_snapshot(generation.commits, series)
    for plan, layout in zip(generation.catalog.groups, generation.layout.groups, strict=True):
        columns = [n for n, signal in enumerate(plan.signals) if signal.name in names]
        if names and not columns:
            continue
        history, own = (
            SignalReader(store, typical_signal(store, plan, names), stream=stream),
            series[layout.rings],
        )
        written_bytes, item_bytes = own["end_row"] * own["row_bytes"], layout.columns["item_bytes"]
        if names:
            summary_bytes = BUCKET_BYTES + CELL_BYTES * len(columns)
            written_bytes[FIRST_LEVEL:FIRST_BANK] = own["end_row"][FIRST_LEVEL:FIRST_BANK] * summary_bytes
            written_bytes[FIRST_BANK:], item_bytes = 0, item_bytes[columns]
            written_bytes[FIRST_BANK] = own["end_row"][FIRST_BANK] * item_bytes.sum()
        yield Size(
            history.measure(start_ns, stop_ns).count,
            history.count(start_ns, stop_ns),
            max(int(written_bytes.sum()) / max(int(own["end_row"][FIRST_BANK]), 1), float(item_bytes.sum())),
            int(item_bytes.max()),
            tuple(plan.signals[n].name for n in columns),
        )


def rounding_bytes(store: StoreReader, names: Collection[str] = ()) -> int:
    """A hold takes whole chunks, and has a table of them."""
    if (generation := store.newest()) is None:
        return 0
    layout = Layout(with_only_signals(generation.catalog, names)) if names else generation.layout
    return len(layout.shapes) * CHUNK_BYTES + layout.catalog_offset
