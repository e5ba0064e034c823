"""What a window needs to know of a folder on disk before it shows it."""

from __future__ import annotations

import os
from contextlib import suppress

from pydantic import ValidationError

from pipeline.client.hub import Hub
from pipeline.protocol.recorder import RecordingInfo, ShotInfo
from pipeline.text import printable
from pipeline.viewer.feed.overview import whole_extent
from pipeline.viewer.model.opened import Opened


def open_recording(recording: RecordingInfo, hub: Hub) -> tuple[Hub, Opened]:
    """One of a hub's, which may be remote."""
    own = hub.recorder().open(recording.name)
    assert isinstance(own, Hub)
    extent = whole_extent(own, [signal.key for signal in own.signals()])
    notes = (*recording.notes, *(note for source in own.sources() for note in source.notes))
    notes += ("it has no samples",) * (extent is None)
    title = printable(f"Recording {recording.name}")
    return own, Opened("recording", title, extent, tuple(dict.fromkeys(map(printable, notes))))


def open_path(path: str | os.PathLike[str]) -> tuple[Hub, Opened]:
    # It loads numba, which a window on a remote hub does without.
    from pipeline.client.archived import ArchiveHub

    hub = ArchiveHub(path)
    notes = tuple(dict.fromkeys(map(printable, hub.notes())))
    if hub.manifest.shot:
        fields = {name: value for name, value in hub.manifest.shot.items() if name in ShotInfo.model_fields}
        with suppress(ValidationError):
            return hub, Opened.of_shot(ShotInfo.model_validate(fields | {"path": str(hub.path)}), notes)
        notes += ("its trigger instant cannot be read, so the axis counts from its first sample",)
    extent = whole_extent(hub, [signal.key for signal in hub.signals()])
    notes += ("it has no samples",) * (extent is None)
    kind, path = hub.manifest.kind, hub.path
    name = f"in {path.parent.name}" if path.name == kind else path.name
    return hub, Opened(kind, printable(f"{kind.title()} {name}"), extent, notes)
