"""The server that control, the trigger process and the recorder share, against the real client."""

import logging
import os
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing

import pytest

from pipeline.bus.client import request
from pipeline.bus.server import Server
from pipeline.errors import FieldError, PipelineError
from pipeline.protocol.messages import Done, GetState, SetMonotonic
from pipeline.protocol.schema import Message
from pipeline.runtime.instance import Instance


@pytest.fixture
def instance(tmp_path):
    return Instance(tmp_path)


@pytest.fixture
def server(instance):
    with closing(Server(instance, "control", group="")) as server:
        yield server


def ask(instance, server, handlers, command):
    with ThreadPoolExecutor() as threads:
        reply = threads.submit(request, instance, command, Done)
        while not reply.done():
            server.answer(handlers, 0.01)
        return reply.result()


def test_a_handler_is_found_by_the_commands_class_or_else_by_a_base(instance, server):
    def refuse(_command):
        raise FieldError("enabled", "not today")

    handlers = {GetState: lambda _: Done(), Message: refuse}
    assert ask(instance, server, handlers, GetState()) == Done()
    with pytest.raises(FieldError, match="not today"):
        ask(instance, server, handlers, SetMonotonic(enabled=True))
    with pytest.raises(PipelineError, match="GetState is not a command for the control process"):
        ask(instance, server, {}, GetState())


def test_a_reply_that_is_still_being_made_holds_up_no_other(instance, server):
    slow, asked = Future(), []
    handlers = {SetMonotonic: lambda command: asked.append(command) or slow, GetState: lambda _: Done()}
    with ThreadPoolExecutor() as threads:
        reply = threads.submit(request, instance, SetMonotonic(enabled=True), Done)
        while not asked:
            server.answer(handlers, 0.01)
        assert ask(instance, server, handlers, GetState()) == Done()
        assert not reply.done()
        slow.set_result(Done())
        server.answer(handlers, 0)
        assert reply.result() == Done()


def test_a_change_is_logged_with_its_sender_and_a_question_is_not(instance, server, caplog):
    caplog.set_level(logging.INFO)
    ask(instance, server, {Message: lambda _: Done()}, GetState())
    assert not caplog.messages
    ask(instance, server, {Message: lambda _: Done()}, SetMonotonic(enabled=True))
    assert caplog.messages[0].startswith("SetMonotonic from user ")
    assert caplog.messages[0].endswith(f"pid {os.getpid()}: {{'enabled': True}}")


def test_a_second_process_of_a_role_is_refused_and_takes_nothing_over(instance, server):
    with pytest.raises(PipelineError, match="already has a control process"):
        Server(instance, "control", group="")
    assert ask(instance, server, {GetState: lambda _: Done()}, GetState()) == Done()
