"""Numbers as engineers type them."""

import math
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.errors import PipelineError
from pipeline.viewer.model.numbers import parse_number
from pipeline.viewer.model.units import quantity_text

UNITS = ["", "V", "kA", "m", "mm", "cm", "T", "K", "us", "keV", "kA/s", "%", "degC", "1e19 m^-3", "100 mV"]
SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=300)


@pytest.mark.parametrize(
    ("text", "unit", "value"),
    [
        ("1e-3", "", 0.001),
        (" +.5 ", "", 0.5),
        ("5.", "", 5),
        ("2.5m", "", 0.0025),
        ("2.5m", "V", 0.0025),
        ("2.5m", "m", 2.5),
        ("2.5 m", "mm", 2500),
        ("2.5 mm", "m", 0.0025),
        ("10 µs", "s", 1e-5),
        ("10 \N{GREEK SMALL LETTER MU}s", "ms", 0.01),
        ("10us", "", 1e-5),
        ("3k", "", 3000),
        ("3k counts", "counts", 3000),
        ("\N{MINUS SIGN}2", "", -2),
        ("1E\N{MINUS SIGN}3", "", 0.001),
        ("0x1F", "", 31),
        ("-0x1A", "A", -26),
        ("1.5 MA", "kA", 1500),
        ("1.5kA", "kA", 1.5),
        ("2eV", "keV", 0.002),
        ("20%", "%", 20),
        ("1,5", "", 1.5),
        ("0,500", "", 0.5),
        ("1234,567", "", 1234.567),
        ("1.500", "", 1.5),
        ("1,500.25", "", 1500.25),
        ("1.500,25", "", 1500.25),
        ("1,500,000", "", 1.5e6),
        ("1\N{NARROW NO-BREAK SPACE}500,5\N{NO-BREAK SPACE}V", "V", 1500.5),
        ("1'500", "", 1500),
    ],
)
def test_what_is_typed(text, unit, value):
    assert parse_number(text, unit) == value


@pytest.mark.parametrize(
    ("text", "unit", "cause"),
    [
        ("1,500", "", "could mean 1500 or 1.5"),
        ("-10,000 V", "V", "could mean 10000 or 10;"),
        ("3k", "kA", "write the unit"),
        ("3K", "", "ends in 'K'"),
        ("5 A", "V", "not 'V'"),
        ("10²", "", "ends in '²'"),
        ("1.2.3", "", "separators"),
        ("1 2", "", "separators"),
        ("1e", "", "ends in 'e'"),
        ("", "", "type a number"),
        ("volts", "", "not a number"),
        ("NaN", "", "finite"),
        ("-∞ V", "V", "finite"),
        ("1e999", "", "finite"),
        ("9" * 5000, "", "at most"),
    ],
    ids=lambda each: each[:20],
)
def test_what_is_refused(text, unit, cause):
    with pytest.raises(PipelineError, match=cause):
        parse_number(text, unit)


@SEEDED
@given(st.floats(-1e308, 1e308) | st.integers(-(2**53), 2**53), st.sampled_from(UNITS))
def test_what_is_shown_reads_back(value, unit):
    assert parse_number(quantity_text(value, unit, 17), unit) == value
    assert parse_number(quantity_text(value, unit), unit) == pytest.approx(value, rel=5.1e-4, abs=0)


@SEEDED
@given(st.text("0123456789.,eEx+- _'kmµVA\n", max_size=12), st.sampled_from(UNITS))
def test_anything_gives_a_finite_number_or_a_refusal(text, unit):
    with suppress(PipelineError):
        assert math.isfinite(parse_number(text, unit))
