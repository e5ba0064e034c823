"""What control does for each command. A new one needs its message in `protocol`, and a handler here.

A handler refuses by raising PipelineError. A client sends a command again until it is answered, so a second
copy must change nothing. Handlers run on the event loop, and others may run at each `await`.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from pipeline.control.admission import check_count, not_among
from pipeline.control.configuration import check_pin
from pipeline.control.hosts import find_aliases
from pipeline.control.programs import gateway_program, ingest_program
from pipeline.control.registry import boot_time_s
from pipeline.control.service import ControlService, Handler
from pipeline.errors import PipelineError
from pipeline.protocol.messages import (
    Added,
    AddSource,
    AttachGateway,
    DetachGateway,
    Done,
    FileOutcome,
    GetReports,
    GetState,
    HubState,
    ReloadConfig,
    RemoveSource,
    Reports,
    SaveSources,
    SetCalibration,
    SetLayout,
    SetMaxPoints,
    SetMonotonic,
    WantWindow,
)
from pipeline.protocol.schema import Message
from pipeline.protocol.source_settings import SourceSettings

log = logging.getLogger(__name__)

LISTENING_WAIT_S = 8.0
"""How long AddSource waits for a raw UDP source's socket to open. It is within the command's time-out."""
LISTENING_POLL_S = 0.02

HANDLERS: dict[type[Message], Handler] = {}
Command = TypeVar("Command", bound=Message)


def _handles(
    kind: type[Command],
) -> Callable[[Callable[[ControlService, Command], Awaitable[Message]]], Handler]:
    return lambda handler: HANDLERS.setdefault(kind, handler)


# Questions


@_handles(GetState)
async def get_state(control: ControlService, _: GetState) -> HubState:
    return control.publish_changes()


@_handles(GetReports)
async def get_reports(control: ControlService, _: GetReports) -> Reports:
    return control.current_reports()


# Sources


@_handles(AddSource)
async def add_source(control: ControlService, command: AddSource) -> Added:
    registry, source = control.registry, command.settings
    deadline_s = boot_time_s() + LISTENING_WAIT_S
    if command.request_id not in registry.served:
        check_pin(source)
        await _look_up_hosts(control, [source])
        # One that the hub has already is refused below, for that better reason.
        if source.kind.listens and registry.missing([source]):
            source.kind.check_can_receive()
    is_new = command.request_id not in registry.served  # A second copy may have been served meanwhile.
    added = registry.add(source, command.request_id)
    failure = control.save() if is_new else ""
    if failure:
        registry.take_back(command.request_id)
        raise PipelineError(
            f"the source is not added, since {control.directory.path} and shared memory cannot take the"
            f" hub's state ({failure}); make room in either"
        )
    log.info("adding %s, %r at %s", added.id, source.label, source.addr)
    await control.commit(ingest_program(added.number))
    await control.saver.save_ids()
    # A raw UDP sender does not wait for a listener, so the socket must be open before it is started.
    while source.kind.listens and not control.reports.has_heard(added.number) and boot_time_s() < deadline_s:
        await asyncio.sleep(LISTENING_POLL_S)
    return Added(id=added.id)


@_handles(RemoveSource)
async def remove_source(control: ControlService, command: RemoveSource) -> Done:
    removed = control.registry.remove(command.source, command.request_id)
    log.info("removing %s", removed.id)
    control.reports.forget(removed.number)
    await control.commit(ingest_program(removed.number))
    return Done()


@_handles(SaveSources)
async def save_sources(control: ControlService, _: SaveSources) -> FileOutcome:
    outcome = await _file_outcome(control, "saved", control.saver.save_sources())
    control.publish_unsaved()
    return outcome


@_handles(ReloadConfig)
async def reload_sources(control: ControlService, _: ReloadConfig) -> FileOutcome:
    registry = control.registry
    first_new = registry.next_number
    outcome = await _file_outcome(control, "reloaded", _reload(control))
    await control.commit(*map(ingest_program, range(first_new, registry.next_number)))
    await control.saver.save_ids()
    return outcome


async def _reload(control: ControlService) -> None:
    registry, path = control.registry, control.saver.sources_path
    in_file = await control.saver.read_sources()
    if in_file is None:
        raise PipelineError(f"there is no {path}; save the sources first, or correct SourcesFile")
    missing = not_among(in_file.sources, list(registry.sources.values()))
    check_count(len(registry.sources) + len(missing), registry.settings.max_sources)
    for source in missing:
        check_pin(source)
    await _look_up_hosts(control, missing)
    repeats = registry.reload(in_file.sources, in_file.calibration)
    for warning in (*in_file.warnings, *repeats):
        log.warning("%s", warning)


async def _file_outcome(control: ControlService, done: str, work: Awaitable[None]) -> FileOutcome:
    """StreamHub's protocol reports a failure with `SourcesFile` in the reply, and not as a refusal."""
    path = control.saver.sources_path
    try:
        await work
    except PipelineError as error:
        reason = f"nothing was {done}: {error}"
        log.warning("%s", reason)
        return FileOutcome(path=str(path), error=reason)
    log.info("%s %s", done, path)
    return FileOutcome(path=str(path))


async def _look_up_hosts(control: ControlService, newcomers: Sequence[SourceSettings]) -> None:
    """Refuse an unknown host, and tell the registry which addresses are of one producer."""
    registry, ports = control.registry, {source.port for source in newcomers}

    def on_the_same_ports() -> list[SourceSettings]:
        return [source for source in registry.sources.values() if source.port in ports]

    await control.hosts.check_all((s.host for s in newcomers), (s.host for s in on_the_same_ports()))
    addrs = {source.addr for source in registry.sources.values()}
    registry.aliases = {addr: alias for addr, alias in registry.aliases.items() if addr in addrs}
    registry.aliases |= find_aliases([*on_the_same_ports(), *newcomers], control.hosts.addresses)


# Settings


@_handles(SetCalibration)
async def set_calibration(control: ControlService, command: SetCalibration) -> Done:
    control.registry.calibrate(command.entry)
    control.publish_changes()
    return Done()


@_handles(SetLayout)
async def set_layout(control: ControlService, command: SetLayout) -> Done:
    control.registry.set_layout(command.entry)
    control.publish_changes()
    await control.saver.save_layouts()
    control.publish_changes()  # A failure to save is a warning.
    return Done()


@_handles(WantWindow)
async def want_window(control: ControlService, command: WantWindow) -> Done:
    is_new = command.holder not in control.registry.leases
    control.registry.want_window(command.holder, command.seconds, boot_time_s(), command.armed_s)
    control.publish_changes(save=is_new)
    return Done()


@_handles(SetMonotonic)
async def set_monotonic(control: ControlService, command: SetMonotonic) -> Done:
    control.registry.monotonic = command.enabled
    control.publish_changes()
    return Done()


@_handles(SetMaxPoints)
async def set_max_points(control: ControlService, command: SetMaxPoints) -> Done:
    control.registry.max_points = command.max_points
    control.publish_changes()
    return Done()


# Further gateways


@_handles(AttachGateway)
async def attach_gateway(control: ControlService, command: AttachGateway) -> Done:
    control.registry.attach_gateway(command.port, command.bind)
    await control.commit(gateway_program(command.port))
    return Done()


@_handles(DetachGateway)
async def detach_gateway(control: ControlService, command: DetachGateway) -> Done:
    control.registry.gateways.pop(command.port, None)
    await control.commit(gateway_program(command.port))
    return Done()
