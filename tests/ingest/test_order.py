"""Updates that are missing, late, repeated or out of sequence."""

import numpy as np
import pytest

from pipeline.ingest.kernels.sequence import SLOT_COUNT
from pipeline.wire.udps import HEADER, MAGIC, PacketType
from tests.ingest.packets import MS, Format, S, bursts, scalar, signal
from tests.ingest.rig import ALL_TIME, START_NS

FORM = scalar()


def paced(numbers, period_ns=MS, start_ns=0, first_counter=0):
    return [(start_ns + k * period_ns, FORM.update(first_counter + k, k * period_ns, k)) for k in numbers]


def test_missing_updates_are_a_marked_gap_at_each_zoom(make_rig):
    rig = make_rig(form := bursts(1000, 1e6), clock="fixed")
    rig.play(((k + 1) * MS, form.update(k, k * MS, k * MS, 5)) for k in range(300) if not 100 <= k <= 109)
    rig.wait()
    times_ns = rig.read().time_ns
    assert np.array_equal(times_ns - times_ns[0], np.r_[:100_000, 110_000:300_000] * 1000)
    assert rig.troubles == {"lost_updates": 10}
    for width_ns in (10 * S, 100 * MS, 20 * MS):
        centre_ns = int(times_ns[0]) + 105 * MS
        view = rig.signal_reader().envelope(centre_ns - width_ns // 2, centre_ns + width_ns // 2, 2400)
        (gap,) = view.gaps
        assert (gap.stop_ns - gap.start_ns, gap.cause, gap.lost_updates) == (10 * MS + 1000, "loss", 10)
        assert set(view.values) == {5}


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 1, 3), (2, 0, 1, 3)])
def test_time_and_counter_wrap_seamlessly(make_rig, order):
    rig = make_rig(form := bursts(1, time_type="u4"))
    stamps_us, counters = [4294965296, 4294966296, 0, 1000], [4294967294, 4294967295, 0, 1]
    rig.play((at * MS, form.update(counters[k], k * MS, stamps_us[k], k)) for at, k in enumerate(order))
    rig.wait()
    trace = rig.read()
    assert (trace.values.tolist(), np.diff(trace.time_ns).tolist(), trace.gaps) == (
        [0, 1, 2, 3],
        [MS] * 3,
        (),
    )
    assert rig.troubles.keys() <= {"reordered_updates"}


@pytest.mark.parametrize(("early", "held"), [((198, 199), 0), ((199, 198), 9)], ids=["orderly", "reordering"])
def test_full_sockets_end_the_wait_for_missing_updates_unless_the_network_reorders(make_rig, early, held):
    rig = make_rig(FORM)
    rig.stream.memory.sequence.overflow_end_ns = START_NS + S
    rig.play(paced(range(198)))
    rig.send([each for k in early for each in FORM.update(k, k * MS, k)], 199 * MS)
    rig.play(paced(range(201, 210)))
    rig.wait(5 * MS)
    assert rig.stream.memory.sequence.held == held
    rig.wait()
    assert rig.read().values.tolist() == [*range(200), *range(201, 210)]


def test_an_update_held_for_a_missing_one_is_released_within_50_ms(make_rig):
    rig = make_rig(FORM)
    rig.play(paced([*range(200), 201]))
    rig.wait(30 * MS)
    assert rig.read().values[-1] == 199
    rig.wait(20 * MS)
    assert rig.read().values[-1] == 201
    assert rig.troubles == {"lost_updates": 1}


def test_an_overtaken_update_takes_its_place(make_rig):
    rig = make_rig(FORM)
    rig.play((at_ns + 30 * MS * (k == 100), update) for k, (at_ns, update) in enumerate(paced(range(200))))
    rig.wait()
    assert rig.read().values.tolist() == list(range(200))
    assert rig.troubles == {"reordered_updates": 1}


