"""What the trigger process asks about a source.

How far its samples have got (`SourceProgress`), whether its ingest is late (`LateIngests`), how far back its
raw samples reach, and how much memory a hold of a range would take.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from pipeline.protocol.messages import Reports
from pipeline.protocol.results import Run, StreamPosition, StreamRange
from pipeline.store.catalog import GroupPlan
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.generation import Generation, Layout
from pipeline.store.holds import with_only_signals
from pipeline.store.kernels.rings import CHUNK_BYTES, take_snapshot
from pipeline.store.kernels.signal_group import BUCKET_BYTES, CELL_BYTES, FIRST_BANK, FIRST_LEVEL
from pipeline.store.query.coverage import SLACK, spacing_of
from pipeline.store.query.signal_reader import SignalReader
from pipeline.store.query.span_finder import Disk
from pipeline.store.query.spans import picked, spans_of
from pipeline.store.query.view import GoneError
from pipeline.store.reader import RingView, StoreReader

STALL_NS = 2_000_000_000
"""A source that sends nothing for this long has stalled. StreamHub's watchdog has the same limit."""
MAX_LAG_NS = 10_000_000_000
"""A source that is further behind the trigger's own is not waited for."""
MAX_CYCLE_NS = 10_000_000_000
"""The most that a capture waits, beyond STALL_NS, for a slow source's next update."""
MIN_SLOW_PERIOD_NS = 100_000_000
"""A faster source is simply waited for."""
MEASURING_PERIOD_NS = 1_000_000_000

MAX_REPORT_AGE_NS = 1_500_000_000
"""An ingest reports twice a second, and control passes that on as often."""
CATCH_UP_NS = 2_000_000_000
"""For an ingest that runs again to read what its sockets hold."""
MAX_WAIT_NS = 30_000_000_000
"""A producer forgets a client that has been silent for this long, so no more samples are on their way."""


class SourceProgress:
    """How far a source has got on its own clock, and when it last got further. `update` looks again."""

    def __init__(self, store: StoreReader, disk: Disk | None = None) -> None:
        self.store, self.disk = store, disk
        self.reached_ns = -ENDLESS_NS
        """By every one of its signals."""
        self.run: StreamRange | None = None
        """The positions of its newest samples, back to the last new generation or overlapping epoch."""
        self._advanced_ns = -ENDLESS_NS
        self._commit = 0, 0
        self._views: list[RingView] = []
        self._periods: list[tuple[float, float]] = []
        self._measured_ns: int | None = None

    def is_stalled(self, now_ns: int) -> bool:
        """A slow source is given one of its cycles longer."""
        idle_ns = now_ns - self._advanced_ns
        if idle_ns <= STALL_NS:
            return False
        cycle_ns = max((cycle for _, cycle in self._periods_ns()), default=0)
        return idle_ns > STALL_NS + min(cycle_ns, MAX_CYCLE_NS)

    def is_between_samples(self, time_ns: int) -> bool:
        """Whether it is slow, and none of its signals is due another sample by a time."""
        period_ns = min((period for period, _ in self._periods_ns()), default=0)
        return period_ns >= MIN_SLOW_PERIOD_NS and time_ns - self.reached_ns < period_ns * (1 - SLACK)

    def _periods_ns(self) -> list[tuple[float, float]]:
        """Of each group's samples, and of its cycles. Measuring at each commit would cost too much."""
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
        if generation is None:
            return
        commit = generation.serial, int(generation.sequence[0])
        if commit == self._commit:
            return
        if generation.serial != self._commit[0]:
            self._views = [RingView(generation, number) for number, _ in data_groups(generation)]
        self._commit = commit
        with suppress(GoneError):
            newest = list(map(newest_run, self._views))
            reached_ns = min((time_ns for time_ns, _ in newest), default=-ENDLESS_NS)
            self.run = max((run for _, run in newest if run), default=self.run, key=lambda p: p.last)
            if reached_ns not in (self.reached_ns, -ENDLESS_NS):
                self.reached_ns, self._advanced_ns = reached_ns, now_ns


