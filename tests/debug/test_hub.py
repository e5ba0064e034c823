"""The debugger with a real hub: traces as a source, the gateway's commands, and the manual's examples."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import pipeline
from pipeline.control.configuration import gather_configuration
from pipeline.runtime.instance import Instance
from tests.debug.rig import PublishedService, RawClient, Rig, free_ports, running_demo
from tests.support.hub import STREAMHUB, RunningHub
from tests.support.proxy import ME, Proxy
from tests.support.waiting import wait_until
from tests.support.websocket import SlowClient, WebSocketClient

DOCS = Path(__file__).parents[2] / "docs"
HUB_TOKEN = "the-hubs-own"
RELAYED = {"X-Forwarded-For": "192.0.2.200"}
ACTIONS = {
    "debugForce": {"path": "Gain", "value": 4},
    "debugBreak": {"path": "Gain", "comparison": ">", "value": 0},
    "debugPause": {},
    "debugStep": {},
}
UNDOINGS = ["debugUnforce", "debugUnbreak", "debugResume"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The guide's demo and hub, with two more services. `far` is the rig again, behind a proxy."""
    with ExitStack() as stack:
        demo, up = blocks("tuning.md", "sh")[0].splitlines()
        assert demo == "streamhub debug demo"
        port, rig = stack.enter_context(running_demo()), stack.enter_context(Rig())
        published = stack.enter_context(PublishedService())
        arguments = shlex.split(up.replace("8080", str(port)))[2:]
        to_far = stack.enter_context(Proxy(rig.port, listen_port=free_ports()))
        arguments += [f"--debug=far=127.0.0.1:{to_far.port}"]
        arguments += [f"--debug=rig=127.0.0.1:{rig.port}", f"--debug=marte=127.0.0.1:{published.port}"]
        hub = RunningHub(tmp_path_factory.mktemp("hub"), *arguments, token=HUB_TOKEN)
        stack.callback(hub.stop)
        token = Path(re.search(r"take the token in (\S+)\.\n", hub.output + "\n")[1]).read_text().strip()
        client = stack.enter_context(pipeline.connect(hub.run_dir))
        wait_until(lambda: rig.raw_once("STATUS")["Receivers"], 60)
        yield SimpleNamespace(
            hub=hub, client=client, port=port, rig=rig, published=published, to_far=to_far, token=token
        )


def ask(client, kind, service="rig", **fields):
    """The `done` or the `error`."""
    mark = client.send(kind, service=service, reqId="asked", ack=True, **fields)
    return wait_until(lambda: next((e for e in client.events[mark:] if e.get("reqId") == "asked"), None))


def unlocked(site, **options):
    client = WebSocketClient(site.hub.url, **options)
    assert ask(client, "unlockDebugger", token=site.token)["type"] == "done"
    return client


def test_the_guide_tunes_the_demo(site, tmp_path):
    _, trace, step, read, gains, second_step, second_read, tidy = blocks("tuning.md", "sh")
    (tmp_path / "rise.py").write_text(*blocks("tuning.md", "python"))
    trigger, debugger = site.client.trigger(), pipeline.Debugger(site.port, timeout_s=20)

    def run(block):
        script = block.replace("streamhub debug", f"streamhub debug --port {site.port}")
        script = script.replace("python ", f"{sys.executable} ").replace("streamhub", shlex.join(STREAMHUB))
        env = os.environ | {"STREAMHUB_RUN_DIR": str(site.hub.run_dir)}
        result = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, env=env, cwd=tmp_path)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    with debugger:
        for setting_up, forcing, reading in ((trace, step, read), (gains, second_step, second_read)):
            run(setting_up)
            wait_until(lambda: (now := trigger.status()).state == "armed" and now.buffer_fill == 1)
            wait_until(lambda: np.ptp(site.client.latest("App.Data.Speed", 0.5).values) < 1e-3)
            run(forcing)
            trigger.wait(60)
            assert run(reading).strip() == reading.partition("#")[2].strip()
        run(tidy)
        assert (debugger.status().forces, debugger.status().traces) == ((), ())

        wait_until(lambda: debugger.signals("Speed")[0].value < 1.1)
        cycle, values = subprocess.check_output(
            [
                sys.executable,
                "-c",
                blocks("reference/debugger.md", "python")[0].replace("8080", str(site.port)),
            ],
            text=True,
        ).splitlines()
        assert int(cycle) > 0
        assert "'App.Data.Speed': 1.5" in values


def test_the_manuals_service_runs():
    source = blocks("reference/debugger.md", "python")[1].replace("8080", "0").replace("10_000", "200")
    exec(source, names := {})
    assert names["current"].value == pytest.approx(5 / 6, abs=0.01)


