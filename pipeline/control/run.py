"""The beginning of a run, and the state file that carries it across restarts of control."""

from __future__ import annotations

import json
import os
import shutil
import time
from typing import Any

from pydantic import ValidationError

from pipeline.bus.instance import SHARED_MEMORY_DIR
from pipeline.bus.messages import HubState
from pipeline.bus.settings import HubSettings, explain
from pipeline.control import network
from pipeline.control.registry import Registry
from pipeline.control.run_directory import RunDirectory, write_atomically
from pipeline.errors import HubUnavailableError, PipelineError

SETTINGS_VARIABLE = "STREAMHUB_SETTINGS"


def boot_time_s() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def host_offset_ns() -> int:
    """The host's wall time less CLOCK_BOOTTIME, which changes only when the former is stepped."""

    def bracket() -> tuple[int, int]:
        before_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
        wall_ns = time.time_ns()
        after_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
        return after_ns - before_ns, wall_ns - (before_ns + after_ns) // 2

    # The tightest of a few, since being descheduled between two readings would shift every trace.
    return min(bracket() for _ in range(3))[1]


def gather_settings(**flags: Any) -> HubSettings:
    """The defaults, under the environment's settings, under each flag that is not None."""
    try:
        from_environment = json.loads(os.environ.get(SETTINGS_VARIABLE) or "{}")
    except ValueError:
        from_environment = None
    if not isinstance(from_environment, dict):
        raise PipelineError(f'{SETTINGS_VARIABLE} is not a JSON object such as {{"port": 8091}}')
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        return HubSettings.model_validate(from_environment | given)
    except ValidationError as error:
        raise PipelineError(f"bad setting {explain(error)}") from None


def begin_run(directory: RunDirectory, settings: HubSettings) -> HubState:
    """Clear what a crash left in a claimed directory, check the settings, and write the first state."""
    directory.clear()
    network.check_can_listen(settings.bind, settings.port)
    registry = Registry.begin(
        settings, free_bytes=shutil.disk_usage(SHARED_MEMORY_DIR).free, wall_offset_ns=host_offset_ns()
    )
    for host in {source.host for source in settings.sources}:
        network.check_host(host)
    state = registry.state(boot_time_s(), registry.wall_offset_ns)
    try:
        save_registry(directory, registry)
    except OSError as error:
        raise PipelineError(
            f"cannot write to {directory.path} ({error.strerror}); choose another --run-dir"
        ) from None
    return state


def save_registry(directory: RunDirectory, registry: Registry) -> None:
    write_atomically(directory.state_file, registry.model_dump_json())


def load_registry(directory: RunDirectory) -> Registry:
    try:
        return Registry.model_validate_json(directory.state_file.read_bytes())
    except OSError:
        raise HubUnavailableError(f"no hub at {directory.path}; start one with `streamhub up`") from None
    except ValidationError as error:
        raise PipelineError(
            f"{directory.state_file} is damaged or from another version ({explain(error)}); restart the hub"
        ) from None
