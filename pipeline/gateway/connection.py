"""A client's socket, which is written at the client's pace.

websockets copies a message whole, several times, on the event loop, or else sends it as continuation
frames, which hand-written StreamHub clients may not read. So a large message is one frame that is
written here, a slice at a time. This is the only module that goes beneath the library's interface.
"""

from __future__ import annotations

import asyncio
import socket
import struct
from collections.abc import Callable, Iterable
from contextlib import suppress

from websockets import http11
from websockets.asyncio.server import Server, ServerConnection
from websockets.exceptions import SecurityError
from websockets.frames import DATA_OPCODES, Frame, Opcode
from websockets.http11 import Response
from websockets.protocol import Event, State

from pipeline.debug.protocol import HEARTBEAT_S, SILENCE_S
from pipeline.gateway.outbox import Message

SLICE_BYTES = 256 * 1024
"""The most that one turn of the event loop copies for one client."""
_TCP_NOTSENT_LOWAT = 25
"""conda's Python lacks the name."""
UNSENT_BYTES = 128 * 1024
"""Linux would queue megabytes for a slow client, where they can no longer be skipped."""
REQUEST_TIMEOUT_S = 10.0
MAX_REQUEST_BYTES = 256 * 1024
"""Browsers send every cookie of the host, whichever port set it, in one line. Chromium sends no more."""
STALL_TIMEOUT_S = 90.0
"""A client that pauses for a minute, in a debugger or a closed laptop, may still come back."""
GOODBYE_S = 1.0
"""How long clients have to acknowledge a stop. supervisord allows 3 s in all."""
COMMANDS_BEFORE_HEARTBEAT = 256
"""How many may wait behind a slow one before reading stops, and with it the answers to heartbeats."""

# The library's only other way to set this is an environment variable, which it reads as it is imported.
http11.MAX_LINE_LENGTH = MAX_REQUEST_BYTES

_LONG_FRAME_HEADER = struct.Struct("!BBQ")
_FINAL_FRAME, _LENGTH_FOLLOWS_IN_64_BITS = 0x80, 127


def as_frames(messages: Iterable[Message]) -> bytes:
    """For `write_at_once`. A server's frames are not masked, so all its clients get the same bytes."""
    frames = (Frame(_opcode(message), b"".join(message.pieces)) for message in messages)
    return b"".join(frame.serialize(mask=False) for frame in frames)


def _opcode(message: Message) -> Opcode:
    return Opcode.TEXT if message.is_text else Opcode.BINARY


