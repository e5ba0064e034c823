from contextlib import ExitStack

import pytest

import pipeline
from tests.client.producer import Producer, burst


@pytest.fixture(scope="module")
def client(module_hub):
    with pipeline.connect(str(module_hub.run_dir)) as connection:
        yield connection


@pytest.fixture(scope="module")
def rig(client):
    """One source for a module's tests, since each takes a process."""
    with Producer(burst("uint32")) as producer:
        producer.join(client, "rig")
        yield producer


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened
