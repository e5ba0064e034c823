"""Keep control asked for rings as wide as the triggers' windows, without ever waiting for it."""

from __future__ import annotations

import threading
from contextlib import suppress

from pipeline.bus.client import request
from pipeline.errors import HubUnavailableError
from pipeline.protocol.messages import WINDOW_LEASE_S, Done, WantWindow
from pipeline.runtime.instance import Instance

RETRY_S = 0.5


class Lease:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._windows_s = 0.0, 0.0
        self._changed, self._is_closing = threading.Event(), False
        self._thread = threading.Thread(target=self._renew, name="lease")
        self._thread.start()

    def want(self, window_s: float, armed_window_s: float) -> None:
        if (window_s, armed_window_s) != self._windows_s:
            self._windows_s = window_s, armed_window_s
            self._changed.set()

    def close(self) -> None:
        """The lease is left to lapse, so that the rings stay wide for a successor."""
        self._is_closing = True
        self._changed.set()
        self._thread.join()

    def _renew(self) -> None:
        wait_s = WINDOW_LEASE_S / 3
        while True:
            self._changed.wait(wait_s)
            self._changed.clear()
            if self._is_closing:
                return
            wait_s, (seconds, armed_s) = 0.0, self._windows_s
            with suppress(HubUnavailableError):
                wish = WantWindow(holder="trigger", seconds=seconds, armed_s=armed_s)
                request(self._instance, wish, Done, timeout_s=RETRY_S)
                wait_s = WINDOW_LEASE_S / 3
