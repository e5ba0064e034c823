"""What control publishes and what it is told: the hub's sources, settings and reports.

Published state is always whole, so a subscriber needs only the newest message of each kind.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from pipeline.errors import FieldError, PipelineError
from pipeline.protocol.schema import Command, Message, ReplyType, RetryId, command, event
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
from pipeline.protocol.spelling import Json, Spelt, Wire, WireField, read_fields, write_fields
from pipeline.protocol.wall_time import NO_CORRECTION, Correction
from pipeline.runtime.validation import Model

WINDOW_LEASE_S = 15.0
MAX_UNSAVED_CALIBRATIONS = 1000

SourceState = Literal["connecting", "connected", "disconnected"]


# What control publishes


class Source(Model):
    """A source that the hub runs."""

    id: str
    """Stays with the label, even when the source is removed and added again."""
    number: int
    """Never reused in a run. Names the ingest's program, lock and segment, so that no label does."""
    settings: SourceSettings
    allowance_bytes: int
    """This source's share of the memory budget."""


class HubState(Message):
    """All that the other processes need to know of the hub."""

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
    correction: Correction = NO_CORRECTION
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
    """How the recent updates arrived, in the figures that StreamHub reports."""

    rate_hz: float = 0.0
    rate_std_hz: float = 0.0
    fragments_per_cycle: Annotated[float, Spelt("fragsPerCycle")] = 0.0
    bytes_per_cycle: float = 0.0
    average_ms: Annotated[float, Spelt("cycleAvgMs")] = 0.0
    std_ms: Annotated[float, Spelt("cycleStdMs")] = 0.0
    min_ms: Annotated[float, Spelt("cycleMinMs")] = 0.0
    max_ms: Annotated[float, Spelt("cycleMaxMs")] = 0.0
    histogram: Annotated[tuple[int, ...], Spelt("cycleHist")] = (0,) * 20
    """20 equal bins, from the shortest cycle to the longest."""

    def to_wire(self) -> Json:
        """Also `cycleHistMin` and `cycleHistMax`, the ends of the histogram."""
        return {**write_fields(self), "cycleHistMin": self.min_ms, "cycleHistMax": self.max_ms}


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


class Unsaved(Message):
    """How the hub differs from its `SourcesFile`, and so what a restart would undo."""

    added: tuple[str, ...] = ()
    """The labels of sources, as are those in `removed`."""
    removed: tuple[str, ...] = ()
    calibration: Annotated[tuple[tuple[str, str], ...], Spelt("cal")] = ()
    """The `source` and `signal` of up to 1,000 entries that were set, changed or cleared."""
    calibration_count: Annotated[int, Spelt("calCount")] = 0
    """How many such entries there are in all."""

    def to_wire(self) -> Json:
        entries = [{"source": source, "signal": signal} for source, signal in self.calibration]
        return {**write_fields(self), "cal": entries}

    @classmethod
    def from_wire(cls, members: Json) -> Self:
        pairs = [(entry["source"], entry["signal"]) for entry in members["cal"]]
        return cls(**read_fields(cls, {**members, "cal": pairs}))


# Replies


@event("done")
class Done(Message):
    """Sent, with its `reqId`, once a command that has `ack` has succeeded. After `addSource` it also has the
    source's `id`, and after a command that changes a trigger the fields of `triggers`."""


class Added(Message):
    """The id of the source that has been added."""

    id: str


class FileOutcome(Message):
    """Whether `SourcesFile` could be written or read."""

    path: str
    error: Annotated[str, Wire.OPTIONAL] = ""
    """Why not."""

    def to_wire(self) -> Json:
        """Also `ok`, which is false if there is an `error`."""
        return {"ok": not self.error, **write_fields(self)}


class Refused(Message):
    """Any process's answer to a command that it turns down: a PipelineError, on its way to be raised."""

    reason: str
    field: str = ""
    problem: str = ""
    """Those of a FieldError."""

    @classmethod
    def of(cls, error: PipelineError) -> Self:
        parts = {"reason": str(error)}
        if isinstance(error, FieldError):
            parts |= {"field": error.field, "problem": error.problem}
        # A path may hold a lone surrogate, which could not be sent.
        return cls(**{name: text.encode(errors="replace").decode() for name, text in parts.items()})

    def error(self) -> PipelineError:
        return FieldError(self.field, self.problem, self.reason) if self.field else PipelineError(self.reason)


