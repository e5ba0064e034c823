"""Scales fit any values, and their marks are true."""

from decimal import Decimal

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pipeline.quantities import POWERS
from pipeline.viewer.model.scale import Scale, auto_log_scale, auto_scale, number_text, value_axis
from tests.viewer.stand_in import seeded


def ends(scale):
    return number_text(scale.low), number_text(scale.high)


@pytest.mark.parametrize(
    ("values", "dtype", "labels"),
    [
        pytest.param([1, 2, np.nan, np.inf, 3], "f4", ("1", "3"), id="invalid samples"),
        pytest.param([1e20, 1e20], "f4", ("9e19", "1.1e20"), id="a huge constant"),
        pytest.param([5], "f8", ("4.5", "5.5"), id="a single sample"),
        pytest.param([2**53 + 1], "u8", ("9007199254740992", "9007199254740994"), id="a 64-bit integer"),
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


UNITS, MAX_LABELS = st.sampled_from(["", "V", "kV", "counts/pixel"]), st.integers(0, 30)
VALUES = arrays(st.sampled_from(["f4", "f8", "i1", "i8", "u8"]), st.integers(1, 3))
SIZES = st.builds(lambda digits, power: digits * 10.0**power, st.floats(1, 9.99), st.integers(-300, 299))
OFFSETS = st.floats(-1e300, 1e300) | st.floats(-400, 400)


def labels_of(scale, unit="V", max_labels=6):
    return [mark.label for mark in value_axis(scale, unit, max_labels).marks if mark.label]


def said(label, unit):
    """In the signal's unit."""
    number, *words = label.split()
    value = Decimal(number)
    for word in words:
        if word.startswith("\N{MULTIPLICATION SIGN}"):
            value *= Decimal(word[1:])
        elif word != unit:
            value = value.scaleb(POWERS[word.removesuffix("V")] - POWERS[unit.removesuffix("V")])
    return value


def check(scale, unit, max_labels):
    """Returns how many labels there are."""
    axis = value_axis(scale, unit, max_labels)
    named = [mark for mark in axis.marks if mark.label]
    assert len(axis.marks) <= 70
    assert len({mark.label for mark in named}) == len(named) <= max(max_labels, 2)
    assert all(-1e-9 <= mark.share <= 1 + 1e-9 for mark in axis.marks)
    for mark in named:
        value = said(mark.label, unit) + said(axis.base or "0", unit)
        share = ((value.log10() if scale.is_log else value) - scale.low) / (scale.high - scale.low)
        # Only a scale by divisions has marks at values that are not round.
        assert float(share) == pytest.approx(mark.share, abs=5e-3 if scale.is_divided else 1e-6)
    return len(named)


@pytest.mark.parametrize(
    ("scale", "expected"),
    [
        (Scale.between(0, 0.004), ["0 mV", "1 mV", "2 mV", "3 mV", "4 mV"]),
        (Scale.manual(500, 0), ["-2 kV", "-1 kV", "0 kV", "1 kV", "2 kV"]),
        (Scale.between(-1, 1, is_log=True), ["100 mV", "1 V", "10 V"]),
        (Scale.between(-12, 12, is_log=True), ["100 pV", "10 µV", "1 V", "100 kV", "10 GV"]),
        (Scale.between(-30, 0, is_log=True), ["1e-30", "1e-20", "100 pV", "1 V"]),
        (Scale.between(0.2, 1.8, is_log=True), ["2 V", "5 V", "10 V", "20 V", "50 V"]),
        (Scale.between(3, 3.001, is_log=True), ["1 kV", "1.001 kV", "1.002 kV"]),
    ],
)
def test_known_scales_get_round_labels(scale, expected):
    assert labels_of(scale) == expected


def test_large_integers_are_a_base_and_short_labels():
    scale = auto_scale(np.array([2**53 + 1], "u8"))
    assert (labels_of(scale, "", 3), value_axis(scale, "", 3).base) == (["0", "1", "2"], "+9007199254740992")


@seeded
@given(VALUES, UNITS, MAX_LABELS, st.sampled_from([auto_scale, auto_log_scale]))
def test_any_values_get_a_few_true_labels(values, unit, max_labels, make):
    if scale := make(values):
        assert check(scale, unit, max_labels) >= 2
        assert np.isfinite(scale.shares(values[np.isfinite(values)])).all()


@seeded
@given(SIZES | st.floats(1e-3, 100), OFFSETS, UNITS, MAX_LABELS, st.booleans())
@example(1.25, 1.25, "", 0, False)
def test_any_manual_scale_gets_a_few_true_labels(per_division, offset, unit, max_labels, is_log):
    scale = Scale.manual(per_division, offset, is_log=is_log)
    assert check(scale, unit, max_labels) >= (2 if not is_log or abs(offset) < 300 else 0)
    assert np.isfinite(scale.shares(np.array([-1.7e308, 0, 5e-324, 1.7e308]))).all()
    assert not np.isnan([scale.value_at(share) for share in (0, 0.5, 1)]).any()


@seeded
@given(st.lists(st.floats(-1.7e308, 1.7e308), min_size=2, max_size=2, unique=True), UNITS, MAX_LABELS)
def test_any_declared_range_gets_a_few_true_labels(ends, unit, max_labels):
    assert check(Scale.between(*sorted(ends)), unit, max_labels) >= 2
