"""Quantities as text."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.viewer.model.units import prefixed, quantity_text

TIMES = "\N{MULTIPLICATION SIGN}"


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (0.00125, "V", "1.25 mV"),
        (3300.0, "Hz", "3.3 kHz"),
        (-1.23456e-5, "s", "-12.35 µs"),
        (999.96, "V", "1 kV"),
        (1500.0, "kA", "1.5 MA"),
        (0.002, "keV", "2 eV"),
        (2000.0, "us", "2 ms"),
        (150.0, "cm", "1.5 m"),
        (2.5e6, "A/s", "2.5 MA/s"),
        (5e7, "S/s", "50 MS/s"),
        (1500.0, "s", "1500 s"),
        (1500.0, "Pa", "1.5 kPa"),
        (-0.0, "kA", "0 kA"),
        (1e20, "V", "100000 PV"),
        (1e30, "V", "1e30 V"),
        (1500.0, "degC", "1500 degC"),
        (0.002, "%", "0.002 %"),
        (-120.04, "dB", "-120 dB"),
        (3200.0, "1e19 m^-3", "3200 \N{MULTIPLICATION SIGN} 1e19 m^-3"),
        (0.005, "m^2", "0.005 m^2"),
        (0.5, "pH", "0.5 pH"),
        (1500.0, "min", "1500 min"),
        (123456.7, "counts", "123457 counts"),
        (1.23456e9, "counts", "1.235e9 counts"),
        (1.5e-7, "", "1.5e-7"),
        (np.float32(0.1), "", "0.1"),
        (9007199254740993, "ns", "9007199254740993 ns"),
        (np.uint64(2**64 - 1), "", "18446744073709551615"),
        (math.nan, "V", "—"),
        (-math.inf, "V", "-∞ V"),
    ],
)
def test_a_quantity_gets_the_prefix_that_suits_it(value, unit, text):
    assert quantity_text(value, unit) == text


def test_a_quantity_has_as_many_digits_as_are_asked_for():
    assert [quantity_text(1234.5678, "V", digits) for digits in (1, 3, 7)] == [
        "1 kV",
        "1.23 kV",
        "1.234568 kV",
    ]


@pytest.mark.parametrize(
    ("magnitude", "unit", "expected"),
    [
        (0.001, "V", (-3, "mV")),
        (999.0, "V", (0, "V")),
        (-1500.0, "kA", (3, "MA")),
        (0.002, "keV", (-3, "eV")),
        (5000.0, "degC", (0, "degC")),
        (2e10, "counts", (9, f"{TIMES}1e9 counts")),
        (2e-8, "", (-9, f"{TIMES}1e-9")),
        (0.0, "mV", (0, "mV")),
        (math.nan, "V", (0, "V")),
    ],
)
def test_an_axis_gets_one_power_of_ten_and_its_unit(magnitude, unit, expected):
    assert prefixed(magnitude, unit) == expected


@settings(derandomize=True, deadline=None, database=None)
@given(st.floats(), st.sampled_from(["", "V", "kA", "ns", "degC"]) | st.text(max_size=4))
def test_any_float_has_a_short_text_and_a_power_to_divide_by(value, unit):
    assert 0 < len(quantity_text(value, unit)) <= 14 + len(unit)
    assert 0 < 10.0 ** prefixed(value, unit)[0] < math.inf