class LateIngests:
    """The numbers of the sources whose rings may be behind their sockets, and which are worth waiting for.

    A frozen or starved ingest looks just like a silent producer in the rings. Only its reports differ.
    """

    def __init__(self) -> None:
        self._heard_ns: dict[int, int] = {}
        self._late_until_ns: dict[int, int] = {}
        self._progress: Mapping[int, SourceProgress] = {}
        self._now_ns = 0

    def update(self, reports: Reports, progress: Mapping[int, SourceProgress], now_ns: int) -> None:
        # A restarted control has heard nothing yet.
        news = {report.number: report.heard_ns for report in reports.sources.values() if report.heard_ns}
        self._heard_ns = {n: heard_ns for n, heard_ns in (self._heard_ns | news).items() if n in progress}
        self._late_until_ns = {
            n: until_ns for n, until_ns in self._late_until_ns.items() if until_ns > now_ns
        }
        for number, heard_ns in self._heard_ns.items():
            if MAX_REPORT_AGE_NS < now_ns - heard_ns < MAX_WAIT_NS:
                self._late_until_ns[number] = now_ns + CATCH_UP_NS
        self._progress, self._now_ns = progress, now_ns

    def __contains__(self, number: object) -> bool:
        if not isinstance(number, int) or number not in self._heard_ns:
            return False
        if number in self._late_until_ns:
            return True
        # A silence counts only once the ingest has reported after it.
        progress, heard_ns = self._progress[number], self._heard_ns[number]
        is_unconfirmed = progress.is_stalled(self._now_ns) and not progress.is_stalled(heard_ns)
        return is_unconfirmed and self._now_ns - heard_ns < MAX_WAIT_NS


def data_groups(generation: Generation | None) -> list[tuple[int, GroupPlan]]:
    """The signal groups, with their numbers, but for those that have only time signals.

    A time signal marks only where each burst starts, so it says less than the bursts do.
    """
    groups = list(enumerate(generation.catalog.groups)) if generation else []
    return [(n, plan) for n, plan in groups if not all(signal.is_time for signal in plan.signals)] or groups


def typical_signal(store: StoreReader, plan: GroupPlan, names: Collection[str] = ()) -> str:
    """A signal that stands for its group, or for `names` in it: the one that the fewest holds have."""
    held = Counter(name for each in store.generations() for name in each.catalog.held_signals)
    own = (signal.name for signal in plan.signals if not names or signal.name in names)
    return min(own, key=held.__getitem__) if held else next(own)


