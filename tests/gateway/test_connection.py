"""These also guard PacedConnection's use of what lies beneath websockets' interface."""

import asyncio
import socket

import pytest
from websockets.asyncio.server import serve
from websockets.frames import Opcode

from pipeline.gateway import connection as connection_module
from pipeline.gateway.connection import SLICE_BYTES, PacedConnection
from pipeline.gateway.outbox import Message
from tests.support.websocket import SlowClient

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


def test_a_connection_that_never_makes_a_request_is_dropped(monkeypatch):
    monkeypatch.setattr(connection_module, "REQUEST_TIMEOUT_S", 0.1)

    def client(port):
        with socket.create_connection(("127.0.0.1", port), timeout=20) as silent:
            return silent.recv(1)

    assert converse(None, client) == b""
