"""The kernel against the reference decoder, and against mangled input.

test_properties.py runs this file with bounds checks on. `PROPERTY_SEEDS=2000` searches further.
"""

import os
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from pipeline.ingest.raw_format import RawFormat
from pipeline.native.cache import BOUNDS_CHECKED
from pipeline.native.records import point
from pipeline.protocol.source_settings import SourceSettings
from pipeline.protocol.wall_time import NO_CORRECTION
from pipeline.store.reader import RingView
from pipeline.wire import udps
from pipeline.wire.raw_udp import TIME_UNITS_NS, TYPES
from pipeline.wire.udps import PacketType
from tests.ingest import reference
from tests.ingest.packets import MS, US, S, bursts, scalar
from tests.ingest.recordings import mangled, random_format, random_stream, through_a_bad_network
from tests.ingest.rig import ALL_TIME, START_NS
from tests.ingest.streams import SCALAR, Follower, udps_update

SEEDS = range(int(os.environ.get("PROPERTY_SEEDS", "40")))
LAYOUTS = "rows", "vector", "columns", "burst"
NO_DISCARDS = {"lost_updates", "reordered_updates", "restarts", "wild_stamps", "stamped_by_arrival"}


def play(rig, arrivals):
    rig.play((at_ns, [datagram]) for at_ns, datagram in arrivals)
    rig.wait(700 * MS)


@np.errstate(invalid="ignore")  # A signalling NaN is widened.
def assert_identical(values, expected, name):
    """Integers stay integers, zeros keep their signs, and any NaN equals any other."""
    is_float = values.dtype.kind == "f"
    assert set(map(type, expected)) <= {float if is_float else int}, name
    if is_float:
        found, wanted = values.astype(np.float64), np.array(expected, np.float64)
        assert np.array_equal(found, wanted, equal_nan=True), name
        assert np.array_equal(np.signbit(found[found == 0]), np.signbit(wanted[wanted == 0])), name
    else:
        assert values.tolist() == expected, name


def assert_agrees_with_reference(rig, arrivals, layouts=None):
    expected, updates = reference.decode(arrivals, layouts or {})
    offsets_ns = defaultdict(list)
    for name, samples in expected.items():
        trace = rig.read(name)
        assert_identical(trace.values, samples.values, name)
        assert np.all(np.diff(trace.time_ns) > 0), name
        found = [(g.cause, np.searchsorted(trace.time_ns, g.stop_ns), g.lost_updates) for g in trace.gaps]
        assert found == [("loss", *loss) for loss in samples.losses], name
        if samples.times_ns:
            offsets = trace.time_ns - samples.times_ns
            offsets_ns[samples.clock] += [int(offsets.min()), int(offsets.max())]
    assert all(max(offsets) - min(offsets) <= 2 for offsets in offsets_ns.values())
    assert rig.counters.updates == len(updates)
    assert rig.counters.lost_updates == updates[-1].number - updates[0].number + 1 - len(updates)
    assert rig.counters.samples == sum(len(samples.values) for samples in expected.values())


@np.errstate(invalid="ignore")  # A signalling NaN is cast where a signal's type has changed.
def assert_readable_with_rising_times(rig):
    for name in rig.store.element_counts():
        for trace in rig.signal_reader(name).envelope(*ALL_TIME, 50).by_run():
            assert np.all(np.diff(trace.time_ns) >= 0), name
        for trace in rig.read(name).by_run():
            assert np.all(np.diff(trace.time_ns) > 0), name


def test_bounds_are_checked(make_rig):
    assert BOUNDS_CHECKED
    rig = make_rig(form := bursts())
    rig.wait()
    rig.stream.memory.decoder.timings = point(np.zeros(0))
    rig.send(form.update(0, 0, 0, 0))
    with pytest.raises(IndexError):
        rig.wait()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_clean_stream_decodes_as_the_reference_does(make_rig, seed):
    config, updates = random_stream(np.random.default_rng([1, seed]))
    arrivals = config + [arrival for update in updates for arrival in update]
    play(rig := make_rig(clock="fixed"), arrivals)
    assert_agrees_with_reference(rig, arrivals)
    assert rig.troubles == {}


