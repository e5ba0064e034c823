"""A hub's recordings and shots as a script uses them, the same over any connection."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from pipeline.errors import PipelineError
from pipeline.protocol import recorder as bus
from pipeline.protocol.recorder import RecorderState, RecordingInfo, RecordingStatus, ShotInfo
from pipeline.protocol.triggers import DEFAULT_TRIGGER

POLL_S = 0.05

Opened = TypeVar("Opened")
"""What a recording or a shot is opened as: a Hub. That class imports this module."""


class _Handle(Generic[Opened]):
    """What `Recorder` and `Shots` share: a way to send the recorder commands, and to open what it wrote."""

    def __init__(
        self, ask: Callable[[bus.RecorderCommand], RecorderState], open_archive: Callable[[str, str], Opened]
    ) -> None:
        self._ask_hub, self._open_archive = ask, open_archive

    def _ask(self, kind: type[bus.RecorderCommand], /, **fields: Any) -> RecorderState:
        return self._ask_hub(kind.checked(**fields))


class Recorder(_Handle[Opened]):
    """The hub makes one recording at a time, and goes on when the script has ended."""

    def __init__(
        self,
        ask: Callable[[bus.RecorderCommand], RecorderState],
        open_archive: Callable[[str, str], Opened],
        recording_path: Callable[[str | os.PathLike[str]], str],
    ) -> None:
        super().__init__(ask, open_archive)
        self._recording_path = recording_path

    def start(
        self,
        path: str | os.PathLike[str],
        signals: Sequence[str] | None = None,
        *,
        duration_s: float | None = None,
        pre_roll_s: float = 0.0,
    ) -> RecordingStatus:
        """Every sample that arrives once this has returned is in the recording. The path must be new."""
        keys = (signals,) if isinstance(signals, str) else tuple(signals or ())
        if signals is not None and not keys:
            raise PipelineError("no signal is chosen; name some, or leave the choice out to record all")
        fields = {"signals": keys, "duration_s": duration_s, "pre_roll_s": pre_roll_s}
        state = self._ask(bus.StartRecording, path=self._recording_path(path), **fields)
        assert state.recording
        return state.recording

    def stop(self) -> RecordingStatus:
        """Returns once all that had arrived is on disk."""
        return self._wait(self._ask(bus.StopRecording).recording, None)

    def wait(
        self, timeout_s: float | None = None, recording: RecordingStatus | None = None
    ) -> RecordingStatus:
        """Until the newest recording has ended, or the one that `start` gave. Raises TimeoutError if not."""
        return self._wait(self._renewed(recording) if recording else self.status().recording, timeout_s)

    def status(self) -> RecorderState:
        return self._ask(bus.GetRecorder)

    def list(self) -> Sequence[RecordingInfo]:
        """Oldest first: those that this hub has made, and any others in its `recordings` folder."""
        return self._ask(bus.ListRecordings).recordings

    def open(self, name: str) -> Opened:
        """One from the list that has ended. It is read as a hub is, on a remote hub too."""
        (info,) = self._ask(bus.ListRecordings, name=name).recordings
        if info.state in ("recording", "finishing"):
            raise PipelineError(f"{info.name!r} is still being recorded; stop it first")
        return self._open_archive(bus.RECORDING_PREFIX + info.name, info.path)

    def _wait(self, recording: RecordingStatus | None, timeout_s: float | None) -> RecordingStatus:
        if recording is None:
            raise PipelineError("nothing is being recorded")
        began_s = time.monotonic()
        while recording.state in ("recording", "finishing"):
            if timeout_s is not None and time.monotonic() - began_s >= timeout_s:
                raise TimeoutError(f"the recording has not ended in {timeout_s:g} s")
            time.sleep(POLL_S)
            recording = self._renewed(recording)
        if recording.state == "failed":
            raise PipelineError("; ".join(recording.notes))
        return recording

    def _renewed(self, recording: RecordingStatus) -> RecordingStatus:
        """Another recording may have begun since it was last asked about."""
        found = self._ask(bus.GetRecorder, recording_id=recording.request_id).recording
        if found is None:
            raise PipelineError(f"the hub was restarted, which cut {recording.path} short")
        if found.request_id != recording.request_id:
            raise PipelineError(
                f"the hub no longer knows how {recording.path} ended; open it, and read its notes"
            )
        return found


class Shots(_Handle[Opened]):
    """The captures that the hub keeps on disk. A shot is named by its number, or by its `name`."""

    def list(self) -> Sequence[ShotInfo]:
        """Oldest first."""
        return self._ask(bus.ListShots).shots

    def info(self, shot: int | str) -> ShotInfo:
        return self._ask(bus.ListShots, name=str(shot)).shots[0]

    def open(self, shot: int | str) -> Opened:
        """It is read as a hub is, and its trigger instant is `info(shot).capture.time_ns`."""
        info = self._once_kept(self.info(shot))
        return self._open_archive(info.name, info.path)

    def path(self, shot: int | str) -> str:
        """Its folder on the hub's machine, once it is on disk."""
        return self._once_kept(self.info(shot)).path

    def keep(
        self,
        trigger: str = DEFAULT_TRIGGER,
        *,
        capture_number: int | None = None,
        capture_time_ns: int | None = None,
        number: int | None = None,
        label: str = "",
        pinned: bool = False,
    ) -> ShotInfo:
        """Keep a trigger's last capture, or a recent one. Returns once it is on disk."""
        capture = {"trigger": trigger, "capture_number": capture_number, "capture_time_ns": capture_time_ns}
        fields = {"number": number, "label": label, "pinned": pinned}
        return self._once_kept(self._ask(bus.KeepShot, **capture, **fields).shots[0])

    def keep_all(self, trigger: str = DEFAULT_TRIGGER, is_on: bool = True) -> None:
        """Keep each capture of a trigger from now on, across restarts too."""
        self._ask(bus.KeepAll, trigger=trigger, is_on=is_on)

    def number_from(self, source: int | str) -> None:
        """Count on from a number, or give each shot the value that a signal has at its trigger instant."""
        fields = {"signal": source} if isinstance(source, str) else {"next_number": source, "signal": ""}
        self._ask(bus.NumberShots, **fields)

    def label(self, shot: int | str, text: str) -> ShotInfo:
        return self._ask(bus.ChangeShot, name=str(shot), label=text).shots[0]

    def pin(self, shot: int | str, pinned: bool = True) -> ShotInfo:
        """The budget never evicts a pinned shot, and it cannot be deleted until it is unpinned."""
        return self._ask(bus.ChangeShot, name=str(shot), pinned=pinned).shots[0]

    def delete(self, shot: int | str) -> None:
        self._ask(bus.DeleteShot, name=str(shot))

    def _once_kept(self, info: ShotInfo) -> ShotInfo:
        while info.state == "writing":
            time.sleep(POLL_S)
            info = self.info(info.name)
            if info.state == "writing" and info.notes:
                raise PipelineError("; ".join(info.notes))
        return info
