"""What the recorder process is told, and what it answers. Times are the hub's wall time."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from pipeline.protocol.messages import Message
from pipeline.protocol.settings import LARGEST, FilePath
from pipeline.protocol.triggers import (
    DEFAULT_TRIGGER,
    CaptureInfo,
    Key,
    TriggerName,
    TriggerSettings,
    encodable,
)
from pipeline.runtime.validation import Model

MAX_PRE_ROLL_S = 7 * 86400.0
MAX_LABEL_CHARACTERS = 256
MAX_DAMAGED_FILES = 100
RECORDING_PREFIX = "recordings/"
"""Before a recording's name, where a query may name a shot. No shot's name has a slash."""
MAX_RECORDING_NAME = 300


_Label = Annotated[str, Field(max_length=MAX_LABEL_CHARACTERS), AfterValidator(encodable)]
_Number = Annotated[int, Field(ge=0, le=LARGEST)]
_ShotName = Annotated[str, Field(min_length=1, max_length=64), AfterValidator(encodable)]

RecordingState = Literal["recording", "finishing", "finished", "failed"]


class RecordingStatus(Model):
    request_id: str
    """Of the command that started it."""
    path: str
    state: RecordingState
    signals: tuple[str, ...] = ()
    """Keys; none for every signal."""
    start_ns: int
    """With as much of its pre-roll as there was."""
    stop_ns: int | None = None
    """Once it is known: from the start, if it has a duration."""
    samples: int = 0
    missed_samples: int = 0
    size_bytes: int = 0
    notes: tuple[str, ...] = ()
    """What it lacks, and why it failed."""


class RecordingInfo(Model):
    """A recording in the hub's list."""

    name: str
    """Its folder's, with `-2`, `-3` and so on if another had that name."""
    request_id: str = ""
    """Empty, as `stop_ns` is None, for one that the hub found in its folder and has no record of."""
    path: str
    state: RecordingState = "finished"
    start_ns: int
    stop_ns: int | None = None
    size_bytes: int = 0
    notes: tuple[str, ...] = ()


class HistoryStatus(Model):
    budget_bytes: int = 0
    """0 if there is no history."""
    size_bytes: int = 0
    oldest_ns: int | None = None
    oldest_raw_ns: int | None = None
    missed_samples: int = 0


class ShotInfo(Model):
    name: str
    """Its number, with `-2`, `-3` and so on if others had that number before. No two shots have one name."""
    number: int
    state: Literal["writing", "kept"] = "kept"
    label: str = ""
    pinned: bool = False
    capture: CaptureInfo
    settings: TriggerSettings
    """Those that it was taken with."""
    path: str
    """On the hub's machine. `pipeline.open` opens it."""
    size_bytes: int = 0
    notes: tuple[str, ...] = ()
    """What it lacks or, while it is being written, what holds that up."""


class RecorderState(Message):
    """The answer to every command."""

    recording: RecordingStatus | None = None
    """The one under way, or else the last of this run."""
    history: HistoryStatus = HistoryStatus()
    keeping: tuple[str, ...] = ()
    """The triggers of which every capture is kept."""
    number_signal: str = ""
    next_number: int = 1
    shot_count: int = 0
    shots_bytes: int = 0
    shots_revision: int = 0
    """Changes whenever the list of shots does, across restarts too."""
    warnings: tuple[str, ...] = ()
    shots: tuple[ShotInfo, ...] = ()
    """Those that the command named, made or listed, oldest first."""
    recordings: Annotated[tuple[RecordingInfo, ...], Field(exclude_if=lambda listed: not listed)] = ()
    """Only in the answer to ListRecordings, oldest first."""


# Commands. Each is answered at once, or Refused; a client that wants to wait asks again.


class RecorderCommand(Message):
    request_id: str = ""
    """Tells a retry from a second request."""


class GetRecorder(RecorderCommand):
    recording_id: Annotated[str, Field(max_length=64)] | None = None
    """The `request_id` of a recent recording, which the answer then has in place of the newest."""


class ReportDamage(Message):
    """Any process may read the history, so the one that meets damage tells the recorder, which warns all."""

    files: Annotated[tuple[FilePath, ...], Field(max_length=MAX_DAMAGED_FILES)]
    """Relative to the history's folder."""


class ListShots(RecorderCommand):
    name: _ShotName | None = None
    """Just this one, which must exist."""


class ListRecordings(RecorderCommand):
    name: Annotated[str, Field(max_length=MAX_RECORDING_NAME), AfterValidator(encodable)] | None = None
    """Just this one, which must exist."""


class StartRecording(RecorderCommand):
    path: Annotated[FilePath, Field(min_length=1, max_length=4096)]
    """Absolute, or a plain name in the data directory's `recordings`. A gateway allows only the latter."""
    signals: Annotated[tuple[Key, ...], Field(max_length=65536)] = ()
    duration_s: Annotated[float, Field(gt=0, le=1e9)] | None = None
    pre_roll_s: Annotated[float, Field(ge=0, le=MAX_PRE_ROLL_S)] = 0.0


class StopRecording(RecorderCommand):
    pass


class KeepShot(RecorderCommand):
    trigger: TriggerName = DEFAULT_TRIGGER
    capture_number: int | None = None
    """By default the trigger's last. A capture that is kept already gives its shot."""
    capture_time_ns: int | None = None
    """Numbers begin again with the hub, so only its time tells a capture from a later one of that number."""
    number: _Number | None = None
    label: _Label = ""
    pinned: bool = False


class KeepAll(RecorderCommand):
    trigger: TriggerName = DEFAULT_TRIGGER
    is_on: bool = True


class NumberShots(RecorderCommand):
    next_number: _Number | None = None
    """The next shot's, from which the hub counts on."""
    signal: Key | None = None
    """Its value at the trigger instant is a shot's number. Empty returns to counting."""


class ChangeShot(RecorderCommand):
    name: _ShotName
    label: _Label | None = None
    pinned: bool | None = None


class DeleteShot(RecorderCommand):
    name: _ShotName
