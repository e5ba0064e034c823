"""`kill -9` of a writer, at any stage, leaves nothing torn and nothing that stops a successor."""

import time
from contextlib import closing

import numpy as np
import pytest

from pipeline.store.query.signal_reader import SignalReader
from pipeline.store.reader import StoreReader
from tests.store.pattern import PatternWriter, check_queries, check_unbroken, index_at
from tests.store.rig import EVERYTHING, MIB, time_of
from tests.support.waiting import wait_until

OUTAGE_SAMPLES = 1000
KEPT = (2000, 12_000)
STAGES = {
    "StoreWriter.__init__": 150,
    "StoreWriter.open_generation": 600,
    "GenerationTable.prepare": 250,
    "GenerationTable.add": 100,
    "StoreWriter._share_chunks": 500,
    "GenerationTable.remove": 70,
    "StoreWriter._tidy": 200,
}
"""With roughly the lines that each runs."""


class Relay:
    """One segment that writers take in turn. The first leaves a hold, which must outlast them all."""

    def __init__(self, name):
        self._name, self._store = name, StoreReader(name)
        with closing(PatternWriter(name, 0)) as first:
            while first.count < KEPT[1]:
                first.update()
            first.writer.add_hold("kept", time_of(KEPT[0]), time_of(KEPT[1]) - 1, MIB)
        self.next_index = first.count + OUTAGE_SAMPLES

    def job(self, seed):
        """With the least that a hub allows a source, which has room for two generations."""
        return {"name": self._name, "seed": seed, "first": self.next_index, "allowance_mib": 4}

    def check(self, committed):
        for store, name in ((self._store, "v"), (StoreReader(self._name), "w")):
            reader = SignalReader(store, name)
            check_queries(reader, name)
            kept = check_unbroken(reader.read(time_of(KEPT[0]), time_of(KEPT[1]) - 1), name)
            assert kept.tolist() == list(range(*KEPT))
        end = index_at(reader.extent()[1]) + 1
        assert end >= committed
        self.next_index = max(self.next_index, end + OUTAGE_SAMPLES)

    def finish(self):
        """A last writer streams on, within its allowance: no chunk of the dead ones' has leaked."""
        with closing(PatternWriter(self._name, 0, self.next_index, 4 * MIB)) as last:
            last.writer.release("passing")
            last.update()
            trace = last.signal_reader().read(*EVERYTHING)
            assert (trace.gaps[-1].stop_ns // 1000, trace.gaps[-1].cause) in [
                (time_of(self.next_index) // 1000, cause) for cause in ("outage", "expired")
            ]
            for _ in range(300):
                last.update()
                last.maintain()
            self.check(last.count)
            last.writer.release("kept")
            last.maintain(1.0)
            assert last.used_bytes <= 4 * MIB


@pytest.mark.usefixtures("no_grace")
@pytest.mark.parametrize("only_updates", [True, False])
def test_killed_at_seeded_times(forker, segment_name, only_updates):
    relay, rng = Relay(segment_name), np.random.default_rng(0)
    for seed in range(30):
        with forker.writer(**relay.job(seed), only_updates=only_updates):
            wait_until(lambda: forker.committed, poll_s=0.001)
            time.sleep(rng.uniform(0, 0.02))
        relay.check(forker.committed)
    relay.finish()


@pytest.mark.usefixtures("no_grace")
@pytest.mark.parametrize("stage", STAGES)
def test_killed_at_seeded_lines_of_each_stage(forker, segment_name, stage):
    relay, rng = Relay(segment_name), np.random.default_rng(len(stage))
    for seed, line_count in enumerate(rng.integers(1, STAGES[stage], 12).tolist()):
        forker.run_until_it_kills_itself(**relay.job(seed), die_in=(stage, line_count))
        relay.check(forker.committed)
    relay.finish()
