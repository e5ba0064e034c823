"""A trace as columns of pixels."""

import numpy as np
import pytest

from pipeline.protocol.results import Gap, Trace
from pipeline.viewer.model.scale import auto_scale
from pipeline.viewer.model.timeline import Interval
from pipeline.viewer.render.outline import bands_px, invalid_spans_ns, outline, trace_points
from tests.viewer.stand_in import T0_NS, trace_of

VIEW = Interval(T0_NS, T0_NS + 1000)
"""10 ns to each of 100 columns."""


def shape_of(trace, **options):
    return outline(trace_points(trace, VIEW, 100, auto_scale(trace.values).shares), 100, 7, **options)


def empty_columns(shape):
    return np.flatnonzero(np.isnan(shape.lows)).tolist()


def test_invalid_samples_break_the_line_and_the_finite_ones_are_drawn():
    trace = trace_of([1, 2, np.nan, np.inf, 3], 205, "f4")
    shape = shape_of(trace)
    assert empty_columns(shape) == [*range(21, 82), *range(83, 100)]
    assert (shape.dot_x_px.tolist(), shape.dot_heights.tolist()) == ([0, 20.5, 82], [0, 0.5, 1])
    assert (invalid_spans_ns(trace) - T0_NS).tolist() == [[410, 615]]


def test_an_envelope_breaks_at_its_invalid_spans():
    trace = trace_of([0, 1, 0, 1, 0], 255, resolution_ns=5, invalid_ns=T0_NS + np.array([[300, 300]]))
    assert empty_columns(shape_of(trace)) == list(range(26, 51))


def test_no_line_crosses_a_gap():
    trace = trace_of([5] * 5, 255, gaps=(Gap(T0_NS + 255, T0_NS + 510, "loss"),))
    assert empty_columns(shape_of(trace)) == list(range(26, 51))


def test_a_sample_between_two_gaps_gets_a_dot_even_in_an_envelope():
    gaps = (Gap(T0_NS + 255, T0_NS + 765, "loss"),)
    shape = shape_of(trace_of([0, 0, 9, 0, 0], 255, gaps=gaps, resolution_ns=5))
    assert (shape.dot_x_px.tolist(), shape.dot_heights.tolist()) == ([51], [1])


def test_a_line_is_drawn_between_samples_far_outside_the_view():
    trace = Trace(T0_NS + np.array([-(10**11), 10**11]), np.array([0.0, 1]))
    shape = shape_of(trace)
    assert shape.lows == pytest.approx(np.full(100, 0.5))
    assert not len(shape.dot_x_px)


@pytest.mark.parametrize("seed", range(5))
def test_columns_cover_every_sample_and_join_up(seed):
    random = np.random.default_rng(seed)
    times_ns = np.unique([-1, 1001, *random.integers(0, 1001, 4 ** (seed + 1))])
    trace = Trace(T0_NS + times_ns, random.normal(size=len(times_ns)))
    shape, heights = shape_of(trace), auto_scale(trace.values).shares(trace.values)
    for column in range(100):
        line = np.interp(np.arange(10 * column, 10 * column + 11), times_ns, heights)
        assert (shape.lows[column], shape.highs[column]) == pytest.approx((line.min(), line.max()))


def test_dots_appear_only_for_raw_samples_with_room_between_them():
    assert len(shape_of(trace_of(range(11), 100)).dot_x_px) == 11
    assert len(shape_of(trace_of(range(21), 50)).dot_x_px) == 0
    assert len(shape_of(trace_of(range(11), 100, resolution_ns=200)).dot_x_px) == 0


def test_a_stepped_line_holds_each_value_until_the_next():
    shape = shape_of(trace_of([0, 1, 1, 0], 333), is_stepped=True)
    assert shape.lows.tolist() == [0] * 34 + [1] * 65 + [0]
    assert shape.highs.tolist() == [0] * 33 + [1] * 67


@pytest.mark.parametrize("values", [[], [np.nan], [np.nan, np.inf]])
def test_nothing_valid_draws_nothing(values):
    shape = outline(trace_points(trace_of(values, 10, "f4"), VIEW, 100, np.float64), 100, 7)
    assert (len(empty_columns(shape)), len(shape.dot_x_px)) == (100, 0)


def test_bands_are_clipped_widened_and_joined():
    spans_ns = np.array([[-900, -800], [-(10**12), 100], [500, 501], [520, 521], [1000, 1000]])
    lefts_px, rights_px = bands_px(T0_NS + spans_ns, VIEW, 100, min_px=3)
    assert (lefts_px.tolist(), rights_px.tolist()) == ([0, 49, 97], [10, 54, 100])
