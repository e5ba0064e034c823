"""The trigger process: what it keeps when it or the hub ends, and what it must not keep."""

import json

import numpy as np
import psutil
import pytest

from pipeline import PipelineError, connect
from pipeline.bus.client import request
from pipeline.bus.endpoints import TRIGGER_COMMANDS
from pipeline.protocol.messages import GetState
from pipeline.protocol.triggers import MAX_TRIGGERS, TriggerCommand, TriggerStates
from tests.support.waiting import wait_until
from tests.trigger.bench import Bench, ramp, sample_at, wait_for_state

STEP_NS = 100_000
FORMAT_1 = {
    "format": 1,
    "triggers": {"shot": {"settings": {"signal": "Ip", "threshold": 5e4}, "armed": True, "locked": True}},
}


def test_killed_while_armed_it_keeps_its_settings_and_misses_no_edge(bench):
    player = bench.player(types={"n": "int32"})
    trigger = bench.armed("n", "shot", threshold=2000, hysteresis=3)
    trigger.lock()
    player.play(0.1, ramp)
    before = trigger.status()
    bench.hub.kill("trigger")
    player.play(0.3, ramp)
    assert sample_at(trigger.wait(30), "n", STEP_NS) == 2000
    after = trigger.status()
    assert (after.settings, after.locked, after.state) == (before.settings, True, "triggered")


def test_killed_while_collecting_it_finishes_that_capture_once(bench):
    player = bench.player(types={"n": "int32"})
    trigger = bench.armed("n", threshold=2000, window_s=0.5, mode="normal")
    player.play(0.25, ramp)
    wait_for_state(trigger, "collecting")
    bench.hub.kill("trigger")
    player.play(0.5, ramp)
    capture = trigger.wait(30)
    assert np.array_equal(capture["n"].values, np.arange(1000, 6001))
    bench.hub.kill("trigger")
    status = wait_for_state(trigger, "armed")
    assert (status.capture_count, status.last_capture.number) == (1, capture.number)


def test_a_held_capture_and_the_arming_outlive_the_ingest(bench):
    player = bench.player(types={"n": "int32"})
    trigger = bench.armed("n", threshold=500, mode="normal")
    player.play(0.2, ramp)
    first = trigger.wait(10)
    store = bench.client.store(player.id)
    wait_until(lambda: any(generation.catalog.hold for generation in store.generations()))
    serial = store.newest().serial
    bench.hub.kill("ingest")
    wait_until(lambda: store.newest().serial > serial, 30)
    assert np.array_equal(trigger.last()["n"].values, first["n"].values)
    player.play(0.2, lambda index: index - 2000)
    assert sample_at(trigger.wait(10), "n", STEP_NS) == 500


def test_settings_and_arming_outlive_the_hub(start_hub, tmp_path):
    (tmp_path / "triggers.json").write_text(json.dumps(FORMAT_1))
    hub = start_hub("--data-dir", str(tmp_path))
    with connect(hub.run_dir) as client:
        client.trigger("hunt").set("µ", kind="runt", upper=1, qualifier={"signal": "Ip", "above": 1}).stop()
        before = client.triggers()
    hub.stop()
    with connect(start_hub("--data-dir", str(tmp_path)).run_dir) as client:
        assert client.triggers() == before
    assert [(s.name, s.state, s.locked) for s in before[1:]] == [
        ("shot", "armed", True),
        ("hunt", "idle", False),
    ]


def test_a_damaged_file_is_reported_and_never_overwritten(start_hub, tmp_path):
    (file := tmp_path / "triggers.json").write_text(text := json.dumps(FORMAT_1)[:-5])
    hub = start_hub("--data-dir", str(tmp_path))
    with connect(hub.run_dir) as client:
        assert client.trigger().set("v").arm().status().state == "armed"
    assert any("triggers.json is damaged" in warning for warning in hub.status()["warnings"])
    assert file.read_text() == text


def test_bad_commands_are_refused_and_a_retry_is_not_repeated(bench):
    client = bench.client
    bench.player()
    for attempt, complaint in [
        (lambda: client.trigger("nobody").arm(), "no trigger 'nobody'"),
        (lambda: client.trigger("\n").set("v"), "printable"),
        (lambda: client.trigger().set("v", treshold=1), "treshold"),
        (lambda: client.trigger().set("v", kind="mask", mask=1), "needs an integer signal"),
        (lambda: [client.trigger(str(n)).set("v") for n in range(MAX_TRIGGERS)], "limited to 16 triggers"),
        (
            lambda: request(bench.hub.instance, GetState(), TriggerStates, endpoint=TRIGGER_COMMANDS),
            "not a command",
        ),
    ]:
        with pytest.raises(PipelineError, match=complaint):
            attempt()
    for _ in range(2):
        request(
            bench.hub.instance,
            TriggerCommand(request_id="1", action="stop"),
            TriggerStates,
            endpoint=TRIGGER_COMMANDS,
        )
    assert client.trigger().status().stopped


def test_an_armed_trigger_widens_the_rings_until_it_is_disarmed(bench):
    trigger = bench.armed("v", window_s=600)
    wait_until(lambda: bench.hub.state().window_s == 600)
    trigger.disarm()
    wait_until(lambda: bench.hub.state().window_s == 10)


def churn(hub, rounds):
    """Each lasting process's descriptors, mapped segments and private memory after each round."""
    lasting = [psutil.Process(hub.pid(role)) for role in ("control", "trigger", "gateway")]
    for _ in range(rounds):
        with Bench(hub) as bench:
            player = bench.player(types={"n": "int32"})
            trigger = bench.armed("a:n", threshold=100, window_s=0.01)
            player.play(0.03, ramp)
            assert len(trigger.wait(10)["n"]) == 101
        hub.remove_sources()
        wait_until(
            lambda: (
                not any("streamhub-" in m.path for p in lasting for m in p.memory_maps() if "/shm/" in m.path)
            )
        )
        yield [(process.num_fds(), process.memory_full_info().uss) for process in lasting]


def test_adding_capturing_and_removing_levels_off(hub):
    usage = np.array(list(churn(hub, 10)))
    growth = usage[-3:].min(axis=0) - usage[2:5].max(axis=0)
    assert np.all(growth[:, 0] <= 0)
    assert np.all(growth[:, 1] < 2**20)


def test_a_capture_waits_for_a_frozen_ingest(bench):
    player = bench.player(types={"n": "int32"})
    trigger = bench.armed("n", threshold=2000, window_s=0.5)
    player.play(0.25, ramp)
    wait_for_state(trigger, "collecting")
    wait_until(lambda: all(report.heard_ns for report in bench.client.reports.sources.values()))
    ingest = psutil.Process(bench.hub.pid("ingest"))
    ingest.suspend()
    try:
        player.play(3, ramp)
    finally:
        ingest.resume()
    capture = trigger.wait(30)
    assert (capture.missing, capture["n"].values.tolist()) == ((), list(range(1000, 6001)))
