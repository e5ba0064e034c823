"""Who may change the loop, and which ports a client takes."""

import gc
import pwd
import socket
import subprocess
import warnings
from contextlib import closing
from pathlib import Path

import pytest

from pipeline import Debugger, DebugService, PipelineError
from pipeline.debug.server import MAX_WATCHERS
from pipeline.errors import DebugUnavailableError
from tests.debug.rig import RawClient, Rig
from tests.support.netns import run_in_namespace
from tests.support.proxy import NOBODY, STRANGER, Proxy, needs_root
from tests.support.waiting import wait_until

CHANGES = [
    "TRACE Gain 1",
    "FORCE Gain 9",
    "UNFORCE *",
    "BREAK Gain > 0",
    "BREAK * OFF",
    "PAUSE",
    "STEP",
    "resume",
]


@needs_root
def test_another_user_may_only_look_and_a_member_of_the_group_is_logged_by_name(caplog):
    nobody = pwd.getpwuid(NOBODY)
    with (
        Rig(group=str(nobody.pw_gid)) as rig,
        Proxy(rig.port, uid=STRANGER) as strangers,
        Proxy(rig.port, uid=NOBODY) as members,
        closing(RawClient(strangers.port)) as stranger,
        Debugger(members.port, timeout_s=20) as member,
    ):
        member.force("Gain", 4)
        member.trace("Output")
        member.break_when("Gain", ">", 99)
        member.pause()
        before = stranger.json("STATUS")
        for command in CHANGES:
            assert stranger.ask(command) == (
                f"ERROR {command.split()[0].upper()} changes the loop, and the user {STRANGER} may only look;"
                " give the DebugService a group that has that user\n"
            )
        assert stranger.json("STATUS") == before
        assert stranger.json("MONITOR Gain")["Signals"][0]["Value"] == 4
        for command in ("FORCE Gain 4", "TRACE Output 1", "BREAK Gain > 99", "PAUSE"):
            assert f"{member.status().you} (user {nobody.pw_name}): {command}" in caplog.messages
    assert sum(f"(user {STRANGER}): refused" in message for message in caplog.messages) == 1


@needs_root
def test_with_no_group_another_user_may_only_look(rig):
    with Proxy(rig.port, uid=NOBODY) as proxy, Debugger(proxy.port, timeout_s=20) as debugger:
        with pytest.raises(PipelineError, match="may only look"):
            debugger.force("Gain", 4)
        assert debugger.status().forces == ()


@needs_root
def test_users_who_may_only_look_cannot_take_every_connection(rig):
    with Proxy(rig.port, uid=STRANGER) as proxy:
        for _ in range(MAX_WATCHERS):
            rig.enter_context(closing(RawClient(proxy.port))).json("STATUS")
        assert rig.enter_context(closing(RawClient(proxy.port))).line().startswith("ERROR too many clients")
        assert rig.debugger().force("Gain", 4) == 1


def test_a_group_that_does_not_exist_is_refused():
    with pytest.raises(PipelineError, match="is not a group on this machine"):
        DebugService(group="no such group")


def call_from_another_address():
    address = "192.0.2.1"  # It exists only inside the test's own network namespace.
    subprocess.run(["ip", "address", "add", f"{address}/32", "dev", "lo"], check=True)
    with Rig() as rig, Proxy(rig.port, source=address) as proxy, closing(RawClient(proxy.port)) as client:
        client.ask("FORCE Gain 4")
        return rig.raw(2).line()


def test_a_caller_of_the_loopback_port_is_looked_up_whatever_its_own_address():
    logged = run_in_namespace(call_from_another_address)
    assert "192.0.2.1:" in logged
    assert logged.endswith(" (user root): FORCE Gain 4\n")


def call_a_service_that_is_away():
    """Linux has only the service's own port to give, and would connect the client to itself."""
    Path("/proc/sys/net/ipv4/ip_local_port_range").write_text("40000 40000")
    with Debugger(40000, timeout_s=20) as debugger:
        with pytest.raises(DebugUnavailableError, match="Connection refused"):
            debugger.status()
        with Rig(port=40000):
            return debugger.status().you


def test_a_client_leaves_the_ports_of_services_and_producers_free():
    assert int(run_in_namespace(call_a_service_that_is_away).partition(":")[2]) >= 61000


def test_a_client_that_only_shuts_its_sending_side_is_obeyed(rig):
    client = rig.raw()
    client.socket.sendall(b"FORCE Gain 4\n")
    client.socket.shutdown(socket.SHUT_WR)
    assert client.line() == "OK FORCE 1\n"


def test_the_heartbeat_does_not_keep_a_forgotten_debuggers_pause(rig):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ResourceWarning)
        assert Debugger(rig.port, timeout_s=20).pause().paused
        gc.collect()
        wait_until(lambda: rig.raw_once("STATUS")["State"] == "running")
