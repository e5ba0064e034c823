"""What is examined: the hub that runs, or else the one that `streamhub up` would start."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.bus.client import request
from pipeline.cli.doctor.finding import Finding, from_message
from pipeline.control import access, network
from pipeline.control.admission import check_sources, stream_of
from pipeline.control.configuration import default_config, gather_configuration
from pipeline.control.data_directory import default_data_dir
from pipeline.control.run_directory import RunDirectory
from pipeline.control.status import CONTROL_TIMEOUT_S, HubStatus, read_status
from pipeline.errors import PipelineError
from pipeline.protocol.messages import GetState, HubState
from pipeline.protocol.settings import HubSettings
from pipeline.protocol.source_settings import SourceSettings
from pipeline.runtime.instance import Instance
from pipeline.runtime.sharing import group_id


@dataclass
class Patient:
    instance: Instance
    settings: HubSettings
    uid: int
    """Of the hub's user."""
    status: HubStatus | None = None
    other_sources: list[SourceSettings] = field(default_factory=list)
    """Those that were named, and that the running hub does not have."""
    findings: list[Finding] = field(default_factory=list)
    """About the hub and its settings."""


def find_patient(instance: Instance, config: Path | None, **flags: Any) -> Patient:
    """`flags` are fields of HubSettings, or None. They and `config` win over a running hub's settings."""
    patient = Patient(instance, HubSettings(data_dir=str(default_data_dir(instance))), os.geteuid())
    try:
        _ask_hub(patient)
    except PipelineError as error:
        # Its sources are unknown, so none can be tried without the risk of taking its stream.
        patient.findings.append(from_message("fault", error, f"read the logs in {instance.run_dir}"))
        return patient
    try:
        _read_settings(patient, config, flags)
    except PipelineError as error:
        patient.findings.append(from_message("fault", error, "correct it, or the hub will not start"))
    return patient


def _ask_hub(patient: Patient) -> None:
    instance, findings = patient.instance, patient.findings
    directory = RunDirectory(instance)
    if not directory.is_claimed():
        if directory.state_file.exists():
            remedy = "read its logs there; `streamhub up` or `streamhub down` clears what it left"
            findings.append(Finding("fault", f"the hub in {directory.path} has crashed", remedy))
        else:
            findings.append(
                Finding("ok", f"none runs in {directory.path}, so this is what a start would find")
            )
        return
    patient.uid = directory.path.stat().st_uid
    patient.settings = request(instance, GetState(), HubState, timeout_s=CONTROL_TIMEOUT_S).settings
    patient.status = read_status(instance)
    findings.append(Finding("ok", f"it runs in {directory.path}, and serves {patient.status.url}"))
    logs = f"read the logs in {directory.path}"
    findings += [from_message("warning", warning, logs) for warning in patient.status.warnings]


def _read_settings(patient: Patient, config: Path | None, flags: dict[str, Any]) -> None:
    status, given = patient.status, {name: value for name, value in flags.items() if value is not None}
    if status and not (config or given):
        return
    if status:
        running = {"data_dir": status.data_dir} if config else dict(patient.settings) | {"sources": ()}
        given = running | given
    configuration = gather_configuration(
        patient.instance, config if status else config or default_config(), **given
    )
    settings = patient.settings = configuration.settings
    streams = {stream_of(source) for source in status.sources} if status else set()
    patient.other_sources = [source for source in configuration.sources if stream_of(source) not in streams]
    patient.findings += [from_message("warning", line, "correct the file") for line in configuration.warnings]
    checks: list[Callable[[], object]] = [
        partial(
            check_sources,
            configuration.sources,
            max_sources=settings.max_sources,
            budget_bytes=settings.memory_bytes,
        ),
        partial(group_id, settings.group),
    ]
    if patient.uid == os.geteuid():
        checks.append(partial(access.check_tls, settings))
    if not status:
        checks.append(partial(network.check_can_listen, settings.bind, settings.port))
    for check in checks:
        try:
            check()
        except PipelineError as error:
            patient.findings.append(from_message("fault", error, "correct it, or the hub will not start"))
