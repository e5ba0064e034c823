"""All that a window remembers from one run to the next."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from pipeline.protocol.settings import Calibration, SignalLayout
from pipeline.protocol.triggers import DEFAULT_TRIGGER, TriggerSettings
from pipeline.viewer.model.panes import Node

SPAN_RANGE_NS = 100, 366 * 86400 * 10**9
"""From ten samples at 100 MS/s, with whole nanoseconds between ticks, to a year of a history's summaries."""


@dataclass(frozen=True)
class StreamerAddress:
    """Where `udpscope` connects."""

    host: str = "127.0.0.1"
    port: int = 44500
    multicast: str = ""
    interface: str = ""
    data_port: int = 0
    silence_s: float = 2.0


@dataclass(frozen=True)
class OverlaidShot:
    """A session serves any hub, and another's shot may have the same name. So it has the instant too."""

    name: str
    time_ns: int


@dataclass
class Session:
    tree: Node | None = None
    """None until there is something to show: the first signals then lay themselves out."""
    source: StreamerAddress | None = None
    trigger: TriggerSettings | None = None
    """In raw units, as the hub has it."""
    trigger_name: str = DEFAULT_TRIGGER
    is_armed: bool = False
    has_cursors: bool = False
    cursors_ns: tuple[int, int] = (0, 0)
    """From the time axis's zero."""
    measures_between: bool = False
    """Whether the measurements are of the time between the cursors, or of the whole view."""
    overlays: tuple[OverlaidShot, ...] = ()
    """Those that wait for the hub's list of shots."""
    has_only_shots: bool = False
    """Whether they are to be shown by themselves."""
    span_ns: int = 10 * 10**9
    """Of the live view."""
    theme: Literal["dark", "light"] = "dark"
    size_pt: tuple[int, int] = (1280, 720)
    calibrations: list[Calibration] = field(default_factory=list)
    """This and the next are kept only for a private pipeline. A hub keeps its own."""
    layouts: list[SignalLayout] = field(default_factory=list)
