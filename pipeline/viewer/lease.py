"""Asks the hub to keep the samples in view, and so learns whether it still answers."""

from __future__ import annotations

import threading
import time
from contextlib import suppress

from pipeline.client.hub import Hub
from pipeline.errors import PipelineError
from pipeline.viewer.timeline import SECOND_NS, Timeline

MOST_RAW_S = 60.0
"""Time enough to zoom in on something. Longer views are drawn from summaries, which cost far less memory."""
PERIOD_S = 1.0
SILENCE_S = 3.0


class Lease:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._wanted_s = 0.0
        self._answered_s = time.monotonic()
        self._closing = threading.Event()
        # A daemon, since a request to a hub that has gone takes longer to fail than a user will wait.
        self._thread = threading.Thread(target=self._renew, name="viewer-lease", daemon=True)
        self._thread.start()

    @property
    def is_answering(self) -> bool:
        return time.monotonic() - self._answered_s < SILENCE_S

    def cover(self, timeline: Timeline) -> None:
        self._wanted_s = min(timeline.span_ns / SECOND_NS, MOST_RAW_S) if timeline.is_live else MOST_RAW_S

    def close(self) -> None:
        self._closing.set()
        self._thread.join(0.2)

    def _renew(self) -> None:
        while not self._closing.wait(PERIOD_S):
            with suppress(PipelineError):
                self._hub.keep(self._wanted_s)
                self._answered_s = time.monotonic()
