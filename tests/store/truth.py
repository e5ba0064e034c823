"""Every sample in plain arrays, and brute-force checks of each query against them."""

import math
from itertools import pairwise

import numpy as np
import pytest

from pipeline.protocol.results import Gap


def random_values(rng, stored_type, count):
    """The type's whole range, or a few levels so that extremes tie. Floats get NaN and infinities."""
    dtype = np.dtype(stored_type)
    if dtype.kind != "f":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        if rng.random() < 0.3:
            return rng.choice(np.array([low, 0, 1, high], dtype), count)
        return rng.integers(low, high, count, dtype, endpoint=True)
    values = (rng.normal(rng.choice([-5, 0, 5]), 1, count) * 10.0 ** rng.integers(-20, 20)).astype(dtype)
    spoilt = rng.random(count) < rng.choice([0, 0, 0.001, 0.3, 1])
    values[spoilt] = rng.choice([np.nan, -np.nan, np.inf, -np.inf], np.count_nonzero(spoilt))
    return values


class Truth:
    """One signal. Samples that step back in time start another of its `runs`."""

    def __init__(self, dtype):
        self.runs = [RunTruth(dtype)]

    def add(self, times_ns, values, cause=None, lost_updates=0):
        if len(last_ns := self.runs[-1].times_ns[-1:]) and times_ns[0] <= last_ns[0]:
            self.runs.append(RunTruth(self.runs[-1].values.dtype))
        self.runs[-1].add(times_ns, values, cause, lost_updates)

    @property
    def times_ns(self):
        return np.concatenate([run.times_ns for run in self.runs])

    @property
    def values(self):
        return np.concatenate([run.values for run in self.runs])

    @property
    def gaps(self):
        return self.gaps_within(-(2**62), 2**62)

    @property
    def extent(self):
        return self.times_ns.min(), self.times_ns.max()

    def within(self, start_ns, stop_ns):
        found = [run.within(start_ns, stop_ns) for run in self.runs]
        return tuple(np.concatenate(each) for each in zip(*found, strict=True))

    def gaps_within(self, start_ns, stop_ns):
        """But for those between runs."""
        return [gap for run in self.runs for gap in run.gaps_within(start_ns, stop_ns)]

    def random_range(self, rng):
        run = self.runs[rng.integers(len(self.runs))] if len(self.runs) > 1 else self.runs[0]
        return run.random_range(rng)

    def check_all(self, reader, start_ns, stop_ns, points):
        """For a range that is held raw."""
        self.check_read(reader.read(start_ns, stop_ns), start_ns, stop_ns)
        assert reader.count(start_ns, stop_ns) == len(self.within(start_ns, stop_ns)[0])
        measured = reader.measure(start_ns, stop_ns)
        assert measured.resolution_ns == 0
        check_measurement(measured, self.within(start_ns, stop_ns)[1])
        self.check_envelope(reader.envelope(start_ns, stop_ns, points), start_ns, stop_ns, points)

    def check_read(self, trace, start_ns, stop_ns):
        assert (trace.values.dtype, trace.resolution_ns) == (self.runs[0].values.dtype, 0)
        for run, part in self._parts(trace, start_ns, stop_ns):
            run.check_read(part, start_ns, stop_ns)

    def check_envelope(self, trace, start_ns, stop_ns, points, *, is_raw=True):
        times_ns, values = self.within(start_ns, stop_ns)
        if is_raw and len(times_ns) <= points:
            self.check_read(trace, start_ns, stop_ns)
            return
        assert len(trace) <= points
        parts = self._parts(trace, start_ns, stop_ns)
        ends_ns = [own[[0, -1]] for run, _ in parts if len(own := run.within(start_ns, stop_ns)[0])]
        if 2 * len(ends_ns) > points:  # Not every run can have its two extremes.
            finite = values[np.isfinite(values)]
            assert not len(finite) or (trace.values.min(), trace.values.max()) == (finite.min(), finite.max())
            assert np.isin(trace.time_ns, times_ns).all()
            return
        if is_raw:
            total_ns = sum(int(last_ns - first_ns) for first_ns, last_ns in ends_ns)
            own_points = points - 2 * len(ends_ns[1:])
            columns = own_points // 4 - 1 if len(ends_ns) == 1 else own_points // 16 - 1
            assert trace.resolution_ns <= 1.1 * total_ns / max(columns, 1) + 2
        for run, part in parts:
            run.check_envelope(part, start_ns, stop_ns, is_raw=is_raw)

    def _parts(self, trace, start_ns, stop_ns):
        """The runs that have anything in the range, each with its part of the trace."""
        if len(self.runs) == 1:
            return [(self.runs[0], trace)]
        asked = start_ns, stop_ns
        runs = [run for run in self.runs if len(run.within(*asked)[0]) or run.gaps_within(*asked)]
        restarts = [Gap(a.times_ns[-1], b.times_ns[0], "restart") for a, b in pairwise(runs)]
        assert [trace.gaps[seam.gaps] for seam in trace.seams] == restarts
        return list(zip(runs or self.runs[-1:], trace.by_run(), strict=True))


