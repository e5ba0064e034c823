"""`streamhub up` and `streamhub down`: starting, refusing to start, crashing and stopping."""

import signal
import socket
import subprocess
from pathlib import Path

import psutil
import pytest

import pipeline
from pipeline.control.run_directory import RunDirectory
from pipeline.control.status import is_listening
from pipeline.runtime.instance import Instance
from tests.support.counter import CountingProducer
from tests.support.hub import (
    STREAMHUB,
    RunningHub,
    free_port,
    is_alive,
    leftovers,
    offline,
    processes_in,
    refusal,
    streamhub,
)
from tests.support.waiting import wait_until
from tests.support.websocket import WebSocketClient


def wait_for_data(hub: RunningHub) -> None:
    wait_until(lambda: hub.status()["sources"][0]["total_received"], 60, poll_s=0.1)


def crash(hub: RunningHub) -> None:
    """As the out-of-memory killer might: the two that would tidy up die, and their programs live on."""
    supervisord = psutil.Process(hub.status()["supervisord_pid"])
    supervisord.suspend()
    hub.process.kill()
    supervisord.kill()
    hub.abandon()
    wait_until(lambda: not RunDirectory(hub.instance).is_claimed())


def test_streamhubs_own_flags_and_files_start_a_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STREAMHUB_RUN_DIR", "run")
    port, output = free_port(), Path("output")
    with CountingProducer() as named, CountingProducer() as saved, output.open("w") as file:
        Path("hub.cfg").write_text(
            '\ufeffHub = {\r\n WSPort = 1 MaxPoints = 5 SourcesFile = "liste.json"\r\n PushRat = 10\r\n'
            f' Sources = {{ App1 = {{ Label = "Caméra" Addr = 127.0.0.1 Port = {named.addr[10:]} }} }} }}'
        )
        Path("liste.json").write_text(f'[{{"label": "saved", "addr": "{saved.addr}"}}]')
        command = [*STREAMHUB, "-cfg", "hub.cfg", "-port", str(port), "-maxPoints", "123"]
        with subprocess.Popen(command, stdout=file, stderr=file) as up:
            try:
                wait_until(lambda: is_listening(Instance(), "gateway", port), 60, poll_s=0.1)
                with WebSocketClient(f"ws://127.0.0.1:{port}") as client, pipeline.connect() as local:
                    listed = client.wait("sources")["sources"]
                    for source in listed:
                        client.wait("push", test=lambda push, s=source: push["sourceId"] == s["id"])
                    assert local.state.max_points == 123
            finally:
                up.send_signal(signal.SIGINT)
    assert (up.returncode, leftovers(tmp_path / "run")) == (0, [])
    assert [(s["id"], s["label"]) for s in listed] == [("App1", "Caméra"), ("s1", "saved")]
    warning, ready, page, advice, others = output.read_text().splitlines()
    assert page.startswith("The oscilloscope is at http://127.0.0.1:")
    assert warning == "Warning: hub.cfg, line 3: unknown key 'PushRat' is ignored; the nearest is PushRate"
    assert f"ready at ws://127.0.0.1:{port}" in ready
    assert "a Bind and a TrustedNetworks line" in advice
    assert others.startswith("Its other users can watch.")


def test_off_loopback_the_message_says_where_the_token_is_and_who_needs_none(start_hub, tmp_path):
    (tmp_path / "hub.cfg").write_text("Hub = { Sources = { Old = { Addr = retired.invalid } } }")
    flags = ("--config", tmp_path / "hub.cfg", "--bind=0.0.0.0", "--trust=192.0.2.0/24", "--trust=192.0.3.1")
    hub = start_hub(*flags, "--data-dir", tmp_path, prefix=offline())
    token = (tmp_path / "token").read_text().strip()
    assert hub.state().settings.token == token
    assert token not in hub.output + hub.logs() + str(hub.status())
    assert f"takes the token in {tmp_path}/token" in hub.output
    assert "192.0.2.0/24, 192.0.3.1/32 (TrustedNetworks) need none" in hub.output
    assert "Warning: at start, unknown host 'retired.invalid'" in hub.output
    assert "unknown host 'typo.invalid'" in refusal(hub.cli("source", "add", "typo.invalid:44500"))
    assert [source.id for source in hub.state().sources] == ["Old"]


