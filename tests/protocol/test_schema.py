"""What a command's class gives: its checks, its spelling, its bus message and its handler."""

import json
import math
from typing import Annotated, NamedTuple

import numpy as np
import pytest
from numpy.typing import NDArray

from pipeline.client.queries import QUERY_HANDLERS
from pipeline.debug import protocol as line_protocol
from pipeline.errors import FieldError
from pipeline.gateway.commands import dispatch
from pipeline.protocol import debugger
from pipeline.protocol.messages import AddSource, SetMaxPoints
from pipeline.protocol.queries import Query
from pipeline.protocol.recorder import KeepShot, StartRecording
from pipeline.protocol.schema import COMMANDS, Message, decode, encode
from pipeline.protocol.source_settings import SOURCE_SETTINGS, SourceSettings
from pipeline.protocol.spelling import Spelt, Wire, dumps, from_wire
from pipeline.protocol.triggers import SetTrigger, TriggerSettings


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_a_handler_and_a_class_name_of_its_own(name):
    kind = COMMANDS[name]
    handled_as = next(base for base in kind.__mro__ if base in dispatch.HANDLERS)
    assert handled_as is not Query or kind in QUERY_HANDLERS
    assert Message.kinds[kind.__name__] is kind


@pytest.mark.parametrize(
    "command",
    [
        KeepShot(capture_time_ns=2**62 + 1, label="é"),
        StartRecording(path="run", signals=("a",), duration_s=2),
        AddSource(settings=SourceSettings(label="", addr="127.0.0.1", silence_s=3)),
        SetTrigger(**TriggerSettings(kind="mask", mask=2**64 - 1).model_dump()),
    ],
    ids=lambda command: command.wire_type,
)
def test_a_command_crosses_the_websocket_and_the_bus_unchanged(command):
    assert type(command).parse(json.loads(dumps(command))) == command
    assert decode(encode(command)) == command


def test_a_client_cannot_choose_what_only_the_bus_has():
    command = KeepShot.parse(
        {"requestId": "a", "request_id": "a", "capture_number": 3, "reqId": 7, "ack": True}
    )
    assert (command.request_id, command.capture_number) == ("", None)
    sent = decode(encode(command.for_bus()))
    assert (sent.req_id, sent.ack, bool(sent.request_id)) == (None, False, True)


def test_only_a_client_is_held_to_a_plain_name():
    assert StartRecording(path="/data/run").path == "/data/run"
    with pytest.raises(FieldError, match="a plain name"):
        StartRecording.parse({"name": "/data/run"})


def test_add_source_takes_every_setting_but_the_cores():
    expected = {name: setting.json_name for name, setting in SOURCE_SETTINGS.items() if name != "cores"}
    assert {field.attribute: field.name for field in AddSource.client_fields()} == expected


def test_the_debuggers_limits_are_those_of_its_service():
    assert debugger.MAX_CYCLES == line_protocol.MAX_COUNT
    assert debugger.DebugUnforce(service="a").path == line_protocol.EVERYTHING


class Peak(NamedTuple):
    width_s: float
    height: Annotated[float, Spelt("top"), Wire.NON_FINITE]


class Peaks(NamedTuple):
    last_seen: Annotated[int, Wire.LAST]
    by_key: dict[str, tuple[Peak, ...] | None]
    note: Annotated[str, Wire.OPTIONAL] = ""


class Histogram(NamedTuple):
    counts: NDArray[np.uint64]
    edges: NDArray[np.float32]


def test_arrays_come_back_exactly():
    edges = np.array([[-np.inf, 0.1], [np.nan, np.inf]], np.float32)
    reply = Histogram(np.array([0, 2**64 - 1], np.uint64), edges)
    for found, sent in zip(from_wire(Histogram, json.loads(dumps(reply))), reply, strict=True):
        np.testing.assert_array_equal(found, sent, strict=True)


def test_an_argument_past_a_limit_is_a_users_error():
    with pytest.raises(FieldError, match="max_points"):
        SetMaxPoints.checked(max_points=1)


def test_a_name_cannot_be_taken_twice():
    with pytest.raises(TypeError, match="AddSource is taken by a class in pipeline"):
        type("AddSource", (Message,), {"__module__": __name__})


def test_a_new_reply_is_spelt_by_its_annotations():
    reply = Peaks(1, {"a_b": (Peak(0.5, -math.inf),), "c": None})
    text = dumps(reply)
    assert text == b'{"byKey":{"a_b":[{"widthSec":0.5,"top":"-Infinity"}],"c":null},"lastSeen":1}'
    assert from_wire(Peaks, {**json.loads(text), "unheardOf": 1}) == reply