class PacedConnection(ServerConnection):
    """A server's connection that can send a message of any size without holding up the event loop.

    Its senders raise TimeoutError, having dropped the connection, if the client stops reading.
    """

    stall_timeout_s = STALL_TIMEOUT_S
    _inside_frame = False
    _request_bytes = 0
    _unanswered_beats = 0
    _pongs_count = True
    """Whether a pong counts as an answer to a heartbeat."""
    _owes_answer = False
    _frame_delays_beat = False
    """Whether the oldest unanswered heartbeat is still waiting behind a long frame."""

    @property
    def peer(self) -> str:
        return str((self.remote_address or ["unknown"])[0])

    @property
    def made_bad_request(self) -> bool:
        """Leaving before a request is whole does not count: a monitor's probe does that."""
        fault = self.protocol.handshake_exc
        return fault is not None and not isinstance(fault.__cause__, EOFError)

    @property
    def is_silent(self) -> bool:
        return self._unanswered_beats * HEARTBEAT_S > SILENCE_S

    @property
    def was_closed_by_client(self) -> bool:
        """Whether the client began the closing handshake, and so was not cut off."""
        return bool(self.protocol.close_rcvd_then_sent)

    @property
    def _is_open(self) -> bool:
        return self.state is State.OPEN and not self.transport.is_closing()

    def drop(self) -> None:
        """End the connection at once, with no handshake."""
        self.transport.abort()

    def call_when_lost(self, callback: Callable[[], None]) -> None:
        self.connection_lost_waiter.add_done_callback(lambda _: callback())

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        with suppress(OSError):  # The client has already gone.
            own_socket = transport.get_extra_info("socket")
            own_socket.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, UNSENT_BYTES)
        # The library's own time-out would also cut short a long HTTP reply.
        timer = self.loop.call_later(REQUEST_TIMEOUT_S, self.transport.abort)
        for waiter in (self.request_rcvd, self.connection_lost_waiter):
            waiter.add_done_callback(lambda _: timer.cancel())

    def data_received(self, data: bytes) -> None:
        """The library limits each line, which would let one request take a hundred times as much."""
        super().data_received(data)
        if self.request is None and self.protocol.handshake_exc is None:
            self._request_bytes += len(data)
            if self._request_bytes > 2 * MAX_REQUEST_BYTES:
                self.protocol.handshake_exc = SecurityError("the request's headers are too long")
                self.transport.abort()

    def send_data(self) -> None:
        if not self._inside_frame:  # A pong or a close must wait for the frame's end.
            super().send_data()

    def process_event(self, event: Event) -> None:
        super().process_event(event)
        if isinstance(event, Frame) and (self._pongs_count or event.opcode in DATA_OPCODES):
            self._unanswered_beats, self._owes_answer = 0, False

    async def wait_until_silent(self, heartbeat: Message | None) -> None:
        """Send a heartbeat each second, until the client has sent nothing for SILENCE_S or has gone.

        By default it is a WebSocket ping. Some proxies answer those themselves, so a client may ask for
        a message instead, and then only its own messages count. Beats are counted, and not seconds, so
        that a gateway which was held up does not blame its client.
        """
        self._pongs_count = heartbeat is None
        self.recv_messages.high = self.recv_messages.low = COMMANDS_BEFORE_HEARTBEAT
        self.recv_messages.maybe_resume()
        while True:
            if self._is_open:
                self._send_heartbeat(heartbeat)
            await asyncio.sleep(HEARTBEAT_S)
            self._unanswered_beats += 1
            if self.is_silent:
                return

    def _send_heartbeat(self, heartbeat: Message | None) -> None:
        """It bypasses the outbox, but has to wait for the end of a long frame."""
        if not self._owes_answer:
            self._owes_answer, self._frame_delays_beat = True, self._inside_frame
        if heartbeat:
            self.protocol.send_text(b"".join(heartbeat.pieces))
        else:
            self.protocol.send_ping(b"")
        self.send_data()

    def write_at_once(self, frames: bytes) -> bool:
        """Between messages. Returns False, having written nothing, if the client is behind or going."""
        if not self._is_open or self.transport.get_write_buffer_size():
            return False
        self.transport.write(frames)
        return True

    async def send_message(self, message: Message) -> None:
        """Only one task may call this."""
        try:
            if message.size_bytes <= SLICE_BYTES:
                async with asyncio.timeout(self.stall_timeout_s):
                    await self.send(b"".join(message.pieces), text=message.is_text)
            else:
                await self._send_long_frame(message)
        except TimeoutError:
            self.transport.abort()
            raise

    async def send_http(self, head: Response, body: Iterable[bytes]) -> None:
        """Answer a plain HTTP request, and close."""
        try:
            with suppress(ConnectionError):
                await self._write([head.serialize(), *body])
            self.transport.close()
            async with asyncio.timeout(self.stall_timeout_s):
                await self.wait_closed()
        finally:
            if not self.connection_lost_waiter.done():
                self.transport.abort()

    async def _send_long_frame(self, message: Message) -> None:
        if self.state is not State.OPEN:
            raise ConnectionResetError
        header = _LONG_FRAME_HEADER.pack(
            _FINAL_FRAME | _opcode(message), _LENGTH_FOLLOWS_IN_64_BITS, message.size_bytes
        )
        self._inside_frame = True
        try:
            await self._write([header, *message.pieces])
        except BaseException:
            self.transport.abort()  # Nothing can follow half a frame.
            raise
        self._inside_frame = self._frame_delays_beat = False
        self.send_data()

    async def _write(self, pieces: Iterable[bytes]) -> None:
        for piece in pieces:
            for start in range(0, len(piece), SLICE_BYTES):
                if self.transport.is_closing():
                    raise ConnectionResetError
                self.transport.write(memoryview(piece)[start : start + SLICE_BYTES])
                async with asyncio.timeout(self.stall_timeout_s):
                    await self.drain()
                if self._frame_delays_beat:  # The client takes the frame, and has not been asked yet.
                    self._unanswered_beats = 0
                await asyncio.sleep(0)  # Draining does not yield to other clients if this one keeps up.


async def close_server(server: Server) -> None:
    """Say goodbye to every client, and drop those that do not answer. The library would wait for them."""
    server.close(reason="the gateway is stopping")
    with suppress(TimeoutError):
        async with asyncio.timeout(GOODBYE_S):
            await server.wait_closed()
    for connection in list(server.all_connections):
        connection.transport.abort()
    unfinished = list(server.handler_tasks)
    if unfinished:
        for task in unfinished:
            task.cancel()
        await asyncio.wait(unfinished)
