import numpy as np
import pytest

from pipeline.archive import copier
from pipeline.archive.blocks import block_of_rings
from pipeline.archive.layout import LEVELS, SAMPLES
from pipeline.archive.rows import GAP
from pipeline.protocol.results import Gap
from pipeline.store.kernels.breakpoints import OVERLAPPING_EPOCH
from pipeline.store.kernels.signal_group import LOSS
from pipeline.store.writer import MAX_FROZEN
from tests.store.rig import EVERYTHING, MIB, assert_ramp, group_plan, time_of

SHORT = {"allowance_bytes": 8 * MIB, "window_s": 0.001, "signal_bytes": 400_000}


def test_only_the_range_and_the_signals_asked_for_are_copied(open_rig, disk_of):
    rig = open_rig().configure(group_plan({"v": "i4", "w": "f4"}))
    rig.write(np.arange(100))
    rig.skip(0)
    rig.write(np.arange(100, 9000))
    disk = disk_of(rig, names={"v"}, start_ns=time_of(100), stop_ns=time_of(8000)).close()
    trace = disk.signal_reader().read(*EVERYTHING)
    assert_ramp(trace, 100, 8001)
    assert not trace.gaps
    assert disk.reader.element_counts() == {"v": 1}
    assert (disk.copier.counts.written, disk.copier.counts.missed) == (7901, 0)


def test_a_lapped_copy_records_the_gap(open_ramp, disk_of):
    ramp = open_ramp(**SHORT).run(50_000)
    disk = disk_of(ramp).catch_up()
    ramp.run(3_000_000)
    oldest = int(ramp.signal_reader().read(*EVERYTHING).values[0])
    trace = disk.close().signal_reader().read(*EVERYTHING)
    assert trace.values.tolist() == [*range(50_000), *range(oldest, 3_050_000)]
    gap = Gap(time_of(49_999), time_of(oldest), "overrun")
    assert trace.gaps == disk.signal_reader().envelope(*EVERYTHING, 100).gaps == (gap,)
    assert disk.copier.counts.missed == oldest - 50_000 > 0
    assert disk.copier.counts.missed_by_signals == {("v",): oldest - 50_000}


@pytest.mark.parametrize("is_killed", [False, True])
def test_generations_that_went_unseen_are_counted_and_marked(open_rig, disk_of, is_killed):
    rig = open_rig().configure(group_plan({"v": "i4", "w": "i4"}))
    rig.write(np.arange(100))
    disk = disk_of(rig, names={"v"}).catch_up()
    rig.write(np.arange(100, 150))
    rig.configure(group_plan({"w": "i4"})).write(np.arange(7))
    for first in range(150, 150 + 10 * (MAX_FROZEN + 4), 10):
        rig.configure(group_plan({"v": "i4"})).write(np.arange(first, first + 10))
    if is_killed:
        disk.crash()
    oldest = int(rig.signal_reader().read(*EVERYTHING).values[0])
    trace = disk.close().signal_reader().read(*EVERYTHING)
    assert trace.values.tolist() == [*range(100), *range(oldest, first + 10)]
    assert (trace.gaps[0].cause, disk.copier.counts.missed) == ("overrun", oldest - 100)
    assert oldest > 150


@pytest.mark.parametrize("has_history", [False, True])
def test_a_copier_forgets_the_generations_that_have_left_the_rings_and_repeats_nothing(
    open_rig, disk_of, has_history
):
    rig = open_rig().configure(group_plan({"v": "i4"}))
    history = disk_of(rig, "history")
    disk = disk_of(rig, history=history.reader if has_history else None)
    for first in range(0, 20 * MAX_FROZEN, 10):
        rig.configure(group_plan({"v": "i4"})).write(np.arange(first, first + 10))
        if has_history:
            history.catch_up()
        disk.catch_up()
    assert len(disk.catch_up().copier._cursors) <= MAX_FROZEN + 1
    assert disk.close().signal_reader().read(*EVERYTHING).values.tolist() == [*range(first + 10)]
    assert (disk.copier.counts.written, disk.copier.counts.missed) == (first + 10, 0)


