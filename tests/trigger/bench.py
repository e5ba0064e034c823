"""Producers that a test plays by hand into a real hub. Their clocks stand wherever the samples say."""

import time
from contextlib import ExitStack

import numpy as np

from pipeline import Signal, Streamer, connect
from tests.support.waiting import wait_until

UPDATE_S = 0.01


class Player:
    """Bursts of each signal, anchored on a time signal, ten milliseconds to an update."""

    def __init__(self, client, label, types, rate_hz, first_ns, settings):
        self.client, self.label, self.names = client, label, list(types)
        self.size, self.step_ns = round(rate_hz * UPDATE_S), round(1e9 / rate_hz)
        timed = {"time_mode": "first", "rate_hz": rate_hz, "time_signal": "Time"}
        signals = [Signal(name, dtype, self.size, **timed) for name, dtype in types.items()]
        self.streamer = Streamer([Signal("Time", "uint64"), *signals], port=0, datagram_bytes=60_000)
        self.id = client.add_source(f"127.0.0.1:{self.streamer.port}", label, **settings)
        wait_until(lambda: any(signal.source_id == self.id for signal in client.signals()), 60)
        self.first_ns, self.sent = first_ns, 0

    def send(self, shape):
        """One update. `shape` gives the values at some sample indices: one array, or one for each name."""
        values = shape(self.sent + np.arange(self.size))
        values = values if isinstance(values, dict) else dict.fromkeys(self.names, values)
        time_ns = self.first_ns + self.sent * self.step_ns
        self.streamer.send({"Time": time_ns, **values}, time_ns=time_ns)
        self.sent += self.size

    def play(self, seconds, shape):
        play(seconds, {self: shape})

    def wait_until_stored(self):
        key = f"{self.id}:Time"
        last_ns = self.first_ns + (self.sent - self.size) * self.step_ns
        wait_until(lambda: last_ns in self.client.latest(key, 0.001).values)


def play(seconds, shapes):
    """In real time, all together. `shapes` is by player."""
    start_s = time.monotonic()
    for update in range(round(seconds / UPDATE_S)):
        time.sleep(max(start_s + (update + 1) * UPDATE_S - time.monotonic(), 0))
        for player, shape in shapes.items():
            player.send(shape)


def flat(level):
    return lambda index: np.full(len(index), level)


def step_at(first):
    return lambda index: (index >= first).astype(int)


def pulses_at(*places):
    return lambda index: np.isin(index, places).astype(int)


def ramp(index):
    return index


class Bench(ExitStack):
    def __init__(self, hub):
        super().__init__()
        self.hub = hub
        self.client = self.enter_context(connect(hub.run_dir))

    def player(self, label="a", types=None, rate_hz=10_000, first_ns=0, **settings):
        player = Player(self.client, label, types or {"v": "float32"}, rate_hz, first_ns, settings)
        self.callback(player.streamer.close)
        return player

    def armed(self, signal, name="default", **settings):
        usual = {"threshold": 0.5, "window_s": 0.1, "pre_percent": 20, "mode": "single", "holdoff_s": 0}
        return self.client.trigger(name).set(signal, **usual | settings).arm()


def wait_for_state(trigger, state):
    return wait_until(lambda: (status := trigger.status()).state == state and status)


def sample_at(capture, key, step_ns):
    """Where a capture's trigger lies, in samples, read off a signal that counts them."""
    trace = capture[key]
    return float(trace.values[0]) + (capture.time_ns - int(trace.time_ns[0])) / step_ns
