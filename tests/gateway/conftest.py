from collections.abc import Iterator

import pytest

from tests.support.hub import RunningHub
from tests.support.websocket import WebSocketClient


@pytest.fixture
def client(hub: RunningHub) -> Iterator[WebSocketClient]:
    with WebSocketClient(hub.url) as connected:
        yield connected
