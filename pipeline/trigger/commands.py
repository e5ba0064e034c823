"""The handlers of the trigger process's commands. A refusal is a PipelineError, and changes nothing.

A new message needs a method and a row in `handlers`. A new action of TriggerCommand needs a case in `_act`.
"""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import assert_never

from pydantic import ValidationError

from pipeline.analysis.detector import check_type
from pipeline.bus.server import Handlers
from pipeline.errors import PipelineError, UnknownSignalError
from pipeline.protocol.schema import Message
from pipeline.protocol.triggers import (
    DEFAULT_TRIGGER,
    MAX_TRIGGERS,
    GetCaptures,
    GetTriggers,
    HoldNotes,
    TriggerCommand,
    TriggerSettings,
    TriggerStates,
    WantHolds,
)
from pipeline.runtime.validation import field_error
from pipeline.trigger.engine import Engine
from pipeline.trigger.events import LocatedSignal
from pipeline.trigger.machine import Machine

log = logging.getLogger(__name__)

REMEMBERED_REQUESTS = 256


class Commands:
    """Carries out commands on an engine. `clock` gives the same time that the engine's ticks get."""

    def __init__(self, engine: Engine, clock: Callable[[], int]) -> None:
        self._engine, self._clock = engine, clock
        self._served: deque[str] = deque(maxlen=REMEMBERED_REQUESTS)
        self.handlers: Handlers[Message] = {
            TriggerCommand: self.change_trigger,
            WantHolds: self.want_holds,
            GetCaptures: lambda command: engine.captures(command.after_number),
            GetTriggers: lambda _: engine.states,
        }

    def change_trigger(self, command: TriggerCommand) -> TriggerStates:
        """A command that is sent again, since its reply was late, is carried out only once."""
        engine, now_ns = self._engine, self._clock()
        if command.request_id not in self._served:
            engine.refresh(now_ns)
            starts_afresh = self._act(command, now_ns)
            self._served.append(command.request_id)
            opposites = {"lock": "unlock", "stop": "resume"} if command.flag is False else {}
            log.info("%s %r", opposites.get(command.action, command.action), command.name)
            engine.trigger_changed(command.name, now_ns, starts_afresh=starts_afresh)
        return engine.states

    def want_holds(self, command: WantHolds) -> HoldNotes:
        engine, now_ns = self._engine, self._clock()
        engine.refresh(now_ns)
        notes = engine.hold_manager.want(command, engine.hub.state, engine.progress, now_ns)
        engine.announce(now_ns)
        return HoldNotes(notes=notes)

    def _act(self, command: TriggerCommand, now_ns: int) -> bool:
        """Returns whether the trigger is to start afresh from the next sample."""
        machines = self._engine.machines
        name, action = command.name, command.action
        machine = machines.get(name) or Machine()
        if name not in machines and action != "set":
            raise PipelineError(f"there is no trigger {name!r}; there are {', '.join(map(repr, machines))}")
        if name not in machines and len(machines) >= MAX_TRIGGERS:
            raise PipelineError(f"the hub is limited to {MAX_TRIGGERS} triggers; remove one")
        if machine.is_locked and action not in ("arm", "lock"):
            raise PipelineError(f"trigger {name!r} is locked; unlock it first")
        was_armed = machine.is_armed
        match action:
            case "set":
                has_changed = machine.change(self._changed(machine.settings, command))
                machine.is_locked = bool(command.flag)
                machines[name] = machine
                return has_changed
            case "arm":
                # Arming again would drop an event that is on its way, which a lock is there to prevent.
                if machine.is_locked and was_armed:
                    return False
                machine.arm()
                return True
            case "disarm":
                machine.disarm()
            case "stop":
                machine.stop(not machine.is_stopped if command.flag is None else command.flag, now_ns)
            case "lock":
                machine.is_locked = command.flag is not False
            case "force":
                if not machine.has_room(now_ns):
                    raise PipelineError(f"trigger {name!r} has too many captures under way; wait for them")
                machine.fire("forced", *self._newest(machine.settings.signal, now_ns), now_ns)
            case "remove":
                del machines[name]
                if name == DEFAULT_TRIGGER:
                    machines[name] = Machine()
            case _:
                assert_never(action)
        return machine.is_armed != was_armed

    def _changed(self, settings: TriggerSettings, command: TriggerCommand) -> TriggerSettings:
        try:
            settings = TriggerSettings.model_validate(settings.model_dump() | command.changes)
        except ValidationError as error:
            raise field_error(error, lead="bad trigger: ") from None
        with suppress(UnknownSignalError):  # Its producer may be off. The trigger waits, and says so.
            found = LocatedSignal(self._engine.hub, settings.signal)
            for signal in found.store.signals():
                if signal.name == found.key.name:
                    check_type(settings, signal.dtype)
        return settings

    def _newest(self, key: str, now_ns: int) -> tuple[int, int]:
        """When a forced capture fires, and on which source's clock.

        That is the newest sample of the trigger's signal; or else of any source that is sending; or else now.
        """
        hub, progress = self._engine.hub, self._engine.progress
        with suppress(UnknownSignalError):
            found = LocatedSignal(hub, key)
            extent = found.reader.extent()
            if extent:
                return extent[1], found.number
        for each in progress.values():
            each.update(now_ns)
        flowing = (
            (each.reached_ns, number) for number, each in progress.items() if not each.is_stalled(now_ns)
        )
        return max(flowing, default=(hub.state.correction.wall_ns(now_ns), 0))
