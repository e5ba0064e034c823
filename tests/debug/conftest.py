import pytest

from tests.debug.rig import Rig


@pytest.fixture
def rig():
    with Rig() as running:
        yield running
