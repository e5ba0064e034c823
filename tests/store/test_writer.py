"""How long the rings are, and how much memory they take."""

import errno
import os
import subprocess
import sys
import time
from dataclasses import replace
from itertools import takewhile
from unittest import mock

import numpy as np
import pytest

from pipeline.errors import PipelineError
from pipeline.protocol.results import Gap
from pipeline.store import segment
from pipeline.store.chunks import STEP_BYTES, ChunkSupply
from pipeline.store.generation_table import NoRoomError
from pipeline.store.kernels.rings import CHUNK_BYTES
from pipeline.store.kernels.signal_group import BUCKET_SAMPLES
from pipeline.store.query.follower import BlockReader
from pipeline.store.writer import MAX_FROZEN, READING_S
from tests.store.forker import ROOT
from tests.store.rig import EVERYTHING, MIB, STEP_NS, assert_ramp, group_plan, time_of
from tests.store.stories import EVENTFUL, Story
from tests.support.hub import namespace
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("no_grace")


def set_retention(rig, **retention):
    rig.writer.retention = replace(rig.writer.retention, **retention)


def raw_count(rig):
    return rig.signal_reader().count(*EVERYTHING)


def test_the_rings_follow_the_window_and_a_cursor_misses_nothing(open_ramp):
    ramp = open_ramp(64 * MIB, 1.0)
    blocks = BlockReader(ramp.reader, "v")
    for window_s in (1.0, 5.0, 0.2):
        set_retention(ramp, window_s=window_s)
        for _ in range(16):
            ramp.run(500_000)
            assert_ramp(blocks.next_block(), ramp.count - 500_000, ramp.count)
        kept_samples = ramp.writer.retention.keep_s * 1e6
        assert window_s * 1e6 < kept_samples <= raw_count(ramp) < kept_samples + 200_000
        assert (
            4 * kept_samples < ramp.used_bytes < 4.4 * kept_samples + 8 * MIB
        )  # The pool, and older summaries.
        assert ramp.writer.notes == []
    assert ramp.signal_reader().measure(*EVERYTHING).count == ramp.count


def test_the_rings_follow_the_allowance_and_say_when_it_is_short(open_ramp):
    ramp = open_ramp(4 * MIB, 10.0)
    for allowance_mib in (4, 16, 2):
        set_retention(ramp, allowance_bytes=allowance_mib * MIB)
        ramp.run(5_000_000)
        assert ramp.used_bytes <= allowance_mib * MIB
        assert 4 * raw_count(ramp) > 0.55 * (allowance_mib - 1.5) * MIB
        (note,) = ramp.writer.notes
        assert f"window of 10 s and have {allowance_mib}.0 MiB" in note
        assert 54e6 < ramp.writer.wanted_bytes < 70e6
    set_retention(ramp, allowance_bytes=ramp.writer.wanted_bytes + MIB)
    assert raw_count(ramp.run(14_000_000)) >= 13_500_000
    assert ramp.writer.notes == []


@pytest.mark.parametrize("seed", range(4))
def test_the_allowance_is_never_exceeded(open_rig, seed):
    rig = open_rig(4 * MIB)
    story = Story(rig, group_plan({"v": "f8", "w": "i2"}, elements=100), seed)
    for _ in range(80):
        story.tell(1, 400, EVENTFUL)
        assert rig.used_bytes <= 4 * MIB
        assert rig.signal_reader().runs()[-1].stop_ns == story.truth.times_ns[-1]


def test_full_rings_keep_their_raw_samples_when_times_turn_uneven(open_ramp):
    ramp = open_ramp(16 * MIB).run(5_000_000)
    before = raw_count(ramp)
    ramp.write(np.zeros(100_000), offsets_ns=np.arange(100_000) * 1000 + np.arange(100_000) % 2)
    for _ in range(10):
        assert raw_count(ramp.run(200_000)) > 0.8 * before * 4 / 12


def test_a_slow_signal_keeps_its_min_samples(open_rig):
    rig = open_rig(window_s=1.0, scalar_samples=100_000).configure(group_plan({"v": "f8"}))
    for _ in range(30):
        rig.write(np.zeros(10_000), step_ns=10**6)
    assert 100_000 <= raw_count(rig) < 120_000


def test_a_signal_keeps_no_more_than_its_max_bytes(open_ramp):
    assert MIB <= 4 * raw_count(open_ramp(signal_bytes=MIB).run(2_000_000)) < 1.5 * MIB


def test_silence_costs_no_samples(open_ramp):
    ramp = open_ramp(window_s=1.0).run(1_000_000)
    ramp.configure(ramp.plan)
    for _ in range(5):
        ramp.maintain(idle_s=1000)
    assert_ramp(ramp.signal_reader().read(*EVERYTHING), 0, 1_000_000)


