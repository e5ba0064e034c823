"""Reads, holds, captures, pre-rolls, shots and exports at random, on a real hub whose rings and history roll.

Each sample comes back exact or lies in a stated gap, none that is held is left out, and no stated gap is
larger than the truth. `RIG_SEED` and `RIG_STEPS` in the environment make another or a longer trial.
"""

import os
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import h5py
import numpy as np
import pytest

import pipeline
from pipeline.archive.layout import load_manifest
from pipeline.export.job import Exported
from pipeline.export.write import export
from pipeline.protocol.triggers import HOLD_LEASE_S
from pipeline.store.query.signal_reader import SignalReader
from pipeline.viewer.feed.archives import read_overview
from tests.store.plant import CYCLE_NS, ELEMENTS, KEYS, Plant
from tests.support.waiting import wait_until

MIB, SECOND_NS = 2**20, 10**9
RING_BYTES, HISTORY_BYTES = MIB // 2, 4 * MIB
"""Some 0.8 s of the fast array in the rings, and 3 s on disk."""
SEED, STEPS = int(os.environ.get("RIG_SEED", "0")), int(os.environ.get("RIG_STEPS", "12"))
ONCE_HELD = ("expired", "overrun", "not held")
"""Only gaps with these causes may have samples that were sent."""
AT_THE_END = ("stalled", "silent")
TIMEOUT_S = 30


def within(gaps, time_ns):
    found = np.zeros(len(time_ns), bool)
    for gap in gaps:
        found[time_ns.searchsorted(gap.start_ns, "right") : time_ns.searchsorted(gap.stop_ns)] = True
    return found


