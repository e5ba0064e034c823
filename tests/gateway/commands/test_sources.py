"""Commands and events through a real gateway, apart from those that carry samples."""

import json
import re
import socket
from pathlib import Path

import pytest
from websockets.frames import CloseCode

import pipeline.gateway.commands.dispatch  # noqa: F401 (it imports every command)
from pipeline import Signal
from pipeline.protocol.schema import COMMANDS
from tests.gateway.producers import RAMP, play_ramp, stream
from tests.support.waiting import wait_until
from tests.support.websocket import SlowClient, WebSocketClient

ENTRY = {"source": "rack", "signal": "Adc", "scale": 2.5, "offset": -1.0, "unit": "µV"}
IDENTITY = {"source": "rack", "signal": "Adc", "scale": 1, "offset": 0, "unit": ""}


@pytest.fixture
def other(hub):
    with WebSocketClient(f"{hub.url}/any/path?x=1") as connected:
        yield connected


@pytest.fixture
def silent_addr():
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{silent.getsockname()[1]}"


@pytest.fixture
def sources_file(hub):
    path = Path(hub.state().settings.sources_file)
    yield path
    path.unlink(missing_ok=True)


def test_every_command_has_a_row_in_the_manual():
    manual = (Path(__file__).parents[3] / "docs/reference/websocket.md").read_text()
    rows = dict(re.findall(r"^\| `(\w+)` \|.*\| (watch|change|plant) \|$", manual, re.MULTILINE))
    assert rows == {kind: each.right for kind, each in COMMANDS.items()}


def test_no_plant_can_be_acted_on_by_default(client):
    assert client.ask("getDebuggers", "debuggers") == {
        "type": "debuggers",
        "services": [],
        "allowsControl": False,
    }
    for kind in ("unlockDebugger", "debugPause"):
        assert "does not allow acting on a plant" in client.refusal(
            kind, token="", service="a", confirmed=True
        )


def test_greeting_and_ping(client):
    assert client.ask("ping", "pong", somethingElse=1) == {"type": "pong"}
    assert client.events[:2] == [{"type": "sources", "sources": []}, {"type": "calibration", "cal": []}]
    assert client.events[2]["type"] == "triggerState"


@pytest.mark.parametrize(
    ("message", "complaint"),
    [
        ("not json", "not JSON"),
        pytest.param("[" * 5000, "not JSON", id="deep"),
        ('{"type": "zoom", "t0": NaN, "t1": 1}', "not JSON"),
        ("[]", "a JSON object"),
        (b'{"type": "ping"}', "binary"),
        ('{"type": ["ping"]}', 'needs a "type"'),
        ('{"type": "getSource"}', "did you mean getSources?"),
        ('{"type": "addSource"}', "addr"),
        ('{"type": "addSource", "addr": 7}', "addr"),
        ('{"type": "addSource", "addr": "127.0.0.1:70000"}', "HOST:PORT"),
        ('{"type": "addSource", "addr": "127.0.0.1:9", "multicastGroup": "x"}', "multicastGroup"),
        ('{"type": "addSource", "addr": "127.0.0.1:9", "silenceSec": 0}', "silenceSec"),
        ('{"type": "removeSource", "id": "s999"}', "s999"),
        ('{"type": "getConfig", "sourceId": "s999"}', "no source with id 's999'"),
        ('{"type": "zoom", "t0": 2, "t1": 1}', "is after t1"),
        ('{"type": "zoom", "t0": 0, "t1": 1, "signals": "s999:x"}', "no signal 's999:x'"),
        ('{"type": "setWindow", "seconds": 601}', "600"),
        ('{"type": "setMaxPoints", "maxPoints": 1}', "maxPoints"),
        ('{"type": "setMonotonic"}', "enabled"),
        ('{"type": "setCalibration", "source": "a", "signal": "b", "scale": 0}', "scale"),
    ],
)
def test_a_bad_command_gets_an_error_and_is_counted(client, message, complaint):
    before = client.counters()
    assert complaint in client.wait("error", client.send_raw(message))["message"]
    risen = {name: total - before[name] for name, total in client.counters().items() if total != before[name]}
    assert risen in ({"bad_commands": 1}, {"refused_commands": 1})


@pytest.mark.parametrize("request_id", [0, 2**53 + 1, "left pane"])
def test_an_error_repeats_the_request_id_to_the_asker_alone(client, other, request_id):
    assert client.ask("zoom", "error", reqId=request_id)["reqId"] == request_id
    other.sync()
    assert not other.seen("error")


def test_a_long_command_is_refused_and_a_huge_one_ends_its_connection(client, other):
    before = client.counters()["oversized_commands"]
    assert "MaxCommandKB" in client.refusal("ping", padding="x" * 65536)
    other.send("ping", padding="x" * 2**20)
    assert other.wait_closed().rcvd.code == CloseCode.MESSAGE_TOO_BIG
    wait_until(lambda: client.counters()["oversized_commands"] == before + 2)


def test_everyone_hears_of_a_source_that_comes_and_goes(client, other, silent_addr):
    label = '<b>"%(x)s";\n'
    client.send("addSource", label=label, addr=silent_addr, multicastGroup=None, dataPort=0)
    (listed,) = other.wait("sources", test=lambda event: event["sources"])["sources"]
    assert listed == {"id": listed["id"], "label": label, "addr": silent_addr, "state": "connecting"}
    assert "no CONFIG yet" in client.refusal("getConfig", sourceId=listed["id"])

    mark = len(other.events)
    assert [source["id"] for source in client.ask("getSources", "sources")["sources"]] == [listed["id"]]
    assert other.wait("sources", mark)["sources"][0]["id"] == listed["id"]

    client.send("removeSource", id=listed["id"])
    other.wait("sources", mark, lambda event: not event["sources"])


