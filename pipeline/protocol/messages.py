"""Everything that crosses the bus, and its encoding.

Published state is always whole, so a subscriber needs only the newest message of each kind.
"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import msgpack
from pydantic import Field

from pipeline.errors import FieldError, PipelineError
from pipeline.protocol.settings import (
    LARGEST,
    MAX_WINDOW_S,
    Calibration,
    HubSettings,
    ListeningAddress,
    Port,
    SignalLayout,
    capture_reserve_bytes,
)
from pipeline.protocol.source_settings import SourceSettings
from pipeline.protocol.wall_time import NO_CORRECTION, Correction
from pipeline.runtime.validation import Model

SourceState = Literal["connecting", "connected", "disconnected"]


class Message(Model):
    kinds: ClassVar[dict[str, type[Message]]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        Message.kinds[cls.__name__] = cls


def encode(message: Message) -> list[bytes]:
    """The kind, which is also the topic, then the fields."""
    return [type(message).__name__.encode(), msgpack.packb(message.model_dump())]


def decode(frames: list[bytes]) -> Message:
    """Raises ValueError for anything that `encode` did not make."""
    kind, body = frames
    if kind.decode() not in Message.kinds:
        raise ValueError(f"unknown message {kind[:80]!r}")
    return Message.kinds[kind.decode()].model_validate(msgpack.unpackb(body))


# What control publishes


class Source(Model):
    id: str
    """Stays with the label, even when the source is removed and added again."""
    number: int
    """Never reused in a run. Names the ingest's program, lock and segment, so that no label does."""
    settings: SourceSettings
    allowance_bytes: int
    """This source's share of the memory budget."""


class HubState(Message):
    version: int
    """Grows with each change, across restarts of control too."""
    settings: HubSettings
    sources: tuple[Source, ...]
    budget_bytes: int
    max_budget_bytes: int
    """Segments are made for this. Under a memory limit, the budget grows as sources are removed."""
    window_s: float
    """The widest window that anyone wants."""
    monotonic: bool
    max_points: int
    wall_offset_ns: int
    """Steady time less CLOCK_BOOTTIME. It is fixed at start."""
    correction: Annotated[Correction, Field(exclude_if=lambda each: each == NO_CORRECTION)] = NO_CORRECTION
    """From steady time to wall time, once the host's clock has been stepped."""
    run_id: str = ""
    """Tells this run of the hub from any other."""
    warnings: tuple[str, ...] = ()
    calibration: tuple[Calibration, ...] = ()
    layouts: tuple[SignalLayout, ...] = ()
    """Of the arrays that are not bursts."""

    @property
    def reserve_bytes(self) -> int:
        return capture_reserve_bytes(self.budget_bytes)

    @property
    def history_dir(self) -> Path:
        return Path(self.settings.data_dir, "history")

    def store_id(self, source: Source) -> str:
        """What archives call a source's rings."""
        return f"{self.run_id}-{source.number}"


class CycleStatistics(Model):
    """The recent updates' arrival, as the reference reports it."""

    rate_hz: float = 0.0
    rate_std_hz: float = 0.0
    fragments_per_cycle: float = 0.0
    bytes_per_cycle: float = 0.0
    average_ms: float = 0.0
    std_ms: float = 0.0
    min_ms: float = 0.0
    max_ms: float = 0.0
    histogram: tuple[int, ...] = (0,) * 20
    """Equal bins from `min_ms` to `max_ms`."""


class SourceReport(Message):
    """Sent by each ingest to control, twice a second and when its state changes."""

    number: int
    state: SourceState = "connecting"
    signal_count: int = 0
    total_received: int = 0
    total_lost: int = 0
    counters: dict[str, int] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Each kind of discard and event, by name."""
    cycle: CycleStatistics = CycleStatistics()
    samples_per_s: float = 0.0
    skew_ppm: float = 0.0
    """How much faster the producer's clock runs than the hub's."""
    used_bytes: int = 0
    wanted_bytes: int = 0
    """What the rings need for the window; 0 until that is known."""
    notes: tuple[str, ...] = ()
    """Warnings, faults and assumed readings that hold now, a line each."""
    heard_ns: int = 0
    """When control got it, in steady time. It tells a silent source from an ingest that is not running."""


class Reports(Message):
    """The newest report of each source, by id. A source whose ingest is silent reads `disconnected`."""

    sources: dict[str, SourceReport]


MAX_UNSAVED_CALIBRATIONS = 1000


class Unsaved(Message):
    """How the hub differs from its SourcesFile, and so what a restart would undo. Sources are by label."""

    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    calibration: tuple[tuple[str, str], ...] = ()
    """The source and the signal of each entry that was set, changed or cleared; of very many, the first."""
    calibration_count: int = 0


# Commands to control. Each may be retried: a second copy changes nothing.


class GetState(Message):
    """Answered with HubState."""


class GetReports(Message):
    """Answered with Reports."""


class AddSource(Message):
    """Answered with Added."""

    settings: SourceSettings
    request_id: str
    """Tells a retry from a second request."""


class RemoveSource(Message):
    source: str
    """An id or a label."""
    request_id: str


class WantWindow(Message):
    """Keep `seconds` of raw samples. Lapses after WINDOW_LEASE_S unless repeated; 0 ends it at once."""

    holder: str
    seconds: Annotated[float, Field(ge=0, le=MAX_WINDOW_S)]
    armed_s: Annotated[float, Field(ge=0, le=MAX_WINDOW_S)] = 0.0
    """So much of it is for an armed trigger, which comes before any watcher."""


WINDOW_LEASE_S = 15.0


class SetMonotonic(Message):
    enabled: bool


class SetMaxPoints(Message):
    max_points: Annotated[int, Field(ge=2, le=LARGEST)]


class SetCalibration(Message):
    entry: Calibration


class SetLayout(Message):
    entry: SignalLayout


class SaveSources(Message):
    """Answered with FileOutcome."""


class ReloadConfig(Message):
    """Answered with FileOutcome."""


class AttachGateway(Message):
    """Run one more gateway, until it is detached or the hub stops."""

    port: Port
    bind: ListeningAddress


class DetachGateway(Message):
    port: Port


# Replies


class Done(Message):
    pass


class Added(Message):
    id: str


class FileOutcome(Message):
    path: str
    error: str = ""
    """Empty on success."""


class Refused(Message):
    reason: str
    field: Annotated[str, Field(exclude_if=lambda field: not field)] = ""
    problem: Annotated[str, Field(exclude_if=lambda problem: not problem)] = ""
    """Those of a FieldError."""

    @classmethod
    def of(cls, error: PipelineError) -> Refused:
        parts = {"reason": str(error)}
        if isinstance(error, FieldError):
            parts |= {"field": error.field, "problem": error.problem}
        # A path may hold a lone surrogate, which could not be sent.
        return cls(**{name: text.encode(errors="replace").decode() for name, text in parts.items()})

    def error(self) -> PipelineError:
        return FieldError(self.field, self.problem, self.reason) if self.field else PipelineError(self.reason)
