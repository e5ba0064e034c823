"""Runs that overlap in wall time, over rings and a history that both roll."""

from pathlib import Path

import numpy as np
import pytest

from pipeline.archive.layout import SAMPLES
from pipeline.store import segment
from pipeline.store.holds import MAX_RUNS
from pipeline.store.query.signal_reader import SignalReader
from pipeline.store.reader import RingView
from tests.store.rig import EVERYTHING, MIB, START_NS, group_plan
from tests.store.truth import Truth

ELEMENTS = 4
PLAN = group_plan({"v": "i8"}, elements=ELEMENTS)
EVENTS = ("none",) * 6 + ("loss", "bend", "back", "back", "again", "ahead", "config", "ingest", "hub", "hold")


class Plant:
    """A source, its rings and its history. Each sample's value is its number among all that were sent."""

    def __init__(self, open_rig, disk_of, seed, step_ns):
        self.rng, self._open_rig, self._disk_of, self._step_ns = (
            np.random.default_rng(seed),
            open_rig,
            disk_of,
            step_ns,
        )
        self.truth, self.held, self._hubs = Truth("i8"), [], 0
        self._start_rig(START_NS)
        self.disk = disk_of(self.rig, store_id="0", segment_bytes=20_000)

    def happen(self, event):
        rig, count = self.rig, len(self.truth.values)
        now_ns, length_ns = (
            int(rig.wall(rig.next_ns)),
            int(self._step_ns * 30_000 ** self.rng.uniform(0.3, 1)),
        )
        if event == "loss":
            rig.skip(length_ns)
        elif event == "bend":
            rig.bend(self.rng.uniform(-0.053, 0.053))
        elif event in ("back", "again", "ahead"):
            again_ns = int(self.truth.runs[-1].times_ns[0]) - now_ns
            rig.restart({"back": -length_ns, "again": again_ns, "ahead": length_ns}[event])
        elif event == "config":
            rig.restart(-length_ns)
            rig.configure(PLAN)
        elif event in ("ingest", "hub"):
            rig.close()
            if event == "hub":
                self.disk.close()
                Path(segment.DIRECTORY, rig.name).unlink()
                self.held, self._hubs = [], self._hubs + 1
            self._start_rig(now_ns - length_ns)
            if event == "hub":
                self.disk = self._disk_of(self.rig, store_id=str(self._hubs), segment_bytes=20_000)
        elif event == "hold":
            self._hold(*self.truth.runs[-1].random_range(self.rng))
        values = count + np.arange(ELEMENTS * int(self.rng.integers(1, 1500)))
        self.truth.add(self.rig.write(values, self._step_ns), values)

    def evict(self):
        """The oldest raw samples on disk."""
        for path in self.disk.segments(SAMPLES)[:-3][: self.rng.integers(8)]:
            path.unlink()

    def stored(self):
        """Whether each sample that was sent is still held raw. It asks each place by index, and no layout."""
        self.disk.reader.forget()
        views = [span.view for run in self.disk.reader.loaded() for span in run.spans]
        found = [*self.held, self._in_rings(), *(v.samples([0], v.raw_first, v.end)[2][0] for v in views)]
        return np.isin(self.truth.values, np.concatenate(found))

    def _start_rig(self, start_ns):
        self.rig = self._open_rig(8 * MIB, 0.001, start_ns=start_ns, signal_bytes=100_000).configure(PLAN)

    def _in_rings(self):
        views = [RingView(each, 0) for each in self.rig.reader.generations() if not each.catalog.hold]
        for view in views:
            view.clock_map()
        return np.concatenate([view.samples([0], 0, view.sample_count)[2][0] for view in views])

    def _hold(self, start_ns, stop_ns):
        wanted = [values for run in self.truth.runs if len(values := run.within(start_ns, stop_ns)[1])]
        if 0 < len(wanted) <= MAX_RUNS:
            self.rig.writer.add_hold(f"hold {len(self.held)}", start_ns, stop_ns, 64 * MIB)
            self.held.append(np.intersect1d(np.concatenate(wanted), self._in_rings()))


def check_range(plant, stored, start_ns, stop_ns):
    truth, history = plant.truth, plant.disk.signal_reader(with_rings=True)
    is_inside = (truth.times_ns >= start_ns) & (truth.times_ns <= stop_ns)
    trace, wanted = history.read(start_ns, stop_ns), stored & is_inside
    assert np.array_equal(trace.values, truth.values[wanted])
    assert np.array_equal(trace.time_ns, truth.times_ns[wanted])
    assert history.count(start_ns, stop_ns) == len(trace)
    element = plant.disk.signal_reader(element=1, with_rings=True).read(start_ns, stop_ns)
    assert np.array_equal(element.values, trace.values[trace.values % ELEMENTS == 1])
    assert all(trace.gaps[seam.gaps].cause == "restart" for seam in trace.seams)

    outline, firsts = history.envelope(start_ns, stop_ns, 400), [run.values[0] for run in truth.runs]
    assert len(outline) <= 400
    assert np.array_equal(outline.time_ns, truth.times_ns[outline.values])
    for part in (*trace.by_run(), *outline.by_run()):
        assert np.all(np.diff(part.time_ns) > 0)
        # No line joins two runs.
        for at in np.flatnonzero(np.diff(np.searchsorted(firsts, part.values, "right"))):
            assert any(part.time_ns[at] <= gap.start_ns < part.time_ns[at + 1] for gap in part.gaps)
    if np.array_equal(wanted, is_inside):
        assert history.measure(start_ns, stop_ns).count >= len(trace)
        extremes = [values[[0, -1]] for run in truth.runs if len(values := run.within(start_ns, stop_ns)[1])]
        assert np.isin(extremes, outline.values).all()

    flat = history.flattened().read(start_ns, stop_ns)
    assert np.all(np.diff(flat.time_ns) > 0)
    assert np.isin(trace.values[trace.values >= firsts[-1]], flat.values).all()


@pytest.mark.parametrize("seed", range(4))
def test_every_stored_sample_comes_back_once_whatever_overlaps_it(open_rig, disk_of, seed):
    # At the longer step, the rings also lose their summaries and the starts of their epochs.
    plant = Plant(open_rig, disk_of, seed, step_ns=1000 if seed % 2 else 10**8)
    plant.happen("none")
    for turn in range(4):
        for number in range(10):
            plant.disk.catch_up(now_s=100.0 * turn + 7.0 * number)
            plant.happen(plant.rng.choice(EVENTS))
        if turn > 1:
            plant.evict()
        truth, stored, history = plant.truth, plant.stored(), plant.disk.signal_reader(with_rings=True)
        runs = history.runs()
        assert [(run.start_ns, run.stop_ns) for run in runs] == [
            (r.times_ns[0], r.times_ns[-1]) for r in truth.runs
        ]
        assert history.extent() == truth.extent
        assert history.measure(*EVERYTHING).count == len(truth.values)
        for run, own in zip(runs, truth.runs, strict=True):
            alone = SignalReader(plant.rig.reader, "v", disk=plant.disk.reader, stream=run.stream)
            assert np.array_equal(alone.read(*EVERYTHING).values, own.values[stored[own.values]])
        newest_ns = int(truth.times_ns[-1])
        for range_ns in (
            EVERYTHING,
            (newest_ns, EVERYTHING[1]),
            *(truth.random_range(plant.rng) for _ in range(4)),
        ):
            check_range(plant, stored, *range_ns)
    assert len(truth.runs) > 3
    assert plant.rig.signal_reader().count(*EVERYTHING) < np.count_nonzero(stored)
