"""The trigger process's one loop: tick the engine, and answer commands between ticks."""

from __future__ import annotations

import gc
import threading
from contextlib import ExitStack, closing, suppress
from importlib import import_module
from pathlib import Path

from pipeline.bus import endpoints
from pipeline.bus.client import request
from pipeline.bus.server import Server
from pipeline.client.local import LocalHub
from pipeline.errors import HubUnavailableError
from pipeline.protocol.messages import WINDOW_LEASE_S, Done, WantWindow
from pipeline.protocol.wall_time import steady_now_ns
from pipeline.runtime.instance import Instance
from pipeline.trigger.commands import Commands
from pipeline.trigger.engine import Engine
from pipeline.trigger.saved_state import SavedState
from pipeline.trigger.warmup import load_trigger_kernels

QUEUED_STATES = 1024
"""A burst of captures makes several messages each, and a gateway tells its clients of every one."""
RETRY_S = 0.5


def serve(instance: Instance, stopping: threading.Event) -> None:
    load_trigger_kernels()
    hub = _await_hub(instance, stopping)
    if hub is None:
        return

    def now_ns() -> int:
        """Steady time, so that a step of the host's clock ends no lease, holdoff or wait."""
        return steady_now_ns(hub.state.wall_offset_ns)

    with ExitStack() as stack:
        stack.enter_context(hub)
        settings = hub.state.settings
        if settings.history_bytes:
            import_module("pipeline.archive.source_reader")  # Now, and not while a trigger waits.
        server = stack.enter_context(closing(Server(instance, endpoints.TRIGGER_COMMANDS, settings.group)))
        publish = server.publisher(endpoints.TRIGGER_STATE, max_backlog=QUEUED_STATES)
        retention = stack.enter_context(closing(_RetentionRequest(instance)))
        engine = Engine(hub, SavedState(instance.triggers_file, Path(settings.data_dir)), publish)
        handlers = Commands(engine, now_ns).handlers
        gc.freeze()
        while not stopping.is_set():
            engine.reports = hub.reports
            engine.tick(now_ns())
            retention.want(*engine.windows_s)
            server.answer(handlers, engine.wait_s)
        engine.save()


def _await_hub(instance: Instance, stopping: threading.Event) -> LocalHub | None:
    while not stopping.is_set():
        try:
            return LocalHub(instance.run_dir)
        except HubUnavailableError:
            stopping.wait(0.1)
    return None


class _RetentionRequest:
    """Keeps asking control for rings as long as the triggers' windows, on a thread, so that no tick waits."""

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
                wanted = WantWindow(holder="trigger", seconds=seconds, armed_s=armed_s)
                request(self._instance, wanted, Done, timeout_s=RETRY_S)
                wait_s = WINDOW_LEASE_S / 3
