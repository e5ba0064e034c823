"""One arming of one trigger: from its signal's new samples, through the gate and the qualifier, to events."""

from __future__ import annotations

from collections.abc import Container, Mapping
from contextlib import suppress

import numpy as np
from pydantic import BaseModel

from pipeline.client.local import LocalHub
from pipeline.errors import PipelineError, UnknownSignalError
from pipeline.protocol.results import StreamRange
from pipeline.protocol.triggers import TriggerSettings
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.query.signal_reader import SignalReader
from pipeline.store.query.view import GoneError
from pipeline.trigger.backing import oldest_backed_ns
from pipeline.trigger.harvest import LONGEST_LAG_NS
from pipeline.trigger.machine import LONG_AGO_NS, Machine
from pipeline.trigger.qualifier import QualifierQueue
from pipeline.trigger.scanner import BEGINNING, FROM_NOW, Findings, Position, Scanner, ScannerState
from pipeline.trigger.survey import Progress, oldest_raw_ns

RESOLVE_PERIOD_NS = 50_000_000
NOTED_BACKLOG_NS = 500_000_000


def positions_now(hub: LocalHub) -> dict[int, Position]:
    """For a Watch that is to see only what comes later, whichever source turns out to have its signal."""
    positions = {}
    for source in hub.state.sources:
        with suppress(UnknownSignalError):
            if generation := hub.store(source.id).newest():
                positions[source.number] = generation.serial, FROM_NOW
    return positions


class Located:
    """A key's place in the hub now. Sources and CONFIGs come and go, so it is looked up again and again."""

    def __init__(self, hub: LocalHub, key: str) -> None:
        self.key = hub.resolve(key)
        self.store, self.disk = hub.store(self.key.source_id), hub.disk(self.key.source_id)
        self.number = next((s.number for s in hub.state.sources if s.id == self.key.source_id), 0)
        self.history = SignalReader(self.store, self.key.name, self.key.element, stream=StreamRange())
        """A trigger is about the present, so an older run ends for it where a newer one starts."""
        newest = self.store.newest()
        self.is_sent = newest is not None and self.key.name in newest.catalog.places
        """A signal that a CONFIG has dropped still has its history."""


class WatchState(BaseModel):
    """Where a Watch is. With it another process finds the same events, however long ago they began."""

    positions: dict[int, Position] = {}
    """By source number."""
    signal: tuple[int, str] | None = None
    """The source's number and the key that `scanner` and `gate_ns` are of."""
    scanner: ScannerState | None = None
    gate_ns: int | None = None
    waiting_ns: list[int] = []
    """The events that the qualifier has yet to judge."""
    gap_hits_ns: list[int] = []


class Watch:
    """It looks its signals up as sources come and go, and gives the events that count to a Machine."""

    def __init__(self, hub: LocalHub, settings: TriggerSettings, state: WatchState) -> None:
        self._hub, self.settings, self._positions = hub, settings, state.positions
        self._inherited: WatchState | None = state
        """Until the signal has been found."""
        self._signal: Located | None = None
        self._qualifying: Located | None = None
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
        self._fault = ""
        self._gate_fill = 0.0
        self.backlog_ns = 0
        self.coarse_numbers: set[int] = set()
        """The sources whose window the budget cannot hold raw, so that the gate need not wait for that."""
        self._resolve()

    def state(self) -> WatchState:
        if self._inherited:
            return self._inherited
        state = WatchState(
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
        return min(self._gate_fill, self._room)

    @property
    def _room(self) -> float:
        """How much of the window the rings are sized for."""
        return self._hub.state.window_s / self.settings.window_s

    @property
    def notes(self) -> list[str]:
        is_behind = self.backlog_ns > NOTED_BACKLOG_NS
        behind = "the trigger is falling behind its signal; free some CPU, or move the level out of the noise"
        return [note for note in (*self._absences, self._fault, behind * is_behind) if note]

    def poll(
        self, machine: Machine, progress: Mapping[int, Progress], late_ingests: Container[int], now_ns: int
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
            other = self._qualifying
            coming = progress.get(other.number) if other and other.is_sent else None
            if coming and len(self._queue.waiting_ns):
                coming.update(now_ns)
            is_coming = bool(
                coming and not coming.is_stalled(now_ns) and through_ns - coming.reached_ns < LONGEST_LAG_NS
            )
            is_coming |= bool(other and other.is_sent and other.number in late_ingests)
            hits_ns, doubts = self._queue.take(other.history if other else None, is_coming=is_coming)
            machine.unknown_qualifiers += doubts
            through_ns = int(self._queue.waiting_ns[:1].min(initial=through_ns))
        under_way = len(machine.flights)
        machine.take(hits_ns, (max(scanner.resumed_ns, gate_ns), through_ns), signal.number, now_ns)
        if len(gap_hits_ns := np.concatenate((self._gap_hits_ns, findings.gap_hits_ns))):
            machine.gap_captures += sum(each.time_ns in gap_hits_ns for each in machine.flights[under_way:])
            self._gap_hits_ns = gap_hits_ns[
                np.isin(gap_hits_ns, self._queue.waiting_ns if self._queue else [])
            ]

    def _try_gate(self, signal: Located, scanner: Scanner) -> None:
        pre_ns = self.settings.pre_ns
        if self.settings.kind == "start" or not pre_ns:
            self._gate_fill, self._gate_ns = 1.0, LONG_AGO_NS
        elif extent := signal.history.extent():
            is_coarse = signal.number in self.coarse_numbers
            oldest_ns = extent[0] if is_coarse else oldest_raw_ns(signal.store, signal.key.name)
            if signal.disk and extent[1] - oldest_ns < pre_ns:
                oldest_ns = oldest_backed_ns(signal.disk, signal.key.name, oldest_ns)
            # A ring that is capped short of the pre-window must not keep the gate shut for ever.
            oldest_ns = min(oldest_ns, scanner.first_ns or oldest_ns)
            self._gate_fill = min(max((extent[1] - oldest_ns) / pre_ns, 0.0), 1.0)
            self._gate_ns = oldest_ns + pre_ns if self._gate_fill == 1 else None

    def _resolve(self) -> None:
        self._absences = []
        qualifier = self.settings.qualifier
        self._qualifying = self._locate(qualifier.signal) if qualifier else None
        found, before = self._locate(self.settings.signal), self._signal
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
            self._absences[-1] = self._absences[-1].replace("waiting, since", f"on {before.key}, though", 1)
            self._positions = positions_now(self._hub)  # If that one takes over, its past must not fire.

    def _locate(self, key: str) -> Located | None:
        if not key:
            self._absences.append("no signal is set")
            return None
        try:
            found = Located(self._hub, key)
        except UnknownSignalError as error:
            self._absences.append(f"waiting, since {error}")
            return None
        if not found.is_sent:
            self._absences.append(f"waiting, since {key!r} is no longer in its source's CONFIG")
        return found
