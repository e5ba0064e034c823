"""The recorder's messages as JSON, and a gateway of a release that had no recorder."""

import json
import threading

import pytest
from websockets.sync.server import serve

import pipeline
from pipeline.client.remote.recorder_json import COMMANDS, parse_state, state_json
from pipeline.protocol import recorder as bus
from pipeline.protocol.triggers import CaptureInfo, TriggerSettings


def changed(model, **given):
    """Every field differs from its default, so that one that the protocol lacks would show."""
    others = {str: "x", int: 2**62 + 1, bool: True, tuple: ("x",), type(None): 2**62 + 1}
    fields = {name: field.default for name, field in model.model_fields.items() if name not in given}
    return model(**{name: others[type(default)] for name, default in fields.items()}, **given)


def test_every_field_of_the_state_comes_back():
    capture = CaptureInfo(number=1, trigger="t", cause="auto", time_ns=2**62 + 1, pre_ns=1, post_ns=2)
    taken = {"capture": capture, "settings": TriggerSettings(kind="mask", mask=2**64 - 1)}
    shot = changed(bus.ShotInfo, name="1-2", number=1, state="writing", path="/data/1-2", **taken)
    recording = changed(bus.RecordingStatus, request_id="r", path="/data/run", state="failed", start_ns=5)
    listed = changed(bus.RecordingInfo, name="run-2", path="/data/run", state="failed", start_ns=5)
    lists = {"shots": (shot,), "recordings": (listed,)}
    state = changed(bus.RecorderState, recording=recording, history=changed(bus.HistoryStatus), **lists)
    assert parse_state(json.loads(json.dumps(state_json(state, with_paths=True)))) == state
    assert "/data" not in json.dumps(told := state_json(state, with_paths=False))
    assert (parse_state(told).recording.path, parse_state(told).shots[0].path) == ("run", "1-2")


def test_every_field_of_every_command_has_a_name():
    assert {model: {"request_id", *names} for model, (_, names) in COMMANDS.items()} == {
        model: set(model.model_fields) for model in bus.RecorderCommand.__subclasses__()
    }


def older_gateway(connection):
    replies = {
        "hello": {"type": "hello", "protocol": 1, "maxZoomPoints": 100},
        "ping": {"type": "pong"},
        "setPush": {"type": "done"},
    }
    for command in map(json.loads, connection):
        unknown = {"type": "error", "message": f"unknown command {command['type']!r}; did you mean arm?"}
        connection.send(json.dumps({**replies.get(command["type"], unknown), "reqId": command.get("reqId")}))


def test_an_older_gateway_has_no_recorder():
    with serve(older_gateway, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with pipeline.connect(f"ws://127.0.0.1:{server.socket.getsockname()[1]}") as client:
            for ask in (client.shots().list, lambda: client.recorder().start("run")):
                with pytest.raises(pipeline.PipelineError, match="this hub has no recorder"):
                    ask()
