"""A hub with only StreamHub's protocol holds nothing for a client, so the client keeps copies."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from pipeline.client.remote.zoom_traces import clipped, cut_to, joined
from pipeline.protocol.ranges import LATEST_NS, Range, overlap, uncovered
from pipeline.protocol.results import Gap, Trace

MAX_PIECE_SAMPLES = 2_000_000
"""StreamHub's rings have half as many by default. As JSON, these take 60 MB."""
MAX_COPIED_SAMPLES = 16_000_000
"""At most 256 MB."""
OUTLINE_POINTS = 20_000
"""What is kept of a range that has too many."""

Fetch = Callable[[str, Range, int], Trace]
"""Gives a key's samples in a range, cut to so many points."""


class Piece(NamedTuple):
    range_ns: Range
    trace: Trace
    is_whole: bool = True
    """If not, it stands in only for what the hub no longer has."""
    note: str = ""


class Copies:
    def __init__(self) -> None:
        self._pieces: dict[str, list[Piece]] = {}
        """By key. Each list is replaced and never changed, so queries need no lock."""
        self._holding = threading.Lock()

    def hold(
        self,
        ranges_ns: Sequence[Range],
        newest_ns: Mapping[str, int],
        fetch: Fetch,
        capture: Callable[[str], Piece | None],
    ) -> list[str]:
        """`newest_ns` has each key to hold, and `capture` gives a key's part of the last capture's frame."""

        def serves(piece: Piece) -> bool:
            return any(overlap(piece.range_ns, each) for each in ranges_ns)

        with self._holding:
            self._pieces = {key: list(filter(serves, self._pieces.get(key, ()))) for key in newest_ns}
            for key, last_ns in newest_ns.items():
                for start_ns, stop_ns in ranges_ns:
                    tried = [each.range_ns for each in self._pieces[key] if each.is_whole or each.note]
                    for part_ns in uncovered((start_ns, min(stop_ns, last_ns)), tried):
                        self._pieces[key] = _added(self._pieces[key], self._copy(key, part_ns, fetch))
                pieces, shot = self._pieces[key], capture(key)
                is_new = shot and all(each.range_ns != shot.range_ns or each.is_whole for each in pieces)
                if shot and is_new and serves(shot) and len(shot.trace) <= self._room_samples():
                    self._pieces[key] = [*pieces, shot]
            notes = [piece.note for pieces in self._pieces.values() for piece in pieces if piece.note]
            notes += [
                f"{key}: some of the capture had already left the hub's ring, and has only an outline"
                for key, pieces in self._pieces.items()
                if any(_only_outlined(pieces, each) for each in ranges_ns)
            ]
            return list(dict.fromkeys(notes))

    def clear(self) -> None:
        self._pieces = {}

    def pieces(self, key: str) -> list[Piece]:
        return self._pieces.get(key, [])

    def _room_samples(self) -> int:
        return MAX_COPIED_SAMPLES - sum(len(piece.trace) for each in self._pieces.values() for piece in each)

    def _copy(self, key: str, range_ns: Range, fetch: Fetch) -> Piece:
        room = max(self._room_samples(), 0)
        most = min(room, MAX_PIECE_SAMPLES)
        # However a hub cuts a reply, it leaves at least half the points asked for.
        trace = clipped(fetch(key, range_ns, 2 * most + 4), *range_ns)
        if len(trace) <= most and not trace.resolution_ns:
            return Piece(range_ns, trace)
        note = (
            f"{key}: only an outline will outlast the hub's ring; from such a hub, a client copies up to"
            f" {MAX_PIECE_SAMPLES:,} samples of a range, and {MAX_COPIED_SAMPLES:,} in all"
        )
        outline = cut_to(trace, max(min(room, OUTLINE_POINTS), 2))
        return Piece(range_ns, outline, is_whole=False, note=note)


def _added(pieces: list[Piece], piece: Piece) -> list[Piece]:
    """A range that reaches into the future would otherwise gain a piece at each repeat, without end."""
    for before in pieces:
        is_like = (before.is_whole, before.note) == (piece.is_whole, piece.note)
        if is_like and before.range_ns[1] + 1 == piece.range_ns[0] and len(before.trace) < OUTLINE_POINTS:
            range_ns, trace = (before.range_ns[0], piece.range_ns[1]), joined([before.trace, piece.trace])
            others = (each for each in pieces if each is not before)
            return [*others, piece._replace(range_ns=range_ns, trace=trace)]
    return [*pieces, piece]


def _only_outlined(pieces: Sequence[Piece], range_ns: Range) -> bool:
    """Whether a capture's frame, cut, has points before any that the hub still had."""
    frames = [piece for piece in pieces if not (piece.is_whole or piece.note)]
    copied = [clipped(p.trace, *range_ns).time_ns for p in pieces if p.is_whole or p.note]
    first_ns = min((int(each[0]) for each in copied if len(each)), default=range_ns[1] + 1)
    return _outlined(frames, (range_ns[0], first_ns - 1)) is not None


def _outlined(pieces: Sequence[Piece], range_ns: Range) -> Range | None:
    """From the first to the last point that outlines have in a range."""
    found = [clipped(piece.trace, *range_ns).time_ns for piece in pieces if piece.trace.resolution_ns]
    ends_ns = [int(each[end]) for each in found if len(each) for end in (0, -1)]
    return (min(ends_ns), max(ends_ns)) if ends_ns else None


def with_expiry(raw: Trace, pieces: Sequence[Piece], range_ns: Range) -> Trace:
    """Add a gap wherever an outline shows that there were samples, and `raw` has none."""
    gaps = []
    for piece in pieces:
        if span_ns := _outlined([piece], range_ns):
            kept_ns = clipped(raw, *span_ns).time_ns
            if not len(kept_ns) or kept_ns[0] > span_ns[0]:
                gaps.append(Gap(span_ns[0], int(kept_ns[0]) if len(kept_ns) else span_ns[1], "expired"))
    return replace(raw, gaps=tuple(sorted([*raw.gaps, *gaps], key=lambda gap: gap.start_ns)))


def lacking(pieces: Sequence[Piece], range_ns: Range) -> list[Range]:
    """What only the hub can answer for."""
    return uncovered(range_ns, [piece.range_ns for piece in pieces if piece.is_whole and len(piece.trace)])


def splice(pieces: Sequence[Piece], range_ns: Range, from_hub: Trace | None, *, raw_only: bool) -> Trace:
    """Each stretch of the range from the best that has it: a copy, or the hub, or else an outline."""
    copies = [piece.trace for piece in pieces if piece.is_whole]
    outlines = [p.trace for p in pieces if not p.is_whole and not (raw_only and p.trace.resolution_ns)]
    parts, taken = list[Trace](), list[Range]()
    for trace in (*copies, *([] if from_hub is None else [from_hub]), *outlines):
        if len(trace):
            span_ns = int(trace.time_ns[0]), LATEST_NS if trace is from_hub else int(trace.time_ns[-1])
            shared_ns = overlap(span_ns, range_ns)
            parts += [clipped(trace, *each) for each in (uncovered(shared_ns, taken) if shared_ns else ())]
            taken.append(span_ns)
    return joined(parts or [clipped(pieces[0].trace, 1, 0) if from_hub is None else from_hub])
