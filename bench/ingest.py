"""Samples per CPU second of a hub's ingest process, against other receivers with the same sender."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator
from dataclasses import replace
from statistics import median

from bench.hub import running_hub
from bench.receivers import Field, Receiver, bench_hub, take_turns
from bench.result import Result, figure
from bench.streams import INT16, Shape

ROUNDS = 5
TARGETS = {
    "C, recvmmsg and discard": 0.75,
    "spead2 from Python": 1.2,
    "C, recv and float64 pairs": 1.8,
    "C, recvmmsg and float64 pairs": -math.inf,
}
SEGMENTS = 16
FILLING_WINDOW_S, FILLING_BYTES = 60.0, 4 * 2**30
"""The rings are then still growing when the last round ends."""


def run() -> Iterator[Result]:
    with bench_hub() as hub:
        with Field(hub) as field:
            peers = field.discard(), field.spead2(), field.pairs(INT16), field.pairs(INT16, by_batches=True)
            ours = field.ingest(INT16)
            lost = yield from _compare("at 50 MS/s", ours, dict(zip(TARGETS, peers, strict=True)), TARGETS)
        with Field(hub) as field:
            ours, peer, title = field.ingest(INT16), field.discard(), "C, recvmmsg and discard"
            ours.at_once = peer.at_once = SEGMENTS, SEGMENTS
            lost += yield from _compare("from a sender with `UDP_SEGMENT`", ours, {title: peer}, {title: 1.0})
    with running_hub(window_s=FILLING_WINDOW_S, memory_bytes=FILLING_BYTES) as hub, Field(hub) as field:
        ours, peer, title = field.ingest(INT16), field.fill(), "C, copy into fresh shared memory"
        lost += yield from _compare("while the rings fill", ours, {title: peer}, {title: 0.7})
    yield Result("Datagrams that the ingest lost", lost, "in all of these", at_most=0)


def _compare(
    case: str, ours: Receiver, peers: dict[str, Receiver], targets: dict[str, float]
) -> Generator[Result, None, int]:
    """Returns how many datagrams ours lost."""
    costs_s = take_turns({"ingest": ours, **peers}, ROUNDS)
    for title, peer in peers.items():
        result = speed_ratio(
            f"Ingest {case} / {title}", INT16, costs_s["ingest"], costs_s[title], targets[title]
        )
        if lost := peer.finish():
            result = replace(result, detail=f"{result.detail}; the peer lost {lost} datagrams")
        yield result
    return ours.finish()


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
