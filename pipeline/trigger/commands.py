"""What each command does to the triggers. A refusal is a PipelineError, and changes nothing."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from pydantic import ValidationError

from pipeline.analysis.detector import check_type
from pipeline.client.local import LocalHub
from pipeline.errors import PipelineError, UnknownSignalError
from pipeline.protocol.triggers import DEFAULT_TRIGGER, MAX_TRIGGERS, TriggerCommand, TriggerSettings
from pipeline.runtime.validation import field_error
from pipeline.trigger.machine import Machine
from pipeline.trigger.survey import Progress
from pipeline.trigger.watch import Located


def obey(
    command: TriggerCommand,
    machines: dict[str, Machine],
    hub: LocalHub,
    progress: Mapping[int, Progress],
    now_ns: int,
) -> bool:
    """Returns whether the trigger is to start afresh from the next sample."""
    name, action = command.name, command.action
    machine = machines.get(name) or Machine()
    if name not in machines and action != "set":
        raise PipelineError(f"there is no trigger {name!r}; there are {', '.join(map(repr, machines))}")
    if name not in machines and len(machines) >= MAX_TRIGGERS:
        raise PipelineError(f"the hub is limited to {MAX_TRIGGERS} triggers; remove one")
    if machine.is_locked and action not in ("arm", "lock"):
        raise PipelineError(f"trigger {name!r} is locked; unlock it first")
    was_watching = machine.is_watching
    match action:
        case "set":
            has_changed = machine.change(_changed(machine.settings, command, hub))
            machine.is_locked = bool(command.flag)
            machines[name] = machine
            return has_changed
        case "arm":
            # Arming again would drop an event that is on its way, which a lock is there to prevent.
            if machine.is_locked and was_watching:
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
            machine.fire("forced", *_newest(machine.settings.signal, hub, progress, now_ns), now_ns)
        case "remove":
            del machines[name]
            if name == DEFAULT_TRIGGER:
                machines[name] = Machine()
    return machine.is_watching != was_watching


def _changed(settings: TriggerSettings, command: TriggerCommand, hub: LocalHub) -> TriggerSettings:
    try:
        settings = TriggerSettings.model_validate(settings.model_dump() | command.changes)
    except ValidationError as error:
        raise field_error(error, lead="bad trigger: ") from None
    with suppress(UnknownSignalError):  # Its producer may be off. The trigger waits, and says so.
        found = Located(hub, settings.signal)
        for signal in found.store.signals():
            if signal.name == found.key.name:
                check_type(settings, signal.dtype)
    return settings


def _newest(key: str, hub: LocalHub, progress: Mapping[int, Progress], now_ns: int) -> tuple[int, int]:
    """The time of the signal's newest sample, and its source's number; or else of any source; or else now."""
    with suppress(UnknownSignalError):
        found = Located(hub, key)
        if extent := found.history.extent():
            return extent[1], found.number
    for each in progress.values():
        each.update(now_ns)
    flowing = ((each.reached_ns, number) for number, each in progress.items() if not each.is_stalled(now_ns))
    return max(flowing, default=(hub.state.correction.wall_ns(now_ns), 0))
