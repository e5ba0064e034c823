"""The sources, as the running hub reports them or else as they answer a probe, and their socket buffers."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from pipeline.cli.doctor.finding import Finding
from pipeline.cli.doctor.hub import CheckedHub
from pipeline.control.hosts import check_host
from pipeline.control.status import SourceStatus
from pipeline.errors import PipelineError
from pipeline.ingest.kernels.constants import MESSAGE_CHARGE_BYTES, STALL_NS
from pipeline.ingest.socket_groups import granted_bytes, unicast_sockets
from pipeline.ingest.sources.table import connection_class
from pipeline.protocol.settings import HubSettings
from pipeline.protocol.source_settings import SourceSettings
from pipeline.runtime.cores import pinning_advice
from pipeline.text import mebibytes
from pipeline.wire.udps import ConfigError

MAX_PROBES = 64
"""At a time. Each has a few sockets."""


def check_sources(hub: CheckedHub) -> Iterator[tuple[str, Finding]]:
    """Each finding comes with its source's label."""
    for source in hub.status.sources if hub.status else ():
        yield from ((source.label, finding) for finding in judge_report(source))
    others = hub.other_sources
    with ThreadPoolExecutor(MAX_PROBES) as threads:
        findings = threads.map(partial(probe, limits=hub.settings), others)
        for other, finding in zip(others, findings, strict=True):
            yield other.label, finding
            advice = pinning_advice(other.cores)
            if advice:
                yield other.label, Finding("warning", *advice)


def probe(source: SourceSettings, limits: HubSettings) -> Finding:
    """Try a source that no hub here receives, with an ingest's own sockets but no kernels."""
    connection = connection_class(source)
    try:
        check_host(source.host)
        if connection.is_received_here(source):
            return Finding(
                "warning",
                f"a program on this machine receives {source.addr} already, so it was left alone",
                "if that is a hub, name its --run-dir; if not, stop it before the hub starts",
            )
        return Finding(*connection.probe(source, limits))
    except ConfigError as error:
        return Finding(
            "fault", str(error), "change the producer's signals, or raise the limit if one is named"
        )
    except (PipelineError, OSError) as error:
        return Finding("fault", str(error), "check the address and the network")


def judge_report(source: SourceStatus) -> Iterator[Finding]:
    if source.state != "connected":
        summary = f"{source.addr} is {source.state}"
        yield Finding(
            "fault", summary, "check that the producer runs, its address and port, and the firewall"
        )
    else:
        rates = f"{source.signal_count} signals and {source.samples_per_s:,.0f} samples/s"
        yield Finding("ok", f"{source.addr} is connected, with {rates}")
    drops = source.counters.get("kernel_drops")
    if drops:
        summary = f"this machine has dropped {drops:,} datagrams, because its sockets were full"
        yield Finding("warning", summary, "free a core for it, or give it Cores of its own")
    elif source.total_lost:
        summary = f"{source.total_lost:,} updates were lost, and not in this machine's socket"
        yield Finding(
            "warning", summary, "check the network and the producer; `streamhub status` has the counters"
        )
    for note in source.notes:
        yield Finding(
            "warning", note, "compare it with what `streamhub dump` prints, and docs/reference/protocols.md"
        )


FAST_BYTES_PER_S = 50e6 / 680 * (1400 + MESSAGE_CHARGE_BYTES)
"""50 MS/s of int16, as Linux counts it."""


def check_buffers(wanted_bytes: int) -> Finding:
    """A multicast source that needs more says so itself, since that depends on its rate."""
    return judge_buffers(granted_bytes(wanted_bytes), wanted_bytes)


def judge_buffers(buffer_bytes: int, wanted_bytes: int) -> Finding:
    """`buffer_bytes` is one socket's, as Linux counts it."""
    sockets = unicast_sockets(wanted_bytes, buffer_bytes)
    lasts_ms = sockets * buffer_bytes / FAST_BYTES_PER_S * 1e3
    summary = (
        f"a source gets {mebibytes(sockets * buffer_bytes // 2)} in {sockets} socket{'s' * (sockets > 1)},"
        f" which lasts {lasts_ms:,.0f} ms at 50 MS/s of int16"
    )
    if lasts_ms >= STALL_NS / 1e6:
        return Finding("ok", summary)
    if buffer_bytes >= 2 * wanted_bytes:
        return Finding("warning", summary, "raise SocketBufferKB, or leave it out")
    return Finding(
        "fault",
        summary,
        f"as root, put `net.core.rmem_max = {wanted_bytes}` in /etc/sysctl.d/60-streamhub.conf"
        " and run `sysctl --system`, before the hub starts",
    )
