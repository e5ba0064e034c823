"""What only a remote connection can meet: the gateway's limits, and a hub that refuses or goes away."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from pathlib import Path

import numpy as np
import psutil
import pytest
from websockets.sync.server import serve

import pipeline
from pipeline import PipelineError
from pipeline.errors import HubUnavailableError
from pipeline.gateway.queries.cursors import MAX_CURSORS
from tests.client.producer import Producer, burst, held
from tests.support.hub import RunningHub, free_port
from tests.support.netns import run_in_namespace
from tests.support.waiting import wait_until
from tests.support.websocket import TIMEOUT_S, is_serving

MAX_ZOOM_POINTS = 3000
MAX_CLIENTS = 4


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    limits = {"max_zoom_points": MAX_ZOOM_POINTS, "max_clients": MAX_CLIENTS}
    running = RunningHub(tmp_path_factory.mktemp("hub"), **limits)
    yield running
    running.stop()


@pytest.fixture(scope="module")
def local(hub):
    """With a signal `v` that has gaps and invalid samples, and is far larger than one reply."""
    values = np.random.default_rng(1).normal(size=(100, 1000)) * 1e200
    values[50, 5:9] = np.nan
    with (
        pipeline.connect(hub.run_dir) as client,
        Producer(burst("float64"), lost=range(3, 95, 3)) as producer,
    ):
        producer.join(client, "rig")
        producer.play({"v": update} for update in values)
        held(client, "v", 69_000)
        yield client


@pytest.fixture
def remote(hub):
    with pipeline.connect(hub.url) as client:
        yield client


def assert_same(found, expected):
    assert (found.gaps, found.resolution_ns) == (expected.gaps, expected.resolution_ns)
    for name in ("time_ns", "values", "invalid_ns"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), strict=True)


def test_results_equal_the_local_ones_in_any_number_of_parts(local, remote):
    first_ns, last_ns = local.extent("v")
    ends_ns = np.sort(np.random.default_rng(2).integers(first_ns - 10**6, last_ns + 10**6, (12, 2)))
    for span in [(), (last_ns + 1,), (first_ns + 3_500_000, first_ns + 3_600_000), *ends_ns]:
        for key in ("v", "v[7]", "Time"):
            assert_same(remote.read(key, *span), local.read(key, *span))
            assert_same(remote.envelope(key, *span, points=50), local.envelope(key, *span, points=50))
            np.testing.assert_equal(astuple(remote.measure(key, *span)), astuple(local.measure(key, *span)))
            assert remote.coverage(key, *span) == local.coverage(key, *span)
    assert len(remote.read("v").gaps) == 31
    values = remote.read("v").values
    assert remote.measure("v").rms == pytest.approx(1e150 * np.sqrt(np.nanmean((values / 1e150) ** 2)))
    assert remote.signals() == local.signals()


def test_a_refusal_reaches_only_the_thread_that_earned_it(local, remote):
    def query(number):
        if number % 3 == 0:
            with pytest.raises(PipelineError, match="MaxZoomPoints"):
                remote.envelope("v", points=MAX_ZOOM_POINTS + 1)
        elif number % 3 == 1:
            with pytest.raises(PipelineError, match="MaxCommandKB"):  # This error has no reqId.
                remote.remove_source("x" * 70_000)
        else:
            assert_same(remote.envelope("v", points=number), local.envelope("v", points=number))

    with ThreadPoolExecutor(6) as threads:
        assert len(list(threads.map(query, range(60)))) == 60


def test_iterators_that_are_dropped_give_up_their_cursors(local, remote):
    kept = [remote.blocks("v", 0) for _ in range(MAX_CURSORS)]
    with pytest.raises(PipelineError, match=f"{MAX_CURSORS} signals"):
        remote.blocks("v")
    kept.pop()
    assert list(remote.blocks("v", 0)) == []


def test_a_lost_gateway_fails_what_is_under_way_and_the_next_call_connects_again(hub, local, remote):
    trigger, blocks = remote.trigger(), remote.blocks("v")
    with ThreadPoolExecutor(2) as threads:
        waits = [threads.submit(trigger.wait), threads.submit(list, blocks)]
        remote.sources()
        hub.kill("gateway")
        for wait in waits:
            with pytest.raises(HubUnavailableError, match=hub.url):
                wait.result(TIMEOUT_S)
    missed = local.trigger().set("v").force().wait(TIMEOUT_S)  # Only a capture with samples is held.
    wait_until(lambda: is_serving(hub.port), TIMEOUT_S)
    assert trigger.wait(TIMEOUT_S).number == missed.number
    assert remote.extent("v") == local.extent("v")


def test_a_frozen_gateway_is_a_time_out(hub):
    gateway = psutil.Process(hub.pid("gateway"))
    with pipeline.connect(hub.url, timeout_s=2) as impatient:
        gateway.suspend()
        try:
            with pytest.raises(HubUnavailableError, match="did not answer in 2 s"):
                impatient.sources()
        finally:
            gateway.resume()


def test_a_full_gateway_says_so(hub):
    clients = []
    try:
        with pytest.raises(HubUnavailableError, match=r"refused the connection: .*MaxClients"):
            clients.extend(pipeline.connect(hub.url) for _ in range(MAX_CLIENTS + 1))
    finally:
        for client in clients:
            client.close()


def test_a_wrong_address_is_one_line_without_the_token(hub):
    nowhere = f"ws://127.0.0.1:{free_port()}"
    with pytest.raises(HubUnavailableError, match=f"^no hub at {nowhere}/ .*Bind") as raised:
        pipeline.connect(f"{nowhere}/?token=secret")
    assert "secret" not in str(raised.value)
    with pytest.raises(HubUnavailableError, match="wss:// if and only if"):
        pipeline.connect(f"wss://127.0.0.1:{hub.port}")
    for url in (f"http://127.0.0.1:{hub.port}", "ws://", "ws://127.0.0.1:port"):
        with pytest.raises(PipelineError, match="not a hub's address"):
            pipeline.connect(url)
    with pytest.raises(PipelineError, match="a token has"):
        pipeline.connect(hub.url, token="two\nlines")


def call_a_hub_that_is_away():
    """Linux has only the hub's own port to give, and would connect the client to itself."""
    Path("/proc/sys/net/ipv4/ip_local_port_range").write_text("40000 40000")
    with pytest.raises(HubUnavailableError) as raised:
        pipeline.connect("ws://127.0.0.1:40000")
    return str(raised.value)


def test_a_client_leaves_the_ports_of_local_servers_free():
    assert "Connection refused" in run_in_namespace(call_a_hub_that_is_away)


def test_a_server_that_is_no_hub_is_named():
    def babble(connection):
        for _ in connection:
            connection.send("hello there")

    with serve(babble, "127.0.0.1", 0) as server, ThreadPoolExecutor(1) as thread:
        thread.submit(server.serve_forever)
        try:
            with pytest.raises(HubUnavailableError, match="sent what no hub would"):
                pipeline.connect(f"ws://127.0.0.1:{server.socket.getsockname()[1]}")
        finally:
            server.shutdown()


def test_it_loads_no_numba(hub, local):
    script = f"""
import sys, pipeline
with pipeline.connect({hub.url!r}) as hub:
    assert len(hub.read("v")) and hub.triggers()
sys.exit("numba" in sys.modules or "zmq" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-W", "error", "-c", script], timeout=60).returncode == 0
