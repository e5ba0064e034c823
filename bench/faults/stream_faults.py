"""What producers, networks and clients do. Each fault enters its allowance in the ledger, if it has one."""

from __future__ import annotations

import json
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from websockets.sync.client import connect

import pipeline
from bench.faults.ledger import STEP_NS, UPDATE_NS, UPDATE_SAMPLES, Excuse
from bench.faults.producer import SIGNAL, Producer
from bench.faults.reading import read_archive
from bench.faults.rig import Rig, wait_for

ASKING_S = 0.8
"""An ingest that has reason to CONNECT does so within its period of 0.5 s, and one round."""
SILENCE_S = 2.0
"""The default `Silence`, which is all that tells an ingest that its producer has forgotten it."""
CALLING_S = 0.05
"""From a producer's port opening to the hub's CONNECT."""
IDLE_UPDATES = 10
"""Between two shots."""
STALLED_UPDATES, BACKLOG_PACE = 150, 4
"""A stall of 3 s, which takes 1 s to make up."""
STALLING_ZOOMS = 8
"""Their replies are several times what a socket's buffers hold."""


def drop(rig: Rig, label: str, updates: int) -> None:
    """It costs those updates, and no other."""
    first = rig.producers[label].drop(updates)
    end = first + updates * UPDATE_SAMPLES
    ledger = rig.producers[label].ledger
    ledger.excuses.append(Excuse("dropped datagrams", ("loss",), first, end, updates * UPDATE_NS / 1e9))
    wait_for("the drops to end", lambda: ledger.sent > end)


def repeat(rig: Rig, label: str) -> None:
    """It costs nothing, and goes on beneath the faults that follow, until the next audit."""
    rig.producers[label].repeats = True


def reorder(rig: Rig, label: str) -> None:
    """As `repeat`."""
    rig.producers[label].reorders = True


def restart(rig: Rig, label: str) -> None:
    """It leaves a mark, and costs nothing."""
    at = rig.producers[label].restart()
    rig.producers[label].ledger.excuses.append(Excuse("a restart", ("restart",), at, at, 0))


def reconfigure(rig: Rig, label: str) -> None:
    """It leaves a mark, and costs nothing."""
    at = rig.producers[label].reconfigure()
    rig.producers[label].ledger.excuses.append(Excuse("a new CONFIG", ("config",), at, at, 0))


def relaunch(rig: Rig, label: str, away_s: float) -> None:
    """A new process sends nothing before the hub's CONNECT, and its counter shows how much that was."""
    producer, starved_s = rig.producers[label], rig.starvation(f"ingest {label}")
    away_updates = round(away_s * 1e9 / UPDATE_NS)
    first = producer.relaunch(away_updates)
    end = _connection_after(rig, label, first)
    # The producer looks for a CONNECT only before each update.
    allowed_s = (away_updates + 1) * UPDATE_NS / 1e9 + CALLING_S + starved_s()
    lost = (end - first) // UPDATE_SAMPLES - away_updates
    producer.ledger.excuses.append(Excuse("a relaunched producer", ("restart",), first, end, allowed_s, lost))


def forget_client(rig: Rig, label: str, deaf_s: float) -> None:
    """A restart that never closes its port, as when a firewall hides that."""
    starved_s = rig.starvation(f"ingest {label}")
    first = rig.producers[label].restart(deaf_s=deaf_s)
    end, allowed_s = _connection_after(rig, label, first), max(deaf_s, SILENCE_S) + ASKING_S
    excuse = Excuse("a producer that forgot the hub", ("restart",), first, end, allowed_s + starved_s())
    rig.producers[label].ledger.excuses.append(excuse)


def short_shots(rig: Rig, label: str) -> None:
    """Each has the counters and times of the one before, and all are kept."""
    _shoot(rig, label, "short shots", [(0, 1), (0, 2), (0, 1), (0, 2), (0, 5)])


def restart_unseen(rig: Rig, label: str) -> None:
    """Soon after a start, the next loses so many updates that its counter seems to go on."""
    _shoot(rig, label, "a restart whose start is lost", [(0, 25), (30, 25)])