@pytest.mark.parametrize("seed", SEEDS)
def test_late_repeated_and_missing_updates_decode_as_the_reference_does(make_rig, seed):
    config, updates = random_stream(rng := np.random.default_rng([2, seed]))
    arrivals = config + through_a_bad_network(rng, updates)
    play(rig := make_rig(clock="fixed", batch_ns=int(rng.integers(1, 100)) * MS), arrivals)
    assert_agrees_with_reference(rig, arrivals)
    assert not rig.troubles.keys() & {"restarts", "wild_stamps", "stamped_by_arrival", "wrong_length"}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_matrixs_channels_decode_as_the_reference_does(make_rig, seed):
    config, updates = random_stream(rng := np.random.default_rng([6, seed]), layouts=(layouts := {}))
    arrivals = config + through_a_bad_network(rng, updates)
    (rig := make_rig(clock="fixed")).stream.set_layouts(layouts)
    play(rig, arrivals)
    assert_agrees_with_reference(rig, arrivals, layouts)


@pytest.mark.parametrize("seed", SEEDS)
def test_each_mangled_datagram_is_kept_or_counted(make_rig, seed):
    config, updates = random_stream(rng := np.random.default_rng([3, seed]), fragmented=False)
    data = [(at_ns, mangled(rng, whole) if rng.random() < 0.3 else whole) for ((at_ns, whole),) in updates]
    data = [arrival for arrival in data if arrival[1][4:5] not in (b"\1", b"\4")]
    play(rig := make_rig(), config + data)
    rig.wait(3 * S)
    discards = sum(count for name, count in rig.troubles.items() if name not in NO_DISCARDS)
    assert rig.counters.datagrams == len(config) + len(data)
    assert rig.counters.updates + discards == len(data), rig.troubles
    assert rig.counters.updates >= len({datagram for _, datagram in data} & {u[0][1] for u in updates}) * 0.9
    assert_readable_with_rising_times(rig)


@pytest.mark.parametrize("seed", SEEDS)
def test_mangled_fragments_leave_nothing_behind(make_rig, seed):
    config, updates = random_stream(rng := np.random.default_rng([4, seed]))
    data = through_a_bad_network(rng, updates)
    data += [(at_ns + int(rng.integers(-MS, MS)), mangled(rng, datagram)) for at_ns, datagram in data[::2]]
    play(rig := make_rig(max_unfinished_bytes=2**20), config + data)
    rig.wait(3 * S)
    assert_readable_with_rising_times(rig)
    sequence = rig.stream.memory.sequence
    assert (sequence.slots.first, sequence.held) == (sequence.slots.end, 0)


@pytest.mark.parametrize("seed", SEEDS)
def test_any_config_is_refused_or_usable_with_any_data(make_rig, seed):
    rng, rig, counter = np.random.default_rng([5, seed]), make_rig(max_update_bytes=2**16), 0
    for number in range(6):
        form, _ = random_format(rng, MS)
        payload = mangled(rng, form.payload) if number % 2 else _with_odd_fields(rng, form.config)
        rig.send(udps.fragment(PacketType.CONFIG, number, payload))
        rig.wait(MS)
        rig.stream.memory.decoder.snaps_anchors = rng.integers(2)
        rig.stream.set_layouts({each.name: LAYOUTS[(seed + number) % 4] for each in form.config.signals})
        for _ in range(12 if (plan := rig.stream.plan) else 0):
            cycles = int(rng.integers(3)) if plan.accumulates else 1
            head = rng.bytes(8) + cycles.to_bytes(4, "little")
            counter += int(rng.choice([1, 1, 1, 1, 2, -5, 2**31]))
            body = head[: plan.head_bytes] + rng.bytes(cycles * plan.cycle_bytes)
            rig.send(udps.fragment(PacketType.DATA, counter, body), rig.now_ns + int(rng.integers(30 * MS)))
    rig.wait(S)
    assert_readable_with_rising_times(rig)

    rig.stream.set_layouts({})
    rig.send((form := scalar()).announcement())
    rig.play((rig.now_ns + k * MS, form.update(k, k * MS, k)) for k in range(1, 100))
    rig.wait()
    assert rig.read().values.tolist()[-90:] == list(range(10, 100))


