"""Finding a source's segment, even after its name has been removed from /dev/shm.

systemd-logind removes all of an ordinary user's files there at that user's last logout (`RemoveIPC`), and an
unlinked file cannot be given a name again. Its memory lasts while any process has it open. So `SegmentServer`
keeps a descriptor of each segment, and passes a copy to whoever misses the name. The segment is the same one
throughout, and those who have mapped it notice nothing.

All these descriptors are O_PATH, which gives no right to read or write. To use one, a process opens
/proc/self/fd/N, and Linux then checks the file's owner, group and mode as it would for the name.
"""

from __future__ import annotations

import logging
import os
import resource
import selectors
import socket
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pipeline.errors import HubUnavailableError, PipelineError
from pipeline.runtime.instance import Instance, private_hub_message
from pipeline.runtime.users import share_socket

log = logging.getLogger(__name__)

SOCKET = "segments"
ANSWER_TIMEOUT_S = 5.0
"""Only a frozen process takes this long."""
DESCRIPTOR_LIMIT = 8192
"""The segment server has one for each source, supervisord three for each program, and a gateway one for
each client and source."""
_KEEP, _DROP, _FIND = range(3)
_REQUEST = struct.Struct("=BQ")
"""what to do, source number"""
_CREDENTIALS = struct.Struct("=iII")
"""pid, uid, gid"""


def find(instance: Instance, number: int) -> int:
    """An O_PATH descriptor, for the caller to close. Raises FileNotFoundError if there is no segment."""
    record = instance.segment_record(number)
    with suppress(FileNotFoundError):
        fd = os.open(instance.segment_path(number), os.O_PATH | os.O_NOFOLLOW)
        if _is_the_hubs(fd, record):
            return fd
        os.close(fd)
    # Readers poll for a segment that is yet to be made, and that must not wait for another process.
    fds = _ask_server(instance, number) if record.exists() else []
    if fds:
        return fds[0]
    raise FileNotFoundError(instance.segment_name(number))


def find_or_make(instance: Instance, number: int) -> int:
    """As `find`, for the source's writer. A new segment is empty, and goes to the server before any use."""
    record, path = instance.segment_record(number), instance.segment_path(number)
    if record.exists():
        with suppress(FileNotFoundError):
            return find(instance, number)
        raise PipelineError(f"{path} has been removed, and no process has kept it; restart the hub")
    made = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        fd = os.open(f"/proc/self/fd/{made}", os.O_PATH)
    finally:
        os.close(made)
    if os.fstat(fd).st_uid != os.geteuid():
        return fd  # The writer refuses it.
    try:
        # There is no answer to wait for: the socket holds the descriptor until the server reads it.
        with _connect(instance) as server:
            socket.send_fds(server, [_REQUEST.pack(_KEEP, number)], [fd])
        record.touch(0o600)
    except OSError as error:
        log.warning("new readers will not find %s if it is removed (%s)", path, error.strerror)
    return fd


def remove(instance: Instance, number: int) -> None:
    """Free a segment whose writer has gone for good. The record goes last, so that this can be repeated."""
    instance.segment_path(number).unlink(missing_ok=True)
    with suppress(FileNotFoundError, ConnectionError), _connect(instance) as server:
        server.send(_REQUEST.pack(_DROP, number))
    instance.segment_record(number).unlink(missing_ok=True)


def raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, DESCRIPTOR_LIMIT)), hard))


def _is_the_hubs(fd: int, record: Path) -> bool:
    """Any user can take a name that has been removed."""
    try:
        return os.fstat(fd).st_uid == record.stat().st_uid
    except OSError:
        return True


@contextmanager
def _connect(instance: Instance) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        server.settimeout(ANSWER_TIMEOUT_S)
        server.connect(instance.socket_path(SOCKET))
        yield server


def _ask_server(instance: Instance, number: int) -> list[int]:
    try:
        with _connect(instance) as server:
            server.send(_REQUEST.pack(_FIND, number))
            return _receive(server)[1]
    except (FileNotFoundError, ConnectionError):  # The hub has stopped.
        return []
    except PermissionError:
        raise PipelineError(private_hub_message(instance.run_dir)) from None
    except (TimeoutError, BlockingIOError):
        raise HubUnavailableError(
            f"the hub at {instance.run_dir} did not give its rings in {ANSWER_TIMEOUT_S:g} s;"
            " see whether `streamhub up` or supervisord has been suspended"
        ) from None


def _receive(peer: socket.socket) -> tuple[bytes, list[int]]:
    message, fds, _, _ = socket.recv_fds(peer, _REQUEST.size, 1)
    for fd in fds:
        os.set_inheritable(fd, False)
    return message, fds


class SegmentServer:
    """Keeps a hub's segments open for as long as the hub runs, and gives them to whoever asks.

    It lives in the one process that the hub cannot outlive: `streamhub up`, or else supervisord.
    It never waits for a client. Only the hub's user can add or drop a segment.
    """

    def __init__(self, instance: Instance, group: str) -> None:
        raise_descriptor_limit()
        self._fds: dict[int, int] = {}
        self._instance, self._group = instance, group
        self._listeners: list[socket.socket] = []
        self._selector = selectors.EpollSelector()
        self.enter_run_directory()

    def enter_run_directory(self) -> None:
        """Put the socket and the segments' records there: at the start, and if they have been deleted."""
        listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
        self._listeners.append(listener)
        path = Path(self._instance.socket_path(SOCKET))
        path.unlink(missing_ok=True)
        listener.bind(str(path))
        path.chmod(0o600)
        share_socket(self._instance, SOCKET, self._group)
        listener.listen(socket.SOMAXCONN)
        self._selector.register(listener, selectors.EVENT_READ, listener)
        for number in list(self._fds):
            self._instance.segment_record(number).touch(0o600)

    def fileno(self) -> int:
        """Readable when `serve` has something to do."""
        return self._selector.fileno()

    def serve(self, timeout_s: float | None = 0.0) -> None:
        """Answer the requests that are waiting, or that come within the time-out."""
        for key, _ in self._selector.select(timeout_s):
            with suppress(OSError):  # The client has gone.
                if key.data in self._listeners:
                    client, _ = key.data.accept()
                    client.setblocking(False)
                    self._selector.register(client, selectors.EVENT_READ, client)
                else:
                    self._selector.unregister(key.data)
                    with key.data as client:
                        self._answer(client)

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Serve on a thread, for a process that has no event loop."""
        stopping = threading.Event()

        def run() -> None:
            while not stopping.is_set():
                self.serve(None)

        thread = threading.Thread(target=run, name="segment-server", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            self._listeners[0].shutdown(socket.SHUT_RDWR)  # This wakes the thread.
            thread.join()

    def close(self) -> None:
        for key in self._selector.get_map().values():
            key.data.close()
        self._selector.close()
        for fd in self._fds.values():
            os.close(fd)

    def _answer(self, client: socket.socket) -> None:
        credentials = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        _, uid, _ = _CREDENTIALS.unpack(credentials)
        message, unused_fds = _receive(client)
        try:
            if len(message) != _REQUEST.size:
                return
            action, number = _REQUEST.unpack(message)
            if action == _FIND:
                if number in self._fds:
                    socket.send_fds(client, [message], [self._fds[number]])
            elif uid == os.geteuid():
                if number in self._fds:
                    os.close(self._fds.pop(number))
                if action == _KEEP and unused_fds:
                    self._fds[number] = unused_fds.pop()
        finally:
            for fd in unused_fds:
                os.close(fd)
