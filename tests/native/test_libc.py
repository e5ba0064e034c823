"""Calls into libc through numba's ExternalFunction, with our copies of its structures."""

import select
import socket
import time

import numba
import numpy as np

from pipeline.native import libc
from pipeline.native.records import new, zeros

SO_TIMESTAMPNS = 35


def test_the_clock_is_pythons_and_a_sleep_lasts():
    @numba.njit
    def time_a_sleep(clock, scratch):
        before_ns = libc.read_clock_ns(clock, scratch)
        libc.sleep_ns(2_000_000, scratch)
        return before_ns, libc.read_clock_ns(clock, scratch)

    start_ns = time.monotonic_ns()
    before_ns, after_ns = time_a_sleep(time.CLOCK_MONOTONIC, new(libc.Timespec))
    assert start_ns <= before_ns <= after_ns - 2_000_000 < time.monotonic_ns()


def test_epoll_and_recvmmsg_give_datagrams_with_their_arrival_times():
    wait = numba.njit(lambda fd, at: libc.epoll_wait(np.int32(fd), at, np.int32(2), np.int32(10_000)))
    receive = numba.njit(
        lambda fd, at, count: libc.recvmmsg(np.int32(fd), at, np.uint32(count), np.int32(0), 0)
    )
    buffers, vectors = np.zeros((2, 8), np.uint8), zeros(libc.IoVector, 2)
    headers = zeros(libc.MessageHeader, 2)
    stamps = np.zeros(2, [("header", libc.ControlHeader.dtype), ("time", libc.Timespec.dtype)])
    vectors["address"], vectors["size_bytes"] = [row.ctypes.data for row in buffers], 8
    headers["vectors_address"] = vectors.ctypes.data + vectors.itemsize * np.arange(2)
    headers["control_address"] = stamps.ctypes.data + stamps.itemsize * np.arange(2)
    headers["vector_count"], headers["control_bytes"] = 1, stamps.itemsize
    with socket.socket(type=socket.SOCK_DGRAM) as udp, select.epoll() as epoll:
        udp.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        udp.bind(("127.0.0.1", 0))
        start_ns = time.time_ns()
        for payload in (b"abc", b"far too long"):
            udp.sendto(payload, udp.getsockname())
        events = np.zeros((2, libc.EPOLL_EVENT_BYTES // 4), np.int32)
        with udp.dup() as twin:
            for each in (udp, twin):
                epoll.register(each, select.EPOLLIN)
            assert wait(epoll.fileno(), events.ctypes.data) == 2
            assert events[:, 0].tolist() == [select.EPOLLIN] * 2
            assert set(events[:, libc.EPOLL_FD_AT // 4]) == {udp.fileno(), twin.fileno()}
        assert receive(udp.fileno(), headers.ctypes.data, 2) == 2
    assert [row.tobytes() for row in buffers] == [b"abc\0\0\0\0\0", b"far too "]
    assert headers["received_bytes"].tolist() == [3, 8]
    assert headers["message_flags"].tolist() == [0, socket.MSG_TRUNC]
    for (_, level, kind), (seconds, nanoseconds) in stamps.tolist():
        assert (level, kind) == (socket.SOL_SOCKET, SO_TIMESTAMPNS)
        assert start_ns <= seconds * 10**9 + nanoseconds <= time.time_ns()
