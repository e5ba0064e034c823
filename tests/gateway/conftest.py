from collections.abc import Iterator

import pytest

from tests.support.hub import RunningHub
from tests.support.websocket import WebSocketClient


@pytest.fixture
def client(hub: RunningHub) -> Iterator[WebSocketClient]:
    with WebSocketClient(hub.url) as connected:
        yield connected


@pytest.fixture
def fresh_triggers(client: WebSocketClient) -> Iterator[None]:
    """The test leaves the triggers as it found them."""
    yield
    for status in client.ask("getTriggers", "triggers")["triggers"]:
        client.send("lockTrigger", name=status["name"], locked=False)
        client.send("removeTrigger", name=status["name"])
    client.sync()
