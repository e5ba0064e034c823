"""What stopped views have asked to keep, and which of the history's files that spares from eviction."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path

from pipeline.errors import PipelineError
from pipeline.protocol.triggers import HOLD_LEASE_S, HoldNotes, WantedRange, WantHolds
from pipeline.text import mebibytes

HISTORY_SHARE = 0.5
"""Of the history's budget, for all views together. The rest goes on rolling."""
MAX_RANGES = 1024
TOO_MANY = "too many ranges are held, so this one lasts only as long as the history"

Wanted = dict[str, tuple[WantedRange, ...]]
"""By holder."""


class HeldRanges:
    """The main loop takes requests, and the writing thread chooses files.

    They share only dicts that are replaced whole. `save` is given the requests when they change, since a
    restarted recorder evicts before anyone has asked again.
    """

    def __init__(self) -> None:
        self._leases: dict[str, tuple[float, tuple[WantedRange, ...]]] = {}
        self._refusals: dict[WantedRange, str] = {}
        self._files: set[Path] = set()
        self._save: Callable[[Wanted], object] = lambda _: None

    def resume(self, wanted: Wanted, save: Callable[[Wanted], object]) -> None:
        lapses_s = time.monotonic() + HOLD_LEASE_S
        self._leases, self._save = {holder: (lapses_s, own) for holder, own in wanted.items()}, save

    def want(self, request: WantHolds) -> HoldNotes:
        """A new range has no note until the history has next been surveyed."""
        now_s, before = time.monotonic(), self._wanted()
        leases = {h: each for h, each in self._leases.items() if each[0] > now_s and h != request.holder}
        granted = request.ranges[: max(MAX_RANGES - sum(len(own) for _, own in leases.values()), 0)]
        self._leases = leases | ({request.holder: (now_s + request.lease_s, granted)} if granted else {})
        if self._wanted() != before:
            self._save(self._wanted())
        notes = [self._refusals.get(each, "") for each in granted]
        return HoldNotes(notes=(*notes, *[TOO_MANY] * (len(request.ranges) - len(granted))))

    def choose_files(
        self, files_of: Callable[[WantedRange], Mapping[Path, int]], budget_bytes: int
    ) -> set[Path]:
        """Each range is kept whole or not at all. `files_of` gives its files, with their sizes.

        What is on a screen comes first. Of that, what is kept already stays, and then the smallest.
        """
        now_s, found = time.monotonic(), dict[WantedRange, Mapping[Path, int]]()
        for wanted in {each for lapses_s, own in self._leases.values() if lapses_s > now_s for each in own}:
            with suppress(PipelineError):  # Its source has been removed.
                found[wanted] = files_of(wanted)

        def rank(wanted: WantedRange) -> tuple[bool, int]:
            return wanted.is_spare, _size_bytes(found[wanted], but=self._files)

        room_bytes, files, refusals = int(HISTORY_SHARE * budget_bytes), set[Path](), {}
        for wanted in sorted(found, key=lambda each: (*rank(each), _size_bytes(found[each]))):
            needed_bytes = _size_bytes(found[wanted], but=files)
            if needed_bytes <= room_bytes:
                room_bytes -= needed_bytes
                files.update(found[wanted])
            else:
                refusals[wanted] = (
                    f"the range needs {mebibytes(needed_bytes)} of the history and {mebibytes(room_bytes)} is"
                    " free for it, so its samples will expire with the history; zoom in, or raise --history"
                )
        self._files, self._refusals = files, refusals
        return files

    def _wanted(self) -> Wanted:
        return {holder: own for holder, (_, own) in self._leases.items()}


def _size_bytes(files: Mapping[Path, int], but: Collection[Path] = ()) -> int:
    return sum(size_bytes for path, size_bytes in files.items() if path not in but)
