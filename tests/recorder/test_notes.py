"""Recordings and shots say what they lack, signal by signal."""

import json
import re
import time

import numpy as np
import psutil
import pytest

import pipeline
from pipeline import Signal
from pipeline.client.missing_samples import signal_groups
from pipeline.recorder.notes import SourceSignals, pre_roll_notes
from tests.client.producer import Producer, burst
from tests.recorder.ramps import assert_ramp, notes, play, stored
from tests.store.conftest import open_ramp, open_rig, segment_name  # noqa: F401
from tests.store.rig import time_of
from tests.support.hub import RunningHub
from tests.support.waiting import wait_until

MIB = 2**20


@pytest.fixture(scope="module")
def module_hub(tmp_path_factory):
    """Its rings have about half a second of a fast signal, and no source may have a wide one."""
    settings = {"window_s": 0.1, "ring_max_bytes": 2 * MIB}
    running = RunningHub(tmp_path_factory.mktemp("hub"), "--memory", "32M", **settings)
    yield running
    running.stop()


@pytest.fixture(autouse=True)
def _clean(module_hub, client):
    yield
    for status in client.triggers():
        client.trigger(status.name).remove()
    module_hub.remove_sources()


def test_names_are_grouped_by_the_signal_groups_that_they_are_in():
    assert signal_groups(["abc", "d", "ab", "ab", "ef"]) == [["a", "b"], ["c"], ["d"], ["e", "f"]]


def test_a_short_pre_roll_is_noted_for_the_fast_signal_alone(client, tmp_path):
    # Its times run ahead, so the pre-roll counts from its newest sample however slowly the test goes.
    with Producer(burst("uint32"), start_ns=time.time_ns() + 600 * 10**9) as rig:
        rig.join(client, "rig", clock="utc")
        client.recorder().start(tmp_path / "first")  # Its first takes long, which would move the pre-roll.
        client.recorder().stop()
        _, end = play(client, rig, 2000)
        started = client.recorder().start(path := tmp_path / "run", pre_roll_s=0.7)
        status = client.recorder().stop()
    trace, times = stored(path), stored(path, "rig:Time")
    assert_ramp(trace, trace.values[0], end)
    (note,) = status.notes
    assert [note] == notes(path) == list(started.notes)
    lacking = int(
        re.fullmatch(r"rig:v: only .* was available, so it lacks (.*) samples", note)[1].replace(",", "")
    )
    # The slow signal is whole, and so shows to within a cycle where the pre-roll began.
    assert 0 <= lacking - (trace.time_ns[0] - times.time_ns[0]) // 1000 <= 1000


def test_a_recording_begins_with_its_oldest_sample_and_notes_a_producer_that_died(client, tmp_path):
    recorder = client.recorder()
    with Producer(burst("uint32"), start_ns=time.time_ns()) as rig:
        rig.join(client, "rig", clock="utc")
        play(client, rig, 100)
        started = recorder.start(path := tmp_path / "run", pre_roll_s=3600)
        play(client, rig, 100)
        wait_until(lambda: recorder.status().recording.samples == 200_200)
    wait_until(lambda: len(recorder.status().recording.notes) > len(started.notes))
    status = recorder.stop()
    assert status.start_ns == recorder.list()[-1].start_ns == stored(path).time_ns[0]
    assert "of the 3600 s pre-roll" in status.notes[1]
    assert status.notes[0] == notes(path)[0] == "rig: it was disconnected, and its samples broke off at 0.2 s"


def test_a_shot_and_its_export_say_which_cycles_were_lost_and_where_the_producer_stalled(
    module_hub, client, tmp_path
):
    signals = [Signal("n", "int32")]
    lost, start_ns = range(102, 200, 4), time.time_ns()
    with Producer(signals, lost=lost, period_ns=5 * 10**6, start_ns=start_ns) as rig:
        rig.join(client, "rig", clock="fixed")
        trigger = (
            client.trigger().set("rig:n", threshold=100, window_s=1.0, pre_percent=10, mode="single").arm()
        )
        rig.play({"n": n} for n in range(240))
        trigger.wait(30, signals=[])
        shot = client.shots().keep()
    assert stored(shot.path, "n").values.tolist() == [n for n in range(80, 240) if n not in lost]
    (note,) = shot.notes
    assert note.startswith(
        "rig:n: lacks 25 samples (0.125 s) between 0.005 and 0.495 s (loss), and 41 samples"
    )
    assert note.endswith("between 0.695 and 0.9 s (stalled)")
    assert f"{shot.name}: rig:n: lacks 25 samples" in module_hub.cli("shots", "list").stdout
    assert f"Note: {note}" in module_hub.cli("export", shot.path, "-o", tmp_path / "a.csv").stderr


