"""A raw UDP source's datagrams, through the kernel in simulated time."""

import numpy as np
import pytest

from pipeline.ingest.raw_format import RawFormat
from pipeline.ingest.sources.raw_udp import RawUdp
from pipeline.protocol.source_settings import SourceSettings
from tests.ingest.packets import MS, US, S
from tests.ingest.peer import listening
from tests.support import marte
from tests.support.hub import silent_address
from tests.support.marte import LAYOUT, records
from tests.support.netns import run_in_namespace

CLOCKS = {"both": {}, "time": {"counter_signal": ""}, "counter": {"time_signal": ""}}


@pytest.fixture
def raw_rig(make_rig):
    def make(layout=LAYOUT, **settings):
        return make_rig(
            raw=RawFormat(SourceSettings(label="", addr="127.0.0.1", marte_signals=layout, **settings))
        )

    return make


def play(rig, made, period_ns=MS, cycles=None):
    start_ns = rig.now_ns
    for cycle, record in zip(range(len(made)) if cycles is None else cycles, made, strict=True):
        rig.send([record.tobytes()], start_ns + cycle * period_ns)


def assert_holds(rig, made):
    for name in made.dtype.names:
        values = rig.read(name).values
        assert values.dtype == made[name].dtype
        assert values.tobytes() == made[name].tobytes(), name


@pytest.mark.parametrize("writers", [0, 1])
def test_unaligned_values_arrive_exactly_and_an_array_fills_its_cycle(raw_rig, writers):
    rig, made = raw_rig(writers=writers), records(range(1, 300))
    play(rig, made)
    rig.wait()
    assert_holds(rig, made)
    time_ns = rig.read("Wave").time_ns
    assert set(np.diff(time_ns)) == {250 * US}
    assert np.array_equal(time_ns[::4], rig.read("Level").time_ns)
    assert (rig.troubles, rig.causes("Wave"), rig.stream.notes) == ({}, [], [])


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("writers", [0, 1])
def test_skipped_cycles_are_gaps(raw_rig, clock, writers):
    cycles = [*range(1, 100), *range(101, 200), *range(230, 240)]
    rig, made = raw_rig(writers=writers, **CLOCKS[clock]), records(cycles)
    play(rig, made, cycles=cycles)
    rig.wait()
    assert_holds(rig, made)
    assert [(gap.cause, gap.lost_updates) for gap in rig.read("Wave").gaps] == [("loss", 1), ("loss", 30)]
    assert rig.troubles == {"lost_updates": 31}