def test_traces_of_two_decimations_reach_the_rings_and_a_recording_through_a_pause(site, tmp_path):
    client, rig = site.client, site.rig
    with pipeline.Debugger(rig.port, timeout_s=20) as debugger:
        first = debugger.pause().cycle + 1
        debugger.trace("Counter")
        debugger.trace("Vector", 10)
        wait_until(lambda: "App.Data.Vector[2]" in [signal.name for signal in client.signals()])
        client.recorder().start(tmp_path / "run", ["rig:App.Data.Counter"])
        for cycles in (300, 1, 1, 13, 300):
            debugger.step(cycles)
            last = debugger.wait_until_paused(20).cycle
            wait_until(lambda last=last: last in client.read("rig:App.Data.Counter").values)
        counter, vector = client.read("rig:App.Data.Counter"), client.read("rig:App.Data.Vector[0]")
        client.recorder().stop()
        debugger.untrace()
    assert counter.values.tolist() == list(range(first, last + 1))
    assert vector.values.tolist() == [cycle % 1000 for cycle in counter.values if cycle % 10 == 0]
    assert np.abs(vector.time_ns - counter.time_ns[counter.values % 10 == 0]).max() < 500_000
    with pipeline.open(tmp_path / "run") as recording:
        assert recording.read("App.Data.Counter").values.tolist() == counter.values.tolist()


def test_acting_takes_the_debuggers_own_token_and_a_confirmation(site):
    with WebSocketClient(site.hub.url, additional_headers={"Authorization": f"Bearer {HUB_TOKEN}"}) as client:
        for token in (HUB_TOKEN, "", "é"):
            assert "not the debugger's token" in ask(client, "unlockDebugger", token=token)["message"]
        for kind in (*ACTIONS, *UNDOINGS):
            assert (
                "needs unlockDebugger"
                in ask(client, kind, confirmed=True, **ACTIONS.get(kind, {}))["message"]
            )
        ask(client, "unlockDebugger", token=site.token)
        for kind, fields in ACTIONS.items():
            assert "confirmed: this acts on a live plant" in ask(client, kind, **fields)["message"]
        assert (
            "line break"
            in ask(client, "debugForce", path="Gain", value="1\nPAUSE", confirmed=True)["message"]
        )
        assert "line break" in ask(client, "debugTrace", path="Gain 1\nPAUSE")["message"]
        for kind in ("watchDebugger", "debugPause"):
            refused = ask(client, kind, service=f"127.0.0.1:{site.rig.port}", confirmed=True)
            assert "there is no debug service" in refused["message"]
        status = site.rig.raw_once("STATUS")
        assert (status["State"], status["Forces"], status["Breakpoints"]) == ("running", [], [])
        ask(client, "lockDebugger")
        assert "needs unlockDebugger" in ask(client, "debugPause", confirmed=True)["message"]
    assert site.token not in site.hub.logs() + site.hub.output + site.hub.state().model_dump_json()


def test_a_watcher_sees_what_another_does_and_each_clients_pause_is_its_own(site):
    rig = site.rig
    with WebSocketClient(site.hub.url, additional_headers=RELAYED) as watcher, unlocked(site) as forcer:
        watcher.send("watchDebugger", service="rig", signals=["App.Data.Big", "x\nPAUSE"])
        assert "changes the hub" in ask(watcher, "debugTrace", path="Gain")["message"]
        assert ask(forcer, "debugForce", path="Big", value=2**64 - 1, confirmed=True)["matches"] == 1
        with unlocked(site, additional_headers=RELAYED) as pauser:
            cycle = ask(pauser, "debugPause", confirmed=True)["cycle"]
            assert ask(pauser, "debugStep", cycles=4, confirmed=True)["cycle"] == cycle + 4 == rig.cycles
            state = watcher.wait(
                "debugState",
                len(watcher.events),
                lambda e: e["signals"] and e["status"]["cycle"] == cycle + 4,
            )
            assert state["status"]["state"] == "paused"
            assert state["signals"] == [
                {"name": "App.Data.Big", "value": str(2**64 - 1), "forced": True, "decimation": 0}
            ]
        rig.run_on()
        assert ask(forcer, "debugUnforce")["matches"] == 1
        wait_until(lambda: "STEP 4" in str(ask(watcher, "getDebugLog")["records"]))
    fields = {"service": "rig", "path": "Big", "value": str(2**64 - 1)}
    assert f"debugForce from 127.0.0.1 (user {ME}): {fields}" in site.hub.logs()
    assert f"debugPause from 127.0.0.1 (user {ME}, X-Forwarded-For '192.0.2.200')" in site.hub.logs()
    wait_until(lambda: rig.raw_once("STATUS")["Clients"] == 1)


