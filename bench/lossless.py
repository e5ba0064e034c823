"""The highest rate that an ingest holds without loss, against a C loop that keeps nothing."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from bench.receivers import BUFFER_BYTES, Field, Receiver, bench_hub
from bench.result import Result, figure
from bench.streams import DATAGRAM_SAMPLES, INT16

HELD_S = 30.0
SMALL_BUFFER_BYTES = 212_992
FIRST_RATE_HZ, LOWEST_RATE_HZ = 4e9, 1e6
FIRST_LEG_S, LONGEST_LEG_S = 0.05, 2.0
"""Drops are counted between legs, which double in length, so that a hopeless rate takes little time."""
STEPS = ((12.0, 0.9), (25.0, 0.75), (math.inf, 0.5))
"""The next rate as a share of the last, by the seconds that the search has taken."""
MOST_AT_ONCE = 16
FLOOD_DATAGRAMS = 1_500_000
"""Sent first and not judged, so that the ingest has got the memory for its highest rate."""
PEER_NAP_NS = 250_000
"""Short, for the highest rates. With a small buffer the peer does not nap at all."""


class Bracket(NamedTuple):
    held_hz: float
    lost_hz: float
    """The lowest rate that failed, or the one held if that was all that the sender could do."""


def run() -> Iterator[Result]:
    for buffer_bytes, target in ((BUFFER_BYTES, 0.8), (SMALL_BUFFER_BYTES, -math.inf)):
        granted_bytes = min(buffer_bytes, int(Path("/proc/sys/net/core/rmem_max").read_text()))
        with bench_hub(buffer_bytes) as hub:
            with Field(hub, buffer_bytes) as field:
                ours = _search(field.ingest(INT16))
            with Field(hub, buffer_bytes) as field:
                theirs = _search(
                    field.discard(NAP_NS=PEER_NAP_NS if granted_bytes > SMALL_BUFFER_BYTES else 0)
                )
        detail = f"{figure(ours.held_hz / 1e6)} against {figure(theirs.held_hz / 1e6)} MS/s"
        yield Result(
            f"Highest rate held for {HELD_S:g} s, buffer of {granted_bytes:,} bytes / C, discard",
            ours.held_hz / theirs.held_hz,
            detail + ", which is the sender's limit" * (theirs.held_hz == theirs.lost_hz),
            at_least=target,
            spread=(ours.held_hz / theirs.lost_hz, ours.lost_hz / theirs.held_hz),
        )


def _search(receiver: Receiver) -> Bracket:
    rate_hz, lost_hz = FIRST_RATE_HZ, 0.0
    with receiver.turn():
        receiver.sender.order(FLOOD_DATAGRAMS, DATAGRAM_SAMPLES * 1e9 / rate_hz, (1, MOST_AT_ONCE))
        receiver.sender.wait()
        start_s = time.monotonic()
        while rate_hz >= LOWEST_RATE_HZ:
            time.sleep(0.1)  # For the buffer to drain.
            sent_hz, is_held = _try(receiver, rate_hz)
            if is_held:
                break
            lost_hz = min(sent_hz, rate_hz)
            rate_hz = lost_hz * next(
                share for until_s, share in STEPS if time.monotonic() - start_s < until_s
            )
        else:
            raise SystemExit("a receiver loses datagrams at every rate; is the machine busy?")
    drops = _socket_drops(receiver.pid)
    if (lost := receiver.finish()) > drops:
        raise SystemExit(f"a receiver lost {lost} datagrams, and its socket dropped only {drops}")
    return Bracket(sent_hz, max(lost_hz, sent_hz))


def _try(receiver: Receiver, rate_hz: float) -> tuple[float, bool]:
    """Until the first loss. Returns the rate that the sender reached, and whether there was none."""
    drops, before, start_s = _socket_drops(receiver.pid), receiver.sender.sent, time.monotonic()
    leg_s, elapsed_s, is_held = FIRST_LEG_S, 0.0, True
    while is_held and elapsed_s < HELD_S:
        receiver.order(leg_s, DATAGRAM_SAMPLES * 1e9 / rate_hz, (1, MOST_AT_ONCE))
        receiver.sender.wait()
        elapsed_s, leg_s = time.monotonic() - start_s, min(2 * leg_s, LONGEST_LEG_S)
        is_held = _socket_drops(receiver.pid) == drops
    return (receiver.sender.sent - before) * DATAGRAM_SAMPLES / elapsed_s, is_held


def _socket_drops(pid: int) -> int:
    files = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            files.add(str(link.readlink()))
    rows = (line.split() for line in Path("/proc/net/udp").read_text().splitlines()[1:])
    return sum(int(drops) for *_, inode, _, _, drops in rows if f"socket:[{inode}]" in files)
