"""Which sources are pinned to cores: the `--cores` flag, and what a hub does about a core that it lacks."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from pydantic import ValidationError

from pipeline.control.configuration import Configuration
from pipeline.errors import PipelineError
from pipeline.protocol.source_settings import SourceSettings
from pipeline.runtime.cores import unavailable_note
from pipeline.runtime.validation import explain


def check_pin(source: SourceSettings) -> None:
    if note := unavailable_note(source.cores):
        raise PipelineError(f"{source.label or source.addr}: {note}")


def pin_warnings(configuration: Configuration) -> list[str]:
    """At boot nobody is there to edit a file, and an ingest that is not pinned still keeps the samples."""
    return [
        f"{source.label} runs unpinned: {note}"
        for source in configuration.sources
        if (note := unavailable_note(source.cores))
    ]


def with_pins(configuration: Configuration, pins: Iterable[str]) -> Configuration:
    """Each is `[LABEL=]LIST`, and wins over the `Cores` of that source, wherever the source comes from."""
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
