"""Which of the events in a trigger's signal may fire it.

Two things hold an event back. The *gate* stays shut until the rings have the whole pre-trigger window. The
*qualifier*, if there is one, is a second signal that must be within its levels at the event.
"""

from __future__ import annotations

from collections.abc import Container, Mapping
from contextlib import suppress

import numpy as np
from pydantic import BaseModel

from pipeline.client.local import LocalHub
from pipeline.errors import PipelineError, UnknownSignalError
from pipeline.native.records import Int64s
from pipeline.protocol.results import StreamRange, Trace
from pipeline.protocol.triggers import Qualifier, TriggerSettings
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.query.follower import FROM_NOW, Position
from pipeline.store.query.signal_reader import SignalReader
from pipeline.store.query.view import GoneError
from pipeline.trigger.machine import LONG_AGO_NS, Machine
from pipeline.trigger.notes import Note
from pipeline.trigger.scanner import BEGINNING, Findings, Scanner, ScannerState
from pipeline.trigger.sources import MAX_LAG_NS, SourceProgress, oldest_raw_ns, oldest_with_history_ns

RESOLVE_PERIOD_NS = 50_000_000
NOTED_BACKLOG_NS = 500_000_000
BEHIND = "the trigger is falling behind its signal; free some CPU, or move the level out of the noise"

MAX_WAITING = 2**20
MAX_READ_NS = 50_000_000
MAX_HELD_STEPS = 2
"""A value stands for so many samples that are invalid or have not come. A signal that lacks more is dead."""
HELD_THROUGH = ("loss", "pause", "outage", "config")
"""The causes of gaps across which a signal goes on from where it was."""


class LocatedSignal:
    """A key's place in the hub now. Sources and CONFIGs come and go, so it is looked up again and again."""

    def __init__(self, hub: LocalHub, key: str) -> None:
        self.key = hub.resolve(key)
        self.store, self.disk = hub.store(self.key.source_id), hub.disk(self.key.source_id)
        self.number = next((s.number for s in hub.state.sources if s.id == self.key.source_id), 0)
        self.reader = SignalReader(self.store, self.key.name, self.key.element, stream=StreamRange())
        """A trigger is about the present, so an older run ends for it where a newer one starts."""
        newest = self.store.newest()
        self.is_sent = newest is not None and self.key.name in newest.catalog.places
        """A signal that a CONFIG has dropped still has its old samples."""


class FinderState(BaseModel):
    """Where an EventFinder is. With it another process finds the same events, however long ago they began."""

    positions: dict[int, Position] = {}
    """By source number."""
    signal: tuple[int, str] | None = None
    """The source's number and the key that `scanner` and `gate_ns` are of."""
    scanner: ScannerState | None = None
    gate_ns: int | None = None
    waiting_ns: list[int] = []
    """The events that the qualifier has yet to judge."""
    gap_hits_ns: list[int] = []


def positions_now(hub: LocalHub) -> dict[int, Position]:
    """For a finder that is to see only what comes later, whichever source turns out to have its signal."""
    positions = {}
    for source in hub.state.sources:
        with suppress(UnknownSignalError):
            generation = hub.store(source.id).newest()
            if generation:
                positions[source.number] = generation.serial, FROM_NOW
    return positions