def test_clients_share_a_service_that_takes_only_one(site):
    with WebSocketClient(site.hub.url) as watcher:
        watcher.send("watchDebugger", service="marte", signals=["DDB.Counter"])
        with unlocked(site) as client:
            assert ask(client, "debugForce", "marte", path="Counter", value=1, confirmed=True)["matches"] == 1
            assert ask(client, "debugPause", "marte", confirmed=True)["state"] == "paused"
        wait_until(lambda: "RESUME\n" in site.published.heard)
        state = watcher.wait(
            "debugState", len(watcher.events), lambda e: e["signals"] and e["signals"][0]["forced"]
        )
        assert state["status"]["isReported"] is False


def test_whoever_loses_its_network_behind_a_proxy_lets_go_of_the_plant_and_nobody_else_does(site):
    """All at once, since each takes seconds. Those that stay fall idle first, and so outlast the others."""
    rig = site.rig
    with ExitStack() as stack:
        releasing = stack.enter_context(Rig(release_forces=True))
        to_hub, to_rig, to_releasing = (
            stack.enter_context(Proxy(port)) for port in (site.hub.port, rig.port, releasing.port)
        )
        holder = [*STREAMHUB, "debug", "pause", "--yes", "--port", str(to_rig.port)]
        command = stack.enter_context(subprocess.Popen(holder, stdout=subprocess.DEVNULL))
        stack.callback(command.kill)
        lost = set(wait_until(lambda: rig.raw_once("STATUS")["Holders"], 60))

        def holders():
            return set(rig.raw_once("STATUS")["Holders"])

        script = stack.enter_context(SlowClient(site.hub.port))  # It answers no ping, and holds nothing.
        script.send("unlockDebugger", token=site.token)
        script.send("debugForce", service="rig", path="Big", value=7, confirmed=True, ack=True)
        script.read_until("done")
        published_client = stack.enter_context(closing(RawClient(rig.port)))
        assert published_client.ask("PAUSE") == "OK\n"
        stack.enter_context(pipeline.Debugger(rig.port, timeout_s=20)).pause()
        ask(stack.enter_context(unlocked(site)), "debugPause", confirmed=True)
        staying = holders() - lost
        assert len(staying) == 3

        remote = stack.enter_context(WebSocketClient(f"ws://127.0.0.1:{to_hub.port}"))
        ask(remote, "unlockDebugger", token=site.token)
        for service in ("rig", "marte"):
            assert ask(remote, "debugPause", service, confirmed=True)["type"] == "done"
        heard = len(site.published.heard)
        stack.enter_context(pipeline.Debugger(to_rig.port, timeout_s=20)).break_when("Gain", ">", 99)
        stack.enter_context(pipeline.Debugger(to_releasing.port, timeout_s=20)).force("Gain", 4)
        wait_until(lambda: releasing.plant_input == 6.0)
        ask(stack.enter_context(unlocked(site)), "debugPause", "far", confirmed=True)
        assert len(holders()) == 6

        with to_hub.stalled(), to_rig.stalled(), to_releasing.stalled(), site.to_far.stalled():
            wait_until(lambda: holders() <= staying and not rig.raw_once("STATUS")["Breakpoints"])
            wait_until(lambda: releasing.plant_input == 3.0)
            wait_until(lambda: "RESUME\n" in site.published.heard[heard:])
        assert holders() == staying
        assert "HEARTBEAT\n" not in site.published.heard
        script.send("debugUnforce", service="rig", ack=True)
        assert script.read_until("done")["matches"] == 1
    assert f"dropped 127.0.0.1 (user {ME}), which held a plant and was silent for 5 s" in site.hub.logs()
    rig.run_on()


def test_the_settings_name_services_and_make_their_sources(tmp_path):
    (cfg := tmp_path / "hub.cfg").write_text(
        'Hub = { DebugServices = "a=127.0.0.1:9000, 127.0.0.1:9010 c=127.0.0.1:9020"  DebugControl = 1'
        " Sources = { c = { Addr = 127.0.0.1 Port = 5 } } }"
    )
    settings = gather_configuration(Instance(tmp_path), cfg).settings
    assert settings.debug_control is True
    assert {source.label: source.port for source in settings.sources} == {
        "a": 9001,
        "127.0.0.1-9010": 9011,
        "c": 5,
    }
    for services in (["a=127.0.0.1"], ["127.0.0.1:65534"], ["a=127.0.0.1:1", "a=127.0.0.1:4"]):
        with pytest.raises(pipeline.PipelineError, match="bad setting DebugServices"):
            gather_configuration(Instance(tmp_path), debug_services=services)
