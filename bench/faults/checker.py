"""The campaign's rule, as pure functions. Each returns a line for every breach.

Every sample sent is stored exactly or lies inside a recorded gap, and every gap is explained by an injected
fault and no longer than that fault's allowance.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bench.faults.ledger import STEP_NS, UPDATE_SAMPLES, Ledger
from pipeline.protocol.results import Gap

SLEW_NS = STEP_NS * 500 // 10**6 + 2
"""What the map to wall time may add to one step, at 500 ppm and with rounding."""
PLACING_NS = 20_000_000
"""How far wall time may be from when a sample was due, beyond the producer's own lateness."""


@dataclass(frozen=True)
class Stored:
    """One signal, as a reader gets it."""

    values: NDArray[np.int64]
    wall_ns: NDArray[np.int64]
    gaps: tuple[Gap, ...] = ()
    producer_ns: NDArray[np.int64] | None = None
    """Only an archive gives these."""

    def within(self, first: int, end: int) -> Stored:
        """Cut by place, so that a wrong value between the two ends stays in."""
        inside = np.flatnonzero((self.values >= first) & (self.values < end))
        part = slice(inside[0], inside[-1] + 1) if len(inside) else slice(0)
        producer_ns = None if self.producer_ns is None else self.producer_ns[part]
        return replace(self, values=self.values[part], wall_ns=self.wall_ns[part], producer_ns=producer_ns)


def check(ledger: Ledger, stored: Stored, first: int, end: int) -> list[str]:
    """`first` and `end - 1` are samples that no fault excuses."""
    stored = stored.within(first, end)
    if not len(values := stored.values):
        return [f"lost: all of samples {first} to {end}"]
    if breaches := list(check_samples(ledger, stored)):
        return breaches  # Holes cannot be told among wrong values.
    ends = (first, int(values[0])), (int(values[-1]) + 1, end)
    breaches = [f"lost: samples {low} to {high}, at an end" for low, high in ends if low < high]
    return [*breaches, *_check_seams(ledger, stored)]


def check_capture(ledger: Ledger, stored: Stored, start_ns: int, stop_ns: int, *, admits: bool) -> list[str]:
    """Of a range of wall time. `admits` is whether it says that it lacks some of this source's samples."""
    values, wall_ns = stored.values, stored.wall_ns
    first, end = ((each - ledger.origin_ns) // STEP_NS for each in (start_ns, stop_ns))
    breaches, lacks = [], [(first, end)]
    if len(values):
        breaches = check(ledger, stored, int(values[0]), int(values[-1]) + 1)
        lacks = [(int(values[0]) - 1, int(values[0]))] * int(wall_ns[0] - start_ns > STEP_NS + SLEW_NS)
        lacks += [(int(values[-1]), int(values[-1]) + 1)] * int(stop_ns - wall_ns[-1] > STEP_NS + SLEW_NS)
    for low, high in lacks:
        if not ledger.excuses_near(low, high) and not any(high in stall for stall in ledger.stalls):
            breaches.append(f"lost: the samples at its edge, near {low}")
        elif not admits:
            breaches.append(f"lost: the samples at its edge, near {low}, and it does not say so")
    return breaches


def check_agreement(copy: Stored, original: Stored) -> list[str]:
    """A sample that both have is at the same time in each."""
    _, here, there = np.intersect1d(copy.values, original.values, return_indices=True)
    moved = copy.values[here][copy.wall_ns[here] != original.wall_ns[there]]
    return [f"shifted: {len(moved)} samples from {moved[0]} on differ from the history"] if len(moved) else []


def check_samples(ledger: Ledger, stored: Stored) -> Iterator[str]:
    values = stored.values
    is_mistimed = np.abs(stored.wall_ns - ledger.origin_ns - values * STEP_NS - ledger.latest_ns // 2) > (
        ledger.latest_ns // 2 + PLACING_NS
    )
    if stored.producer_ns is not None:
        is_mistimed |= stored.producer_ns != ledger.producer_ns(np.maximum(values, 0))
    for what, is_wrong in {
        "altered: never sent": (values < 0) | (values >= ledger.sent),
        "repeated, or out of order": np.diff(values, prepend=values[0] - 1) <= 0,
        "altered or shifted: not at its time": is_mistimed,
    }.items():
        if is_wrong.any():
            at = int(is_wrong.argmax())
            before = values[max(at - 2, 0) : at].tolist()
            yield f"{what}: {is_wrong.sum()} samples, from {values[at]} on, which follows {before}"


def _check_seams(ledger: Ledger, stored: Stored) -> Iterator[str]:
    values, wall_ns = stored.values, stored.wall_ns
    gaps = {
        (gap.start_ns, gap.stop_ns): gap
        for gap in stored.gaps
        if gap.stop_ns > wall_ns[0] and gap.start_ns < wall_ns[-1]
    }
    is_hole = np.diff(values) != 1
    is_seam = is_hole | (np.diff(ledger.producer_ns(values)) != STEP_NS)
    is_seam |= np.abs(np.diff(wall_ns) - STEP_NS) > SLEW_NS
    is_seam |= np.isin(wall_ns[:-1], [start_ns for start_ns, _ in gaps])
    for at in np.flatnonzero(is_seam).tolist():
        first, end = int(values[at]) + 1, int(values[at + 1])
        if gap := gaps.pop((int(wall_ns[at]), int(wall_ns[at + 1])), None):
            yield from _check_gap(ledger, gap, first, end)
        elif is_hole[at]:
            yield f"lost: samples {first} to {end}, with no gap recorded"
        else:
            yield f"shifted: time steps before sample {end}, with no gap recorded"
    for gap in gaps.values():
        yield f"misplaced: {gap} does not lie between two neighbours"


def _check_gap(ledger: Ledger, gap: Gap, first: int, end: int) -> Iterator[str]:
    name = f"the {gap.cause} gap over samples {first} to {end}"
    excuses = sorted(ledger.excuses_near(first, end), key=lambda each: each.first)
    if not any(gap.cause in each.causes for each in excuses):
        yield f"unexplained: {name}"
        return
    reach = first
    for each in excuses:
        reach = max(reach, each.end) if each.first <= reach else reach
    faults, allowed_s = " and ".join(each.fault for each in excuses), sum(each.allowed_s for each in excuses)
    if reach < end:
        spans = ", ".join(f"{each.first} to {each.end}" for each in excuses)
        yield f"overlong: {name}, where {faults} could cost only {spans}"
    elif (lasted_s := (end - first) * STEP_NS / 1e9) > allowed_s + 1e-9:
        yield f"overlong: {name} lasts {lasted_s:.2f} s, and {faults} is allowed {allowed_s:.2f} s"
    counted = (end - first) / UPDATE_SAMPLES if gap.cause == "loss" else excuses[0].lost_updates
    if counted is not None and (gap.cause == "loss" or len(excuses) == 1) and gap.lost_updates != counted:
        yield f"miscounted: {name} says that {gap.lost_updates} updates were lost"
