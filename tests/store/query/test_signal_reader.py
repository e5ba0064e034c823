"""Cases worked out by hand, and questions that have no answer."""

import math

import numpy as np
import pytest

from pipeline.client.remote.trace_frames import decode_traces
from pipeline.errors import PipelineError
from pipeline.protocol.results import Gap
from pipeline.protocol.trace_layout import encode_traces
from pipeline.store.kernels.breakpoints import EPOCH, PROVISIONAL
from pipeline.store.query.signal_reader import SignalReader
from pipeline.store.query.view import GoneError
from pipeline.store.reader import RingView, StoreReader
from tests.store.rig import EVERYTHING, START_NS, assert_ramp, group_plan, time_of


def test_invalid_samples_are_kept_and_left_out_of_extremes(open_rig):
    rig = open_rig().configure(group_plan({"v": "f4"}))
    times_ns = rig.write([1, 2, np.nan, np.inf, 3])
    assert np.array_equal(
        rig.signal_reader().read(*EVERYTHING).values, [1, 2, np.nan, np.inf, 3], equal_nan=True
    )
    measured = rig.signal_reader().measure(*EVERYTHING)
    assert (measured.count, measured.invalid) == (5, 2)
    assert (measured.minimum, measured.maximum, measured.mean) == (1, 3, 2)
    trace = rig.signal_reader().envelope(*EVERYTHING, 2)
    assert trace.values.tolist() == [1, 3]
    ((start_ns, stop_ns),) = trace.invalid_ns
    assert start_ns <= times_ns[2] < times_ns[3] <= stop_ns


@pytest.mark.parametrize("view_ns", [10**10, 10**8, 2 * 10**7])
def test_ten_lost_updates_are_one_gap_at_each_zoom(open_rig, view_ns):
    rig = open_rig().configure(group_plan({"v": "f4"}))
    rig.write(np.full(100_000, 5.0))
    rig.skip(10**7, "loss", 10)
    rig.write(np.full(890_000, 5.0))
    view = time_of(105_000) - view_ns // 2, time_of(105_000) + view_ns // 2
    trace = rig.signal_reader().envelope(*view, 2400)
    assert trace.gaps == (Gap(time_of(99_999), time_of(110_000), "loss", 10),)
    assert set(trace.values) == {5}
    assert not np.any((trace.time_ns > time_of(99_999)) & (trace.time_ns < time_of(110_000)))
    assert rig.signal_reader().extent() == (time_of(0), time_of(999_999))


def test_measurements_are_exact_across_each_summary_boundary(open_ramp):
    reader = open_ramp().run(2**21 + 100).signal_reader()
    ranges = [(1020, 1030)] + [
        (edge + before, edge + length + after)
        for edge in (256, 4096, 65536, 2**20)
        for length in (0, edge)
        for before, after in ((-5, 5), (-1, -1), (0, 0), (-1, 0), (0, 1))
    ]
    for first, last in ranges:
        measured = reader.measure(time_of(first), time_of(last))
        assert (measured.count, measured.minimum, measured.maximum) == (last - first + 1, first, last)
        assert (measured.mean, measured.resolution_ns) == ((first + last) / 2, 0)


def test_a_u64_stays_exact(open_rig):
    rig, values = open_rig().configure(group_plan({"v": "u8"})), np.full(10_000, 2**53, "u8")
    values[5000] = 9007199254740993
    rig.write(values)
    reader = rig.signal_reader()
    assert reader.read(*EVERYTHING).values[5000].item() == 9007199254740993
    assert reader.envelope(*EVERYTHING, 2).values.tolist() == [2**53, 9007199254740993]
    assert reader.measure(*EVERYTHING).maximum == 9007199254740993


def test_a_fractional_step_does_not_drift(open_rig):
    rig = open_rig().configure(group_plan({"v": "i2"}))
    rig.write(np.zeros(3_000_001), step_ns=1e9 / 3e6)
    assert rig.signal_reader().extent() == (START_NS, START_NS + 10**9)
    assert (rig.signal_reader().read(START_NS, START_NS + 1000).time_ns - START_NS).tolist() == [
        0,
        333,
        667,
        1000,
    ]


def test_a_new_config_keeps_samples_by_name(open_rig):
    rig = open_rig().configure(group_plan({"goes": "u1", "v": "i2"}))
    before_ns = rig.write({"goes": [7, 8], "v": [1, 2]})
    after_ns = rig.configure(group_plan({"v": "f4", "comes": "u1"})).write({"v": [3.5], "comes": [9]})
    trace = rig.signal_reader().read(*EVERYTHING)
    assert trace.values.tolist() == [1, 2, 3.5]
    assert trace.gaps == (Gap(before_ns[-1], after_ns[0], "config"),)
    assert rig.signal_reader("goes").read(*EVERYTHING).values.tolist() == [7, 8]
    assert rig.signal_reader("comes").extent() == (after_ns[0], after_ns[0])
    assert [signal.name for signal in rig.reader.signals()] == ["v", "comes"]


