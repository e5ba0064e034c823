"""What a hub process does around its own work: logging, signals, exit status and giving memory back."""

from __future__ import annotations

import ctypes
import logging
import signal
import sys
import threading
import time
from collections.abc import Callable

from pipeline.errors import PipelineError
from pipeline.text import printable

TRIM_PERIOD_S = 5.0
_M_ARENA_MAX = -8


class _PlainFormatter(logging.Formatter):
    """Names come from the network, and must not put a terminal escape into a log."""

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        return printable(super().formatMessage(record))


def run_process(role: str, work: Callable[[threading.Event], None]) -> None:
    """Run `work`, which returns soon after its event is set by SIGTERM or SIGINT."""
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainFormatter(f"%(asctime)s %(levelname)s {role}: %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # From another thread, because the interrupted one may hold the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stopping.set).start())
    try:
        work(stopping)
    except PipelineError as error:
        logging.getLogger(__name__).error("%s", error)
        sys.exit(1)


def keep_heap_trimmed() -> None:
    """Give freed memory back to the system, in a process whose threads answer queries of any size.

    Call it before starting threads. By itself glibc shrinks a heap only from its top, and seldom. All
    threads are made to share the main heap, since `malloc_trim` leaves the top of any other alone.
    """
    ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    threading.Thread(target=_trim_forever, name="heap", daemon=True).start()


def _trim_forever() -> None:
    trim = ctypes.CDLL(None).malloc_trim
    trim.argtypes = (ctypes.c_size_t,)
    while True:
        time.sleep(TRIM_PERIOD_S)
        trim(0)