class EventFinder:
    """Gives one trigger's events to its Machine, from its arming until its settings change.

    It looks its signals up again and again, since sources come and go.
    """

    def __init__(self, hub: LocalHub, settings: TriggerSettings, state: FinderState) -> None:
        self._hub, self.settings, self._positions = hub, settings, state.positions
        self._inherited: FinderState | None = state
        """Until the signal has been found."""
        self._signal: LocatedSignal | None = None
        self._qualifying: LocatedSignal | None = None
        self._scanner: Scanner | None = None
        self._queue = QualifierQueue(settings.qualifier) if settings.qualifier else None
        if self._queue:
            self._queue.add(np.array(state.waiting_ns, np.int64))
        self._gap_hits_ns = np.array(state.gap_hits_ns, np.int64)
        """Of the events that are not yet judged, those that happened during a gap."""
        self._resolved_ns = LONG_AGO_NS
        self._gate_ns: int | None = None
        """Once the gate has opened, the time of the earliest event that it lets through."""
        self._absences: list[str] = []
        """A note for each of its signals that the hub does not have."""
        self._fault = ""
        self._gate_fill = 0.0
        self.backlog_ns = 0
        self.coarse_numbers: set[int] = set()
        """The sources whose window the budget cannot hold raw, so that the gate need not wait for that."""
        self._resolve()

    def state(self) -> FinderState:
        if self._inherited:
            return self._inherited
        state = FinderState(
            positions=self._positions,
            waiting_ns=self._queue.waiting_ns.tolist() if self._queue else [],
            gap_hits_ns=self._gap_hits_ns.tolist(),
        )
        if self._signal and self._scanner:
            state.positions[self._signal.number] = self._scanner.position
            state.signal = self._signal.number, str(self._signal.key)
            state.scanner, state.gate_ns = self._scanner.state(), self._gate_ns
        return state

    @property
    def fill(self) -> float:
        """From 0 to 1: how much of the pre-trigger window the rings have."""
        return min(self._gate_fill, self._room)

    @property
    def _room(self) -> float:
        """How much of the window the rings are sized for."""
        return self._hub.state.window_s / self.settings.window_s

    @property
    def notes(self) -> list[Note]:
        texts = [*self._absences, self._fault, BEHIND if self.backlog_ns > NOTED_BACKLOG_NS else ""]
        return [Note(text, topic=text) for text in texts if text]

    def poll(
        self,
        machine: Machine,
        progress: Mapping[int, SourceProgress],
        late_ingests: Container[int],
        now_ns: int,
    ) -> None:
        """`late_ingests` has the numbers of the sources whose samples may be waiting in their sockets."""
        if now_ns - self._resolved_ns >= RESOLVE_PERIOD_NS:
            self._resolved_ns = now_ns
            self._resolve()
        signal, scanner, self.backlog_ns = self._signal, self._scanner, 0
        # Until control has widened the rings, the samples wait where they are.
        if signal is None or scanner is None or self._room < 1:
            return
        machine.follow(signal.number)
        try:
            findings = scanner.scan(now_ns)
            self._fault = "" if findings else self._fault
        except PipelineError as error:
            findings, self._fault = None, str(error)
        findings = findings or Findings()
        self.backlog_ns = findings.backlog_ns
        machine.missed_samples += findings.missed_samples
        machine.unknown_durations += findings.unknown_durations
        if findings.has_rewound:
            machine.not_before_ns = LONG_AGO_NS
            self._gate_ns = self._gate_ns and LONG_AGO_NS
        if self._gate_ns is None:
            self._try_gate(signal, scanner)
        gate_ns = ENDLESS_NS if self._gate_ns is None else self._gate_ns
        hits_ns, through_ns = findings.hits_ns[findings.hits_ns >= gate_ns], scanner.through_ns
        if self._queue:
            machine.missed_triggers += self._queue.add(hits_ns[hits_ns >= machine.not_before_ns])
            is_coming = self._is_qualifier_coming(progress, late_ingests, through_ns, now_ns)
            reader = self._qualifying.reader if self._qualifying else None
            hits_ns, doubts = self._queue.take(reader, is_coming=is_coming)
            machine.unknown_qualifiers += doubts
            through_ns = int(self._queue.waiting_ns[:1].min(initial=through_ns))
        under_way = len(machine.pending)
        machine.take(hits_ns, (max(scanner.resumed_ns, gate_ns), through_ns), signal.number, now_ns)
        gap_hits_ns = np.concatenate((self._gap_hits_ns, findings.gap_hits_ns))
        if len(gap_hits_ns):
            machine.gap_captures += sum(each.time_ns in gap_hits_ns for each in machine.pending[under_way:])
            is_waiting = np.isin(gap_hits_ns, self._queue.waiting_ns if self._queue else [])
            self._gap_hits_ns = gap_hits_ns[is_waiting]

    def _is_qualifier_coming(
        self,
        progress: Mapping[int, SourceProgress],
        late_ingests: Container[int],
        through_ns: int,
        now_ns: int,
    ) -> bool:
        """Whether more of its samples are worth waiting for."""
        signal = self._qualifying
        if signal is None or not signal.is_sent:
            return False
        source = progress.get(signal.number)
        if source and self._queue and len(self._queue.waiting_ns):
            source.update(now_ns)
        if source and not source.is_stalled(now_ns) and through_ns - source.reached_ns < MAX_LAG_NS:
            return True
        return signal.number in late_ingests

    def _try_gate(self, signal: LocatedSignal, scanner: Scanner) -> None:
        pre_ns = self.settings.pre_ns
        if self.settings.kind == "start" or not pre_ns:
            self._gate_fill, self._gate_ns = 1.0, LONG_AGO_NS
        elif extent := signal.reader.extent():
            is_coarse = signal.number in self.coarse_numbers
            oldest_ns = extent[0] if is_coarse else oldest_raw_ns(signal.store, signal.key.name)
            if signal.disk and extent[1] - oldest_ns < pre_ns:
                oldest_ns = oldest_with_history_ns(signal.disk, signal.key.name, oldest_ns)
            # A ring that is capped short of the pre-window must not keep the gate shut for ever.
            oldest_ns = min(oldest_ns, scanner.first_ns or oldest_ns)
            self._gate_fill = min(max((extent[1] - oldest_ns) / pre_ns, 0.0), 1.0)
            self._gate_ns = oldest_ns + pre_ns if self._gate_fill == 1 else None

    def _resolve(self) -> None:
        qualifier, before = self.settings.qualifier, self._signal
        self._qualifying, qualifier_absence = self._locate(qualifier.signal) if qualifier else (None, "")
        found, absence = self._locate(self.settings.signal)
        self._absences = [f"waiting, since {each}" for each in (qualifier_absence, absence) if each]
        if not self.settings.signal:
            self._absences.append("no signal is set")
        if found and (before is None or (found.number, found.key) != (before.number, before.key)):
            try:
                position = self._positions.get(found.number, BEGINNING)
                scanner = Scanner(found.store, found.key.name, found.key.element, self.settings, position)
            except GoneError:
                return
            self._signal, self._scanner, self._gate_ns, self._gate_fill = found, scanner, None, 0.0
            inherited, self._inherited = self._inherited, None
            if inherited and inherited.scanner and inherited.signal == (found.number, str(found.key)):
                scanner.restore(inherited.scanner)
                self._gate_ns, self._gate_fill = inherited.gate_ns, float(inherited.gate_ns is not None)
            if self._gate_ns is None:
                self._try_gate(found, scanner)
        elif before and all(source.number != before.number for source in self._hub.state.sources):
            self._signal = self._scanner = None  # Its mapping would keep the removed source's memory.
            self._gate_fill, self._fault = 0.0, ""
        elif before and not found:
            self._absences[-1] = f"on {before.key}, though {absence}"
            self._positions = positions_now(self._hub)  # If that one takes over, its past must not fire.

    def _locate(self, key: str) -> tuple[LocatedSignal | None, str]:
        """The signal, if the hub knows it; and why no samples of it are coming, if none are."""
        if not key:
            return None, ""
        try:
            found = LocatedSignal(self._hub, key)
        except UnknownSignalError as error:
            return None, str(error)
        return found, "" if found.is_sent else f"{key!r} is no longer in its source's CONFIG"


