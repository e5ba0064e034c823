"""Forcing, breaking and stepping, and what becomes of them when a client goes."""

import math
import time

import pytest

from pipeline import PipelineError
from tests.debug.rig import Rig
from tests.support.waiting import wait_until


@pytest.mark.parametrize(
    ("path", "value", "expected"), [("Input", 5, 10.0), ("Gain", 4, 6.0), ("Law.Out.Output", -1, -1.0)]
)
def test_a_force_changes_what_the_plant_gets_and_unforcing_restores_it(rig, path, value, expected):
    debugger = rig.debugger()
    rig.run_on()
    assert rig.plant_input == 3.0
    assert debugger.force(path, 99) == debugger.force(path, value) == 1
    rig.run_on()
    assert rig.plant_input == expected
    assert [(signal.value, signal.forced) for signal in debugger.signals(path)] == [(value, True)]
    assert debugger.unforce(path) == 1
    rig.run_on()
    assert rig.plant_input == 3.0
    assert debugger.unforce(path) == 0


def test_a_release_gives_back_what_the_loop_wrote_during_the_force():
    with Rig(free_running=False) as rig:
        table = rig.service.signal("App.Data.Table", shape=3, value=[1, 2, 3])
        debugger = rig.debugger()
        debugger.force("Wide.Level", 5)
        debugger.force("Table", [7, 8, math.nan])
        rig.cycle()
        rig.wide_level.value, table.value[1] = 5, 20
        rig.cycle()
        assert table.value[:2].tolist() == [7, 8]
        debugger.unforce()
        rig.cycle()
        assert (rig.wide_level.value, table.value.tolist()) == (5, [1, 20, 3])


def test_a_release_gives_back_the_loops_own_array_and_so_its_views():
    with Rig(free_running=False) as rig:
        debugger, first_two = rig.debugger(), rig.vector.value[:2]
        debugger.force("Vector", -1)
        rig.cycle()
        rig.cycle()
        debugger.unforce()
        rig.cycle()
        rig.cycle()
        assert first_two.tolist() == [4, 5]


def test_values_are_exact(rig):
    debugger = rig.debugger()
    debugger.force("Big", 2**64 - 1)
    debugger.force("Single", 0.1)
    debugger.force("Input", math.nan)
    debugger.force("Gain", "-inf")
    debugger.force("Vector", [1, -2, 3])
    debugger.pause()
    debugger.step(2)
    assert (rig.big.value, rig.single.value, rig.gain.value) == (2**64 - 1, 0.10000000149011612, -math.inf)
    assert rig.vector.value.tolist() == [1, -2, 3]
    big, gain, vector, output = debugger.signals("Big", "Gain", "Vector", "Output")
    assert (big.value, gain.value, vector.value) == (2**64 - 1, -math.inf, [1, -2, 3])
    assert math.isnan(output.value)
    assert debugger.unforce() == 5
    debugger.step()
    assert (rig.big.value, rig.plant_input, rig.vector.value[0]) == (0, 3.0, rig.cycles % 1000)


@pytest.mark.parametrize("comparison", ["==", ">="])
def test_a_break_stops_on_the_very_cycle_and_steps_run_so_many(rig, comparison):
    debugger = rig.debugger()
    target = debugger.pause().cycle + 50
    debugger.break_when("Counter", comparison, target)
    debugger.resume()
    status = debugger.wait_until_paused(20)
    assert (status.cycle, rig.cycles) == (target, target)
    assert status.reason == f"break App.Data.Counter {comparison} {target}"
    for cycles in (1, 1, 7, 100):
        debugger.step(cycles)
        target += cycles
        assert (debugger.wait_until_paused(20).cycle, rig.cycles) == (target, target)
    time.sleep(0.05)
    assert rig.cycles == target
    assert debugger.resume().state == "running"
    rig.run_on(10)


def test_a_break_cuts_a_step_short_and_fires_again_when_met_again(rig):
    debugger = rig.debugger()
    start = debugger.pause().cycle
    debugger.break_when("Counter", "==", start + 4)
    debugger.break_when("Output", ">", 10)
    debugger.step(1000)
    assert debugger.wait_until_paused(20).cycle == start + 4
    for _ in range(2):
        debugger.force("Gain", 100)
        before = rig.cycles
        debugger.resume()
        assert debugger.wait_until_paused(20).cycle == before + 1
        debugger.unforce()
        debugger.step()
    assert debugger.unbreak() == 2


@pytest.mark.parametrize(("path", "value"), [("Single", 0.1), ("Vector", 1001)])
def test_a_break_compares_in_the_signals_type_and_with_any_element(rig, path, value):
    debugger = rig.debugger()
    debugger.pause()
    rig.single.value, rig.cycles = 0.1, 990
    debugger.break_when(path, "==", value)
    debugger.resume()
    debugger.wait_until_paused(20)
    assert rig.cycles == {"Single": 991, "Vector": 999}[path]


def test_leaving_resumes_and_clears_breakpoints_but_keeps_forces_and_traces(rig):
    watcher, debugger = rig.debugger(), rig.debugger()
    debugger.force("Gain", 4)
    debugger.trace("Output", 5)
    debugger.break_when("Counter", "==", 0)
    address = debugger.pause().you
    assert watcher.status().holders == (address,)
    debugger.close()
    rig.run_on()
    status = rig.debugger().status()
    assert (status.state, status.breakpoints, rig.plant_input) == ("running", (), 6.0)
    assert [(force.name, force.value, force.by) for force in status.forces] == [("App.Data.Gain", 4, address)]
    assert [(trace.name, trace.decimation) for trace in status.traces] == [("App.Data.Output", 5)]


def test_only_the_last_holder_resumes_by_leaving(rig):
    holder, watcher, stepper = rig.debugger(), rig.debugger(), rig.debugger()
    holder.break_when("Counter", "==", 0)
    cycle = holder.pause().cycle
    watcher.status()
    assert stepper.step(3).cycle == cycle + 3
    watcher.close()
    stepper.close()
    wait_until(lambda: holder.status().clients == 1)
    status = holder.status()
    assert (status.state, status.cycle, len(status.breakpoints)) == ("paused", cycle + 3, 1)
    assert rig.debugger().resume().state == "running"


def test_a_setting_releases_a_clients_own_forces():
    with Rig(release_forces=True) as rig:
        stayer, leaver = rig.debugger(), rig.debugger()
        stayer.force("Input", 1)
        leaver.force("Gain", 7)
        wait_until(lambda: rig.plant_input == 7.0)
        leaver.close()
        wait_until(lambda: rig.plant_input == 2.0)


def test_closing_the_service_frees_a_paused_loop(rig):
    debugger = rig.debugger()
    debugger.force("Gain", 4)
    debugger.pause()
    rig.service.close()
    rig.run_on()
    assert rig.plant_input == 3.0
    assert rig.service.paused_ns > 0


def test_waiting_for_a_break_times_out(rig):
    with pytest.raises(PipelineError, match=r"did not pause within 0\.05 s"):
        rig.debugger().wait_until_paused(0.05)
