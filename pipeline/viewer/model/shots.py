"""Stored data in a window: an archive that it has opened, and the shots that are laid over a capture."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count

from pipeline.errors import PipelineError
from pipeline.protocol.recorder import ShotInfo
from pipeline.protocol.triggers import CaptureInfo
from pipeline.quantities import duration_text
from pipeline.text import printable
from pipeline.viewer.model.catalogue import Catalogue, Entry
from pipeline.viewer.model.readings import Frame
from pipeline.viewer.model.timeline import Interval, Timeline, moment_text
from pipeline.viewer.model.units import size_text

MAX_OVERLAYS = 64


@dataclass(frozen=True)
class OpenedArchive:
    """A recording, a shot or a history that a window shows in place of a live hub."""

    kind: str
    title: str
    """Safe to show, as the notes are."""
    extent: Interval | None
    notes: tuple[str, ...] = ()
    capture: CaptureInfo | None = None

    @classmethod
    def of(cls, kind: str, title: str, extent: Interval | None, notes: Iterable[str]) -> OpenedArchive:
        """From text as it is stored. Each note is shown once."""
        notes = *notes, *(() if extent else ["it has no samples"])
        return cls(kind, printable(title), extent, tuple(dict.fromkeys(map(printable, notes))))

    @classmethod
    def of_shot(cls, shot: ShotInfo, more_notes: Iterable[str] = ()) -> OpenedArchive:
        window = Interval(shot.capture.start_ns, shot.capture.stop_ns)
        opened = cls.of("shot", f"Shot {shot_title(shot)}", window, (*shot.notes, *more_notes))
        return replace(opened, capture=shot.capture)

    @property
    def timeline(self) -> Timeline:
        """All of it. A recording counts from its start, and a history, as a live view does, from its end."""
        if self.capture:
            return Timeline().on_capture(self.capture.time_ns, self.capture.pre_ns, self.capture.post_ns)
        if self.extent is None:
            return Timeline()
        origin_ns = self.extent.stop_ns if self.kind == "history" else self.extent.start_ns
        return Timeline(origin_ns=origin_ns).fitted(self.extent)


@dataclass(eq=False)
class Overlay:
    """A shot that is drawn over the axis of a capture, with its trigger instant at the axis's zero."""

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
    """The overlaid shots, by name. No two have the same colour."""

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
            shot = listed.get(name)
            if shot and shot.capture.time_ns == overlay.shot.capture.time_ns:
                overlay.shot = shot
            else:
                del self[name]

    def on(self, timeline: Timeline) -> Iterator[Overlay]:
        """Those that are drawn on an axis: all if it has a trigger instant, and otherwise none."""
        return iter(self.values() if timeline.capture else ())


def shot_title(shot: ShotInfo) -> str:
    return printable(f"{shot.name} · {shot.label}" if shot.label else shot.name)


def shot_lines(shot: ShotInfo) -> list[str]:
    capture = shot.capture
    cause = shot.settings.signal if capture.cause == "signal" else capture.cause
    lines = (
        f"Shot {shot.name}" + ", pinned" * shot.pinned,
        shot.label,
        f"{moment_text(capture.time_ns)}, trigger {capture.trigger} ({cause})",
        f"{duration_text(capture.pre_ns + capture.post_ns)}, {size_text(shot.size_bytes)}",
        *shot.notes,
    )
    return [printable(line) for line in lines if line]
