import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import pipeline
from pipeline.errors import UnknownSignalError
from pipeline.producer.replay.files import read_file
from pipeline.producer.replay.player import Player, PlayOptions
from pipeline.producer.replay.streams import ReadOptions
from tests.support.waiting import wait_until


@pytest.fixture
def serve(stack):
    """Starts a replay on free ports, and returns them."""

    def start(path, play_options=None, **options):
        stopping, streams = threading.Event(), read_file(path, ReadOptions(**options)).streams
        player = stack.enter_context(Player(streams, play_options or PlayOptions(), stopping, port=0))
        thread = stack.enter_context(ThreadPoolExecutor(1))
        stack.callback(thread.submit(lambda: player.wait_for_clients() and player.play()).result)
        stack.callback(stopping.set)
        return player.ports

    return start


@pytest.fixture
def client(hub):
    with pipeline.connect(hub.run_dir) as connected:
        connected.keep(600)
        yield connected


@pytest.fixture
def arrived(client):
    """Waits until the hub has this many samples of a signal, and returns all that it has."""

    def wait(key, count):
        def enough():
            try:
                trace = client.read(key)
            except UnknownSignalError:
                return None
            return trace if len(trace) >= count else None

        return wait_until(enough)

    return wait