def test_an_epoch_that_went_unseen_is_counted_though_another_overlaps_it(open_rig, disk_of):
    rig = open_rig(**SHORT).configure(group_plan({"v": "i4"}))
    rig.write(np.arange(100))
    disk = disk_of(rig).catch_up()
    rig.write(np.arange(100, 5000))
    rig.restart(-2_000_000)
    for first in range(5000, 3_005_000, 50_000):
        rig.write(np.arange(first, first + 50_000), step_ns=10**7)  # So that even its summaries expire.
    trace = disk.close().signal_reader().read(*EVERYTHING)
    assert [gap.cause for gap in trace.gaps] == ["overrun"]
    assert disk.copier.counts.missed == 3_005_000 - len(trace)


def test_the_history_serves_what_the_rings_have_lost(open_ramp, disk_of):
    ramp = open_ramp(**SHORT)
    history = disk_of(ramp, "history")
    for number in range(60):
        ramp.run(50_000)
        history.catch_up(number)
    ramp.run(20_000)
    assert ramp.signal_reader().count(*EVERYTHING) < 10**6
    copy = disk_of(ramp, start_ns=time_of(777), history=history.reader).close()
    trace = copy.signal_reader().read(*EVERYTHING)
    assert_ramp(trace, 777, 3_020_000)
    assert not trace.gaps
    assert copy.signal_reader().measure(*EVERYTHING).mean == (777 + 3_019_999) / 2


@pytest.mark.parametrize("new_configs", [0, MAX_FROZEN + 2])
def test_a_copy_that_had_caught_up_and_is_lapped_goes_back_to_the_history(open_ramp, disk_of, new_configs):
    ramp = open_ramp(**SHORT).run(1000)
    history = disk_of(ramp, "history")
    copy = disk_of(ramp, history=history.reader).catch_up()
    for number in range(80):
        ramp.run(5000)
        history.catch_up(number)
        if number < new_configs:
            ramp.configure(group_plan({"v": "i4"}))
    assert ramp.signal_reader().read(*EVERYTHING).values[0] > 10_000
    assert_ramp(copy.close().signal_reader().read(*EVERYTHING), 0, 401_000)
    assert copy.copier.counts.missed == 0


def test_the_history_serves_what_is_overwritten_between_a_look_and_a_read(open_ramp, disk_of, monkeypatch):
    ramp = open_ramp(**SHORT).run(50_000)
    history = disk_of(ramp, "history").close()

    def overtaken(*arguments):
        ramp.run(1_000_000)
        return block_of_rings(*arguments)

    monkeypatch.setattr(copier, "block_of_rings", overtaken)
    shot = disk_of(ramp, start_ns=time_of(777), stop_ns=time_of(9999), history=history.reader).close()
    assert_ramp(shot.signal_reader().read(*EVERYTHING), 777, 10_000)


def test_the_rings_summaries_add_nothing_to_a_range_that_the_history_has_raw(open_ramp, disk_of):
    ramp = open_ramp(**SHORT)
    history = disk_of(ramp, "history")
    for number in range(30):
        ramp.run(50_000)
        history.catch_up(number)
    range_ns = {"start_ns": time_of(777), "stop_ns": time_of(99_999)}
    copy = disk_of(ramp, **range_ns, history=history.reader, keeps_summaries=True).close()
    assert_ramp(copy.signal_reader().read(*EVERYTHING), 777, 100_000)
    assert (copy.copier.counts.summarised, copy.signal_reader().measure(*EVERYTHING).count) == (0, 99_223)


def test_summaries_can_stand_in_for_samples_that_are_gone(open_ramp, disk_of):
    ramp = open_ramp(**SHORT).run(1_000_000)
    ramp.lose(5000)
    ramp.run(2_000_000)
    disk = disk_of(ramp, keeps_summaries=True).close()
    history, raw = disk.signal_reader(), ramp.signal_reader().read(*EVERYTHING)
    assert_ramp(history.read(*EVERYTHING), raw.values[0], 3_005_000)
    trace = history.envelope(*EVERYTHING, 100)
    assert (trace.values[0], trace.values[-1]) == (0, 3_004_999)
    assert trace.gaps == (Gap(time_of(999_999), time_of(1_005_000), "loss", 1),)
    assert history.measure(*EVERYTHING).count == 3_000_000
    assert disk.copier.counts.summarised == 3_000_000 - len(raw) > 0


