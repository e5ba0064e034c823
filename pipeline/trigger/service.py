"""The trigger process's one loop: answer commands, tick the engine, publish."""

from __future__ import annotations

import gc
import os
import threading
import time
from contextlib import ExitStack, closing
from importlib import import_module
from pathlib import Path

import zmq

from pipeline.bus import endpoints
from pipeline.bus.changes import Incoming
from pipeline.client.local import LocalHub
from pipeline.errors import HubUnavailableError, PipelineError
from pipeline.protocol.messages import Message, Refused, decode, encode
from pipeline.protocol.triggers import GetCaptures, GetTriggers, TriggerCommand, WantHolds
from pipeline.protocol.wall_time import steady_now_ns
from pipeline.runtime.instance import Instance
from pipeline.runtime.locks import lock_exclusively
from pipeline.runtime.sharing import share_socket
from pipeline.trigger.engine import Engine
from pipeline.trigger.lease import Lease
from pipeline.trigger.saved import Saved
from pipeline.trigger.warmup import load_trigger_kernels

MAX_COMMAND_BYTES = 2**20
ANSWERING_S = 0.02
"""Between two ticks. Commands do not queue up behind slow ticks, and a flood of them stops no trigger."""
QUEUED_STATES = 1024
"""A burst of captures makes several messages each, and a gateway tells its clients of every one."""


def serve(instance: Instance, stopping: threading.Event) -> None:
    load_trigger_kernels()
    with ExitStack() as stack:
        if (hub := _await_hub(instance, stopping)) is None:
            return
        stack.enter_context(hub)
        if hub.state.settings.history_bytes:
            import_module("pipeline.archive.source_reader")  # Now, and not while a trigger waits.
        if (lock_fd := lock_exclusively(instance.run_dir / "streamhub-trigger.lock")) is None:
            raise PipelineError(f"the hub in {instance.run_dir} already has a trigger process")
        stack.callback(os.close, lock_fd)
        publisher = _bind(stack, hub, zmq.PUB, endpoints.TRIGGER_STATE)
        commands = _bind(stack, hub, zmq.ROUTER, endpoints.TRIGGER_COMMANDS)
        lease = stack.enter_context(closing(Lease(instance)))
        saved = Saved(instance.triggers_file, Path(hub.state.settings.data_dir))
        engine = Engine(hub, saved, lambda message: publisher.send_multipart(encode(message)))
        gc.freeze()
        while not stopping.is_set():
            engine.hear(hub.reports)
            engine.tick(_now_ns(hub))
            lease.want(*engine.windows_s)
            commands.poll(round(1000 * engine.wait_s))
            until_s = time.monotonic() + ANSWERING_S
            while time.monotonic() < until_s and commands.poll(0):
                incoming = Incoming(commands.recv_multipart(copy=False))
                commands.send_multipart(incoming.answered(_answer(engine, incoming.frames, _now_ns(hub))))
        engine.save()


def _now_ns(hub: LocalHub) -> int:
    """Steady time, so that a step of the host's clock ends no lease, holdoff or wait."""
    return steady_now_ns(hub.state.wall_offset_ns)


def _await_hub(instance: Instance, stopping: threading.Event) -> LocalHub | None:
    while not stopping.is_set():
        try:
            return LocalHub(instance.run_dir)
        except HubUnavailableError:
            stopping.wait(0.1)
    return None


def _bind(stack: ExitStack, hub: LocalHub, kind: int, name: str) -> zmq.Socket[bytes]:
    socket = stack.enter_context(endpoints.open_socket(kind))
    socket.maxmsgsize, socket.sndhwm = MAX_COMMAND_BYTES, QUEUED_STATES
    socket.bind(hub.instance.endpoint(name))
    share_socket(hub.instance, name, hub.state.settings.group)
    return socket


def _answer(engine: Engine, frames: list[bytes], now_ns: int) -> Message:
    try:
        command = decode(frames)
    except ValueError as error:
        return Refused(reason=f"not a message of this version of the hub ({str(error)[:200]})")
    try:
        if isinstance(command, TriggerCommand):
            return engine.command(command, now_ns)
        if isinstance(command, WantHolds):
            return engine.hold(command, now_ns)
    except PipelineError as error:
        return Refused.of(error)
    if isinstance(command, GetCaptures):
        return engine.captures(command.after_number)
    if isinstance(command, GetTriggers):
        return engine.states
    return Refused(reason=f"{type(command).__name__} is not a command for the trigger")
