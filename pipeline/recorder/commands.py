"""Carry out the recorder's commands, and say how things stand."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from cachetools import FIFOCache

from pipeline.errors import PipelineError
from pipeline.protocol import recorder as bus
from pipeline.protocol.messages import Message, Refused
from pipeline.recorder.access import set_access
from pipeline.recorder.context import Context
from pipeline.recorder.disk import OpenFolder, reason
from pipeline.recorder.recordings import Recordings
from pipeline.recorder.shot_folder import Shot, ShotFolder
from pipeline.recorder.shots import Shots
from pipeline.recorder.state import Saved
from pipeline.text import printable

REMEMBERED_REQUESTS = 256
_HISTORY_FILE = re.compile(r"source-[^/]+/[0-9][^/]*/\w[^/]*")


class CommandHandler:
    def __init__(self, context: Context) -> None:
        self._saved = saved = Saved(context)
        self._data_folder, self._shots_folder = OpenFolder(context.data_dir), OpenFolder(context.shots_dir)
        self._context, self.recordings, self.shot_folder = (
            context,
            Recordings(context, saved),
            ShotFolder(context),
        )
        self.shots = Shots(context, saved, self.shot_folder)
        self._served = FIFOCache[str, Message](REMEMBERED_REQUESTS)
        self.shot_folder.evict()

    @property
    def has_writing(self) -> bool:
        """Or will have at a moment's notice."""
        return bool(
            self._context.settings.history_bytes
            or self.recordings.open_plan
            or self.recordings.interrupted
            or self.shots.rules.keeping
            or self.shot_folder.unwritten()
        )

    def has_routine(self, last_number: int) -> bool:
        """Whether `do_routine` has anything to do, given the number of the newest capture."""
        has_moved = self._data_folder.is_replaced or self._shots_folder.is_replaced
        return has_moved or bool(self._saved.run.damaged) or self.shots.has_routine(last_number)

    def do_routine(self) -> None:
        """The hub makes a data directory again if it is renamed or deleted, and keeping goes on there."""
        if self._data_folder.is_replaced:
            self._data_folder.reopen()
            if self._context.data_dir.exists():
                set_access(self._context)
                self.shots.save_again()
                self.recordings.save_open()
                self.recordings.listing.save()
        if self._shots_folder.is_replaced:
            self._shots_folder.reopen()
            self.shot_folder.relist()
        self._note_damage()
        self.shots.follow()

    def close(self) -> None:
        """The run directory may have been made again, without the recorder's file."""
        self._saved.change_run()

    def look(self, command: bus.GetRecorder | bus.ListShots) -> Message:
        """It waits for nothing, and may be called while another thread is in `obey`."""
        if isinstance(command, bus.GetRecorder):
            recording = self.recordings.status_of(command.recording_id)
            return self._state().model_copy(update={"recording": recording})
        try:
            return self._state(
                [self.shot_folder.find(command.name)] if command.name else self.shot_folder.shots.values()
            )
        except PipelineError as error:
            return Refused(reason=str(error))

    def list_recordings(self, command: bus.ListRecordings) -> Message:
        """It waits for their disks, and may be called while another thread is in `obey`."""
        listed = self.recordings.listing.list(self.recordings.status)
        if command.name is not None:
            listed = tuple(each for each in listed if each.name == command.name)
            if not listed:
                return Refused(reason=f"there is no recording {command.name!r}; see `streamhub record list`")
        return self._state().model_copy(update={"recordings": listed})

    def obey(self, command: bus.RecorderCommand, asked_ns: int) -> Message:
        if (reply := self._served.get(command.request_id)) is None:
            try:
                shot = self._carry_out(command, asked_ns)
                reply = self._state([shot] if shot else [])
            except PipelineError as error:
                reply = Refused.of(error)
            except OSError as error:
                reply = Refused(reason=f"cannot change {self._context.shots_dir} ({reason(error)})")
            if command.request_id:
                self._served[command.request_id] = reply
        return reply

    def take_report(self, report: bus.ReportDamage) -> Message:
        self._note_damage(report.files)
        return self._state()

    def _carry_out(self, command: bus.RecorderCommand, asked_ns: int) -> Shot | None:
        match command:
            case bus.StartRecording():
                self.recordings.start(command, asked_ns)
            case bus.StopRecording():
                self.recordings.stop(asked_ns)
            case bus.KeepShot():
                return self.shots.keep(command)
            case bus.KeepAll():
                self.shots.keep_all(command)
            case bus.NumberShots():
                self.shots.number(command)
            case bus.ChangeShot():
                changes = command.model_dump(include={"label", "pinned"}, exclude_none=True)
                return self.shot_folder.change(command.name, **changes)
            case bus.DeleteShot():
                self.shot_folder.delete(command.name, "on request")
                self.shot_folder.evict()
            case _:
                raise PipelineError(f"{type(command).__name__} is not a command for the recorder")
        return None

    def _note_damage(self, files: Iterable[str] = ()) -> None:
        """The warning lasts until the files have been evicted."""
        history, known = self._context.history_dir, self._saved.run.damaged
        inside = (name for name in dict.fromkeys((*known, *files)) if _HISTORY_FILE.fullmatch(name))
        damaged = tuple(name for name in inside if os.path.lexists(history / name))[: bus.MAX_DAMAGED_FILES]
        if damaged != known:
            self._saved.change_run(damaged=damaged)
        warning = ""
        if damaged:
            others = " and other files" * (len(damaged) > 1)
            warning = (
                f"the history has damage, in {printable(damaged[0])}{others}, which queries give as a gap;"
                f" check the disk, and run `streamhub verify {history}`"
            )
        self._context.warn("damage", warning)

    def _state(self, named: Iterable[Shot] = ()) -> bus.RecorderState:
        revision, rules = self.shot_folder.revision, self.shots.rules
        shots = self.shot_folder.shots.values()
        return bus.RecorderState(
            recording=self.recordings.status,
            history=self._context.history,
            keeping=rules.keeping,
            number_signal=rules.number_signal,
            next_number=rules.next_number,
            shot_count=len(shots),
            shots_bytes=sum(shot.record.size_bytes for shot in shots),
            shots_revision=revision,
            warnings=self._context.warnings,
            shots=tuple(shot.info for shot in named),
        )
