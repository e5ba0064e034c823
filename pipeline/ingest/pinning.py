"""Keeps an ingest's threads on the cores that its source names."""

from __future__ import annotations

import os
import threading
from collections.abc import Collection, Iterable, Sequence

from pipeline.runtime.cores import parse_cores, unavailable_note


def helper_cores(own: Sequence[int], hub: Collection[int], receiving: Collection[int]) -> set[int]:
    """Where the threads go that back memory and carry messages: off every receive thread, if they can be."""
    spare = set(own[1:] or hub) - {own[0]}
    return spare.difference(receiving) or spare or {own[0]}


class Pinning:
    """Made and used on the receive thread. With no cores it does nothing."""

    def __init__(self, cores: str) -> None:
        self._text, self._own = cores, parse_cores(cores)
        self._hub = os.sched_getaffinity(0)
        self.hub_cores = len(self._hub)
        self._receiving: set[int] = set()
        self.note = unavailable_note(cores)
        """Samples matter more than cores, so an ingest that cannot be pinned runs where the hub does."""

    def share_with(self, every_sources_cores: Iterable[str]) -> None:
        self._receiving = {parse_cores(cores)[0] for cores in every_sources_cores if cores}
        self.apply()

    def apply(self) -> None:
        """Call it regularly, since a new thread starts on its parent's core."""
        if not self._own or self.note:
            return
        helpers, receiver = helper_cores(self._own, self._hub, self._receiving), threading.get_native_id()
        for thread in map(int, os.listdir("/proc/self/task")):  # noqa: PTH208
            try:
                os.sched_setaffinity(thread, self._own[:1] if thread == receiver else helpers)
            except ProcessLookupError:
                continue  # The thread has ended.
            except OSError as error:  # A core has been taken away, or a sandbox forbids the call.
                refusal = f"cannot pin ({error.strerror}); allow the hub sched_setaffinity, or remove Cores"
                self.note = unavailable_note(self._text) or refusal