class QualifierQueue:
    """Holds events back until the qualifier's signal has got as far, and passes those that it allows."""

    def __init__(self, qualifier: Qualifier) -> None:
        self._qualifier = qualifier
        self.waiting_ns = np.empty(0, np.int64)

    def add(self, hits_ns: Int64s) -> int:
        """Returns how many there was no room for."""
        room = MAX_WAITING - len(self.waiting_ns)
        self.waiting_ns = np.concatenate((self.waiting_ns, hits_ns[:room]))
        return max(len(hits_ns) - room, 0)

    def take(self, reader: SignalReader | None, *, is_coming: bool) -> tuple[Int64s, int]:
        """As `judge`. `is_coming` says whether more of the qualifier's samples are worth waiting for."""
        waiting_ns, allowed, doubts = self.waiting_ns, [self.waiting_ns[:0]], 0
        extent = reader.extent() if reader and len(waiting_ns) else None
        newest_ns = extent[1] if extent else LONG_AGO_NS
        count = int(np.searchsorted(waiting_ns, newest_ns, "right")) if is_coming else len(waiting_ns)
        ready_ns, self.waiting_ns = waiting_ns[:count], waiting_ns[count:]
        while reader and extent and len(ready_ns):
            count = max(int(np.searchsorted(ready_ns, ready_ns[0] + MAX_READ_NS)), 1)
            hits_ns, ready_ns = ready_ns[:count], ready_ns[count:]
            first_ns = min(int(hits_ns[0]), newest_ns)
            trace = _samples_around(reader, first_ns, int(hits_ns[-1]), extent[0])
            passed_ns, in_doubt = judge(self._qualifier, trace, hits_ns, newest_ns)
            allowed.append(passed_ns)
            doubts += in_doubt
        return np.concatenate(allowed), doubts


