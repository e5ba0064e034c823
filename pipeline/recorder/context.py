"""What all of the recorder's threads share."""

from __future__ import annotations

import logging
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.bus.client import request
from pipeline.errors import HubUnavailableError
from pipeline.protocol.messages import GetState, HubState
from pipeline.protocol.recorder import HistoryStatus
from pipeline.protocol.wall_time import Correction, host_offset_ns, steady_now_ns
from pipeline.recorder.eviction import HeldRanges
from pipeline.runtime.instance import Instance

if TYPE_CHECKING:
    from pipeline.client.local import LocalHub

log = logging.getLogger(__name__)

STATE_TIMEOUT_S = 0.3


class Context:
    def __init__(self, instance: Instance, state: HubState) -> None:
        self.instance, self.settings, self.run_id = instance, state.settings, state.run_id
        self.data_dir, self.history_dir = Path(state.settings.data_dir), state.history_dir
        self.shots_dir, self.recordings_dir = self.data_dir / "shots", self.data_dir / "recordings"
        self.history = HistoryStatus(budget_bytes=state.settings.history_bytes)
        self.held_ranges = HeldRanges()
        self.has_work = threading.Event()
        """Wakes the writing thread."""
        self._wall_offset_ns, self._known_correction = state.wall_offset_ns, state.correction
        self._warnings: dict[str, str] = {}
        self._hub: LocalHub | None = None
        self._attaching = threading.Lock()

    def now_ns(self) -> int:
        """In wall time."""
        return self._correction().wall_ns(steady_now_ns(self._wall_offset_ns))

    def stepped_ns(self) -> int:
        """How far wall time has leapt, in all, with steps of the host's clock."""
        return self._correction().stepped_ns(steady_now_ns(self._wall_offset_ns))

    def _correction(self) -> Correction:
        if self._hub:
            return self._hub.state.correction
        # An idle recorder does not listen to control, so it asks once the host's clock has moved.
        if not self._known_correction.leads_to(host_offset_ns() - self._wall_offset_ns):
            with suppress(HubUnavailableError):
                state = request(self.instance, GetState(), HubState, timeout_s=STATE_TIMEOUT_S)
                self._known_correction = state.correction
        return self._known_correction

    def hub(self) -> LocalHub:
        """The first call attaches, and loads the store if supervisord has not."""
        with self._attaching:
            if self._hub is None:
                from pipeline.client.local import LocalHub

                self._hub = LocalHub(self.instance.run_dir)
            return self._hub

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(filter(None, self._warnings.copy().values()))

    def warn(self, topic: str, warning: str) -> None:
        """It replaces the topic's last warning. An empty one ends that."""
        if warning and not self._warnings.get(topic):
            log.warning("%s", warning)
        self._warnings[topic] = warning.encode(errors="replace").decode()

    def close(self) -> None:
        if self._hub:
            self._hub.close()
