"""The CPU and the memory that a running hub's processes use."""

from __future__ import annotations

import time
from collections.abc import Iterable

import psutil

from pipeline.client.local import LocalHub
from pipeline.control.status import read_status


def pids_of(hub: LocalHub, role: str) -> list[int]:
    return [each.pid for each in read_status(hub.instance).processes if each.role == role and each.pid]


def all_pids(hub: LocalHub) -> list[int]:
    """`streamhub up`, supervisord and its programs."""
    supervisord = psutil.Process(read_status(hub.instance).supervisord_pid)
    return [supervisord.ppid(), supervisord.pid, *(child.pid for child in supervisord.children())]


def cpu_s(pids: Iterable[int]) -> float:
    """Of all their threads, by the clocks that clock_getcpuclockid(3) gives."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def memory_bytes(pids: Iterable[int]) -> int:
    """Rings included. A page that several processes share is divided among them."""
    return sum(psutil.Process(pid).memory_full_info().pss for pid in pids)
