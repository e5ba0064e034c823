"""The scanner reads real rings, and skips by their summaries. Its oracle is a detector fed every sample."""

import numpy as np
import pytest

from pipeline.analysis.detector import Detector
from pipeline.errors import PipelineError
from pipeline.protocol.triggers import TriggerSettings
from pipeline.store.query.follower import FROM_NOW
from pipeline.store.writer import MAX_FROZEN
from pipeline.trigger import scanner as scanning
from pipeline.trigger.scanner import BEGINNING, Scanner
from tests.store.rig import MIB, START_NS, group_plan

BAND = {"threshold": 20, "upper": 60}
SETTINGS = {
    "edge": {"threshold": 40},
    "edge on a level": {"threshold": 50, "edge": "both"},
    "edge with hysteresis": {"threshold": 40, "hysteresis": 15, "edge": "both"},
    "width": {"kind": "width", "threshold": 40, "longer_s": 2e-6, "shorter_s": 9e-3, "edge": "both"},
    "enter": BAND | {"kind": "window", "crossing": "enter", "hysteresis": 5},
    "leave": BAND | {"kind": "window", "hysteresis": 5},
    "runt": BAND | {"kind": "runt", "edge": "both"},
    "slope": BAND | {"kind": "slope", "longer_s": 1e-6, "edge": "both"},
    "dropout": {"kind": "dropout", "threshold": 40, "longer_s": 4e-3},
    "mask": {"kind": "mask", "mask": 0b110000, "edge": "both"},
}


def drain(scanner, now_ns=0):
    hits = []
    while findings := scanner.scan(now_ns):
        hits += findings.hits_ns.tolist()
    return hits


def follow(rig, position=BEGINNING, element=None, **settings):
    return Scanner(rig.reader, "v", element, TriggerSettings(**settings), position)


def story(seed, dtype):
    """Long plateaus, some noisy, with glitches between them."""
    random = np.random.default_rng(seed)
    lengths = random.choice([1, 2, 5, 300, 7000, 40_000], 120)
    values = np.repeat(random.choice([0, 30, 50, 80], len(lengths)), lengths).astype(dtype)
    values += np.repeat(random.random(len(lengths)) < 0.5, lengths) * random.integers(
        0, 3, len(values)
    ).astype(dtype)
    if values.dtype.kind == "f":
        values[random.integers(len(values), size=5)] = np.nan
    return values, np.sort(random.choice(np.arange(1, len(values)), 4, replace=False))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", SETTINGS)
def test_neither_cuts_nor_skipping_change_the_result(open_rig, monkeypatch, kind, seed):
    monkeypatch.setattr(scanning, "MAX_FED_SAMPLES", 30_000)
    dtype = "i2" if kind == "mask" else ("i2", "f4", "u8")[seed]
    values, gaps = story(seed, dtype)
    rig = open_rig().configure(group_plan({"v": dtype}))
    eager, late = follow(rig, **SETTINGS[kind]), follow(rig, **SETTINGS[kind])
    cuts = np.union1d(np.random.default_rng(seed).integers(1, len(values), 60), gaps)
    times, eager_hits = [], []
    for first, part in zip([0, *cuts], np.split(values, cuts), strict=True):
        if first in gaps:
            rig.restart(5000) if first == gaps[1] else rig.skip(5000)
        times.append(rig.write(part))
        eager_hits += drain(eager)
    oracle = Detector(TriggerSettings(**SETTINGS[kind]))
    expected = oracle.feed(np.concatenate(times), values, gaps, gaps[1:2]).hits_ns.tolist()
    assert len(expected) >= 2
    assert eager_hits == expected
    assert drain(late) == expected


def test_a_quiet_signal_is_hardly_read(open_rig, monkeypatch):
    values = np.random.default_rng(0).integers(-5, 5, 2_000_000).astype("i2")
    values[1_234_567] = 100
    rig = open_rig().configure(group_plan({"v": "i2"}))
    rig.write(values)
    fed, feed = [], Detector.feed
    monkeypatch.setattr(Detector, "feed", lambda self, t, *rest: fed.append(len(t)) or feed(self, t, *rest))
    (hit_ns,) = drain(follow(rig, threshold=100))
    assert hit_ns == START_NS + 1_234_567_000
    assert sum(fed) < 10_000


@pytest.mark.parametrize("scale", [(0, 255, 0.0, 1.0), (0, 255, 1.0, 0.0)])
def test_a_quantised_signal_is_compared_in_its_own_units(open_rig, scale):
    rig = open_rig().configure(group_plan({"v": "u1"}, quantised=scale))
    rig.write(np.repeat([0, 255, 0], 20_000))
    sample = 19_999.5 if scale[2] == 0 else 39_999.5
    assert drain(follow(rig, threshold=0.5)) == [START_NS + round(sample * 1000)]


@pytest.mark.parametrize("room", [1, 2, 3, 5, 100])
def test_an_element_is_watched_alone_and_across_a_gap(open_rig, monkeypatch, room):
    monkeypatch.setattr(scanning, "MAX_FED_SAMPLES", room)
    rig = open_rig().configure(group_plan({"v": "i2"}, elements=3))
    rig.write([0, 9, 0, 9, 0, 1, 0, 9, 0])
    rig.skip(0)
    rig.write([9, 0, 1])
    assert drain(follow(rig, element=2, threshold=0.5)) == [START_NS + 3500, START_NS + 11_000]


