import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from pipeline import PipelineError, Signal, Streamer
from tests.producer.listener import ACK, CONNECT, DATA, DISCONNECT, HEADER, Listener, wait_until

A = Signal("a", "int32")


def test_clients_come_and_go(stream, stack):
    streamer, first = stream(A)
    second = stack.enter_context(Listener()).connect(streamer.port)
    assert streamer.clients == [first.socket.getsockname(), second.socket.getsockname()]
    streamer.reconfigure([Signal("b", "int8")])
    streamer.send({"b": 1}, time_ns=5)
    for listener in (first, second):
        listener.read_config()
        assert listener.read_update() == (0, 5, {"b": [1]})
    first.say(DISCONNECT)
    wait_until(lambda: streamer.clients == [second.socket.getsockname()])
    streamer.send({"b": 2})
    assert second.read_update().values == {"b": [2]}
    assert first.is_silent()
    assert first.connect(streamer.port).config == second.config


def test_connecting_again_repeats_config_but_not_data(stream):
    streamer, listener = stream(A, max_clients=1)
    config = listener.config
    assert listener.connect(streamer.port).config == config
    streamer.send({"a": 1})
    assert listener.read_update().counter == 0
    assert listener.is_silent()


def test_only_a_client_that_acknowledges_is_kept(stream, stack):
    streamer, alive = stream(A, client_timeout_s=0.5)
    started_s = time.monotonic()
    quiet = stack.enter_context(Listener()).connect(streamer.port)

    def only_one_is_left():
        alive.say(ACK)
        return streamer.clients == [alive.socket.getsockname()]

    wait_until(only_one_is_left)
    assert time.monotonic() - started_s >= 0.5
    streamer.send({"a": 1})
    assert alive.read_update().values == {"a": [1]}
    assert quiet.is_silent()


def test_a_client_that_vanished_disturbs_nobody(stream):
    streamer, listener = stream(A)
    with Listener() as gone:
        gone.connect(streamer.port)
    for cycle in range(5):
        streamer.send({"a": cycle})
        assert listener.read_update().values == {"a": [cycle]}
    assert listener.connect(streamer.port).config.fields[0].name == "a"


def test_a_client_over_the_limit_waits_for_a_place(stream, stack, caplog):
    streamer, first = stream(A, max_clients=1)
    second = stack.enter_context(Listener())
    second.socket.connect(("127.0.0.1", streamer.port))
    second.say(CONNECT)
    wait_until(lambda: "the limit is 1 (max_clients)" in caplog.text)
    assert second.is_silent()
    first.say(DISCONNECT)
    second.connect(streamer.port)
    assert streamer.clients == [second.socket.getsockname()]


def test_only_connect_makes_a_client(stream, stack):
    streamer, listener = stream(A)
    stranger = stack.enter_context(Listener())
    stranger.socket.connect(("127.0.0.1", streamer.port))
    for datagram in (b"", b"UDPS\3", bytes(5000), HEADER.pack(b"SPDU", CONNECT, 0, 0, 1, 0)):
        stranger.socket.send(datagram)
    for kind in (DATA, ACK, DISCONNECT, 200):
        stranger.say(kind)
    listener.connect(streamer.port)  # Answered only after all of the above has been read.
    assert streamer.clients == [listener.socket.getsockname()]
    assert stranger.is_silent()


def test_config_comes_before_data_while_the_producer_runs_flat_out():
    signals = [Signal(f"s{index}", "uint8") for index in range(100)]
    values = {signal.name: 7 for signal in signals}
    done = Event()
    with Streamer(signals, port=0) as streamer, ThreadPoolExecutor() as pool:

        def produce():
            while not done.is_set():
                streamer.send(values)

        producer = pool.submit(produce)
        try:
            for _ in range(20):
                with Listener() as listener:
                    assert listener.connect(streamer.port).read_update().values["s99"] == [7]
                    listener.say(DISCONNECT)
                    wait_until(lambda: not streamer.clients)
        finally:
            done.set()
        producer.result()


def test_waiting_for_a_client():
    with ThreadPoolExecutor() as pool, Streamer([A], port=0) as streamer, Listener() as listener:
        with pytest.raises(PipelineError, match=f"no client connected to 127.0.0.1:{streamer.port}"):
            streamer.wait_for_client(0.01)
        waiting = pool.submit(streamer.wait_for_client)
        listener.connect(streamer.port)
        assert waiting.result(5) == listener.socket.getsockname()


def test_closing_ends_a_wait():
    with ThreadPoolExecutor() as pool:
        with Streamer([A], port=0) as streamer:
            waiting = pool.submit(streamer.wait_for_client, 30)
            wait_until(waiting.running)
        with pytest.raises(PipelineError, match="closed"):
            waiting.result(5)
