"""The short way for steady batches must leave all as the long way does."""

import numpy as np
import pytest

from pipeline.ingest.kernels.clock import Timeline
from pipeline.native.records import point
from pipeline.wire.udps import PublishMode, TimeMode
from tests.ingest.packets import MS, US, Format, S, signal
from tests.ingest.recordings import mangled, random_format
from tests.ingest.rig import ALL_TIME

SEQUENCE_FIELDS = "expected", "last_hrt", "hrt_step", "period_ns", "in_sequence_ns", "in_sequence_counter"
NO_ADDRESSES = np.zeros(0, np.int64)
FAST = Format(signal("t", "u8"), signal("v", "i2", 680, TimeMode.FIRST_SAMPLE, 50e6))


def unsteady_stream(rng):
    """Long steady stretches, between all that ends one."""
    cycle_ns = int(rng.choice([2, 5])) * MS
    while (made := random_format(rng, cycle_ns))[0].config.publish_mode == PublishMode.ACCUMULATE:
        pass
    (form, time_names), arrivals = made, []
    counter, stamp_us = int(rng.choice([0, 2**32 - 99])), int(rng.choice([0, 2**32 - 300_000]))
    now_ns, jitter_us = MS, int(rng.choice([0, 0, 1, 200]))
    for _ in range(400):
        event = (
            rng.choice(["lose", "pause", "stall", "restart", "wild", "mangle"]) if rng.random() < 0.02 else ""
        )
        counter = 0 if event == "restart" else counter + 1 + (event == "lose")
        step_ns = cycle_ns * {"lose": 2, "pause": 60}.get(event, 1)
        stamp_us = 0 if event == "restart" else stamp_us + step_ns // US
        now_ns += step_ns + (3 * S if event == "stall" else 0)
        first_us = stamp_us + int(rng.integers(jitter_us + 1)) + (10**7 if event == "wild" else 0)
        values = []
        for each, dtype in zip(form.config.signals, form.dtypes, strict=True):
            stamps_us = first_us + np.arange(each.elements) * (cycle_ns // US // each.elements)
            stamps = (stamps_us * (US if dtype == np.uint64 else 1)).astype(dtype)
            noise = np.frombuffer(rng.bytes(each.elements * dtype.itemsize), dtype)
            values.append(stamps if each.name in time_names else noise)
        hrt = first_us * form.config.hrt_frequency_hz // 10**6
        (datagram,) = form.update(counter, hrt, *values, datagram_bytes=65_000)
        datagram = datagram[:5] + mangled(rng, datagram[5:]) if event == "mangle" else datagram
        arrivals.append((now_ns + int(rng.integers(300 * US)), [datagram]))
    return form, arrivals


def state_of(rig):
    memory = rig.stream.memory
    names = [name for name in Timeline.dtype.names if name not in ("arrivals", "least")]
    return (
        rig.counters.item(),
        [memory.sequence[name] for name in SEQUENCE_FIELDS],
        memory.past.tobytes(),
        [{name: clock.timeline[name] for name in names} for clock in memory.clocks],
    )


@pytest.mark.parametrize("seed", range(60))
@np.errstate(invalid="ignore")
def test_batches_store_what_single_updates_do(make_rig, seed):
    form, arrivals = unsteady_stream(rng := np.random.default_rng([8, seed]))
    batch_ns = int(rng.choice([4, 30, 200])) * MS
    batched, single = (make_rig(form, clock="fixed", batch_ns=batch_ns) for _ in range(2))
    single.stream.memory.pump.batch.addresses = point(NO_ADDRESSES)
    for rig in (batched, single):
        rig.play(arrivals)
        rig.wait(4 * S)
    assert state_of(batched) == state_of(single)
    for each in form.config.signals:
        for query in (lambda h: h.read(*ALL_TIME), lambda h: h.envelope(*ALL_TIME, 7)):
            ours, theirs = (query(rig.signal_reader(each.name)) for rig in (batched, single))
            assert ours.values.tobytes() == theirs.values.tobytes()
            assert np.array_equal(ours.time_ns - ours.time_ns[0], theirs.time_ns - theirs.time_ns[0])
            assert abs(ours.time_ns[0] - theirs.time_ns[0]) <= 2 * US
            assert [(gap.cause, gap.lost_updates) for gap in ours.gaps] == [
                (gap.cause, gap.lost_updates) for gap in theirs.gaps
            ]


@np.errstate(invalid="ignore")
def test_those_streams_go_both_ways(make_rig):
    batched = []
    for seed in range(8):
        form, arrivals = unsteady_stream(np.random.default_rng([8, seed]))
        (rig := make_rig(form, clock="fixed")).play(arrivals)
        batched.append(rig.stream.memory.pump.batch.updates / len(arrivals))
    assert 0.25 < np.mean(batched) < 0.9


def test_a_steady_stream_goes_the_short_way(make_rig):
    rig = make_rig(FAST)
    rig.play((MS + k * 13_600, FAST.update(k, k * 13_600, k * 13_600, k)) for k in range(10_000))
    rig.wait()
    assert rig.stream.memory.pump.batch.updates > 5000
    assert np.array_equal(rig.read().values, np.repeat(np.arange(10_000), 680))
    assert set(np.diff(rig.read().time_ns)) == {20}