def stall_producer(rig: Rig, label: str) -> None:
    """Its backlog lies where its own clock says, with no gap."""
    ledger, first = rig.producers[label].ledger, rig.newest(label)
    end = rig.producers[label].stall(STALLED_UPDATES, BACKLOG_PACE) + 1.5 * STALLED_UPDATES * UPDATE_SAMPLES
    wait_for("the backlog", lambda: rig.newest(label) > end)
    ledger.stalls.append(range(first, ledger.sent))


def overlap_runs(rig: Rig) -> None:
    """A third source runs 5 s ahead, and restarts in real time. Neither run may hide the other."""
    with _visiting(rig) as (visitor, _):
        wait_for("the visitor's samples", lambda: rig.newest("visitor"))
        first = rig.newest("visitor")
        end = visitor.run_ahead(250) + 50 * UPDATE_SAMPLES

        def has_both(values: NDArray[Any]) -> bool:
            return np.array_equal(values[(first <= values) & (values < end)], np.arange(first, end))

        wait_for("both runs in the rings", lambda: has_both(rig.hub.read(f"visitor:{SIGNAL}").values))
        history = rig.data_dir / "history"
        wait_for("both runs on disk", lambda: has_both(read_archive(history, visitor.ledger, 0).values))


def lose_config(rig: Rig, label: str) -> None:
    """DATA cannot be read until the hub has asked for the CONFIG."""
    starved_s = rig.starvation(f"ingest {label}")
    first = rig.producers[label].reconfigure(is_announced=False)
    end = _connection_after(rig, label, first)
    excuse = Excuse("a lost CONFIG", ("config",), first, end, ASKING_S + starved_s())
    rig.producers[label].ledger.excuses.append(excuse)


def stall_clients(rig: Rig, until_audit: ExitStack) -> None:
    """A remote client and a script stop reading. It costs nothing, and another client is still served."""
    narrow = until_audit.enter_context(socket.socket())
    narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    narrow.connect(("127.0.0.1", rig.port))
    options = {"max_queue": 1, "max_size": None, "ping_interval": None, "close_timeout": 0}
    stalled = until_audit.enter_context(connect(rig.url, sock=narrow, **options))
    for _ in range(STALLING_ZOOMS):
        stalled.send(json.dumps({"type": "zoom", "t0": time.time() - 10, "t1": time.time(), "n": 50_000}))
    next(until_audit.enter_context(closing(rig.hub.blocks(f"a:{SIGNAL}"))))
    goal = rig.producers["a"].ledger.sent + 50 * UPDATE_SAMPLES
    with pipeline.connect(rig.url) as other:
        wait_for("another client's samples", lambda: other.latest(f"a:{SIGNAL}", 0.01).values[-1] > goal)


def churn_source(rig: Rig) -> None:
    """A third source comes, is captured and recorded, and goes. It costs the others nothing."""
    with _visiting(rig) as (_, source_id):
        wait_for(
            "a capture of the visitor",
            lambda: (capture := rig.hub.trigger().status().last_capture) and source_id in capture.source_ids,
        )


@contextmanager
def _visiting(rig: Rig) -> Iterator[tuple[Producer, str]]:
    with closing(Producer("visitor", 0, rig.hub.state.wall_offset_ns)) as visitor:
        source_id = rig.hub.add_source(visitor.addr, "visitor")
        yield visitor, source_id
        rig.hub.remove_source(source_id)
    records = rig.hub.instance.segment_records
    wait_for("the visitor's segment to go", lambda: len(records()) == len(rig.producers))


def _shoot(rig: Rig, label: str, fault: str, runs: list[tuple[int, int]]) -> None:
    """It costs the silences, and what the network loses."""
    ledger, end = rig.producers[label].ledger, 0
    for first, (lost, _) in zip(rig.producers[label].shoot(IDLE_UPDATES, runs), runs, strict=True):
        end = first + (IDLE_UPDATES + lost) * UPDATE_SAMPLES
        ledger.excuses.append(Excuse(fault, ("restart",), first, end, (end - first) * STEP_NS / 1e9, lost))
    wait_for("the last shot", lambda: rig.newest(label) > end + runs[-1][1] * UPDATE_SAMPLES)


def _connection_after(rig: Rig, label: str, first: int) -> int:
    connections = rig.producers[label].connections
    return wait_for("a CONNECT", lambda: [each for each in connections if each >= first])[0]
