"""Every check, in the order in which they are shown."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

from pipeline.cli.doctor.buffers import check_buffers
from pipeline.cli.doctor.disk import check_disk
from pipeline.cli.doctor.finding import Finding
from pipeline.cli.doctor.kernels import check_kernels
from pipeline.cli.doctor.memory import check_memory, check_memory_limit
from pipeline.cli.doctor.opengl import check_opengl
from pipeline.cli.doctor.patient import Patient
from pipeline.cli.doctor.sources import check_sources

TITLES = {
    "hub": "Hub",
    "socket_buffers": "Socket buffers",
    "shared_memory": "Shared memory",
    "memory_limit": "Memory limit",
    "disk": "Disk",
    "kernel_cache": "Kernel cache",
    "opengl": "OpenGL",
    "source": "Source",
}


class Result(NamedTuple):
    check: str
    """A key of TITLES."""
    finding: Finding
    source: str | None = None
    """A label."""


def examine(patient: Patient) -> Iterator[Result]:
    settings = patient.settings
    yield from (Result("hub", finding) for finding in patient.findings)
    yield Result("socket_buffers", check_buffers(settings.socket_buffer_bytes))
    yield Result("shared_memory", check_memory(patient))
    yield Result("memory_limit", check_memory_limit(patient))
    yield from (
        Result("disk", finding) for finding in check_disk(settings, is_ours=patient.uid == os.geteuid())
    )
    yield Result("kernel_cache", check_kernels())
    yield Result("opengl", check_opengl())
    sources = [Result("source", finding, label) for label, finding in check_sources(patient)]
    remedy = "name a hub's --run-dir, or give --config FILE or --source HOST:PORT"
    yield from sources or [Result("source", Finding("warning", "there is none to check", remedy))]
