import numpy as np
import pytest

from pipeline.protocol.triggers import Qualifier
from pipeline.store.query.signal_reader import SignalReader
from pipeline.trigger.events import QualifierQueue
from tests.store.rig import START_NS, group_plan

SECOND_NS = 10**9


def queue_of(*samples, step_ns=1000, **levels):
    queue = QualifierQueue(Qualifier(signal="v", **levels))
    queue.add(START_NS + np.round(np.array(samples) * step_ns).astype(np.int64))
    return queue


def taken(queue, rig, is_coming=True, step_ns=1000):
    return ((queue.take(rig.signal_reader(), is_coming=is_coming)[0] - START_NS) / step_ns).tolist()


@pytest.mark.parametrize("step_ns", [1000, SECOND_NS])
@pytest.mark.parametrize(
    ("levels", "allowed"),
    [({"above": 50}, [2, 2.9, 3.5, 4.5]), ({"below": 50}, [0.5, 5]), ({"above": 50, "below": 70}, [2, 2.9])],
)
def test_the_newest_sample_decides_however_it_arrives(open_rig, levels, allowed, step_ns):
    rig = open_rig().configure(group_plan({"v": "f4"}))
    queue, found = queue_of(-1, 0.5, 1.9, 2, 2.9, 3.5, 4.5, 5, step_ns=step_ns, **levels), []
    for value in [0, 50, 60, 70, np.inf, 0]:
        rig.write([value], step_ns)
        found += taken(queue, rig, step_ns=step_ns)
    assert found == allowed


@pytest.mark.parametrize("gap_ns", [3000, SECOND_NS])
@pytest.mark.parametrize(
    ("before", "cause", "after", "fired", "doubts"),
    [
        (1, "loss", 1, 1, 0),
        (1, "pause", 0, 1, 0),
        (0, "loss", 1, 0, 1),
        (0, "loss", 0, 0, 0),
        (1, "restart", 1, 0, 1),
    ],
)
def test_a_value_is_kept_through_a_gap(open_rig, gap_ns, before, cause, after, fired, doubts):
    rig = open_rig().configure(group_plan({"v": "i2"}))
    rig.write([0, before])
    rig.skip(gap_ns, cause)
    rig.write([after, 0])
    for sample in (1.5, 1.5 + gap_ns / 1000):
        passed_ns, counted = queue_of(sample, above=0).take(rig.signal_reader(), is_coming=True)
        assert (len(passed_ns), counted) == (fired, doubts)


def test_a_value_is_kept_through_two_invalid_samples_and_later_events_are_counted(open_rig):
    rig = open_rig().configure(group_plan({"v": "f4"}))
    rig.write([1, np.nan, np.nan, np.nan, 1], SECOND_NS)
    queue = queue_of(1.5, 2.5, 3.5, step_ns=SECOND_NS, above=0)
    passed_ns, doubts = queue.take(rig.signal_reader(), is_coming=True)
    assert (((passed_ns - START_NS) / SECOND_NS).tolist(), doubts) == ([1.5, 2.5], 1)


def test_a_silent_signal_holds_for_two_of_its_steps(open_rig):
    rig = open_rig().configure(group_plan({"v": "i2"}))
    rig.write([1, 1], 5 * SECOND_NS)
    queue = queue_of(6, 15, 16, step_ns=SECOND_NS, above=0)
    assert taken(queue, rig, step_ns=SECOND_NS) == []
    assert taken(queue, rig, is_coming=False, step_ns=SECOND_NS) == [6, 15]
    assert not len(queue.waiting_ns)


def test_only_one_sample_is_read_beyond_a_gap(open_rig, monkeypatch):
    rig = open_rig().configure(group_plan({"v": "i2"}))
    rig.write(np.ones(100_000))
    rig.skip(2 * SECOND_NS)
    rig.write([1, 1])
    lengths, read = [], SignalReader.read
    monkeypatch.setattr(SignalReader, "read", lambda *a: lengths.append(len(trace := read(*a))) or trace)
    assert [taken(queue_of(at, above=0), rig) for at in (2e6, 2_100_000.5)] == [[2e6], [2_100_000.5]]
    assert max(lengths) <= 2
