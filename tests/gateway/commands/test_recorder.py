"""The recorder's commands and the reading of shots, as JSON through a real gateway."""

import json
import time
from pathlib import Path

import psutil
import pytest

from pipeline.gateway.recorder_link import PATIENCE_S
from tests.gateway.producers import RAMP, play_ramp, stream, whole_trace
from tests.support.waiting import wait_until
from tests.support.websocket import WebSocketClient, http_get


@pytest.fixture
def watcher(hub):
    """One that comes through a proxy has no right from its address."""
    with WebSocketClient(hub.url, additional_headers={"X-Real-IP": "127.0.0.1"}) as connected:
        yield connected


def keep_ramp(client, updates, number):
    """A shot of the last 2,001 samples of a source that has then been removed."""
    with stream(client, RAMP, label="rig") as (source, streamer):
        play_ramp(streamer, range(updates))
        whole_trace(client, "Ramp", 1000 * updates)
        client.send("watchTriggers")
        client.send("setTrigger", signal="Ramp", threshold=1e9, windowSec=0.02, prePercent=100, mode="single")
        client.ask("forceTrigger", "capture")
    client.ask("keepShot", "recorder", number=number)
    wait_until(lambda: client.ask("listShots", "recorder", shot=number)["shots"][0]["state"] == "kept")
    client.ask("removeSource", "done", id=source, ack=True)


@pytest.mark.parametrize("name", ["", " ", "..", ".a", "../a", "a/b", "a\\b", "~", "a\0", "a\nb", "é" * 101])
def test_a_recording_gets_only_a_plain_name(client, name):
    assert "a plain name such as run-12" in client.refusal("startRecording", name=name)


def test_bad_fields_are_named_as_the_client_spelt_them(client, tmp_path):
    for kind, fields, complaint in [
        ("startRecording", {"name": str(tmp_path / "a")}, "name: over the network"),
        ("startRecording", {"path": str(tmp_path / "a")}, "name: Field required"),
        ("startRecording", {"name": "a", "durationSec": 0}, "durationSec: "),
        ("startRecording", {"name": "a", "preRollSec": -1}, "preRollSec: "),
        ("startRecording", {"name": "a", "signals": []}, "signals: "),
        ("keepShot", {"number": 2**64 - 1}, "number: "),
        ("keepShot", {"captureNumber": 1e30}, "captureNumber: "),
        ("keepAllShots", {"trigger": ""}, "trigger: "),
        ("numberShots", {"nextNumber": 1.5}, "nextNumber: "),
        ("changeShot", {"shot": 1, "label": "x" * 257}, "label: "),
        ("deleteShot", {}, "shot: "),
        ("read", {"signal": "a", "shot": True}, "shot: "),
        ("follow", {"id": 1, "signal": "a", "shot": 1}, "a shot gets no new samples"),
    ]:
        assert client.refusal(kind, **fields).startswith(f"bad {kind}: {complaint}")
    assert not list(tmp_path.iterdir())


def test_a_watcher_reads_a_shot_until_it_is_deleted_and_learns_no_path(hub, client, watcher, fresh_triggers):
    keep_ramp(client, 5, 45754)
    assert not watcher.seen("recorder")
    (shot,) = watcher.ask("listShots", "recorder", reqId="list")["shots"]
    assert (shot["name"], shot["settings"]["windowSec"], shot["capture"]["cause"]) == (
        "45754",
        0.02,
        "forced",
    )
    assert "needs the token" in watcher.refusal("deleteShot", shot=45754)

    ramp = list(range(2999, 5000))
    assert watcher.zoom("rig:Ramp,Time", shot=45754)["signals"]["rig:Ramp"]["v"] == ramp
    assert len(watcher.zoom(None, shot="45754")["signals"]) == 2
    path = "/api/zoom?t0=0&t1=4e9&n=0&signals=Ramp&shot=45754"
    assert http_get(hub.port, path).json["signals"]["Ramp"]["v"] == ramp
    view = watcher.ask("subscribe", "view", id=1, shot=45754, signals=["Ramp"])["traces"]["Ramp"]
    assert (view.values.tolist(), view.time_ns[-1]) == (ramp, shot["capture"]["trigNs"])
    assert watcher.zoom("Ramp")["code"] == "unknownSignal"

    mark = len(watcher.events)
    client.ask("deleteShot", "recorder", shot=45754)
    assert watcher.wait("error", mark)["code"] == "unknownShot"  # The subscription's.
    for name in (45754, "../history"):
        assert watcher.zoom("Ramp", shot=name)["code"] == "unknownShot"
    assert http_get(hub.port, path).status == 404

    keep_ramp(client, 4, 45754)
    (shot,) = client.ask("listShots", "recorder")["shots"]
    assert watcher.trace("Ramp", shot=shot["name"])["v"][-1] == 3999
    for strip in Path(shot["path"]).glob("*/*/strip.json"):
        strip.write_text("{")
    client.ask("changeShot", "recorder", shot=shot["name"], label="damaged")
    assert "strip.json is damaged" in watcher.ask("describe", "description", shot=shot["name"])["notes"][0]
    client.ask("startRecording", "recorder", name="run")
    assert watcher.ask("getRecorder", "recorder")["recording"]["name"] == "run"
    client.ask("stopRecording", "recorder")
    assert str(hub.run_dir) not in json.dumps(watcher.events, default=str)


def test_a_stalled_recorder_holds_up_nobody_and_obeys_nothing_late(hub, client, watcher):
    before = client.ask("getRecorder", "recorder")["nextNumber"]
    recorder = psutil.Process(hub.pid("recorder"))
    recorder.suspend()
    try:
        mark = client.send("numberShots", nextNumber=before + 100)
        watcher.sync()
        assert not client.seen("error", mark)
        assert client.wait("error", mark)["code"] == "unavailable"
        began_s = time.monotonic()
        assert "the recorder is not answering" in watcher.refusal("listShots")
        assert time.monotonic() - began_s < PATIENCE_S
        assert http_get(hub.port, "/api/zoom?t0=0&t1=1&shot=1").status == 503
    finally:
        recorder.resume()
    wait_until(lambda: (client.send("getRecorder"), client.sync(), client.seen("recorder", mark))[-1])
    assert client.ask("getRecorder", "recorder")["nextNumber"] == before
