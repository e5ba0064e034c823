"""A TCP proxy on loopback, in a process of its own. It can be another user's, and it can stop forwarding."""

import os
import pwd
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import pytest

ME = pwd.getpwuid(os.geteuid()).pw_name
NOBODY, STRANGER = 65534, 54321
"""The first has a name and a group, and the second neither."""
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to start a process as another user")

# It drops root itself, since the other user may be unable to read this interpreter's files.
_PROGRAM = """
import encodings.idna, os, socket, sys, threading, time

host, port, source, listen_port, uid, bytes_per_s = sys.argv[1:]
if uid:
    os.setgroups([])
    os.setgid(int(uid))
    os.setuid(int(uid))

def forward(reader, writer):
    try:
        while data := reader.recv(4096 if bytes_per_s else 65536):
            writer.sendall(data)
            if bytes_per_s:
                time.sleep(len(data) / int(bytes_per_s))
        writer.shutdown(socket.SHUT_WR)
    except OSError:
        pass

listener = socket.create_server(("127.0.0.1", int(listen_port)))
print(listener.getsockname()[1], flush=True)
while True:
    near, _ = listener.accept()
    far = socket.create_connection((host, int(port)), source_address=(source, 0) if source else None)
    for ends in (near, far), (far, near):
        ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=forward, args=ends).start()
"""


class Proxy:
    """What connects to `port` on 127.0.0.1 reaches the target from a socket of the user `uid`."""

    def __init__(
        self,
        target_port: int,
        *,
        host: str = "127.0.0.1",
        source: str = "",
        listen_port: int = 0,
        uid: int | None = None,
        bytes_per_s: int = 0,
    ) -> None:
        """`bytes_per_s` limits each connection."""
        arguments = [host, str(target_port), source, str(listen_port), "" if uid is None else str(uid)]
        arguments.append(str(bytes_per_s or ""))
        self._process = subprocess.Popen(
            [sys.executable, "-ISc", _PROGRAM, *arguments], stdout=subprocess.PIPE
        )
        self.port = int(self._process.stdout.readline())

    @contextmanager
    def stalled(self) -> Iterator[None]:
        """Linux still acknowledges for it, so to both ends this is a proxy whose other side has gone."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._process:
            self._process.kill()
