"""What every hub process does around its own work: logging, signals and exit status."""

from __future__ import annotations

import logging
import signal
import sys
import threading
from collections.abc import Callable

from pipeline.errors import PipelineError
from pipeline.text import printable


class _PlainFormatter(logging.Formatter):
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
