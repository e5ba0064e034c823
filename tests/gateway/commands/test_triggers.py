"""The trigger's commands and events, through a real gateway."""

import psutil
import pytest

from tests.gateway.producers import RAMP, play, stream
from tests.gateway.test_routes import metric
from tests.support.waiting import wait_until
from tests.support.websocket import WebSocketClient, http_get

pytestmark = pytest.mark.usefixtures("fresh_triggers")

EDGE = {"signal": "s1:Ip", "edge": "falling", "threshold": 2.5, "windowSec": 0.5, "prePercent": 10}


def state_after(client, kind, /, **fields):
    mark = client.send(kind, **fields)
    client.sync()
    assert not client.seen("error", mark)
    return client.seen("triggerState", mark)[-1]


def test_each_command_is_answered_with_the_state_and_a_newcomer_is_greeted_with_it(hub, client):
    state = state_after(client, "setTrigger", mode="single", **EDGE)
    assert (state["state"], state["mode"], state["stopped"], state["available"]) == (
        "idle",
        "single",
        False,
        True,
    )
    assert EDGE.items() <= state["settings"].items()
    assert "trigTime" not in state
    assert [state_after(client, "trigStop")["stopped"] for _ in range(2)] == [True, False]
    assert [state_after(client, "trigStop", stopped=True)["stopped"] for _ in range(2)] == [True, True]
    kinds = ["disarm", "arm", "arm", "disarm", "rearm"]
    assert [state_after(client, kind)["state"] for kind in kinds] == [
        "idle",
        "armed",
        "armed",
        "idle",
        "armed",
    ]
    with WebSocketClient(hub.url) as newcomer:
        greeting = newcomer.wait("triggerState")
    assert (greeting["state"], greeting["stopped"]) == ("armed", True)
    assert 0 <= greeting["bufferFill"] <= 1


def test_values_out_of_range_are_clamped(client):
    for sent, kept in [((1e-9, -5, -1), [1e-4, 0, 0]), ((1e9, 120, 99), [600, 100, 60])]:
        fields = dict(zip(("windowSec", "prePercent", "holdoffSec"), sent, strict=True))
        settings = state_after(client, "setTrigger", **fields)["settings"]
        assert [settings[name] for name in fields] == kept


def test_streamhubs_fields_stay_and_added_ones_go_when_a_signal_is_named(client):
    plain = state_after(client, "setTrigger", hysteresis=0.5, holdoffSec=2, **EDGE)["settings"]
    added = {"kind": "runt", "upper": 9, "crossing": "enter", "longerSec": 1, "shorterSec": 2, "mask": 3}
    added |= {"pattern": 1, "qualifier": {"signal": "Vloop", "above": None, "below": 4}}
    assert state_after(client, "setTrigger", **added)["settings"] == plain | added
    assert state_after(client, "setTrigger", upper=8)["settings"] == plain | added | {"upper": 8}
    assert state_after(client, "setTrigger", signal="s1:Ip")["settings"] == plain


@pytest.mark.parametrize(
    ("kind", "fields", "complaint"),
    [
        ("setTrigger", {"edge": "up"}, "edge"),
        ("setTrigger", {"windowSec": "long"}, "windowSec"),
        ("setTrigger", {"longerSec": 0}, "longerSec"),
        ("setTrigger", {"mask": 2.0**64}, "mask"),
        ("setTrigger", {"qualifier": {"signal": "Ip"}}, "above or below"),
        ("setTrigger", {"kind": "window"}, "upper level"),
        ("arm", {"name": ""}, "name"),
        ("forceTrigger", {"name": "other"}, "no trigger 'other'"),
    ],
)
def test_a_bad_command_is_refused(client, kind, fields, complaint):
    assert complaint in client.refusal(kind, **fields)


def test_a_locked_trigger_can_only_be_armed(client):
    assert state_after(client, "setTrigger", locked=True, **EDGE)["locked"]
    for kind in ("setTrigger", "disarm", "trigStop", "forceTrigger", "removeTrigger"):
        assert "is locked" in client.refusal(kind)
    assert state_after(client, "arm")["state"] == "armed"
    assert not state_after(client, "lockTrigger", locked=False)["locked"]
    assert state_after(client, "lockTrigger")["locked"]


