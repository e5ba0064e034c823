"""Hold the ranges that viewers have paused on, for as long as they repeat their requests.

A *holder* is a viewer or a script, and each of its *requests* is one range of one source. An ingest can make
a hold only from its rings, and cannot change it. So a request is served by all the holds that overlap it,
those of captures included, and a new hold is made only for the rest. A hold lasts while it serves a request.

`HoldManager` looks at the stores and decides which holds to make. `_HoldBudget` accounts for their memory.
"""

from __future__ import annotations

import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from pipeline.protocol.messages import HubState
from pipeline.protocol.ranges import Range, overlap, uncovered
from pipeline.protocol.triggers import HOLD_LEASE_S, Hold, WantHolds
from pipeline.store.reader import StoreReader
from pipeline.text import mebibytes
from pipeline.trigger.machine import LONG_AGO_NS, Part
from pipeline.trigger.sources import (
    GroupSize,
    SourceProgress,
    has_samples,
    is_in_older_half,
    listed_holds,
    rounding_bytes,
    runs_of,
    sizes,
)

NEVER_NS = 2**62
HOLDER_SHARE = 0.5
"""The most that one holder may have of the reserve."""
MAX_GENERATIONS = 48
"""In one source's holds for holders. Each slows that source's queries, and captures need the rest."""
MAX_HOLDER_GENERATIONS = 24
EVERY_SIGNAL = ""
"""In place of a name. Only a hold of a whole source has it."""

TAKEN = "a capture needed the memory, so the range lasts only as long as the rings; raise --memory"

MAX_HOLDER_REQUESTS = 256
MAX_REQUESTS = 1024
VISITS_PER_TURN = 8
"""Each takes a few milliseconds, which a trigger may be waiting for."""
VISIT_PERIOD_NS = 100_000_000
CHECK_PERIOD_NS = 1_000_000_000
HOLD_TIMEOUT_NS = 5_000_000_000
"""An ingest that has not made a hold by then has failed to."""
LEASE_NS = round(HOLD_LEASE_S * 1e9)
SUMMARY_RATIO = 16
"""A range that does not fit may have this much less, which is still enough for fine summaries."""
PREDECESSOR = ""
"""Stands in as the holder of what a restarted process finds in the stores, until the real ones ask again."""
BACKLOG = "\0backlog"
"""The holder of the captures that wait to be collected. No client has such a name."""

EXPIRED = "some of the range had already left the rings, and has only summaries"
NOT_HELD = "its ingest has not held the range, which lasts only as long as the rings; see its log"
TOO_MANY = "too many ranges are held, so some last only as long as the rings"
TOO_LARGE = "the range is too large to hold, so it lasts only as long as the rings; raise --memory"


@dataclass(eq=False)
class _Hold:
    """A hold that has been published, with its size: an estimate until the ingest has made it."""

    spec: Hold
    """As the ingest is told."""
    size_bytes: int
    is_whole: bool
    """Whether another hold of its range would have had nothing more."""
    made_ns: int = LONG_AGO_NS
    generations: int = 1

    @property
    def key(self) -> tuple[int, str]:
        return self.spec.source_number, self.spec.name

    @property
    def range_ns(self) -> Range:
        return self.spec.start_ns, self.spec.stop_ns

    def has(self, name: str) -> bool:
        return not self.spec.signals or name in self.spec.signals


@dataclass(eq=False)
class _Request:
    """One range of one source that a holder wants, and the holds that serve it."""

    source_number: int
    range_ns: Range
    done_ns: int
    """What can be held has been, up to this time."""
    holds: list[_Hold] = field(default_factory=list)
    visit_ns: int = LONG_AGO_NS
    """When the manager next looks at it. Long ago, if it has not yet."""
    check_ns: int = NEVER_NS
    """When to see what the ingest has made of its holds."""
    shortfall: str = ""
    """Why some of it was not held."""
    fault: str = ""
    """What the last look at the store found wrong."""
    signals: tuple[str, ...] = ()
    """With none, it is for all of them."""
    is_spare: bool = False
    """Whether it is on no screen just now, and so gives way to a request that is."""

    def lacking(self, range_ns: Range) -> dict[Range, list[str]]:
        """The parts of a range that no hold has whole, each with the signals that it lacks."""
        parts = defaultdict[Range, list[str]](list)
        for name in self.signals or (EVERY_SIGNAL,):
            covered_ns = [hold.range_ns for hold in self.holds if hold.is_whole and hold.has(name)]
            for part_ns in uncovered(range_ns, covered_ns):
                parts[part_ns].append(name)
        return parts


