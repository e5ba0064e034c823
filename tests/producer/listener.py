"""A UDPS client in plain `struct`, sharing no code with the producer."""

import socket
import struct
import time
from collections import namedtuple

DATA, CONFIG, ACK, CONNECT, DISCONNECT = range(5)
HEADER = struct.Struct("<4sBIHHI")
DESCRIPTOR = struct.Struct("<64sBBBIIddBdI32s")
FORMATS = dict(zip([0, 1, 2, 3, 4, 5, 6, 7, 9, 10], "BbHhIiQqfd", strict=True))
QUANTISED_FORMATS = dict(enumerate("BbHh", 1))

Packet = namedtuple("Packet", "kind counter index count payload")
Field = namedtuple("Field", "name type quant dimensions rows columns low high mode rate time unit")
Config = namedtuple("Config", "fields mode frequency")
Update = namedtuple("Update", "counter hrt values")


def wait_until(condition, timeout_s=5.0):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.002)


class Listener:
    def __init__(self):
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        self.socket.settimeout(5)
        self.config = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def connect(self, port, host="127.0.0.1"):
        self.socket.connect((host, port))
        self.say(CONNECT)
        self.read_config()
        return self

    def join(self, group, port, interface="127.0.0.1"):
        self.socket.bind((group, port))
        request = socket.inet_aton(group) + socket.inet_aton(interface)
        self.socket.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, request)
        return self

    def say(self, kind):
        self.socket.send(HEADER.pack(b"UDPS", kind, 0, 0, 1, 0))

    def is_silent(self):
        """On loopback, a datagram has arrived by the time its sender returns."""
        self.socket.settimeout(0.02)
        try:
            self.socket.recv(1, socket.MSG_PEEK)
        except TimeoutError:
            return True
        finally:
            self.socket.settimeout(5)
        return False

    def read_packet(self):
        datagram = self.socket.recv(65536)
        magic, *fields, size = HEADER.unpack_from(datagram)
        assert (magic, size) == (b"UDPS", len(datagram) - HEADER.size)
        return Packet(*fields, datagram[HEADER.size :])

    def read_whole(self, kind):
        first = self.read_packet()
        packets = [first] + [self.read_packet() for _ in range(first.count - 1)]
        assert [p[:4] for p in packets] == [(kind, first.counter, i, first.count) for i in range(first.count)]
        return first.counter, b"".join(p.payload for p in packets)

    def read_config(self):
        _, payload = self.read_whole(CONFIG)
        fields = [
            Field(name.rstrip(b"\0").decode(), *numbers, unit.rstrip(b"\0").decode())
            for name, *numbers, unit in DESCRIPTOR.iter_unpack(payload[4:-9])
        ]
        assert struct.unpack_from("<I", payload) == (len(fields),)
        self.config = Config(fields, *struct.unpack("<BQ", payload[-9:]))
        return self.config

    def read_update(self):
        counter, payload = self.read_whole(DATA)
        (hrt,), cycles, at = struct.unpack_from("<Q", payload), 1, 8
        if self.config.mode == 1:
            (cycles,), at = struct.unpack_from("<I", payload, 8), 12
        values = {}
        for field in self.config.fields:
            code = QUANTISED_FORMATS[field.quant] if field.quant else FORMATS[field.type]
            layout = f"<{cycles * field.rows * field.columns}{code}"
            values[field.name] = list(struct.unpack_from(layout, payload, at))
            at += struct.calcsize(layout)
        assert at == len(payload)
        return Update(counter, hrt, values)
