"""Killing and freezing. Each fault returns once the hub is over it, having entered its allowance."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

import psutil

from bench.faults.ledger import STEP_NS, Excuse
from bench.faults.reading import await_history
from bench.faults.rig import SOCKET_BUFFER_BYTES, WINDOW_S, Rig, is_alive, wait_for

RESTART_S = 1.5
"""To be forked, to ask control for the source, and to connect."""
HANDOVER_S = 1.0
"""From an orphaned ingest to a successor that is ready: one round of the old, and the new one's CONNECT."""
DRAINING_S = 0.2
"""For a thawed ingest to make room in its socket."""
LAPPING_S = 1.25 * WINDOW_S + 10
"""Rings keep a quarter more than the window, a second, and up to two chunks."""


@contextmanager
def frozen(process: psutil.Process) -> Iterator[None]:
    process.suspend()
    try:
        wait_for("a freeze", lambda: process.status() == psutil.STATUS_STOPPED)
        yield
    finally:
        process.resume()


@contextmanager
def frozen_ingest(rig: Rig, label: str) -> Iterator[None]:
    with frozen(rig.process(f"ingest {label}")):
        yield
    rig.await_stream()


@contextmanager
def recorder_away(rig: Rig, fault: str) -> Iterator[None]:
    """It may lose only what left the rings meanwhile: nothing, unless it is away for over the window."""
    firsts = await_history(rig, lag_s=2.0)
    starved_s = rig.starvation("recorder")
    yield
    ends = {label: producer.ledger.sent for label, producer in rig.producers.items()}
    await_history(rig)
    for label, first in firsts.items():
        ledger = rig.producers[label].ledger
        gone = ledger.sent - round(WINDOW_S * 1e9 / STEP_NS)
        allowed_s = (ends[label] - first) * STEP_NS / 1e9 + RESTART_S + starved_s() - WINDOW_S
        if gone > first:
            ledger.excuses.append(Excuse(fault, ("overrun",), first, gone, max(allowed_s, 0)))


def freeze(rig: Rig, name: str, seconds: float) -> None:
    """It costs nothing: the rings hold a reader's samples."""
    with frozen(rig.process(name)):
        time.sleep(seconds)


def freeze_ingest(rig: Rig, label: str, seconds: float) -> None:
    """It costs the rings nothing: the socket holds the datagrams."""
    with frozen_ingest(rig, label):
        time.sleep(seconds)


def kill_reader(rig: Rig, name: str) -> None:
    """Control, the trigger process or the gateway. It costs nothing."""
    _kill(rig, name)
    await_health(rig)


def kill_recorder(rig: Rig) -> None:
    with recorder_away(rig, "a killed recorder"):
        _kill(rig, "recorder")


def lap_recorder(rig: Rig, label: str) -> None:
    """The producer restarts and changes its signals meanwhile, so that whole runs of samples go unseen."""
    producer = rig.producers[label]
    with recorder_away(rig, "a lapped recorder"), frozen(rig.process("recorder")):
        for cause, change in (("restart", producer.restart), ("config", producer.reconfigure)):
            time.sleep(1)
            producer.ledger.excuses.append(Excuse(f"a {cause}", (cause,), at := change(), at, 0))
        time.sleep(LAPPING_S - 2)


def kill_ingest(rig: Rig, label: str) -> None:
    """It may cost what no reader had seen yet, up to what was sent before its successor's CONNECT."""
    with _outage(rig, label, "a killed ingest", RESTART_S, "supervisord", "control"):
        _kill(rig, f"ingest {label}")


def kill_supervisord(rig: Rig) -> None:
    """The ingests run on until their successors are ready. The others are restarted."""
    fault, old = "a killed supervisord", rig.inhabitants()
    with (
        recorder_away(rig, fault),
        _outage(rig, "a", fault, HANDOVER_S),
        _outage(rig, "b", fault, HANDOVER_S),
    ):
        rig.process("supervisord").kill()
        wait_for("the orphans to end", lambda: not any(map(is_alive, old)))
    await_health(rig)


def overflow_socket(rig: Rig, label: str, seconds: float) -> None:
    """A frozen ingest whose buffer is full loses what is sent until it thaws, and nothing earlier."""
    producer, starved_s = rig.producers[label], rig.starvation(f"ingest {label}")
    with frozen_ingest(rig, label):
        first = producer.flood(3 * SOCKET_BUFFER_BYTES)
        time.sleep(seconds)
        allowed_s = (producer.ledger.sent - first) * STEP_NS / 1e9 + DRAINING_S
    excuse = Excuse("a full socket", ("loss",), first, producer.ledger.sent, allowed_s + starved_s())
    producer.ledger.excuses.append(excuse)


def await_health(rig: Rig) -> None:
    wait_for("control", lambda: rig.hub.refresh() is None)
    wait_for("the trigger", rig.hub.triggers)
    wait_for("the recorder", rig.hub.recorder().status)
    opener = build_opener(ProxyHandler({}))
    wait_for("/healthz", lambda: opener.open(f"http://127.0.0.1:{rig.port}/healthz", timeout=5).read())


def _kill(rig: Rig, name: str) -> None:
    victim = rig.process(name)
    victim.kill()
    wait_for(f"a new {name}", lambda: rig.process(name) != victim)


@contextmanager
def _outage(rig: Rig, label: str, fault: str, allowed_s: float, *awaited: str) -> Iterator[None]:
    producer, starved_s = rig.producers[label], rig.starvation(f"ingest {label}", *awaited)
    first, known = rig.newest(label), len(producer.newcomers)
    yield
    end = wait_for("a CONNECT", lambda: producer.newcomers[known:])[0]
    producer.ledger.excuses.append(Excuse(fault, ("outage",), first, end, allowed_s + starved_s()))
    rig.await_stream()
