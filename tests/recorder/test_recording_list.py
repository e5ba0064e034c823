"""The list of recordings, and reading one by its name."""

import json
import shutil
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import numpy as np
import pytest

import pipeline
from tests.client.producer import Producer, burst, held
from tests.support.websocket import WebSocketClient

RELEASED = Path(__file__).parents[1] / "archive/released/version-1"


def test_recordings_anywhere_are_listed_across_restarts_and_read_by_name(start_hub, tmp_path):
    own, elsewhere = tmp_path / "data/recordings", tmp_path / "elsewhere"
    elsewhere.mkdir()
    hub = start_hub("--data-dir", str(own.parent))
    with pipeline.connect(hub.run_dir) as local, Producer(burst("int32")) as producer:
        producer.join(local, "rig")
        producer.play_ramp(5)
        live, recorder = held(local, "v", 5000), local.recorder()
        own.mkdir(exist_ok=True)
        for path in (elsewhere / "run", own / "run", own / "damaged", elsewhere / "replaced"):
            recorder.start(path, pre_roll_s=60)
            recorder.stop()
        recorder.start(elsewhere / "cut")
        with pytest.raises(pipeline.PipelineError, match="still being recorded"):
            recorder.open("cut")
    hub.stop()
    shutil.rmtree(elsewhere / "replaced")
    shutil.copytree(RELEASED / "recording", elsewhere / "replaced")
    shutil.copytree(RELEASED / "recording", own / "released")
    shutil.copytree(RELEASED / "shot", own / "no recording")

    hub = start_hub("--data-dir", str(own.parent))
    with pipeline.connect(hub.url) as remote:
        listed = {each.name: each for each in remote.recorder().list()}
        assert {name: (each.path, each.state) for name, each in listed.items()} == {
            "released": (str(own / "released"), "finished"),
            "run": (str(elsewhere / "run"), "finished"),
            "run-2": (str(own / "run"), "finished"),
            "damaged": (str(own / "damaged"), "finished"),
            "cut": (str(elsewhere / "cut"), "failed"),
        }
        assert [name for name in listed if name != "released"] == ["run", "run-2", "damaged", "cut"]
        assert "pre-roll" in listed["run"].notes[0]
        with remote.recorder().open("run") as run, remote.recorder().open("released") as released:
            assert np.array_equal(run.read("rig:v").values, live.values)
            assert released.signals()
    assert "run-2" in hub.cli("record", "list").stdout

    next((own / "damaged").glob("*/*/strip.json")).write_text("{")
    with WebSocketClient(hub.url, additional_headers={"X-Real-IP": "127.0.0.1"}) as watcher:
        told = (
            watcher.ask("listRecordings", "recorder"),
            watcher.ask("describe", "description", shot="recordings/damaged"),
        )
        assert "damaged" in json.dumps(told[1])
        assert str(tmp_path) not in json.dumps(told)
        assert {each["name"] for each in told[0]["recordings"]} == {"released", "run-2", "damaged"}
        assert watcher.zoom("v", shot="recordings/run-2")["signals"]
        for name in (
            "recordings/run",  # Its maker chose its folder. The other client has had it opened.
            "recordings/replaced",
            "recordings/../shots",
            f"recordings/{elsewhere}/run",
            "recordings/",
        ):
            assert watcher.zoom("v", shot=name)["code"] == "unknownShot"
    request = Request(
        f"http://127.0.0.1:{hub.port}/api/zoom?signals=v&t0=0&t1=4e9&shot=recordings/run",
        headers={"X-Real-IP": "127.0.0.1"},
    )
    with pytest.raises(HTTPError) as refused:
        urlopen(request, timeout=30)
    with refused.value as response:
        assert b"outside the hub's recordings folder" in response.read()
