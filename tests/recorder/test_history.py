"""The rolling history, and all else that takes a hub of its own."""

import os
import stat
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import pipeline
from pipeline import PipelineError
from pipeline.recorder.disk import used_bytes
from pipeline.recorder.recordings import CUT
from pipeline.store.query.signal_reader import SignalReader
from tests.client.producer import Producer, burst
from tests.recorder.ramps import assert_ramp, attach, notes, play, stored
from tests.support.hub import RunningHub, namespace, silent_address
from tests.support.waiting import wait_until

MIB = 2**20
SHORT_RINGS = {"window_s": 0.1, "ring_max_bytes": 2 * MIB}


def await_history(client):
    """The first samples of a tiny ring would be gone before the recorder had loaded."""
    wait_until(lambda: client.recorder().status().history.size_bytes, 60)


@pytest.fixture(scope="module")
def module_hub(tmp_path_factory):
    """Its rings have half a second."""
    running = RunningHub(tmp_path_factory.mktemp("hub"), "--history", "64M", **SHORT_RINGS)
    yield running
    running.stop()


@pytest.fixture(scope="module")
def rig(client):
    """Its stamps are absolute, or a wait between two steps could pass for a restart."""
    with Producer(burst("uint32"), start_ns=time.time_ns()) as producer:
        producer.join(client, "rig", clock="utc")
        yield producer


