"""Whether a source's sockets can hold its stream while its ingest has no CPU."""

from __future__ import annotations

from pipeline.cli.doctor.finding import Finding
from pipeline.ingest.kernels.constants import MESSAGE_CHARGE_BYTES, STALL_NS
from pipeline.ingest.socket_groups import granted_bytes, unicast_sockets
from pipeline.text import mebibytes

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
