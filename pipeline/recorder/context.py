"""What all of the recorder's threads share."""

from __future__ import annotations

import logging
import os
import re
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.bus.client import request
from pipeline.errors import HubUnavailableError
from pipeline.protocol.messages import GetState, HubState
from pipeline.protocol.recorder import MAX_DAMAGED_FILES, HistoryStatus
from pipeline.protocol.wall_time import Correction, host_offset_ns, steady_now_ns
from pipeline.recorder import disk
from pipeline.recorder.eviction import HeldRanges
from pipeline.recorder.state import SavedRun
from pipeline.runtime.instance import Instance
from pipeline.text import printable

if TYPE_CHECKING:
    from pipeline.client.local import LocalHub

log = logging.getLogger(__name__)

STATE_TIMEOUT_S = 0.3
_HISTORY_FILE = re.compile(r"source-[^/]+/[0-9][^/]*/\w[^/]*")


class Context:
    """The hub's settings, folders and clock, the recorder's warnings, and its file in the run directory.

    Any thread may use it. It attaches to the rings only when `hub` is first called, so an idle recorder stays
    small.
    """

    def __init__(self, instance: Instance, state: HubState) -> None:
        self.instance, self.settings, self.run_id = instance, state.settings, state.run_id
        self.data_dir, self.history_dir = Path(state.settings.data_dir), state.history_dir
        self.shots_dir, self.recordings_dir = self.data_dir / "shots", self.data_dir / "recordings"
        self.history = HistoryStatus(budget_bytes=state.settings.history_bytes)
        self.has_work = threading.Event()
        """Wakes the writing thread."""
        self._wall_offset_ns, self._known_correction = state.wall_offset_ns, state.correction
        self._warnings: dict[str, str] = {}
        self._hub: LocalHub | None = None
        self._attaching = threading.Lock()
        self.saved = SavedRun(instance.recorder_file, state.run_id, self.warn)
        self.held_ranges = HeldRanges(self.saved.state.held, lambda held: self.saved.change(held=held))

    def now_ns(self) -> int:
        """The hub's wall time."""
        return self._correction().wall_ns(steady_now_ns(self._wall_offset_ns))

    def stepped_ns(self) -> int:
        """How far wall time has leapt, in all, with steps of the host's clock."""
        return self._correction().stepped_ns(steady_now_ns(self._wall_offset_ns))

    def hub(self) -> LocalHub:
        """The hub's rings and state. The first call attaches, and loads the store if supervisord has not."""
        with self._attaching:
            if self._hub is None:
                from pipeline.client.local import LocalHub

                self._hub = LocalHub(self.instance.run_dir)
            return self._hub

    def manifest_tables(self) -> dict[str, Any]:
        """The hub's calibration and layouts as they are now, which every archive's manifest has."""
        state = self.hub().state
        return {"calibration": state.calibration, "layouts": state.layouts}

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(filter(None, self._warnings.copy().values()))

    def warn(self, topic: str, warning: str) -> None:
        """Replace a topic's warning, which `streamhub status` shows. An empty one clears it."""
        if warning and not self._warnings.get(topic):
            log.warning("%s", warning)
        self._warnings[topic] = warning.encode(errors="replace").decode()

    def set_access(self) -> None:
        """Open the data directory's archives to the hub's Group, or close them to all but its user."""
        folders = self.history_dir, self.shots_dir, self.recordings_dir
        self.warn("access", disk.set_access(self.data_dir, folders, self.settings.group))

    def note_damage(self, files: Iterable[str] = ()) -> None:
        """Warn of damaged files of the history, these and the known ones, until they have been evicted."""
        history, known = self.history_dir, self.saved.state.damaged
        inside = (name for name in dict.fromkeys((*known, *files)) if _HISTORY_FILE.fullmatch(name))
        damaged = tuple(name for name in inside if os.path.lexists(history / name))[:MAX_DAMAGED_FILES]
        if damaged != known:
            self.saved.change(damaged=damaged)
        warning = ""
        if damaged:
            others = " and other files" if len(damaged) > 1 else ""
            warning = (
                f"the history has damage, in {printable(damaged[0])}{others}, which queries give as a gap;"
                f" check the disk, and run `streamhub verify {history}`"
            )
        self.warn("damage", warning)

    def close(self) -> None:
        if self._hub:
            self._hub.close()

    def _correction(self) -> Correction:
        if self._hub:
            return self._hub.state.correction
        # An idle recorder does not listen to control, so it asks once the host's clock has moved.
        if not self._known_correction.leads_to(host_offset_ns() - self._wall_offset_ns):
            with suppress(HubUnavailableError):
                state = request(self.instance, GetState(), HubState, timeout_s=STATE_TIMEOUT_S)
                self._known_correction = state.correction
        return self._known_correction
