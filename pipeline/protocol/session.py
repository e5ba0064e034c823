"""The commands that a gateway answers by itself, the events that it sends unasked, and its errors."""

from typing import Annotated, NamedTuple

from pydantic import AliasChoices, Field

from pipeline.errors import (
    BusyError,
    HubUnavailableError,
    PipelineError,
    UnknownShotError,
    UnknownSignalError,
)
from pipeline.protocol.messages import CycleStatistics, Done, SourceState, Unsaved
from pipeline.protocol.schema import Command, command, event
from pipeline.protocol.settings import MAX_WINDOW_S, ArrayLayout, Calibration
from pipeline.protocol.source_health import Counted
from pipeline.protocol.spelling import Spelt, Wire

PROTOCOL = 1
"""The version of our additions. It rises only with a change that an older client would misread."""

ERROR_CODES: dict[str, type[PipelineError]] = {
    "unknownSignal": UnknownSignalError,
    "unknownShot": UnknownShotError,
    "unavailable": HubUnavailableError,
    "busy": BusyError,
}
"""The refusals that a program may want to tell from the rest. The remote client raises the same types."""


@event("error")
class Refusal(NamedTuple):
    """Sent to the sender of a refused command, with its `reqId`. The connection stays open."""

    message: str
    code: Annotated[str, Wire.OPTIONAL] = ""
    """`unknownSignal`, `unknownShot`, `unavailable` (a process of the hub is not answering) or `busy` (try
    again)."""
    field: Annotated[str, Wire.OPTIONAL] = ""
    """The field at fault, if there is one, as the command spells it."""
    problem: Annotated[str, Wire.OPTIONAL] = ""
    """The reason alone, without the name of the field or of the subscription that has ended."""


# The connection


@event("pong", is_from_streamhub=True)
class Pong(NamedTuple):
    """The answer to `ping`. It has no `reqId`."""


@command("ping", right="watch", reply="pong", is_from_streamhub=True)
class Ping(Command[Pong]):
    """Does nothing. Its answer shows that all of this client's earlier commands are done."""


class Greeting(NamedTuple):
    """What this gateway offers the client."""

    protocol: int
    """1."""
    may_change: bool
    watch_only_because: Annotated[str, Wire.OPTIONAL] = ""
    """The remedy, if the client may not change the hub."""
    max_zoom_points: int = 0
    run_id: str = ""
    """It changes at each restart of the whole hub."""


@command("hello", right="watch", reply="hello")
class Hello(Command[Greeting]):
    """Tells this hub from StreamHub, which does not answer it. Send a `ping` after it, to know when to stop
    waiting."""


@command("setPush", right="watch")
class SetPush(Command[Done]):
    """Turns this client's binary frames off or on."""

    live: bool | None = None
    """Push frames."""
    captures: bool | None = None
    """Capture frames."""


@command("setWindow", right="watch", is_from_streamhub=True)
class SetWindow(Command[Done]):
    """Asks for rings of this length until the client leaves or sends 0. The longest that any client asks for
    wins, within the memory budget."""

    seconds: Annotated[
        float, Field(ge=0, le=MAX_WINDOW_S, validation_alias=AliasChoices("seconds", "windowSec"))
    ]
    """It may also be called `windowSec` (assumed)."""


# Sources


class ListedSource(NamedTuple):
    """A source in the `sources` event."""

    id: str
    label: str
    addr: str
    state: SourceState
    """The three words are assumed."""


@event("sources", is_from_streamhub=True)
class SourceList(NamedTuple):
    """Sent when a source comes or goes, or changes its state."""

    sources: list[ListedSource]


@command("getSources", right="watch", reply="sources", is_from_streamhub=True)
class GetSources(Command[SourceList]):
    """Has the list of sources sent to every client of this gateway."""


class ConfiguredSignal(NamedTuple):
    """A signal as its producer described it (assumed)."""

    name: str
    type_code: int
    quant_type: int
    num_dimensions: int
    num_rows: int
    num_cols: int
    range_min: float
    range_max: float
    time_mode: int
    sampling_rate_hz: Annotated[float, Spelt("samplingRate")]
    time_signal_index: Annotated[int, Spelt("timeSignalIdx")]
    unit: str


@event("config", is_from_streamhub=True)
class SourceConfig(NamedTuple):
    """Sent when a source's CONFIG differs from its last, before the samples that it describes."""

    source_id: str
    publish_mode: int
    signals: list[ConfiguredSignal]


@command("getConfig", right="watch", reply="config", is_from_streamhub=True)
class GetConfig(Command[SourceConfig]):
    """Has a source's CONFIG sent to every client of this gateway. It is refused if the source has sent none
    (assumed)."""

    source_id: str


@command("setLayout", right="change")
class SetSignalLayout(Command[Done]):
    """Says what the elements of an array are. `description` lists the layouts that a signal can have."""

    source_id: str
    signal: str
    """As the producer names it."""
    layout: ArrayLayout


@command("getUnsaved", right="watch", reply="unsaved")
class GetUnsaved(Command[Unsaved]):
    """Asks how the hub differs from its `SourcesFile`."""


# Statistics and settings


class SourceStatistics(NamedTuple):
    """How a source is doing. StreamHub has `state`, `totalReceived`, `totalLost` and the cycle's figures."""

    state: SourceState
    doubt: str
    """`idle` if a connected source has stopped sending, `unknown` if control is silent, or empty."""
    total_received: int
    """In updates, as is the next."""
    total_lost: int
    total_discarded: int
    """The discards that `totalLost` does not cover."""
    cycle: Annotated[CycleStatistics, Wire.FLAT]
    counters: dict[str, int]
    counted: list[Counted]
    """The counters that are not zero, each with words for people."""
    samples_per_s: float
    skew_ppm: float
    used_bytes: int
    wanted_bytes: int
    notes: tuple[str, ...]


class GatewayStatistics(NamedTuple):
    """How this gateway is doing."""

    clients: int
    counters: dict[str, int]


@event("stats", is_from_streamhub=True)
class HubStatistics(NamedTuple):
    """Sent `StatsRate` times a second (1). All but `sources` is added."""

    sources: dict[str, SourceStatistics]
    """By id."""
    gateway: GatewayStatistics
    monotonic: bool
    """As `setMonotonic` left it."""
    state_version: int
    """It grows with each change of sources, layouts or settings."""
    steady_s: float
    """The gateway's steady clock, by which a client can tell that it has fallen behind."""


@command("getStats", right="watch", reply="stats", is_from_streamhub=True)
class GetStats(Command[HubStatistics]):
    """Has the statistics sent to every client of this gateway."""


@event("calibration", is_from_streamhub=True)
class CalibrationList(NamedTuple):
    """Sent after `setCalibration`, and after a `reloadConfig` that succeeds."""

    entries: Annotated[list[Calibration], Spelt("cal")]


@event("maxPointsUpdated", is_from_streamhub=True)
class MaxPointsUpdated(NamedTuple):
    """Sent after `setMaxPoints`."""

    max_points: int
