"""What producers, networks and clients do. Each fault enters its allowance in the ledger, if it has one."""

from __future__ import annotations

import json
import socket
import time
from contextlib import ExitStack, closing

from websockets.sync.client import connect

import pipeline
from bench.faults.ledger import STEP_NS, UPDATE_NS, UPDATE_SAMPLES, Excuse
from bench.faults.producer import SIGNAL, Producer
from bench.faults.rig import Rig, wait_for
from pipeline.ingest.kernels.judge import REANCHOR_NS

ASKING_S = 0.8
"""An ingest that has reason to CONNECT does so within its period of 0.5 s, and one round."""
SILENCE_S = 2.0
"""The default `Silence`, which is all that tells an ingest that its producer has forgotten it."""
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
    """A new process sends nothing before the hub's next CONNECT."""
    ledger = rig.producers[label].ledger
    # The new clock is ahead of the old when the hub first sees it, and must be far enough out to be doubted.
    wait_for(
        "a run's start to pass", lambda: (ledger.sent - ledger.epochs[-1]) * STEP_NS > 1.25 * REANCHOR_NS
    )
    starved_s = rig.starvation(f"ingest {label}")
    first = rig.producers[label].restart(away_s=away_s)
    end, allowed_s = _connection_after(rig, label, first), max(away_s, SILENCE_S) + ASKING_S
    excuse = Excuse("a relaunched producer", ("restart",), first, end, allowed_s + starved_s())
    ledger.excuses.append(excuse)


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
    with closing(Producer("visitor", 0, rig.hub.state.wall_offset_ns)) as visitor:
        source_id = rig.hub.add_source(visitor.addr, "visitor")
        wait_for(
            "a capture of the visitor",
            lambda: (capture := rig.hub.trigger().status().last_capture) and source_id in capture.source_ids,
        )
        rig.hub.remove_source(source_id)
    wait_for("the visitor's segment to go", lambda: len(rig.hub.instance.segments()) == len(rig.producers))


def _connection_after(rig: Rig, label: str, first: int) -> int:
    connections = rig.producers[label].connections
    return wait_for("a CONNECT", lambda: [each for each in connections if each >= first])[0]
