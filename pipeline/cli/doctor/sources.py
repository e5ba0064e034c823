"""Each source: as the running hub reports it, or else as it answers a probe."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from pipeline.cli.doctor.finding import Finding, from_message
from pipeline.cli.doctor.hub import CheckedHub
from pipeline.cli.doctor.probe import probe
from pipeline.control.status import SourceStatus
from pipeline.runtime.cores import unavailable_note

MAX_PROBES = 64
"""At a time. Each has a few sockets."""


def check_sources(hub: CheckedHub) -> Iterator[tuple[str, Finding]]:
    """Each finding comes with its source's label."""
    for source in hub.status.sources if hub.status else ():
        yield from ((source.label, finding) for finding in judge_report(source))
    others = hub.other_sources
    with ThreadPoolExecutor(MAX_PROBES) as threads:
        for other, finding in zip(
            others, threads.map(partial(probe, limits=hub.settings), others), strict=True
        ):
            yield other.label, finding
            if note := unavailable_note(other.cores):
                yield other.label, from_message("warning", note, "change Cores")


def judge_report(source: SourceStatus) -> Iterator[Finding]:
    if source.state != "connected":
        summary = f"{source.addr} is {source.state}"
        yield Finding(
            "fault", summary, "check that the producer runs, its address and port, and the firewall"
        )
    else:
        rates = f"{source.signal_count} signals and {source.samples_per_s:,.0f} samples/s"
        yield Finding("ok", f"{source.addr} is connected, with {rates}")
    if drops := source.counters.get("kernel_drops"):
        summary = f"this machine has dropped {drops:,} datagrams, because its sockets were full"
        yield Finding("warning", summary, "free a core for it, or give it Cores of its own")
    elif source.total_lost:
        summary = f"{source.total_lost:,} updates were lost, and not in this machine's socket"
        yield Finding(
            "warning", summary, "check the network and the producer; `streamhub status` has the counters"
        )
    for note in source.notes:
        yield from_message(
            "warning", note, "compare it with what `streamhub dump` prints, and docs/protocols.md"
        )
