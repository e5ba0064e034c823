import uuid
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import pytest

from pipeline.store import chunks, segment

pytest.register_assert_rewrite("tests.store.truth", "tests.store.pattern")

# Their assertions are rewritten only if they are imported after that.
from tests.store.forker import Forker  # noqa: E402
from tests.store.rig import Ramp, Rig  # noqa: E402


@pytest.fixture
def segment_name():
    name = f"streamhub-test-{uuid.uuid4().hex}"
    yield name
    Path(segment.DIRECTORY, name).unlink(missing_ok=True)


@pytest.fixture
def open_rig(segment_name):
    """Opens a writer on the test's segment. A second one is a successor, once the first is closed."""
    with ExitStack() as stack:

        def open_rig(*arguments, kind=Rig, **options):
            rig = kind(segment_name, *arguments, **options)
            stack.callback(rig.close)
            return rig

        yield open_rig


@pytest.fixture
def open_ramp(open_rig):
    return partial(open_rig, kind=Ramp)


@pytest.fixture
def no_grace(monkeypatch):
    """Spare chunks go back to the system at once, since a simulated second takes no time."""
    monkeypatch.setattr(chunks, "GRACE_S", 0.0)


@pytest.fixture(scope="module")
def forker(tmp_path_factory):
    with closing(Forker(tmp_path_factory.mktemp("forker"))) as forker:
        yield forker
