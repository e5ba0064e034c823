"""Loss on a server with Linux's stock socket buffers, whose ingest is frozen or has busy neighbours."""

from __future__ import annotations

import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from bench.browser import Page
from bench.hub import free_port, running_hub, wait_for
from bench.result import Result
from bench.sender import Sender, compile_c, playing
from bench.streams import DATAGRAM_SAMPLES, INT16, RATE_HZ, STOCK_SIGNALS, Shape, stock_tape
from bench.stress import busy_neighbours, freezing
from bench.usage import pids_of
from pipeline.client.local import LocalHub

STOCK_BUFFER_BYTES = 208 * 1024
STREAMED_S = 60.0
SENDER_NICENESS = -3
HISTORY_BYTES = 2 * 2**30
GROUP, GROUP_PORT = "239.1.2.3", 5000
FRAGMENTED = Shape("i2", 10 * DATAGRAM_SAMPLES, stamps=1)
STREAMS = {"whole": "UDPS", "fragmented": "UDPS in 10 fragments", "stock": "a stock UDPSender"}
MULTICAST_CASES = {"frozen": ((30e6, 0), (RATE_HZ, math.inf)), "busy": ((10e6, 0),)}
"""Each rate, and how many updates it may lose.

On loopback it is the sender that pays for each socket of the group, so a busy machine holds it to a low rate.
"""
STRESSES = {
    "frozen": "frozen for 100 ms in each second",
    "busy": "beside 4 busy processes, a history and a page",
}
_OWN_NETWORK = (
    *("unshare", "--map-root-user", "--net", "sh", "-c"),
    'PATH="$PATH:/usr/sbin:/sbin" && ip link set lo up multicast on'
    ' && ip route add 224.0.0.0/4 dev lo && exec "$@"',
    "sh",
)


def run() -> Iterator[Result]:
    for stress, how in STRESSES.items():
        cases = [(stream, what, RATE_HZ, 0.0) for stream, what in STREAMS.items()]
        cases += [("multicast", "multicast UDPS", *case) for case in MULTICAST_CASES[stress]]
        for stream, what, rate_hz, most in cases:
            command = [sys.executable, "-m", __name__, stream, stress, str(rate_hz)]
            prefix = _OWN_NETWORK if stream == "multicast" else ()
            lost, sent = map(int, subprocess.check_output([*prefix, *command]).split())
            title = f"Updates lost of {what} at {rate_hz / 1e6:g} MS/s, {how}"
            yield Result(title, lost, f"of {sent:,}", at_most=most)


def count_lost(stream: str, stress: str, rate_hz: float, duration_s: float = STREAMED_S) -> tuple[int, int]:
    """From the first update to a new hub. Returns how many were lost, and how many sent."""
    history = {"history_bytes": HISTORY_BYTES} if stress == "busy" else {}
    with ExitStack() as stack:
        program = compile_c("sender", Path(stack.enter_context(tempfile.TemporaryDirectory())))
        hub = stack.enter_context(running_hub(socket_buffer_bytes=STOCK_BUFFER_BYTES, **history))
        period_ns = DATAGRAM_SAMPLES * 1e9 / rate_hz
        sender = _add_source(hub, stream, period_ns, program, stack)
        # It stands for another machine. With only an even share of this one, it may not reach the rate.
        with suppress(OSError):
            Path(f"/proc/{sender.pid}/autogroup").write_text(str(SENDER_NICENESS))
        (pid,) = wait_for(lambda: pids_of(hub, "ingest"))
        fragments = FRAGMENTED.fragments if stream == "fragmented" else 1
        updates = round(duration_s * 1e9 / period_ns / fragments)
        with ExitStack() as stressing:
            page = stressing.enter_context(Page(hub.state.settings.port)) if stress == "busy" else None
            stressing.enter_context(busy_neighbours() if page else freezing(pid))
            start_s = time.monotonic()
            sender.order(updates * fragments, period_ns)
            sender.wait()
            if (elapsed_s := time.monotonic() - start_s) > 1.02 * duration_s:
                raise SystemExit(f"the sender took {elapsed_s:.1f} s for {duration_s:g}")
            if page and not page.drawn_until_ns():
                raise SystemExit("the page drew nothing")
        sender.leave()
        (source,) = wait_for(lambda: [each for each in hub.sources() if each.state == "disconnected"])
        return updates - source.total_received, updates


def _add_source(hub: LocalHub, stream: str, period_ns: float, program: Path, stack: ExitStack) -> Sender:
    """It is ready for the first update."""
    if stream == "stock":
        port = free_port()
        hub.add_source(f"127.0.0.1:{port}", marte_signals=STOCK_SIGNALS, time_unit="ns")
        return stack.enter_context(playing(program, stock_tape(), ("127.0.0.1", port)))
    if stream == "multicast":
        sender = stack.enter_context(
            playing(program, replace(INT16, datagram_period_ns=round(period_ns)).tape(), (GROUP, GROUP_PORT))
        )
        hub.add_source(f"127.0.0.1:{sender.port}", multicast_group=GROUP, data_port=GROUP_PORT)
    else:
        sender = stack.enter_context(
            playing(program, (FRAGMENTED if stream == "fragmented" else INT16).tape())
        )
        hub.add_source(f"127.0.0.1:{sender.port}")
    wait_for(lambda: hub.sources()[0].state == "connected")
    return sender


if __name__ == "__main__":
    print(*count_lost(*sys.argv[1:3], *map(float, sys.argv[3:])))
