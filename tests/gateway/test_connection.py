"""A client's connection. These also guard its use of what lies beneath websockets' interface."""

import ast
import asyncio
import socket
import time
from pathlib import Path

import pytest
from websockets.asyncio.server import serve
from websockets.frames import Opcode

from pipeline.gateway import connection as connection_module
from pipeline.gateway import events
from pipeline.gateway.connection import SLICE_BYTES, PacedConnection
from pipeline.gateway.outbox import Message
from pipeline.protocol.debugger import Heartbeat
from tests.support.waiting import wait_until
from tests.support.websocket import SlowClient, WebSocketClient

LARGE = Message([bytes([index]) * 1_000_003 for index in range(8)], is_text=False)


def converse(handler, client):
    async def scenario():
        options = {"create_connection": PacedConnection, "compression": None, "open_timeout": None}
        async with serve(handler, "127.0.0.1", 0, **options) as server:
            return await asyncio.to_thread(client, server.sockets[0].getsockname()[1])

    return asyncio.run(scenario())


def test_a_large_message_is_one_frame_that_a_pong_does_not_split():
    buffered_bytes = []

    async def handler(connection):
        sending = asyncio.create_task(connection.send_message(LARGE))
        while not sending.done():
            buffered_bytes.append(connection.transport.get_write_buffer_size())
            await asyncio.sleep(0.001)
        await connection.wait_closed()

    def client(port):
        with SlowClient(port) as slow:
            slow.read_bytes(1_000_000)
            slow.send_ping_frame()
            return slow.read_frame(), slow.read_frame()

    large, pong = converse(handler, client)
    assert (large.opcode, large.fin, pong.opcode) == (Opcode.BINARY, True, Opcode.PONG)
    assert large.data == b"".join(LARGE.pieces)
    assert 0 < max(buffered_bytes) <= 2 * SLICE_BYTES


@pytest.mark.parametrize("message", [LARGE, Message([bytes(1000)], is_text=False)], ids=["large", "small"])
def test_a_client_that_reads_nothing_is_dropped(message):
    async def scenario():
        ended = asyncio.get_running_loop().create_future()

        async def handler(connection):
            connection.stall_timeout_s = 0.2
            try:
                while True:
                    await connection.send_message(message)
            except Exception as error:
                await connection.wait_closed()
                ended.set_result(error)

        async with serve(handler, "127.0.0.1", 0, create_connection=PacedConnection) as server:
            with await asyncio.to_thread(SlowClient, server.sockets[0].getsockname()[1]):
                return await asyncio.wait_for(ended, 20)

    assert isinstance(asyncio.run(scenario()), TimeoutError)


@pytest.fixture
def quick_heartbeat(monkeypatch):
    monkeypatch.setattr(connection_module, "HEARTBEAT_S", 0.02)
    monkeypatch.setattr(connection_module, "SILENCE_S", 1.0)


@pytest.mark.usefixtures("quick_heartbeat")
def test_a_client_is_not_silent_while_it_takes_the_frame_that_delays_its_ping():
    watching, was_silent = [], []

    async def handler(connection):
        sending = asyncio.create_task(connection.send_message(LARGE))
        watching.append(asyncio.create_task(connection.wait_until_silent(None)))
        await sending
        was_silent.append(watching[0].done())
        await watching[0]

    def client(port):
        with SlowClient(port) as slow:
            for _ in range(30):
                slow.read_bytes(250_000)
                time.sleep(0.05)  # A slow link, on which the frame takes longer than SILENCE_S.
            opcodes = slow.read_frame().opcode, slow.read_frame().opcode
            wait_until(watching[0].done)
            return opcodes

    assert converse(handler, client) == (Opcode.BINARY, Opcode.PING)
    assert was_silent == [False]


@pytest.mark.usefixtures("quick_heartbeat")
def test_pongs_are_heard_behind_commands_that_wait_but_do_not_answer_a_heartbeat_message():
    watching = {}

    async def handler(connection):
        await connection.send('{"type": "sources"}')
        heartbeat = {"/pings": None, "/events": events.event(Heartbeat())}[connection.request.path]
        watching[connection.request.path] = asyncio.create_task(connection.wait_until_silent(heartbeat))
        await connection.wait_closed()

    def client(port):
        with WebSocketClient(f"ws://127.0.0.1:{port}/pings") as busy:
            for _ in range(50):
                busy.send("zoom")
            with WebSocketClient(f"ws://127.0.0.1:{port}/events") as relayed:
                relayed.wait("heartbeat")
                while not watching["/events"].done():
                    relayed.socket.pong()
                    time.sleep(0.02)
            return watching["/pings"].done()

    assert converse(handler, client) is False


def test_a_connection_that_never_makes_a_request_is_dropped(monkeypatch):
    monkeypatch.setattr(connection_module, "REQUEST_TIMEOUT_S", 0.1)

    def client(port):
        with socket.create_connection(("127.0.0.1", port), timeout=20) as silent:
            return silent.recv(1)

    assert converse(None, client) == b""


def test_no_other_module_goes_beneath_the_interface_of_websockets():
    private = {"transport", "protocol", "recv_messages", "request_rcvd", "connection_lost_waiter"}
    private |= {"all_connections", "handler_tasks", "send_data", "MAX_LINE_LENGTH"}
    folder = Path(connection_module.__file__).parent
    users = {
        path.relative_to(folder).as_posix()
        for path in folder.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and node.attr in private
    }
    assert users == {"connection.py"}
