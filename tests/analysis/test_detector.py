from itertools import combinations, pairwise

import numpy as np
import pytest
from pydantic import ValidationError

from pipeline.analysis.detector import Detector
from pipeline.protocol.triggers import TriggerSettings
from tests.analysis.detector_cases import CASES, GAP_CASES

START_NS = 1_800_000_000_000_000_001


def events(settings, values, cuts=(), gaps=(), restarts=()):
    """The instants, those of them that happened in a gap, and the count of unknown durations."""
    detector, values = Detector(TriggerSettings(**settings)), np.array(values)
    times_ns = START_NS + 1000 * np.arange(len(values))
    found = [
        detector.feed(
            times_ns[low:high],
            values[low:high],
            *(
                np.array([at - low for at in places if low <= at < high], np.int64)
                for places in (gaps, restarts)
            ),
        )
        for low, high in pairwise([0, *cuts, len(values)])
    ]
    hits, gap_hits, unknown = zip(*found, strict=True)
    return *((np.concatenate(each) - START_NS).tolist() for each in (hits, gap_hits)), sum(unknown)


def instants(*arguments, **options):
    return events(*arguments, **options)[0]


@pytest.mark.parametrize("case", CASES)
def test_known_answer_however_the_stream_is_cut(case):
    settings, values, expected = CASES[case]
    places = range(len(values) + 1)
    for cuts in [(), *combinations(places, 1), *combinations(places, 2), places]:
        assert instants(settings, values, cuts) == [round(1000 * each) for each in expected], cuts


@pytest.mark.parametrize("case", CASES)
def test_a_restart_is_as_if_the_stream_began_there(case):
    settings, values, _ = CASES[case]
    for gap in range(1, len(values)):
        after = [1000 * gap + each for each in instants(settings, values[gap:])]
        assert instants(settings, values, restarts=[gap]) == instants(settings, values[:gap]) + after


@pytest.mark.parametrize("is_nan", [False, True])
@pytest.mark.parametrize("missed", range(38, 54))
def test_one_missed_cycle_does_not_lose_the_discharge(missed, is_nan):
    ramp = np.arange(100.0)
    ramp[missed] = np.nan
    values, gaps = (ramp, ()) if is_nan else (np.delete(ramp, missed), [missed])
    (hit_ns,), gap_hits, _ = events({"threshold": 50.5, "hysteresis": 10}, values, gaps=gaps)
    value = np.interp(hit_ns / 1000, np.arange(len(values)), values)
    assert (value, gap_hits) == ((missed + 1, [hit_ns]) if missed in (50, 51) else (50.5, []))


@pytest.mark.parametrize("case", GAP_CASES)
def test_known_answer_across_a_gap(case):
    settings, (before, after), hits, gap_hits, unknown = GAP_CASES[case]
    expected = [round(1000 * each) for each in hits], [1000 * each for each in gap_hits], unknown
    for cuts in [(), range(len(before + after) + 1)]:
        assert events(settings, before + after, cuts, gaps=[len(before)]) == expected


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"kind": "width"}, "longer or shorter"),
        ({"kind": "runt", "threshold": 2, "upper": 2}, "upper level above"),
        ({"kind": "window", "upper": 1, "hysteresis": 0.6}, "no inside"),
        ({"kind": "dropout", "shorter_s": 1}, "longer than"),
        ({"kind": "width", "longer_s": 2, "shorter_s": 1}, "nothing is both"),
        ({"kind": "mask", "mask": 1, "pattern": 2}, "pattern within"),
        ({"qualifier": {"signal": "Ip"}}, "above or below"),
        ({"qualifier": {"signal": "Ip", "above": 2, "below": 1}}, "nothing is both"),
        ({"threshold": float("nan")}, "finite"),
        ({"window_s": 601}, "600"),
    ],
)
def test_settings_that_could_never_fire_are_refused(settings, complaint):
    with pytest.raises(ValidationError, match=complaint):
        TriggerSettings(**settings)
