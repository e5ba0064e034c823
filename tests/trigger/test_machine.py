import numpy as np
import pytest

from pipeline.protocol.triggers import TriggerSettings
from pipeline.trigger.machine import MAX_BURST_CAPTURES, Machine, Part

MS = 1_000_000


def armed(**settings):
    machine = Machine(settings=TriggerSettings(**{"window_s": 0.1, "holdoff_s": 0} | settings))
    machine.arm()
    return machine


def take(machine, *hits_ms, through_ms=0, now_ms=0):
    machine.take(np.array(hits_ms, np.int64) * MS, (0, through_ms * MS), 1, now_ms * MS)
    return [capture.time_ns // MS for capture in machine.pending]


def complete(machine, has_samples=True):
    machine.pending[0].parts[1] = Part(source_id="s1", has_samples=has_samples)
    return machine.complete("default", machine.capture_count + 1)


def test_a_single_shot_goes_through_each_state_once():
    machine = Machine(settings=TriggerSettings(mode="single"))
    assert (take(machine, 5), machine.phase(0)) == ([], "idle")
    machine.arm()
    assert machine.phase(0) == "armed"
    assert (take(machine, 10, 5000), machine.phase(0)) == ([10], "collecting")
    complete(machine)
    assert (take(machine, 9000), machine.phase(10**12)) == ([], "triggered")
    machine.arm()
    assert take(machine, 9001) == [9001]
    machine.disarm()
    assert (machine.pending, machine.phase(0), machine.last_capture.time_ns) == ([], "idle", 10 * MS)


@pytest.mark.parametrize(
    ("holdoff_s", "fired_ms"), [(0, [0, 80, 160, 300]), (0.05, [0, 80, 160, 300]), (0.15, [0, 159, 309])]
)
def test_the_first_event_after_the_post_window_and_the_holdoff_is_pending(holdoff_s, fired_ms):
    hits_ms = [0, 79, 80, 149, 159, 160, 300, 309]
    for cut in range(len(hits_ms)):
        machine = armed(holdoff_s=holdoff_s)
        take(machine, *hits_ms[:cut])
        assert take(machine, *hits_ms[cut:]) == fired_ms


def test_it_shows_as_triggered_until_the_holdoff_ends():
    machine = armed(holdoff_s=2)
    take(machine, 0)
    complete(machine)
    assert [machine.phase(ms * MS) for ms in (1999, 2000)] == ["triggered", "armed"]


def test_the_window_is_latched_at_the_event():
    machine = armed()
    take(machine, 50)
    machine.settings = TriggerSettings(window_s=9)
    capture = complete(machine)
    assert (capture.start_ns, capture.stop_ns) == (30 * MS, 130 * MS)


def test_stop_lets_an_armed_trigger_fire_once_more_and_resume_rearms():
    machine = armed()
    machine.stop(True, 0)
    assert take(machine, 0, 500) == [0]
    complete(machine)
    assert machine.phase(10**12) == "triggered"
    machine.stop(False, 10**12)
    assert take(machine, 900, 1000) == [900, 1000]


def test_stop_while_collecting_keeps_that_capture():
    machine = armed()
    take(machine, 0)
    machine.stop(True, 0)
    assert take(machine, 500) == [0]


def test_resume_does_not_arm_an_idle_trigger():
    machine = Machine()
    machine.stop(True, 0)
    machine.stop(False, 0)
    assert machine.phase(0) == "idle"


@pytest.mark.parametrize("step_ms", [1, 7, 100, 800])
def test_auto_fires_after_a_quiet_window_however_the_stream_is_cut(step_ms):
    machine = armed(mode="auto")
    for first_ms in range(0, 800, step_ms):
        take(
            machine,
            *(hit for hit in [400] if first_ms < hit <= first_ms + step_ms),
            through_ms=first_ms + step_ms,
        )
    fired = [(capture.cause, capture.time_ns // MS) for capture in machine.pending]
    assert fired == [("auto", 100), ("auto", 280), ("signal", 400), ("auto", 580), ("auto", 760)]


def test_events_beyond_the_capture_rate_are_counted():
    machine = armed(window_s=1e-4)
    assert take(machine, *range(1000)) == list(range(MAX_BURST_CAPTURES))
    assert machine.missed_triggers == 1000 - MAX_BURST_CAPTURES
    assert take(machine, 2000, now_ms=1000)[-1] == 2000


def test_an_empty_capture_leaves_the_last_one_held():
    machine = armed()
    take(machine, 0, 100)
    first = complete(machine)
    complete(machine, has_samples=False)
    assert (machine.last_capture, machine.capture_count) == (first, 2)


def test_a_holdoff_ends_with_its_settings_and_stays_on_its_sources_clock():
    machine = armed(holdoff_s=60)
    take(machine, 0)
    complete(machine)
    machine.change(machine.settings)
    machine.follow(1)
    assert take(machine, 500) == []
    machine.change(TriggerSettings())
    assert (machine.phase(0), take(machine, 600)) == ("armed", [600])
    machine.follow(2)
    assert take(machine, -3_600_000) == [600, -3_600_000]


def test_a_window_that_is_all_before_the_event_has_nothing_after_it():
    windows_s = (np.arange(100_000, 101_000) + 0.5) / 1e9
    assert {TriggerSettings(window_s=each, pre_percent=100).post_ns for each in windows_s} == {0}