def test_a_leap_after_the_first_cycle_does_not_stretch_its_array(raw_rig):
    rig, cycles = raw_rig(), [1, *range(84, 100)]
    play(rig, records(cycles), cycles=cycles)
    rig.wait()
    assert np.diff(rig.read("Wave").time_ns)[:5].tolist() == [250 * US] * 3 + [82_250 * US, 250 * US]


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("period_ns", [MS, S])
@pytest.mark.parametrize("writers", [1, 3])
def test_the_last_datagram_of_a_cycle_is_kept_and_none_stays_held(raw_rig, clock, period_ns, writers):
    rig, made = raw_rig(writers=writers, **CLOCKS[clock]), records(range(1, 21))
    made["Time"] = made["Counter"] * (period_ns // US)
    partial = made.copy()
    partial["Level"] = -1
    if writers > 1 and clock != "counter":
        partial["Counter"] -= 1  # A later GAM writes it.
    extra = max(writers - 1, 1)
    for cycle in range(len(made)):
        rig.send([partial[cycle].tobytes()] * extra, cycle * period_ns)
        rig.send([made[cycle].tobytes()], cycle * period_ns + min(period_ns // 2, 30 * MS))
    rig.wait()
    assert_holds(rig, made)
    assert rig.troubles == {"partial_cycles": 20 * extra}


def run_gams(make, order, made, period_ns=MS, lost=(), stall_ns=0, runs=1, **settings):
    """An application in which one GAM writes each signal, and then sends them all."""
    order = order.split()
    layout = ",".join(f"{each}@{order.index(each.partition(':')[0]) + 1}" for each in LAYOUT.split(","))
    rig = make(layout, writers=len(order), **settings)
    for _ in range(runs):
        memory, start_ns = np.zeros(1, made.dtype), rig.now_ns
        for cycle, record in enumerate(made):
            for place, name in enumerate(order):
                memory[name] = record[name]
                if (cycle, place) not in lost:
                    rig.send([memory.tobytes()], start_ns + cycle * period_ns + place * stall_ns)
        rig.wait(3 * S)
    return rig


ORDERS = ["Time Counter Flag Level Wave", "Level Counter Time Wave Flag", "Wave Flag Level Time Counter"]
ORDERS += ["Counter Wave Flag Level Time"]


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize(
    ("first", "period_ns", "stall_ns"), [(1, MS, 0), (0, MS, 0), (1, S, 0), (1, S, 60 * MS)]
)
def test_no_row_mixes_two_cycles_whichever_gam_writes_the_time(
    raw_rig, order, clock, first, period_ns, stall_ns
):
    made = records(range(first, 12))
    made["Time"] = made["Counter"] * (period_ns // US)
    rig = run_gams(raw_rig, order, made, period_ns, stall_ns=stall_ns, runs=2, **CLOCKS[clock])
    assert_holds(rig, np.tile(made, 2))
    assert rig.troubles == {"partial_cycles": 2 * 4 * len(made), "restarts": 1}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("place", range(5))
def test_a_cycle_that_lacks_a_datagram_is_a_gap(raw_rig, order, place):
    made = records(range(1, 21))
    rig = run_gams(raw_rig, order, made, lost={(10, place)})
    assert_holds(rig, np.delete(made, 10 - (place < order.split().index("Time"))))
    assert [(gap.cause, gap.lost_updates) for gap in rig.read("Level").gaps] == [("loss", 1)]


@pytest.mark.parametrize("order", ORDERS)
def test_gams_are_counted_where_the_time_stands_still(raw_rig, order):
    made = records(range(1, 200))
    made["Time"] = 0
    assert_holds(run_gams(raw_rig, order, made), made)


def test_closing_writes_the_held_datagram(raw_rig):
    rig, made = raw_rig(writers=1), records(range(1, 4))
    play(rig, made)
    rig.run_until(rig.now_ns)
    rig.stream.flush()
    assert_holds(rig, made)


@pytest.mark.parametrize("writers", [0, 1])
def test_a_time_that_stands_still_merges_no_cycles(raw_rig, writers):
    rig, made = raw_rig(writers=writers), records(range(1, 200))
    made["Time"] = 0
    play(rig, made)
    rig.wait(S)
    assert_holds(rig, made)


@pytest.mark.parametrize("counter_type", ["uint8", "int16", "uint32", "uint64"])
@pytest.mark.parametrize("writers", [0, 1])
def test_wraps_leave_no_seam(raw_rig, counter_type, writers):
    rig = raw_rig(f"Counter:{counter_type},Time:uint32", writers=writers)
    made = np.zeros(600, [("Counter", counter_type), ("Time", "u4")])
    made["Counter"] = np.arange(2**32 - 300, 2**32 + 300).astype(counter_type)
    made["Time"] = (2**32 + 1000 * np.arange(-200, 400)).astype("u4")
    play(rig, made)
    rig.wait()
    assert_holds(rig, made)
    assert set(np.diff(rig.read("Time").time_ns)) == {MS}
    assert (rig.troubles, rig.causes("Time")) == ({}, [])


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("writers", [0, 1])
@pytest.mark.parametrize("counter_type", ["uint8", "uint32"])
def test_each_pulse_is_an_epoch_and_costs_no_sample(raw_rig, clock, writers, counter_type):
    rig = raw_rig(f"Counter:{counter_type},Time:uint32", writers=writers, **CLOCKS[clock])
    # With no time, a narrow counter's way back to its start must be the shorter one.
    count = 100 if clock == "counter" else 200
    shot = np.array([(k, 1000 * k) for k in range(count)], [("Counter", counter_type), ("Time", "u4")])
    for _ in range(3):
        play(rig, shot)
        rig.wait(3 * S)
    assert_holds(rig, np.tile(shot, 3))
    assert (rig.troubles, rig.causes("Time")) == ({"restarts": 2}, ["restart"] * 2)


@pytest.mark.parametrize(
    ("time_type", "unit", "step"),
    [("uint64", "us", 2000), ("uint64", "ns", 2 * MS), ("uint32", "ms", 2), ("float64", "s", 0.002)],
)
@pytest.mark.parametrize("elements", [1, 4])
def test_a_named_time_counts_in_its_unit(raw_rig, time_type, unit, step, elements):
    rig = raw_rig(f"v:int8[4],at:{time_type}[{elements}]", time_signal="at", time_unit=unit)
    made = np.zeros(50, [("v", "i1", 4), ("at", time_type, (elements,))])
    made["at"] = step * np.arange(50 * elements).reshape(50, elements)
    play(rig, made, 2 * MS * elements)
    rig.wait()
    assert set(np.diff(rig.read("v").time_ns)) == {2 * MS * elements // 4}
    assert rig.troubles == {}


def test_arrival_serves_without_a_time_or_counter(raw_rig):
    rig, arrivals_ms = raw_rig("v:int32", writers=1), np.cumsum([3, 1, 7, 2] * 100)
    play(rig, np.full(400, 5, "i4"), cycles=arrivals_ms)
    rig.wait()
    assert rig.read().values.tolist() == [5] * 400
    assert np.array_equal(np.diff(rig.read().time_ns), np.diff(arrivals_ms) * MS)
    assert (rig.troubles, len(rig.stream.notes)) == ({}, 1)
    assert "timed by their arrival" in rig.stream.notes[0]


@pytest.mark.parametrize("seed", range(10))
def test_loss_reordering_and_wrong_lengths_leave_the_rest_in_order(raw_rig, seed):
    random, rig = np.random.default_rng(seed), raw_rig(writers=seed % 2)
    cycles = np.flatnonzero((random.random(300) > 0.05) | (np.arange(300) < 5))
    made, sizes = records(cycles), [0, 1, 24, 26, 60_000]
    late_ns = random.integers(0, 3 * MS, len(cycles))
    arrivals = [(k * MS + ns, [each.tobytes()]) for k, ns, each in zip(cycles, late_ns, made, strict=True)]
    rig.play([*arrivals, *((random.integers(300 * MS), [bytes(size)]) for size in sizes)])
    rig.wait()
    assert_holds(rig, made)
    assert (rig.counters.wrong_length, rig.counters.lost_updates) == (5, cycles[-1] + 1 - len(cycles))


def test_a_counter_with_a_stride_earns_a_note(raw_rig):
    source = SourceSettings(label="", addr=silent_address(), marte_signals=LAYOUT)
    rig, cycles = raw_rig(), range(0, 500, 10)
    play(rig, records(cycles), cycles=cycles)
    rig.wait()
    listener = RawUdp(rig.stream, source, 4096)
    listener.tick()
    notes = listener.notes
    listener.close()
    assert [note for note in notes if note.startswith("Counter rises by 10")]


def test_a_slow_sender_is_connected_between_its_cycles(raw_rig):
    source, rig = SourceSettings(label="", addr=silent_address(), marte_signals=LAYOUT), raw_rig()
    listener, states = RawUdp(rig.stream, source, 4096), []
    for record in records(range(1, 6)):
        rig.send([record.tobytes()], rig.now_ns)
        rig.wait(5 * S)
        listener.tick()
        states.append(listener.state)
    rig.wait(8 * S)
    listener.tick()
    listener.close()
    assert (states[2:], listener.state) == (["connected"] * 3, "disconnected")


def a_group_is_joined_where_the_user_says():
    with listening("127.0.0.1:5000", marte_signals="v:uint8", multicast_group="239.1.2.3") as listener:
        listener.until_note("nothing has arrived")
        marte.send([b"\1", b"\2", b"\3"], 5000, "239.1.2.3")
        assert listener.until_values(3) == [1, 2, 3]


def test_multicast():
    run_in_namespace(a_group_is_joined_where_the_user_says)