def test_an_earlier_generation_loses_its_raw_samples_and_then_goes(open_ramp):
    ramp = open_ramp(window_s=1.0).run(1_000_000)
    reader, earlier = ramp.configure(ramp.plan).run(3_000_000).signal_reader(), (0, time_of(999_999))
    assert reader.count(*earlier) < 50_000
    assert reader.measure(*earlier).count == 1_000_000
    ramp.write([0, 0], step_ns=700 * 10**9)
    assert reader.measure(*earlier).count == 0


def test_a_flood_of_configs_keeps_the_newest(open_ramp):
    ramp = open_ramp()
    for _ in range(3 * MAX_FROZEN):
        ramp.configure(ramp.plan).run(1)
    assert len(ramp.reader.generations()) <= MAX_FROZEN + 1
    assert_ramp(ramp.signal_reader().read(time_of(70), EVERYTHING[1]), 70, ramp.count)


def test_many_old_generations_give_way_before_the_raw_samples_of_a_recent_one(open_ramp):
    ramp = open_ramp(12 * MIB)
    for _ in range(MAX_FROZEN):
        ramp.configure(ramp.plan).run(1000)
    first = ramp.count
    for _ in range(2):
        ramp.configure(ramp.plan).run(500_000)
    assert len(ramp.reader.generations()) < MAX_FROZEN
    assert_ramp(ramp.signal_reader().read(time_of(first), EVERYTHING[1]), first, ramp.count)


def test_signals_that_cannot_fit_are_refused_with_both_sizes(open_rig):
    rig, plan = open_rig(2 * MIB), group_plan({f"s{number}": "f8" for number in range(256)})
    with pytest.raises(NoRoomError, match=r"at least [0-9.]+ MiB of rings.*allowed 2.0 MiB"):
        rig.configure(plan)
    set_retention(rig, allowance_bytes=rig.writer.wanted_bytes)
    rig.configure(plan).write([1.5])
    assert rig.signal_reader("s255").read(*EVERYTHING).values.tolist() == [1.5]


