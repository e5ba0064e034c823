from contextlib import ExitStack

import pytest

import pipeline
from tests.client.producer import Producer, burst


@pytest.fixture
def client(hub):
    with pipeline.connect(str(hub.run_dir)) as connection:
        yield connection


@pytest.fixture
def produce():
    """Starts a producer of `v`, and returns it once the hub has its signals."""
    with ExitStack() as stack:

        def produce(client, signals=None, label="rig", **options):
            producer = stack.enter_context(Producer(signals or burst("uint32"), **options))
            producer.join(client, label)
            return producer

        yield produce
