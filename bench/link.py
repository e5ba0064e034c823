"""A full 10 Gb/s link into a new hub with default settings: whole, and with bursts of loss."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

from bench.hub import running_hub, wait_for
from bench.result import Result
from bench.sender import compile_c, playing
from bench.streams import DATAGRAM_SAMPLES, INT16
from bench.usage import cpu_s, pids_of

RATE_HZ = 580e6
PERIOD_NS = int(DATAGRAM_SAMPLES * 1e9 / RATE_HZ)
AT_ONCE = 32, 32
STREAMED_S = 30.0
LEG_S = 0.25
LEG_DATAGRAMS = round(LEG_S * 1e9 / PERIOD_NS)
BURSTS_DATAGRAMS = 1, 30, 1000, 20_000
"""In turn, one after each leg."""


def run() -> Iterator[Result]:
    link = f"{RATE_HZ / 1e6:g} MS/s with `UDP_SEGMENT`"
    lost, sent, core_share = _stream(())
    detail = f"of {sent:,}; the ingest takes {core_share:.0%} of a core"
    yield Result(f"Datagrams lost of {link}", lost, detail, at_most=0)
    lost, sent, _ = _stream(BURSTS_DATAGRAMS)
    yield Result(
        f"Datagrams lost of {link}, beyond the network's own bursts", lost, f"of {sent:,}", at_most=0
    )


def _stream(bursts_datagrams: tuple[int, ...]) -> tuple[int, int, float]:
    """Returns how many of those that left were lost, how many left, and the ingest's share of a core."""
    tape, legs = replace(INT16, datagram_period_ns=PERIOD_NS).tape(), round(STREAMED_S / LEG_S)
    with (
        tempfile.TemporaryDirectory() as directory,
        running_hub() as hub,
        playing(compile_c("sender", Path(directory)), tape) as sender,
    ):
        hub.add_source(f"127.0.0.1:{sender.port}")
        wait_for(lambda: hub.sources()[0].state == "connected")
        pids = pids_of(hub, "ingest")
        skips = [0, *islice(cycle(bursts_datagrams or (0,)), legs - 1)]
        start_s, start_cpu_s = time.monotonic(), cpu_s(pids)
        for datagrams in skips:
            sender.skip(datagrams, PERIOD_NS)
            sender.order(LEG_DATAGRAMS, PERIOD_NS, AT_ONCE)
        for _ in range(2 * legs):
            sender.wait()
        elapsed_s, used_s = time.monotonic() - start_s, cpu_s(pids) - start_cpu_s
        if elapsed_s > 1.02 * sender.sent * PERIOD_NS / 1e9:
            raise SystemExit(f"the sender took {elapsed_s:.1f} s for {STREAMED_S:g}")
        sender.leave()
        (source,) = wait_for(lambda: [each for each in hub.sources() if each.state == "disconnected"])
        if source.total_received + source.total_lost != sender.sent:
            raise SystemExit(
                f"{source.total_received} came and {source.total_lost} are counted lost, of {sender.sent}"
            )
        return legs * LEG_DATAGRAMS - source.total_received, legs * LEG_DATAGRAMS, used_s / elapsed_s
