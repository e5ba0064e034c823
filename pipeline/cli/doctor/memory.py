"""Whether shared memory, and the limit of a container or a unit, can hold the budget."""

from __future__ import annotations

import math
import os
import shutil

import psutil

from pipeline.cli.doctor.finding import Finding, from_message
from pipeline.cli.doctor.patient import Patient
from pipeline.control import budget
from pipeline.control.cgroup import MemoryLimit, read_memory_limit
from pipeline.control.run import load_registry
from pipeline.control.run_directory import RunDirectory
from pipeline.errors import PipelineError
from pipeline.protocol.settings import MIB, HubSettings
from pipeline.runtime.instance import SHARED_MEMORY_DIR
from pipeline.text import mebibytes


def check_memory(patient: Patient) -> Finding:
    if not os.access(SHARED_MEMORY_DIR, os.W_OK | os.X_OK):
        return Finding(
            "fault", f"{SHARED_MEMORY_DIR} cannot be written", "mount a tmpfs there, with mode 1777"
        )
    status, asked_bytes = patient.status, patient.settings.memory_bytes
    usage = shutil.disk_usage(SHARED_MEMORY_DIR)
    room_bytes = usage.free + (status.memory.used_bytes if status else 0)
    if asked_bytes > (total_bytes := psutil.virtual_memory().total):
        # A tmpfs may be mounted larger than the machine's memory, and then nothing lowers the budget.
        return Finding(
            "fault" if budget.affordable_bytes(asked_bytes, room_bytes) > total_bytes else "warning",
            f"a budget of {mebibytes(asked_bytes)} is more than this machine's {mebibytes(total_bytes)}",
            "lower MemoryMB (--memory)",
        )
    return judge_room(asked_bytes, room_bytes, usage.total, _source_count(patient))


def judge_room(asked_bytes: int, room_bytes: int, size_bytes: int, sources: int) -> Finding:
    """`room_bytes` is what is free in a file system of `size_bytes`, and what the hub has there already."""
    room = f"{SHARED_MEMORY_DIR} has {mebibytes(room_bytes)} for a budget of {mebibytes(asked_bytes)}"
    budget_bytes = budget.affordable_bytes(asked_bytes, room_bytes)
    if budget_bytes == asked_bytes:
        return Finding("ok", room)
    needed_mib = math.ceil((asked_bytes * 100 / budget.USABLE_PERCENT + size_bytes - room_bytes) / MIB)
    remedy = (
        f"as root, run `mount -o remount,size={needed_mib}M {SHARED_MEMORY_DIR}` and put that size in"
        f" /etc/fstab (in Docker, --shm-size={needed_mib}m)"
    )
    if budget.source_capacity(budget_bytes) < max(sources, 1):
        return Finding("fault", f"{room}, too little for the sources' rings", remedy)
    summary = f"{room}, so the hub can take only {mebibytes(budget_bytes)} and rings may be shorter"
    return Finding("warning", summary, f"{remedy}, or lower MemoryMB (--memory)")


def check_memory_limit(patient: Patient) -> Finding:
    if patient.status is None:
        return judge_limit(patient.settings, read_memory_limit(), _source_count(patient))
    # The hub may run in a unit, under another limit than this shell's.
    try:
        limit = load_registry(RunDirectory(patient.instance)).memory_limit
    except PipelineError:
        return Finding("ok", "only the hub's user can read it; one that is too low is a warning of the hub's")
    return judge_limit(patient.settings, limit, _source_count(patient))


def judge_limit(settings: HubSettings, limit: MemoryLimit | None, sources: int) -> Finding:
    if limit is None:
        return Finding("ok", "no container or unit limits memory")
    try:
        budget.check_limit(settings, limit, sources)
    except PipelineError as error:
        return from_message("fault", error, budget.RAISE_LIMIT)
    if warning := budget.limit_warning(settings, limit, sources):
        return from_message("warning", warning, budget.RAISE_LIMIT)
    sizes = mebibytes(limit.limit_bytes), mebibytes(settings.memory_bytes)
    return Finding("ok", "a limit of {} holds the processes and a budget of {}".format(*sizes))


def _source_count(patient: Patient) -> int:
    return len(patient.other_sources) + (len(patient.status.sources) if patient.status else 0)
