"""Streams for a window to show."""

import itertools
import threading
import time
from contextlib import contextmanager

import numpy as np

import pipeline
from pipeline.viewer.model.layout import Pane, Plot, evenly
from pipeline.viewer.model.state import Session
from tests.support.waiting import wait_until

MS_NS = 10**6
UPDATE_NS, UPDATE_SAMPLES = 10 * MS_NS, 1000


def block_signals(**blocks):
    """Each is its type, its samples in an update, and its rate."""
    timing = {"unit": "V", "time_mode": "first", "time_signal": "Time"}
    return [
        pipeline.Signal("Time", "uint64", unit="ns"),
        *(pipeline.Signal(name, *block[:2], rate_hz=block[2], **timing) for name, block in blocks.items()),
    ]


PROBE = block_signals(Probe=("float32", 1000, 1e6))
BENCH = [
    *block_signals(**dict.fromkeys(("Sine", "Square"), ("float32", UPDATE_SAMPLES, 1e5))),
    pipeline.Signal("Word", "uint8", range=(0, 7)),
    pipeline.Signal("Profile", "float32", 8, unit="keV", range=(0, 10)),
    pipeline.Signal("Grid", "int16", (2, 5)),
]


def stacked(*panes, **fields):
    """A session with a pane for each list of keys or plots."""
    plots = [[Plot(each) if isinstance(each, str) else each for each in pane] for pane in panes]
    return Session(evenly([Pane(each) for each in plots], "rows"), **fields)


def attach(stack, hub, signals, label="rig", port=0, **settings):
    streamer = stack.enter_context(pipeline.Streamer(signals, port=port))
    hub.add_source(f"127.0.0.1:{streamer.port}", label, **settings)
    streamer.wait_for_client(60)
    return streamer


def play(streamer, blocks, first=0):
    """A block a millisecond, in real time, so that the hub's socket is not flooded."""
    started_s = time.monotonic() - first / 1000
    for number, block in enumerate(blocks, first):
        time.sleep(max(started_s + number / 1000 - time.monotonic(), 0))
        if block is not None:
            streamer.send({"Time": number * MS_NS, "Probe": block}, time_ns=(number + 1) * MS_NS)


def all_times_ns(client, name, count):
    """Once the hub has this many samples of a signal."""
    wait_until(lambda: client.signals() and len(client.read(name)) == count, poll_s=0.002)
    return client.read(name).time_ns


def bench_update(number):
    """A 2 V sine at 50 Hz; 0 V or 3 V at 100 Hz, high a quarter of the time; a count of each 50 ms."""
    samples = number * UPDATE_SAMPLES + np.arange(UPDATE_SAMPLES)
    return {
        "Time": number * UPDATE_NS,
        "Sine": 2 * np.sin(2 * np.pi * (samples % 2000) / 2000),
        "Square": 3.0 * (samples % 1000 < 250),
        "Word": number // 5 % 8,
        "Profile": [1, 2, 3, 9, 5, 4, 3, 2],
        "Grid": [[10] * 5, [20] * 5],
    }


@contextmanager
def streaming(streamer, update=bench_update):
    stopping = threading.Event()

    def send():
        started_s = time.monotonic()
        for number in itertools.count():
            if stopping.wait(max(started_s + number * UPDATE_NS / 1e9 - time.monotonic(), 0)):
                return
            streamer.send(update(number), time_ns=(number + 1) * UPDATE_NS)

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
