"""The commands that attach to a running hub: `source`, `status` and `gateway`."""

import json
import os
import pty
import signal
import subprocess
from pathlib import Path

import psutil

from pipeline.bus.client import request
from pipeline.protocol.messages import Done, SetCalibration
from pipeline.protocol.settings import Calibration
from tests.support.counter import CountingProducer
from tests.support.hub import STREAMHUB, free_port, refusal, silent_address, streamhub
from tests.support.waiting import wait_until
from tests.support.websocket import WebSocketClient


def test_a_source_is_added_shown_and_removed(hub):
    with CountingProducer() as producer:
        source = hub.cli("source", "add", f"coils={producer.addr}", "--clock=fixed").stdout.strip()
        assert "already a source, labelled 'coils'" in refusal(hub.cli("source", "add", producer.addr))
        wait_until(lambda: hub.status()["sources"][0]["samples_per_s"], 60, poll_s=0.1)
        (listed,) = json.loads(hub.cli("source", "list", "--json").stdout)
        status = json.loads(hub.cli("status", "--json").stdout)
    assert listed.items() >= {"id": source, "label": "coils", "clock": "fixed", "state": "connected"}.items()
    assert {(p["role"], p["source"], p["pid"], p["state"]) for p in status["processes"]} >= {
        (role, of, hub.pid(role), "RUNNING")
        for role, of in (("control", None), ("gateway", None), ("ingest", source))
    }
    assert 0 < status["memory"]["used_bytes"] < status["memory"]["budget_bytes"]
    assert hub.cli("source", "remove", "coils").returncode == 0
    assert (hub.state().sources, hub.instance.segments()) == ((), [])


def test_a_label_is_only_ever_text_even_in_an_ascii_locale(hub):
    hub.add_source(silent_address(), "[red]é\x1b[2J[/oops]")
    page = streamhub("status", f"--run-dir={hub.run_dir}", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert r"[red]\xe9\x1b[2J[/oops]" in page.stdout


def test_sources_are_saved_and_reloaded(hub):
    file = Path(hub.status()["sources_file"])
    source = hub.add_source(silent_address(), "kept")
    assert hub.cli("source", "save").stdout == f"Saved {file}\n"
    hub.remove_source(source)
    assert hub.cli("source", "reload").stdout == f"Reloaded {file}\n"
    assert [s.id for s in hub.state().sources] == [source]
    file.write_text("[,]")
    assert "nothing was saved" in refusal(hub.cli("source", "save"))


def test_a_reload_asks_a_person_before_it_replaces_calibration_and_tells_a_script(hub):
    Path(hub.status()["sources_file"]).unlink(missing_ok=True)
    hub.cli("source", "save")
    terminal, far_end = pty.openpty()
    reload = "source", "reload", f"--run-dir={hub.run_dir}"
    with os.fdopen(terminal, "wb", 0) as keys, os.fdopen(far_end) as stdin:
        entry = Calibration(source="coils", signal="Bp", scale=2.5, unit="mT")
        request(hub.instance, SetCalibration(entry=entry), Done)
        keys.write(b"\n")
        typed = streamhub(*reload, stdin=stdin, process_group=0)
        assert typed.returncode == 1
        assert typed.stderr.startswith("The calibration of coils:Bp differs from the file's.")
        assert len(hub.state().calibration) == 1
        script = streamhub(*reload, stdin=stdin)
    assert (script.returncode, hub.state().calibration) == (0, ())
    assert script.stderr == "Warning: replaced the calibration of coils:Bp (scale 2.5, offset 0.0, unit mT)\n"


def test_status_still_answers_when_control_does_not(hub):
    source = hub.add_source(silent_address())
    control = psutil.Process(hub.pid("control"))
    control.suspend()
    try:
        status = hub.status()
    finally:
        control.resume()
    assert [s["id"] for s in status["sources"]] == [source]
    assert "control does not answer" in status["warnings"][-1]


def test_another_gateway_serves_the_same_hub_until_it_is_interrupted(hub):
    def gateway_ports() -> set[int]:
        return {p["port"] for p in hub.status()["processes"] if p["role"] == "gateway"}

    assert "already in use" in refusal(hub.cli("gateway", f"--port={hub.port}"))
    port = free_port()
    command = [*STREAMHUB, "gateway", f"--port={port}", f"--run-dir={hub.run_dir}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as attached:
        try:
            assert f"ready at ws://127.0.0.1:{port}" in attached.stdout.readline()
            assert gateway_ports() == {hub.port, port}
            with WebSocketClient(hub.url) as first, WebSocketClient(f"ws://127.0.0.1:{port}") as second:
                first.send("addSource", label="shared", addr=silent_address())
                listed = second.wait("sources", test=lambda event: event["sources"])["sources"]
        finally:
            attached.send_signal(signal.SIGINT)
    assert [source["label"] for source in listed] == ["shared"]
    assert (attached.returncode, gateway_ports()) == (0, {hub.port})
