"""A reader that the writer overtakes never returns torn data."""

import subprocess
import sys
from collections import Counter
from contextlib import closing

import numpy as np
import pytest

from pipeline.protocol.results import Trace
from pipeline.store import reader
from pipeline.store.query.feed import Feed
from pipeline.store.query.signal_reader import SignalReader
from pipeline.store.reader import StoreReader
from tests.store.pattern import Follower, PatternWriter, check_queries, check_samples
from tests.store.rig import EVERYTHING, MIB, group_plan
from tests.support.waiting import wait_until


@pytest.fixture
def verdicts(monkeypatch):
    """How often a read was found to have been lapped, and how often not."""
    counts, was_lapped = Counter(), reader.was_lapped

    def count(*arguments):
        counts[lapped := was_lapped(*arguments)] += 1
        return lapped

    monkeypatch.setattr(reader, "was_lapped", count)
    return counts


class Readers:
    def __init__(self, name):
        self._store = StoreReader(name)
        self._feed = Feed(self._store)
        self.followers = {signal: Follower(self._store, signal) for signal in "vw"}

    def check(self):
        for name, follower in self.followers.items():
            check_queries(SignalReader(self._store, name), name)
            follower.check_next_block()
        for name, times_ns, values in self._feed.advance(100):
            check_samples(Trace(times_ns, values), name)


@pytest.mark.parametrize("only_updates", [True, False])
def test_a_writer_in_another_process(forker, segment_name, verdicts, only_updates):
    readers, rounds = Readers(segment_name), Counter()

    def has_been_lapped_often():
        readers.check()
        rounds["done"] += 1
        return rounds["done"] > 30 and verdicts[True] > 20

    with forker.writer(name=segment_name, seed=1, only_updates=only_updates):
        wait_until(has_been_lapped_often, 90, poll_s=0)
    readers.check()


@pytest.mark.usefixtures("no_grace")
@pytest.mark.parametrize("seed", range(4))
def test_a_writer_that_runs_at_seeded_moments_of_a_read(segment_name, verdicts, monkeypatch, seed):
    rng, take_snapshot, is_writing = np.random.default_rng(seed), reader.take_snapshot, False

    def maybe_write():
        nonlocal is_writing
        if not is_writing and rng.random() < 0.03:
            is_writing = True  # Making a hold reads too.
            for _ in range(rng.choice([1, 5, 30])):
                writer.step()
            is_writing = False

    def snapshot_amid_writes(*arguments):
        maybe_write()
        take_snapshot(*arguments)
        maybe_write()

    with closing(PatternWriter(segment_name, seed)) as writer:
        readers = Readers(segment_name)
        monkeypatch.setattr(reader, "take_snapshot", snapshot_amid_writes)
        for _ in range(15):
            readers.check()
    assert verdicts[True] > 0
    assert readers.followers["v"].overruns > 0


def test_stamps_that_turn_over_between_two_steps_of_a_query(open_rig):
    """Stamps take eight times the room of these values, so they can expire first."""
    rig, offsets_ns = (
        open_rig(2 * MIB).configure(group_plan({"v": "u1"})),
        np.arange(20_000) * 10 + np.arange(20_000) % 2,
    )
    rig.writer.supply.give_back(rig.writer.supply.spare_chunks)
    view = reader.RingView(rig.reader.newest(), 0)
    for _ in range(2):
        rig.append(np.zeros(20_000), offsets_ns=offsets_ns)
    rig.rings.commit()
    place = view.locate(*EVERYTHING, 10_240)
    assert (place.first, place.end, place.raw_first) == (0, 10_240, 10_240)


def test_generations_that_come_and_go_while_the_directory_is_read(open_ramp):
    script = """
import mmap, os, sys
from pipeline.store.segment import DIRECTORY, Segment
segment = Segment(mmap.mmap(os.open(f"{DIRECTORY}/{sys.argv[1]}", os.O_RDWR), 0))
serials = segment.directory["serial"].data
serial = serials[0]
while True:
    serials[0] = serial - serials[0]
    segment.revision[0] += 1
"""
    ramp = open_ramp().run(1)
    ramp.configure(ramp.plan).run(1)
    listings = Counter()

    def has_often_seen_both():
        for _ in range(200):
            listings[tuple(each.serial for each in ramp.reader.generations())] += 1
        return listings[(2,)] > 3000 and listings[(1, 2)] > 1000

    with subprocess.Popen([sys.executable, "-c", script, ramp.name]) as flicker:
        try:
            wait_until(has_often_seen_both, 60, poll_s=0.001)
        finally:
            flicker.kill()
    assert listings.keys() == {(2,), (1, 2)}