def test_a_source_that_is_too_slow_for_a_shot_gives_its_last_value(module_hub, client, tmp_path):
    now_ns = time.time_ns() - 2 * 10**9
    with (
        Producer([Signal("T", "int32"), Signal("Te", "int32", 4)]) as slow,
        Producer(burst("uint32")) as fast,
    ):
        slow.join(client, "slow", clock="utc")
        fast.join(client, "rig")
        for number in range(4):  # A cycle a minute, the last of them a moment ago.
            slow.send({"T": number, "Te": number + np.arange(4)}, time_ns=now_ns - (3 - number) * 60 * 10**9)
        wait_until(lambda: 3 in client.read("slow:T").values)
        trigger = client.trigger().set("rig:v", threshold=300_000, window_s=0.01, mode="single").arm()
        play(client, fast, 320)
        trigger.wait(30, signals=[])
        shot = client.shots().keep()
        shown = json.loads(module_hub.cli("trigger", "last", "--json", "--signal", "slow:T").stdout)
    assert [(each["count"], each["mean"]) for each in shown["signals"].values()] == [(1, 3)]
    assert module_hub.cli("export", shot.path, "-o", tmp_path / "shot.csv").stderr == ""
    assert shot.notes == ()
    assert stored(shot.path, "T").values.tolist() == [3]
    assert stored(shot.path, "Te").values.tolist() == [3, 4, 5, 6]


def test_a_recording_says_that_a_source_was_refused_memory(client, tmp_path):
    names = [f"v{number}" for number in range(400)]
    with Producer([Signal(name, "uint8", 2 + n) for n, name in enumerate(names)]) as wide:
        client.add_source(f"127.0.0.1:{wide.port}", "wide")
        wide.wait_for_client(30)
        client.recorder().start(tmp_path / "run")
        values = {name: np.zeros(2 + n) for n, name in enumerate(names)}
        wait_until(lambda: wide.play([values]) or client.recorder().status().recording.notes, poll_s=0.1)
        status = client.recorder().stop()
    assert status.notes[0] == "wide: it has no samples"
    assert re.fullmatch(r"wide: the hub could not keep what it sent at .* raise --memory", status.notes[1])
    assert notes(tmp_path / "run") == list(status.notes)


def test_a_recording_counts_what_was_lost_on_the_way(client, tmp_path):
    with Producer(burst("uint32"), lost=(30, 31, 70)) as rig:
        rig.join(client, "rig")
        client.recorder().start(tmp_path / "run", ["v"])
        play(client, rig, 100)
        (note,) = client.recorder().stop().notes
    assert re.fullmatch(r"rig:v: lacks 3,000 samples \(0.003 s\) between .* \(loss\)", note)
    with pipeline.open(tmp_path / "run") as recording:
        assert recording.notes() == [note]


def test_a_recording_that_is_lapped_counts_that_by_signal(module_hub, client, tmp_path):
    with Producer(burst("uint32")) as rig:
        rig.join(client, "rig")
        client.recorder().start(tmp_path / "run")
        first, _ = play(client, rig, 50)
        wait_until(lambda: client.recorder().status().recording.samples == 50_050)
        recorder = psutil.Process(module_hub.pid("recorder"))
        recorder.suspend()
        try:
            _, end = play(client, rig, 1000)
        finally:
            recorder.resume()
        status = client.recorder().stop()
    missed = end - first - len(stored(tmp_path / "run"))
    assert status.missed_samples == missed > 0
    assert [note.split(" samples")[0] for note in status.notes] == [f"rig:v: {missed:,}"]


def test_a_pre_roll_that_only_a_hold_reaches_back_to_is_not_whole(open_ramp):  # noqa: F811
    ramp = open_ramp(allowance_bytes=8 * MIB, window_s=0.001, signal_bytes=400_000).run(20_000)
    ramp.writer.add_hold("capture", time_of(0), time_of(9999), MIB)
    ramp.run(980_001)
    raw_samples = ramp.signal_reader().count(time_of(0), time_of(10**6))
    (note,) = pre_roll_notes(SourceSignals("rig", ramp.reader, None), None, time_of(0), 10**9)
    assert note.text.startswith(f"rig:v: only {(raw_samples - 2) / 1e6:g} s of the 1 s pre-roll")
    assert note.text.endswith(f"lacks {10**6 + 1 - raw_samples:,} samples")
