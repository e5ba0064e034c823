from contextlib import ExitStack

import pytest

from pipeline import Streamer
from tests.producer.listener import Listener


@pytest.fixture
def stack():
    with ExitStack() as resources:
        yield resources


@pytest.fixture
def stream(stack):
    """Opens a Streamer on a free port, with one connected listener."""

    def open_pair(*signals, kind=Streamer, **options):
        streamer = stack.enter_context(kind(signals, port=0, **options))
        return streamer, stack.enter_context(Listener()).connect(streamer.port)

    return open_pair