def test_a_second_hub_is_refused_what_the_first_has_and_disturbs_nothing(hub, tmp_path):
    before = hub.status()
    elsewhere = ("up", f"--run-dir={tmp_path}")
    assert "already running" in refusal(hub.cli("up", f"--port={free_port()}"))
    assert f"port {hub.port} is already in use" in refusal(streamhub(*elsewhere, f"--port={hub.port}"))
    assert "another hub keeps its data" in refusal(
        streamhub(*elsewhere, f"--port={free_port()}", f"--data-dir={before['data_dir']}")
    )
    assert (hub.status(), leftovers(tmp_path)) == (before, [])


def test_the_run_directory_is_locked_as_cleaners_of_tmp_expect(hub):
    assert subprocess.run(["flock", "--nonblock", hub.run_dir, "true"]).returncode == 1


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--source=typo.invalid:44500", "unknown host 'typo.invalid'; check its spelling"),
        ("--bind=192.0.2.1", "cannot listen on '192.0.2.1'"),
    ],
)
def test_a_host_that_is_not_there_is_refused(tmp_path, flag, words):
    assert words in refusal(streamhub("up", flag, f"--run-dir={tmp_path}", prefix=offline()))
    assert leftovers(tmp_path) == []


def test_a_malformed_sources_file_stops_the_start_and_is_left_alone(tmp_path):
    (tmp_path / "sources.json").write_text("[\n{]")
    result = streamhub("up", f"--data-dir={tmp_path}", f"--port={free_port()}")
    assert "sources.json, line 2: not valid JSON" in refusal(result)
    assert (tmp_path / "sources.json").read_text() == "[\n{]"


def test_a_start_after_a_crash_clears_what_it_left_and_down_ends_even_a_frozen_hub(start_hub, tmp_path):
    with CountingProducer() as producer:
        first = start_hub("--source", producer.addr, run_dir=tmp_path)
        wait_for_data(first)
        crash(first)
        orphans = processes_in(tmp_path)
        assert len(orphans) >= 3
        assert first.instance.segments()
        assert "has crashed" in refusal(first.cli("status"))

        second = start_hub(run_dir=tmp_path, port=first.port)
        assert (list(filter(is_alive, orphans)), second.instance.segments()) == ([], [])
        second.add_source(producer.addr)
        wait_for_data(second)
        psutil.Process(second.status()["supervisord_pid"]).suspend()
        assert second.cli("down").stdout == "Stopped.\n"
        assert "received SIGTERM" in second.instance.log_path("supervisord").read_text()
        assert (leftovers(tmp_path), second.process.wait(10)) == ([], 0)
    assert "no hub is running" in refusal(second.cli("down"))


def test_a_killed_supervisord_comes_back_with_the_rings_and_a_killed_up_takes_all_with_it(start_hub):
    with CountingProducer() as producer:
        hub = start_hub("--source", f"counter={producer.addr}")
        wait_for_data(hub)
        old = processes_in(hub.run_dir)
        ingest = psutil.Process(hub.pid("ingest"))
        psutil.Process(hub.status()["supervisord_pid"]).kill()
        wait_until(lambda: "supervisord was killed" in hub.output)
        assert is_alive(ingest)
        wait_until(lambda: not any(map(is_alive, old)), 60)
        wait_until(lambda: is_listening(hub.instance, "gateway", hub.port), 60, poll_s=0.1)
        sent_samples = producer.sent_samples
        with pipeline.connect(hub.run_dir) as client:
            wait_until(lambda: client.read("counter:Count").values[-1] > sent_samples, 60)
            assert "outage" in [gap.cause for gap in client.envelope("counter:Count").gaps]

        hub.process.kill()
        hub.abandon()
        wait_until(lambda: not leftovers(hub.run_dir))


def test_down_clears_a_crashed_hub(start_hub):
    hub = start_hub()
    crash(hub)
    assert "had crashed" in hub.cli("down").stdout
    assert leftovers(hub.run_dir) == []
    with socket.create_server(("127.0.0.1", hub.port)):
        pass
