"""Whether a source's socket gets the buffer that it asks for."""

from __future__ import annotations

import socket

from pipeline.doctor.finding import Finding
from pipeline.ingest.sockets import AMPLE_BUFFER_BYTES
from pipeline.text import mebibytes

FAST_BYTES_PER_S = 100e6
"""50 MS/s of int16."""


def check_buffers(wanted_bytes: int) -> Finding:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, wanted_bytes)
        return judge_buffer(trial.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2, wanted_bytes)


def judge_buffer(granted_bytes: int, wanted_bytes: int) -> Finding:
    lasts = f"which lasts {granted_bytes / FAST_BYTES_PER_S * 1e3:,.0f} ms at 50 MS/s of int16"
    if granted_bytes >= wanted_bytes:
        return Finding("ok", f"a source gets {mebibytes(granted_bytes)}, {lasts}")
    return Finding(
        "warning" if granted_bytes >= AMPLE_BUFFER_BYTES else "fault",
        f"a source asks for {mebibytes(wanted_bytes)} and gets {mebibytes(granted_bytes)}, {lasts}",
        f"as root, put `net.core.rmem_max = {wanted_bytes}` in /etc/sysctl.d/60-streamhub.conf"
        " and run `sysctl --system`, before the hub starts",
    )
