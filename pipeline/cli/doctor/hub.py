"""The hub that is checked: the one that runs, or else the one that `streamhub up` would start."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.bus.client import request
from pipeline.cli.doctor.finding import Finding
from pipeline.control import network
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
from pipeline.runtime.users import group_id


@dataclass
class CheckedHub:
    """All that the checks know of the hub. `status` is None unless it runs and answers."""

    instance: Instance
    settings: HubSettings
    uid: int
    """Of the hub's user."""
    status: HubStatus | None = None
    other_sources: list[SourceSettings] = field(default_factory=list)
    """Those that were named, and that the running hub does not have."""
    findings: list[Finding] = field(default_factory=list)
    """About the hub and its settings."""


def find_checked_hub(instance: Instance, config: Path | None, **flags: Any) -> CheckedHub:
    """`flags` are fields of HubSettings, or None. They and `config` win over a running hub's settings."""
    hub = CheckedHub(instance, HubSettings(data_dir=str(default_data_dir(instance))), os.geteuid())
    try:
        _ask_hub(hub)
    except PipelineError as error:
        # Its sources are unknown, so none can be tried without the risk of taking its stream.
        hub.findings.append(Finding("fault", str(error), f"read the logs in {instance.run_dir}"))
        return hub
    try:
        _read_settings(hub, config, flags)
    except PipelineError as error:
        hub.findings.append(Finding("fault", str(error), "correct it, or the hub will not start"))
    return hub


def _ask_hub(hub: CheckedHub) -> None:
    instance, findings = hub.instance, hub.findings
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
    hub.uid = directory.path.stat().st_uid
    hub.settings = request(instance, GetState(), HubState, timeout_s=CONTROL_TIMEOUT_S).settings
    hub.status = read_status(instance)
    findings.append(Finding("ok", f"it runs in {directory.path}, and serves {hub.status.url}"))
    logs = f"read the logs in {directory.path}"
    findings += [Finding("warning", warning, logs) for warning in hub.status.warnings]


def _read_settings(hub: CheckedHub, config: Path | None, flags: dict[str, Any]) -> None:
    status, given = hub.status, {name: value for name, value in flags.items() if value is not None}
    if status and not (config or given):
        return
    if status:
        running = {"data_dir": status.data_dir} if config else dict(hub.settings) | {"sources": ()}
        given = running | given
    configuration = gather_configuration(
        hub.instance, config if status else config or default_config(), **given
    )
    settings = hub.settings = configuration.settings
    streams = {stream_of(source) for source in status.sources} if status else set()
    hub.other_sources = [source for source in configuration.sources if stream_of(source) not in streams]
    hub.findings += [Finding("warning", line, "correct the file") for line in configuration.warnings]
    checks: list[Callable[[], object]] = [
        partial(
            check_sources,
            configuration.sources,
            max_sources=settings.max_sources,
            budget_bytes=settings.memory_bytes,
        ),
        partial(group_id, settings.group),
    ]
    if hub.uid == os.geteuid():
        checks.append(partial(network.check_tls, settings))
    if not status:
        checks.append(partial(network.check_can_listen, settings.bind, settings.port))
    for check in checks:
        try:
            check()
        except PipelineError as error:
            hub.findings.append(Finding("fault", str(error), "correct it, or the hub will not start"))
