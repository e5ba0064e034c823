"""`add_hold` and `release`: a range outlasts the rings by sharing their chunks."""

import os
from types import SimpleNamespace

import numpy as np
import pytest

from pipeline.protocol.results import Gap
from pipeline.store import chunks
from pipeline.store.generation_table import GenerationTable, NoRoomError
from pipeline.store.writer import MAX_HELD
from tests.store.rig import EVERYTHING, MIB, assert_ramp, group_plan, time_of
from tests.store.stories import EVENTFUL, Story
from tests.store.truth import check_measurement

NO_LIMIT = 2**40


def add_hold(ramp, hold, first, end, max_bytes=NO_LIMIT):
    ramp.writer.add_hold(hold, time_of(first), time_of(end - 1), max_bytes)


def read(ramp, first, end):
    return ramp.signal_reader().read(time_of(first), time_of(end - 1))


def check_hold(truth, reader, start_ns, stop_ns):
    times_ns, values = truth.within(start_ns, stop_ns)
    measured = reader.measure(start_ns, stop_ns)
    check_measurement(measured, values)
    assert measured.resolution_ns == 0
    if len(times_ns) > 1:  # Its outermost samples may border on what has expired.
        truth.check_all(reader, times_ns[0] + 1, times_ns[-1] - 1, 50)


@pytest.mark.parametrize("seed", range(6))
def test_overlapping_holds_against_brute_force(open_rig, seed):
    """Some holds are of summaries only, or are made too late; they must not hide the others."""
    rig = open_rig(6 * MIB)
    story = Story(rig, group_plan({"v": "f8", "w": "u1"}, elements=10), seed)
    events, held = [event for event in EVENTFUL if event != "overlap"], []
    for number in range(4):
        truth, rng = story.tell(6, 2000, events).truth, story.rng
        raw_ns = rig.signal_reader().read(*EVERYTHING).time_ns[-20_000:]
        held.append(sorted(int(each + rng.integers(-1, 2)) for each in rng.choice(raw_ns, 2)))
        rig.writer.add_hold(f"raw{number}", *held[-1], NO_LIMIT)
        rig.writer.add_hold(f"coarse{number}", *truth.random_range(rng), 0)
    for _ in range(6):
        story.tell(8, 8000, ["none"])
        for hold_ns in held:
            check_hold(truth, rig.signal_reader(), *hold_ns)
    rig.writer.add_hold("late", *EVERYTHING, NO_LIMIT)
    rig.configure(story.plan).write(np.zeros(10), step_ns=10**11)  # Every parent ages away.
    for hold_ns in held:
        check_hold(story.truths["w"], rig.signal_reader("w"), *hold_ns)
    for hold in rig.writer.holds:
        rig.writer.release(hold)
    assert rig.signal_reader().count(*EVERYTHING) == 10


def test_a_hold_is_whole_at_each_stage_of_the_rings_passing_it(open_ramp):
    ramp = open_ramp(3 * MIB).run(150_000)
    add_hold(ramp, "h", 30_001, 120_003)
    for _ in range(60):
        reader = ramp.run(10_000).signal_reader()
        trace = read(ramp, 30_001, 120_003)
        assert_ramp(trace, 30_001, 120_003)
        assert trace.gaps == ()
        check_measurement(reader.measure(*EVERYTHING), np.arange(ramp.count))
    trace = reader.read(*EVERYTHING)
    assert trace.values[0] == 30_001
    assert trace.gaps == (Gap(time_of(120_002), trace.time_ns[90_002], "expired"),)


def test_a_hold_within_one_bucket_is_not_counted_twice(open_ramp):
    ramp = open_ramp(2 * MIB).run(10_000)
    add_hold(ramp, "h", 5000, 5010)
    check_measurement(ramp.run(1_000_000).signal_reader().measure(*EVERYTHING), np.arange(ramp.count))
    assert_ramp(read(ramp, 0, 10_000), 5000, 5010)


