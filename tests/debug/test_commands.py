"""The service's side of the wire, through plain sockets."""

import logging
import re
import socket

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline import Debugger, DebugService, PipelineError, Signal
from pipeline.debug.variables import Variable, parse_number
from tests.debug.rig import Rig
from tests.support.proxy import ME
from tests.support.waiting import wait_until

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
REFUSALS = {
    "JUMP Gain": "unknown command 'JUMP'",
    "FORCE Nothing 1": "unknown path 'Nothing'",
    "FORCE ain 1": "unknown path",
    "FORCE * 1": "unknown path",
    "FORCE Gain": "use FORCE path value",
    "FORCE Gain 1 PAUSE": "not a number",
    "FORCE Gain 1;PAUSE": "not a number",
    "FORCE Gain 1\rPAUSE": "not a number",
    "FORCE Gain 1,5": "not a number",
    "FORCE Gain 1e999": "out of range",
    "FORCE Single 1e39": "out of range",
    "FORCE Counter -1": "range 0 to 4294967295",
    "FORCE Counter 1.5": "whole numbers",
    "FORCE Counter nan": "cannot be nan",
    f"FORCE Big {2**64}": "out of range",
    "FORCE Level 256": "App.Narrow.Level is uint8",
    "FORCE Vector 1 2": "has 3 elements",
    "FORCE Vector 1 2 40000": "out of range",
    "UNFORCE Nothing": "unknown path",
    "TRACE Nothing 1": "unknown path",
    "TRACE Gain on": "1 or 0",
    "TRACE Gain 1 0": "decimation",
    "TRACE Gain 1 9973": "meet only every",
    "BREAK Gain ~ 1": "no condition",
    "BREAK Gain > nan": "nan",
    "BREAK Level > -1": "out of range",
    "STEP 0": "number of cycles",
    "STEP -1": "number of cycles",
    "PAUSE now": "use PAUSE",
    "LS Data": "unknown path",
    "MONITOR Gain \x1b[2J": r"unknown path '\x1b[2J'",
    "FORCE Gain " + "1" * 70_000 + " PAUSE": "over the limit",
}


def test_the_published_replies(rig):
    client = rig.raw()
    assert [child["Name"] for child in client.json("TREE")["Children"]] == ["App"]
    listing = client.json("DISCOVER")
    assert list(listing) == ["Signals"]
    assert listing["Signals"][0]["Name"] == "App.Data.Counter"
    assert listing["Signals"][0]["Aliases"] == ["App.Source.Out.Counter", "App.Plant.In.Counter"]
    assert [child["Name"] for child in client.json("LS App.Law")["Children"]] == ["In", "Out"]
    assert client.json("LS Root.App")["Children"] == client.json("LS App")["Children"]
    assert client.ask("TRACE Gain 0 0") == "OK TRACE 1\n"
    for command, reply in {
        "TRACE Counter 1": "OK TRACE 1",
        "TRACE Level 1 10\r": "OK TRACE 2",
        "TRACE Counter 0": "OK TRACE 1",
        "FORCE Level 3": "OK FORCE 2",
        "UNFORCE Wide.Level": "OK UNFORCE 1",
        "PAUSE": "OK",
        "RESUME": "OK",
    }.items():
        assert client.ask(command) == f"{reply}\n"


@pytest.mark.parametrize(
    "path", ["App.Data.Gain", "Data.Gain", "Gain", "App.Law.In.Gain", "In.Gain", "Root.App.Data.Gain"]
)
def test_a_path_is_a_name_an_alias_or_the_end_of_either(rig, path):
    assert [signal["Name"] for signal in rig.raw().json(f"MONITOR {path}")["Signals"]] == ["App.Data.Gain"]


def test_a_refusal_gives_its_cause_and_changes_nothing(rig):
    client = rig.raw()
    for command in ("FORCE Gain 3", "TRACE Counter 1 7", "BREAK Output > 99"):
        assert client.ask(command).startswith("OK")
    before = client.json("STATUS") | {"Cycle": 0}
    for command, cause in REFUSALS.items():
        assert re.fullmatch(rf"ERROR .*{re.escape(cause)}.*\n", client.ask(command)), command[:40]
        assert client.json("STATUS") | {"Cycle": 0} == before, command[:40]
    rig.run_on()
    assert (rig.plant_input, rig.wide_level.value) == (4.5, 1)


