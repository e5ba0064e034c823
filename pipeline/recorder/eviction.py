"""Which of the history's segments go. It touches no file."""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

KINDS = RAW, FINEST, *COARSE = range(5)
"""Raw samples, then the four levels of summaries."""
SHARES = dict(zip(COARSE, (0.1, 0.05, 0.05), strict=True))
"""Of the budget, at most. Raw samples have all that these leave."""
AGE_FACTORS = {RAW: 1} | dict(zip(COARSE, (100, 1000, 10_000), strict=True))
NEVER = 2**63


@dataclass
class Piece:
    """A segment's file."""

    name: str
    first_index: int
    first_ns: int
    size_bytes: int = 0
    written_s: float = 0.0
    is_sealed: bool = False


@dataclass
class StripFiles:
    directory: Path
    kinds: list[deque[Piece]] = field(default_factory=lambda: [deque() for _ in KINDS])
    """Each oldest first."""
    other_bytes: int = 0
    """The folder itself, and its descriptions."""
    is_open: bool = False

    @property
    def is_spent(self) -> bool:
        return not self.is_open and not any(self.kinds)

    def can_spare(self, kind: int) -> bool:
        """Whether the oldest of a kind is sealed, and nothing finer is left of what it covers."""
        own = self.kinds[kind]
        if not own or not own[0].is_sealed:
            return False
        end_index = own[1].first_index if len(own) > 1 else NEVER
        return all(finer[0].first_index >= end_index for finer in self.kinds[:kind] if finer)


class Eviction:
    """It takes the pieces out of the strips, and lists them in `doomed` in the order to delete them,
    each with its strip's folder. The files of samples in `held` stay, and newer ones go in their place.
    """

    def __init__(
        self,
        strips: Sequence[StripFiles],
        budget_bytes: int,
        age_s: float,
        now_s: float,
        held: Collection[Path] = (),
    ) -> None:
        self.doomed: list[tuple[Path, Piece]] = []
        self._held = held
        self._passed_over: list[tuple[StripFiles, Piece]] = []
        self._strips, self._age_s, self._now_s = strips, age_s, now_s
        self._bytes = [sum(piece.size_bytes for s in strips for piece in s.kinds[kind]) for kind in KINDS]
        self._bytes[-1] += sum(strip.other_bytes for strip in strips if not strip.is_spent)
        self._evict(RAW, NEVER)
        for kind in COARSE:
            self._evict(kind, round(SHARES[kind] * budget_bytes))
        for kind in (RAW, *COARSE):
            if self.size_bytes > budget_bytes:
                self._evict(kind, budget_bytes, of_all=True)
        for strip, piece in reversed(self._passed_over):
            self._bytes[-1] += strip.other_bytes * strip.is_spent
            strip.kinds[RAW].appendleft(piece)

    @property
    def size_bytes(self) -> int:
        return sum(self._bytes)

    def _evict(self, kind: int, most_bytes: int, *, of_all: bool = False) -> None:
        oldest_s = self._now_s - self._age_s * AGE_FACTORS[kind] if self._age_s else -NEVER
        queue = [(s.kinds[kind][0].written_s, n) for n, s in enumerate(self._strips) if s.can_spare(kind)]
        heapq.heapify(queue)
        for strip in self._strips if kind == RAW else ():
            self._drop_finest(strip)
        while queue:
            written_s, number = heapq.heappop(queue)
            if written_s >= oldest_s and (self.size_bytes if of_all else self._bytes[kind]) <= most_bytes:
                return
            self._drop(strip := self._strips[number], kind)
            self._drop_finest(strip)
            if strip.can_spare(kind):
                heapq.heappush(queue, (strip.kinds[kind][0].written_s, number))

    def _drop_finest(self, strip: StripFiles) -> None:
        while strip.can_spare(FINEST):
            self._drop(strip, FINEST)

    def _drop(self, strip: StripFiles, kind: int) -> None:
        piece = strip.kinds[kind].popleft()
        self._bytes[-1] -= strip.other_bytes * strip.is_spent
        if self._held and strip.directory / piece.name in self._held:
            self._passed_over.append((strip, piece))
        else:
            self._bytes[kind] -= piece.size_bytes
            self.doomed.append((strip.directory, piece))
