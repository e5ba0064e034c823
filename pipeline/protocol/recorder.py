"""What the recorder process is told, and what it answers. Times are the hub's wall time."""

from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field

from pipeline.protocol.schema import Command, Message, RetryId, command, from_a_client
from pipeline.protocol.settings import LARGEST, FilePath
from pipeline.protocol.spelling import Json, Spelt, Wire, read_fields, write_fields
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
MAX_PLAIN_NAME_BYTES = 200
"""A file system allows 255, and the recorder may add to a name."""

_Label = Annotated[str, Field(max_length=MAX_LABEL_CHARACTERS), AfterValidator(encodable)]
_Number = Annotated[int, Field(ge=0, le=LARGEST)]
_ShotName = Annotated[
    str, Field(min_length=1, max_length=64, coerce_numbers_to_str=True), AfterValidator(encodable)
]
_Path = Annotated[str, Wire.LAST]

RecordingState = Literal["recording", "finishing", "finished", "failed"]


class _Folder(Model):
    """A recording or a shot. A client that may only watch is given its name in place of its path."""

    def to_wire(self) -> Json:
        members = write_fields(self)
        path = PurePosixPath(members["path"])
        if not path.is_absolute():
            del members["path"]
        return {"name": path.name, **members}

    @classmethod
    def from_wire(cls, members: Json) -> Self:
        return cls(**read_fields(cls, {"path": members["name"], **members}))


class RecordingStatus(_Folder):
    """A recording that is under way, or was a short time ago. In JSON it also has its folder's `name`."""

    request_id: Annotated[str, Spelt("id")]
    """The id of the command that started it."""
    path: _Path
    """On the hub's machine. Only a client that may change the hub is given it."""
    state: RecordingState
    signals: tuple[str, ...] = ()
    """Keys. An empty list means every signal."""
    start_ns: int
    """With as much of its pre-roll as there was."""
    stop_ns: int | None = None
    """Once it is known: from the start, if it has a duration."""
    samples: int = 0
    missed_samples: int = 0
    size_bytes: int = 0
    notes: tuple[str, ...] = ()
    """What it lacks, and why it failed."""


class RecordingInfo(_Folder):
    """A recording in the hub's list."""

    name: str
    """Its folder's, with `-2`, `-3` and so on if another had that name."""
    request_id: Annotated[str, Spelt("id")] = ""
    """Empty for one that the hub found in its folder and has no record of. Its end is then unknown too."""
    path: _Path
    """On the hub's machine. Only a client that may change the hub is given it."""
    state: RecordingState = "finished"
    start_ns: int
    stop_ns: int | None = None
    size_bytes: int = 0
    notes: tuple[str, ...] = ()


class HistoryStatus(Model):
    """The rolling history on disk."""

    budget_bytes: int = 0
    """0 if there is no history."""
    size_bytes: int = 0
    oldest_ns: int | None = None
    oldest_raw_ns: int | None = None
    """From this time on, no signal has lost its raw samples."""
    missed_samples: int = 0


class ShotInfo(_Folder):
    """A capture that is kept on disk."""

    name: str
    """Its number, with `-2`, `-3` and so on if others had that number before. No two shots have one name."""
    number: int
    state: Literal["writing", "kept"] = "kept"
    label: str = ""
    pinned: bool = False
    capture: Annotated[CaptureInfo, Wire.LAST]
    settings: Annotated[TriggerSettings, Wire.LAST]
    """Those that it was taken with."""
    path: _Path
    """On the hub's machine. Only a client that may change the hub is given it."""
    size_bytes: int = 0
    notes: tuple[str, ...] = ()
    """What it lacks or, while it is being written, what holds that up."""


class RecorderState(Message):
    """The recorder's answer to every command. Nothing is sent unasked."""

    recording: RecordingStatus | None = None
    """The one under way, or else the last of this run."""
    history: HistoryStatus = HistoryStatus()
    keeping: tuple[str, ...] = ()
    """The triggers of which every capture is kept."""
    number_signal: str = ""
    """The signal whose value numbers each shot. If it is empty, shots are counted."""
    next_number: int = 1
    shot_count: int = 0
    shots_bytes: int = 0
    shots_revision: int = 0
    """Changes whenever the list of shots does, across restarts too."""
    warnings: tuple[str, ...] = ()
    shots: tuple[ShotInfo, ...] = ()
    """Those that the command named, made or listed, oldest first."""
    recordings: tuple[RecordingInfo, ...] = ()
    """Those that the command listed, oldest first."""


# Commands


class RecorderCommand(Command[RecorderState]):
    """A command that the recorder carries out. It is answered at once, so a client that wants to wait for
    the outcome asks again."""

    request_id: RetryId = ""


