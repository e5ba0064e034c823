"""Shots, from a real hub."""

import json
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import pipeline
from pipeline import PipelineError, Signal
from tests.client.producer import Producer, burst
from tests.recorder.ramps import assert_ramp, notes, play, stored
from tests.support.waiting import wait_until


@pytest.fixture
def shots(client):
    yield (shots := client.shots())
    for status in client.triggers():
        shots.keep_all(status.name, False)
        client.trigger(status.name).remove()
    for shot in shots.list():
        shots.delete(shots.pin(shot.name, False).name)
    shots.number_from(1)


def capture(client, rig):
    """Returns its first value and the one after its last."""
    level = rig.updates * 1000 + 20_000
    trigger = client.trigger().set("rig:v", threshold=level, window_s=0.01, mode="single").arm()
    play(client, rig, 40)
    trigger.wait(20, signals=[])
    return level - 2000, level + 8001


def all_kept(shots, count):
    wait_until(lambda: sum(shot.state == "kept" for shot in shots.list()) >= count, 60, poll_s=0.2)
    return shots.list()


def test_a_shot_is_of_its_own_run_though_a_later_one_overlaps_it(client, shots):
    def race(level):
        """Ten minutes of a simulation, at once."""
        for update in range(600):
            simulation.send(
                {"Time": update * 10**9, "v": np.full(10, level + update)}, time_ns=(update + 1) * 10**9
            )
        wait_until(lambda: level + 599 in client.latest("simulation:v", 1).values)

    with Producer(burst("int32", samples=10, rate_hz=10)) as simulation:
        simulation.join(client, "simulation")
        trigger = client.trigger().set("simulation:v", threshold=300, window_s=5, mode="single").arm()
        race(0)
        captured = trigger.wait(20, ["simulation:v"])["simulation:v"].values
        race(1000)
        kept = stored(shots.keep().path, "simulation:v").values
        client.remove_source("simulation")
    assert kept.tolist() == captured.tolist() == np.repeat(range(299, 305), 10)[:51].tolist()


def test_a_capture_is_kept_with_the_settings_that_it_was_taken_with(client, rig, shots):
    with pytest.raises(PipelineError, match="has no capture to keep"):
        shots.keep()
    earlier, later = capture(client, rig), capture(client, rig)
    client.trigger().set("rig:v", threshold=-1)
    shot = shots.keep(label="=SUM(A1) ../\x1b")
    assert (shot.name, shot.notes, shot.settings.threshold) == ("1", (), later[0] + 2000)
    assert_ramp(stored(shot.path), *later)
    assert (shots.keep(), notes(shot.path)) == (shot, [])
    other = shots.keep(capture_number=shot.capture.number - 1, number=1, pinned=True)
    assert (other.name, other.settings.threshold) == ("1-2", earlier[0] + 2000)
    assert_ramp(shots.open("1-2").read("v"), *earlier)
    for refused, reason in [
        (lambda: shots.delete("1-2"), "unpin it first"),
        (lambda: shots.delete("../shots"), "there is no shot"),
        (lambda: shots.keep("other"), "there is no trigger"),
        (lambda: shots.keep(capture_number=10**6), "no recent capture"),
        (lambda: shots.keep(number=9), "kept already, as shot 1"),
        (lambda: shots.number_from("rig:w"), "there is no signal"),
    ]:
        with pytest.raises(PipelineError, match=reason):
            refused()
    shots.label(1, "good")
    with pipeline.open(shot.path) as opened:
        described = opened.manifest.shot
    assert (described["label"], described["capture"]) == ("good", shot.capture.model_dump(mode="json"))
    assert described["settings"] == shot.settings.model_dump(mode="json")


