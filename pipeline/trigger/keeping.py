"""Hold the ranges that watchers have paused on, for as long as they repeat their requests."""

from __future__ import annotations

import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from pipeline.protocol.messages import HubState
from pipeline.protocol.ranges import Range, overlap, uncovered
from pipeline.protocol.triggers import HOLD_LEASE_S, Hold, WantHolds
from pipeline.store.reader import StoreReader
from pipeline.text import mebibytes
from pipeline.trigger.claims import EVERY_SIGNAL, NEVER_NS, Claim, Ledger, Loan, Watcher
from pipeline.trigger.machine import LONG_AGO_NS, Part
from pipeline.trigger.survey import (
    Progress,
    Size,
    has_samples,
    is_in_older_half,
    listed_holds,
    rounding_bytes,
    runs_of,
    sizes,
)

MAX_WATCHER_CLAIMS = 256
MAX_CLAIMS = 1024
VISITS_PER_TURN = 8
"""Each takes a few milliseconds, which a trigger may be waiting for."""
VISIT_PERIOD_NS = 100_000_000
CHECK_PERIOD_NS = 1_000_000_000
LENDING_NS = 5_000_000_000
"""An ingest that has not made a hold by then has failed to."""
LEASE_NS = round(HOLD_LEASE_S * 1e9)
SUMMARY_RATIO = 16
"""A range that does not fit may have this much less, which is still enough for fine summaries."""
PREDECESSOR = ""
"""The watcher of what a restart finds in the stores, until its real watchers have asked again."""
BACKLOG = "\0backlog"
"""The watcher of the captures that wait to be collected. No client has such a name."""

EXPIRED = "some of the range had already left the rings, and has only summaries"
NOT_LENT = "its ingest has not held the range, which lasts only as long as the rings; see its log"
TOO_MANY = "too many ranges are held, so some last only as long as the rings"
TOO_LARGE = "the range is too large to hold, so it lasts only as long as the rings; raise --memory"


