"""Quantities as engineers type them, on the desktop and on the command line. The page has the same cases."""

import math
from contextlib import suppress

import pytest
import typer
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.cli.options import quantity
from pipeline.errors import PipelineError
from pipeline.export.selection import time_ns_of
from pipeline.quantities import parse_bits, parse_number, parse_scale, parse_whole
from pipeline.viewer.model.units import quantity_text, typed_text
from tests.quantities import cases

UNITS = [
    "",
    "V",
    "kA",
    "m",
    "mm",
    "cm",
    "T",
    "K",
    "s",
    "us",
    "keV",
    "kA/s",
    "%",
    "degC",
    "1e19 m^-3",
    "100 mV",
]
SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=300)


@pytest.mark.parametrize(
    "read", [parse_number, lambda text, unit: quantity(unit)(text)], ids=["desktop", "command line"]
)
def test_quantities_are_read_as_the_table_says(read):
    assert [(text, unit, read(text, unit)) for text, unit, _ in cases.READ] == cases.READ
    for text, unit, cause in cases.REFUSED:
        with pytest.raises((PipelineError, typer.BadParameter)) as refusal:
            read(text, unit)
        assert cause in str(refusal.value)


def test_an_exports_times_are_read_as_any_other():
    times = [(text, round(value * 1e9)) for text, unit, value in cases.READ if unit == "s"]
    assert [(text, time_ns_of(text, 0)) for text, _ in times] == times


@pytest.mark.parametrize(
    ("read", "table"), [(parse_scale, cases.SCALES), (parse_whole, cases.WHOLE), (parse_bits, cases.BITS)]
)
def test_scales_counts_and_bits_are_read_as_the_tables_say(read, table):
    def outcome(*arguments):
        with suppress(PipelineError):
            return read(*arguments)
        return None

    assert [(*case[:-1], outcome(*case[:-1])) for case in table] == table


def test_a_field_shows_what_it_understood_in_words_that_read_back():
    for value, unit, text in cases.SHOWN:
        assert (typed_text(value, unit), parse_number(text, unit)) == (text, value)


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
