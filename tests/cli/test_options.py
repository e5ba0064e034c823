"""Sizes and times as they are typed."""

import pytest
import typer

from pipeline.cli.options import parse_disk_budget, parse_duration


def test_sizes_and_times_take_units():
    assert [parse_disk_budget(text) for text in ("0", "64k", "1.5 GiB")] == [0, 2**16, 3 * 2**29]
    assert [parse_duration(text) for text in ("2.5", ".5s", "250ms", "30m", "7d")] == [
        2.5,
        0.5,
        0.25,
        1800,
        604800,
    ]


@pytest.mark.parametrize("text", ["", "-1", "50", "1,5G", "nan", "99999999T"])
def test_what_is_no_disk_budget_is_refused(text):
    with pytest.raises(typer.BadParameter):
        parse_disk_budget(text)


@pytest.mark.parametrize("text", ["", "-1", "inf", "1,500", "3 weeks"])
def test_what_is_no_time_is_refused(text):
    with pytest.raises(typer.BadParameter):
        parse_duration(text)
