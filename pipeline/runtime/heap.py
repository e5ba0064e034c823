"""Give freed memory back to the system, in a process whose threads answer queries of any size."""

from __future__ import annotations

import ctypes
import threading
import time

TRIM_PERIOD_S = 5.0
M_ARENA_MAX = -8


def keep_heap_trimmed() -> None:
    """Call it before starting threads. By itself glibc shrinks a heap only from its top, and seldom.

    All threads share the main heap, since `malloc_trim` leaves the top of any other alone.
    """
    ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
    threading.Thread(target=_trim_forever, name="heap", daemon=True).start()


def _trim_forever() -> None:
    trim = ctypes.CDLL(None).malloc_trim
    trim.argtypes = (ctypes.c_size_t,)
    while True:
        time.sleep(TRIM_PERIOD_S)
        trim(0)
