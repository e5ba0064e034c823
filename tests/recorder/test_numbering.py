"""Shots' numbers, names and stored descriptions, with no process."""

from pathlib import Path

import numpy as np
import pytest

from pipeline import Gap, PipelineError, Trace
from pipeline.protocol.triggers import CaptureInfo
from pipeline.recorder.shot_folder import ShotRecord, free_name
from pipeline.recorder.shots import number_at

MS = 10**6


class Samples:
    def __init__(self, values_by_ms, gaps=()):
        self._times_ns = np.array(list(values_by_ms), np.int64) * MS
        self._values, self._gaps = np.array(list(values_by_ms.values())), gaps

    def read_first(self, key, start_ns, stop_ns, count):
        return self.read(key, start_ns, stop_ns, slice(count))

    def read_last(self, key, start_ns, stop_ns, count):
        return self.read(key, start_ns, stop_ns, slice(-count, None))

    def read(self, _key, start_ns, stop_ns, kept=slice(None)):
        inside = np.flatnonzero((self._times_ns >= start_ns) & (self._times_ns <= stop_ns))[kept]
        return Trace(self._times_ns[inside], self._values[inside], self._gaps)


def at(time_ms):
    return CaptureInfo(
        number=1, trigger="t", cause="signal", time_ns=time_ms * MS, pre_ns=0, post_ns=500 * MS
    )


@pytest.mark.parametrize(
    ("names", "on_disk", "expected"),
    [
        (["1", "71", "71-2"], [], "7"),
        (["7"], [], "7-2"),
        (["7-3", "7-copy"], [], "7-4"),
        ([], ["7", "7-2"], "7-3"),
    ],
)
def test_a_repeated_number_gets_a_suffix(names, on_disk, expected):
    assert free_name(7, names, on_disk.__contains__) == expected


@pytest.mark.parametrize(("time_ms", "expected"), [(-100, 41), (0, 41), (99, 41), (100, 42), (60_000, 42)])
def test_a_signal_gives_the_value_that_it_has_at_the_trigger(time_ms, expected):
    assert number_at(Samples({0: 41.0, 100: 42.0}), "n", at(time_ms)) == expected


@pytest.mark.parametrize(("time_ms", "expected"), [(1, 41), (399, 42)])
def test_between_pulses_the_nearer_one_counts(time_ms, expected):
    samples = Samples({0: 41, 400: 42}, gaps=(Gap(0, 400 * MS, "restart"),))
    assert number_at(samples, "n", at(time_ms)) == expected


@pytest.mark.parametrize("values", [{}, {0: np.nan}, {0: np.inf}, {0: -1}, {0: 1.5}, {0: 2**60}])
def test_a_value_that_is_no_shot_number_is_refused(values):
    with pytest.raises(PipelineError, match=r"^n (had no value|was .*, which is no shot number)"):
        number_at(Samples(values), "n", at(1))


def test_a_later_releases_shot_is_listed_and_keeps_its_fields():
    capture = {"time_ns": 5, "pre_ns": 1, "post_ns": 2, "cause": "novel", "extra": 1}
    stored = {"name": "3", "number": 3, "capture": capture, "settings": {"signal": "v", "new": 1}, "by": "me"}
    record = ShotRecord.model_validate(stored)
    info = record.info(Path("3"), "kept", ())
    assert (info.settings.signal, info.capture.stop_ns, info.notes) == ("v", 7, ())
    again = record.model_copy(update={"label": "x"}).model_dump()
    assert (again["by"], again["capture"]["extra"], again["settings"]["new"]) == ("me", 1, 1)
    strange = ShotRecord.model_validate(stored | {"settings": {"kind": "novel"}})
    assert "cannot show" in strange.info(Path("3"), "kept", ()).notes[0]