def test_every_transition_is_told_and_only_watchers_hear_of_named_triggers(hub, client):
    pulses = {"signal": "Ramp", "threshold": 0.5, "windowSec": 0.02, "holdoffSec": 0}
    with stream(client, RAMP) as (source, streamer), WebSocketClient(hub.url) as watcher:
        assert [each["name"] for each in watcher.ask("watchTriggers", "triggers")["triggers"]] == ["default"]
        for name in ("hunt", "default"):
            watcher.send("setTrigger", name=name, **pulses)
            watcher.send("arm", name=name)
        armed = client.wait("triggerState", test=lambda event: event["state"] == "armed")
        values = lambda k: {"Time": k * 10**7, "Ramp": [k * (k in (30, 60, 90))] * 1000}  # noqa: E731
        play(streamer, range(120), 10**7, values)
        client.wait("triggerState", test=lambda e: (e["state"], e["captureCount"]) == ("armed", 3))
        wait_until(lambda: len(watcher.seen("capture")) == 6)
        listing = watcher.ask("getTriggers", "triggers", reqId=5)
        assert metric(hub.port, "streamhub_trigger_captures_total", trigger="hunt") == 3
        assert metric(hub.port, "streamhub_trigger_state", trigger="default", state="armed") == 1

    told = client.events[client.events.index(armed) :]
    assert not any(event["type"] in ("triggers", "capture") for event in told)
    assert {event["name"] for event in told if event["type"] == "triggerState"} == {"default"}
    frames = client.seen("captureFrame")
    assert [frame["signals"][f"{source}:Ramp"][1].max() for frame in frames] == [30, 60, 90]
    for frame in frames:
        own = [event for event in told if event.get("trigTime") == frame["trigTime"]]
        steps = list(dict.fromkeys(event.get("state", "frame") for event in own))
        assert steps[-2:] == ["frame", "triggered"]
        assert {(event["preSec"], event["postSec"]) for event in own} == {(0.004, 0.016)}
    assert any(event.get("state") == "collecting" for event in told)

    described = [event for event in watcher.seen("capture") if event["name"] == "default"]
    assert [event["trigTime"] for event in described] == [frame["trigTime"] for frame in frames]
    assert (described[0]["sources"], described[0]["missing"], described[0]["summariesOnly"]) == (
        [source],
        [],
        [],
    )
    assert [(each["name"], each["captureCount"]) for each in listing["triggers"]] == [
        ("default", 3),
        ("hunt", 3),
    ]


def test_a_capture_with_no_samples_has_no_frame(client):
    client.send("watchTriggers")
    client.send("setTrigger", windowSec=0.01, mode="single")
    mark = client.send("forceTrigger")
    client.wait("triggerState", mark, lambda event: event["state"] == "triggered")
    assert (client.wait("capture", mark)["sources"], client.seen("captureFrame")) == ([], [])
    client.send("watchTriggers", enabled=False)
    client.sync()
    mark = client.send("disarm")
    client.sync()
    assert not client.seen("triggers", mark)


def test_the_gateway_goes_on_and_says_so_while_the_trigger_process_is_away(hub, client):
    client.send("setTrigger", **EDGE)
    assert state_after(client, "arm")["available"]
    process = psutil.Process(hub.pid("trigger"))
    process.suspend()
    try:
        away = client.wait("triggerState", len(client.events), lambda event: not event["available"])
        assert (away["state"], "not answering" in away["notes"][0]) == ("armed", True)
        health = http_get(hub.port, "/healthz")
        assert (health.status, health.json["status"]) == (503, "the trigger process is not answering")
        assert metric(hub.port, "streamhub_trigger_up") == 0
        mark = client.send("getTriggers")
        with WebSocketClient(hub.url) as other:
            assert not other.wait("triggerState")["available"]
            assert other.zoom(None)["type"] == "zoom"
        refusal = client.wait("error", mark)
        assert (refusal["code"], "trigger process is not answering" in refusal["message"]) == (
            "unavailable",
            True,
        )
    finally:
        process.kill()
    assert client.wait("triggerState", mark, lambda event: event["available"])["state"] == "armed"
    assert http_get(hub.port, "/healthz").status == 200
