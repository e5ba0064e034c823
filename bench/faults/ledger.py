"""What a producer sent, and what the injected faults may have cost. A sample's value is its number."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

STEP_NS = 100_000
UPDATE_SAMPLES = 200
"""Two datagrams each 20 ms: a socket buffer of the usual 208 KiB holds longer than any freeze."""
UPDATE_NS = UPDATE_SAMPLES * STEP_NS


@dataclass(frozen=True)
class Excuse:
    """A fault that may leave a gap among the samples from `first` to `end`. Equal ones make a mark."""

    fault: str
    causes: tuple[str, ...]
    """What the hub may call the gap."""
    first: int
    end: int
    allowed_s: float
    lost_updates: int | None = None
    """What a restart's gap must count."""


@dataclass
class Ledger:
    label: str
    origin_ns: int
    """When sample 0 was due, in the hub's wall time. The rest follow evenly, whatever their stamps say."""
    epochs: list[int] = field(default_factory=lambda: [0])
    """The samples at which the producer's clock began again from 0."""
    excuses: list[Excuse] = field(default_factory=list)
    stalls: list[range] = field(default_factory=list)
    """What was sent while the ingest was frozen, or the producer stalled, for longer than a capture waits."""
    sent: int = 0
    latest_ns: int = 0
    """The most by which an update left late. The hub can place an epoch no better than that."""

    def producer_ns(self, numbers: NDArray[np.int64]) -> NDArray[np.int64]:
        epochs = np.array(self.epochs)
        return (numbers - epochs[np.searchsorted(epochs, numbers, "right") - 1]) * STEP_NS

    def due_ns(self, number: int) -> int:
        return self.origin_ns + number * STEP_NS

    def moved(self, step_ns: int) -> Ledger:
        return replace(self, origin_ns=self.origin_ns + step_ns)

    def excuses_near(self, first: int, end: int) -> list[Excuse]:
        return [each for each in self.excuses if each.first <= end and first <= each.end]
