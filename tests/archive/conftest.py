import pytest

from tests.archive.disk import Disk
from tests.store.conftest import open_ramp, open_rig, segment_name  # noqa: F401


@pytest.fixture
def disk_of(tmp_path):
    """Gives a rig an archive."""
    disks = []

    def disk_of(rig, name="archive", **options):
        disks.append(Disk(tmp_path / name, rig, **options))
        return disks[-1]

    yield disk_of
    for disk in disks:
        disk.copier.abandon()
