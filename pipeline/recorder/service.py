"""The recorder's main loop. It only passes messages, so it answers however far behind the writing is."""

from __future__ import annotations

import os
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress

import zmq

from pipeline.bus import client, endpoints
from pipeline.bus.changes import Incoming
from pipeline.errors import HubUnavailableError, PipelineError
from pipeline.protocol.messages import GetState, HubState, Message, Refused, decode
from pipeline.protocol.recorder import GetRecorder, ListRecordings, ListShots, RecorderCommand, ReportDamage
from pipeline.protocol.triggers import TriggerStates, WantHolds
from pipeline.recorder.access import set_access
from pipeline.recorder.commands import CommandHandler
from pipeline.recorder.context import Context
from pipeline.runtime.instance import Instance
from pipeline.runtime.locks import lock_exclusively
from pipeline.runtime.users import share_socket

MAX_COMMAND_BYTES = 8 * 2**20
NICENESS = 3
"""Where processors are short, ingests come first: they cannot catch up later."""
IDLE_WAIT_S, BUSY_WAIT_S = 0.1, 0.005
ENDING_S = 7.0
"""supervisord waits 8 s."""


def serve(instance: Instance, stopping: threading.Event) -> None:
    os.nice(NICENESS)
    if (state := _await_hub(instance, stopping)) is None:
        return
    with ExitStack() as stack:
        if (lock_fd := lock_exclusively(instance.run_dir / "streamhub-recorder.lock")) is None:
            raise PipelineError(f"the hub in {instance.run_dir} already has a recorder")
        stack.callback(os.close, lock_fd)
        commands = stack.enter_context(endpoints.open_socket(zmq.ROUTER))
        commands.maxmsgsize = MAX_COMMAND_BYTES
        commands.bind(instance.endpoint(endpoints.RECORDER_COMMANDS))
        share_socket(instance, endpoints.RECORDER_COMMANDS, state.settings.group)
        triggers = client.Subscriber(instance, TriggerStates, endpoint=endpoints.TRIGGER_STATE)
        stack.callback(triggers.close)
        context = stack.enter_context(closing(Context(instance, state)))
        set_access(context)
        service = stack.enter_context(closing(_Service(context, commands, triggers)))
        while not stopping.is_set():
            service.turn()


def _await_hub(instance: Instance, stopping: threading.Event) -> HubState | None:
    while not stopping.is_set():
        with suppress(HubUnavailableError):
            return client.request(instance, GetState(), HubState, timeout_s=0.3)
    return None


class _Service:
    def __init__(self, context: Context, commands: zmq.Socket[bytes], triggers: client.Subscriber) -> None:
        self._context, self._commands, self._triggers = context, commands, triggers
        self._desk, self._ending = CommandHandler(context), threading.Event()
        self._clerk, self._writer = ThreadPoolExecutor(1, "commands"), ThreadPoolExecutor(1, "writing")
        self._lister = ThreadPoolExecutor(1, "listing")
        """A recording may be on any disk, and a slow one must not hold up a stop."""
        self._replies: list[tuple[Incoming, Future[Message]]] = []
        self._routine: Future[None] | None = None
        self._writing: Future[None] | None = None
        self._last_number = 0
        self._trigger_names: frozenset[str] | None = None
        self._followed_names: frozenset[str] | None = None

    def turn(self) -> None:
        wait_s = BUSY_WAIT_S if self._replies else IDLE_WAIT_S
        zmq.select([self._commands, self._triggers.socket], [], [], wait_s)
        if self._commands.poll(0):
            self._take(Incoming(self._commands.recv_multipart(copy=False)))
        for incoming, reply in [each for each in self._replies if each[1].done()]:
            self._replies.remove((incoming, reply))
            self._commands.send_multipart(incoming.answered(reply.result()))
        for states in self._triggers.receive():
            assert isinstance(states, TriggerStates)
            self._last_number = states.last_number
            self._trigger_names = frozenset(status.name for status in states.triggers)
        # A fault in another thread is raised here, so that supervisord starts a successor.
        if self._routine and self._routine.done():
            self._routine = self._routine.result()
        if self._writing and self._writing.done():
            self._writing = self._writing.result()
        names = self._trigger_names
        if self._routine is None and names is not None and names != self._followed_names:
            self._followed_names = names
            self._routine = self._clerk.submit(self._desk.shots.follow_triggers, names)
        if self._routine is None and self._desk.has_routine(self._last_number):
            self._routine = self._clerk.submit(self._desk.do_routine)
        if self._writing is None and self._desk.has_writing:
            self._writing = self._writer.submit(self._write)

    def close(self) -> None:
        self._ending.set()
        self._context.has_work.set()
        jobs = [*filter(None, (self._routine, self._writing)), self._clerk.submit(lambda: None)]
        is_stuck = bool(wait(jobs, ENDING_S).not_done)  # Such as on kernels that are still being compiled.
        self._desk.close()
        if is_stuck:
            os._exit(0)

    def _take(self, incoming: Incoming) -> None:
        reply: Message
        try:
            command = decode(incoming.frames)
        except ValueError as error:
            reply = Refused(reason=f"not a message of this version of the hub ({str(error)[:200]})")
        else:
            if isinstance(command, GetRecorder | ListShots):
                reply = self._desk.look(command)
            elif isinstance(command, ListRecordings):
                self._replies.append((incoming, self._lister.submit(self._desk.list_recordings, command)))
                return
            elif isinstance(command, WantHolds):
                reply = self._context.held_ranges.want(command)
            elif isinstance(command, RecorderCommand):
                self._replies.append(
                    (incoming, self._clerk.submit(self._desk.obey, command, self._context.now_ns()))
                )
                return
            elif isinstance(command, ReportDamage):
                self._replies.append((incoming, self._clerk.submit(self._desk.take_report, command)))
                return
            else:
                reply = Refused(reason=f"{type(command).__name__} is not a command for the recorder")
        self._commands.send_multipart(incoming.answered(reply))

    def _write(self) -> None:
        try:
            self._context.hub()
        except HubUnavailableError:  # It is tried again.
            return
        from pipeline.recorder.writing import Writing

        Writing(self._context, self._desk.recordings, self._desk.shot_folder).run(self._ending)
