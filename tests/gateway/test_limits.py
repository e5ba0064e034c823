"""Slow clients, large replies and too many clients, against a real gateway with small limits."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import psutil
import pytest
from websockets.exceptions import InvalidStatus

from pipeline import Signal
from pipeline.gateway.queries.runner import FULL_REPLIES_HELD
from tests.gateway.producers import play, stream, waves
from tests.support.hub import RunningHub
from tests.support.waiting import wait_until
from tests.support.websocket import SlowClient, WebSocketClient, http_get

MAX_CLIENTS = 8
MAX_QUEUED_BYTES = 64 * 1024
SAMPLES = 1_000_000


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    limits = {"max_clients": MAX_CLIENTS, "max_queued_bytes": MAX_QUEUED_BYTES, "max_zoom_points": SAMPLES}
    running = RunningHub(tmp_path_factory.mktemp("hub"), max_push_points=10_000, **limits)
    yield running
    running.stop()


@pytest.fixture(scope="module")
def key(hub):
    """Of a signal that just fills the largest reply."""
    noise = np.random.default_rng(1).normal(size=(1000, 1000))
    with WebSocketClient(hub.url) as client, stream(client, waves(["Noise"], "float32", 1000, 1e6)) as added:
        source, streamer = added
        play(streamer, range(1000), 10**6, lambda k: {"Time": k * 10**6, "Noise": noise[k]})
        client.wait("stats", test=lambda event: event["sources"].get(source, {}).get("totalReceived") == 1000)
    return f"{source}:Noise"


def ask_for_everything(slow, key):
    slow.send("zoom", reqId=1, t0=0, t1=4e9, n=0, signals=key)


def test_one_client_too_many_is_refused_until_another_leaves(hub, client):
    client.wait("stats", test=lambda event: event["gateway"]["clients"] == 1)
    with ExitStack() as stack:
        for _ in range(MAX_CLIENTS - 1):
            stack.enter_context(SlowClient(hub.port))
        with pytest.raises(InvalidStatus, match="503"):
            WebSocketClient(hub.url)
        assert "MaxClients" in http_get(hub.port, "/api/zoom?t0=0&t1=1").json["message"]
        assert http_get(hub.port, "/healthz").status == 200
        assert client.counters()["excess_clients"] == 2
    wait_until(lambda: http_get(hub.port, "/api/zoom?t0=0&t1=1").status == 200)


def test_too_large_a_zoom_is_refused(client, key):
    refusal = client.zoom([key, f"{key}[0]"])
    assert f"over the limit of {SAMPLES} (MaxZoomPoints)" in refusal["message"]
    assert client.counters()["oversized_zooms"] == 1


def test_small_zooms_overtake_a_large_one(hub, client, key):
    """If they queued behind it, only one that raced its request could come first."""

    def count_overtakers():
        with SlowClient(hub.port) as slow, ThreadPoolExecutor(1) as reader:
            ask_for_everything(slow, key)
            begun, count = reader.submit(slow.read_bytes, 100_000), 0
            while not begun.done():
                count += len(client.trace(key, n=100)["v"]) > 50
            begun.result()
            assert len(client.trace(key, n=100)["v"]) > 50  # Nor does a half-sent reply hold them up.
            assert len(slow.read_until("zoom")["signals"][key]["v"]) == SAMPLES
        return count

    wait_until(lambda: count_overtakers() >= 5, 60)


def test_unread_replies_are_bounded_and_leave_room_for_small_ones(hub, client, key):
    with ExitStack() as stack:
        for _ in range(FULL_REPLIES_HELD):
            slow = stack.enter_context(SlowClient(hub.port))
            ask_for_everything(slow, key)
            slow.read_bytes(100_000)
        assert "try again" in client.zoom(key, n=60_000)["message"]
        assert client.counters()["busy_zooms"] == 1
        assert 1200 < len(client.trace(key, n=2400)["v"]) <= 2400
    wait_until(lambda: client.zoom(key, n=60_000)["type"] == "zoom")


def test_the_replies_of_clients_that_broke_off_do_not_stay_in_memory(hub, client, key):
    gateway = psutil.Process(hub.pid("gateway"))

    def private_bytes():
        memory = gateway.memory_info()
        return memory.rss - memory.shared

    with ExitStack() as stack:
        for _ in range(FULL_REPLIES_HELD):
            slow = stack.enter_context(SlowClient(hub.port))
            ask_for_everything(slow, key)
            slow.read_bytes(100_000)
        busy_bytes = private_bytes()
    min_reply_bytes = 30 * SAMPLES
    wait_until(lambda: private_bytes() < busy_bytes - FULL_REPLIES_HELD * min_reply_bytes, 30)


def test_a_client_that_stops_reading_resumes_at_the_present_and_harms_nobody(hub, client):
    """The pushes are large, so that seconds stand for the minutes of an ordinary stream."""
    names = [f"Wave{number}" for number in range(16)]
    signals = [*waves(names, "int8", 1000, 1e5), Signal("Count", "uint16")]
    flat = dict.fromkeys(names, np.zeros(1000, np.int8))
    gateway = psutil.Process(hub.pid("gateway"))

    def private_bytes_after(updates):
        play(streamer, updates, 10**7, lambda k: {"Time": k * 10**7, "Count": k, **flat})
        wait_until(lambda: updates[-1] in client.pushed(source, "Count"))
        memory = gateway.memory_info()
        return memory.rss - memory.shared

    with SlowClient(hub.port) as slow, stream(client, signals) as (source, streamer):
        before_bytes = private_bytes_after(range(50))
        growth_bytes = private_bytes_after(range(50, 300)) - before_bytes
        assert client.pushed(source, "Count") == list(range(300))
        assert growth_bytes < 16 * len(names) * 250_000 / 4  # A quarter of what was pushed meanwhile.
        assert client.counters()["skipped_frames"] > 0

        slow.send("ping")
        backlog = list(iter(slow.read_event, {"type": "pong"}))
    assert any(event["type"] == "config" and event["sourceId"] == source for event in backlog)
    pushes = [event["signals"] for event in backlog if event["type"] == "push"]
    counts = [count for signals in pushes if "Count" in signals for count in signals["Count"][1]]
    assert counts[-1] == 299
    assert len(counts) < 100
