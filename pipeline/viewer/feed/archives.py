"""Reads stored data: a folder or a recording to open, the outline of a history, and overlaid shots."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from pydantic import ValidationError

from pipeline.client.hub import Hub
from pipeline.errors import PipelineError
from pipeline.protocol.recorder import RecordingInfo, ShotInfo
from pipeline.text import printable
from pipeline.viewer.feed.frames import Fetcher
from pipeline.viewer.model.catalogue import Catalogue
from pipeline.viewer.model.readings import Frame, Overview, PaneRequest
from pipeline.viewer.model.shots import OpenedArchive, Overlay
from pipeline.viewer.model.state import ViewState
from pipeline.viewer.model.timeline import Interval, Timeline

OVERVIEW_POINTS = 2400
Requests = Mapping[Overlay, tuple[PaneRequest, ...]]


def open_path(path: str | os.PathLike[str]) -> tuple[Hub, OpenedArchive]:
    # It loads numba, which a window on a remote hub does without.
    from pipeline.client.archived import ArchiveHub

    hub = ArchiveHub(path)
    notes = tuple(hub.notes())
    if hub.manifest.shot:
        fields = {name: value for name, value in hub.manifest.shot.items() if name in ShotInfo.model_fields}
        with suppress(ValidationError):
            shot = ShotInfo.model_validate(fields | {"path": str(hub.path)})
            return hub, OpenedArchive.of_shot(shot, notes)
        notes += ("its trigger instant cannot be read, so the axis counts from its first sample",)
    kind, path = hub.manifest.kind, hub.path
    name = f"in {path.parent.name}" if path.name == kind else path.name
    return hub, OpenedArchive.of(kind, f"{kind.title()} {name}", _extent_of_all(hub), notes)


def open_recording(recording: RecordingInfo, hub: Hub) -> tuple[Hub, OpenedArchive]:
    """One of a hub's, which may be remote."""
    own = hub.recorder().open(recording.name)
    assert isinstance(own, Hub)
    notes = *recording.notes, *_source_notes(own)
    return own, OpenedArchive.of("recording", f"Recording {recording.name}", _extent_of_all(own), notes)


def open_shot(shot: ShotInfo, hub: Hub) -> tuple[Hub, OpenedArchive]:
    own = _shot_hub(hub, shot.name)
    return own, OpenedArchive.of_shot(shot, _source_notes(own))


def _shot_hub(hub: Hub, name: str) -> Hub:
    shot = hub.shots().open(name)
    assert isinstance(shot, Hub)
    return shot


def _source_notes(hub: Hub) -> list[str]:
    return [note for source in hub.sources() for note in source.notes]


def _extent_of_all(hub: Hub) -> Interval | None:
    return _whole_extent(hub, [signal.key for signal in hub.signals()])


def _whole_extent(hub: Hub, keys: Sequence[str]) -> Interval | None:
    found = [extent for extent in hub.extents(keys).values() if extent] if keys else []
    return Interval(min(each[0] for each in found), max(each[1] for each in found)) if found else None


def read_overview(hub: Hub, keys: Sequence[str], key: str) -> Overview | None:
    """The extent is that of `keys`, and the outline that of `key`."""
    extent = _whole_extent(hub, keys)
    if extent is None:
        return None
    extent = Interval(extent.start_ns, max(extent.stop_ns, extent.start_ns + 1))
    traces = hub.envelopes([key], extent.start_ns, extent.stop_ns, OVERVIEW_POINTS) if key else {}
    spans = hub.coverage(key, max_gaps=0).summarised if key in traces else ()
    return Overview(
        extent, tuple(Interval(span.start_ns, span.stop_ns) for span in spans), key, traces.get(key)
    )


# Overlaid shots


class OverlayReading(NamedTuple):
    """What has been read of one overlaid shot, or why it could not be."""

    catalogue: Catalogue | None
    frame: Frame
    fault: str = ""


@dataclass
class _OpenShot:
    """An overlaid shot that is kept open, with the readings that can be used again."""

    hub: Hub
    catalogue: Catalogue
    fetcher: Fetcher


def overlay_requests(state: ViewState, requests: Sequence[PaneRequest]) -> Requests:
    """What each pane asks of the hub, put in each shot's own time and keys."""
    panes = {pane.id: pane for pane in state.panes if not state.kind_of(pane).takes_vectors}
    asked: dict[Overlay, tuple[PaneRequest, ...]] = dict.fromkeys(state.overlays.values(), ())
    for request in (each for each in requests if each.pane_id in panes):
        pane, timeline = panes[request.pane_id], request.timeline
        kind = state.kind_of(pane)
        for overlay in state.overlays.on(timeline):
            found = ((plot, overlay.find(plot.key, state.catalogue.find(plot.key))) for plot in pane.plots)
            wanted = tuple(kind.request(plot, entry) for plot, entry in found if entry)
            own = Timeline(timeline.span_ns, timeline.stop_ns - overlay.lead_ns(timeline), is_live=False)
            asked[overlay] += (
                replace(request, wanted=wanted, timeline=own, is_drawn=kind.is_read_each_frame),
            )
    return asked


class ShotReader:
    """Keeps the overlaid shots open, and reads them. Only one thread calls `read`; any may call `hub_of`."""

    def __init__(self) -> None:
        self._open: dict[Overlay, _OpenShot] = {}
        self._lock = threading.Lock()

    def hub_of(self, name: str) -> Hub | None:
        with self._lock:
            return next((each.hub for overlay, each in self._open.items() if overlay.shot.name == name), None)

    def read(self, hub: Hub, asked: Requests) -> dict[Overlay, OverlayReading]:
        self.keep_only(asked)
        return {overlay: self._read(hub, overlay, requests) for overlay, requests in asked.items()}

    def keep_only(self, wanted: Requests) -> None:
        with self._lock:
            spare = [self._open.pop(overlay) for overlay in self._open.keys() - wanted.keys()]
        for each in spare:
            each.hub.close()

    def _read(self, hub: Hub, overlay: Overlay, requests: Sequence[PaneRequest]) -> OverlayReading:
        try:
            shot = self._open.get(overlay)
            if shot is None:
                own = _shot_hub(hub, overlay.shot.name)
                shot = _OpenShot(own, Catalogue(tuple(own.signals()), tuple(own.calibrations())), Fetcher())
                with self._lock:
                    self._open[overlay] = shot
            return OverlayReading(shot.catalogue, shot.fetcher.fetch(shot.hub, requests))
        except PipelineError as error:  # One shot that cannot be read must not take the others away.
            return OverlayReading(overlay.catalogue, Frame(), printable(str(error)))
