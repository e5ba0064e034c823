"""Filling the campaign's own small disk and shared memory."""

from __future__ import annotations

import errno
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from bench.faults.ledger import STEP_NS, Excuse
from bench.faults.rig import MOUNT_NAME, Rig
from pipeline.runtime.instance import SHARED_MEMORY_DIR

RETRY_S = 1.5
"""An ingest that has no room for new rings tries again each second, at the end of a round."""


@contextmanager
def filled(mount: Path) -> Iterator[None]:
    """It goes on taking whatever the hub frees, as a runaway program would."""
    names = {Path(each.mountpoint): each.device for each in psutil.disk_partitions(all=True)}
    if names.get(mount.resolve()) != MOUNT_NAME:
        raise ValueError(f"{mount} is not the campaign's own; start it through `python -m bench.faults`")
    ending, path = threading.Event(), mount / "hog"

    def take_all() -> None:
        try:
            while hog.write(bytes(2**16)):
                pass
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise

    def keep_taking() -> None:
        while not ending.wait(0.02):
            take_all()

    with path.open("wb", buffering=0) as hog:
        path.unlink()
        take_all()
        thread = threading.Thread(target=keep_taking)
        thread.start()
        try:
            yield
        finally:
            ending.set()
            thread.join()


def fill_shared_memory(rig: Rig, label: str, seconds: float) -> None:
    """Rings that exist lose nothing. A new CONFIG needs new ones, and is lost until there is room."""
    producer, starved_s = rig.producers[label], rig.starvation(f"ingest {label}")
    with filled(SHARED_MEMORY_DIR):
        time.sleep(seconds / 2)
        first = producer.reconfigure()
        time.sleep(seconds / 2)
    allowed_s = (producer.ledger.sent - first) * STEP_NS / 1e9 + RETRY_S
    rig.await_stream()
    fault, causes = "a new CONFIG in full shared memory", ("config", "outage")
    producer.ledger.excuses.append(
        Excuse(fault, causes, first, producer.ledger.sent, allowed_s + starved_s())
    )
