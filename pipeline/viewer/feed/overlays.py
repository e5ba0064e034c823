"""Reads the overlaid shots. They never change, so nothing is asked until the view does."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pipeline.client.hub import Hub
from pipeline.errors import PipelineError
from pipeline.text import printable
from pipeline.viewer.feed.frames import Fetcher
from pipeline.viewer.model.catalogue import Catalogue
from pipeline.viewer.model.overlays import Overlay
from pipeline.viewer.model.readings import Frame, PaneRequest, Wanted
from pipeline.viewer.model.state import ViewState
from pipeline.viewer.model.timeline import Timeline

Requests = Mapping[Overlay, tuple[PaneRequest, ...]]


class Found(NamedTuple):
    catalogue: Catalogue | None
    frame: Frame
    fault: str = ""


@dataclass
class _OpenShot:
    hub: Hub
    catalogue: Catalogue
    fetcher: Fetcher


def overlay_requests(state: ViewState, requests: Sequence[PaneRequest]) -> Requests:
    """What each pane asks of the hub, put in each shot's own time and keys."""
    panes = {pane.id: pane for pane in state.panes if pane.kind != "vector"}
    asked: dict[Overlay, tuple[PaneRequest, ...]] = dict.fromkeys(state.overlays.values(), ())
    for request in (each for each in requests if each.pane_id in panes):
        pane, timeline = panes[request.pane_id], request.timeline
        for overlay in state.overlays.on(timeline):
            found = ((plot, overlay.find(plot.key, state.catalogue.find(plot.key))) for plot in pane.plots)
            wanted = tuple(Wanted(entry.hub_key, plot.style == "bits") for plot, entry in found if entry)
            own = Timeline(timeline.span_ns, timeline.stop_ns - overlay.lead_ns(timeline), is_live=False)
            asked[overlay] += (replace(request, wanted=wanted, timeline=own, is_drawn=pane.kind == "time"),)
    return asked


class ShotReader:
    """`read` belongs to one thread."""

    def __init__(self) -> None:
        self._open: dict[Overlay, _OpenShot] = {}
        self._lock = threading.Lock()

    def hub_of(self, name: str) -> Hub | None:
        with self._lock:
            return next((each.hub for overlay, each in self._open.items() if overlay.shot.name == name), None)

    def read(self, hub: Hub, asked: Requests) -> dict[Overlay, Found]:
        self.keep_only(asked)
        return {overlay: self._read(hub, overlay, requests) for overlay, requests in asked.items()}

    def keep_only(self, wanted: Requests) -> None:
        with self._lock:
            spare = [self._open.pop(overlay) for overlay in self._open.keys() - wanted.keys()]
        for each in spare:
            each.hub.close()

    def _read(self, hub: Hub, overlay: Overlay, requests: Sequence[PaneRequest]) -> Found:
        try:
            if (shot := self._open.get(overlay)) is None:
                own = open_shot(hub, overlay.shot.name)
                shot = _OpenShot(own, Catalogue(tuple(own.signals()), tuple(own.calibrations())), Fetcher())
                with self._lock:
                    self._open[overlay] = shot
            return Found(shot.catalogue, shot.fetcher.fetch(shot.hub, requests))
        except PipelineError as error:  # One shot that cannot be read must not take the others away.
            return Found(overlay.catalogue, Frame(), printable(str(error)))


def open_shot(hub: Hub, name: str) -> Hub:
    shot = hub.shots().open(name)
    assert isinstance(shot, Hub)
    return shot