def judge(qualifier: Qualifier, trace: Trace, hits_ns: Int64s, newest_ns: int) -> tuple[Int64s, int]:
    """The events that the newest valid sample allows, and how many more a gap or a NaN leaves in doubt."""
    if not len(trace):
        return hits_ns[:0], 0
    values, places = trace.values.astype(np.float64), np.arange(len(trace))
    is_met = np.isfinite(values)
    last_valid = np.maximum.accumulate(np.where(is_met, places, -1))
    if qualifier.above is not None:
        is_met &= values > qualifier.above
    if qualifier.below is not None:
        is_met &= values < qualifier.below
    before = np.searchsorted(trace.time_ns, hits_ns, "right") - 1
    held = last_valid[before]
    is_allowed = (before >= 0) & (held >= 0) & (before - held <= MAX_HELD_STEPS) & is_met[held]
    is_allowed &= hits_ns - newest_ns <= MAX_HELD_STEPS * (trace.time_ns[-1] - trace.time_ns[-2:][0])
    is_in_doubt = (before >= 0) & (held < before)
    is_met_next = is_met[np.minimum(before + 1, len(trace) - 1)]
    for gap in trace.gaps:
        is_within = (hits_ns > gap.start_ns) & (hits_ns < gap.stop_ns)
        is_in_doubt |= is_within & is_met_next
        if gap.cause not in HELD_THROUGH:
            is_allowed &= ~is_within
    return hits_ns[is_allowed], int(np.count_nonzero(is_in_doubt & ~is_allowed))


def _samples_around(reader: SignalReader, first_ns: int, last_ns: int, oldest_ns: int) -> Trace:
    """Enough to judge the events from one time to another."""
    before = reader.last(oldest_ns, first_ns, MAX_HELD_STEPS + 1)
    start_ns = int(before.time_ns[0]) if before else first_ns
    for gap in before.gaps:  # One valid sample beyond a gap is enough.
        if gap.start_ns < first_ns and np.isfinite(before.values[before.time_ns == gap.start_ns]).any():
            start_ns = gap.start_ns
    trace = reader.read(start_ns, last_ns)
    if trace.gaps and (trace.gaps[0].start_ns < start_ns or trace.gaps[-1].stop_ns > last_ns):
        return reader.read(min(trace.gaps[0].start_ns, start_ns), max(trace.gaps[-1].stop_ns, last_ns))
    return trace
