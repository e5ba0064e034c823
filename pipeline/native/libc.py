"""The few libc calls that kernels make, and their structures on 64-bit Linux. Pointers are addresses."""

from __future__ import annotations

import platform
from collections.abc import Callable
from typing import cast

import numpy as np
from numba import types

from pipeline.native.jit import inner
from pipeline.native.memory import address_of
from pipeline.native.records import Record

NS_PER_S = 10**9


class Timespec(Record):
    seconds: int
    nanoseconds: int


class IoVector(Record):
    address: int
    size_bytes: int


class MessageHeader(Record):
    """struct mmsghdr."""

    name_address: int
    name_bytes: np.uint32
    vectors_address: int
    vector_count: int
    control_address: int
    control_bytes: int
    message_flags: np.int32
    padding: np.int32
    received_bytes: np.uint32


class ControlHeader(Record):
    """struct cmsghdr. Its data follows it, padded to 8 bytes."""

    size_bytes: int
    level: np.int32
    kind: np.int32


EPOLL_EVENT_BYTES, EPOLL_FD_AT = (12, 4) if platform.machine() == "x86_64" else (16, 8)
"""struct epoll_event is packed on x86-64 alone. It starts with the events, as a uint32."""


def _declare(name: str, *arguments: object) -> Callable[..., int]:
    return cast(Callable[..., int], types.ExternalFunction(name, types.int32(*arguments)))


recvmmsg = _declare("recvmmsg", types.int32, types.int64, types.uint32, types.int32, types.int64)
sendto = _declare("sendto", types.int32, types.int64, types.int64, types.int32, types.int64, types.int32)
getsockopt = _declare("getsockopt", types.int32, types.int32, types.int32, types.int64, types.int64)
epoll_wait = _declare("epoll_wait", types.int32, types.int64, types.int32, types.int32)
_nanosleep = _declare("nanosleep", types.int64, types.int64)
_clock_gettime = _declare("clock_gettime", types.int32, types.int64)


@inner
def read_clock_ns(clock: int, scratch: Timespec) -> int:
    _clock_gettime(np.int32(clock), address_of(scratch))
    return scratch.seconds * NS_PER_S + scratch.nanoseconds


@inner
def sleep_ns(duration_ns: int, scratch: Timespec) -> None:
    scratch.seconds, scratch.nanoseconds = divmod(duration_ns, NS_PER_S)
    _nanosleep(address_of(scratch), 0)
