"""Recordings, from a real hub."""

import json
import stat
from pathlib import Path

import numpy as np
import psutil
import pytest

import pipeline
from pipeline import PipelineError, Signal
from pipeline.bus.client import request
from pipeline.bus.endpoints import RECORDER_COMMANDS
from pipeline.protocol.recorder import RecorderState, StartRecording
from pipeline.protocol.settings import Calibration
from tests.client.producer import Producer
from tests.recorder.ramps import assert_ramp, notes, play, stored
from tests.support.counter import CountingProducer
from tests.support.hub import refusal
from tests.support.waiting import wait_until


def test_an_idle_recorder_is_light_and_yields_to_ingests(module_hub, client, rig):
    assert client.recorder().status().recording is None
    assert client.shots().list() == ()
    recorder = psutil.Process(module_hub.pid("recorder"))
    assert "pyarrow" not in Path(f"/proc/{recorder.pid}/maps").read_text()
    assert recorder.memory_full_info().uss < 25 * 2**20
    assert recorder.nice() > psutil.Process(module_hub.pid("ingest")).nice()
    with pytest.raises(PipelineError, match="nothing is being recorded"):
        client.recorder().stop()


def test_it_has_just_what_came_between_start_and_stop(client, rig, tmp_path):
    play(client, rig, 50)
    client.recorder().start(tmp_path / "run")
    first, end = play(client, rig, 200)
    client.calibrate(entry := Calibration(source="rig", signal="v", scale=2, unit="V"))
    status = client.recorder().stop()
    play(client, rig, 10)
    assert (status.state, status.samples, status.notes) == ("finished", 200_200, ())
    assert_ramp(stored(tmp_path / "run"), first, end)
    with pipeline.open(tmp_path / "run") as recording:
        assert (recording.calibrations(), recording.notes()) == ([entry], [])
    assert client.recorder().stop() == status
    (tmp_path / "mine").touch()
    modes = {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "run").rglob("*") if path.is_file()}
    assert modes == {stat.S_IMODE((tmp_path / "mine").stat().st_mode)}


def test_a_pre_roll_and_a_choice_of_signals(client, rig, tmp_path):
    _, end = play(client, rig, 50)
    status = client.recorder().start(path := tmp_path / "run", ["v[3]"], pre_roll_s=3600)
    client.recorder().stop()
    assert status.signals == (f"{rig.source_id}:v",)
    assert "of the 3600 s pre-roll was available" in status.notes[0]
    assert notes(path) == list(status.notes)
    assert_ramp(stored(path), 0, end)
    with pipeline.open(path) as recording:
        assert [signal.name for signal in recording.signals()] == ["v"]


def test_a_duration_and_a_pre_roll_are_exact_and_sources_may_come_and_go(client, rig, tmp_path):
    recorder = client.recorder()
    with CountingProducer() as counter:
        recorder.start(tmp_path / "all")
        client.add_source(counter.addr, "late")
        wait_until(lambda: counter.sent_samples > 150_000, 60)
        recorder.stop()
        status = recorder.start(tmp_path / "timed", ["Count"], duration_s=0.5, pre_roll_s=0.5)
        assert recorder.wait(20).state == "finished"
        recorder.start(tmp_path / "removed")
        before = client.measure("Count").count
        wait_until(lambda: client.measure("Count").count > before + 10_000)
        last = client.latest("Count", 0.001).values[-1]
        client.remove_source("late")
    recorder.stop()
    whole, timed = stored(tmp_path / "all", "Count"), stored(tmp_path / "timed", "Count")
    assert_ramp(whole, 0, max(len(whole), 100_000))
    assert status.notes == ()
    assert_ramp(timed, timed.values[0], timed.values[0] + len(timed))
    assert 0 <= status.stop_ns - timed.time_ns[-1] < 200_000_000
    assert timed.time_ns[0] <= status.start_ns + 10_000
    assert last in stored(tmp_path / "removed", "Count").values


def test_a_producer_whose_time_runs_ahead_is_recorded_by_what_arrives(client, tmp_path):
    with Producer([Signal("n", "uint32")]) as fast:
        fast.join(client, "fast")

        def send(values):
            for value in values:
                fast.send({"n": value}, time_ns=(1 + value) * 10**8)
                wait_until(lambda value=value: value in client.read("n").values, poll_s=0.001)

        send(range(40))
        client.recorder().start(tmp_path / "run", ["n"])
        send(range(40, 80))
        client.recorder().stop()
        client.remove_source("fast")
    np.testing.assert_array_equal(stored(tmp_path / "run", "n").values, np.arange(40, 80))


def test_what_cannot_be_recorded_is_refused_and_nothing_is_touched(module_hub, client, rig, tmp_path):
    recorder, data_dir = client.recorder(), module_hub.run_dir / "streamhub-data"
    (tmp_path / "file").write_text("mine")
    (tmp_path / "empty").mkdir()
    (tmp_path / "link").symlink_to("absent")
    for name in ("file", "empty", "link"):
        with pytest.raises(PipelineError, match="never overwritten"):
            recorder.start(tmp_path / name)
    for path, options, reason in [
        (tmp_path / "no/such", {}, "its directory must exist"),
        (tmp_path / ("x" * 300), {}, "File name too long"),
        (tmp_path / "new", {"signals": ["rig:vv"]}, "did you mean 'rig:v'"),
        (tmp_path / "new", {"duration_s": 0}, "bad duration_s"),
        (data_dir / "shots/1", {}, "record somewhere else"),
    ]:
        with pytest.raises(PipelineError, match=reason):
            recorder.start(path, **options)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["empty", "file", "link"]
    assert (tmp_path / "file").read_text() == "mine"

    def ask(path, request_id):
        command = StartRecording(path=path, request_id=request_id)
        return request(module_hub.instance, command, RecorderState, endpoint=RECORDER_COMMANDS).recording

    with pytest.raises(PipelineError, match="nor a plain name"):
        ask("../out", "a")
    assert ask("plain", "b").path == ask("plain", "b").path == str(data_dir / "recordings/plain")
    with pytest.raises(PipelineError, match="stop that first"):
        ask("second", "c")
    assert recorder.stop().samples == 0


def test_a_killed_recorder_goes_on_and_loses_nothing(module_hub, client, rig, tmp_path):
    client.recorder().start(tmp_path / "run")
    first, _ = play(client, rig, 300)
    wait_until(lambda: client.recorder().status().recording.samples)
    module_hub.kill("recorder")
    _, end = play(client, rig, 300)
    status = client.recorder().stop()
    assert (status.samples, status.missed_samples) == (600_600, 0)
    assert_ramp(stored(tmp_path / "run"), first, end)
    assert notes(tmp_path / "run") == []


def test_from_a_shell(module_hub, client, rig, tmp_path):
    started = module_hub.cli("record", "start", tmp_path / "[b]run", "-s", "v", "--duration", "1h")
    assert started.stdout.startswith(f"Recording {tmp_path}/[b]run, from ")
    first, end = play(client, rig, 20)
    assert "for 3,600.0 s" in module_hub.cli("status").stdout
    assert "20,000 samples" in module_hub.cli("record", "stop").stdout
    assert_ramp(stored(tmp_path / "[b]run"), first, end)
    printed = json.loads(module_hub.cli("record", "status", "--json").stdout)
    assert printed["recording"]["state"] == "finished"
    assert "recordings" not in printed | json.loads(module_hub.cli("status", "--json").stdout)["recorder"]
    assert "must be at least 0 s" in refusal(module_hub.cli("record", "start", "x", "--pre-roll", "-1"))