class RunTruth:
    """Samples whose times rise."""

    def __init__(self, dtype):
        self.times_ns, self.values, self.gaps = np.empty(0, np.int64), np.empty(0, dtype), []

    def add(self, times_ns, values, cause, lost_updates):
        if cause and len(self.times_ns):
            self.gaps.append(Gap(int(self.times_ns[-1]), int(times_ns[0]), cause, lost_updates))
        self.times_ns = np.concatenate((self.times_ns, times_ns))
        self.values = np.concatenate((self.values, values))

    def within(self, start_ns, stop_ns):
        picked = slice(self.times_ns.searchsorted(start_ns), self.times_ns.searchsorted(stop_ns, "right"))
        return self.times_ns[picked], self.values[picked]

    def gaps_within(self, start_ns, stop_ns):
        return [gap for gap in self.gaps if gap.start_ns <= stop_ns and gap.stop_ns >= start_ns]

    def random_range(self, rng):
        """Of any scale, with ends on samples, beside them, and at and inside gaps."""
        first = int(rng.integers(len(self.times_ns)))
        last = min(first + int(len(self.times_ns) ** rng.random()) - 1, len(self.times_ns) - 1)
        ends = [int(self.times_ns[first]), int(self.times_ns[last])]
        if self.gaps and rng.random() < 0.3:
            gap = self.gaps[rng.integers(len(self.gaps))]
            inside = [int(each) for each in rng.integers(gap.start_ns, gap.stop_ns, 2)]
            ends = [int(each) for each in rng.choice([*ends, *inside, gap.start_ns, gap.stop_ns], 2)]
        return sorted(end + int(rng.integers(-1, 2)) for end in ends)

    def check_read(self, trace, start_ns, stop_ns):
        times_ns, values = self.within(start_ns, stop_ns)
        assert np.array_equal(trace.time_ns, times_ns)
        assert np.array_equal(trace.values.view("u1"), values.view("u1"))
        assert list(trace.gaps) == self.gaps_within(start_ns, stop_ns)

    def check_envelope(self, trace, start_ns, stop_ns, *, is_raw):
        """Without raw samples, a bucket that straddles an end of the range may hide what is near it."""
        times_ns, values = self.within(start_ns, stop_ns)
        assert np.all(np.diff(trace.time_ns) > 0)
        places = times_ns.searchsorted(trace.time_ns)
        assert np.array_equal(times_ns[places], trace.time_ns)
        assert np.array_equal(values[places], trace.values, equal_nan=True)
        if trace.resolution_ns == 0:
            assert len(trace) == len(times_ns)
            return
        if not is_raw:
            edge_ns = trace.resolution_ns
            times_ns, values = self.within(start_ns + edge_ns, stop_ns - edge_ns)
        finite = np.isfinite(values)
        _check_no_peak_is_lost(trace, times_ns[finite], values[finite])
        assert _covers(trace.invalid_ns, times_ns[~finite], times_ns[~finite])
        assert not len(trace.invalid_ns) or not is_raw or not finite.all()
        self._check_joined_gaps(trace.gaps, start_ns, stop_ns)

    def _check_joined_gaps(self, gaps, start_ns, stop_ns):
        true = self.gaps_within(start_ns, stop_ns)
        spans_ns = np.array([(gap.start_ns, gap.stop_ns) for gap in gaps], np.int64).reshape(-1, 2)
        assert _covers(spans_ns, [gap.start_ns for gap in true], [gap.stop_ns for gap in true])
        assert {gap.start_ns for gap in gaps} <= {gap.start_ns for gap in true}
        assert {gap.stop_ns for gap in gaps} <= {gap.stop_ns for gap in true}
        assert sum(gap.lost_updates for gap in gaps) == sum(gap.lost_updates for gap in true)


def check_measurement(measured, values):
    finite = values[np.isfinite(values)]
    assert (measured.count, measured.invalid) == (len(values), len(values) - len(finite))
    if not len(finite):
        assert all(map(math.isnan, (measured.minimum, measured.maximum, measured.mean, measured.rms)))
        return
    assert (measured.minimum, measured.maximum) == (finite.min().item(), finite.max().item())
    wide = finite.astype(np.float64)
    rms = math.sqrt(np.mean(wide**2))
    assert measured.rms == pytest.approx(rms, rel=1e-9, abs=0)
    assert measured.mean == pytest.approx(wide.mean(), rel=0, abs=1e-9 * rms)


def _check_no_peak_is_lost(trace, times_ns, values):
    """Each sample lies between two points of the envelope that are near it in time.

    A column takes in a bucket that overhangs it by half, and many epochs are reduced a second time.
    """
    if not len(times_ns):
        return
    reach_ns = 5 * trace.resolution_ns // 2
    firsts = trace.time_ns.searchsorted(times_ns - reach_ns)
    ends = trace.time_ns.searchsorted(times_ns + reach_ns, "right")
    assert np.all(firsts < ends)
    starts = np.flatnonzero(np.diff(firsts + ends, prepend=-1))
    lows, highs = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
    for first, end, low, high in zip(firsts[starts], ends[starts], lows, highs, strict=True):
        near = trace.values[first:end].tolist()
        assert min(near) <= low.item() <= high.item() <= max(near)


def _covers(spans_ns, starts_ns, stops_ns):
    if not len(starts_ns) or not len(spans_ns):
        return not len(starts_ns)
    rows = spans_ns[:, 0].searchsorted(starts_ns, "right") - 1
    return bool(np.all(rows >= 0) and np.all(spans_ns[rows, 1] >= stops_ns))
