"""The highest rate that an ingest holds without loss, against a C loop that keeps nothing."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median

from bench.receivers import BUFFER_BYTES, Field, Receiver, bench_hub
from bench.result import Result, figure
from bench.streams import DATAGRAM_SAMPLES, INT16

HELD_S = 30.0
ROUNDS = 5
SMALL_BUFFER_BYTES = 212_992
FIRST_RATE_HZ, LOWEST_RATE_HZ = 4e9, 1e6
FIRST_LEG_S, LONGEST_LEG_S = 0.05, 2.0
"""Drops are counted between legs, which double in length, so that a hopeless rate takes little time."""
STEPS = ((12.0, 0.9), (25.0, 0.75), (math.inf, 0.5))
"""The next rate as a share of the last, by the seconds that the search has taken."""
HEADROOM = 1.25
"""A later round starts at so many times the best rate so far."""
MAX_AT_ONCE = 16
FLOOD_DATAGRAMS = 1_500_000
"""Sent first and not judged, so that the ingest has got the memory for its highest rate."""
PEER_NAP_NS = 250_000
"""Short, for the highest rates. With a small buffer the peer does not nap at all."""


def run() -> Iterator[Result]:
    for buffer_bytes, target in ((BUFFER_BYTES, 1.0), (SMALL_BUFFER_BYTES, 5.0)):
        granted_bytes = min(buffer_bytes, int(Path("/proc/sys/net/core/rmem_max").read_text()))
        with bench_hub(buffer_bytes) as hub, Field(hub, buffer_bytes) as field:
            ours = field.ingest(INT16)
            peer = field.discard(NAP_NS=PEER_NAP_NS if granted_bytes > SMALL_BUFFER_BYTES else 0)
            ours_hz, theirs_hz = list[float](), list[float]()
            with ours.turn():
                ours.sender.order(FLOOD_DATAGRAMS, DATAGRAM_SAMPLES * 1e9 / FIRST_RATE_HZ, (1, MAX_AT_ONCE))
                ours.sender.wait()
            for _ in range(ROUNDS):
                for receiver, held_hz in ((ours, ours_hz), (peer, theirs_hz)):
                    held_hz.append(_search(receiver, HEADROOM * max(held_hz, default=FIRST_RATE_HZ)))
            for receiver in (ours, peer):
                _check_losses(receiver)
        yield Result.of_rounds(
            f"Highest rate held for {HELD_S:g} s, buffer of {granted_bytes:,} bytes / C, discard",
            (our_hz / their_hz for our_hz, their_hz in zip(ours_hz, theirs_hz, strict=True)),
            f"{figure(median(ours_hz) / 1e6)} against {figure(median(theirs_hz) / 1e6)} MS/s",
            at_least=target,
        )


def _search(receiver: Receiver, rate_hz: float) -> float:
    start_s = time.monotonic()
    with receiver.turn():
        while rate_hz >= LOWEST_RATE_HZ:
            time.sleep(0.2)  # For the buffers to drain.
            sent_hz, is_held = _try(receiver, rate_hz)
            if is_held:
                return sent_hz
            share = next(share for until_s, share in STEPS if time.monotonic() - start_s < until_s)
            rate_hz = share * min(sent_hz, rate_hz)
    raise SystemExit("a receiver loses datagrams at every rate; is the machine busy?")


def _check_losses(receiver: Receiver) -> None:
    """The search goes by Linux's count of drops, in which the datagrams of one call may count as one."""
    drops = _socket_drops(receiver.pid)
    if (lost := receiver.finish()) > drops * MAX_AT_ONCE:
        raise SystemExit(f"a receiver lost {lost} datagrams, and its sockets dropped only {drops}")


def _try(receiver: Receiver, rate_hz: float) -> tuple[float, bool]:
    """Until the first loss. Returns the rate that the sender reached, and whether there was none."""
    drops, before, start_s = _socket_drops(receiver.pid), receiver.sender.sent, time.monotonic()
    leg_s, elapsed_s, is_held = FIRST_LEG_S, 0.0, True
    while is_held and elapsed_s < HELD_S:
        receiver.order(leg_s, DATAGRAM_SAMPLES * 1e9 / rate_hz, (1, MAX_AT_ONCE))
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