def test_a_hold_that_is_raw_only_at_its_end_loses_no_sample_at_the_seam(open_ramp):
    ramp = open_ramp(2 * MIB).run(1_000_000)
    add_hold(ramp, "h", 0, 990_003)
    assert 0 < ramp.signal_reader().count(time_of(0), time_of(990_002)) < 990_003
    check_measurement(ramp.run(1_000_000).signal_reader().measure(*EVERYTHING), np.arange(ramp.count))


def test_a_gap_at_the_edge_of_a_hold_is_still_shown(open_ramp):
    ramp = open_ramp(2 * MIB).run(1000)
    ramp.lose(1000)
    ramp.run(1000).lose(1000)
    add_hold(ramp.run(1000), "h", 1500, 3500)
    reader = ramp.run(1_000_000).signal_reader()
    for first in (1000, 3000):
        gap = Gap(time_of(first - 1), time_of(first + 1000), "loss", 1)
        for start, stop in ((100, 200), (400, 600), (800, 900)):
            assert reader.envelope(time_of(first + start), time_of(first + stop), 10).gaps == (gap,)


@pytest.mark.parametrize("max_bytes", [2 * MIB, 0])
def test_past_max_bytes_a_hold_has_summaries_of_its_whole_range(open_ramp, max_bytes):
    ramp = open_ramp().run(3_000_123)
    add_hold(ramp, "h", 0, ramp.count, max_bytes)
    ramp.configure(group_plan({"other": "u1"})).write([0, 0], step_ns=10**12)  # The parent ages away.
    assert [each.catalog.hold for each in ramp.reader.generations()] == ["h", ""]
    reader = ramp.signal_reader()
    assert reader.count(*EVERYTHING) < 20_000
    check_measurement(reader.measure(*EVERYTHING), np.arange(3_000_123))
    trace = reader.envelope(*EVERYTHING, 1000)
    assert (trace.values[0], trace.values[-1]) == (0, 3_000_122)
    zoomed = reader.envelope(time_of(10_000), time_of(20_000), 1000)
    assert zoomed.resolution_ns == (255_000 if max_bytes else 4_095_000)


def test_a_hold_outlives_its_parent_and_its_writer(open_ramp):
    first = open_ramp(3 * MIB).run(100_000)
    first.writer.add_hold("h", time_of(20_000) - 500, time_of(80_000) - 500, NO_LIMIT)
    first.close()
    second = open_ramp(2 * MIB, 1.0, first=10**9).run(1_000_000)
    second.write([0, 0], step_ns=10**12)  # The parent ages away.
    assert second.writer.holds == {"h"}
    assert_ramp(read(second, 0, 100_000), 20_000, 80_000)
    assert second.signal_reader().extent()[0] == time_of(20_000)
    second.writer.release("h")
    assert second.signal_reader().extent()[0] >= time_of(10**9)


def test_a_hold_and_a_newer_run_over_it_both_answer(open_ramp):
    ramp = open_ramp(3 * MIB).run(100_000)
    add_hold(ramp, "h", 0, 100_000)
    ramp.restart(-50_000 * 1000)
    ramp.write(np.full(60_000, -1))
    trace = read(ramp, 0, 100_000)
    assert np.array_equal(trace.values, [*range(100_000), *[-1] * 50_000])
    assert trace.gaps == (Gap(time_of(99_999), time_of(50_000), "restart"),)
    assert_ramp(read(ramp.run(1_000_000), 0, 100_000).by_run()[0], 0, 100_000)


@pytest.mark.parametrize("is_capture", [False, True])
def test_a_hold_has_each_run_in_its_range_and_a_captures_only_its_own(open_ramp, no_grace, is_capture):
    ramp = open_ramp(8 * MIB).run(300_000)
    for _ in range(2):
        ramp.restart(-300_000 * 1000)
        ramp.run(300_000)
    position = ramp.signal_reader().runs()[1].stream.last if is_capture else None
    # There is no room for the samples between the runs' parts of the range.
    ramp.writer.add_hold("h", time_of(1000), time_of(1999), 2 * MIB, position)
    values = read(ramp.run(3_000_000), 1000, 2000).values
    firsts = [301_000] if is_capture else [1000, 301_000, 601_000]
    assert np.array_equal(values, np.concatenate([np.arange(first, first + 1000) for first in firsts]))


