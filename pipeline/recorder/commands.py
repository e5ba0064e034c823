"""The recorder's commands. Each has one line in `CommandHandler.handlers`, and most are one call."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

from cachetools import FIFOCache

from pipeline.bus.server import Handlers
from pipeline.errors import PipelineError, reason_of
from pipeline.protocol import recorder as bus
from pipeline.protocol.messages import Refused
from pipeline.protocol.schema import Message
from pipeline.protocol.triggers import WantHolds
from pipeline.recorder.context import Context
from pipeline.recorder.recordings import Recordings
from pipeline.recorder.shot_folder import Shot, ShotFolder
from pipeline.recorder.shots import ShotKeeper

REMEMBERED_REQUESTS = 256

Command = TypeVar("Command", bound=bus.RecorderCommand)


class CommandHandler:
    """Answers each command with the recorder's state, or refuses it.

    A question is answered in the main loop, and must wait for nothing. Changes are made one at a time on
    `command_thread`, and only once each, however often a client repeats its request.
    """

    def __init__(
        self,
        context: Context,
        recordings: Recordings,
        shot_folder: ShotFolder,
        shots: ShotKeeper,
        command_thread: Executor,
    ) -> None:
        self._context, self._recordings, self._folder, self._shots = context, recordings, shot_folder, shots
        self._command_thread = command_thread
        self._replies = FIFOCache[str, Message](REMEMBERED_REQUESTS)
        # A recording may be on any disk, and listing a slow one must not hold up a stop.
        listing_thread = ThreadPoolExecutor(1, "listing")
        self.handlers: Handlers[Message | Future[Message]] = {
            bus.GetRecorder: self._get_state,
            bus.ListShots: self._list_shots,
            bus.ListRecordings: lambda command: listing_thread.submit(self._list_recordings, command),
            bus.ReportDamage: lambda command: command_thread.submit(self._report_damage, command),
            WantHolds: context.held_ranges.request,
            bus.StartRecording: self._timed_change(recordings.start),
            bus.StopRecording: self._timed_change(lambda _, asked_ns: recordings.stop(asked_ns)),
            bus.KeepShot: self._change(shots.keep),
            bus.KeepAll: self._change(shots.keep_all),
            bus.NumberShots: self._change(shots.set_numbering),
            bus.ChangeShot: self._change(self._change_shot),
            bus.DeleteShot: self._change(self._delete_shot),
        }

    def _get_state(self, command: bus.GetRecorder) -> Message:
        recording = self._recordings.status_of(command.recording_id)
        return self._state().model_copy(update={"recording": recording})

    def _list_shots(self, command: bus.ListShots) -> Message:
        return self._state([self._folder.find(command.name)] if command.name else self._folder.shots.values())

    def _list_recordings(self, command: bus.ListRecordings) -> Message:
        listed = self._recordings.listing.list(self._recordings.status)
        if command.name is not None:
            listed = tuple(each for each in listed if each.name == command.name)
            if not listed:
                raise PipelineError(f"there is no recording {command.name!r}; see `streamhub record list`")
        return self._state().model_copy(update={"recordings": listed})

    def _report_damage(self, report: bus.ReportDamage) -> Message:
        self._context.note_damage(report.files)
        return self._state()

    def _change_shot(self, command: bus.ChangeShot) -> Shot:
        changes = command.model_dump(include={"label", "pinned"}, exclude_none=True)
        return self._folder.change(command.name, **changes)

    def _delete_shot(self, command: bus.DeleteShot) -> None:
        self._folder.delete(command.name, "on request")
        self._folder.evict()

    def _change(self, change: Callable[[Command], Shot | None]) -> Callable[[Command], Future[Message]]:
        """A handler that queues `change` for the command thread. The reply names any shot that it returns."""
        return self._timed_change(lambda command, _: change(command))

    def _timed_change(
        self, change: Callable[[Command, int], Shot | None]
    ) -> Callable[[Command], Future[Message]]:
        """As `_change`, and `change` is also given the time at which the command arrived."""

        def carry_out(command: Command, asked_ns: int) -> Message:
            if command.request_id in self._replies:
                return self._replies[command.request_id]
            reply: Message
            try:
                shot = change(command, asked_ns)
                reply = self._state([shot] if shot else [])
            except PipelineError as error:
                reply = Refused.of(error)
            except OSError as error:
                reply = Refused(reason=f"cannot change {self._context.shots_dir} ({reason_of(error)})")
            if command.request_id:
                self._replies[command.request_id] = reply
            return reply

        return lambda command: self._command_thread.submit(carry_out, command, self._context.now_ns())

    def _state(self, named: Iterable[Shot] = ()) -> bus.RecorderState:
        revision, rules = self._folder.revision, self._shots.rules
        shots = self._folder.shots.values()
        return bus.RecorderState(
            recording=self._recordings.status,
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