class Trial:
    """A hub with the plant as its source, and the things that a user may do with it."""

    def __init__(self, hub, plant, clients, folder, rng):
        self.plant, self.clients, self.folder, self.rng = plant, clients, folder, rng
        self.local = clients[0]
        self.history_dir = hub.state().history_dir if hub.state().settings.history_bytes else None
        self.held_ns, self.held_counts, self.renewed_s = None, {}, 0.0
        self.causes = set()

    def step(self, number, action):
        self.path, self.client = self.folder / str(number), self.clients[self.rng.integers(2)]
        print(number, action.__name__, type(self.client).__name__)
        action(self)
        if self.held_ns:
            self.renew_hold()
            for key, count in self.held_counts.items():
                assert len(self.check(self.client, key, *self.held_ns)) >= count, (
                    f"the hold has lost some of {key}"
                )

    def renew_hold(self):
        asked_s = time.monotonic()
        self.local.hold([self.held_ns], ["Mirnov"])
        if time.monotonic() - self.renewed_s >= HOLD_LEASE_S:  # A step was so slow that it has lapsed.
            self.held_counts = {}
        self.renewed_s = asked_s

    def settled_ns(self):
        """Up to when the hub has all that has been sent, of every signal."""
        return self.local.extent("Ip")[1]

    def random_range(self):
        oldest_ns = max(self.plant.start_ns - SECOND_NS // 10, self.settled_ns() - 8 * SECOND_NS)
        ends_ns = self.rng.integers(oldest_ns, self.settled_ns(), 2)
        start_ns, stop_ns = sorted(map(int, ends_ns))
        return start_ns, stop_ns if self.rng.random() < 0.5 else self.settled_ns()

    def on_disk(self, keys, range_ns):
        found = pipeline.open(self.history_dir).signal_readers(keys) if self.history_dir else {}
        return {key: found[key].read(*range_ns).time_ns if key in found else np.empty(0, int) for key in keys}

    @contextmanager
    def none_left_out(self, range_ns, keys=KEYS):
        """Put each key's times in the dict. They must have all that the rings or the disk had meanwhile."""
        given, before = {}, self.on_disk(keys, range_ns)
        yield given
        after = self.on_disk(keys, range_ns)
        for key, time_ns in given.items():
            _, name, element, _ = self.local.resolve(key)
            in_memory = SignalReader(self.local.store("s1"), name, element).read(*range_ns).time_ns
            on_disk = np.intersect1d(before[key], after[key], assume_unique=True)
            assert not len(lacking := np.setdiff1d(in_memory, time_ns)), f"memory has {key} at {lacking}"
            assert not len(lacking := np.setdiff1d(on_disk, time_ns)), f"the disk has {key} at {lacking}"

    def check(self, hub, key, start_ns, stop_ns):
        trace, coverage = hub.read(key, start_ns, stop_ns), hub.coverage(key, start_ns, stop_ns)
        self.check_samples(key, trace.time_ns, trace.values, trace.gaps, start_ns, stop_ns)
        self.check_gaps(key, coverage.gaps, start_ns, stop_ns)
        sent_ns = self.plant.sent(key, start_ns, stop_ns).time_ns
        # The rings may roll between two looks at them, but then the later says that less is raw.
        assert coverage.raw_samples >= np.count_nonzero(~within(coverage.gaps, sent_ns)), key
        return trace

    def check_file(self, hub, key, start_ns, stop_ns, notes):
        """A file cannot tell why it has nothing beyond its ends, so it must have a note."""
        trace, coverage = hub.read(key, start_ns, stop_ns), hub.coverage(key, start_ns, stop_ns)
        gaps = [replace(gap, cause="not held") if gap.cause in AT_THE_END else gap for gap in coverage.gaps]
        self.check_samples(key, trace.time_ns, trace.values, [*trace.gaps, *gaps], start_ns, stop_ns)
        assert coverage.raw_samples == len(trace), key
        assert notes or len(trace) == len(self.plant.sent(key, start_ns, stop_ns).time_ns), key
        return trace

    def check_samples(self, key, time_ns, values, gaps, start_ns, stop_ns):
        sent = self.plant.sent(key, start_ns, stop_ns)
        is_given = ~within(gaps, sent.time_ns)
        assert np.array_equal(time_ns, sent.time_ns[is_given]), (key, start_ns, stop_ns, gaps)
        assert np.array_equal(values, sent.values[is_given]), key
        self.check_gaps(key, gaps, start_ns, stop_ns)
        if ELEMENTS.get(key, 1) > 1:  # A scalar that skips a cycle or two is only uneven.
            assert within(gaps, time_ns[1:][np.diff(values) > 1] - 1).all(), f"{key} has a gap not stated"

    def check_gaps(self, key, gaps, start_ns, stop_ns):
        self.causes |= {gap.cause for gap in gaps}
        never_sent = [gap for gap in gaps if gap.cause not in ONCE_HELD]
        sent_ns = self.plant.sent(key, start_ns, stop_ns).time_ns
        assert not within(never_sent, sent_ns).any(), f"{key} has samples in {never_sent}"

    def read(self):
        range_ns = self.random_range()
        with self.none_left_out(range_ns) as given:
            given |= {key: self.check(self.client, key, *range_ns).time_ns for key in KEYS}
        for key in KEYS:
            sent, measured = self.plant.sent(key, *range_ns), self.client.measure(key, *range_ns)
            assert measured.count >= np.count_nonzero(~within(measured.gaps, sent.time_ns)), key
            outline = self.client.envelope(key, *range_ns, 50)
            places = sent.time_ns.searchsorted(outline.time_ns)
            assert np.array_equal(sent.values[places], outline.values), key

    def hold(self):
        stop_ns = self.settled_ns()
        self.held_ns = stop_ns - int(self.rng.integers(SECOND_NS // 4)), stop_ns
        self.renew_hold()

        def count_held(key):
            places = self.local.signal_reader(key).raw_places(*self.held_ns)
            return sum(
                place.end - max(place.first, place.raw_first) for span, place in places if span.is_held
            )

        wait_until(lambda: count_held("Ip") or not len(self.plant.sent("Ip", *self.held_ns).time_ns))
        self.held_counts = {key: count_held(key) for key in ELEMENTS}

    def capture(self):
        window = {"window_s": self.rng.uniform(0.05, 0.6), "pre_percent": self.rng.uniform(0, 100)}
        trigger = self.client.trigger().set("Ip", threshold=-1, mode="single", **window)
        capture = trigger.force().wait(TIMEOUT_S, KEYS)
        range_ns = capture.start_ns, capture.stop_ns
        for key in KEYS:
            if not (trace := capture[key]).resolution_ns:
                is_own = trace.time_ns >= capture.start_ns
                self.check_samples(key, trace.time_ns[is_own], trace.values[is_own], trace.gaps, *range_ns)
        # Its list is by the fastest signal, and is to the sample from the trigger on.
        stated = [span for span in capture.missing if not span.signals or "Mirnov" in span.signals]
        first, last = (-(-(each - self.plant.start_ns) * ELEMENTS["Mirnov"] // CYCLE_NS) for each in range_ns)
        if not capture.summaries_only:
            sent = self.plant.sent("Mirnov", capture.time_ns, capture.stop_ns)
            assert not within(stated, sent.time_ns[1:-1]).any(), stated
            due = (capture.stop_ns - capture.time_ns) * ELEMENTS["Mirnov"] // CYCLE_NS + 1
            lacking = sum(span.samples for span in stated)
            assert due - len(sent.time_ns) - 1 <= lacking <= last - first + 1 - len(capture["Mirnov"]), stated
        return capture

    def shot(self):
        capture = self.capture()
        range_ns, shots = (capture.start_ns, capture.stop_ns), self.client.shots()
        with self.none_left_out(range_ns) as given:
            with shots.open(shots.keep(capture_number=capture.number).name) as shot:
                notes = shot.notes()
                given |= {key: self.check_file(shot, key, *range_ns, notes).time_ns for key in KEYS}
            assert notes or not any(span.cause == "loss" and span.samples for span in capture.missing)

    def pre_roll(self):
        pre_roll_ns, recorder = int(self.rng.integers(SECOND_NS // 10, 5 * SECOND_NS)), self.local.recorder()
        with self.none_left_out((time.time_ns() - pre_roll_ns, self.settled_ns())) as given:
            recorder.start(self.path, pre_roll_s=pre_roll_ns / 1e9)
            start_ns = load_manifest(self.path).created_ns - pre_roll_ns  # As asked, whatever it found.
            range_ns = start_ns, max(self.settled_ns(), start_ns)
            notes = recorder.stop().notes
            with pipeline.open(self.path) as recording:
                for key in KEYS:
                    earlier_ns = self.plant.sent(key, start_ns - TIMEOUT_S * SECOND_NS, start_ns - 1).time_ns
                    given[key] = np.append(
                        earlier_ns, self.check_file(recording, key, *range_ns, notes).time_ns
                    )

    def export(self):
        key, range_ns, path = self.rng.choice(KEYS).item(), self.random_range(), self.path.with_suffix(".h5")
        with self.none_left_out(range_ns, [key]) as given:
            result = export(self.client, path, [Exported("v", key, None)], *range_ns, 0, may_be_empty=True)
            with h5py.File(path) as file:
                given[key], values, rows = (file["v"][name][:] for name in ("wallclock_ns", "values", "gaps"))
        gaps = [pipeline.Gap(start, stop, cause.decode()) for start, stop, cause, _ in rows.tolist()]
        self.check_samples(key, given[key], values, gaps, *range_ns)
        assert result.notes or len(values) == len(self.plant.sent(key, *range_ns).time_ns), key

    def check_what_is_claimed(self):
        """By the history bar and by `status`, once nothing more arrives."""
        for client in self.clients:
            assert read_overview(client, KEYS, "Mirnov").summarised
            assert not read_overview(client, KEYS, "Ip").summarised

        def firsts_ns():
            everything = 0, self.settled_ns() + SECOND_NS
            return [time_ns[0] for time_ns in self.on_disk(list(ELEMENTS), everything).values()]

        def is_that_of_the_shortest():
            found_ns = firsts_ns()
            if max(found_ns) == min(found_ns):  # By chance, eviction has left every signal as long. Go on.
                self.plant.resume()
                wait_until(lambda: firsts_ns() != found_ns, TIMEOUT_S)
                self.plant.stop()
            return self.local.recorder().status().history.oldest_raw_ns == max(found_ns) > min(found_ns)

        if self.history_dir:
            wait_until(is_that_of_the_shortest, TIMEOUT_S)


ACTIONS = Trial.read, Trial.hold, Trial.capture, Trial.shot, Trial.pre_roll, Trial.export


@pytest.mark.parametrize("history_bytes", [0, HISTORY_BYTES])
def test_every_sample_is_given_or_stated_to_lack(start_hub, tmp_path, history_bytes):
    hub = start_hub(ring_max_bytes=RING_BYTES, history_bytes=history_bytes)
    rng = np.random.default_rng([SEED, history_bytes])
    with ExitStack() as stack:
        clients = [stack.enter_context(pipeline.connect(where)) for where in (str(hub.run_dir), hub.url)]
        plant = stack.enter_context(Plant(SEED))
        clients[0].add_source(f"127.0.0.1:{plant.port}", "plant", clock="utc")
        plant.wait_for_client(TIMEOUT_S)
        plant.start()
        stack.callback(plant.stop)
        wait_until(lambda: clients[0].signals() and clients[0].coverage("Mirnov").summarised, TIMEOUT_S)
        trial = Trial(hub, plant, clients, tmp_path, rng)
        for number, choice in enumerate(rng.permutation(STEPS)):
            trial.step(number, ACTIONS[choice % len(ACTIONS)])
        plant.stop()
        trial.check_what_is_claimed()
    assert {"loss", "expired"} <= trial.causes
