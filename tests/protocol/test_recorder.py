"""The recorder's commands and state as JSON."""

import json

from pipeline.gateway.commands.recorder import _for_watchers
from pipeline.protocol import recorder as bus
from pipeline.protocol.schema import COMMANDS
from pipeline.protocol.spelling import dumps, from_wire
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
    assert from_wire(bus.RecorderState, json.loads(dumps(state))) == state
    told = dumps(_for_watchers(state, "/data"))
    assert b"/data" not in told
    seen = from_wire(bus.RecorderState, json.loads(told))
    assert (seen.recording.path, seen.shots[0].path) == ("run", "1-2")


def test_every_field_of_every_command_has_a_name():
    for model in bus.RecorderCommand.__subclasses__():
        named = {field.attribute for field in model.client_fields()}
        assert COMMANDS[model.wire_type] is model
        assert {"req_id", "ack", "request_id", *named} == set(model.model_fields)