def test_a_hold_costs_no_copy_and_memory_comes_back_on_release(open_ramp, no_grace):
    ramp = open_ramp(8 * MIB).run(3_000_000)
    steady_bytes, steady_count = ramp.used_bytes, ramp.signal_reader().count(*EVERYTHING)
    add_hold(ramp, "h", 2_000_000, 3_000_000)
    assert ramp.used_bytes < steady_bytes + MIB
    assert 11 * MIB < ramp.run(3_000_000).used_bytes < 13 * MIB
    assert ramp.signal_reader().count(time_of(3_000_000), EVERYTHING[1]) > 0.9 * steady_count
    ramp.writer.release("h")
    assert ramp.run(1_000_000).used_bytes <= 8 * MIB
    assert ramp.signal_reader().count(0, time_of(3_000_000)) == 0


def test_rounds_of_holds_leak_nothing(open_ramp, no_grace):
    ramp = open_ramp(2 * MIB)
    for _ in range(300):
        add_hold(ramp.run(20_000), "h", ramp.count - 30_000, ramp.count)
        ramp.run(20_000).writer.release("h")
    assert ramp.run(1_000_000).used_bytes <= 2 * MIB
    assert len(ramp.reader.generations()) == 1


def test_a_reader_in_the_middle_of_a_released_hold_touches_no_freed_memory(open_ramp, monkeypatch):
    """In a full /dev/shm that would be a bus error. Here it shows as memory that the reader takes."""
    monkeypatch.setattr(chunks, "GRACE_S", 600.0)
    ramp = open_ramp(8 * MIB).run(3_000_000)
    add_hold(ramp, "h", 2_900_000, 3_000_000)
    hold = ramp.reader.generations()[-1]
    table = hold.metadata[: hold.layout.catalog_offset]
    before = table.tobytes()
    ramp.writer.release("h")
    ramp.maintain(idle_s=1)
    used_bytes = ramp.used_bytes
    assert (hold.is_listed, table.tobytes() == before, ramp.used_bytes) == (False, True, used_bytes)

    monkeypatch.setattr(chunks, "GRACE_S", 0.0)
    with monkeypatch.context() as full:
        full.setattr(os, "fstatvfs", lambda _: SimpleNamespace(f_bavail=0, f_frsize=4096))
        ramp.maintain(idle_s=1)
        assert ramp.used_bytes >= used_bytes
    ramp.maintain(idle_s=1)
    assert ramp.used_bytes < used_bytes
    assert not table.any()


def test_a_range_with_no_samples_holds_nothing(open_ramp):
    ramp = open_ramp().run(10)
    add_hold(ramp, "h", 100, 200)
    ramp.writer.release("never held")
    assert ramp.writer.holds == set()


def test_too_many_holds_are_refused_and_leave_room_for_a_config(open_ramp):
    ramp = open_ramp().run(10)
    for number in range(MAX_HELD):
        add_hold(ramp, str(number), 0, 10)
    with pytest.raises(NoRoomError, match=f"{MAX_HELD} captures"):
        add_hold(ramp, "one more", 0, 10)
    for _ in range(100):
        ramp.configure(ramp.plan).append([0])
    assert len(ramp.writer.holds) == MAX_HELD
    assert_ramp(read(ramp, 0, 10), 0, 10)


def test_a_hold_that_fails_half_way_is_undone(open_ramp, monkeypatch):
    ramp = open_ramp().run(10)
    ramp.configure(ramp.plan).run(10)
    prepare = GenerationTable.prepare

    def prepare_once(table, *arguments):
        if ramp.writer.holds:
            raise NoRoomError("full")
        return prepare(table, *arguments)

    monkeypatch.setattr(GenerationTable, "prepare", prepare_once)
    with pytest.raises(NoRoomError):
        add_hold(ramp, "h", 0, 20)
    assert ramp.writer.holds == set()
