"""What watchers have asked to keep, and which holds serve them. It reads no store, and has no clock.

A hold cannot be changed, nor made from another. So a range is served by whichever holds overlap it, a
capture's among them, and a hold lasts for as long as it serves any range.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from pipeline.protocol.ranges import Range, overlap, uncovered
from pipeline.protocol.triggers import Hold
from pipeline.trigger.machine import LONG_AGO_NS, Part

NEVER_NS = 2**62
WATCHER_SHARE = 0.5
"""Of the reserve."""
MAX_GENERATIONS = 48
"""In one source's holds for watchers. Each slows that source's queries, and captures need the rest."""
MAX_WATCHER_GENERATIONS = 24
EVERY_SIGNAL = ""
"""In place of a name. Only a hold of a whole source has it."""

TAKEN = "a capture needed the memory, so the range lasts only as long as the rings; raise --memory"


@dataclass(eq=False)
class Loan:
    hold: Hold
    size_bytes: int
    is_whole: bool
    """Whether another hold of its range would have had nothing more."""
    made_ns: int = LONG_AGO_NS
    generations: int = 1

    @property
    def key(self) -> tuple[int, str]:
        return self.hold.source_number, self.hold.name

    @property
    def range_ns(self) -> Range:
        return self.hold.start_ns, self.hold.stop_ns

    def has(self, name: str) -> bool:
        return not self.hold.signals or name in self.hold.signals


@dataclass(eq=False)
class Claim:
    """One range of one source."""

    source_number: int
    range_ns: Range
    done_ns: int
    """What can be held has been, up to this time."""
    loans: list[Loan] = field(default_factory=list)
    visit_ns: int = LONG_AGO_NS
    """When it next needs attention. Long ago, if it has had none."""
    check_ns: int = NEVER_NS
    """When to see what the ingest has made of its loans."""
    shortfall: str = ""
    """Why some of it was not lent."""
    fault: str = ""
    """What the last look at the store found wrong."""
    signals: tuple[str, ...] = ()
    """With none, it is for all of them."""
    is_spare: bool = False

    def lacking(self, range_ns: Range) -> dict[Range, list[str]]:
        """The parts of a range that no loan has whole, each with the signals that it lacks."""
        parts = defaultdict[Range, list[str]](list)
        for name in self.signals or (EVERY_SIGNAL,):
            covered_ns = [loan.range_ns for loan in self.loans if loan.is_whole and loan.has(name)]
            for part_ns in uncovered(range_ns, covered_ns):
                parts[part_ns].append(name)
        return parts


@dataclass(eq=False)
class Watcher:
    claims: list[Claim]
    lapses_ns: int

    @property
    def loans(self) -> set[Loan]:
        return {loan for claim in self.claims for loan in claim.loans}


class Ledger:
    def __init__(self) -> None:
        self.watchers: dict[str, Watcher] = {}
        self._captured: dict[tuple[int, str], Loan] = {}
        self._reserve_bytes = self._spare_bytes = 0

    @property
    def own_loans(self) -> set[Loan]:
        """Those that no capture pays for."""
        return {
            loan for each in self.watchers.values() for loan in each.loans if loan.key not in self._captured
        }

    @property
    def spare_loans(self) -> set[Loan]:
        """Those of them that serve only spare ranges."""
        claims = (claim for each in self.watchers.values() for claim in each.claims)
        return self.own_loans - {loan for claim in claims if not claim.is_spare for loan in claim.loans}

    def yield_to(self, captures: Iterable[Part], reserve_bytes: int) -> None:
        """Watchers have only what captures leave of the reserve. Spare loans go first, then the largest."""
        known, self._captured = self._captured, {}
        self._reserve_bytes = self._spare_bytes = reserve_bytes
        for part in captures:
            if part.hold:
                was_cut_short = any(each.cause in ("stalled", "behind") for each in part.missing)
                is_whole = not (part.is_coarse or part.is_backed or part.has_other_runs or was_cut_short)
                loan = Loan(part.hold, part.held_bytes, is_whole=is_whole)
                self._captured[loan.key] = known.get(loan.key, loan)
                self._spare_bytes -= part.held_bytes
        spare = self.spare_loans
        loans = sorted(self.own_loans, key=lambda loan: (loan in spare, loan.size_bytes))
        while loans and _size_bytes(loans) > self._spare_bytes:
            self._take_back(loans.pop())

    def make_room(self, watcher: Watcher, source_number: int, size_bytes: int) -> None:
        """For one more loan, by taking back spare ones: the watcher's own first, and the oldest first."""
        own = watcher.loans
        for loan in sorted(self.spare_loans, key=lambda loan: (loan not in own, loan.made_ns)):
            lacks_place = loan.hold.source_number == source_number and not self.has_place(
                watcher, source_number
            )
            if lacks_place or self.room_bytes(watcher) < size_bytes:
                self._take_back(loan)

    def offers(self) -> list[Loan]:
        """Oldest first, since a later hold of a range can only have less of it."""
        return [*self._captured.values(), *sorted(self.own_loans, key=lambda loan: loan.made_ns)]

    def adopt(self, watcher: Watcher, claim: Claim, offers: Iterable[Loan]) -> None:
        """Give a claim the loans that add to it, as far as its watcher's share goes."""
        for loan in offers:
            if loan.hold.source_number != claim.source_number or loan in claim.loans:
                continue
            shared_ns = overlap(loan.range_ns, claim.range_ns)
            lacking = claim.lacking(shared_ns).values() if shared_ns else ()
            if any(loan.has(name) for names in lacking for name in names):
                claim.loans.append(loan)
                if not self.is_within_share(watcher, claim.source_number):
                    claim.loans.pop()

    def is_within_share(self, watcher: Watcher, source_number: int) -> bool:
        return (
            self._share_left_bytes(watcher) >= 0
            and _generations(watcher.loans, source_number) <= MAX_WATCHER_GENERATIONS
        )

    def room_bytes(self, watcher: Watcher, *, with_spare: bool = False) -> int:
        """`with_spare` counts what `make_room` could free."""
        spare = self.spare_loans if with_spare else set()
        own_bytes = self._share_left_bytes(watcher) + _size_bytes(spare & watcher.loans)
        return max(min(own_bytes, self._spare_bytes - _size_bytes(self.own_loans - spare)), 0)

    def has_place(self, watcher: Watcher, source_number: int) -> bool:
        return (
            _generations(watcher.loans, source_number) < MAX_WATCHER_GENERATIONS
            and _generations(self.own_loans, source_number) < MAX_GENERATIONS
        )

    def _take_back(self, loan: Loan) -> None:
        for claim in (claim for each in self.watchers.values() for claim in each.claims):
            if loan in claim.loans:
                claim.loans.remove(loan)
                claim.shortfall = TAKEN

    def _share_left_bytes(self, watcher: Watcher) -> int:
        return int(self._reserve_bytes * WATCHER_SHARE) - _size_bytes(watcher.loans)


def _size_bytes(loans: Iterable[Loan]) -> int:
    return sum(loan.size_bytes for loan in loans)


def _generations(loans: Iterable[Loan], source_number: int) -> int:
    return sum(loan.generations for loan in loans if loan.hold.source_number == source_number)
