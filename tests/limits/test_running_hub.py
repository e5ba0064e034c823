"""The default limits of a running hub, each at its value and one beyond, with its memory capped."""

import json
from contextlib import ExitStack

import numpy as np
import pytest
from websockets.exceptions import InvalidStatus

import pipeline
from pipeline.producer.replay.player import _backlogs_bytes
from pipeline.wire.udps import MAX_DATAGRAM_BYTES, PacketType, fragment
from tests.ingest.packets import MS, Format, signal
from tests.ingest.peer import Peer
from tests.limits.caps import CAPPED, MIB
from tests.support.hub import RunningHub
from tests.support.waiting import wait_until
from tests.support.websocket import SlowClient, WebSocketClient

HRT_BYTES = 8


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    running = RunningHub(tmp_path_factory.mktemp("hub"), prefix=CAPPED)
    yield running
    logs = running.logs()
    running.stop()
    assert "Traceback" not in logs, logs


@pytest.fixture(scope="module")
def local(hub):
    with pipeline.connect(hub.run_dir) as connected:
        yield connected


@pytest.fixture(scope="module")
def peer(hub):
    with Peer(Format(signal("first"))) as producer:
        hub.add_source(producer.addr, "p", silence_s=600, clock="fixed")
        producer.await_client()
        yield producer


def send(peer, datagrams):
    """No faster than the smallest socket buffer allows."""
    for datagram in datagrams:
        peer.send([datagram])
        wait_until(lambda: not any(_backlogs_bytes([peer.client]).values()), poll_s=0.0002)


def announce(peer, form):
    peer.form = form
    send(peer, fragment(PacketType.CONFIG, len(form.payload), form.payload, MAX_DATAGRAM_BYTES))


def has_signal(local, name):
    return any(each.name == name for each in local.signals())


def notes(local):
    return " ".join(local.sources()[0].notes)


def test_signals_of_a_source(peer, local):
    announce(peer, Format(*(signal(f"n{k}", "i2") for k in range(4097))))
    wait_until(lambda: "limit of 4096 (MaxSignals)" in notes(local))
    assert local.sources()[0].counters["bad_config"] == 1

    announce(peer, form := Format(*(signal(f"n{k}", "i2") for k in range(4096))))
    wait_until(lambda: has_signal(local, "n4095"))
    send(peer, form.update(0, 0, *range(4096)))
    assert wait_until(lambda: local.read("n4095").values.tolist()) == [4095]


def test_bytes_of_an_update(peer, local):
    values = np.random.default_rng(0).integers(0, 256, 16 * MIB - HRT_BYTES, "u1")
    announce(peer, Format(signal("over", "u1", len(values) + 1, rate_hz=1e8)))
    wait_until(lambda: "(MaxUpdateMB)" in notes(local))

    announce(peer, form := Format(signal("whole", "u1", len(values), rate_hz=1e8)))
    wait_until(lambda: has_signal(local, "whole"))
    send(peer, form.update(1, MS, values, datagram_bytes=MAX_DATAGRAM_BYTES))
    assert np.array_equal(wait_until(lambda: (trace := local.read("whole")) and trace).values, values)


def test_points_of_a_zoom(hub, peer, local):
    announce(peer, form := Format(signal("v", "u1", 1_000_000, rate_hz=1e6)))
    wait_until(lambda: has_signal(local, "v"))
    for k in range(3):
        send(peer, form.update(2 + k, (1 + k) * 1000 * MS, k, datagram_bytes=MAX_DATAGRAM_BYTES))
    time_ns = wait_until(lambda: len(trace := local.read("v")) == 3_000_000 and trace).time_ns
    with WebSocketClient(hub.url) as client:
        t0, t1, beyond = time_ns[[0, 1_999_999, 2_000_000]] / 1e9 + [-3e-7, 3e-7, 3e-7]
        assert len(client.trace("v", t0=t0, t1=t1)["v"]) == 2_000_000
        assert "limit of 2000000 (MaxZoomPoints)" in client.zoom("v", t0=t0, t1=beyond)["message"]
        assert client.counters()["oversized_zooms"] == 1


def test_bytes_of_a_command(hub):
    with WebSocketClient(hub.url) as client:
        client.wait("pong", client.send_raw(json.dumps({"type": "ping"}).ljust(65536)))
        error = client.wait("error", client.send_raw(json.dumps({"type": "ping"}).ljust(65537)))
        assert "limit of 65536 (MaxCommandKB)" in error["message"]
        assert client.counters()["oversized_commands"] == 1


def test_clients_of_a_gateway(hub):
    with ExitStack() as stack:
        first = stack.enter_context(WebSocketClient(hub.url))
        wait_until(lambda: first.ask("getStats", "stats")["gateway"]["clients"] == 1)
        others = [stack.enter_context(SlowClient(hub.port)) for _ in range(255)]
        with pytest.raises(InvalidStatus) as refused:
            WebSocketClient(hub.url)
        assert b"limit of 256 clients (MaxClients)" in refused.value.response.body
        assert first.counters()["excess_clients"] == 1
        for other in others:
            other.send("ping")
        assert [other.read_until("pong") for other in others] == [{"type": "pong"}] * 255
