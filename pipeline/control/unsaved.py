"""How a running hub differs from what its next start would bring back."""

from __future__ import annotations

from pipeline.control.registry import Registry
from pipeline.control.sources_file import SourcesFile
from pipeline.protocol.messages import MAX_UNSAVED_CALIBRATIONS, Unsaved


def find_unsaved(registry: Registry, in_file: SourcesFile) -> Unsaved:
    running = {(entry.source, entry.signal): entry for entry in registry.calibration}
    saved = {(entry.source, entry.signal): entry for entry in in_file.calibration}
    saved = {key: entry for key, entry in saved.items() if not entry.is_identity}
    changed = sorted(key for key in running.keys() | saved.keys() if running.get(key) != saved.get(key))
    to_save = registry.sources_to_save(in_file.sources)
    return Unsaved(
        added=tuple(source.label for source in to_save if source not in in_file.sources),
        removed=tuple(source.label for source in registry.missing(in_file.sources) if source not in to_save),
        calibration=tuple(changed[:MAX_UNSAVED_CALIBRATIONS]),
        calibration_count=len(changed),
    )
