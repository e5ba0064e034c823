"""The interface that every kind of hub offers."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from pipeline.client.arguments import (
    KEYS_PER_QUERY,
    HeldRange,
    batches,
    checked_count,
    checked_key,
    checked_points,
    sendable_keys,
)
from pipeline.client.recorder import Recorder, Shots
from pipeline.client.replies import join_parts, trimmed
from pipeline.client.trigger import CaptureNews, Trigger
from pipeline.errors import PipelineError
from pipeline.protocol import messages, queries
from pipeline.protocol.marte_sources import one_source
from pipeline.protocol.messages import Done, FileOutcome, Unsaved
from pipeline.protocol.queries import (
    DEFAULT_ENVELOPE_POINTS,
    DEFAULT_MAX_GAPS,
    MAX_GAPS,
    SignalInfo,
    SourceInfo,
)
from pipeline.protocol.ranges import EARLIEST_NS, LATEST_NS, Range, checked_range_ns
from pipeline.protocol.recorder import RecorderCommand
from pipeline.protocol.results import Block, Coverage, Measurement, Run, Trace, join_runs
from pipeline.protocol.schema import Command, ReplyType
from pipeline.protocol.session import GetUnsaved, SetSignalLayout
from pipeline.protocol.settings import ArrayLayout, Calibration
from pipeline.protocol.triggers import (
    DEFAULT_TRIGGER,
    GetTriggers,
    TriggerAction,
    TriggerStates,
    TriggerStatus,
)
from pipeline.text import printable

SHORT_SAMPLES = 4096
"""A query costs more than this many samples do, so signals with fewer are read many at a time."""
YEAR_1973_NS = 10**17
"""Any date of ours in seconds, milliseconds or microseconds is a smaller number than this."""
MIN_UNIX_SECONDS = 10**8

_LIVE_ACTIONS: dict[type, str] = {
    messages.AddSource: "add a source",
    messages.RemoveSource: "remove a source",
    messages.SaveSources: "save sources",
    SetSignalLayout: "change a layout",
    TriggerAction: "trigger",
}


@dataclass(frozen=True)
class Plant:
    """The control loop behind one debug service. Every text came from the network."""

    label: str
    state: str = "running"
    """`running`, `stepping`, `pausing` or `paused`."""
    cycle: int | None = None
    reason: str = ""
    """Of a stop: `pause`, `step`, or `break` and the condition."""
    forces: tuple[str, ...] = ()
    """Such as `Gain = 4`."""
    breakpoints: tuple[str, ...] = ()
    """Such as `Speed > 1.5`."""
    is_current: bool = True
    """False while the service is out of reach. The rest is then what was last seen."""


class Hub(ABC):
    """A connection to a hub, or to stored samples. Its methods may be called from any thread.

    A key is `source:signal`, with the source's id or label, or just `signal` if only one source has it.
    `signal[i]` picks element i of each update, and a Run's `suffix` picks that run. Ranges include both ends.

    Each method is written once, here, as a command of `protocol` that is passed to `ask`. A kind of hub
    says how `ask` reaches whoever carries the command out. It overrides another method only where it has a
    shorter way, as one that maps the rings has for `read`, or to do something that only a live hub can.
    """

    is_remote = False

    def __init__(self, stored_as: str = "", calibration: Iterable[Calibration] = ()) -> None:
        """The arguments are for stored samples. `stored_as` begins a refusal, as in `4711 is a shot`."""
        self._stored_as = stored_as
        self._calibration = list(calibration)
        self._capture_news = CaptureNews()
        self._max_points = 0
        """Of one reply of a gateway's."""

    def ask(self, command: Command[ReplyType]) -> ReplyType:
        """Have any command or query carried out, and return its reply. A refusal is a PipelineError."""
        reply: ReplyType = self._ask(command)
        return reply

    @abstractmethod
    def _ask(self, command: Command[Any]) -> Any:
        """Each kind passes on to here what it cannot do itself. These are the answers of stored samples."""
        match command:
            case GetTriggers():
                return TriggerStates(version=0, triggers=())
            case GetUnsaved():
                return Unsaved()
            case messages.SetCalibration(entry=entry):  # Until it is closed: the files are never changed.
                entries = {(each.source, each.signal): each for each in (*self._calibration, entry)}
                self._calibration = [each for each in entries.values() if not each.is_identity]
                return Done()
            case RecorderCommand():
                raise PipelineError("this hub has no recorder, so it keeps no recordings or shots")
            case messages.ReloadConfig():
                raise PipelineError(
                    "only a live StreamHub Pipeline can be told from here to reload its sources"
                )
        raise self._refusal(command)

    def _refusal(self, command: Command[Any]) -> PipelineError:
        if not self._stored_as:
            return PipelineError(f"this kind of connection cannot carry out {command.wire_type}")
        actions = (words for kind, words in _LIVE_ACTIONS.items() if isinstance(command, kind))
        action = next(actions, f"carry out {command.wire_type}")
        return PipelineError(printable(f"{self._stored_as}; only a live hub can {action}"))

    def close(self) -> None:
        self._capture_news.end("the recording has been closed")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_answering(self) -> bool:
        """False once the hub, or the link to it, has been silent for a few seconds. It never blocks."""
        return True

    # Sources and their settings

    def sources(self) -> list[SourceInfo]:
        return self.ask(queries.Describe(signals=False)).sources

    def signals(self) -> list[SignalInfo]:
        return self.ask(queries.Describe()).signals or []

    def add_source(self, addr: str = "", label: str = "", **settings: Any) -> str:
        """Start receiving from `HOST:PORT`, and return the source's id.

        With `marte_cfg=PATH`, listen to that application's stock UDPSender instead: on `addr` if it is
        given, and otherwise on loopback. The file is read here, not by the hub.
        """
        source = one_source(addr, label, settings, [each.label for each in self.sources()])
        return self.ask(messages.AddSource(settings=source)).id

    def remove_source(self, source: str) -> None:
        """Stop receiving from the source with this id or label, and free its rings."""
        self.ask(messages.RemoveSource.checked(source=source))

    def calibrations(self) -> list[Calibration]:
        return list(self._calibration)

    def calibrate(self, entry: Calibration) -> None:
        """`calibrations` shows it once this returns."""
        self.ask(messages.SetCalibration.checked(entry=entry))

    def set_layout(self, source_id: str, name: str, layout: ArrayLayout) -> None:
        """Say what an array's elements are. `name` is as the producer sends it."""
        # Unchecked here, since the hub's own refusal lists the layouts that this signal can have.
        self.ask(SetSignalLayout.model_construct(source_id=source_id, signal=name, layout=layout))

    def save_sources(self) -> str:
        """Have the hub write its sources and calibration to its SourcesFile. Returns the path."""
        return _path_of(self.ask(messages.SaveSources()))

    def reload_sources(self) -> str:
        """Have it take that file's calibration, and add the sources that it lacks. Returns the path."""
        return _path_of(self.ask(messages.ReloadConfig()))

    def unsaved(self) -> Unsaved:
        """What `save_sources` would keep from a restart. Nothing, if the hub cannot tell."""
        return self.ask(GetUnsaved())

    # Queries on one signal

    def extent(self, key: str) -> Range | None:
        """The earliest and latest times of the samples held, raw or summarised; None if there are none."""
        found = self.ask(queries.GetExtent(signals=[checked_key(key)])).signals[key]
        return found and (found.start_ns, found.stop_ns)

    def runs(self, key: str) -> list[Run]:
        """Oldest first. There is more than one only where a run starts before the last one has ended."""
        found = self.ask(queries.GetExtent(signals=[checked_key(key)], runs=True)).signals[key]
        return (found and found.runs) or []

    def read(self, key: str, start_ns: int = EARLIEST_NS, stop_ns: int = LATEST_NS) -> Trace:
        """Every raw sample that is held in the range, run after run."""
        start_ns, stop_ns = self._asked_range_ns(key, start_ns, stop_ns)
        query = queries.Read(signal=checked_key(key), start_ns=start_ns, stop_ns=stop_ns)
        trace, runs = self._read_with_rest(query)
        if not runs:
            return trace
        traces = [trace, *(self.read(key + run.suffix, start_ns, stop_ns) for run in runs[1:])]
        return join_runs(list(zip(runs, traces, strict=True)))

    def read_first(self, key: str, start_ns: int, stop_ns: int, count: int) -> Trace:
        """The first `count` samples that `read` would give, with its gaps up to the last of those."""
        range_ns = self._asked_range_ns(key, start_ns, stop_ns)
        return self._read_counted(key, *range_ns, checked_count(count), from_end=False)

    def read_last(self, key: str, start_ns: int, stop_ns: int, count: int) -> Trace:
        """The last `count` samples that `read` would give, with its gaps from the first of those."""
        range_ns = self._asked_range_ns(key, start_ns, stop_ns)
        return self._read_counted(key, *range_ns, checked_count(count), from_end=True)

    def _read_counted(self, key: str, start_ns: int, stop_ns: int, count: int, *, from_end: bool) -> Trace:
        def read(key: str, count: int) -> Trace:
            first, last = (None, count) if from_end else (count, None)
            query = queries.Read(signal=key, start_ns=start_ns, stop_ns=stop_ns, first=first, last=last)
            return trimmed(self._read_with_rest(query)[0], count, from_end=from_end)

        if count <= self._max_points:
            return read(checked_key(key), count)
        # More than fit in one reply come a run at a time.
        step, found = -1 if from_end else 1, list[tuple[Run, Trace]]()
        runs = [run for run in self.runs(key) if run.meets(start_ns, stop_ns)]
        for run in runs[::step] or [Run(start_ns, stop_ns)]:
            found.append((run, read(key + run.suffix, count)))
            count -= len(found[-1][1])
            if not count:
                break
        return join_runs(found[::step])

    def _read_with_rest(self, query: queries.Read) -> tuple[Trace, list[Run] | None]:
        """If the reply lists runs, the trace is of the first of those alone."""
        reply = self.ask(query)
        runs, parts = reply.runs, list(reply.traces.values())
        while reply.rest:
            reply = self.ask(queries.Read(**reply.rest._asdict()))
            parts += reply.traces.values()
        return join_parts(parts), runs

    def latest(self, key: str, seconds: float) -> Trace:
        """The raw samples of the window that ends at the signal's newest one, and are of its run."""
        if not seconds >= 0:
            raise PipelineError(f"a window is 0 s or more, not {seconds} s")
        run = (self.runs(key) or [Run(EARLIEST_NS, EARLIEST_NS)])[-1]
        start_ns = run.stop_ns - round(min(seconds * 1e9, LATEST_NS)) + 1
        return self.read(key + run.suffix, start_ns, run.stop_ns)

    def envelope(
        self,
        key: str,
        start_ns: int = EARLIEST_NS,
        stop_ns: int = LATEST_NS,
        points: int = DEFAULT_ENVELOPE_POINTS,
    ) -> Trace:
        """At most `points` samples: all of them if they fit, otherwise each column's extremes."""
        start_ns, stop_ns = self._asked_range_ns(key, start_ns, stop_ns)
        query = queries.Read(
            signal=checked_key(key), start_ns=start_ns, stop_ns=stop_ns, n=checked_points(points)
        )
        return self.ask(query).traces[key]

    def measure(self, key: str, start_ns: int = EARLIEST_NS, stop_ns: int = LATEST_NS) -> Measurement:
        """Statistics of every finite sample in the range."""
        start_ns, stop_ns = self._asked_range_ns(key, start_ns, stop_ns)
        query = queries.Measure(signals=[checked_key(key)], start_ns=start_ns, stop_ns=stop_ns)
        return self.ask(query).signals[key]

    def coverage(
        self,
        key: str,
        start_ns: int = EARLIEST_NS,
        stop_ns: int = LATEST_NS,
        max_gaps: int = DEFAULT_MAX_GAPS,
    ) -> Coverage:
        """What is held of the range, raw or summarised, and what lacks. It reads next to no samples.

        Beyond `max_gaps`, the nearest gaps of a cause are joined. With 0, none is looked for.
        """
        start_ns, stop_ns = self._asked_range_ns(key, start_ns, stop_ns)
        if not 0 <= max_gaps <= MAX_GAPS:
            raise PipelineError(f"max_gaps is 0 to {MAX_GAPS:,}, not {max_gaps}")
        return self.ask(
            queries.GetCoverage(
                signal=checked_key(key), start_ns=start_ns, stop_ns=stop_ns, max_gaps=int(max_gaps)
            )
        )

    def blocks(self, key: str, timeout_s: float | None = None) -> Iterator[Block]:
        """Each sample that arrives from this call on, once. Ends after `timeout_s` without any."""
        self.extent(key)  # It refuses an unknown key. Stored samples get no more.
        return iter(())

    def _asked_range_ns(self, key: str, start_ns: float, stop_ns: float) -> tuple[int, int]:
        """Refuses the mistakes that would otherwise give nothing, or everything, with no sign."""
        first_ns, last_ns = checked_range_ns(start_ns, stop_ns)
        if first_ns > last_ns + 1:  # One more is the empty range of a loop that finds nothing new.
            raise PipelineError(f"the range ends before it starts ({start_ns} to {stop_ns}); swap its ends")
        is_early = EARLIEST_NS < last_ns < YEAR_1973_NS
        if is_early or (MIN_UNIX_SECONDS <= first_ns < YEAR_1973_NS and last_ns == LATEST_NS):
            extent = self.extent(key)  # A host with no battery may really think that it is 1970.
            if extent and extent[0] >= YEAR_1973_NS:
                raise PipelineError(
                    f"{stop_ns if is_early else start_ns} is not a time in nanoseconds since 1970, as a range"
                    f" needs; {key[:80]!r} has {extent[0]} to {extent[1]}"
                )
        return first_ns, last_ns

    # Queries on many signals. They cost one round trip, and leave out a key that names no signal.

    def extents(self, keys: Sequence[str]) -> dict[str, Range | None]:
        """As `extent`. Cheap enough for each frame, so a plain StreamHub's start may be approximate."""
        found = self._extents(keys, with_runs=False)
        return {key: each and (each.start_ns, each.stop_ns) for key, each in found.items()}

    def runs_of(self, keys: Sequence[str]) -> dict[str, list[Run]]:
        """As `runs`, and as cheap as `extents`."""
        return {key: (each and each.runs) or [] for key, each in self._extents(keys, with_runs=True).items()}

    def _extents(self, keys: Sequence[str], *, with_runs: bool) -> dict[str, queries.Extent | None]:
        found: dict[str, queries.Extent | None] = {}
        for batch in batches(sendable_keys(keys)):
            found |= self.ask(queries.GetExtent(signals=batch, skip_unknown=True, runs=with_runs)).signals
        return found

    def envelopes(self, keys: Sequence[str], start_ns: int, stop_ns: int, points: int) -> dict[str, Trace]:
        """As `envelope`."""
        points, traces = checked_points(points), dict[str, Trace]()
        start_ns, stop_ns = checked_range_ns(start_ns, stop_ns)
        for batch in batches(sendable_keys(keys), max(min(self._max_points // points, KEYS_PER_QUERY), 1)):
            query = queries.GetEnvelopes(signals=batch, start_ns=start_ns, stop_ns=stop_ns, n=points)
            traces |= self.ask(query).traces
        return traces

    @property
    def short_samples(self) -> int:
        """`envelopes` of this many points give what `read` would, wherever that fits. 0 if they do not."""
        return min(SHORT_SAMPLES, self._max_points)

    def read_each(self, keys: Sequence[str], start_ns: int, stop_ns: int) -> dict[str, Trace]:
        """As `read`, with one read for each set of short signals that have the same times."""
        traces = {}
        for alike in short_signals(self, keys, start_ns, stop_ns):
            example = self.read(next(iter(alike)), start_ns, stop_ns)
            for key, trace in alike.items():
                traces[key] = replace(trace, gaps=example.gaps) if len(trace) == len(example) else trace
        return {key: traces.get(key) or self.read(key, start_ns, stop_ns) for key in keys}

    # Keeping samples. Stored ones need no keeping.

    def keep(self, seconds: float) -> None:  # noqa: B027
        """Ask for rings that hold this much, for as long as this connection is open."""

    def hold(self, ranges: Sequence[Range | HeldRange], keys: Sequence[str] = ()) -> list[str]:
        """Keep signals' samples in these ranges after the rings and the history have rolled, for any query.

        It replaces what this connection held before, and lasts as long as the connection. Returns a line for
        each thing that is not kept at full resolution. Repeat it every second or so, since those can change.
        """
        return []

    # Triggers, recordings, shots and plants

    def trigger(self, name: str = DEFAULT_TRIGGER) -> Trigger:
        return Trigger(self, name)

    def triggers(self) -> list[TriggerStatus]:
        return list(self.ask(GetTriggers()).triggers)

    @property
    def capture_news(self) -> CaptureNews:
        """It hears of every capture from the first trigger command on."""
        return self._capture_news

    def recorder(self) -> Recorder[Hub]:
        return Recorder(self.ask, self._open_archive, self._recording_path)

    def shots(self) -> Shots[Hub]:
        return Shots(self.ask, self._open_archive)

    def _open_archive(self, name: str, path: str) -> Hub:
        """A shot or a recording, given what a query calls it and where it is on the hub's machine."""
        raise PipelineError("this hub has no shots or recordings")

    def _recording_path(self, path: str | os.PathLike[str]) -> str:
        """As the hub is to be told it."""
        return os.fspath(path)

    def plants(self) -> list[Plant]:
        """Those of the hub's debug services. The first call starts watching them, so ask again soon."""
        return []


def short_signals(hub: Hub, keys: Sequence[str], start_ns: int, stop_ns: int) -> list[dict[str, Trace]]:
    """Every sample of those signals that have only a few in a range, all of one run, many to a query.

    There is a dict for each set of signals that have the same times and gaps, so any other question about
    those need be asked of only one. Only `read` would also say what has expired before the oldest summary.
    """
    whole = [key for key in keys if "[" not in key]  # An element's envelope would read all its samples.
    if len(whole) < 2 or not hub.short_samples:
        return []
    by_times = defaultdict[object, dict[str, Trace]](dict)
    for key, trace in hub.envelopes(whole, start_ns, stop_ns, hub.short_samples).items():
        if len(trace) and not (trace.resolution_ns or trace.seams):
            by_times[key.partition(":")[0], trace.time_ns.tobytes(), trace.gaps][key] = trace
    return list(by_times.values())


def _path_of(outcome: FileOutcome) -> str:
    if outcome.error:
        raise PipelineError(printable(outcome.error))
    return outcome.path
