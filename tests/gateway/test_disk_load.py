"""What one request may take from the disk. The limits are scaled down to an archive of 3 M samples."""

import numpy as np
import pytest

from pipeline.errors import PipelineError
from pipeline.gateway import disk_load
from tests.archive.conftest import disk_of  # noqa: F401
from tests.store.conftest import open_rig, segment_name  # noqa: F401
from tests.store.rig import EVERYTHING, time_of, track


@pytest.fixture
def disk(open_rig, disk_of, monkeypatch):  # noqa: F811
    monkeypatch.setattr(disk_load, "MAX_DISK_SAMPLES", 2_500_000)
    monkeypatch.setattr(disk_load, "MAX_ELEMENT_SAMPLES", 200_000)
    rig = open_rig().configure(track({"v": "u1"}, elements=10))
    for _ in range(60):
        rig.write(np.zeros(50_000))
    return disk_of(rig).close()


def test_elements_count_as_their_arrays_and_together(disk):
    one, two = ({f"v[{i}]": disk.history(element=i) for i in range(count)} for count in (1, 2))
    assert not disk_load.is_heavy(one, time_of(0), time_of(600_000))
    assert disk_load.is_heavy(two, time_of(0), time_of(600_000))
    assert disk_load.is_heavy(one, time_of(0), time_of(1_500_000))
    with pytest.raises(PipelineError, match="over 2,500,000 samples of their arrays"):
        disk_load.is_heavy(two, time_of(0), time_of(1_500_000))
    with pytest.raises(PipelineError, match=r"'v\[0\]' has 300,000 samples on disk"):
        disk_load.is_heavy(one, *EVERYTHING)


def test_what_the_rings_have_is_not_counted(disk):
    assert not disk_load.is_heavy({"v[0]": disk.history(element=0, with_rings=True)}, *EVERYTHING)


def test_a_long_envelope_is_light_for_a_screen_and_refused_for_a_million_points(disk):
    whole = {"v": disk.history()}
    assert not disk_load.is_heavy(whole, *EVERYTHING, 2400)
    assert disk_load.is_heavy(whole, *EVERYTHING, 2**16)
    assert disk_load.is_heavy(whole, time_of(0), time_of(2_000_000), 10**6)
    with pytest.raises(PipelineError, match="may have 65,536 points"):
        disk_load.is_heavy(whole, *EVERYTHING, 10**6)