def test_samples_wait_for_their_epoch_to_be_placed(open_ramp):
    ramp = open_ramp().run(10)
    ramp.add_breakpoint(PROVISIONAL, jump_ns=5000)
    ramp.append(np.arange(10, 20))
    ramp.rings.commit()
    assert_ramp(ramp.signal_reader().read(*EVERYTHING), 0, 10)
    ramp.rings.add_breakpoint(0, ramp.next_ns - 10_000, time_of(10), 0.0, EPOCH, 0)
    ramp.rings.commit()
    assert_ramp(ramp.signal_reader().read(*EVERYTHING), 0, 20)


def test_samples_are_unseen_until_committed(open_ramp):
    ramp = open_ramp().run(10)
    ramp.append(np.arange(10, 100_000))
    assert_ramp(ramp.signal_reader().read(*EVERYTHING), 0, 10)


@pytest.mark.parametrize("state", ["no segment", "no generation", "no groups", "no samples"])
def test_nothing_held_reads_as_empty(segment_name, open_rig, state):
    rig = open_rig() if state != "no segment" else None
    if state == "no groups":
        rig.writer.open_generation((), b"")
        rig.maintain(1.0)
    elif state == "no samples":
        rig.configure(group_plan({"v": "i2"})).maintain(1.0)
    reader = SignalReader(StoreReader(segment_name), "v")
    assert reader.extent() is None
    assert len(reader.read(*EVERYTHING)) == len(reader.envelope(*EVERYTHING, 10)) == 0
    assert reader.measure(*EVERYTHING).count == 0


def test_a_backward_range_is_empty(open_ramp):
    ramp = open_ramp().run(10)
    ramp.lose(10)
    trace = ramp.run(10).signal_reader().read(time_of(15), time_of(12))
    assert (len(trace), trace.gaps) == (0, ())


@pytest.mark.timeout(30)
@pytest.mark.parametrize("kind", [np.int64, np.uint64, float])
def test_a_time_may_be_any_kind_of_number(open_ramp, kind):
    reader, times = (
        open_ramp().run(1000).signal_reader(),
        (kind(time_of(10) - 500), kind(time_of(500) - 500)),
    )
    assert_ramp(reader.read(*times), 10, 500)
    assert reader.measure(*times).count == reader.count(*times) == 490
    assert reader.envelope(*times, np.int64(2)).values.tolist() == [10, 499]


def test_times_beyond_int64_mean_no_limit_and_nan_is_refused(open_ramp):
    reader = open_ramp().run(1000).signal_reader()
    assert_ramp(reader.read(-math.inf, 10**30), 0, 1000)
    with pytest.raises(PipelineError, match="nanoseconds"):
        reader.read(math.nan, 0)


@pytest.mark.parametrize("points", [1, 0, -5, math.nan])
def test_an_envelope_needs_two_points(open_ramp, points):
    with pytest.raises(PipelineError, match="at least 2 points"):
        open_ramp().run(10).signal_reader().envelope(*EVERYTHING, points)


@pytest.mark.timeout(30)
def test_a_query_gives_up_if_generations_keep_vanishing_under_it(open_ramp, monkeypatch):
    def vanish(_):
        raise GoneError

    reader = open_ramp().run(10).signal_reader()
    monkeypatch.setattr(RingView, "clock_map", vanish)
    with pytest.raises(PipelineError, match="faster than"):
        reader.extent()


def test_a_signalling_nan_is_read_across_a_change_of_type(open_rig):
    rig = open_rig().configure(group_plan({"v": "f4"}))
    rig.write(np.array([0x7FA00000], "u4").view("f4"))
    rig.configure(group_plan({"v": "f8"})).write([2.0])
    assert np.array_equal(rig.signal_reader().read(*EVERYTHING).values, [np.nan, 2], equal_nan=True)


@pytest.mark.parametrize("size", [1.7e308, 1e200, 1e153, 1e-200])
@pytest.mark.parametrize("element", [None, 1])
def test_mean_and_rms_hold_for_any_float64(open_rig, size, element):
    rig = open_rig().configure(group_plan({"v": "f8"}, elements=3))
    rig.write(np.tile([size, size / 2], 3000))
    measured = rig.signal_reader("v", element).measure(*EVERYTHING)
    assert (measured.mean / size, measured.rms / size) == pytest.approx((0.75, 0.625**0.5), rel=1e-12)


@pytest.mark.parametrize(
    ("first", "second", "dtype"),
    [
        (np.uint64(2**64 - 1), np.int32(5), np.uint64),
        (np.uint64(2**62 + 1), np.int32(-5), np.int64),
        (np.uint64(2**64 - 1), np.int64(-(2**62) - 1), np.longdouble),
        (np.int64(2**62 + 1), np.float32(0.5), np.longdouble),
        (np.int64(7), np.float32(0.5), np.float64),
    ],
)
def test_a_range_across_a_change_of_type_rounds_nothing(open_rig, first, second, dtype):
    rig = open_rig()
    for value in (first, second):
        rig.configure(group_plan({"v": value.dtype.str[1:]})).write(np.full(100, value))
    for trace in (rig.signal_reader().read(*EVERYTHING), rig.signal_reader().envelope(*EVERYTHING, 20)):
        (sent,) = decode_traces(b"".join(encode_traces({}, {"v": trace})))["traces"].values()
        for values in (trace.values, sent.values):
            assert values.dtype == dtype
            assert (int(values[0]), int(values[-1]), values[-1] % 1) == (int(first), int(second), second % 1)
