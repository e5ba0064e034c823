import pytest

from pipeline import connect
from tests.store.conftest import open_rig, segment_name  # noqa: F401 (fixtures)
from tests.trigger.bench import Bench


@pytest.fixture
def bench(hub):
    """A real hub, which each test finds with no sources and no triggers."""
    with Bench(hub) as bench:
        yield bench
    with connect(hub.run_dir) as client:
        for status in client.triggers():
            client.trigger(status.name).lock(False)
            client.trigger(status.name).remove()
