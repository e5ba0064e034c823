"""Finding a running hub, and one look at all of it: what `streamhub status` shows."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import psutil
from pydantic import Field

from pipeline.bus.client import Reply, request
from pipeline.bus.endpoints import COMMANDS, RECORDER_COMMANDS, TRIGGER_COMMANDS
from pipeline.control.lifecycle import last_log_line
from pipeline.control.network import websocket_url
from pipeline.control.programs import Program, Supervisor
from pipeline.control.registry import boot_time_s, load_registry
from pipeline.control.run_directory import RunDirectory
from pipeline.errors import HubUnavailableError, PipelineError
from pipeline.protocol.messages import GetReports, GetState, HubState, Reports, SourceReport
from pipeline.protocol.recorder import GetRecorder, RecorderState
from pipeline.protocol.schema import Message
from pipeline.protocol.source_settings import SourceSettings
from pipeline.protocol.triggers import GetTriggers, TriggerStates, TriggerStatus
from pipeline.protocol.wall_time import host_offset_ns
from pipeline.runtime import segments
from pipeline.runtime.instance import Instance
from pipeline.runtime.validation import Model

CONTROL_TIMEOUT_S = 3.0
"""Status matters most when something is wrong, so it does not wait long for control."""
TRIGGER_TIMEOUT_S = 1.0
RECORDER_TIMEOUT_S = 2.0
_STAT_BLOCK_BYTES = 512
_SILENT_TRIGGERS = TriggerStates(version=0, triggers=(), warnings=("the trigger process does not answer",))
_SILENT_RECORDER = RecorderState(warnings=("the recorder does not answer",))


class ProcessStatus(Model):
    """One program under supervisord. An ingest has a `source`, and a gateway a `port`."""

    role: str
    source: str | None
    port: int | None
    pid: int | None
    state: str
    program: str


class SourceStatus(SourceReport, SourceSettings):
    """A source's settings and its newest report, as one flat record."""

    id: str
    allowance_bytes: int
    timer_hz: Annotated[float, Field(exclude_if=lambda timer_hz: not timer_hz)] = 0.0
    """`status --json` has it only where it is known."""


class MemoryStatus(Model):
    budget_bytes: int
    used_bytes: int


class HubStatus(Model):
    """Its fields, and those of its parts, are the output of `streamhub status --json`."""

    run_dir: str
    data_dir: str
    sources_file: str
    url: str
    bind: str
    port: int
    supervisord_pid: int | None
    """None, with no processes listed, for a colleague: supervisord answers only the hub's owner."""
    window_s: float
    memory: MemoryStatus
    processes: list[ProcessStatus]
    sources: list[SourceStatus]
    triggers: list[TriggerStatus]
    recorder: RecorderState
    warnings: list[str]


def find_hub(run_dir: Path | None) -> Instance:
    """Fails at once if no hub is there, rather than after a command's time-out."""
    directory = RunDirectory(Instance(run_dir))
    if directory.is_claimed():
        return directory.instance
    if directory.state_file.exists():
        raise HubUnavailableError(
            f"the hub in {directory.path} has crashed; `streamhub up` or `streamhub down` clears what it left"
        )
    raise HubUnavailableError(
        f"no hub is running in {directory.path}; start one with `streamhub up`, or name its --run-dir"
    )