@dataclass(eq=False)
class _Holder:
    """All its requests lapse together, at `lapses_ns`."""

    requests: list[_Request]
    lapses_ns: int

    @property
    def holds(self) -> set[_Hold]:
        return {hold for request in self.requests for hold in request.holds}


class HoldManager:
    """Decides which holds serve the holders' requests, and says why a request is not served in full.

    It does a bounded amount of work in each `tick`. A range that is still arriving is held a part at a time,
    before the rings lose it.
    """

    def __init__(self) -> None:
        self._budget = _HoldBudget()
        self._has_recovered = False
        self._backlog: object = None
        self.is_behind = False
        """Whether the last turn left visits for the next."""

    @property
    def has_unheld_backlog(self) -> bool:
        holder = self._budget.holders.get(BACKLOG)
        return holder is not None and any(request.visit_ns == LONG_AGO_NS for request in holder.requests)

    def holds(self, captures: list[Part], reserve_bytes: int) -> list[Hold]:
        """The holds to publish beside those of `captures`, which come first in the reserve."""
        self._budget.yield_to(captures, reserve_bytes)
        return [hold.spec for hold in sorted(self._budget.own_holds, key=lambda hold: hold.key)]

    def want(
        self, message: WantHolds, state: HubState, progress: Mapping[int, SourceProgress], now_ns: int
    ) -> tuple[str, ...]:
        """Replace a holder's requests. Returns a note for each range: empty if memory has all of it."""
        budget, available = self._budget, self._budget.available()
        before = budget.holders.pop(message.holder, None)
        known = {
            (request.source_number, request.range_ns, request.signals, request.is_spare): request
            for request in (before.requests if before else ())
        }
        numbers = {source.id: source.number for source in state.sources}
        keys = [(numbers.get(r.source_id, -1), r.range_ns, r.signals, r.is_spare) for r in message.ranges]
        wanted = [key for key in dict.fromkeys(keys) if key[0] in progress]
        others = sum(len(each.requests) for name, each in budget.holders.items() if name != PREDECESSOR)
        # What is held already comes first, so that a request for too much loses none of it.
        granted = sorted(wanted, key=lambda key: (key[-1], key not in known))
        del granted[min(MAX_HOLDER_REQUESTS, MAX_REQUESTS - others) :]
        requests = {}
        for key in granted:
            number, range_ns, signals, is_spare = key
            fresh = _Request(number, range_ns, range_ns[0] - 1, signals=signals, is_spare=is_spare)
            requests[key] = known.get(key, fresh)
        if requests:
            lapses_ns = now_ns + round(message.lease_s * 1e9)
            holder = budget.holders[message.holder] = _Holder(list(requests.values()), lapses_ns)
            for request in holder.requests:
                if request.visit_ns == LONG_AGO_NS:
                    budget.adopt(holder, request, available)
            self.tick(progress, now_ns)
        notes = dict.fromkeys(wanted, TOO_MANY) | {key: r.shortfall or r.fault for key, r in requests.items()}
        return tuple(notes.get(key, "") for key in keys)

    def hold_backlog(self, waiting: list[Range], taken: list[Range], numbers: Collection[int]) -> None:
        """Hold the windows of all the captures that wait at once, in a few holds for each source.

        A hold stays for as long as it overlaps a capture that is waiting, or one of those `taken`.
        """
        if (waiting, taken, list(numbers)) == self._backlog:
            return
        self._backlog, holders = (waiting, taken, list(numbers)), self._budget.holders
        before = holders.pop(BACKLOG, None)
        if not (waiting or taken):
            return
        starts_ns, stops_ns = zip(*(waiting or taken), strict=True)
        span_ns = min(starts_ns), max(stops_ns)
        wanted = [span_ns, *taken] if waiting else taken
        known = {request.source_number: request for request in before.requests} if before else {}
        inherited = holders[PREDECESSOR].holds if PREDECESSOR in holders else set()
        holder = holders[BACKLOG] = _Holder([], NEVER_NS)
        for number in numbers:
            request = known.get(number)
            own_inherited = [hold for hold in inherited if hold.spec.source_number == number]
            holds = request.holds if request else own_inherited
            if request is None or request.visit_ns == NEVER_NS or span_ns[0] < request.range_ns[0]:
                request = _Request(number, span_ns, span_ns[0] - 1)
            request.range_ns, request.done_ns = span_ns, max(request.done_ns, span_ns[0] - 1)
            request.holds = [hold for hold in holds if any(overlap(hold.range_ns, each) for each in wanted)]
            if not waiting:
                request.visit_ns = NEVER_NS
            holder.requests.append(request)

    def tick(self, progress: Mapping[int, SourceProgress], now_ns: int) -> None:
        budget, due = self._budget, []
        if not self._has_recovered:
            self._recover(progress, now_ns)
        for name, holder in list(budget.holders.items()):
            holder.requests = [request for request in holder.requests if request.source_number in progress]
            if now_ns >= holder.lapses_ns or not holder.requests:
                del budget.holders[name]
            else:
                due += [(holder, request) for request in holder.requests if request.visit_ns <= now_ns]
        self.is_behind = len(due) > VISITS_PER_TURN
        for holder, request in sorted(due, key=lambda each: each[1].visit_ns)[:VISITS_PER_TURN]:
            visit = self._visit_backlog if holder is budget.holders.get(BACKLOG) else self._visit
            visit(holder, request, progress[request.source_number], now_ns)

    def _recover(self, progress: Mapping[int, SourceProgress], now_ns: int) -> None:
        """Keep the holds that an earlier process had made, for the length of one lease."""
        self._has_recovered, requests = True, []
        taken = {hold.key for hold in self._budget.available()}
        for number, each in progress.items():
            for name, (range_ns, size_bytes, generations, signals) in listed_holds(each.store).items():
                if (number, name) not in taken:
                    spec = _spec(name, number, range_ns, size_bytes, signals)
                    hold = _Hold(spec, size_bytes, is_whole=True, generations=generations)
                    requests.append(_Request(number, range_ns, range_ns[1], [hold], visit_ns=NEVER_NS))
        self._budget.holders[PREDECESSOR] = _Holder(requests, now_ns + LEASE_NS)

    def _visit(self, holder: _Holder, request: _Request, progress: SourceProgress, now_ns: int) -> None:
        progress.update(now_ns)
        store, stop_ns = progress.store, request.range_ns[1]
        reached_ns = min(stop_ns, progress.reached_ns)
        # What is still arriving is held in as few holds as is safe.
        if request.done_ns < reached_ns and (
            reached_ns == stop_ns
            or request.visit_ns == LONG_AGO_NS
            or is_in_older_half(store, request.done_ns + 1)
        ):
            self._budget.adopt(holder, request, self._budget.available())
            is_moved = request.visit_ns == LONG_AGO_NS and bool(request.holds)
            for part_ns, names in request.lacking((request.done_ns + 1, reached_ns)).items():
                ahead_ns = _ahead(part_ns, request.range_ns, progress.reached_ns) if is_moved else part_ns
                signals = () if EVERY_SIGNAL in names else tuple(names)
                self._add_hold(holder, request, store, part_ns, ahead_ns, signals, now_ns)
            request.done_ns, request.check_ns = reached_ns, now_ns
        if request.visit_ns == LONG_AGO_NS and reached_ns < stop_ns:
            self._hold_earlier_runs(holder, request, store, now_ns)
        if request.check_ns <= now_ns:
            self._check(holder, request, store, now_ns)
        request.visit_ns = now_ns + VISIT_PERIOD_NS if request.done_ns < stop_ns else request.check_ns

    def _visit_backlog(
        self, holder: _Holder, request: _Request, progress: SourceProgress, now_ns: int
    ) -> None:
        """Its range grows with each event. So after the first hold, more is held only before it expires."""
        progress.update(now_ns)
        part_ns = request.done_ns + 1, min(request.range_ns[1], progress.reached_ns)
        is_first = request.visit_ns == LONG_AGO_NS
        if part_ns[0] <= part_ns[1] and (is_first or is_in_older_half(progress.store, part_ns[0])):
            self._add_hold(holder, request, progress.store, part_ns, part_ns, (), now_ns)
            request.done_ns = part_ns[1]
        request.visit_ns = now_ns + VISIT_PERIOD_NS

    def _hold_earlier_runs(self, holder: _Holder, request: _Request, store: StoreReader, now_ns: int) -> None:
        """Hold what earlier runs have of the part of a range that the newest run has not reached yet."""
        part_ns, count = (request.done_ns + 1, request.range_ns[1]), len(request.holds)
        if any(run.meets(*part_ns) for run in runs_of(store)[:-1]):
            self._add_hold(holder, request, store, part_ns, part_ns, request.signals, now_ns)
            for hold in request.holds[count:]:
                hold.is_whole, request.check_ns = False, now_ns

    def _add_hold(
        self,
        holder: _Holder,
        request: _Request,
        store: StoreReader,
        part_ns: Range,
        ahead_ns: Range,
        signals: tuple[str, ...],
        now_ns: int,
    ) -> None:
        """Hold `part_ns` of `signals` for a request, or as much of it as fits.

        With plenty of room it holds more than it must. `ahead_ns` takes in the part, and spares further holds
        while a view is dragged. Holding all the source's signals spares a copy, and serves a trace that is
        added to the stopped view. With too little room it holds the slow signals, and summaries of the rest.
        """
        budget, number = self._budget, request.source_number

        def add(range_ns: Range, names: tuple[str, ...], size_bytes: int, max_bytes: int) -> _Hold:
            spec = _spec(uuid.uuid4().hex, number, range_ns, max_bytes, names)
            request.holds.append(_Hold(spec, size_bytes, is_whole=True, made_ns=now_ns))
            return request.holds[-1]

        needed_bytes = _needed_bytes(store, part_ns, signals)
        if not needed_bytes:
            return
        room_bytes = budget.room_bytes(holder, with_spare=not request.is_spare)
        if not request.is_spare:
            budget.make_room(holder, number, min(needed_bytes, room_bytes))
        if not budget.has_place(holder, number):
            request.shortfall = TOO_MANY
            return
        room_bytes = budget.room_bytes(holder)
        for more in dict.fromkeys([(ahead_ns, ()), (part_ns, ()), (ahead_ns, signals)]):
            if more == (part_ns, signals):
                continue
            more_bytes = _needed_bytes(store, *more)
            if more_bytes <= room_bytes // 2:
                add(*more, max(more_bytes, needed_bytes), room_bytes)
                return
        if needed_bytes <= room_bytes:
            is_every = store.element_counts().keys() <= set(signals)
            add(part_ns, () if is_every else signals, needed_bytes, room_bytes)
            return
        request.shortfall = (
            f"the range needs {mebibytes(needed_bytes)} and {mebibytes(room_bytes)} is free for it,"
            " so only summaries will outlast the rings; zoom in, or raise --memory"
        )
        if request.is_spare:
            return
        min_bytes = 2 * rounding_bytes(store)
        coarse_ns = [hold.range_ns for hold in request.holds if not hold.is_whole]
        slow = _slow_signals(store, part_ns, signals, room_bytes // 4)
        if slow:
            add(part_ns, slow, _needed_bytes(store, part_ns, slow), room_bytes)
        max_bytes = min(min_bytes + _needed_bytes(store, part_ns, ()) // SUMMARY_RATIO, room_bytes // 2)
        if max_bytes >= min_bytes and uncovered(part_ns, coarse_ns):
            add(part_ns, (), max_bytes, max_bytes).is_whole = False

    def _check(self, holder: _Holder, request: _Request, store: StoreReader, now_ns: int) -> None:
        """See what the ingest has made. Sizes were estimates, and the oldest samples may have gone."""
        listed = listed_holds(store)
        awaited = [hold for hold in request.holds if hold.spec.name not in listed]
        for hold in request.holds:
            found = listed.get(hold.spec.name)
            if found:
                hold.size_bytes, hold.generations = found.size_bytes, found.generations
        while request.holds and not self._budget.is_within_share(holder, request.source_number):
            request.holds.pop()
            request.shortfall = TOO_LARGE
        if any(LONG_AGO_NS < hold.made_ns < now_ns - HOLD_TIMEOUT_NS for hold in awaited):
            request.fault = NOT_HELD
        else:
            # Signals that are in the same holds fare alike.
            alike = defaultdict[tuple[bool, ...], list[str]](list)
            for name in request.signals:
                alike[tuple(hold.has(name) for hold in request.holds)].append(name)
            found_sizes = (
                size
                for names in list(alike.values()) or [[]]
                for size in sizes(store, request.range_ns[0], request.done_ns, names=names)
            )
            request.fault = EXPIRED if any(size.raw_samples < size.samples for size in found_sizes) else ""
        request.check_ns = now_ns + CHECK_PERIOD_NS if awaited else NEVER_NS


class _HoldBudget:
    """Shares out what captures leave of the reserve. It reads no store, and has no clock.

    No holder has more than HOLDER_SHARE, and a capture that needs the memory takes it back.
    """

    def __init__(self) -> None:
        self.holders: dict[str, _Holder] = {}
        self._captured: dict[tuple[int, str], _Hold] = {}
        self._reserve_bytes = self._spare_bytes = 0

    @property
    def _requests(self) -> list[_Request]:
        return [request for holder in self.holders.values() for request in holder.requests]

    @property
    def own_holds(self) -> set[_Hold]:
        """The holds that are not also those of a capture."""
        return {hold for each in self._requests for hold in each.holds if hold.key not in self._captured}

    @property
    def spare_holds(self) -> set[_Hold]:
        """The own holds that serve only spare requests."""
        return self.own_holds - {hold for each in self._requests if not each.is_spare for hold in each.holds}

    def yield_to(self, captures: Iterable[Part], reserve_bytes: int) -> None:
        """Take back holds until they fit beside the captures: spare ones first, and then the largest."""
        known, self._captured = self._captured, {}
        self._reserve_bytes = self._spare_bytes = reserve_bytes
        for part in captures:
            if part.hold:
                was_cut_short = any(each.cause in ("stalled", "behind") for each in part.missing)
                is_whole = not (part.is_coarse or part.is_in_history or part.has_other_runs or was_cut_short)
                hold = _Hold(part.hold, part.held_bytes, is_whole=is_whole)
                self._captured[hold.key] = known.get(hold.key, hold)
                self._spare_bytes -= part.held_bytes
        spare = self.spare_holds
        holds = sorted(self.own_holds, key=lambda hold: (hold in spare, hold.size_bytes))
        while holds and _size_bytes(holds) > self._spare_bytes:
            self._take_back(holds.pop())

    def make_room(self, holder: _Holder, source_number: int, size_bytes: int) -> None:
        """Take back spare holds until one more fits: the holder's own first, and the oldest first."""
        own = holder.holds
        for hold in sorted(self.spare_holds, key=lambda hold: (hold not in own, hold.made_ns)):
            is_of_source = hold.spec.source_number == source_number
            lacks_place = is_of_source and not self.has_place(holder, source_number)
            if lacks_place or self.room_bytes(holder) < size_bytes:
                self._take_back(hold)

    def available(self) -> list[_Hold]:
        """Those that a request may share. Oldest first, since a later one can only have less of a range."""
        return [*self._captured.values(), *sorted(self.own_holds, key=lambda hold: hold.made_ns)]

    def adopt(self, holder: _Holder, request: _Request, available: Iterable[_Hold]) -> None:
        """Give a request the holds that add to it, as far as its holder's share goes."""
        for hold in available:
            if hold.spec.source_number != request.source_number or hold in request.holds:
                continue
            shared_ns = overlap(hold.range_ns, request.range_ns)
            lacking = request.lacking(shared_ns).values() if shared_ns else ()
            if any(hold.has(name) for names in lacking for name in names):
                request.holds.append(hold)
                if not self.is_within_share(holder, request.source_number):
                    request.holds.pop()

    def is_within_share(self, holder: _Holder, source_number: int) -> bool:
        return (
            self._share_left_bytes(holder) >= 0
            and _generations(holder.holds, source_number) <= MAX_HOLDER_GENERATIONS
        )

    def room_bytes(self, holder: _Holder, *, with_spare: bool = False) -> int:
        """`with_spare` counts what `make_room` could free."""
        spare = self.spare_holds if with_spare else set()
        own_bytes = self._share_left_bytes(holder) + _size_bytes(spare & holder.holds)
        return max(min(own_bytes, self._spare_bytes - _size_bytes(self.own_holds - spare)), 0)

    def has_place(self, holder: _Holder, source_number: int) -> bool:
        """Whether the source's store can take another generation for this holder."""
        return (
            _generations(holder.holds, source_number) < MAX_HOLDER_GENERATIONS
            and _generations(self.own_holds, source_number) < MAX_GENERATIONS
        )

    def _take_back(self, hold: _Hold) -> None:
        for request in self._requests:
            if hold in request.holds:
                request.holds.remove(hold)
                request.shortfall = TAKEN

    def _share_left_bytes(self, holder: _Holder) -> int:
        return int(self._reserve_bytes * HOLDER_SHARE) - _size_bytes(holder.holds)


def _size_bytes(holds: Iterable[_Hold]) -> int:
    return sum(hold.size_bytes for hold in holds)


def _generations(holds: Iterable[_Hold], source_number: int) -> int:
    return sum(hold.generations for hold in holds if hold.spec.source_number == source_number)


def _spec(name: str, source_number: int, range_ns: Range, max_bytes: int, signals: tuple[str, ...]) -> Hold:
    start_ns, stop_ns = range_ns
    return Hold(
        name=name,
        source_number=source_number,
        start_ns=start_ns,
        stop_ns=stop_ns,
        max_bytes=max_bytes,
        signals=signals,
    )


def _needed_bytes(store: StoreReader, range_ns: Range, signals: tuple[str, ...]) -> int:
    """0 if there is nothing to hold."""
    found = [size for size in sizes(store, *range_ns, names=signals) if size.samples]
    if not found and not has_samples(store, *range_ns, signals):
        return 0
    # Each ring may end in a part of a chunk, at either end.
    return _raw_bytes(found) + 2 * rounding_bytes(store, signals if found else ())


def _raw_bytes(found: Iterable[GroupSize]) -> int:
    return round(sum(size.raw_samples * size.bytes_per_sample for size in found))


def _slow_signals(
    store: StoreReader, range_ns: Range, signals: tuple[str, ...], room_bytes: int
) -> tuple[str, ...]:
    """As many as fit, the cheapest first, so that a fast signal does not cost the others their samples."""
    chosen, size_bytes = tuple[str, ...](), 0
    found = sizes(store, *range_ns, names=signals) if signals else ()
    for size in sorted((each for each in found if each.raw_samples), key=lambda each: _raw_bytes([each])):
        size_bytes += _raw_bytes([size])
        if size_bytes + 2 * rounding_bytes(store, chosen + size.names) > room_bytes:
            break
        chosen += size.names
    return chosen


def _ahead(part_ns: Range, whole_ns: Range, reached_ns: int) -> Range:
    """The part with a margin. A range that is being dragged would otherwise need a hold for each step."""
    margin_ns = (min(whole_ns[1], reached_ns) - whole_ns[0]) // 2
    return (
        max(part_ns[0] - margin_ns, LONG_AGO_NS) if part_ns[0] == whole_ns[0] else part_ns[0],
        min(part_ns[1] + margin_ns, reached_ns) if part_ns[1] == whole_ns[1] else part_ns[1],
    )
