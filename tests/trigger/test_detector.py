from itertools import combinations, pairwise

import numpy as np
import pytest
from pydantic import ValidationError

from pipeline.bus.triggers import TriggerSettings
from pipeline.trigger.detector import Detector
from tests.trigger.cases import CASES

START_NS = 1_800_000_000_000_000_001


def instants(settings, values, cuts=(), gaps=()):
    detector, values = Detector(TriggerSettings(**settings)), np.array(values)
    times_ns, gaps = START_NS + 1000 * np.arange(len(values)), np.array(gaps, np.int64)
    hits = [
        detector.feed(times_ns[low:high], values[low:high], gaps[(gaps >= low) & (gaps < high)] - low)
        for low, high in pairwise([0, *cuts, len(values)])
    ]
    return (np.concatenate(hits) - START_NS).tolist()


@pytest.mark.parametrize("case", CASES)
def test_known_answer_however_the_stream_is_cut(case):
    settings, values, expected = CASES[case]
    places = range(len(values) + 1)
    for cuts in [(), *combinations(places, 1), *combinations(places, 2), places]:
        assert instants(settings, values, cuts) == [round(1000 * each) for each in expected], cuts


@pytest.mark.parametrize("case", CASES)
def test_a_gap_is_as_if_the_stream_began_there(case):
    settings, values, _ = CASES[case]
    for gap in range(1, len(values)):
        after = [1000 * gap + each for each in instants(settings, values[gap:])]
        assert instants(settings, values, gaps=[gap]) == instants(settings, values[:gap]) + after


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