@pytest.mark.parametrize("seed", SEEDS[:15])
def test_any_datagrams_from_a_raw_udp_source_leave_the_rings_readable(make_rig, seed):
    rng = np.random.default_rng(seed)
    names = rng.permutation(["Time", "Counter", "a", "b"])[: rng.integers(1, 5)]
    layout = ",".join(f"{name}:{rng.choice(list(TYPES))}[{rng.choice([1, 1, 3])}]" for name in names)
    unit, writers = str(rng.choice(list(TIME_UNITS_NS))), int(rng.integers(3))
    raw = RawFormat(
        SourceSettings(label="", addr="127.0.0.1", marte_signals=layout, time_unit=unit, writers=writers)
    )
    rig, sizes = make_rig(raw=raw), rng.choice([0, 0, 0, 0, 0, 0, -1, 1], 200) + raw.size_bytes
    for size_bytes in sizes:
        datagram = rng.integers(0, rng.choice([1, 2, 256]), size_bytes, np.uint8).tobytes()
        rig.send([datagram], rig.now_ns + int(rng.integers(10 * MS)))
    rig.wait(S)
    assert_readable_with_rising_times(rig)
    assert rig.counters.wrong_length == np.sum(sizes != raw.size_bytes)
    assert not rig.stream.memory.pump.raw.is_held


@pytest.mark.parametrize("seed", SEEDS[:15])
def test_no_time_changes_whatever_the_clocks_do(make_rig, seed):
    """Runs of any speed and delay, with stalls, restarts, loss and steps of the host's clock between them."""
    rng, clock_source = np.random.default_rng([7, seed]), make_rig(SCALAR, batch_ns=20 * MS)
    rigs = clock_source, make_rig(SCALAR, clock=clock_source, batch_ns=20 * MS)
    clock_source.wait()
    rigs[1].wait()
    followers, correction = [Follower(rig) for rig in rigs], NO_CORRECTION
    now_ns, counter, stamp_ns, sent = S, 0, 0, 0
    for _ in range(12):
        period_ns, speed = int(rng.choice([5, 50])) * MS, rng.choice([1, 1, 1, 0.96, 1.01, 0.5, 30])
        now_ns += int(rng.choice([0, 0.3, 3, 8]) * S)
        counter, stamp_ns = (0, sent) if rng.random() < 0.3 else (counter + int(rng.choice([0, 9])), stamp_ns)
        if rng.random() < 0.3:
            correction = correction.following(int(rng.choice([0.1, 3, -3, 3600]) * S), START_NS + now_ns)
        for number in range(rng.choice([5, 60, 120])):
            now_ns, stamp_ns = now_ns + period_ns, stamp_ns + int(period_ns * speed)
            for rig, follower in zip(rigs, followers, strict=True):
                rig.stream.timebase.set_correction(correction)
                rig.send(udps_update(counter, stamp_ns, sent), now_ns + int(rng.integers(200 * US)))
                if number % 10 == 0:
                    follower.read()
            counter, sent = counter + 1, sent + 1
    for rig, follower in zip(rigs, followers, strict=True):
        rig.wait(4 * S)
        assert follower.read().values.tolist() == list(range(sent))
        view = RingView(rig.store.newest(), 0)
        clock = view.clock_map()
        assert np.array_equal(clock.move_to_wall(view.samples([0], 0, sent)[1]), follower.time_ns)
        goes_back_ns = follower.time_ns[1:][np.diff(follower.time_ns) <= 0]
        assert set(goes_back_ns) <= {gap.stop_ns for gap in follower.gaps}
        assert len(goes_back_ns) < len(clock.runs)


def _with_odd_fields(rng, config):
    odd = {
        "type_code": range(11),
        "quant_type": range(5),
        "num_rows": [0, 1, 3, 700],
        "time_mode": range(6),
        "sampling_rate_hz": [-1.0, 1e-300, 1e-4, 3.0, 1e9, 1e300, np.inf, np.nan],
        "time_signal_index": range(len(config.signals) + 1),
        "range_max": [-np.inf, np.nan, -1e308],
    }
    signals = [
        replace(each, **{name: rng.choice(odd[name]).item() for name in odd if rng.random() < 0.25})
        for each in config.signals
    ]
    hrt_hz = [0, 1, 2**40, 2**64 - 1][rng.integers(4)]
    return udps.encode_config(replace(config, signals=tuple(signals), hrt_frequency_hz=hrt_hz))
