"""Other users of the hub's machine, and the log of who changed what."""

import os
import pwd
import re
import socket
from pathlib import Path

import pytest

import pipeline
import pipeline.gateway.commands.dispatch  # It imports every command.
from pipeline.bus.client import request
from pipeline.bus.endpoints import RECORDER_COMMANDS
from pipeline.protocol.messages import Done, SetMaxPoints
from pipeline.protocol.recorder import DeleteShot, NumberShots
from pipeline.protocol.schema import COMMANDS, Message
from tests.support.hub import RunningHub
from tests.support.netns import run_in_namespace
from tests.support.proxy import ME, NOBODY, STRANGER, Proxy, needs_root
from tests.support.websocket import WebSocketClient


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    group = str(pwd.getpwuid(NOBODY).pw_gid) if os.geteuid() == 0 else ""
    running = RunningHub(tmp_path_factory.mktemp("hub"), group=group)
    yield running
    running.stop()


def log_of(hub, role):
    return "".join(path.read_text() for path in hub.run_dir.glob(f"*{role}*.log"))


@needs_root
def test_another_user_may_watch_and_needs_the_token_or_the_group_to_change(hub):
    changes = [kind for kind, command in COMMANDS.items() if command.right == "change"]
    token = Path(hub.state().settings.token_file).read_text().strip()
    with Proxy(hub.port, uid=STRANGER) as strangers, Proxy(hub.port, uid=NOBODY) as members:
        url = f"ws://127.0.0.1:{strangers.port}"
        with WebSocketClient(url) as stranger:
            assert stranger.zoom(None)["type"] == "zoom"
            assert stranger.ask("hello", "hello")["mayChange"] is False
            for kind in changes:
                remedy = f"it needs the token, or the user {STRANGER} in the hub's Group"
                assert stranger.refusal(kind, maxPoints=5) == f"{kind} changes the hub, so {remedy}"
        assert hub.state().max_points == 20_000
        for address, points, who in (
            (f"{url}/?token={token}", 701, f"user {STRANGER}, with the token"),
            (f"ws://127.0.0.1:{members.port}", 702, f"user {pwd.getpwuid(NOBODY).pw_name}"),
            (hub.url, 703, "user root"),
        ):
            with WebSocketClient(address) as client:
                client.ask("setMaxPoints", "done", maxPoints=points, ack=True)
            assert hub.state().max_points == points
            assert f"setMaxPoints from 127.0.0.1 ({who}): {{'max_points': {points}}}" in log_of(
                hub, "gateway"
            )
    assert token not in hub.logs()


def test_unlocking_a_trigger_is_logged_as_that(hub):
    with pipeline.connect(hub.url) as client:
        client.trigger().lock()
        client.trigger().lock(False)
    actions = [line.partition("trigger: ")[2] for line in log_of(hub, "trigger").splitlines()]
    assert [each for each in actions if each.endswith("lock 'default'")] == [
        "lock 'default'",
        "unlock 'default'",
    ]
    assert f"lockTrigger from 127.0.0.1 (user {ME}): {{'name': 'default', 'locked': False}}" in hub.logs()


def test_each_process_logs_who_changed_it_over_the_bus_and_no_question_or_refusal(hub):
    logged = {role: len(log_of(hub, role)) for role in ("control", "trigger", "recorder")}
    with pipeline.connect(hub.run_dir) as client:
        request(hub.instance, SetMaxPoints(max_points=20_000), Done)
        client.trigger().disarm()
        request(hub.instance, NumberShots(next_number=7), Message, endpoint=RECORDER_COMMANDS)
        with pytest.raises(pipeline.PipelineError):
            request(hub.instance, DeleteShot(name="absent"), Message, endpoint=RECORDER_COMMANDS)
        client.recorder().status()
        client.trigger().status()
    changes = {
        role: re.findall(rf"(\w+) from user {ME}, pid {os.getpid()}: (.*)", log_of(hub, role)[start:])
        for role, start in logged.items()
    }
    assert changes == {
        "control": [("SetMaxPoints", "{'max_points': 20000}")],
        "trigger": [("TriggerCommand", "{'action': 'disarm'}")],
        "recorder": [("NumberShots", "{'next_number': 7}")],
    }


def serve_every_address(run_dir):
    hub = RunningHub(run_dir, "--bind", "::")
    try:
        for host in ("127.0.0.1", "[::1]", "[::ffff:127.0.0.1]"):
            with WebSocketClient(f"ws://{host}:{hub.port}") as client:
                assert client.ask("hello", "hello")["mayChange"], host
    finally:
        hub.stop()


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="needs IPv6")
def test_the_hubs_own_user_is_known_by_ipv4_ipv6_and_a_mapped_address(tmp_path):
    run_in_namespace(serve_every_address, tmp_path, timeout_s=100)
