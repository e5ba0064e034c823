"""Everything that a hub starts from, gathered into one `Configuration`.

Flags win over the environment, that over the cfg file, and that over `SourcesFile`.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pipeline.control.admission import check_count, labelled, not_among
from pipeline.control.config_file import HUB_NAMES, MAX_WARNINGS, ConfigFile, read_config_file
from pipeline.control.data_directory import DataDirectory, default_data_dir
from pipeline.control.sources_file import SourcesFile, read_sources_file
from pipeline.debug.protocol import TRACE_PORT_OFFSET
from pipeline.errors import PipelineError
from pipeline.protocol.settings import Calibration, HubSettings
from pipeline.protocol.source_settings import SourceSettings
from pipeline.runtime.cores import unavailable_note
from pipeline.runtime.files import absolute
from pipeline.runtime.instance import Instance
from pipeline.runtime.validation import explain

CONFIG_VARIABLE = "STREAMHUB_CONFIG"
SETTINGS_VARIABLE = "STREAMHUB_SETTINGS"


@dataclass(frozen=True)
class Configuration:
    """The settings, and what came with them from flags and files that only the start needs."""

    settings: HubSettings
    """Its sources are those of the flags and the cfg file, which `saveSources` leaves where they are."""
    ids_by_label: dict[str, str] = field(default_factory=dict)
    """The names of the cfg file's source nodes."""
    saved_sources: Sequence[SourceSettings] = ()
    calibration: Sequence[Calibration] = ()
    warnings: Sequence[str] = ()
    flag_hosts: frozenset[str] = frozenset()
    """The hosts of the sources that came from no file."""
    may_delete_shots: bool = False
    """Whether the user has confirmed a budget for shots that deletes some of them."""
    reserved_bytes: int = 0
    """Memory for what the command starts beside the hub, such as a window. It matters only under a limit."""

    @property
    def sources(self) -> tuple[SourceSettings, ...]:
        return (*self.settings.sources, *self.saved_sources)


def default_config() -> Path | None:
    given = os.environ.get(CONFIG_VARIABLE)
    return Path(given) if given else None


def gather_configuration(instance: Instance, config: Path | None = None, **flags: Any) -> Configuration:
    """`flags` are fields of HubSettings, or None if not given. This reads files, and changes none."""
    given = _from_environment() | {name: value for name, value in flags.items() if value is not None}
    max_sources = (
        _validated({"max_sources": given["max_sources"]}).max_sources if "max_sources" in given else None
    )
    file = read_config_file(config, max_sources) if config else ConfigFile()
    settings = _validated(file.settings | given)

    sources = [labelled(source) for source in settings.sources]
    flag_hosts = frozenset(source.host for source in sources)
    sources += not_among(file.sources.values(), sources)
    sources += not_among(_trace_sources(settings), sources)
    data = DataDirectory(absolute(settings.data_dir) if settings.data_dir else default_data_dir(instance))
    paths = {
        "data_dir": data.path,
        "sources_file": settings.sources_file or data.sources_file,
        "tls_certificate": settings.tls_certificate,
        "tls_key": settings.tls_key or settings.tls_certificate,  # One PEM file may hold both.
    }
    settings = _validated(
        dict(settings) | {"sources": sources} | {name: str(absolute(p)) for name, p in paths.items() if p}
    )

    saved = read_sources_file(Path(settings.sources_file), settings.max_sources) or SourcesFile()
    saved_sources = not_among(saved.sources, sources)
    check_count(len(sources) + len(saved_sources), settings.max_sources)
    warnings = file.warnings + saved.warnings
    if settings.history_age_s and not settings.history_bytes:
        warnings.insert(0, "there is no history to age; give it a size with --history or HistoryMB")
    if settings.debug_control and not settings.debug_services:
        warnings.insert(0, "there is no debug service to control; name one with --debug or DebugServices")
    if len(warnings) > MAX_WARNINGS:
        warnings[MAX_WARNINGS:] = [f"and {len(warnings) - MAX_WARNINGS} more like these"]
    return Configuration(
        settings=settings,
        ids_by_label={source.label: name for name, source in file.sources.items()},
        saved_sources=saved_sources,
        calibration=saved.calibration,
        # A path need not be UTF-8, and a message must be.
        warnings=[warning.encode(errors="replace").decode() for warning in warnings],
        flag_hosts=flag_hosts,
    )


def with_pins(configuration: Configuration, pins: Iterable[str]) -> Configuration:
    """Apply `--cores [LABEL=]LIST`, which wins over a source's `Cores` wherever the source comes from."""
    sources = {source.label: source for source in configuration.sources}
    if len(sources) < len(configuration.sources):
        return configuration  # Two have one label, which the hub is about to refuse.
    for pin in pins:
        label, _, cores = pin.rpartition("=")
        if not label and len(sources) == 1:
            (label,) = sources
        if label not in sources:
            labels = ", ".join(list(sources)[:20]) or "none yet"
            raise PipelineError(f"--cores {pin[:80]} names no source; write LABEL=LIST (labels: {labels})")
        try:
            sources[label] = SourceSettings.model_validate(dict(sources[label]) | {"cores": cores})
        except ValidationError as error:
            raise PipelineError(explain(error, {"cores": "--cores"})) from None
        check_pin(sources[label])
    configured = tuple(sources[source.label] for source in configuration.settings.sources)
    return replace(
        configuration,
        settings=configuration.settings.model_copy(update={"sources": configured}),
        saved_sources=[sources[source.label] for source in configuration.saved_sources],
    )


def check_pin(source: SourceSettings) -> None:
    """Refuse a source that is to be pinned to a core which the hub lacks."""
    note = unavailable_note(source.cores)
    if note:
        raise PipelineError(f"{source.label or source.addr}: {note}")


def pin_warnings(configuration: Configuration) -> list[str]:
    """At boot nobody is there to edit a file, and an ingest that is not pinned still keeps the samples."""
    notes = ((source.label, unavailable_note(source.cores)) for source in configuration.sources)
    return [f"{label} runs unpinned: {note}" for label, note in notes if note]


def _trace_sources(settings: HubSettings) -> Iterator[SourceSettings]:
    for label, address in settings.debug_addresses.items():
        host, _, port = address.partition(":")
        yield SourceSettings(label=label, addr=f"{host}:{int(port) + TRACE_PORT_OFFSET}")


def _from_environment() -> dict[str, Any]:
    try:
        values = json.loads(os.environ.get(SETTINGS_VARIABLE) or "{}")
    except ValueError:
        values = None
    if not isinstance(values, dict):
        raise PipelineError(f'{SETTINGS_VARIABLE} is not a JSON object such as {{"port": 8091}}')
    return values


def _validated(values: dict[str, Any]) -> HubSettings:
    try:
        return HubSettings.model_validate(values)
    except ValidationError as error:
        raise PipelineError(f"bad setting {explain(error, HUB_NAMES)}") from None