def read_status(instance: Instance) -> HubStatus:
    """A process that does not answer gives a warning, and the rest is still reported."""
    supervisor = Supervisor(instance)
    is_owner = RunDirectory(instance).is_ours()
    supervisord_pid = supervisor.pid() if is_owner else None
    try:
        state = request(instance, GetState(), HubState, timeout_s=CONTROL_TIMEOUT_S)
        reports = request(instance, GetReports(), Reports, timeout_s=CONTROL_TIMEOUT_S).sources
        warnings = list(state.warnings)
    except HubUnavailableError:
        if not is_owner:
            raise
        state = load_registry(RunDirectory(instance)).state(boot_time_s(), host_offset_ns())
        reports = {}
        warnings = [*state.warnings, "control does not answer, so sources' states and rates are unknown"]
    programs = sorted(
        supervisor.programs().values() if is_owner else (), key=lambda p: (p.role, p.number or 0)
    )
    warnings += [_failure(instance, program) for program in programs if program.state == "BACKOFF"]
    triggers = _ask(instance, TRIGGER_COMMANDS, GetTriggers(), TRIGGER_TIMEOUT_S, _SILENT_TRIGGERS)
    recorder = _ask(instance, RECORDER_COMMANDS, GetRecorder(), RECORDER_TIMEOUT_S, _SILENT_RECORDER)
    return HubStatus(
        run_dir=str(instance.run_dir),
        data_dir=state.settings.data_dir,
        sources_file=state.settings.sources_file,
        url=websocket_url(state.settings.bind, state.settings.port, tls=bool(state.settings.tls_certificate)),
        bind=state.settings.bind,
        port=state.settings.port,
        supervisord_pid=supervisord_pid,
        window_s=state.window_s,
        memory=MemoryStatus(budget_bytes=state.budget_bytes, used_bytes=_used_bytes(instance)),
        processes=[_process_status(program, state) for program in programs],
        sources=[
            SourceStatus(
                id=source.id,
                allowance_bytes=source.allowance_bytes,
                **dict(source.settings),
                **dict(reports.get(source.id) or SourceReport(number=source.number)),
            )
            for source in state.sources
        ],
        triggers=list(triggers.triggers),
        recorder=recorder,
        warnings=[*warnings, *triggers.warnings, *recorder.warnings],
    )


def is_listening(instance: Instance, gateway: str, port: int) -> bool:
    """Whether that program itself listens on the port. Raises PipelineError if it or control has failed."""
    programs = _programs_unless_failed(instance, "control", gateway)
    if gateway in programs and programs[gateway].pid:
        with suppress(psutil.Error):
            sockets = psutil.Process(programs[gateway].pid).net_connections("tcp")
            return any(s.status == psutil.CONN_LISTEN and s.laddr and s.laddr.port == port for s in sockets)
    return False


def control_is_listening(instance: Instance) -> bool:
    """Whether control has opened its socket. Raises PipelineError if it has failed."""
    programs = _programs_unless_failed(instance, "control")
    return bool(programs) and Path(instance.socket_path(COMMANDS)).exists()


def _programs_unless_failed(instance: Instance, *needed: str) -> dict[str, Program]:
    try:
        programs = Supervisor(instance).programs()
    except HubUnavailableError:
        return {}
    for program in programs.values():
        if program.name in needed and program.state in ("BACKOFF", "FATAL"):
            raise PipelineError(_failure(instance, program))
    return programs


def _ask(instance: Instance, endpoint: str, question: Message, timeout_s: float, if_silent: Reply) -> Reply:
    try:
        return request(instance, question, type(if_silent), endpoint=endpoint, timeout_s=timeout_s)
    except HubUnavailableError:
        return if_silent


def _failure(instance: Instance, program: Program) -> str:
    return f"{program.name} failed: {last_log_line(instance.log_path(program.name))}"


def _process_status(program: Program, state: HubState) -> ProcessStatus:
    ids = {source.number: source.id for source in state.sources}
    return ProcessStatus(
        role=program.role,
        source=ids.get(program.number) if program.role == "ingest" and program.number else None,
        port=(program.number or state.settings.port) if program.role == "gateway" else None,
        pid=program.pid or None,
        state=program.state,
        program=program.name,
    )


def _used_bytes(instance: Instance) -> int:
    """Segments are sparse, so their length says nothing about the memory that they take."""
    used_bytes = 0
    for number in instance.segment_numbers():
        with suppress(FileNotFoundError):
            fd = segments.find(instance, number)
            used_bytes += os.fstat(fd).st_blocks * _STAT_BLOCK_BYTES
            os.close(fd)
    return used_bytes
