"""The campaign's checker passes what is right, and names each way of being wrong."""

from dataclasses import replace

import numpy as np
import pytest

from bench.faults.checker import Stored, check, check_agreement, check_capture
from bench.faults.ledger import STEP_NS, Excuse, Ledger
from bench.faults.levels import level_of
from pipeline.protocol.results import Gap

END = 5000
DROP = Excuse("a drop", ("loss",), 1000, 1400, 0.04)


def ledger(*excuses, epochs=(0,)):
    return Ledger("a", 10**18, list(epochs), list(excuses), sent=END)


def without(first=0, end=0, cause=None, book=None):
    book, values = book or ledger(), np.r_[0:first, end:END]
    gap = Gap(book.due_ns(first - 1), book.due_ns(end), cause, (end - first) // 200)
    return Stored(values, book.due_ns(values), (gap,) if cause else (), book.producer_ns(values))


def verdicts(book, stored):
    return [line.partition(":")[0] for line in check(book, stored, 0, END)]


def test_a_whole_stream_and_an_explained_gap_pass():
    assert verdicts(ledger(), without()) == []
    assert verdicts(ledger(DROP), without(1000, 1400, "loss")) == []
    assert verdicts(ledger(DROP), without(1200, 1400, "loss")) == []


@pytest.mark.parametrize("hole", [(0, 1), (1100, 1101), (1000, 1400), (END - 1, END), (0, END)])
def test_a_loss_with_no_gap_is_caught_even_where_a_fault_would_excuse_it(hole):
    assert verdicts(ledger(DROP), without(*hole)) == ["lost"]


@pytest.mark.parametrize("value", [-1, 0, 776, 778, 2000, END])
def test_an_altered_sample_is_caught(value):
    stored = without()
    stored.values[777] = value
    assert "altered or shifted" in verdicts(ledger(), stored)


def test_a_repeated_sample_is_caught():
    values = np.r_[0:800, 799:END]
    assert verdicts(ledger(), Stored(values, ledger().due_ns(values))) == ["repeated, or out of order"]


@pytest.mark.parametrize(
    ("times", "part", "by_ns"),
    [
        ("producer_ns", slice(5, 6), 1),
        ("producer_ns", slice(None), STEP_NS),
        ("wall_ns", slice(900, None), 1000),
        ("wall_ns", slice(None), 10**8),
    ],
)
def test_shifted_samples_are_caught(times, part, by_ns):
    stored = without()
    getattr(stored, times)[part] += by_ns
    (verdict,) = verdicts(ledger(), stored)
    assert "shifted" in verdict


@pytest.mark.parametrize("gap", [(2000, 2200, "loss"), (1000, 1400, "outage"), (3000, 3000, "restart")])
def test_a_gap_with_no_fault_of_its_kind_is_unexplained(gap):
    assert verdicts(ledger(DROP), without(*gap)) == ["unexplained"]


@pytest.mark.parametrize(
    ("excuse", "hole"),
    [(DROP, (800, 1400)), (DROP, (1000, 1600)), (replace(DROP, allowed_s=0.03), (1000, 1400))],
)
def test_a_gap_beyond_its_fault_or_its_allowance_is_overlong(excuse, hole):
    assert verdicts(ledger(excuse), without(*hole, "loss")) == ["overlong"]


def test_two_faults_explain_one_gap_only_if_they_meet():
    gap = without(1000, 1800, "loss")
    assert verdicts(ledger(DROP, replace(DROP, first=1400, end=1800)), gap) == []
    assert verdicts(ledger(DROP, replace(DROP, first=1600, end=1800)), gap) == ["overlong"]


def test_a_gap_has_the_right_count_and_place():
    stored = without(1000, 1400, "loss")
    (gap,) = stored.gaps
    assert verdicts(ledger(DROP), replace(stored, gaps=(replace(gap, lost_updates=1),))) == ["miscounted"]
    assert "misplaced" in verdicts(
        ledger(DROP), replace(stored, gaps=(replace(gap, stop_ns=gap.stop_ns + 1),))
    )


def test_a_restart_is_marked_and_costs_nothing():
    book = ledger(Excuse("a restart", ("restart",), 2000, 2000, 0), epochs=(0, 2000))
    assert verdicts(book, without(2000, 2000, "restart", book)) == []
    assert verdicts(book, without(book=book)) == ["shifted"]
    short = without(1999, 2000, "restart", book)
    assert verdicts(book, short) == ["overlong"]


def test_a_restart_counts_the_updates_that_its_run_lost():
    excuse = Excuse("a relaunch", ("restart",), 1000, 2000, 0.1, lost_updates=5)
    for lost_updates, expected in ((5, []), (4, ["miscounted"])):
        book = ledger(replace(excuse, lost_updates=lost_updates), epochs=(0, 1000))
        assert verdicts(book, without(1000, 2000, "restart", book)) == expected


def test_a_capture_fills_its_range_unless_a_fault_explains_it_and_it_says_so():
    def breaches(book, first, admits):
        range_ns = book.due_ns(1200), book.due_ns(3000)
        return len(check_capture(book, without().within(first, 3001), *range_ns, admits=admits))

    assert [breaches(ledger(), 1200, False), breaches(ledger(DROP), 1400, True)] == [0, 0]
    assert [breaches(ledger(), 1400, True), breaches(ledger(DROP), 1400, False)] == [1, 1]
    assert breaches(ledger(), 3001, True) == 1
    stalled = replace(ledger(), stalls=[range(1300, 1500)])
    assert [breaches(stalled, 1400, True), breaches(stalled, 1400, False), breaches(stalled, 1600, True)] == [
        0,
        1,
        1,
    ]


def test_a_copy_agrees_with_the_history_to_the_nanosecond():
    copy = without(0, 100)
    assert check_agreement(copy, without()) == []
    copy.wall_ns[5] += 1
    assert check_agreement(copy, without()) == ["shifted: 1 samples from 105 on differ from the history"]


def test_a_leak_shows_through_noise_and_noise_alone_does_not():
    noise = 100 + 20 * (np.arange(200) % 7 == 0)
    for readings, is_level in ((noise, True), (noise + np.arange(200) / 10, False)):
        level = level_of("MiB of private memory: gateway", readings)
        assert (level.later - level.earlier <= level.allowed) == is_level
