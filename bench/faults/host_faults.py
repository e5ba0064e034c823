"""What happens to the machine around a hub: busy neighbours, a logout, and a step of its clock."""

from __future__ import annotations

import time

import numpy as np

import pipeline
from bench.faults.checker import check, check_agreement
from bench.faults.ledger import STEP_NS, UPDATE_SAMPLES
from bench.faults.producer import SIGNAL
from bench.faults.reading import await_history, read_archive, read_live, stored_of
from bench.faults.rig import LABELS, Rig, wait_for
from bench.stress import busy_neighbours, freezing

CLOCK_STEP_NS = 3600 * 10**9
STEPPED_WITHIN_NS = 10**6


def crowd_out(seconds: float) -> None:
    """It costs nothing."""
    with busy_neighbours():
        time.sleep(seconds)


def freeze_briefly(rig: Rig, label: str, seconds: float) -> None:
    """For 100 ms in each second. It costs nothing."""
    with freezing(rig.process(f"ingest {label}").pid):
        time.sleep(seconds)


def log_out(rig: Rig) -> None:
    """As systemd-logind does, remove the hub's files from shared memory. A new reader must still attach."""
    for path in rig.hub.instance.segments():
        path.unlink()
    goals = {label: each.ledger.sent for label, each in rig.producers.items()}
    with pipeline.connect(rig.run_dir) as newcomer:
        wait_for(
            "a new reader's samples",
            lambda: all(
                newcomer.latest(f"{label}:{SIGNAL}", 0.01).values[-1] > goals[label] for label in goals
            ),
        )


def step_clock(rig: Rig) -> list[str]:
    """It leaves one mark, moves all later times, and costs nothing. Returns the breaches.

    A ledger has one origin, so this comes after the last audit, and checks each side of the mark by itself.
    """
    firsts, breaches = {label: rig.newest(label) for label in LABELS}, []
    rig.clock.step(CLOCK_STEP_NS)
    for label, first in firsts.items():
        ledger, key = rig.producers[label].ledger, f"{label}:{SIGNAL}"
        stepped_ns = ledger.due_ns(first) + CLOCK_STEP_NS // 2
        wait_for("stepped times", lambda: len(rig.hub.read(key, stepped_ns)) > UPDATE_SAMPLES)  # noqa: B023
        after = stored_of(rig.hub.read(key, stepped_ns))
        await_history(rig)
        mark, end = int(after.values[0]), int(after.values[-1]) + 1
        live, history = read_live(rig, label, first), read_archive(rig.data_dir / "history", ledger, first)
        found = check_agreement(live, history) + check(ledger, history, first - 1, mark)
        found += check(ledger.moved(CLOCK_STEP_NS), history, mark, end)
        (step_ns,) = np.diff(history.within(mark - 1, mark + 1).wall_ns)
        if abs(step_ns - STEP_NS - CLOCK_STEP_NS) > STEPPED_WITHIN_NS:
            found.append(f"shifted: the times step by {step_ns} ns")
        if not any(gap.stop_ns == after.wall_ns[0] for gap in history.gaps):
            found.append("the step has no mark")
        breaches += [f"the history of {label}, at a step of the clock: {line}" for line in found]
    return breaches
