"""One suite for every way of reaching a hub: tests take their connection from `client` alone."""

from contextlib import ExitStack

import pytest

import pipeline
from tests.client.producer import Producer


@pytest.fixture(params=["local", "remote"])
def where(request, hub):
    """What to give `pipeline.connect`."""
    return {"local": str(hub.run_dir), "remote": hub.url}[request.param]


@pytest.fixture
def client(where):
    with pipeline.connect(where) as connection:
        yield connection


@pytest.fixture
def produce(client):
    """Starts a producer, and returns it once the hub has its signals."""
    with ExitStack() as stack:

        def produce(signals, label="rig", **options):
            producer = stack.enter_context(Producer(signals, **options))
            producer.join(client, label)
            return producer

        yield produce
