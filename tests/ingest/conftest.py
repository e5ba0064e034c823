from contextlib import ExitStack, closing

import pytest

from tests.ingest.rig import Rig


@pytest.fixture
def make_rig():
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(closing(Rig(*arguments, **options)))
