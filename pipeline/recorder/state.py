"""What the recorder leaves for its successor, in this run of the hub or in a later one."""

from __future__ import annotations

import logging
import threading
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, ValidationError

from pipeline.errors import PipelineError
from pipeline.protocol.recorder import RecordingInfo, RecordingStatus
from pipeline.protocol.settings import LARGEST, FilePath
from pipeline.protocol.triggers import WantedRange
from pipeline.recorder.context import Context
from pipeline.recorder.disk import reason
from pipeline.runtime.files import read_limited, read_run_file, write_atomically, write_durably
from pipeline.runtime.validation import Model, explain

log = logging.getLogger(__name__)

Kept = TypeVar("Kept", bound=Model)


class SourcePosition(Model):
    """How far a source had got. It counts samples, since a producer's time may run at any speed."""

    generation: int
    counts: tuple[int, ...]
    """Of the samples in each track."""
    time_ns: int
    """A recording also takes what came before its start from this time on, and nothing after its stop's."""


class RecordingPlan(Model):
    status: RecordingStatus
    created_ns: int
    pre_roll_ns: int = 0
    """As it was asked for."""
    names: dict[str, tuple[str, ...]] | None
    """By source id; None for every signal."""
    starts: dict[int, SourcePosition]
    """By source number. One that is added later has none."""
    stops: dict[int, SourcePosition] | None = None
    stepped_ns: int = 0
    """The steps of the host's clock that the status's `stop_ns` allows for."""


class RunState(Model):
    """The run directory's file."""

    run_id: str
    plan: RecordingPlan | None = None
    ended: tuple[RecordingStatus, ...] = ()
    """The last few before `plan`, for whoever still waits to hear how one of them ended."""
    damaged: tuple[FilePath, ...] = ()
    """The history's files in which readers have met damage, relative to its folder."""
    seen: dict[str, int] = {}  # noqa: RUF012 (pydantic copies defaults)
    """For each trigger that keeps all, the number of the last capture that has been dealt with."""
    triggers: frozenset[str] = frozenset()
    """The names that there were, from which a successor tells those that were removed while it was away."""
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
    """As it began. The hub's next run tells from it whoever waits for the recording that it was cut."""


class MadeRecording(Model):
    created_ns: int
    """Its manifest's, which tells it from another folder that has taken its place."""
    info: RecordingInfo


class MadeRecordings(Model):
    """The data directory's `recordings.json`: where the hub has recorded, and how each ended."""

    format: Literal[1] = 1
    recordings: tuple[MadeRecording, ...] = ()


class Saved:
    """A failure to save is a warning, and stops nothing."""

    def __init__(self, context: Context) -> None:
        self._context, self._lock = context, threading.Lock()
        self._unreadable: set[str] = set()
        self.run = RunState(run_id=context.run_id)
        try:
            found = RunState.model_validate_json(read_run_file(context.instance.recorder_file))
            self.run = found if found.run_id == context.run_id else self.run
        except FileNotFoundError:
            pass
        except ValidationError:
            log.warning("%s is of another release, and is ignored", context.instance.recorder_file)
        context.held_ranges.resume(self.run.held, lambda held: self.change_run(held=held))

    def change_run(self, **changes: Any) -> None:
        with self._lock:
            self.run = self.run.model_copy(update=changes)
            try:
                write_atomically(self._context.instance.recorder_file, self.run.model_dump_json())
                self._context.warn("run", "")
            except OSError as error:
                self._context.warn("run", f"a restart of the recorder would lose its place ({reason(error)})")

    def load(self, name: str, kind: type[Kept]) -> Kept | None:
        path = self._path(name)
        try:
            data = read_limited(path)
            return None if data is None else kind.model_validate_json(data.decode("utf-8-sig", "replace"))
        except (PipelineError, ValidationError) as error:
            why = explain(error) if isinstance(error, ValidationError) else str(error)
            self._unreadable.add(name)
            self._context.warn(
                name,
                f"{path} is damaged or from a later version ({why[:200]}), so what it says of {name} will not"
                " outlive the hub; mend or delete it, and restart",
            )
            return None

    def keep(self, name: str, kept: Model | None) -> bool:
        """None removes the file. Returns False if it is worth trying again."""
        if name in self._unreadable:
            return True
        try:
            if kept is None:
                self._path(name).unlink(missing_ok=True)
            else:
                write_durably(self._path(name), kept.model_dump_json(indent=2) + "\n")
        except (PipelineError, OSError) as error:
            self._context.warn(name, f"the latest change will not outlive the hub: {error}")
            return False
        self._context.warn(name, "")
        return True

    def _path(self, name: str) -> Path:
        return self._context.data_dir / f"{name}.json"
