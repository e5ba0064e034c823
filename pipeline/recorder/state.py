"""What the recorder leaves for its successor, after a kill or after a reboot.

The run directory's file serves one start of the hub. The data directory's files outlive a release, so a field
may be added to them but never changed.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Generic, Literal

from pydantic import Field

from pipeline.errors import PipelineError, reason_of
from pipeline.protocol.recorder import RecordingInfo, RecordingStatus
from pipeline.protocol.settings import LARGEST, FilePath
from pipeline.protocol.triggers import WantedRange
from pipeline.runtime.state_files import DamagedFileError, RunFile, State, StateFile
from pipeline.runtime.validation import Model

log = logging.getLogger(__name__)

Warn = Callable[[str, str], None]
"""Takes a topic and its warning, as `Context.warn` does."""


class SourcePosition(Model):
    """How far a source had got. It counts samples, since a producer's time may run at any speed."""

    generation: int
    counts: tuple[int, ...]
    """The number of samples in each signal group of that generation."""
    time_ns: int
    """As a start, earlier samples from this time on are taken too. As a stop, none after it is."""


class Note(Model):
    """One of a recording's notes. Its user sees only the text, and the recorder goes by the other fields."""

    kind: Literal["pre-roll", "disconnected", "refused", "missed", "lost", "fault"]
    text: str
    source_id: str = ""
    """Given for the kinds of which each source has at most one."""


class RecordingPlan(Model):
    """All that decides which samples a recording takes, so that a successor takes the very same."""

    status: RecordingStatus
    created_ns: int
    pre_roll_ns: int = 0
    """As much as was asked for."""
    names: dict[str, tuple[str, ...]] | None
    """The chosen signals by source id, or None for every signal."""
    starts: dict[int, SourcePosition]
    """By source number. A source that is added later has none."""
    stops: dict[int, SourcePosition] | None = None
    stepped_ns: int = 0
    """The steps of the host's clock that the status's `stop_ns` allows for."""
    notes: tuple[Note, ...] = ()
    """The status has their texts, in the same order."""


class RecorderFile(Model):
    """The run directory's file. It counts only in the start of the hub that `run_id` names."""

    run_id: str
    plan: RecordingPlan | None = None
    ended: tuple[RecordingStatus, ...] = ()
    """The last few recordings before `plan`, for whoever still waits to hear how one of them ended."""
    damaged: tuple[FilePath, ...] = ()
    """The history's files in which readers have met damage, relative to its folder."""
    seen: dict[str, int] = {}  # noqa: RUF012 (pydantic copies defaults)
    """For each trigger that keeps all, the number of the last capture that has been dealt with."""
    triggers: frozenset[str] = frozenset()
    """The triggers that there were, from which a successor tells those removed while it was away."""
    held: dict[str, tuple[WantedRange, ...]] = {}  # noqa: RUF012
    """By holder, what the history keeps for stopped views."""


class ShotRules(Model):
    """The data directory's `shots.json`."""

    format: Literal[1] = 1
    keeping: tuple[str, ...] = ()
    number_signal: str = ""
    next_number: Annotated[int, Field(ge=0, le=LARGEST)] = 1


class OpenRecording(Model):
    """The data directory's `recording.json`, while one is under way."""

    format: Literal[1] = 1
    path: FilePath
    status: RecordingStatus | None = None
    """Its status when it began. The hub's next start shows it as cut short."""


class MadeRecording(Model):
    """One entry of `recordings.json`."""

    created_ns: int
    """Its manifest's, which tells it from another folder that has taken its place."""
    info: RecordingInfo


class MadeRecordings(Model):
    """The data directory's `recordings.json`: where the hub has recorded, and how each ended."""

    format: Literal[1] = 1
    recordings: tuple[MadeRecording, ...] = ()


class SavedRun:
    """The run directory's file, from which a successor goes on. It may be shared between threads.

    A failure to save is a warning, and stops nothing.
    """

    def __init__(self, path: Path, run_id: str, warn: Warn) -> None:
        self._file, self._warn, self._lock = RunFile(path, RecorderFile), warn, threading.Lock()
        found = None
        try:
            found = self._file.read()
        except DamagedFileError:
            log.warning("%s is of another release, and is ignored", path)
        self.state = found if found and found.run_id == run_id else RecorderFile(run_id=run_id)

    def change(self, **changes: Any) -> None:
        with self._lock:
            self.state = self.state.model_copy(update=changes)
            try:
                self._file.write(self.state)
                self._warn("run", "")
            except OSError as error:
                self._warn("run", f"a restart of the recorder would lose its place ({reason_of(error)})")


class SavedFile(Generic[State]):
    """The data directory's `NAME.json`. A failure to load or save it is a warning, and stops nothing."""

    def __init__(self, data_dir: Path, name: str, model: type[State], warn: Warn) -> None:
        self._file, self._name, self._warn = StateFile(data_dir / f"{name}.json", model), name, warn

    def load(self) -> State | None:
        state = self._file.load()
        if self._file.fault:
            outcome = f"so what it says of {self._name} will not outlive the hub"
            self._warn(self._name, f"{self._file.fault}, {outcome}; mend or delete it, and restart")
        return state

    def save(self, state: State | None) -> bool:
        """None removes the file. Returns False if it is worth trying again."""
        try:
            self._file.save(state)
        except (PipelineError, OSError) as error:
            self._warn(self._name, f"the latest change will not outlive the hub: {error}")
            return False
        if not self._file.fault:
            self._warn(self._name, "")
        return True