# Commands that any client may send. Each may be retried on the bus: a second copy changes nothing.


class ControlCommand(Command[ReplyType]):
    """A command that control carries out."""


@command("addSource", right="change", is_from_streamhub=True)
class AddSource(ControlCommand[Added]):
    """Starts receiving from a source. `sources` follows, and `config` when the producer answers. StreamHub
    has `addr`, `label`, `multicastGroup` and `dataPort`."""

    settings: Annotated[SourceSettings, Wire.FLAT]
    request_id: RetryId = ""

    @classmethod
    def client_fields(cls) -> list[WireField]:
        fields = [field for field in super().client_fields() if field.attribute != "cores"]
        return [field._replace(default="") if field.attribute == "label" else field for field in fields]

    @classmethod
    def parse(cls, members: Mapping[str, Any]) -> Self:
        if members.get("cores") is not None:
            # A client could put an ingest on a core that the server keeps for a real-time application.
            raise PipelineError(
                "cores cannot be set through a gateway; use `streamhub source add` on the server"
            )
        label = members.get("label")
        return super().parse({**members, "label": "" if label is None else label})


@command("removeSource", right="change", is_from_streamhub=True)
class RemoveSource(ControlCommand[Done]):
    """Stops receiving from a source, and frees its rings. `sources` follows."""

    source: Annotated[str, Field(alias="id")]
    """Its id or (added) its label."""
    request_id: RetryId = ""


@command("setMaxPoints", right="change", is_from_streamhub=True)
class SetMaxPoints(ControlCommand[Done]):
    """Caps a `zoom` that has no `n`. It resizes no ring. `maxPointsUpdated` follows."""

    max_points: Annotated[int, Field(ge=2, le=LARGEST)]


@command("setMonotonic", right="change", is_from_streamhub=True)
class SetMonotonic(ControlCommand[Done]):
    """Smooths jitter in the updates' time stamps. Time never runs backwards either way."""

    enabled: bool
    """Its name is assumed."""


@command("setCalibration", right="change", is_from_streamhub=True)
class SetCalibration(ControlCommand[Done]):
    """Records that value = raw * scale + offset, for clients to apply; the hub never does. Scale 1, offset 0
    and no unit delete the entry. `calibration` follows."""

    entry: Annotated[Calibration, Wire.FLAT]


@command("saveSources", right="change", reply="configSaved", is_from_streamhub=True)
class SaveSources(ControlCommand[FileOutcome]):
    """Writes the sources and the calibration to `SourcesFile`."""


@command("reloadConfig", right="change", reply="configReloaded", is_from_streamhub=True)
class ReloadConfig(ControlCommand[FileOutcome]):
    """Reads `SourcesFile`: replaces the calibration, adds missing sources, and leaves running ones alone."""


# Commands that only the hub's own machine sends. They are answered with Done, unless they say otherwise.


class GetState(Message):
    """Answered with HubState."""

    is_change = False


class GetReports(Message):
    """Answered with Reports."""

    is_change = False


class WantWindow(Message):
    """Keep `seconds` of raw samples. Lapses after WINDOW_LEASE_S unless repeated; 0 ends it at once."""

    is_change = False

    holder: str
    seconds: Annotated[float, Field(ge=0, le=MAX_WINDOW_S)]
    armed_s: Annotated[float, Field(ge=0, le=MAX_WINDOW_S)] = 0.0
    """So much of it is for an armed trigger, which comes before any watcher."""


class SetLayout(Message):
    """Record a layout, which the sender has checked against the signal."""

    entry: SignalLayout


class AttachGateway(Message):
    """Run one more gateway, until it is detached or the hub stops."""

    port: Port
    bind: ListeningAddress


class DetachGateway(Message):
    """Stop a gateway that was attached."""

    port: Port
