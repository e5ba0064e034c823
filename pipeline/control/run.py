"""The beginning of a run, and the state file that carries it across restarts of control."""

from __future__ import annotations

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pipeline.archive.layout import check_is_history
from pipeline.control import network
from pipeline.control.admission import without_repeats
from pipeline.control.aliases import find_aliases
from pipeline.control.cgroup import read_memory_limit
from pipeline.control.configuration import Configuration
from pipeline.control.data_directory import DataDirectory
from pipeline.control.layouts import read_layouts
from pipeline.control.pins import pin_warnings
from pipeline.control.registry import Registry
from pipeline.control.run_directory import RunDirectory
from pipeline.errors import HubUnavailableError, PipelineError
from pipeline.protocol.messages import HubState
from pipeline.protocol.wall_time import host_offset_ns
from pipeline.runtime.files import NoRoomOnDiskError
from pipeline.runtime.instance import SHARED_MEMORY_DIR
from pipeline.runtime.state_files import DamagedFileError, RunFile


def boot_time_s() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def begin_run(directory: RunDirectory, data: DataDirectory, configuration: Configuration) -> HubState:
    """Check the settings against claimed directories, and write the first state."""
    settings = configuration.settings
    if settings.history_bytes:
        check_is_history(data.path / "history")
    if not settings.token:
        settings = settings.model_copy(update={"token": data.token(), "token_file": str(data.token_file)})
    if settings.debug_control:
        data.token(Path(settings.debug_token_file))
    host_addresses, host_warnings = _check_hosts(configuration)
    aliases = find_aliases(configuration.sources, host_addresses)
    sources, repeats = without_repeats(configuration.sources, aliases)
    if repeats:
        configured = {source.label for source in settings.sources}
        own = tuple(source for source in sources if source.label in configured)
        settings = settings.model_copy(update={"sources": own})
        configuration = replace(configuration, saved_sources=sources[len(own) :])
    warnings = [*configuration.warnings, *host_warnings, *repeats, *pin_warnings(configuration)]
    _check_listeners(configuration)
    registry = Registry.begin(
        replace(configuration, settings=settings, warnings=warnings),
        data.load_ids(),
        free_bytes=shutil.disk_usage(SHARED_MEMORY_DIR).free,
        memory_limit=read_memory_limit(reserved_bytes=configuration.reserved_bytes),
        wall_offset_ns=host_offset_ns(),
    )
    registry.aliases = aliases
    data.adopt_shots_budget(settings.shots_bytes, may_delete=configuration.may_delete_shots)
    with suppress(NoRoomOnDiskError):  # Control tries again.
        if data.path.exists():
            data.save_ids(registry.ids)
    try:
        registry.layouts = read_layouts(data.layouts_file)
    except PipelineError as error:
        registry.keeps_layouts = False
        registry.layouts_warning = (
            f"{error}, so layouts will not outlive the hub; mend or delete it, and restart"
        )
    state = registry.state(boot_time_s(), registry.wall_offset_ns)
    try:
        save_registry(directory, registry)
    except OSError as error:
        raise PipelineError(
            f"cannot write to {directory.path} ({error.strerror}); choose another --run-dir"
        ) from None
    return state


def _check_hosts(configuration: Configuration) -> tuple[dict[str, str], list[str]]:
    """Each name's address, and warnings. An unknown host is refused only if it was just typed.

    At boot nobody is there to edit the file, and one retired machine must not keep the others unheard.
    """
    hosts = sorted({source.host for source in configuration.sources if not network.is_numeric(source.host)})
    with ThreadPoolExecutor(network.MAX_LOOKUPS) as threads:
        lookups = {host: threads.submit(network.check_host, host) for host in hosts}
    addresses, warnings = {}, []
    for host, lookup in lookups.items():
        try:
            addresses[host] = lookup.result()
        except PipelineError as error:
            if host in configuration.flag_hosts:
                raise
            warnings.append(f"at start, {error}")
    return addresses, warnings


def _check_listeners(configuration: Configuration) -> None:
    """As with hosts, only a source that was just typed is refused. Its ingest reports on any other."""
    for source in configuration.settings.sources:
        if source.host in configuration.flag_hosts:
            source.kind.check_can_receive()


def save_registry(directory: RunDirectory, registry: Registry) -> None:
    RunFile(directory.state_file, Registry).write(registry)


def load_registry(directory: RunDirectory) -> Registry:
    registry = None
    try:
        with suppress(OSError):
            registry = RunFile(directory.state_file, Registry).read()
    except DamagedFileError as error:
        raise PipelineError(f"{error}; restart the hub") from None
    if registry is None:
        raise HubUnavailableError(f"no hub at {directory.path}; start one with `streamhub up`")
    return registry
