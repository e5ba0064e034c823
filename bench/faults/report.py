"""What a campaign found."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator

import numpy as np
from pydantic import BaseModel

from bench.faults.checker import Stored
from bench.faults.ledger import STEP_NS, Ledger
from bench.faults.levels import Gauges
from bench.result import Curves, Result


def say(line: str) -> None:
    print(time.strftime("%H:%M:%S"), line, file=sys.stderr, flush=True)


class Report(BaseModel):
    seed: int
    seconds: float = 0.0
    faults: dict[str, int] = {}
    """How often each kind was injected."""
    breaches: list[str] = []
    sent_samples: int = 0
    checked_samples: int = 0
    recordings: int = 0
    shots: int = 0
    gaps_s: dict[str, list[float]] = {}
    """The length of each gap in the history, by the faults that explain it."""
    gauges: Gauges = Gauges()

    def add_breach(self, line: str) -> None:
        say(f"BREACH {line}")
        self.breaches.append(line)

    def add_gaps(self, ledger: Ledger, stored: Stored) -> None:
        for gap in stored.gaps:
            if 0 < (after := int(np.searchsorted(stored.wall_ns, gap.stop_ns))) < len(stored.values):
                first, end = int(stored.values[after - 1]) + 1, int(stored.values[after])
                faults = [each.fault for each in ledger.excuses_near(first, end) if gap.cause in each.causes]
                self.gaps_s.setdefault(" and ".join(faults) or "nothing", []).append(
                    (end - first) * STEP_NS / 1e9
                )

    def results(self) -> Iterator[Result | Curves]:
        detail = (
            f"seed {self.seed}, {self.seconds:.0f} s, {sum(self.faults.values())} faults of"
            f" {len(self.faults)} kinds; {self.checked_samples:,} of {self.sent_samples:,} samples,"
            f" {sum(map(len, self.gaps_s.values()))} gaps,"
            f" {self.recordings} recordings and {self.shots} shots checked"
        )
        yield Result("Breaches in the fault campaign", len(self.breaches), detail, at_most=0)
        for fault, gaps_s in sorted(self.gaps_s.items()):
            detail = f"median {np.median(gaps_s):.3g} s of {len(gaps_s)}"
            yield Result(f"Most seconds of samples lost to {fault}", max(gaps_s), detail)
        yield from self.gauges.results()