def newest_run(view: RingView) -> tuple[int, StreamRange | None]:
    """The time of a group's newest sample, and the positions of those since time last stepped back."""
    clock = view.clock_map()
    place = view.locate(*clock.stream_ends_ns(clock.runs[-1]), view.sample_count) if clock.runs else None
    if place is None:
        return -ENDLESS_NS, None
    first = StreamPosition(view.origin, place.first // view.plan.elements)
    last = StreamPosition(view.origin, (place.end - 1) // view.plan.elements)
    return clock.wall(place.last_ns), StreamRange(first, last)


def runs_of(store: StoreReader) -> list[Run]:
    """Those of a source's fastest signal, in its rings and holds."""
    plans = [plan for _, plan in data_groups(store.newest())]
    if not plans:
        return []
    fastest = max(plans, key=lambda plan: plan.elements)
    return SignalReader(store, fastest.signals[0].name).runs()


def oldest_raw_ns(store: StoreReader, name: str) -> int:
    """From when on the rings hold every sample of a signal raw. Holds do not count."""
    oldest_ns = ENDLESS_NS
    for generation in reversed(store.generations()):
        if generation.catalog.hold or name not in generation.catalog.places:
            continue
        with suppress(GoneError):
            view = RingView(generation, generation.catalog.places[name][0])
            clock = view.clock_map()
            place = view.locate(-ENDLESS_NS, clock.stop_ns, view.sample_count)
            if place:
                # Not the very oldest, which the writer may take at any moment.
                _, times_ns, _ = view.samples([0], place.raw_first, min(place.raw_first + 65536, place.end))
                oldest_ns = min(oldest_ns, clock.wall(int(times_ns[0]))) if len(times_ns) else oldest_ns
                if place.raw_first:
                    break
    return oldest_ns


def oldest_with_history_ns(disk: Disk, name: str, rings_ns: int) -> int:
    """From when on the history, and then the rings from `rings_ns`, have every sample of this run raw."""
    oldest_ns, spans = rings_ns, picked(disk.spans(name, None), StreamRange())
    with suppress(GoneError):
        for span in reversed(spans if spans and spans[-1].stop_ns >= rings_ns else []):
            if span.view.origin < 0:  # Of an earlier run.
                break
            raw_ns = span.raw_start_ns(span.start_ns)
            oldest_ns = min(oldest_ns, raw_ns)
            if raw_ns > span.start_ns or span.view.overrun_index >= 0:
                break
    return oldest_ns


def is_in_older_half(store: StoreReader, time_ns: int) -> bool:
    """Whether a time is in the older half of the raw samples of any ring, and so may soon be overwritten.

    It goes by their count, since a ring does not age in a silence.
    """
    generation = store.newest()
    if generation is None:
        return False
    with suppress(GoneError):
        for number, _ in data_groups(generation):
            view = RingView(generation, number)
            spans = picked(spans_of([view]), StreamRange())
            place = next(filter(None, (span.locate(time_ns) for span in spans)), None)
            if place and place.first - place.raw_first < view.sample_count - place.first:
                return True
    return False


def has_samples(store: StoreReader, start_ns: int, stop_ns: int, names: Collection[str] = ()) -> bool:
    """Whether a range has samples under any CONFIG. `sizes` knows only the signals of the newest."""
    names = names or {plan.signals[0].name for each in store.generations() for plan in each.catalog.groups}
    return any(SignalReader(store, name).measure(start_ns, stop_ns).count for name in names)


class GroupSize(NamedTuple):
    """What one signal group has of a range."""

    samples: int
    raw_samples: int
    bytes_per_sample: float
    """With their times and summaries."""
    widest_item_bytes: int
    names: tuple[str, ...]
    """Those of its signals that were asked for by name."""

    @property
    def size_bytes(self) -> float:
        return self.samples * self.bytes_per_sample


def sizes(
    store: StoreReader,
    start_ns: int,
    stop_ns: int,
    stream: StreamRange | None = None,
    names: Collection[str] = (),
) -> Iterator[GroupSize]:
    """For each signal group of the newest CONFIG. With `names`, as for a hold that has only those signals."""
    generation = store.newest()
    if generation is None:
        return
    rings = generation.blank_rings.copy()
    take_snapshot(generation.commits, rings)
    for plan, layout in zip(generation.catalog.groups, generation.layout.groups, strict=True):
        columns = [n for n, signal in enumerate(plan.signals) if signal.name in names]
        if names and not columns:
            continue
        reader = SignalReader(store, typical_signal(store, plan, names), stream=stream)
        own = rings[layout.rings]
        written_bytes, item_bytes = own["end_row"] * own["row_bytes"], layout.columns["item_bytes"]
        if names:
            summary_bytes = BUCKET_BYTES + CELL_BYTES * len(columns)
            written_bytes[FIRST_LEVEL:FIRST_BANK] = own["end_row"][FIRST_LEVEL:FIRST_BANK] * summary_bytes
            written_bytes[FIRST_BANK:], item_bytes = 0, item_bytes[columns]
            written_bytes[FIRST_BANK] = own["end_row"][FIRST_BANK] * item_bytes.sum()
        yield GroupSize(
            reader.measure(start_ns, stop_ns).count,
            reader.count(start_ns, stop_ns),
            max(int(written_bytes.sum()) / max(int(own["end_row"][FIRST_BANK]), 1), float(item_bytes.sum())),
            int(item_bytes.max()),
            tuple(plan.signals[n].name for n in columns),
        )


def rounding_bytes(store: StoreReader, names: Collection[str] = ()) -> int:
    """What a hold takes beyond its samples, since it has whole chunks and a table of them."""
    generation = store.newest()
    if generation is None:
        return 0
    layout = Layout(with_only_signals(generation.catalog, names)) if names else generation.layout
    return len(layout.shapes) * CHUNK_BYTES + layout.catalog_offset


class ListedHold(NamedTuple):
    """A hold as a source's store shows it."""

    range_ns: tuple[int, int]
    size_bytes: int
    generations: int
    signals: tuple[str, ...]


def listed_holds(store: StoreReader) -> dict[str, ListedHold]:
    """The holds that the ingest has finished making, by name."""
    listed: dict[str, ListedHold] = {}
    generations = store.generations()
    unfinished = {each.catalog.hold for each in generations if each.catalog.needs_compaction}
    for generation in generations:
        catalog = generation.catalog
        if catalog.hold and catalog.hold not in unfinished:
            rings = generation.blank_rings.copy()
            take_snapshot(generation.commits, rings)
            rings = rings[rings["first_row"] < rings["end_row"]]
            chunks = -(-rings["end_row"] // rings["chunk_rows"]) - rings["first_row"] // rings["chunk_rows"]
            if generation.is_listed:
                _, size_bytes, count, _ = listed.get(catalog.hold, (None, 0, 0, ()))
                size_bytes += int(chunks.sum()) * CHUNK_BYTES + generation.layout.catalog_offset
                listed[catalog.hold] = ListedHold(
                    catalog.held_ns, size_bytes, count + 1, catalog.held_signals
                )
    return listed
