"""Each lost update is counted once, and a slow source is not taken for one that has stopped."""

import pytest

from pipeline.ingest.kernels.counters import TOTALS, Counters
from pipeline.protocol.messages import CycleStatistics, SourceReport
from pipeline.protocol.source_health import COUNTERS, counter_lines, discarded, doubt_of, loss_text


def test_every_counter_has_its_words():
    assert set(COUNTERS) == set(Counters.dtype.names) - set(TOTALS)


@pytest.mark.parametrize(
    ("lost", "counters", "text"),
    [
        (94, {"incomplete_updates": 94, "kernel_drops": 300, "restarts": 1}, "94 updates lost"),
        (1, {"late_updates": 1, "foreign_sender": 2}, "1 update lost, 2 datagrams discarded"),
        (0, {"kernel_drops": 7}, "0 updates lost, 7 datagrams discarded"),
        (0, {"partial_cycles": 5, "repeated_updates": 9}, "0 updates lost"),
    ],
)
def test_the_cause_of_a_loss_is_not_counted_again(lost, counters, text):
    assert loss_text(lost, discarded(lost, counters)) == text


def test_the_command_line_gives_the_causes_with_the_loss():
    assert counter_lines(94, {"incomplete_updates": 94, "restarts": 2, "truncated": 0}) == [
        "94 updates lost (updates that lacked a fragment: 94)",
        "restarts: 2",
    ]


@pytest.mark.parametrize(
    ("cycle_ms", "samples_per_s", "age_s", "doubt"),
    [(10, 100, 0, ""), (10, 0, 0, "idle"), (5000, 0, 0, ""), (0, 0, 0, ""), (10, 100, 3, "unknown")],
)
def test_only_a_prompt_source_is_idle_after_a_second_without_samples(cycle_ms, samples_per_s, age_s, doubt):
    cycle = CycleStatistics(rate_hz=cycle_ms and 1e3 / cycle_ms, max_ms=cycle_ms)
    report = SourceReport(number=1, state="connected", cycle=cycle, samples_per_s=samples_per_s)
    assert doubt_of(report, age_s) == doubt
