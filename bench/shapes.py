"""Samples per CPU second of an ingest for other shapes of update, each against a float64-pair C receiver."""

from __future__ import annotations

from collections.abc import Iterator

from bench.ingest import speed_ratio
from bench.receivers import Field, bench_hub, take_turns
from bench.result import Result
from bench.streams import DATAGRAM_SAMPLES, Shape

ROUNDS = 5
SHAPES = {
    "10,000 float32 in 29 fragments": (Shape("f4", 10_000, stamps=1), 1.2),
    "float32 with a time for each sample": (Shape("f4", 114, stamps=114), 1.0),
    "float32 quantised to 16 bits": (Shape("u2", DATAGRAM_SAMPLES, stamps=1, is_quantised=True), 1.0),
    "1,000 scalars a cycle": (Shape("f4", signals=1000), 1.0),
    "4 scalars a datagram": (Shape("f4", signals=4), 0.8),
}


def run() -> Iterator[Result]:
    lost = peers_lost = 0
    with bench_hub() as hub:
        for title, (shape, target) in SHAPES.items():
            with Field(hub) as field:
                receivers = {"pairs": field.pairs(shape), "ingest": field.ingest(shape)}
                costs_s = take_turns(receivers, ROUNDS)
                lost += receivers["ingest"].finish()
                peers_lost += receivers["pairs"].finish()
            measure = f"Ingest of {title} / C, recv and float64 pairs"
            yield speed_ratio(measure, shape, costs_s["ingest"], costs_s["pairs"], target)
    yield Result("Datagrams that the ingest lost in these", lost, f"the peers lost {peers_lost}", at_most=0)
