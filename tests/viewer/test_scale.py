import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pipeline.viewer.model.scale import Scale, auto_log_scale, auto_scale, number_text


def ends(scale):
    return number_text(scale.low), number_text(scale.high)


@pytest.mark.parametrize(
    ("values", "dtype", "labels"),
    [
        pytest.param([1, 2, np.nan, np.inf, 3], "f4", ("1", "3"), id="F1"),
        pytest.param([1e20, 1e20], "f4", ("9e19", "1.1e20"), id="F5 constant"),
        pytest.param([5], "f8", ("4.5", "5.5"), id="F5 single"),
        pytest.param([2**53 + 1], "u8", ("9007199254740992", "9007199254740994"), id="F6"),
        ([0, 0], "f4", ("-1", "1")),
        ([0, 0.1], "f4", ("0", "0.1")),
        ([-32768, 32767], "i2", ("-40000", "40000")),
        ([-17_900, 20_100], "i2", ("-25000", "25000")),
        ([-4, 12], "f4", ("-4", "12")),
        ([-1.7e308, 1.7e308], "f8", ("-2e308", "2e308")),
        ([-0.0, 3e-9], "f8", ("0", "3e-9")),
    ],
)
def test_the_ends_are_round(values, dtype, labels):
    assert ends(auto_scale(np.array(values, dtype))) == labels


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(arrays(st.sampled_from(["f4", "f8", "i1", "i8", "u8"]), st.integers(1, 3)))
def test_any_finite_values_fit_and_fill_their_scale(values):
    finite, scale = values[np.isfinite(values)], auto_scale(values)
    assert (scale is None) == (not len(finite))
    if scale:
        shares = scale.shares(finite)
        assert shares.min() > -1e-3
        assert shares.max() < 1 + 1e-3
        assert np.ptp(shares) > 0.5 or finite.min() == finite.max()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("value", [0.1, 0.7, -123.456, 1e20, 0])
def test_neighbouring_floats_fill_the_lane_and_stay_inside_it(value, dtype):
    values = np.array([value, value], dtype)
    values[1] = np.nextafter(values[1], np.inf)
    low, high = auto_scale(values).shares(values)
    assert -1e-3 < low < 0.3
    assert 0.7 < high < 1 + 1e-3


def test_neighbouring_64_bit_integers_are_told_apart():
    values = np.array([2**64 - 3, 2**64 - 2, 2**64 - 1], "u8")
    assert auto_scale(values).shares(values).tolist() == [0, 0.5, 1]


def test_a_scale_grows_at_once_and_shrinks_only_when_far_too_wide():
    scale = auto_scale(np.array([0.0, 10]))
    assert auto_scale(np.array([1.0, 8]), scale) is scale
    assert auto_scale(np.array([np.nan]), scale) is scale
    assert ends(auto_scale(np.array([0.0, 10.1]), scale)) == ("0", "12")
    assert ends(auto_scale(np.array([1.0, 2]), scale)) == ("1", "2")


def test_a_manual_scale_has_eight_divisions_about_its_offset():
    scale = Scale.manual(np.float64(0.1), np.float64(0.2))
    assert (ends(scale), scale.per_division, scale.middle) == (("-0.2", "0.6"), 0.1, 0.2)
    assert scale.shares(np.array([-0.2, 0.2, 1e308])) == pytest.approx([0, 0.5, 1e6])


def test_a_scale_too_fine_for_a_float_can_be_made_manual():
    scale = Scale.manual(auto_scale(np.array([0, 5e-324])).per_division, 0.0)
    assert scale.shares(np.array([0.0])).tolist() == [0.5]


def test_a_log_scale_has_whole_decades_and_puts_the_rest_below():
    values = np.array([-1, 0, 0.002, 10, 30], "f4")
    scale = auto_log_scale(values)
    assert ends(scale) == ("-3", "2")
    assert scale.shares(values[[0, 1, 3]]) == pytest.approx([-1e6, -1e6, 0.8])
    assert scale.value_at(0.8) == pytest.approx(10)
    assert auto_log_scale(values[:2]) is None
    assert ends(auto_log_scale(np.array([5e-324, 1]))) == ("-30", "0")
