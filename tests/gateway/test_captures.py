"""The version 2 frame: who gets it, how large it may be, and what a slow client costs."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from tests.gateway.producers import RAMP, play, play_ramp, stream, waves
from tests.support.hub import free_port
from tests.support.waiting import wait_until
from tests.support.websocket import TIMEOUT_S, SlowClient, WebSocketClient, is_serving

pytestmark = pytest.mark.usefixtures("fresh_triggers")


def arm(client, signal, **fields):
    client.send(
        "setTrigger", signal=signal, **{"mode": "single", "prePercent": 20, "holdoffSec": 0, **fields}
    )
    client.ask("arm", "done", ack=True)


def test_a_capture_reaches_the_clients_of_two_gateways_and_names_what_it_lacks(hub, client):
    port = free_port()
    command = [sys.executable, "-m", "pipeline.gateway", f"--run-dir={hub.run_dir}", f"--port={port}"]
    with subprocess.Popen(command) as attached, stream(client, RAMP, lost={30}) as (source, streamer):
        try:
            wait_until(lambda: is_serving(port), TIMEOUT_S)
            with WebSocketClient(f"ws://127.0.0.1:{port}") as far, WebSocketClient(hub.url) as uninterested:
                far.ask("watchTriggers", "done", ack=True)
                uninterested.ask("setPush", "done", ack=True, live=False, captures=False)
                arm(far, "Ramp", threshold=19_999.5, windowSec=0.5)
                play_ramp(streamer, range(90))
                frames = [each.wait("captureFrame") for each in (client, far)]
                (missing,) = far.wait("capture")["missing"]
                uninterested.wait("triggerState", test=lambda event: event["state"] == "triggered")
                assert uninterested.seen("captureFrame") == uninterested.seen("push") == []
        finally:
            attached.terminate()
    np.testing.assert_equal(*frames)
    assert (frames[0]["preSec"], frames[0]["postSec"]) == (0.1, 0.4)
    assert list(frames[0]["signals"]) == [f"{source}:Time", f"{source}:Ramp"]
    times_s, values = frames[0]["signals"][f"{source}:Ramp"]
    assert 10_000 < len(values) <= 20_000
    assert (values[0], values[-1], bool(np.all(np.diff(times_s) > 0))) == (10_000, 59_999, True)
    assert (missing["sourceId"], missing["cause"]) == (source, "loss")
    assert missing["stopNs"] - missing["startNs"] == 10_010_000


def test_128_signals_come_back_whole_and_hold_up_nobody(hub, client):
    names = [f"Coil{number}" for number in range(128)]

    def update(k):
        flat = {name: np.full(200, number, np.int8) for number, name in enumerate(names)}
        return {"Time": k * 10**7, **flat, "Coil0": np.full(200, k >= 30, np.int8)}

    with (
        stream(client, waves(names, "int8", 200, 2e4)) as (source, streamer),
        WebSocketClient(hub.url) as pinger,
        SlowClient(hub.port) as slow,
        ThreadPoolExecutor(1) as producer,
    ):
        slow.send("setPush", live=False)
        pinger.ask("setPush", "done", ack=True, live=False, captures=False)
        pinger.send("watchTriggers")
        arm(pinger, "Coil0", threshold=0.5, windowSec=1)
        playing = producer.submit(play, streamer, range(140), 10**7, update)
        # `capture` is sent before the frame is encoded, and `triggered` after.
        wait_until(lambda: pinger.sync() or pinger.seen("triggerState")[-1]["state"] == "triggered", poll_s=0)
        playing.result()
        kinds = [event.get("state", event["type"]) for event in pinger.events]
        assert "pong" in kinds[kinds.index("capture") : kinds.index("triggered")]

        frame = client.wait("captureFrame")
        slow.read_bytes(1_000_000)
        for _ in range(20):  # Nor does a half-sent frame delay them.
            pinger.sync()
        np.testing.assert_equal(slow.read_until("captureFrame"), frame)
    assert frame["sizeBytes"] > 128 * 20_000 * 16
    for number, name in enumerate(names):
        expected = np.full(20_000, number) if number else np.arange(20_000) >= 4000
        assert np.array_equal(frame["signals"][f"{source}:{name}"][1], expected)


def test_a_client_that_stops_reading_while_captures_fire(hub, client):
    """Each frame is 2.6 MB, so that seconds stand for a minute of ordinary ones."""
    names = [f"Wave{number}" for number in range(8)]
    gateway = psutil.Process(hub.pid("gateway"))

    def private_bytes_after(pulses):
        for height in pulses:
            updates = range(40 * height, 40 * height + 40)

            def update(k, height=height):
                return {"Time": k * 5 * 10**6, **dict.fromkeys(names, np.full(1000, height * (k % 40 == 10)))}

            play(streamer, updates, 5 * 10**6, update)
        wait_until(lambda: len(client.seen("captureFrame")) == pulses[-1])
        memory = gateway.memory_info()
        return memory.rss - memory.shared

    def height_of(frame):
        return frame["signals"][f"{source}:Wave0"][1].max()

    with SlowClient(hub.port) as slow, stream(client, waves(names, "int8", 1000, 2e5)) as (source, streamer):
        skipped = client.counters()["skipped_captures"]
        arm(client, "Wave0", threshold=0.5, windowSec=0.1, mode="normal")
        before_bytes = private_bytes_after(range(1, 7))
        growth_bytes = private_bytes_after(range(7, 31)) - before_bytes
        frames = client.seen("captureFrame")
        assert [height_of(frame) for frame in frames] == list(range(1, 31))
        assert growth_bytes < sum(frame["sizeBytes"] for frame in frames[6:]) / 4

        slow.send("ping")
        backlog = list(iter(slow.read_event, {"type": "pong"}))
        heights = [height_of(event) for event in backlog if event["type"] == "captureFrame"]
        assert (heights[-1], len(heights) <= 4) == (30, True)
        assert client.counters()["skipped_captures"] - skipped == 30 - len(heights)


def test_zoom_reads_a_capture_at_full_resolution_after_the_rings_have_rolled(start_hub):
    hub = start_hub(window_s=0.1, ring_temporal_samples=1000)
    with (
        WebSocketClient(hub.url) as client,
        stream(client, waves(["v"], "float64", 2000, 1e6)) as (_, streamer),
    ):
        sent = 0

        def play_on():
            nonlocal sent
            updates, sent = range(sent, sent + 200), sent + 200
            play(
                streamer,
                updates,
                2 * 10**6,
                lambda k: {"Time": k * 2 * 10**6, "v": 2000 * k + np.arange(2000)},
            )

        arm(client, "v", threshold=99_999.5, windowSec=0.05)
        play_on()
        frame = client.wait("captureFrame")
        span = {"t0": frame["trigTime"] - frame["preSec"], "t1": frame["trigTime"] + frame["postSec"]}
        later = {"t0": span["t1"] + 0.2, "t1": span["t1"] + 0.201}
        assert wait_until(lambda: client.trace("v", **later)["v"])
        wait_until(lambda: play_on() or not client.trace("v", **later)["v"], TIMEOUT_S)
        trace = client.trace("v", **span)
    assert (trace["v"], trace["resolution"]) == (list(range(90_000, 140_000)), 0)
