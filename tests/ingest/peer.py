"""A producer that sends exactly what it is told, and a Receiver for it to send to."""

import socket
import struct
import threading
import time
import uuid
from contextlib import closing, contextmanager, suppress

from pipeline.ingest.receiver import Receiver
from pipeline.protocol.settings import HubSettings
from pipeline.protocol.source_settings import SourceSettings
from pipeline.runtime.instance import SHARED_MEMORY_DIR
from pipeline.store.query.signal_reader import SignalReader
from pipeline.store.reader import StoreReader
from pipeline.store.retention import Retention
from pipeline.store.writer import StoreWriter
from pipeline.wire.udps import HEADER, PacketType
from tests.ingest.rig import ALL_TIME, BUDGET_BYTES
from tests.support.waiting import wait_until

UDP_SEGMENT = 103


def send_at_once(udp, datagrams, to):
    """In one call, which Linux cuts up only for a receiver that asks for no coalescing."""
    udp.sendmsg(datagrams, [(socket.SOL_UDP, UDP_SEGMENT, struct.pack("H", len(datagrams[0])))], 0, to)


class Peer:
    """Answers each CONNECT with the CONFIG of its `form`, if it has one."""

    def __init__(self, form, port=0, host="127.0.0.1"):
        self.form, self.client, self.heard = form, None, []
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind((host, port))
        self.socket.settimeout(0.05)
        self.port = self.socket.getsockname()[1]
        self.addr = f"{host}:{self.port}"
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._thread.join()
        self.socket.close()

    def await_client(self):
        wait_until(lambda: self.client, 60)

    def send(self, datagrams, to=None):
        for datagram in datagrams:
            self.socket.sendto(datagram, to or self.client)

    def _serve(self):
        while not self._closing.is_set():
            with suppress(TimeoutError):
                datagram, sender = self.socket.recvfrom(2048)
                self.heard.append(HEADER.unpack(datagram)[1])
                if self.heard[-1] == PacketType.CONNECT and self.form:
                    self.send(self.form.announcement(), sender)
                    self.client = sender


class Listener:
    """A Receiver that runs only while the test waits on it."""

    def __init__(self, receiver, store):
        self.receiver, self.store = receiver, store

    def until(self, condition):
        """Run until the condition holds of a report, and return that."""

        def round_meets_condition():
            self.receiver.run_round()
            return condition(report := self.receiver.report(0)) and report

        return wait_until(round_meets_condition, poll_s=0)

    def pump_until(self, condition):
        """With no turn for the connection."""
        stream = self.receiver.stream
        wait_until(lambda: stream.run(stream.now_ns + 10_000_000) or condition(), poll_s=0)

    def until_state(self, state):
        return self.until(lambda report: report.state == state)

    def until_note(self, words):
        report = self.until(lambda report: any(words in note for note in report.notes))
        return next(note for note in report.notes if words in note)

    def until_values(self, count, name="v"):
        self.until(lambda _: len(self.read(name)) >= count)
        return self.read(name).values.tolist()

    def read(self, name="v"):
        return SignalReader(self.store, name).read(*ALL_TIME)


@contextmanager
def listening(addr, limits=None, **settings):
    name = f"streamhub-test-{uuid.uuid4().hex}"
    source = SourceSettings(label="", addr=addr, **settings)
    wall_offset_ns = time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    try:
        with (
            closing(StoreWriter(name, BUDGET_BYTES, Retention(BUDGET_BYTES))) as writer,
            closing(Receiver(writer, source, limits or HubSettings(), wall_offset_ns)) as receiver,
        ):
            yield Listener(receiver, StoreReader(name))
    finally:
        (SHARED_MEMORY_DIR / name).unlink()