def test_config_and_stats_follow_a_source(hub, client, other):
    with stream(client, RAMP, lost={5, 6}) as (source, streamer):
        config = other.wait("config")
        assert (config["sourceId"], config["publishMode"]) == (source, 0)
        assert config["signals"][1] == {
            "name": "Ramp",
            "typeCode": 5,
            "quantType": 0,
            "numDimensions": 1,
            "numRows": 1000,
            "numCols": 1,
            "rangeMin": 0,
            "rangeMax": 0,
            "timeMode": 1,
            "samplingRate": 1e5,
            "timeSignalIdx": 0,
            "unit": "V",
        }
        mark = len(other.events)
        assert client.ask("getConfig", "config", sourceId=source) == other.wait("config", mark) == config
        with WebSocketClient(hub.url) as newcomer:
            newcomer.sync()
            assert [event["type"] for event in newcomer.events[:3]] == ["sources", "config", "calibration"]

        play_ramp(streamer, range(20))
        other.wait("sources", test=lambda event: [s["state"] for s in event["sources"]] == ["connected"])
        other.wait("stats", test=lambda event: event["sources"].get(source, {}).get("totalReceived") == 18)
        stats = client.ask("getStats", "stats")["sources"][source]
        assert (stats["totalLost"], stats["fragsPerCycle"], len(stats["cycleHist"])) == (2, 3, 20)
        assert stats["cycleMinMs"] <= stats["cycleAvgMs"] <= stats["cycleMaxMs"] == stats["cycleHistMax"]

        mark = len(other.events)
        streamer.reconfigure([Signal("Other", "int8")])
        assert [signal["name"] for signal in other.wait("config", mark)["signals"]] == ["Other"]


def test_the_widest_window_holds_until_its_client_leaves(hub, client):
    client.send("setWindow", seconds=30)
    with WebSocketClient(hub.url) as wider:
        wider.send("setWindow", windowSec=120)
        wait_until(lambda: hub.state().window_s == 120)
    wait_until(lambda: hub.state().window_s == 30)
    client.send("setWindow", seconds=0)
    wait_until(lambda: hub.state().window_s == 10)


def test_max_points_is_acknowledged_once_whether_or_not_it_changes(hub, client, other):
    for points in (500, 500, 20_000):
        client.send("setMaxPoints", maxPoints=points)
    client.sync()
    other.sync()
    for each in (client, other):
        assert [event["maxPoints"] for event in each.seen("maxPointsUpdated")] == [500, 500, 20_000]


def test_monotonic_reaches_the_hub(hub, client):
    for enabled in (True, False):
        client.send("setMonotonic", enabled=enabled)
        client.sync()
        assert hub.state().monotonic is enabled


def test_calibration_is_shared_and_an_identity_deletes_it(hub, client, other):
    assert client.ask("setCalibration", "calibration", **ENTRY)["cal"] == [ENTRY]
    mark = other.events.index(other.wait("calibration", test=lambda event: event["cal"] == [ENTRY]))
    with WebSocketClient(hub.url) as newcomer:
        assert newcomer.wait("calibration")["cal"] == [ENTRY]
    client.send("setCalibration", **IDENTITY)
    other.wait("calibration", mark, lambda event: not event["cal"])


def test_a_script_may_send_its_changes_and_hang_up(hub, client):
    with WebSocketClient(hub.url) as script:
        for scale in (3, 4, 5):
            script.send("setCalibration", **{**ENTRY, "scale": scale})
    client.wait("calibration", test=lambda event: [entry["scale"] for entry in event["cal"]] == [5])
    assert client.ask("setCalibration", "calibration", **IDENTITY)["cal"] == []


def test_saved_sources_and_calibration_come_back_on_reload(client, silent_addr, sources_file):
    client.send("addSource", label="rack", addr=silent_addr)
    client.send("setCalibration", **ENTRY)
    outcome = {"ok": True, "path": str(sources_file)}
    assert client.ask("saveSources", "configSaved") == {"type": "configSaved", **outcome}
    assert json.loads(sources_file.read_text()) == [{"label": "rack", "addr": silent_addr}, ENTRY]

    client.send("removeSource", id="rack")
    client.send("setCalibration", **IDENTITY)
    client.sync()
    mark = client.send("reloadConfig")
    assert client.wait("configReloaded", mark) == {"type": "configReloaded", **outcome}
    assert [event["cal"] for event in client.seen("calibration", mark)] == [[ENTRY]]
    assert [source["label"] for source in client.seen("sources", mark)[-1]["sources"]] == ["rack"]
    assert client.ask("setCalibration", "calibration", **IDENTITY)["cal"] == []


def test_a_malformed_sources_file_is_neither_loaded_nor_overwritten(client, sources_file):
    sources_file.write_text('[\n{"label": oops}]')
    for kind, reply in (("reloadConfig", "configReloaded"), ("saveSources", "configSaved")):
        outcome = client.ask(kind, reply)
        assert (outcome["ok"], outcome["path"]) == (False, str(sources_file))
        assert "line 2" in outcome["error"]
    assert sources_file.read_text() == '[\n{"label": oops}]'


def test_a_client_that_asks_without_reading_holds_up_only_itself(hub, client):
    with SlowClient(hub.port) as slow:
        for request_id in range(600):
            slow.send("zoom", reqId=f"{request_id:01000}")
        client.sync()
        assert [int(slow.read_until("error")["reqId"]) for _ in range(600)] == list(range(600))
