"""`Debugger`, against our service and against one that has only what is published."""

import logging
from contextlib import suppress
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline import Debugger, PipelineError
from pipeline.debug.results import LogRecord, log_record
from pipeline.debug.session import Link
from pipeline.errors import DebugUnavailableError
from tests.debug.rig import PublishedService, Rig


def test_the_tree_leads_aliases_to_their_signals(rig):
    (app,) = rig.debugger().tree().children
    law = next(node for node in app.children if node.name == "Law")
    assert law.kind == "Stage"
    assert [(node.path, node.signal) for node in law.children[1].children] == [
        ("App.Law.Out.Output", "App.Data.Output")
    ]


def test_it_connects_again_after_a_restart_and_so_does_the_log():
    logger = logging.getLogger("plant")
    with Rig() as first, Debugger(first.port, timeout_s=20) as debugger:
        logger.warning("one")
        records = debugger.logs(20)
        assert next(records).message == "plant: one"
        assert debugger.status().state == "running"
        first.close()
        with Rig(port=first.port):
            logger.error("two")
            assert debugger.force("Gain", 1) == 1
            assert next(records).level == "FatalError"
        records.close()
        with pytest.raises(DebugUnavailableError, match="no debug service answers"):
            debugger.status()


def test_a_silent_service_times_out_and_no_command_is_sent_twice():
    with PublishedService(FORCE=b"") as service, Debugger(service.port, timeout_s=1) as debugger:
        with pytest.raises(DebugUnavailableError, match="took over 1 s to answer FORCE"):
            debugger.force("Counter", 1)
        assert debugger.trace("Counter") == 1
        assert service.heard == ["TREE\n", "FORCE Counter 1\n", "TREE\n", "TRACE Counter 1\n"]


def test_a_service_with_only_the_published_commands_gets_only_those():
    with PublishedService() as service:
        with Debugger(service.port, timeout_s=20) as debugger:
            assert debugger.tree().children[0].children[0].signal == "DDB.Counter"
            debugger.trace("Counter", 10)
            debugger.force("Counter", 7)
            (signal,) = debugger.signals("Counter")
            assert (signal.dtype, signal.value, signal.forced, signal.decimation) == (
                "uint32",
                None,
                True,
                10,
            )
            status = debugger.pause()
            assert (status.paused, status.is_reported, status.forces[0].value) == (True, False, 7)
        said = ["TREE", "TREE", "TRACE Counter 1 10", "FORCE Counter 7", "DISCOVER", "PAUSE", "RESUME"]
        assert service.heard == [f"{line}\n" for line in said]


def test_a_star_is_spelt_out_for_a_service_that_need_not_know_it():
    listed = b'{"Signals": [{"name": "A.X"}, {"name": "A.Y"}]}\nOK DISCOVER\n'
    with PublishedService(DISCOVER=listed) as service, Debugger(service.port, timeout_s=20) as debugger:
        assert debugger.trace("*") == debugger.untrace() == 2
        with pytest.raises(PipelineError, match="needs a signal's name"):
            debugger.force("*", 1)
        debugger.force("Y", 1)
        service.replies["UNFORCE"] = b"ERROR no\n"
        with pytest.raises(PipelineError, match="no"):
            debugger.unforce()
        assert len(debugger.status().forces) == 1
        service.replies["UNFORCE"] = b"OK\n"
        assert (debugger.unforce(), debugger.unbreak(), debugger.status().forces) == (1, 0, ())
    assert {"TRACE A.X 1\n", "TRACE A.Y 0\n", "UNFORCE A.X\n", "UNFORCE Y\n"} <= set(service.heard)
    assert "*" not in "".join(service.heard)


@pytest.mark.parametrize("looks_again", [False, True])
def test_a_command_left_unanswered_does_not_leave_such_a_service_paused(looks_again):
    with PublishedService(STEP=b"") as service:
        with Debugger(service.port, timeout_s=1) as debugger:
            debugger.pause()
            with pytest.raises(DebugUnavailableError):
                debugger.step()
            assert not looks_again or debugger.status().paused
        assert service.heard[-1] == "RESUME\n"


def test_ctrl_c_while_a_reply_is_awaited_keeps_the_pause(rig):
    debugger = rig.debugger()
    cycle = debugger.pause().cycle
    with patch.object(Link, "read_line", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        debugger.signals("Gain")
    status = debugger.status()
    assert (status.paused, status.cycle, status.holders) == (True, cycle, (status.you,))


def test_no_match_is_an_error():
    with PublishedService(FORCE=b"OK FORCE 0\n") as service, Debugger(service.port) as debugger:
        with pytest.raises(PipelineError, match="unknown path 'Typo'"):
            debugger.force("Typo", 1)
        assert debugger.status().forces == ()


def test_no_name_or_value_carries_a_second_command():
    texts = st.lists(st.sampled_from(["a", "1", "PAUSE", *" \n\r\t\0\x0b\x1c\x85\u2028\ud800;"])).map("".join)
    with PublishedService() as service, Debugger(service.port, timeout_s=20) as debugger:
        debugger.tree()

        @settings(derandomize=True, deadline=None, database=None, max_examples=200)
        @given(texts | st.just("a"), texts | st.just("1"))
        def check(path, value):
            for verb, send in {
                "FORCE": lambda: debugger.force(path, value),
                "FORCE ": lambda: debugger.force(path, [1, value]),
                "TRACE": lambda: debugger.trace(path, value),
                "UNFORCE": lambda: debugger.unforce(path),
                "BREAK": lambda: debugger.break_when(path, ">", value),
            }.items():
                service.heard.clear()
                with pytest.raises(PipelineError) if verb == "BREAK" else suppress(PipelineError):
                    send()
                debugger.resume()
                *sent, _ = service.heard
                assert [line.split()[:2] for line in sent] in ([], [[verb.strip(), path]])
                assert all(line[:-1].isprintable() for line in sent)

        check()


@pytest.mark.parametrize(
    ("line", "record"),
    [
        ("LOG Warning 1970-01-01T00:00:02+00:00 hot", LogRecord("Warning", "hot", 2.0)),
        ("LOG Information Started the state", LogRecord("Information", "Started the state")),
        ("[FatalError] no memory", LogRecord("FatalError", "no memory")),
        ("something else", LogRecord("", "something else")),
    ],
)
def test_log_lines_are_read_tolerantly(line, record):
    assert log_record(line) == record


@pytest.mark.parametrize("address", ["127.0.0.1:0", "127.0.0.1:70000", "a b:1", "tcp://127.0.0.1:1"])
def test_a_bad_address_is_refused(address):
    with pytest.raises(PipelineError, match="not a debug service's address"):
        Debugger(address)