@pytest.mark.parametrize(
    ("period_ns", "overtaken_by", "troubles"),
    [
        (4000, 9000, {"reordered_updates": 1}),
        (1200, 2000, {"reordered_updates": 1}),
        (1200, 3000, {"lost_updates": 1, "late_updates": 1}),
    ],
)
def test_only_a_very_fast_stream_waits_for_less(make_rig, period_ns, overtaken_by, troubles):
    rig, numbers = make_rig(FORM), range(16_000)
    arrivals = paced(numbers, period_ns)
    arrivals[5000] = (5000 + overtaken_by) * period_ns, arrivals[5000][1]
    rig.play(arrivals)
    rig.wait()
    assert rig.troubles == troubles
    assert rig.read().values.tolist() == [k for k in numbers if k != 5000 or "lost_updates" not in troubles]


def test_an_update_that_comes_too_late_stays_lost(make_rig):
    rig = make_rig(FORM)
    rig.play((at_ns + 80 * MS * (k == 100), update) for k, (at_ns, update) in enumerate(paced(range(200))))
    rig.wait()
    assert rig.read().values.tolist() == [k for k in range(200) if k != 100]
    assert rig.troubles == {"lost_updates": 1, "late_updates": 1}


@pytest.mark.parametrize("period_ns", [MS, 20 * MS, S])
@pytest.mark.parametrize("delay_ns", [0, 5 * MS, 300 * MS])
def test_a_stream_that_arrives_twice_is_stored_once(make_rig, period_ns, delay_ns):
    rig = make_rig(FORM)
    count = max(S // period_ns, 8)
    rig.play(paced(range(count), period_ns) + paced(range(count), period_ns, delay_ns))
    rig.wait(5 * S)
    assert rig.read().values.tolist() == list(range(count))
    assert rig.troubles == {"repeated_updates": count}


def test_a_producer_that_does_not_count_loses_nothing(make_rig):
    rig = make_rig(FORM)
    rig.play((k * MS, FORM.update(0, k * MS, k)) for k in range(200))
    rig.wait()
    assert rig.read().values.tolist() == list(range(200))
    assert rig.troubles == {}


@pytest.mark.parametrize("leap", [-(10**6), -30, 30, 5000, 10**6])
def test_one_wild_counter_costs_only_its_own_update(make_rig, leap):
    rig = make_rig(FORM)
    rig.play((k * MS, FORM.update(k + leap * (k == 100), k * MS, k)) for k in range(400))
    rig.wait()
    assert rig.read().values.tolist() == [k for k in range(400) if k != 100]
    assert rig.troubles == {"lost_updates": 1, "late_updates": 1}


def test_a_counter_half_a_turn_ahead_is_late_even_after_an_overtaken_update(make_rig):
    """Each is the last before a pause. Counting up to them all, one counter at a time, takes many minutes."""
    rig, runs, length = make_rig(FORM), 200, 60
    for run in range(runs):
        end = (run + 1) * length
        for k in (*range(end - length, end - 2), end - 1, end - 2):
            rig.send(FORM.update(k, k * MS + run * 100 * MS, k), rig.now_ns + MS)
        rig.send(FORM.update(end + 2**31 - 1, 0, -1))
        rig.wait(100 * MS)
    rig.wait(S)
    assert rig.read().values.tolist() == list(range(runs * length))
    assert rig.troubles == {"reordered_updates": runs, "late_updates": runs}


def test_long_gaps_that_are_waited_for_together_are_each_counted_in_full(make_rig):
    rig, leap = make_rig(FORM, clock="fixed"), SLOT_COUNT - 1
    numbers = [*range(100), *range(100 + leap, 100 + 20 * leap, leap)]
    rig.play((at * MS, FORM.update(k, at * MS, k)) for at, k in enumerate(numbers))
    rig.wait()
    trace = rig.read()
    assert trace.values.tolist() == numbers
    assert [gap.lost_updates for gap in trace.gaps] == [leap] + [leap - 1] * 18


@pytest.mark.parametrize("missing", [500, 100_000])
def test_a_long_outage_is_loss_and_not_a_restart(make_rig, missing):
    rig = make_rig(FORM, clock="fixed")
    numbers = [*range(200), *range(200 + missing, 400 + missing)]
    rig.play(paced(numbers))
    rig.wait()
    trace = rig.read()
    assert np.array_equal(trace.time_ns - trace.time_ns[0], np.array(numbers) * MS)
    assert rig.troubles == {"lost_updates": missing}


@pytest.mark.parametrize("first_gap", [SLOT_COUNT - 2000, SLOT_COUNT - 1, SLOT_COUNT])
def test_all_that_an_overflowing_socket_lets_through_is_kept(make_rig, first_gap):
    """The second gap ends just after the wait for the first, at 250,000 updates a second."""
    rig, back = make_rig(FORM), 100 + first_gap
    numbers = [*range(100), *range(back, back + 2100), *range(back + 11_000, back + 11_200)]
    rig.play(paced(numbers, period_ns=4000))
    rig.wait()
    assert rig.read().values.tolist() == numbers
    assert rig.troubles == {"lost_updates": numbers[-1] + 1 - len(numbers)}


def test_data_that_overtakes_the_first_config_is_kept(make_rig):
    rig = make_rig()
    rig.play([*paced(range(100)), (20 * MS, FORM.announcement())])
    rig.wait()
    assert rig.read().values.tolist() == list(range(100))


def test_data_long_before_any_config_is_counted(make_rig):
    rig = make_rig()
    rig.play([*paced(range(2000)), (1500 * MS, FORM.announcement())])
    rig.wait()
    unread = rig.counters.before_config
    assert rig.read().values.tolist() == list(range(unread, 2000))
    assert 1000 < rig.troubles.pop("before_config") < 1500


def test_fragments_of_two_updates_with_one_counter_are_not_mixed(make_rig):
    rig = make_rig(form := Format(signal("v", "i8", 300)))
    rig.send(form.update(0, MS, 1)[:1] + form.update(0, 2 * MS, 2))
    rig.wait()
    assert rig.signal_reader().read(*ALL_TIME).values.tolist() == [2] * 300
    assert rig.troubles == {"incomplete_updates": 1}


@pytest.mark.parametrize(
    ("datagram", "counter"),
    [
        (b"", "not_udps"),
        (b"GET / HTTP/1.1\r\nHost: a\r\n", "not_udps"),
        (HEADER.pack(MAGIC, PacketType.DATA, 50, 0, 1, 16) + bytes(15), "truncated"),
        (HEADER.pack(MAGIC, PacketType.ACK, 50, 0, 1, 0), "unexpected_type"),
        (HEADER.pack(MAGIC, PacketType.DATA, 50, 2, 2, 0), "bad_fragment"),
        (HEADER.pack(MAGIC, PacketType.CONFIG, 50, 0, 0, 0), "bad_fragment"),
        (HEADER.pack(MAGIC, PacketType.CONFIG, 50, 0, 1, 4) + b"\1\0\0\0", "bad_config"),
        (HEADER.pack(MAGIC, PacketType.DATA, 50, 0, 1, 15) + bytes(15), "wrong_length"),
        (HEADER.pack(MAGIC, PacketType.DATA, 50, 0, 1, 0), "wrong_length"),
        (HEADER.pack(MAGIC, PacketType.DATA, 900, 0, 65535, 8) + bytes(8), "incomplete_updates"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_a_bad_datagram_has_its_counter_and_disturbs_nothing(make_rig, datagram, counter):
    rig = make_rig(FORM)
    rig.play([(50 * MS, [datagram]), *paced(range(100))])
    rig.wait(S)
    assert rig.read().values.tolist() == list(range(100))
    assert rig.troubles == {counter: 1}
