"""The shots that are laid over the axis of a capture, each with its trigger instant at 0."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count

from pipeline.errors import PipelineError
from pipeline.protocol.recorder import ShotInfo
from pipeline.viewer.model.catalogue import Catalogue, Entry
from pipeline.viewer.model.readings import Frame
from pipeline.viewer.model.timeline import Timeline

MAX_OVERLAYS = 64


@dataclass(eq=False)
class Overlay:
    shot: ShotInfo
    colour_number: int
    """It keeps this while others come and go."""
    catalogue: Catalogue | None = None
    """Its own signals and calibration, once it has been opened."""
    frame: Frame = field(default_factory=Frame)
    """In its own time."""
    fault: str = ""

    def lead_ns(self, timeline: Timeline) -> int:
        """What takes a time in the shot to its place on this axis."""
        return timeline.origin_ns - self.shot.capture.time_ns

    def find(self, key: str, live: Entry | None) -> Entry | None:
        """By label and name, since a source's id may have been another's when the shot was taken."""
        found = self.catalogue and self.catalogue.find(live.key if live else key)
        return replace(found, shot=self.shot.name) if found else None


class Overlays(dict[str, Overlay]):
    """By the shot's name."""

    def add(self, shot: ShotInfo) -> None:
        if shot.state != "kept":
            raise PipelineError(f"shot {shot.name} is still being written")
        if len(self) >= MAX_OVERLAYS:
            raise PipelineError(f"at most {MAX_OVERLAYS} shots can be overlaid")
        taken = {each.colour_number for each in self.values()}
        self.setdefault(shot.name, Overlay(shot, next(each for each in count() if each not in taken)))

    def follow(self, shots: tuple[ShotInfo, ...]) -> None:
        """Take new labels, and drop what has been deleted, even if another shot has its name now."""
        listed = {shot.name: shot for shot in shots}
        for name, overlay in list(self.items()):
            if (shot := listed.get(name)) and shot.capture.time_ns == overlay.shot.capture.time_ns:
                overlay.shot = shot
            else:
                del self[name]

    def on(self, timeline: Timeline) -> Iterator[Overlay]:
        """Only an axis that has a trigger instant has any."""
        return iter(self.values() if timeline.capture else ())
