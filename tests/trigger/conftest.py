import pytest

from tests.store.conftest import open_rig, segment_name  # noqa: F401 (fixtures)

pytest.register_assert_rewrite("tests.trigger.bench")

from pipeline import connect  # noqa: E402 (the bench's assertions are rewritten only if it is imported later)
from tests.trigger.bench import Bench  # noqa: E402


@pytest.fixture
def bench(hub):
    """A real hub, which each test finds with no sources and no triggers."""
    with Bench(hub) as bench:
        yield bench
    with connect(hub.run_dir) as client:
        for status in client.triggers():
            client.trigger(status.name).lock(False)
            client.trigger(status.name).remove()
