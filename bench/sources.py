"""What each of 32 sources costs a hub, against each of 3; and whether 128 lose anything."""

from __future__ import annotations

import time
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from bench.crowd import RATE_HZ, SAMPLES, Crowd
from bench.hub import running_hub
from bench.result import Result
from bench.usage import all_pids, cpu_s, memory_bytes, pids_of
from pipeline.client.local import LocalHub

FEW, MANY, MOST = 3, 32, 128
WINDOW_S = 1.0
WARM_UP_S, MEASURED_S = 3.0, 5.0
"""The first fills the rings."""
MAX_MEASURED_S = 30.0
ROUNDS = 3


class Cost(NamedTuple):
    """For each source. CPU is in percent of a core."""

    hub_cpu: float
    ingest_cpu: float
    hub_mb: float
    ingest_mb: float
    sent: int
    lost: int
    datagrams_per_call: float


MEASURES = (
    ("hub_cpu", "The hub's CPU", "% of a core", {"at_most": 1.0}),
    ("hub_mb", "The hub's memory", " MB", {"at_most": 1.0}),
    ("ingest_cpu", "The ingests' CPU", "% of a core", {}),
    ("ingest_mb", "The ingests' memory", " MB", {}),
)


def run() -> Iterator[Result]:
    with running_hub(window_s=WINDOW_S) as hub:
        rounds = [(_cost(hub, MANY), _cost(hub, FEW)) for _ in range(ROUNDS)]
        most = _cost(hub, MOST, MAX_MEASURED_S)
    lost, sent = sum(many.lost for many, _ in rounds), sum(many.sent for many, _ in rounds)
    yield Result(f"Datagrams lost from {MANY} sources at 1 MS/s", lost, f"of {sent:,}", at_most=0)
    detail = (
        f"of {most.sent:,}, sent {most.datagrams_per_call:.1f} in a call;"
        f" the hub takes {most.hub_cpu * MOST:.0f}% of a core"
    )
    yield Result(f"Datagrams lost from {MOST} sources at 1 MS/s", most.lost, detail, at_most=0)
    for field, title, unit, target in MEASURES:
        pairs = [(getattr(many, field), getattr(few, field)) for many, few in rounds]
        detail = "{:.3g} against {:.3g}".format(*map(median, zip(*pairs, strict=True))) + unit
        ratios = (many / few for many, few in pairs)
        yield Result.of_rounds(f"{title} for each of {MANY} sources / of {FEW}", ratios, detail, **target)


def _cost(hub: LocalHub, count: int, measured_s: float = MEASURED_S) -> Cost:
    with Crowd(hub, count) as crowd:
        time.sleep(WARM_UP_S)
        everyone, ingests = all_pids(hub), pids_of(hub, "ingest")
        sent, hub_s, ingests_s = crowd.sent, cpu_s(everyone), cpu_s(ingests)
        time.sleep(measured_s)
        sent, hub_s, ingests_s = crowd.sent - sent, cpu_s(everyone) - hub_s, cpu_s(ingests) - ingests_s
        streamed_s = sent * SAMPLES / RATE_HZ
        if streamed_s < 0.97 * count * measured_s:
            raise SystemExit(f"the sender could not keep up with {count} sources")
        hub_mb, ingest_mb = (memory_bytes(pids) / 1e6 / count for pids in (everyone, ingests))
        lost = crowd.count_lost()
        percents = 100 * hub_s / streamed_s, 100 * ingests_s / streamed_s
        return Cost(*percents, hub_mb, ingest_mb, crowd.sent, lost, crowd.datagrams_per_call)
