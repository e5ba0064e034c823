"""What one request may take from the disk. The limits are scaled down to an archive of 3 M samples."""

import numpy as np
import pytest

from pipeline.archive import summaries
from pipeline.errors import PipelineError
from pipeline.gateway.queries import disk_load
from pipeline.gateway.queries.handlers import counted_range_ns
from tests.archive.conftest import disk_of  # noqa: F401
from tests.store.conftest import open_rig, segment_name  # noqa: F401
from tests.store.rig import EVERYTHING, group_plan, time_of


@pytest.fixture
def disk(open_rig, disk_of, monkeypatch):  # noqa: F811
    monkeypatch.setattr(disk_load, "MAX_DISK_SAMPLES", 2_900_000)
    monkeypatch.setattr(disk_load, "MAX_SCANNED_SAMPLES", 2_500_000)
    monkeypatch.setattr(disk_load, "MAX_ELEMENT_SAMPLES", 200_000)
    rig = open_rig().configure(group_plan({"v": "u1"}, elements=10))
    for _ in range(60):
        rig.write(np.zeros(50_000))
    return disk_of(rig).close()


def test_elements_count_as_their_arrays_and_together(disk):
    one, two = ({f"v[{i}]": disk.signal_reader(element=i) for i in range(count)} for count in (1, 2))
    assert not disk_load.weigh(one, time_of(0), time_of(600_000)).is_heavy
    assert disk_load.weigh(two, time_of(0), time_of(600_000)).is_heavy
    assert disk_load.weigh(one, time_of(0), time_of(1_500_000)).is_heavy
    with pytest.raises(PipelineError, match="over 2,500,000 samples of their arrays"):
        disk_load.weigh(two, time_of(0), time_of(1_500_000))
    with pytest.raises(PipelineError, match=r"'v\[0\]' has 300,000 samples on disk"):
        disk_load.weigh(one, *EVERYTHING)


def test_what_the_rings_have_is_not_counted(disk):
    assert not disk_load.weigh({"v[0]": disk.signal_reader(element=0, with_rings=True)}, *EVERYTHING).is_heavy


def test_an_envelope_gets_fewer_points_only_where_it_would_read_too_much(disk):
    one, two = {"v": disk.signal_reader()}, {"v": disk.signal_reader(), "rig:v": disk.signal_reader()}
    assert disk_load.weigh(one, *EVERYTHING, 2400) == (False, {"v": 2400})
    assert disk_load.weigh(one, *EVERYTHING, 10**6) == (True, {"v": 2**16})
    assert disk_load.weigh(one, time_of(1), time_of(1_400_000), 10**6) == (True, {"v": 10**6})
    assert disk_load.weigh(two, time_of(1), time_of(1_400_000), 10**6) == (True, dict.fromkeys(two, 5000))


@pytest.mark.parametrize("count", [2_550_000, 2_700_000, 2_850_000])
def test_the_fewer_points_come_from_summaries(disk, monkeypatch, count):
    scanned, of_samples = [], summaries.of_samples
    monkeypatch.setattr(
        summaries, "of_samples", lambda *given: scanned.append(len(given[1])) or of_samples(*given)
    )
    history, asked = disk.signal_reader(), (time_of(1), time_of(count))
    history.envelope(*asked, disk_load.weigh({"v": history}, *asked, 10**6).points["v"])
    assert 0 < sum(scanned) < 1000


@pytest.mark.parametrize("from_end", [False, True])
def test_a_counted_read_is_weighed_by_a_range_that_has_all_its_samples(open_rig, from_end):  # noqa: F811
    rig = open_rig().configure(group_plan({"v": "u1"}))
    rig.write(np.zeros(1000))
    rig.restart(time_of(100) - time_of(1000))
    rig.write(np.zeros(50))
    reader = rig.signal_reader()
    assert len(reader.runs()) == 2
    for count in (1, 50, 51, 1000, 1001, 1050, 2000):
        start_ns, stop_ns = counted_range_ns(reader, *EVERYTHING, count, from_end=from_end)
        times_ns = (reader.last if from_end else reader.first)(*EVERYTHING, count).time_ns
        assert start_ns <= times_ns.min() <= times_ns.max() <= stop_ns
        if count <= 50:
            assert (start_ns == times_ns[0]) if from_end else (stop_ns == times_ns[-1])
