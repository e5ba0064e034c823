"""Samples per CPU second of a hub's ingest process, against other receivers with the same sender."""

from __future__ import annotations

import math
from collections.abc import Iterator
from statistics import median

from bench.receivers import Field, bench_hub, take_turns
from bench.result import Result, figure
from bench.streams import INT16, Shape

ROUNDS = 7
TARGETS = {
    "C, recvmmsg and discard": 0.7,
    "spead2 from Python": 1.2,
    "C, recv and float64 pairs": 1.8,
    "C, recvmmsg and float64 pairs": -math.inf,
}


def run() -> Iterator[Result]:
    with bench_hub() as hub, Field(hub) as field:
        peers = field.discard(), field.spead2(), field.pairs(INT16), field.pairs(INT16, by_batches=True)
        receivers = {"ingest": field.ingest(INT16), **dict(zip(TARGETS, peers, strict=True))}
        costs_s = take_turns(receivers, ROUNDS)
        lost, *peers_lost = (receiver.finish() for receiver in receivers.values())
    for peer, target in TARGETS.items():
        yield speed_ratio(f"Ingest at 50 MS/s / {peer}", INT16, costs_s["ingest"], costs_s[peer], target)
    detail = "the peers lost " + ", ".join(map(str, peers_lost))
    yield Result("Datagrams that the ingest lost", lost, detail, at_most=0)


def speed_ratio(
    measure: str, shape: Shape, ours_s: list[float], theirs_s: list[float], target: float
) -> Result:
    """From the CPU time for a datagram in each round."""
    ours, theirs = (
        shape.update_samples / shape.fragments / median(each) / 1e6 for each in (ours_s, theirs_s)
    )
    ratios = (their_s / our_s for our_s, their_s in zip(ours_s, theirs_s, strict=True))
    detail = f"{figure(ours)} against {figure(theirs)} MS per CPU second"
    return Result.of_rounds(measure, ratios, detail, at_least=target)
