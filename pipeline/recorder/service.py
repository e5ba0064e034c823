"""The recorder's main loop. It only passes messages, so it answers however far behind the writing is."""

from __future__ import annotations

import os
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing

from pipeline.bus.client import Subscriber, wait_for_hub
from pipeline.bus.endpoints import RECORDER_COMMANDS, TRIGGER_STATE
from pipeline.bus.server import Server
from pipeline.errors import HubUnavailableError
from pipeline.protocol.triggers import TriggerStates
from pipeline.recorder.commands import CommandHandler
from pipeline.recorder.context import Context
from pipeline.recorder.disk import OpenFolder
from pipeline.recorder.recordings import Recordings
from pipeline.recorder.shot_folder import ShotFolder
from pipeline.recorder.shots import ShotKeeper
from pipeline.runtime.instance import Instance

MAX_COMMAND_BYTES = 8 * 2**20
NICENESS = 3
"""Where processors are short, ingests come first: they cannot catch up later."""
TURN_S = 0.1
ENDING_S = 7.0
"""How long the other threads get to finish. supervisord waits 8 s."""


def serve(instance: Instance, stopping: threading.Event) -> None:
    os.nice(NICENESS)
    state = wait_for_hub(instance, stopping)
    if state is None:
        return
    server = Server(instance, RECORDER_COMMANDS, state.settings.group, max_command_bytes=MAX_COMMAND_BYTES)
    with (
        closing(server),
        closing(Subscriber(instance, TriggerStates, endpoint=TRIGGER_STATE)) as triggers,
        closing(Context(instance, state)) as context,
        closing(_Service(context, server, triggers)) as service,
    ):
        while not stopping.is_set():
            service.turn()


class _Service:
    """Hands work to the command thread and the writing thread.

    A fault in either is raised in the main loop, so that the process ends and supervisord starts a successor.
    """

    def __init__(self, context: Context, server: Server, triggers: Subscriber) -> None:
        context.set_access()
        self._context, self._server, self._triggers = context, server, triggers
        self._data_dir, self._shots_dir = OpenFolder(context.data_dir), OpenFolder(context.shots_dir)
        self._recordings, self._shot_folder = Recordings(context), ShotFolder(context)
        self._shots = ShotKeeper(context, self._shot_folder)
        self._shot_folder.evict()
        self._command_thread = ThreadPoolExecutor(1, "commands")
        self._writing_thread = ThreadPoolExecutor(1, "writing")
        self._commands = CommandHandler(
            context, self._recordings, self._shot_folder, self._shots, self._command_thread
        )
        self._upkeep: Future[None] | None = None
        self._writing: Future[None] | None = None
        self._ending = threading.Event()
        self._last_capture_number = 0
        self._trigger_names: frozenset[str] | None = None
        self._followed_names: frozenset[str] | None = None

    def turn(self) -> None:
        self._server.answer(self._commands.handlers, TURN_S, woken_by=[self._triggers])
        for states in self._triggers.receive():
            assert isinstance(states, TriggerStates)
            self._last_capture_number = states.last_number
            self._trigger_names = frozenset(status.name for status in states.triggers)
        self._upkeep, self._writing = _unless_done(self._upkeep), _unless_done(self._writing)
        names = self._trigger_names
        if self._upkeep is None and names is not None and names != self._followed_names:
            self._followed_names = names
            self._upkeep = self._command_thread.submit(self._shots.follow_triggers, names)
        if self._upkeep is None and self._needs_upkeep():
            self._upkeep = self._command_thread.submit(self._do_upkeep)
        if self._writing is None and self._needs_writing():
            self._writing = self._writing_thread.submit(self._write)

    def close(self) -> None:
        self._ending.set()
        self._context.has_work.set()
        jobs = [*filter(None, (self._upkeep, self._writing)), self._command_thread.submit(lambda: None)]
        is_stuck = bool(wait(jobs, ENDING_S).not_done)  # Such as on kernels that are still being compiled.
        self._context.saved.change()  # The run directory may have been made again, without this file.
        if is_stuck:
            os._exit(0)

    def _needs_upkeep(self) -> bool:
        if self._data_dir.is_replaced or self._shots_dir.is_replaced or self._context.saved.state.damaged:
            return True
        return self._shots.needs_upkeep(self._last_capture_number)

    def _do_upkeep(self) -> None:
        """The hub makes its data directory again if that is renamed or deleted, and work goes on there."""
        if self._data_dir.is_replaced:
            self._data_dir.reopen()
            if self._context.data_dir.exists():
                self._context.set_access()
                self._shots.save_again()
                self._recordings.save_open()
                self._recordings.listing.save()
        if self._shots_dir.is_replaced:
            self._shots_dir.reopen()
            self._shot_folder.relist()
        self._context.note_damage()
        self._shots.do_upkeep()

    def _needs_writing(self) -> bool:
        """Whether there is something to write, or may be at a moment's notice."""
        return bool(
            self._context.settings.history_bytes
            or self._recordings.open_plan
            or self._recordings.interrupted
            or self._shots.rules.keeping
            or self._shot_folder.unwritten()
        )

    def _write(self) -> None:
        try:
            self._context.hub()
        except HubUnavailableError:  # The next turn tries again.
            return
        from pipeline.recorder.writing import WritingLoop

        WritingLoop(self._context, self._recordings, self._shot_folder).run(self._ending)


def _unless_done(job: Future[None] | None) -> Future[None] | None:
    """None once a job has ended. It raises what the job raised."""
    return job.result() if job and job.done() else job