class Keeper:
    def __init__(self) -> None:
        self._ledger = Ledger()
        self._has_recovered = False
        self._backlog: object = None
        self.is_behind = False
        """Whether the last turn left visits for the next."""

    @property
    def has_unheld_backlog(self) -> bool:
        watcher = self._ledger.watchers.get(BACKLOG)
        return watcher is not None and any(claim.visit_ns == LONG_AGO_NS for claim in watcher.claims)

    def holds(self, captures: list[Part], reserve_bytes: int) -> list[Hold]:
        """Those to publish beside the captures' own."""
        self._ledger.yield_to(captures, reserve_bytes)
        return [loan.hold for loan in sorted(self._ledger.own_loans, key=lambda loan: loan.key)]

    def want(
        self, request: WantHolds, state: HubState, progress: Mapping[int, Progress], now_ns: int
    ) -> tuple[str, ...]:
        """Returns a note for each range, which is empty if memory has all of it."""
        ledger, offers = self._ledger, self._ledger.offers()
        before = ledger.watchers.pop(request.holder, None)
        known = {
            (claim.source_number, claim.range_ns, claim.signals, claim.is_spare): claim
            for claim in (before.claims if before else ())
        }
        numbers = {source.id: source.number for source in state.sources}
        keys = [(numbers.get(r.source_id, -1), r.range_ns, r.signals, r.is_spare) for r in request.ranges]
        wanted = [key for key in dict.fromkeys(keys) if key[0] in progress]
        others = sum(len(each.claims) for name, each in ledger.watchers.items() if name != PREDECESSOR)
        # What is held already comes first, so that a request for too much loses none of it.
        granted = sorted(wanted, key=lambda key: (key[-1], key not in known))
        del granted[min(MAX_WATCHER_CLAIMS, MAX_CLAIMS - others) :]
        claims = {}
        for key in granted:
            number, range_ns, signals, is_spare = key
            fresh = Claim(number, range_ns, range_ns[0] - 1, signals=signals, is_spare=is_spare)
            claims[key] = known.get(key, fresh)
        if claims:
            lapses_ns = now_ns + round(request.lease_s * 1e9)
            watcher = ledger.watchers[request.holder] = Watcher(list(claims.values()), lapses_ns)
            for claim in watcher.claims:
                if claim.visit_ns == LONG_AGO_NS:
                    ledger.adopt(watcher, claim, offers)
            self.tick(progress, now_ns)
        notes = dict.fromkeys(wanted, TOO_MANY) | {key: c.shortfall or c.fault for key, c in claims.items()}
        return tuple(notes.get(key, "") for key in keys)

    def hold_backlog(self, waiting: list[Range], taken: list[Range], numbers: Collection[int]) -> None:
        """Hold the windows of all the captures that wait at once, in a few pieces for each source.

        A piece stays for as long as it overlaps a capture that is waiting, or one of those `taken`.
        """
        if (waiting, taken, list(numbers)) == self._backlog:
            return
        self._backlog, watchers = (waiting, taken, list(numbers)), self._ledger.watchers
        before = watchers.pop(BACKLOG, None)
        if not (waiting or taken):
            return
        starts_ns, stops_ns = zip(*(waiting or taken), strict=True)
        span_ns = min(starts_ns), max(stops_ns)
        wanted = [span_ns, *taken] if waiting else taken
        known = {claim.source_number: claim for claim in before.claims} if before else {}
        inherited = watchers[PREDECESSOR].loans if PREDECESSOR in watchers else set()
        watcher = watchers[BACKLOG] = Watcher([], NEVER_NS)
        for number in numbers:
            claim = known.get(number)
            loans = (
                claim.loans if claim else [loan for loan in inherited if loan.hold.source_number == number]
            )
            if claim is None or claim.visit_ns == NEVER_NS or span_ns[0] < claim.range_ns[0]:
                claim = Claim(number, span_ns, span_ns[0] - 1)
            claim.range_ns, claim.done_ns = span_ns, max(claim.done_ns, span_ns[0] - 1)
            claim.loans = [loan for loan in loans if any(overlap(loan.range_ns, each) for each in wanted)]
            if not waiting:
                claim.visit_ns = NEVER_NS
            watcher.claims.append(claim)

    def tick(self, progress: Mapping[int, Progress], now_ns: int) -> None:
        ledger, due = self._ledger, []
        if not self._has_recovered:
            self._recover(progress, now_ns)
        for name, watcher in list(ledger.watchers.items()):
            watcher.claims = [claim for claim in watcher.claims if claim.source_number in progress]
            if now_ns >= watcher.lapses_ns or not watcher.claims:
                del ledger.watchers[name]
            else:
                due += [(c.visit_ns, watcher, c) for c in watcher.claims if c.visit_ns <= now_ns]
        self.is_behind = len(due) > VISITS_PER_TURN
        for _, watcher, claim in sorted(due, key=lambda each: each[0])[:VISITS_PER_TURN]:
            visit = self._visit_backlog if watcher is ledger.watchers.get(BACKLOG) else self._visit
            visit(watcher, claim, progress[claim.source_number], now_ns)

    def _recover(self, progress: Mapping[int, Progress], now_ns: int) -> None:
        self._has_recovered, claims = True, []
        taken = {loan.key for loan in self._ledger.offers()}
        for number, each in progress.items():
            for name, (range_ns, size_bytes, generations, signals) in listed_holds(each.store).items():
                if (number, name) not in taken:
                    loan = Loan(_hold(name, number, range_ns, size_bytes, signals), size_bytes, is_whole=True)
                    loan.generations = generations
                    claims.append(Claim(number, range_ns, range_ns[1], [loan], visit_ns=NEVER_NS))
        self._ledger.watchers[PREDECESSOR] = Watcher(claims, now_ns + LEASE_NS)

    def _visit(self, watcher: Watcher, claim: Claim, progress: Progress, now_ns: int) -> None:
        progress.update(now_ns)
        store, stop_ns = progress.store, claim.range_ns[1]
        reached_ns = min(stop_ns, progress.reached_ns)
        # What is still arriving is lent in as few pieces as is safe.
        if claim.done_ns < reached_ns and (
            reached_ns == stop_ns
            or claim.visit_ns == LONG_AGO_NS
            or is_in_older_half(store, claim.done_ns + 1)
        ):
            self._ledger.adopt(watcher, claim, self._ledger.offers())
            is_moved = claim.visit_ns == LONG_AGO_NS and bool(claim.loans)
            for part_ns, names in claim.lacking((claim.done_ns + 1, reached_ns)).items():
                ahead_ns = _ahead(part_ns, claim.range_ns, progress.reached_ns) if is_moved else part_ns
                signals = () if EVERY_SIGNAL in names else tuple(names)
                self._lend(watcher, claim, store, part_ns, ahead_ns, signals, now_ns)
            claim.done_ns, claim.check_ns = reached_ns, now_ns
        if claim.visit_ns == LONG_AGO_NS and reached_ns < stop_ns:
            self._lend_earlier_runs(watcher, claim, store, now_ns)
        if claim.check_ns <= now_ns:
            self._check(watcher, claim, store, now_ns)
        claim.visit_ns = now_ns + VISIT_PERIOD_NS if claim.done_ns < stop_ns else claim.check_ns

    def _visit_backlog(self, watcher: Watcher, claim: Claim, progress: Progress, now_ns: int) -> None:
        """Its range grows with each event, so after the first piece one is lent only when it must be."""
        progress.update(now_ns)
        part_ns = claim.done_ns + 1, min(claim.range_ns[1], progress.reached_ns)
        is_first = claim.visit_ns == LONG_AGO_NS
        if part_ns[0] <= part_ns[1] and (is_first or is_in_older_half(progress.store, part_ns[0])):
            self._lend(watcher, claim, progress.store, part_ns, part_ns, (), now_ns)
            claim.done_ns = part_ns[1]
        claim.visit_ns = now_ns + VISIT_PERIOD_NS

    def _lend_earlier_runs(self, watcher: Watcher, claim: Claim, store: StoreReader, now_ns: int) -> None:
        """What they have of a range beyond the newest run, whose own samples are lent as they come."""
        part_ns, count = (claim.done_ns + 1, claim.range_ns[1]), len(claim.loans)
        if any(run.meets(*part_ns) for run in runs_of(store)[:-1]):
            self._lend(watcher, claim, store, part_ns, part_ns, claim.signals, now_ns)
            for loan in claim.loans[count:]:
                loan.is_whole, claim.check_ns = False, now_ns

    def _lend(
        self,
        watcher: Watcher,
        claim: Claim,
        store: StoreReader,
        part_ns: Range,
        ahead_ns: Range,
        signals: tuple[str, ...],
        now_ns: int,
    ) -> None:
        """With plenty of room it lends more than it must: `ahead_ns`, which takes in the part, and the
        source's other signals, which spares a copy and serves a trace that is added to the stopped view.
        """
        ledger, number = self._ledger, claim.source_number

        def add(range_ns: Range, names: tuple[str, ...], size_bytes: int, max_bytes: int) -> Loan:
            hold = _hold(uuid.uuid4().hex, number, range_ns, max_bytes, names)
            claim.loans.append(Loan(hold, size_bytes, is_whole=True, made_ns=now_ns))
            return claim.loans[-1]

        if not (needed_bytes := _needed_bytes(store, part_ns, signals)):
            return
        room_bytes = ledger.room_bytes(watcher, with_spare=not claim.is_spare)
        if not claim.is_spare:
            ledger.make_room(watcher, number, needed_bytes if needed_bytes <= room_bytes else room_bytes)
        if not ledger.has_place(watcher, number):
            claim.shortfall = TOO_MANY
            return
        room_bytes = ledger.room_bytes(watcher)
        for more in dict.fromkeys([(ahead_ns, ()), (part_ns, ()), (ahead_ns, signals)]):
            if more != (part_ns, signals) and (more_bytes := _needed_bytes(store, *more)) <= room_bytes // 2:
                add(*more, max(more_bytes, needed_bytes), room_bytes)
                return
        if needed_bytes <= room_bytes:
            is_every = store.element_counts().keys() <= set(signals)
            add(part_ns, () if is_every else signals, needed_bytes, room_bytes)
            return
        claim.shortfall = (
            f"the range needs {mebibytes(needed_bytes)} and {mebibytes(room_bytes)} is free for it,"
            " so only summaries will outlast the rings; zoom in, or raise --memory"
        )
        if claim.is_spare:
            return
        least_bytes, lent_ns = (
            2 * rounding_bytes(store),
            [loan.range_ns for loan in claim.loans if not loan.is_whole],
        )
        if slow := _slow_signals(store, part_ns, signals, room_bytes // 4):
            add(part_ns, slow, _needed_bytes(store, part_ns, slow), room_bytes)
        max_bytes = min(least_bytes + _needed_bytes(store, part_ns, ()) // SUMMARY_RATIO, room_bytes // 2)
        if max_bytes >= least_bytes and uncovered(part_ns, lent_ns):
            add(part_ns, (), max_bytes, max_bytes).is_whole = False

    def _check(self, watcher: Watcher, claim: Claim, store: StoreReader, now_ns: int) -> None:
        """Sizes were estimates, and the oldest samples may have gone before the ingest heard."""
        listed = listed_holds(store)
        awaited = [loan for loan in claim.loans if loan.hold.name not in listed]
        for loan in claim.loans:
            if found := listed.get(loan.hold.name):
                loan.size_bytes, loan.generations = found.size_bytes, found.generations
        while claim.loans and not self._ledger.is_within_share(watcher, claim.source_number):
            claim.loans.pop()
            claim.shortfall = TOO_LARGE
        if any(LONG_AGO_NS < loan.made_ns < now_ns - LENDING_NS for loan in awaited):
            claim.fault = NOT_LENT
        else:
            # Signals that are in the same holds fare alike.
            alike = defaultdict[tuple[bool, ...], list[str]](list)
            for name in claim.signals:
                alike[tuple(loan.has(name) for loan in claim.loans)].append(name)
            found_sizes = (
                size
                for names in list(alike.values()) or [[]]
                for size in sizes(store, claim.range_ns[0], claim.done_ns, names=names)
            )
            claim.fault = EXPIRED if any(size.raw_samples < size.samples for size in found_sizes) else ""
        claim.check_ns = now_ns + CHECK_PERIOD_NS if awaited else NEVER_NS


def _hold(name: str, source_number: int, range_ns: Range, max_bytes: int, signals: tuple[str, ...]) -> Hold:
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
    # Each series may end in a part of a chunk, at either end.
    return _raw_bytes(found) + 2 * rounding_bytes(store, signals if found else ())


def _raw_bytes(found: Iterable[Size]) -> int:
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
    """A range that is being dragged would otherwise need a hold for each step."""
    margin_ns = (min(whole_ns[1], reached_ns) - whole_ns[0]) // 2
    return (
        max(part_ns[0] - margin_ns, LONG_AGO_NS) if part_ns[0] == whole_ns[0] else part_ns[0],
        min(part_ns[1] + margin_ns, reached_ns) if part_ns[1] == whole_ns[1] else part_ns[1],
    )