@pytest.mark.parametrize("now_s", [0, 10, 50])
def test_a_successor_completes_each_level_of_summaries(open_ramp, disk_of, now_s):
    ramp = open_ramp()
    disk = disk_of(ramp)
    for at_s in (0, now_s, 2 * now_s):
        ramp.run(70_001)
        disk.catch_up(at_s)
    ramp.run(333)
    disk.catch_up(2 * now_s).crash()
    for level in LEVELS:
        measured = disk.signal_reader().measure(*EVERYTHING)
        assert (measured.count, measured.minimum, measured.maximum) == (210_336, 0, 210_335)
        for path in disk.segments(level):
            path.unlink()


def test_a_successor_writes_a_torn_batch_again(open_ramp, disk_of):
    ramp = open_ramp().run(1000)
    disk = disk_of(ramp).catch_up()
    ramp.lose(10)
    ramp.run(1000)
    disk.catch_up().copier.abandon()
    (path,) = disk.segments(SAMPLES)
    path.write_bytes(path.read_bytes()[:-100])
    disk.crash()
    trace = disk.close().signal_reader().read(*EVERYTHING)
    assert trace.values.tolist() == [*range(1000), *range(1010, 2010)]
    assert trace.gaps == (Gap(time_of(999), time_of(1010), "loss", 1),)


@pytest.mark.parametrize("is_new_config", [False, True])
def test_a_range_has_nothing_of_an_epoch_that_is_hidden_there(open_rig, disk_of, is_new_config):
    rig = open_rig().configure(group_plan({"v": "i4"}))
    rig.write(np.zeros(9000))
    if is_new_config:
        rig.add_breakpoint(OVERLAPPING_EPOCH, -7_999_500)
        rig.configure(rig.plan)
    else:
        rig.restart(-7_999_500)
    rig.write(np.ones(3000))
    trace = (
        disk_of(rig, start_ns=time_of(2000), stop_ns=time_of(3000)).close().signal_reader().read(*EVERYTHING)
    )
    assert (trace.values.tolist(), trace.gaps) == ([1] * 1000, ())
    # A capture that the later epoch has not reached is still worth keeping.
    assert (
        len(disk_of(rig, "ahead", start_ns=time_of(8000)).close().signal_reader().read(*EVERYTHING)) == 1000
    )


@pytest.mark.parametrize("is_new_config", [False, True])
def test_a_capture_has_nothing_of_an_epoch_that_came_after_it(open_rig, disk_of, is_new_config):
    rig = open_rig().configure(group_plan({"v": "i4"}))
    rig.write(np.full(9000, -1))
    rig.restart(-8_500_000)
    rig.write(np.zeros(8500))
    until = rig.signal_reader().runs()[-1].stream.last
    if is_new_config:
        rig.add_breakpoint(OVERLAPPING_EPOCH, -7_999_500)
        rig.configure(rig.plan)
    else:
        rig.restart(-7_999_500)
    rig.write(np.ones(3000))
    shot = disk_of(rig, start_ns=time_of(2000), stop_ns=time_of(3000), until=until).close()
    assert shot.signal_reader().read(*EVERYTHING).values.tolist() == [0] * 1001


def test_a_copy_that_starts_at_a_gap_leaves_it_in_the_history(open_ramp, disk_of):
    ramp = open_ramp().run(512)
    ramp.lose(10)
    history = disk_of(ramp.run(512), "history").close()
    (span,) = history.reader.spans("v", None)
    span.view.block([0], 512, 1024).drop_first_gap()
    assert span.view.block([0], 0, 1024).finest.heads[GAP].tolist() == [0, 0, LOSS, 0]


def test_what_is_sealed_can_be_evicted_without_leaving_a_hole(open_ramp, disk_of):
    disk = disk_of(open_ramp().run(10_000), segment_bytes=1).catch_up(0).catch_up(10)
    for path in (*disk.segments(SAMPLES), *disk.segments(0), *disk.segments(1), *disk.segments(2)):
        path.unlink()
    assert disk.signal_reader().measure(*EVERYTHING).count == 10_000