def test_a_burst_is_all_kept_across_a_kill(module_hub, client, rig, shots):
    trigger = client.trigger().set("rig:v", kind="mask", mask=0x4000, window_s=0.002, holdoff_s=0).arm()
    shots.keep_all()
    first, _ = play(client, rig, 500)
    wait_until(shots.list)
    module_hub.kill("recorder")
    _, end = play(client, rig, 500)
    edges = [value for value in range(0x4000, end - 2000, 0x8000) if value > first]
    wait_until(lambda: trigger.status().capture_count >= len(edges))
    kept = all_kept(shots, len(edges))
    assert [shot.number for shot in kept] == list(range(1, len(edges) + 1))
    for shot, edge in zip(kept, edges, strict=True):
        assert_ramp(stored(shot.path), edge - 400, edge + 1601)
        assert shot.notes == ()


def test_a_recorder_killed_before_it_saved_its_count_repeats_no_number(module_hub, client, rig, shots):
    shots.keep_all()
    files = module_hub.instance.recorder_file, Path(module_hub.state().settings.data_dir, "shots.json")
    before = {file: file.read_bytes() for file in files}
    capture(client, rig)
    all_kept(shots, 1)
    wait_until(lambda: all(file.read_bytes() != text for file, text in before.items()))
    psutil.Process(module_hub.pid("recorder")).suspend()
    for file, text in before.items():
        file.write_bytes(text)
    module_hub.kill("recorder")
    capture(client, rig)
    assert [shot.number for shot in all_kept(shots, 2)] == [1, 2]


def test_keep_all_ends_with_a_trigger_that_is_removed_while_the_recorder_is_away(
    module_hub, client, rig, shots
):
    for name in ("gone", "stays"):
        client.trigger(name).set("rig:v", threshold=-1)
    for name in ("gone", "stays", "to-come"):
        shots.keep_all(name)
    file = module_hub.instance.recorder_file
    wait_until(lambda: {"gone", "stays"} <= set(json.loads(file.read_text())["triggers"]))
    psutil.Process(module_hub.pid("recorder")).suspend()
    client.trigger("gone").remove()
    module_hub.kill("recorder")
    wait_until(lambda: client.recorder().status().keeping == ("stays", "to-come"))
    shots.keep_all("to-come", False)


def test_from_a_shell(module_hub, client, rig, shots):
    capture(client, rig)
    assert module_hub.cli("shots", "number", 4711).stdout == "The next shot is 4711.\n"
    assert module_hub.cli("shots", "keep", "--label", "[red]\x1b[2J", "--pin").stdout == "4711\n"
    assert "[red]\\x1b[2J" in module_hub.cli("shots", "list").stdout
    (listed,) = json.loads(module_hub.cli("shots", "list", "--json").stdout)
    assert (listed["label"], listed["pinned"]) == ("[red]\x1b[2J", True)
    assert module_hub.cli("shots", "path", 4711).stdout == f"{listed['path']}\n"


def test_forty_pulses_give_forty_shots_with_the_machines_numbers(client, shots):
    """The pulses are a tenth of a real machine's in length."""
    with Producer([*burst("uint32", 100, 1e5), Signal("Shot", "uint32")]) as machine:
        machine.join(client, "machine")
        trigger = client.trigger("pulse").set(
            "machine:v", kind="start", window_s=0.049, pre_percent=0, holdoff_s=0
        )
        trigger.arm()
        shots.number_from("machine:Shot")
        shots.keep_all("pulse")
        for pulse in range(40):
            machine.updates = machine._update_count = 0
            first = pulse * 5000
            machine.play({"v": first + n * 100 + np.arange(100), "Shot": 900 + pulse} for n in range(50))
            wait_until(lambda first=first: first + 4999 in client.latest("machine:v", 0.001).values)
            time.sleep(0.05)  # The silence between pulses.
        kept = all_kept(shots, 40)
    assert [shot.name for shot in kept] == [str(900 + pulse) for pulse in range(40)]
    for pulse, shot in enumerate(kept):
        assert_ramp(stored(shot.path, "machine:v"), pulse * 5000, pulse * 5000 + 4901)