@command("getRecorder", right="watch", reply="recorder")
class GetRecorder(RecorderCommand):
    """Asks for the recorder's state."""

    recording_id: Annotated[Annotated[str, Field(max_length=64)] | None, Field(alias="recording")] = None
    """The `id` of one of the last 16 recordings, which the answer then has in place of the newest."""


@command("listShots", right="watch", reply="recorder")
class ListShots(RecorderCommand):
    """Lists every shot."""

    name: Annotated[_ShotName | None, Field(alias="shot")] = None
    """Just the one with this name or number, which must exist."""


@command("listRecordings", right="watch", reply="recorder")
class ListRecordings(RecorderCommand):
    """Lists every recording. A client that may only watch is given, and can read, only those in the data
    directory's `recordings`."""

    name: Annotated[str, Field(max_length=MAX_RECORDING_NAME), AfterValidator(encodable)] | None = None
    """Just this one, which must exist."""


def _plain_name(name: str) -> str:
    is_path = "/" in name or "\\" in name or name.startswith((".", "~"))
    if is_path or not (name.isprintable() and name.strip() and len(name.encode()) <= MAX_PLAIN_NAME_BYTES):
        raise ValueError(
            f"over the network a recording gets a plain name such as run-12, not {name[:80]!r}: up to"
            f" {MAX_PLAIN_NAME_BYTES} bytes, with no slash, and no . or ~ at its start"
        )
    return name


@command("startRecording", right="change", reply="recorder")
class StartRecording(RecorderCommand):
    """Starts a recording, in a folder that must be new."""

    path: Annotated[
        FilePath,
        Field(alias="name", min_length=1, max_length=4096),
        from_a_client(Annotated[str, AfterValidator(_plain_name)]),
    ]
    """A plain name of up to 200 bytes, for a folder in the data directory's `recordings`. Only on the bus may
    it be an absolute path."""
    signals: Annotated[
        tuple[Key, ...], Field(max_length=65536), from_a_client(Annotated[list[str], Field(min_length=1)])
    ] = ()
    """Keys. By default, every signal."""
    duration_s: Annotated[float, Field(gt=0, le=1e9), from_a_client(float)] | None = None
    pre_roll_s: Annotated[float, Field(ge=0, le=MAX_PRE_ROLL_S), from_a_client(float)] = 0.0
    """How much of the past it begins with."""


@command("stopRecording", right="change", reply="recorder")
class StopRecording(RecorderCommand):
    """Ends the recording. Its state is `finishing` until all that had arrived is on disk."""


@command("keepShot", right="change", reply="recorder")
class KeepShot(RecorderCommand):
    """Keeps a capture as a shot, whose state is `writing` until it is on disk."""

    trigger: TriggerName = DEFAULT_TRIGGER
    capture_number: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    """By default the trigger's last. A capture that is kept already gives its shot."""
    capture_time_ns: Annotated[Annotated[int, Field(ge=-(2**63), lt=2**63)] | None, Field(alias="trigNs")] = (
        None
    )
    """A capture with another time is refused. Numbers begin again with the hub, so they alone may mislead."""
    number: _Number | None = None
    """The shot's."""
    label: _Label = ""
    pinned: bool = False


@command("keepAllShots", right="change", reply="recorder")
class KeepAll(RecorderCommand):
    """Keeps each capture of a trigger from now on, across restarts too, until the trigger is removed."""

    trigger: TriggerName = DEFAULT_TRIGGER
    is_on: Annotated[bool, Field(alias="enabled")] = True


@command("numberShots", right="change", reply="recorder")
class NumberShots(RecorderCommand):
    """Says how shots are numbered."""

    next_number: _Number | None = None
    """The next shot's, from which the hub counts on."""
    signal: Key | None = None
    """Its value at the trigger instant is a shot's number. An empty key returns to counting."""


@command("changeShot", right="change", reply="recorder")
class ChangeShot(RecorderCommand):
    """Labels, pins or unpins a shot."""

    name: Annotated[_ShotName, Field(alias="shot")]
    """Its name or number."""
    label: _Label | None = None
    pinned: bool | None = None


@command("deleteShot", right="change", reply="recorder")
class DeleteShot(RecorderCommand):
    """Deletes a shot, unless it is pinned."""

    name: Annotated[_ShotName, Field(alias="shot")]
    """Its name or number."""


class ReportDamage(Message):
    """Any process may read the history, so the one that meets damage tells the recorder, which warns all."""

    is_change = False

    files: Annotated[tuple[FilePath, ...], Field(max_length=MAX_DAMAGED_FILES)]
    """Relative to the history's folder."""
