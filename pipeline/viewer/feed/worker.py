"""The connection to the hub, and the threads that use it and report to the window's thread."""

from __future__ import annotations

import logging
import math
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from PyQt6.QtCore import QObject, Qt, pyqtSignal

from pipeline.client.hub import Hub
from pipeline.client.remote.hub import PlainProtocolError
from pipeline.errors import FieldError, HubUnavailableError, PipelineError
from pipeline.protocol.queries import SourceInfo
from pipeline.text import printable
from pipeline.viewer.model.catalogue import Catalogue

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

RETRY_S = 1.0
"""After a failure. A hub that is away must not be dialled for every frame."""


class Connection:
    """Connects to the hub at the first listing, and again if the hub changes its protocol.

    It does not reconnect after a lost link, since a remote hub does that by itself.
    """

    def __init__(self, connect: Callable[[], Hub]) -> None:
        self._connect = connect
        self._lock = threading.Lock()
        self._is_closed = False
        self.hub: Hub | None = None

    def list_all(self) -> tuple[tuple[SourceInfo, ...], Catalogue]:
        hub = self.hub or self._open()
        try:
            return tuple(hub.sources()), Catalogue(tuple(hub.signals()), tuple(hub.calibrations()))
        except PlainProtocolError:
            self.hub = None
            hub.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._is_closed, hub, self.hub = True, self.hub, None
        if hub:
            hub.close()

    def _open(self) -> Hub:
        hub = self._connect()
        with self._lock:
            if not self._is_closed:
                self.hub = hub
                return hub
        hub.close()
        raise HubUnavailableError("the window has been closed")


class Worker(QObject):
    """A thread that does one job at a time, and hands each outcome to the window's thread.

    An exception becomes a `Reason` for the job's `failed`. Nothing is delivered after `close`.
    """

    _finished = pyqtSignal(object, arguments=("deliver",))

    def __init__(self, name: str, period_s: float = 0.0, duty: float = 1.0) -> None:
        """It `is_due` every `period_s`, or less often if it would work more than `duty` of the time."""
        super().__init__()
        self.period_s, self.duty = period_s, duty
        self.unfinished = 0
        self._began_s = self._not_before_s = -math.inf
        self._took_s = 0.0
        self._is_closed = False
        self._logged: set[type[Exception]] = set()
        self._jobs: queue.SimpleQueue[Callable[[], Callable[[], None]] | None] = queue.SimpleQueue()
        self._finished.connect(self._deliver, Qt.ConnectionType.QueuedConnection)
        # A daemon, since a request to a hub that has gone takes longer to fail than a user will wait.
        self._thread = threading.Thread(target=self._work, name=f"viewer-{name}", daemon=True)
        self._thread.start()

    @property
    def is_due(self) -> bool:
        due_s = max(self._began_s + self.period_s, self._not_before_s)
        return not self.unfinished and time.monotonic() >= due_s

    @property
    def waited_s(self) -> float:
        """For the job that is under way."""
        return time.monotonic() - self._began_s if self.unfinished else 0.0

    def hurry(self) -> None:
        """Skip the rest of the period, unless a job is under way."""
        if not self.unfinished:
            self._began_s = -math.inf

    def forget_slowness(self) -> None:
        """The last job was slow, but that says nothing of the next."""
        self._not_before_s = -math.inf

    def submit(
        self, job: Callable[[], Result], done: Callable[[Result], Any], failed: Callable[[str], Any]
    ) -> None:
        if not self.unfinished:
            self._began_s = time.monotonic()
        self.unfinished += 1
        self._jobs.put(partial(self._attempt, job, done, failed))

    def close(self) -> None:
        """Nothing more is begun, or delivered."""
        self._is_closed = True
        self._jobs.put(None)

    def join(self, timeout_s: float) -> None:
        self._thread.join(max(timeout_s, 0))

    def _attempt(
        self, job: Callable[[], Result], done: Callable[[Result], Any], failed: Callable[[str], Any]
    ) -> Callable[[], None]:
        began_s = time.monotonic()
        try:
            result = job()
        except Exception as error:
            is_new_bug = not isinstance(error, PipelineError) and type(error) not in self._logged
            if is_new_bug and not self._is_closed:
                self._logged.add(type(error))
                logger.error("%s failed", self._thread.name, exc_info=error)
            self._not_before_s = time.monotonic() + RETRY_S
            return partial(failed, Reason.of(error))
        # One slow job is a busy moment, such as the window's first frame, and not a large hub.
        took_s = time.monotonic() - began_s
        self._not_before_s, self._took_s = began_s + min(took_s, self._took_s) / self.duty, took_s
        return partial(done, result)

    def _work(self) -> None:
        while (job := self._jobs.get()) and not self._is_closed:
            outcome = job()
            with suppress(RuntimeError):  # The window has gone meanwhile.
                self._finished.emit(outcome)

    def _deliver(self, outcome: Callable[[], None]) -> None:
        self.unfinished -= 1
        if not self._is_closed:
            outcome()


class Reason(str):
    """A refusal, as text that any widget can show. A form also finds in it the field that is at fault."""

    field = problem = ""

    @classmethod
    def of(cls, error: Exception) -> Reason:
        reason = cls(printable(str(error) or type(error).__name__))
        if isinstance(error, FieldError):
            reason.field, reason.problem = error.field, printable(error.problem)
        return reason
