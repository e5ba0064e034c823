"""Sources, signals, keys and `keep`."""

import math

import numpy as np
import pytest

from pipeline import PipelineError, Signal
from tests.client.producer import burst, held
from tests.support.hub import silent_address
from tests.support.waiting import wait_until


def test_sources_and_signals_are_described(client, produce):
    producer = produce([*burst("int16", unit="V"), Signal("Image", "uint8", (2, 3))])
    producer.play([{"v": np.zeros(1000), "Image": np.zeros((2, 3))}] * 4)
    (source,) = wait_until(lambda: [each for each in client.sources() if each.total_received == 4])
    assert (source.id, source.label, source.addr) == (producer.source_id, "rig", f"127.0.0.1:{producer.port}")
    assert (source.state, source.total_lost) == ("connected", 0)
    assert [(s.key, s.unit, s.dtype, s.shape, s.sampling_rate_hz, s.is_time) for s in client.signals()] == [
        (f"{source.id}:Time", "ns", np.uint64, (), 0, True),
        (f"{source.id}:v", "V", np.int16, (1000,), 1e6, False),
        (f"{source.id}:Image", "", np.uint8, (2, 3), 0, False),
    ]
    client.remove_source("rig")
    assert client.sources() == client.signals() == []
    with pytest.raises(LookupError, match="no signal"):
        client.read("v")


def test_keys_and_their_errors(client, produce):
    left = produce([Signal("Ip", "uint8"), Signal("Profile", "uint8", 2)], "left")
    right = produce([Signal("Ip", "uint8")], "right")
    left.play([{"Ip": 1, "Profile": [3, 4]}] * 2)
    right.play([{"Ip": 2}] * 2)
    for key, value in {"left:Ip": 1, f"{right.source_id}:Ip": 2, "Profile[1]": 4}.items():
        assert held(client, key, 2).values.tolist() == [value] * 2
    errors = {"Ip": "name the source", "left:Profil": "did you mean 'left:Profile'", "Profile[2]": "0 to 1"}
    queries = (client.extent, client.read, client.envelope, client.measure, client.blocks)
    for key, message in errors.items():
        for query in (*queries, lambda key: client.latest(key, 1)):
            with pytest.raises(PipelineError, match=message) as raised:
                query(key)
            assert isinstance(raised.value, LookupError)


def test_a_bad_source_is_refused_in_one_line(client):
    for refused in (
        lambda: client.add_source("127.0.0.1:99999"),
        lambda: client.add_source(silent_address(), colour="red"),
        lambda: client.remove_source("nobody"),
    ):
        with pytest.raises(PipelineError, match=r"^[^\n]*(addr|colour|nobody)[^\n]*$"):
            refused()
    assert client.sources() == []


def test_keep_widens_the_window_until_it_is_withdrawn_or_the_connection_closes(client, hub):
    for seconds, window_s in ((60, 60), (0, 10), (30, 30)):
        client.keep(seconds)
        wait_until(lambda wanted_s=window_s: hub.state().window_s == wanted_s)
    for seconds in (-1, 601, math.nan):
        with pytest.raises(PipelineError, match="0 to 600"):
            client.keep(seconds)
    client.close()
    wait_until(lambda: hub.state().window_s == 10, 10)  # Sooner than the lease would lapse.


def test_keep_makes_the_rings_longer(client, produce):
    client.keep(200)
    producer = produce(burst("int32", 10_000, rate_hz=1e4), period_ns=10**9, datagram_bytes=60_000)
    for _ in range(200):
        producer.play_ramp(1, 10_000)
        wait_until(lambda: client.measure("v").count == producer.updates * 10_000, poll_s=0.001)
    assert len(client.read("v")) == 2_000_000
    client.keep(0)
    wait_until(lambda: 1_000_000 <= len(client.read("v")) < 1_100_000)
