"""The first or last n samples, and a range in blocks, agree with a whole read wherever the samples are."""

import numpy as np
import pytest

from pipeline.store.reader import RingView
from tests.archive.disk import Disk
from tests.store.rig import EVERYTHING, MIB, assert_ramp, group_plan, time_of


@pytest.fixture
def rig(open_rig):
    """Arrays of 4, with a loss, a new CONFIG, and a run that overlaps the first."""
    rig = open_rig().configure(group_plan({"v": "i4", "w": "f8"}, elements=4))
    rig.write(np.arange(400))
    rig.skip(10**6, "loss", 1)
    rig.write(np.arange(400, 600))
    rig.configure(group_plan({"w": "f8", "v": "i8"}, elements=4)).write(np.arange(600, 800))
    rig.restart(-500_000)
    rig.write(np.arange(800, 1000))
    return rig


@pytest.fixture(params=["rings", "disk"])
def readers(request, rig, tmp_path):
    return (rig if request.param == "rings" else Disk(tmp_path, rig).close()).signal_reader


@pytest.mark.parametrize("element", [None, 3])
def test_the_ends_are_those_of_a_whole_read(readers, element):
    reader = readers("v", element)
    times_ns = reader.read(*EVERYTHING).time_ns
    for range_ns in (EVERYTHING, (times_ns[7], times_ns[-9]), (times_ns[0] - 9, times_ns[0] - 1)):
        whole = reader.read(*range_ns)
        for count in (1, 2, 50, 100, 200, 201, 400, 401, 600, 801, 1000, 5000):
            for trace, kept in (
                (reader.first(*range_ns, count), slice(count)),
                (reader.last(*range_ns, count), slice(-count, None)),
            ):
                assert np.array_equal(trace.values, whole.values[kept])
                assert np.array_equal(trace.time_ns, whole.time_ns[kept])
                assert set(trace.gaps) <= set(whole.gaps)
                assert count <= len(whole) or (trace.gaps, trace.seams) == (whole.gaps, whole.seams)
            for number in (count - 1, -count):
                expected_ns = whole.time_ns[number] if count <= len(whole) else None
                assert reader.time_of_nth(*range_ns, number) == expected_ns


def test_only_the_gaps_among_the_samples_are_given(readers):
    reader = readers("v")
    assert [gap.cause for gap in reader.first(*EVERYTHING, 500).gaps] == ["loss"]
    assert [gap.cause for gap in reader.last(*EVERYTHING, 500).gaps] == ["config", "restart"]


@pytest.mark.parametrize("max_samples", [1, 7, 200, 10**6])
def test_blocks_have_each_sample_and_each_gap_once(readers, max_samples):
    whole = readers("v").read(*EVERYTHING)
    blocks = list(readers("v").range(*EVERYTHING).blocks(["v", "w"], max_samples))
    assert max(len(block.time_ns) for block in blocks) <= max_samples
    assert np.array_equal(np.concatenate([block.time_ns for block in blocks]), whole.time_ns)
    for column in range(2):
        assert np.array_equal(np.concatenate([block.values[column] for block in blocks]), whole.values)
    assert tuple(gap for block in blocks for gap in block.gaps) == whole.gaps
    assert {block.run for block in blocks} == {0, 1}


def test_a_count_passes_over_expired_samples_and_says_so(open_ramp):
    ramp = open_ramp(2 * MIB).run(20_000)
    ramp.writer.add_hold("held", time_of(5000), time_of(5099), 2**40)
    reader = ramp.run(3_000_000).signal_reader()
    in_rings = reader.count(time_of(100_000), EVERYTHING[1])
    assert_ramp(reader.last(*EVERYTHING, in_rings), ramp.count - in_rings, ramp.count)
    assert not reader.last(*EVERYTHING, in_rings).gaps
    further = reader.last(*EVERYTHING, in_rings + 1)
    assert (further.values[0], [gap.cause for gap in further.gaps]) == (5099, ["expired"])


def test_the_gaps_among_expired_samples_are_not_listed_on_the_way(open_ramp, monkeypatch):
    ramp = open_ramp(4 * MIB)
    for _ in range(50):
        ramp.run(1000).lose(10)
    ramp.run(3_000_000)
    listed, gaps = [], RingView.gaps
    monkeypatch.setattr(RingView, "gaps", lambda *asked: listed.extend(rows := gaps(*asked)) or rows)
    trace = ramp.signal_reader().first(time_of(0), EVERYTHING[1], 1)
    assert (len(trace), [gap.cause for gap in trace.gaps], listed) == (1, ["expired"], [])


def test_the_first_samples_are_found_again_if_the_writer_takes_them(open_ramp, monkeypatch):
    ramp, samples = open_ramp(2 * MIB).run(50_000), RingView.samples

    def overtake(*arguments):
        monkeypatch.undo()
        ramp.run(3_000_000)
        return samples(*arguments)

    monkeypatch.setattr(RingView, "samples", overtake)
    trace = ramp.signal_reader().first(time_of(0), EVERYTHING[1], 10)
    first = int(ramp.signal_reader().read(*EVERYTHING).values[0])
    assert_ramp(trace, first, first + 10)
    assert [gap.cause for gap in trace.gaps] == ["expired"]


def test_the_newest_samples_do_not_touch_the_disk(open_ramp, tmp_path, monkeypatch):
    disk = Disk(tmp_path, open_ramp().run(50_000)).catch_up()
    monkeypatch.setattr(disk.reader, "spans", None)
    assert_ramp(disk.signal_reader(with_rings=True).last(*EVERYTHING, 10), 49_990, 50_000)
