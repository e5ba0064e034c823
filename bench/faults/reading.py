"""The known sequence, as the hub's rings and archives give it back."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

import pipeline
from bench.faults.checker import Stored
from bench.faults.ledger import STEP_NS, Ledger
from bench.faults.producer import SIGNAL
from bench.faults.rig import Rig, wait_for
from pipeline.protocol.results import Trace

MARGIN_NS = 10**9


def stored_of(trace: Trace) -> Stored:
    return Stored(trace.values.astype(np.int64), trace.time_ns, trace.gaps)


def read_live(rig: Rig, label: str, first: int = 0) -> Stored:
    start_ns = rig.producers[label].ledger.due_ns(first) - MARGIN_NS
    return expired_as_overrun(stored_of(rig.hub.read(f"{label}:{SIGNAL}", start_ns)))


def expired_as_overrun(stored: Stored) -> Stored:
    """What a lapped recorder missed is `expired` wherever its summaries are left: in the rings, or a shot."""
    gaps = (replace(gap, cause="overrun") if gap.cause == "expired" else gap for gap in stored.gaps)
    return replace(stored, gaps=tuple(gaps))


def read_archive(path: Path, ledger: Ledger, first: int) -> Stored:
    """From a little before sample `first`."""
    key, start_ns = f"{ledger.label}:{SIGNAL}", ledger.due_ns(first) - MARGIN_NS
    with pipeline.open(path) as archive:
        if not any(each.source_label == ledger.label and each.name == SIGNAL for each in archive.signals()):
            return Stored(np.empty(0, np.int64), np.empty(0, np.int64))
        stored = stored_of(archive.read(key, start_ns))
        producer_ns = archive.producer_times(key, start_ns)[: len(stored.values)]
    return replace(stored, producer_ns=producer_ns)


def await_history(rig: Rig, lag_s: float = 0.0) -> dict[str, int]:
    """Until it has what had been sent `lag_s` before the call. Returns how far it has got in each source."""
    lag = round(lag_s * 1e9 / STEP_NS)
    goals = {label: max(each.ledger.sent - lag, 1) for label, each in rig.producers.items()}

    def written(label: str) -> int:
        spans = rig.hub.disk(rig.ids[label]).spans(SIGNAL, None)
        if not spans:
            return 0
        view, end = spans[-1].view, spans[-1].end
        return int(view.samples([view.column_of(SIGNAL)], end - 1, end)[2].max(initial=0)) + 1

    def caught_up() -> dict[str, int] | None:
        ends = {label: written(label) for label in goals}
        return ends if all(ends[label] >= goal for label, goal in goals.items()) else None

    return wait_for("the history to catch up", caught_up)