def play_into_history(hub, client, rig, updates):
    """In steps, since a busy machine could otherwise lap the recorder."""

    def count():
        with suppress(PipelineError):  # Its first chunk is not on disk yet.
            return len(stored(hub.state().history_dir))

    for _ in range(updates // 200):
        _, end = play(client, rig, 200)
        wait_until(lambda end=end: count() == end, 60, poll_s=0.1)
    return end


def test_the_history_passes_into_the_rings_across_a_kill(module_hub, client, rig):
    play(client, rig, 200)
    await_history(client)
    module_hub.kill("recorder")
    end = play_into_history(module_hub, client, rig, 1400)
    assert SignalReader(client.store(rig.source_id), "v").count(0, 2**62) < end / 2
    assert_ramp(trace := client.read("rig:v"), 0, end)
    assert not trace.gaps


def test_it_fills_the_head_of_a_capture_and_of_its_shot(module_hub, client, rig):
    end = play_into_history(module_hub, client, rig, 1400)
    trigger = client.trigger().set("rig:v", threshold=end + 5000, window_s=1.25, pre_percent=96).arm()
    assert trigger.status().notes == ()
    play(client, rig, 100)
    capture = trigger.wait(20)
    assert (capture.missing, capture.summaries_only) == ((), ())
    assert trigger.status().last_capture.summaries_only == ()
    assert_ramp(capture["v"], end - 1_195_000, end + 55_001)
    shot = client.shots().keep()
    assert_ramp(stored(shot.path), end - 1_195_000, end + 55_001)
    assert shot.notes == ()
    assert client.hold([(capture.start_ns - 10**8, capture.start_ns)], ["rig:v"]) == []
    client.hold([], [])
    client.shots().delete(shot.name)


def test_all_of_it_outlives_the_hub(module_hub, client, rig, start_hub, stack, tmp_path):
    play_into_history(module_hub, client, rig, 200)
    shots = client.shots()
    shots.number_from(1)
    shots.keep_all()
    trigger = client.trigger().set("rig:v", threshold=-1, window_s=0.01, pre_percent=100)
    trigger.force().wait(20, signals=[])
    shots.keep(pinned=True)
    client.recorder().start(recording := tmp_path / "recording", pre_roll_s=3600)
    _, end = play(client, rig, 50)
    module_hub.stop()
    assert_ramp(stored(recording), 0, end)
    *of_pre_roll, cut = notes(recording)
    assert (["pre-roll" in note for note in of_pre_roll], cut) == ([True, True], CUT)
    for path in (*recording.rglob("end.json"), *recording.rglob("summary*")):  # As after a crash.
        path.unlink()

    hub = start_hub("--history", "64M", "--shots-budget", "64K", run_dir=module_hub.run_dir, **SHORT_RINGS)
    with pipeline.connect(hub.run_dir) as early:
        early.add_source(silent_address(), "rig")
        assert [signal.name for signal in early.signals()] == ["Time", "v"]
        early.remove_source("rig")
    client, rig = attach(stack, hub)
    assert_ramp(client.read("rig:v"), 0, end)
    wait_until(lambda: len(list(recording.rglob("end.json"))) == 2)
    assert_ramp(stored(recording), 0, end)
    state = client.recorder().status()
    assert (state.keeping, state.next_number) == (("default",), 2)
    with pytest.raises(PipelineError, match="the hub stopped while this was being recorded"):
        client.recorder().wait()
    play(client, rig, 50)
    trigger = client.trigger()
    for _ in range(3):
        trigger.force().wait(20, signals=[])
    wait_until(lambda: [shot.name for shot in client.shots().list()] == ["1", "4"])
    assert any("unpin some" in warning for warning in hub.status()["warnings"])


def test_the_budget_and_the_age_take_samples_and_leave_summaries(start_hub, stack):
    hub = start_hub("--history", "4M", "--history-age", "4s", group=str(os.getgid()))
    client, rig = attach(stack, hub)
    history = hub.state().history_dir
    play(client, rig, 10)
    await_history(client)
    _, end = play(client, rig, 2000)
    wait_until(lambda: end - 1 in stored(history).values[-1:] and used_bytes(history) < 4.1 * MIB)
    assert stored(history).values[0] > 0
    client.remove_source("rig")
    wait_until(lambda: client.recorder().status().history.oldest_raw_ns is None, poll_s=0.2)
    with pipeline.open(history) as archive:
        found = archive.measure("rig:v")
        assert (found.count, found.minimum, found.maximum, len(archive.read("v"))) == (end, 0, end - 1, 0)

    (line,) = (line for line in hub.logs().splitlines() if "files of samples" in line)
    assert f"from {history}/source-" in line
    assert line.endswith("to keep within its budget of 4.0 MiB and its age of 4 s")

    data_dir = history.parent
    assert [stat.S_IMODE(p.stat().st_mode) for p in (data_dir, data_dir / "token", history)] == [
        0o710,
        0o600,
        0o2750,
    ]
    assert all(path.stat().st_mode & stat.S_IRGRP for path in history.rglob("*"))


def test_a_full_disk_stops_only_the_recording(start_hub, stack, tmp_path):
    data, other = tmp_path / "data", tmp_path / "other"
    data.mkdir(), other.mkdir()
    mounts = f"mount -t tmpfs -o size=10m none {data} && mount -t tmpfs -o size=1m none {other}"
    hub = start_hub("--history", "2M", "--data-dir", str(data), prefix=namespace("mount", mounts))

    def inside(path):
        return Path(f"/proc/{hub.process.pid}/root{path}")

    client, rig = attach(stack, hub)
    recorder, started = client.recorder(), []
    for disk in (other, data):
        started.append(recorder.start(disk / "run"))
        first = rig.updates * 1000
        while recorder.status().recording.state == "recording":
            _, end = play(client, rig, 100)
            wait_until(lambda end=end: (r := recorder.status().recording).samples >= end - first or r.notes)  # noqa: B023
        with pytest.raises(PipelineError, match=r"stopped early.*No space left"):
            recorder.wait(20)
        trace = stored(inside(disk / "run"))
        assert_ramp(trace, first, first + max(len(trace), 100_000))
        assert "No space left" in notes(inside(disk / "run"))[0]
    with pytest.raises(PipelineError, match=r"stopped early.*No space left"):
        recorder.wait(0, started[0])
    assert not any("cannot write" in warning for warning in recorder.status().warnings)

    client.shots().keep_all()
    trigger = client.trigger().set("rig:v", threshold=-1, window_s=0.2, pre_percent=100)
    play(client, rig, 250)

    def fill():
        """The history gives way, so the disk has to be filled again and again."""
        with inside(data / "ballast").open("ab", buffering=0) as ballast, suppress(OSError):
            while True:
                ballast.write(bytes(2**16))

    fill()
    trigger.force()
    wait_until(lambda: fill() or "cannot write shot 1" in str(recorder.status().warnings))
    with pytest.raises(PipelineError, match="No space left"):
        client.shots().open(1)
    assert not inside(data / "shots/1").exists()
    inside(data / "ballast").unlink()
    for path in inside(data / "run").rglob("*.arrows"):
        path.unlink()
    wait_until(lambda: client.shots().info(1).state == "kept")
    assert np.unique(np.diff(stored(inside(data / "shots/1")).values)).tolist() == [1]
    _, end = play(client, rig, 50)
    wait_until(lambda: not recorder.status().warnings and end - 1 in stored(inside(data / "history")).values)


def test_status_warns_of_damage_that_a_reader_has_met_until_it_is_evicted(start_hub, stack):
    hub = start_hub("--history", "64M", **SHORT_RINGS)
    client = stack.enter_context(pipeline.connect(hub.run_dir))
    rig = stack.enter_context(Producer(burst("uint32"), start_ns=time.time_ns()))
    rig.join(client, "rig", clock="utc")
    play(client, rig, 200)
    await_history(client)
    end = play_into_history(hub, client, rig, 1400)
    sought = np.arange(end - 1_200_000, end - 1_199_990, dtype="u4").tobytes()
    files = hub.state().history_dir.rglob("samples_*")
    path, data = next((path, data) for path in files if sought in (data := path.read_bytes()))
    with path.open("r+b") as file:
        file.seek(data.index(sought))
        file.write(bytes([sought[0] ^ 1]))
    with pipeline.connect(hub.run_dir) as reader:
        assert "damaged" in [gap.cause for gap in reader.read("rig:v").gaps]
    wait_until(lambda: any(path.name in each for each in client.recorder().status().warnings))
    assert "Warning: the history has damage" in hub.cli("status").stdout
    path.unlink()
    wait_until(lambda: not client.recorder().status().warnings)