def test_a_command_that_was_cut_short_is_not_obeyed(rig):
    client = rig.raw()
    client.socket.sendall(b"FORCE Gain 1")  # Of 1e-3, say.
    client.socket.shutdown(socket.SHUT_WR)
    assert client.line() == "ERROR the command has no line end\n"
    assert rig.raw().json("STATUS")["Forces"] == []


def test_a_web_page_cannot_post_commands(rig):
    client = rig.raw()
    assert "speaks no HTTP" in client.ask("POST / HTTP/1.1\r\nHost: localhost\r\n\r\nFORCE Gain 9")
    assert rig.raw().json("STATUS")["Forces"] == []


def test_the_log_port_has_pythons_records_and_each_command(rig, caplog):
    caplog.set_level(logging.DEBUG, "plant")
    logger, commander = logging.getLogger("plant"), rig.raw()
    logger.debug("before\nLOG FatalError forged")
    reader = rig.raw(2)
    logger.info("100%")
    logger.critical("µ")
    commander.ask("FORCE Gain 3")
    lines = [reader.line().split(" ", 3) for _ in range(4)]
    assert [(level, message) for _, level, _, message in lines] == [
        ("Debug", "plant: before\\nLOG FatalError forged\n"),
        ("Information", "plant: 100%\n"),
        ("FatalError", "plant: µ\n"),
        ("Warning", f"pipeline.debug: {commander.address} (user {ME}): FORCE Gain 3\n"),
    ]


def test_it_listens_on_loopback_and_frees_its_ports():
    with Rig() as first:
        sockets = psutil.Process().net_connections()
        ports = range(first.port, first.port + 3)
        assert {each.laddr.ip for each in sockets if each.laddr.port in ports} == {"127.0.0.1"}
        with pytest.raises(PipelineError, match="the port is in use"):
            DebugService(port=first.port).start()
        first.raw().json("STATUS")
    with Rig(port=first.port) as second:
        assert second.raw().json("STATUS")["State"] == "running"


def test_a_signal_can_be_registered_while_the_loop_runs(rig):
    debugger = rig.debugger()
    version = debugger.status().tree_version
    late = rig.service.signal("App.Data.Late")
    debugger.force("Late", 5)
    wait_until(lambda: late.value == 5)
    assert debugger.status().tree_version != version


def test_a_stage_may_be_the_object_that_its_signals_lie_in():
    service = DebugService(port=0)
    gain, drive, other = (service.signal(name) for name in ("Pid.Kp", "Pid.Out.Drive", "Other.Drive"))
    with pytest.raises(PipelineError, match=r"Pid\.Out\.Drive is taken"):
        service.stage("Pid", inputs=[gain], outputs=[other])
    service.stage("Pid", inputs=[gain], outputs=[drive])
    for taken in ("Pid", "Pid.Kp"):
        with pytest.raises(PipelineError, match="is taken"):
            service.stage(taken)
    with service, Debugger(service.port) as debugger:
        assert [signal.aliases for signal in debugger.signals()] == [("Pid.In.Kp",), (), ()]
        assert debugger.tree().children[0].kind == "Stage"


@pytest.mark.parametrize(
    "name", ["", "a b", "a\nPAUSE", "a..b", "*", "App.Data", "App.Data.Gain.Part", "x" * 64]
)
def test_a_name_that_would_not_survive_the_wire_is_refused(name):
    service = DebugService(port=0)
    service.signal("App.Data.Gain")
    with pytest.raises(PipelineError):
        service.signal(name)


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(INTEGERS), st.booleans(), st.integers(-2, 2), st.sampled_from([str, hex, "{}.0".format])
)
def test_an_integer_is_exact_to_the_ends_of_its_range(dtype, at_top, offset, spell):
    limits, variable = np.iinfo(dtype), Variable(Signal("X", dtype))
    value = (limits.max if at_top else limits.min) + offset
    if limits.min <= value <= limits.max:
        assert parse_number(variable, spell(value)) == value
    else:
        with pytest.raises(PipelineError, match="out of range"):
            parse_number(variable, spell(value))


@settings(derandomize=True, deadline=None, database=None)
@given(st.floats(allow_nan=False))
def test_a_float_is_exact(value):
    assert parse_number(Variable(Signal("X", "float64")), repr(value)) == value
