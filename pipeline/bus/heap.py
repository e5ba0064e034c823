"""Give freed memory back to the system, in a process whose threads answer queries of any size."""

from __future__ import annotations

import ctypes
import threading
import time

TRIM_PERIOD_S = 5.0


def keep_heap_trimmed() -> None:
    """glibc keeps a heap for each thread, and by itself shrinks one only from its top."""
    threading.Thread(target=_trim_forever, name="heap", daemon=True).start()


def _trim_forever() -> None:
    trim = ctypes.CDLL(None).malloc_trim
    trim.argtypes = (ctypes.c_size_t,)
    while True:
        time.sleep(TRIM_PERIOD_S)
        trim(0)