def test_memory_is_got_in_steps_that_wait_while_the_writer_is_behind(open_ramp):
    supply, looks_bytes = open_ramp(64 * MIB).writer.supply, []
    supply.collect(wait=True)

    def is_behind_after_one_step():
        looks_bytes.append(os.fstat(supply._fd).st_blocks * 512)
        return len(looks_bytes) > 1

    supply.is_writer_behind = is_behind_after_one_step
    supply.order(4 * MIB // CHUNK_BYTES)
    wait_until(lambda: len(looks_bytes) > 5)
    assert set(looks_bytes[1:]) == {looks_bytes[0] + STEP_BYTES}
    supply.collect(wait=True)
    assert os.fstat(supply._fd).st_blocks * 512 == looks_bytes[0] + 4 * MIB


def write_without_waiting_for_memory(ramp, updates):
    """As the pump does. Returns how often it had to call on Python."""
    writer, calls = ramp.writer, 0
    for _ in range(updates):
        ramp.append(np.arange(ramp.count, ramp.count + 10_000, dtype="i4"))
        ramp.count += 10_000
        ramp.rings.commit()
        if writer.supply.ready_chunks < writer.low_water_chunks:
            writer.maintain(ramp.next_ns / 1e9)
            calls += 1
    return calls


def test_a_ring_waits_for_slow_memory_and_drops_nothing(open_ramp, monkeypatch):
    ramp, back = open_ramp(128 * MIB).run(50_000), ChunkSupply._back_bytes
    monkeypatch.setattr(ChunkSupply, "_back_bytes", lambda *arguments: (time.sleep(0.01), back(*arguments)))
    write_without_waiting_for_memory(ramp, 1000)
    assert_ramp(ramp.signal_reader().read(*EVERYTHING), 0, ramp.count)


def test_a_writer_that_is_behind_goes_on_in_the_memory_that_it_has(open_ramp):
    ramp = open_ramp(128 * MIB).run(50_000)
    ramp.writer.supply.is_writer_behind = lambda: True
    assert write_without_waiting_for_memory(ramp, 1000) < 20
    assert ramp.writer.awaits_memory
    trace = ramp.signal_reader().read(*EVERYTHING)
    assert_ramp(trace, ramp.count - len(trace), ramp.count)
    ramp.writer.supply.is_writer_behind = lambda: False
    ramp.writer.maintain(ramp.next_ns / 1e9)
    assert not ramp.writer.awaits_memory


@pytest.fixture
def ten_mib_of_shared_memory(monkeypatch):
    back = ChunkSupply._back_bytes

    def back_if_room(supply, offset, size_bytes):
        if os.fstat(supply._fd).st_blocks * 512 + size_bytes > 10 * MIB:
            raise OSError(errno.ENOSPC, "No space left on device")
        back(supply, offset, size_bytes)

    monkeypatch.setattr(ChunkSupply, "_back_bytes", back_if_room)


@pytest.mark.usefixtures("ten_mib_of_shared_memory")
def test_full_shared_memory_gives_shorter_rings_and_a_new_config_still_starts(open_ramp):
    ramp = open_ramp(64 * MIB).run(5_000_000)
    assert any("shared memory is full" in note and "64.0 MiB allowed" in note for note in ramp.writer.notes)
    assert_ramp(ramp.signal_reader().read(time_of(4_500_000), EVERYTHING[1]), 4_500_000, 5_000_000)
    ramp.configure(group_plan({"v": "i4"} | {f"s{number}": "u1" for number in range(255)}))
    ramp.configure(group_plan({"v": "i4"})).run(5_000_000)
    assert_ramp(ramp.signal_reader().read(time_of(9_500_000), EVERYTHING[1]), 9_500_000, 10_000_000)


@pytest.mark.usefixtures("ten_mib_of_shared_memory")
def test_a_new_config_in_full_shared_memory_waits_until_the_last_samples_can_have_been_read(open_ramp):
    ramp = open_ramp(64 * MIB).run(5_000_000)
    plans = (group_plan({"v": "i4"} | {f"s{n}": "f8" for n in range(count)}) for count in range(0, 2000, 10))
    fitting = takewhile(lambda plan: ramp.writer.floor_bytes((plan,), b"") < 9.8 * MIB, plans)
    largest = list(fitting)[-1]
    with pytest.raises(NoRoomError, match="enlarge /dev/shm"):
        ramp.configure(largest)
    ramp.maintain(idle_s=1)
    assert_ramp(ramp.signal_reader().read(time_of(4_990_000), EVERYTHING[1]), 4_990_000, 5_000_000)
    with mock.patch("time.monotonic", return_value=time.monotonic() + READING_S):
        ramp.configure(largest)
    assert ramp.signal_reader().count(*EVERYTHING) == 0


def test_sparing_the_last_samples_never_exceeds_the_allowance(open_ramp):
    ramp = open_ramp(4 * MIB).run(5000)
    ramp.writer.supply.ran_out_s = time.monotonic()
    for _ in range(30):
        ramp.configure(ramp.plan).run(5000)
        assert ramp.writer.supply.backed_chunks * CHUNK_BYTES <= 4 * MIB


def test_a_range_that_ends_just_before_the_first_raw_sample_has_none(open_ramp):
    ramp = open_ramp().run(100)
    ramp.write(np.arange(100, 30_100), offsets_ns=np.arange(30_000) * STEP_NS + np.arange(30_000) % 2 * 400)
    ramp.rings.shed_raw(1.0)
    held = ramp.signal_reader().read(*EVERYTHING)
    assert held.values[0] % BUCKET_SAMPLES > 10
    assert [len(ramp.signal_reader().read(0, held.time_ns[0] - ns)) for ns in (10 * STEP_NS, 1, 0)] == [
        0,
        0,
        1,
    ]


def test_a_really_full_dev_shm_is_no_bus_error():
    script = """
from tests.store.rig import EVERYTHING, Ramp, assert_ramp
ramp = Ramp("rings").run(5_000_000)
trace = ramp.signal_reader().read(*EVERYTHING)
assert_ramp(trace, ramp.count - max(len(trace), 500_000), ramp.count)
print(*ramp.writer.notes)
"""
    command = [*namespace("mount", "mount -t tmpfs -o size=10m tmpfs /dev/shm"), sys.executable, "-c", script]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=100)
    assert (result.returncode, result.stderr) == (0, "")
    assert "shared memory is full" in result.stdout


def test_a_new_segment_in_full_shared_memory_is_refused_with_the_remedy(open_rig, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "posix_fallocate", no_room)
    with pytest.raises(PipelineError, match=r"shared memory is full .* enlarge /dev/shm"):
        open_rig()


def test_a_successor_keeps_the_samples_and_the_outage_is_a_gap(open_ramp):
    first = open_ramp().run(1000)
    first.writer.segment.counters[3] = 7
    first.close()
    second = open_ramp(first=5000).run(1000)
    trace = first.signal_reader().read(*EVERYTHING)
    assert trace.values.tolist() == [*range(1000), *range(5000, 6000)]
    assert trace.gaps == (Gap(time_of(999), time_of(5000), "outage"),)
    assert second.writer.segment.counters[3] == 7


def test_a_second_writer_is_refused(open_ramp, monkeypatch):
    monkeypatch.setattr(segment, "LOCK_WAIT_S", 0.05)
    ramp = open_ramp().run(10)
    with pytest.raises(PipelineError, match="another process is writing"):
        open_ramp()
    assert_ramp(ramp.run(10).signal_reader().read(*EVERYTHING), 0, 20)


def test_rings_of_another_release_are_refused(open_ramp):
    ramp = open_ramp()
    ramp.writer.segment.header.format = segment.FORMAT + 1
    with pytest.raises(PipelineError, match="another release"):
        ramp.signal_reader().extent()