def test_only_samples_after_the_arming_count(open_rig):
    rig = open_rig().configure(group_plan({"v": "i2"}))
    rig.write([0, 1, 0])
    scanner = follow(rig, (rig.rings.generation.serial, FROM_NOW), threshold=0.5)
    rig.write([1, 0, 1])
    assert drain(scanner) == [START_NS + 4500]


def test_it_follows_a_new_config_and_finds_an_edge_across_it(open_rig):
    rig = open_rig().configure(group_plan({"v": "i2"}))
    scanner = follow(rig, threshold=0.5)
    rig.write([0, 0])
    rig.configure(group_plan({"other": "u1", "v": "f8"}))
    rig.write([1, 0, 1])
    assert drain(scanner) == [START_NS + 2000, START_NS + 3500]


def test_it_counts_the_samples_that_it_was_too_late_for(open_rig):
    rig = open_rig(4 * MIB).configure(group_plan({"v": "i4"}))
    scanner = follow(rig, threshold=0.5)
    for _ in range(40):
        rig.write(np.zeros(100_000))
    rig.write([1])
    findings = scanner.scan(0)
    assert findings.missed_samples == 4_000_001 - rig.signal_reader().count(0, 2**62) > 0
    assert findings.hits_ns.tolist() == [START_NS + 3_999_999_500]


def test_it_counts_the_samples_of_generations_that_went_unseen(open_rig):
    rig = open_rig().configure(group_plan({"v": "i4"}))
    scanner = follow(rig, threshold=0.5)
    rig.write(np.zeros(100))
    drain(scanner)
    rig.write(np.zeros(50))
    for _ in range(MAX_FROZEN + 4):
        rig.configure(group_plan({"v": "i4"})).write(np.zeros(10))
    missed = sum(findings.missed_samples for findings in iter(lambda: scanner.scan(0), None))
    assert missed == 50 + 10 * (MAX_FROZEN + 4) - rig.signal_reader().count(0, 2**62) > 50


def test_a_mask_on_floats_says_why_it_cannot_work(open_rig):
    rig = open_rig().configure(group_plan({"v": "f4"}))
    rig.write([0, 1])
    with pytest.raises(PipelineError, match="needs an integer signal"):
        follow(rig, kind="mask", mask=1).scan(0)


@pytest.mark.parametrize("scan_each", [False, True])
def test_a_start_is_the_first_sample_a_restart_or_the_end_of_a_long_pause(open_rig, scan_each):
    rig = open_rig().configure(group_plan({"v": "i2"}))
    scanner, expected, hits = follow(rig, kind="start"), [], []
    for is_start, event in [
        (True, lambda: None),
        (False, lambda: None),
        (False, lambda: rig.skip(10**9, "loss", 3)),
        (False, lambda: rig.skip(249_000_000, "pause")),
        (True, lambda: rig.skip(250_000_000, "pause")),
        (True, lambda: rig.restart(1000)),
        (False, lambda: rig.configure(group_plan({"v": "i4"}))),
        (True, lambda: (rig.maintain(idle_s=1), rig.configure(group_plan({"v": "i2"})))),
    ]:
        event()
        expected += [rig.write([0, 0, 0])[0]] * is_start
        hits += drain(scanner) if scan_each else []
    assert hits + drain(scanner) == expected


@pytest.mark.parametrize(("listened_ns", "count"), [(10**6, 0), (10**9, 1)])
def test_the_end_of_an_outage_is_a_start_only_if_the_hub_heard_silence(open_rig, listened_ns, count):
    rig = open_rig().configure(group_plan({"v": "i2"}))
    rig.write([0, 0])
    scanner = follow(rig, (rig.rings.generation.serial, FROM_NOW), kind="start")
    rig.close()
    successor = open_rig(start_ns=START_NS + 5 * 10**9).configure(group_plan({"v": "i2"}))
    assert drain(scanner, now_ns=START_NS + 5 * 10**9 - listened_ns) == []
    successor.write([0, 0])
    assert len(drain(scanner)) == count


def test_a_stream_that_starts_while_the_trigger_is_away_is_a_start(open_rig):
    rig = open_rig().configure(group_plan({"v": "i2"}))
    position = follow(rig, (rig.rings.generation.serial, FROM_NOW), kind="start").position
    first_ns = rig.write([0, 0])[0]
    assert drain(follow(rig, position, kind="start")) == [first_ns]


def test_auto_mode_has_no_quiet_span_in_a_long_loss(open_rig):
    rig = open_rig().configure(group_plan({"v": "i2"}))
    scanner = follow(rig)
    for lost_ns, is_resumed in [(0, True), (10**6, False), (10**9, True)]:
        rig.skip(lost_ns, "loss", 1)
        first_ns = rig.write([0, 0])[0]
        drain(scanner)
        assert (scanner.resumed_ns == first_ns) == is_resumed
