"""Recordings and shots through `hub.recorder()` and `hub.shots()`, locally and through a gateway."""

from pathlib import Path

import numpy as np
import pytest

import pipeline
from pipeline.client.local import LocalHub
from pipeline.errors import UnknownSignalError
from pipeline.protocol.settings import Calibration
from tests.client.producer import burst, held
from tests.support.waiting import wait_until

BIG = 2**63 + 1


@pytest.fixture
def shots(client):
    yield client.shots()
    client.shots().keep_all(is_on=False)
    for shot in client.shots().list():
        client.shots().pin(shot.name, False)
        client.shots().delete(shot.name)


def capture_ramp(client, producer):
    """A capture of 20 ms, around a step that comes 40 ms into the next 60."""
    trigger, first = client.trigger(), producer.updates
    producer.play({"v": np.zeros(1000, np.uint64)} for _ in range(20))
    trigger.set("v", threshold=2.0**62, window_s=0.02, pre_percent=50, mode="single")
    trigger.arm()
    producer.play({"v": np.zeros(1000, np.uint64)} for _ in range(20))
    producer.play({"v": np.uint64(BIG + 1000 * (first + k)) + np.arange(1000, dtype="u8")} for k in range(20))
    return trigger.wait(20)


def same(one, other):
    assert (one.values.dtype, one.gaps, one.resolution_ns) == (
        other.values.dtype,
        other.gaps,
        other.resolution_ns,
    )
    assert np.array_equal(one.time_ns, other.time_ns)
    assert np.array_equal(one.values, other.values)


def test_a_recording_has_what_arrived_and_is_never_overwritten(hub, where, client, produce, tmp_path):
    producer, recorder = produce(burst("int32")), client.recorder()
    name = "run 1 é" if where == hub.url else tmp_path / "run 1 é"
    folder = Path(hub.state().settings.data_dir, "recordings") if where == hub.url else tmp_path
    producer.play_ramp(10)
    held(client, "v", 10_000)
    started = recorder.start(name, ["v"], pre_roll_s=60)
    assert (started.state, started.path) == ("recording", str(folder / "run 1 é"))
    producer.play_ramp(10)
    live = held(client, "v", 20_000)
    stopped = recorder.stop()
    assert (stopped.state, stopped.samples, stopped.start_ns) == ("finished", 20_000, started.start_ns)
    with pipeline.connect(hub.run_dir) as local:
        assert recorder.status() == local.recorder().status()
    with pipeline.open(stopped.path) as recording:
        same(recording.read("v"), live)
    with pytest.raises(pipeline.PipelineError, match="exists"):
        recorder.start(name)
    with pytest.raises(pipeline.PipelineError, match="no signal 'absent'"):
        recorder.start(f"{name}b", ["absent"])
    recorder.start(f"{name}c", duration_s=0.05)
    assert recorder.wait(20).state == "finished"


def test_a_shot_is_kept_changed_read_and_deleted(hub, client, produce, shots):
    producer = produce(burst("uint64", unit="V"))
    calibration = Calibration(source="rig", signal="v", scale=2, unit="A")
    client.calibrate(calibration)
    capture_ramp(client, producer)
    shots.number_from(2**53 - 1)
    kept = shots.keep(label="<b>first</b>")
    assert (kept.name, kept.number, kept.state) == (str(2**53 - 1), 2**53 - 1, "kept")
    assert (kept.label, kept.settings.threshold, kept.capture.pre_ns) == ("<b>first</b>", 2**62, 10**7)
    live = client.read("v", kept.capture.start_ns, kept.capture.stop_ns)
    assert (len(live), live.values[-1]) == (20_000, BIG + 9999)
    client.remove_source("rig")
    client.calibrate(Calibration(source="rig", signal="v"))

    with shots.open(kept.number) as shot, pipeline.open(kept.path) as files:
        same(shot.read("rig:v"), live)
        span = kept.capture.time_ns - 10**6, kept.capture.time_ns + 10**6
        same(shot.envelope("v", *span, 50), files.envelope("v", *span, 50))
        same(shot.envelopes(["v[3]", "absent"], *span, 50)["v[3]"], files.read("v[3]", *span))
        assert shot.measure("v", *span) == files.measure("v", *span)
        assert shot.extents(["v", "absent"]) == {"v": (live.time_ns[0], live.time_ns[-1])}
        assert (shot.signals(), shot.sources(), shot.notes()) == (files.signals(), files.sources(), [])
        assert (shot.calibrations(), shot.hold([span], ["v"])) == ([calibration], [])
        assert (list(shot.blocks("v")), shot.triggers()) == ([], [])
        shot.calibrate(Calibration(source="rig", signal="v", scale=3))
        assert ([each.scale for each in shot.calibrations()], client.calibrations()) == ([3], [])
        with pytest.raises(UnknownSignalError, match="did you mean 'Time'"):
            shot.read("Tim")
        with pytest.raises(pipeline.PipelineError, match="is a shot; only a live hub can add a source"):
            shot.add_source("127.0.0.1:9")

    assert shots.label(kept.name, "").label == ""
    assert shots.pin(kept.number).pinned
    with LocalHub(hub.run_dir) as local:
        assert shots.list() == local.shots().list()
    with pytest.raises(pipeline.PipelineError, match="pinned"):
        shots.delete(kept.number)
    shots.pin(kept.number, False)
    shots.delete(kept.number)
    assert not shots.list()
    with pytest.raises(pipeline.PipelineError, match="no shot"):
        shots.open(kept.number)


def test_a_trigger_keeps_all_its_captures(client, produce, shots):
    producer = produce(burst("uint64"))
    shots.number_from(7)
    shots.keep_all()
    assert client.recorder().status().keeping == ("default",)
    for count in (1, 2):
        capture_ramp(client, producer)
        wait_until(lambda: len(shots.list()) == count)  # noqa: B023
    assert [shots.open(number).read("v").values[-1] for number in (7, 8)] == [BIG + 9999, BIG + 69_999]
    shots.number_from("Time")
    assert client.recorder().status().number_signal.endswith("Time")


def test_a_wait_is_for_its_own_recording_though_another_has_begun(hub, where, client, produce, tmp_path):
    produce(burst("int32")).play_ramp(10)
    recorder, names = client.recorder(), [n if where == hub.url else tmp_path / n for n in ("mine", "theirs")]
    mine = recorder.start(names[0], pre_roll_s=60)
    ended = recorder.stop()
    recorder.start(names[1])
    assert recorder.wait(0, mine) == ended
    with pytest.raises(pipeline.PipelineError, match=r"no longer knows how .*mine ended"):
        recorder.wait(0, mine.model_copy(update={"request_id": "forgotten"}))
    recorder.stop()
