"""All of a hub's triggers: each tick finds their events, collects their captures and publishes changes."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from pipeline.client.local import LocalHub
from pipeline.errors import UnknownSignalError
from pipeline.protocol.messages import Reports
from pipeline.protocol.schema import Message
from pipeline.protocol.triggers import (
    CaptureInfo,
    Holds,
    TakenCapture,
    TakenCaptures,
    TriggerStates,
    TriggerStatus,
)
from pipeline.trigger import notes
from pipeline.trigger.captures import CaptureCollector, held_parts
from pipeline.trigger.events import EventFinder, FinderState, positions_now
from pipeline.trigger.holds import HoldManager
from pipeline.trigger.machine import LONG_AGO_NS, Machine, PendingCapture
from pipeline.trigger.saved_state import SavedState
from pipeline.trigger.sources import LateIngests, SourceProgress

log = logging.getLogger(__name__)

REVIEW_PERIOD_NS = 250_000_000
"""Every source's progress is updated at least this often."""
REPEAT_PERIOD_NS = 1_000_000_000
"""The state is published at least this often."""
RECENT_NS, RECENT_CAPTURES = 3_000_000_000, 64
"""Each published state repeats the captures within these limits, so that a subscriber can miss one."""
REMEMBERED_CAPTURES = 4096
"""For a recorder that has been away: over a minute of them at the highest rate."""
IDLE_WAIT_S, ARMED_WAIT_S, COLLECTING_WAIT_S = 0.1, 0.01, 0.003


class Engine:
    """Runs every trigger, with no socket or clock of its own.

    Its state is saved before it is published. So a process that takes over from a killed one loses no event,
    and repeats no capture or number.
    """

    def __init__(self, hub: LocalHub, saved: SavedState, publish: Callable[[Message], object]) -> None:
        self.hub, self._saved, self._publish = hub, saved, publish
        self._run = saved.load(hub.state.wall_offset_ns)
        self.machines = self._run.machines
        self.progress: dict[int, SourceProgress] = {}
        self._finders: dict[str, EventFinder] = {}
        self._late_ingests = LateIngests()
        self.reports = Reports(sources={})
        """The ingests' newest reports, which tell one that is not running from a source that is silent."""
        self._size_notes: dict[str, list[notes.Note]] = {}
        self._recent: deque[tuple[int, CaptureInfo]] = deque(maxlen=RECENT_CAPTURES)
        self._taken: deque[TakenCapture] = deque(maxlen=REMEMBERED_CAPTURES)
        self._from_backlog: deque[tuple[int, PendingCapture]] = deque()
        self._reviewed_ns = self._repeated_ns = LONG_AGO_NS
        self._holds: Holds | None = None
        self.hold_manager = HoldManager()
        self._summary: object = None
        self._note_log = notes.NoteLog()
        self._all_holds()  # The manager must know the captures' holds before it recovers the others.
        self.states = TriggerStates(version=0, triggers=())
        for name, machine in self.machines.items():
            if machine.is_armed:
                state = self._run.finders.get(name, FinderState())
                self._finders[name] = EventFinder(hub, machine.settings, state)

    @property
    def wait_s(self) -> float:
        """How long the next tick can wait."""
        if self.hold_manager.is_behind or self.hold_manager.has_unheld_backlog:
            return 0.0
        if any(finder.backlog_ns for finder in self._finders.values()):
            return 0.0
        if any(machine.pending for machine in self.machines.values()):
            return COLLECTING_WAIT_S
        return ARMED_WAIT_S if self._finders else IDLE_WAIT_S

    @property
    def windows_s(self) -> tuple[float, float]:
        """The widest window that is wanted, and the widest of an armed trigger."""
        wanting = [machine for machine in self.machines.values() if machine.wants_rings]
        armed = [machine for machine in wanting if machine.is_armed or machine.pending]
        return max(map(_window_s, wanting), default=0.0), max(map(_window_s, armed), default=0.0)

    def trigger_changed(self, name: str, now_ns: int, *, starts_afresh: bool) -> None:
        """A command has changed a machine. With `starts_afresh`, it sees only the samples from now on."""
        machine = self.machines.get(name)
        if machine and machine.is_armed and starts_afresh:
            from_now = FinderState(positions=positions_now(self.hub))
            self._finders[name] = EventFinder(self.hub, machine.settings, from_now)
        self._drop_finders()
        self._review_sizes(self.refresh(now_ns))
        self.announce(now_ns, always=True)

    def captures(self, after_number: int) -> TakenCaptures:
        """Those that are held or still remembered."""
        held = (
            machine.held.taken_as(machine.last_capture)
            for machine in self.machines.values()
            if machine.held and machine.last_capture
        )
        found = {t.capture.number: t for t in (*held, *self._taken) if t.capture.number > after_number}
        in_order = tuple(found[number] for number in sorted(found))
        return TakenCaptures(captures=in_order, last_number=self._run.last_number)

    def tick(self, now_ns: int) -> None:
        collector = self.refresh(now_ns)
        self.hold_manager.tick(self.progress, now_ns)
        if now_ns - self._reviewed_ns >= REVIEW_PERIOD_NS:
            self._reviewed_ns = now_ns
            for progress in self.progress.values():
                progress.update(now_ns)
        for name, finder in self._finders.items():
            finder.poll(self.machines[name], self.progress, self._late_ingests, now_ns)
        self._drop_finders()
        self.announce(now_ns)
        self._hold_backlogs(collector, now_ns)
        # Nothing is collected until the backlog is safe, for a turn may take longer than a short ring lasts.
        if not self.hold_manager.has_unheld_backlog:
            for name, machine in self.machines.items():
                for _ in range(collector.collect(machine)):
                    self._complete(name, machine, now_ns)
        is_due = now_ns - self._repeated_ns >= REPEAT_PERIOD_NS
        if is_due:
            self._repeated_ns = now_ns
            self._review_sizes(collector)
        self.announce(now_ns, always=is_due)

    def save(self) -> None:
        self._run.finders = {name: finder.state() for name, finder in self._finders.items()}
        self._saved.save(self._run)

    def _hold_backlogs(self, collector: CaptureCollector, now_ns: int) -> None:
        """Hold the windows of a burst at once. It is collected over seconds, which the rings may not last."""
        machines = self.machines.values()
        for machine in machines:
            collector.mark_backlog(machine)
        waiting = [pending for machine in machines for pending in machine.pending if pending.is_in_backlog]
        held = (machine.held for machine in machines if machine.held and machine.held.is_in_backlog)
        # Scripts and the recorder come for a capture once it has been announced.
        while self._from_backlog and now_ns - self._from_backlog[0][0] > RECENT_NS:
            self._from_backlog.popleft()
        taken = (*held, *(pending for _, pending in self._from_backlog))
        self.hold_manager.hold_backlog(
            [(pending.start_ns, pending.stop_ns) for pending in waiting],
            [(pending.start_ns, pending.stop_ns) for pending in taken],
            self.progress,
        )

    def refresh(self, now_ns: int) -> CaptureCollector:
        """Take in the sources that have come and gone. Returns a collector for this moment."""
        state = self.hub.state
        known, self.progress = self.progress, {}
        for source in state.sources:
            with suppress(UnknownSignalError):  # It has just been removed.
                self.progress[source.number] = known.get(source.number) or SourceProgress(
                    self.hub.store(source.id), self.hub.disk(source.id)
                )
        if not known or known.keys() - self.progress.keys():
            for machine in self.machines.values():
                machine.keep_only(self.progress)
        sources = tuple(source for source in state.sources if source.number in self.progress)
        if len(sources) < len(state.sources):
            state = state.model_copy(update={"sources": sources})
        self._late_ingests.update(self.reports, self.progress, now_ns)
        return CaptureCollector(
            state, self.progress, self._late_ingests, list(self.machines.values()), now_ns
        )

    def _drop_finders(self) -> None:
        machines = self.machines
        self._finders = {n: f for n, f in self._finders.items() if n in machines and machines[n].is_armed}

    def _review_sizes(self, collector: CaptureCollector) -> None:
        self._size_notes = {}
        for name, machine in self.machines.items():
            if machine.wants_rings:
                too_large = collector.too_large(machine)
                self._size_notes[name] = notes.too_large(machine.settings, too_large)
                if name in self._finders:
                    self._finders[name].coarse_numbers = {source.number for source in too_large}

    def _complete(self, name: str, machine: Machine, now_ns: int) -> None:
        self._run.last_number += 1
        pending = machine.pending[0]
        capture = machine.complete(name, self._run.last_number)
        self._taken.append(pending.taken_as(capture))
        self._recent.append((now_ns, capture))
        if pending.is_in_backlog:
            self._from_backlog.append((now_ns, pending))
        self._note_log.capture(capture, self.hub.state.sources)
        self.announce(now_ns, always=True, completed=capture)

    def announce(self, now_ns: int, *, always: bool = False, completed: CaptureInfo | None = None) -> None:
        """Save and publish the state, if it has changed."""
        summary = [self._summarise(name, machine, now_ns) for name, machine in self.machines.items()]
        holds = self._all_holds()
        if summary == self._summary and holds == self._holds and not always:
            return
        self.save()
        if holds != self._holds or always:
            self._publish(holds)
        found = {name: self._notes(name) for name in self.machines}
        self._note_log.notes(found)
        statuses = [self._status(name, found[name], now_ns, completed) for name in self.machines]
        self._summary, self._holds = None if completed else summary, holds
        self.states = TriggerStates(
            version=max(now_ns, self.states.version + 1),
            triggers=tuple(statuses),
            captures=tuple(capture for at_ns, capture in self._recent if now_ns - at_ns < RECENT_NS),
            last_number=self._run.last_number,
            warnings=tuple(filter(None, [self._saved.warning])),
        )
        self._publish(self.states)

    def _all_holds(self) -> Holds:
        parts = held_parts(self.machines.values())
        requested = self.hold_manager.holds(parts, self.hub.state.reserve_bytes)
        return Holds(holds=(*(part.hold for part in parts if part.hold), *requested))

    def _summarise(self, name: str, machine: Machine, now_ns: int) -> object:
        """What is worth a message of its own when it changes."""
        finder = self._finders.get(name)
        return name, machine.phase(now_ns), machine.latched, finder and (int(finder.fill * 20), finder.notes)

    def _notes(self, name: str) -> list[notes.Note]:
        finder = self._finders.get(name)
        found = finder.notes if finder else []
        return [*found, *self._size_notes.get(name, ()), *notes.missed(self.machines[name])]

    def _status(
        self, name: str, found: list[notes.Note], now_ns: int, completed: CaptureInfo | None
    ) -> TriggerStatus:
        machine, finder = self.machines[name], self._finders.get(name)
        phase, latched = machine.phase(now_ns), machine.latched
        if completed and completed.trigger == name:  # Even if the next is already being collected.
            phase, latched = "triggered", (completed.time_ns, completed.pre_ns, completed.post_ns)
        return TriggerStatus(
            name=name,
            settings=machine.settings,
            state=phase,
            stopped=machine.is_stopped,
            locked=machine.is_locked,
            buffer_fill=finder.fill if finder else 1.0,
            latched=latched if phase in ("collecting", "triggered") else None,
            capture_count=machine.capture_count,
            missed_triggers=machine.missed_triggers,
            missed_samples=machine.missed_samples,
            notes=tuple(note.text for note in found),
            last_capture=machine.last_capture,
        )


def _window_s(machine: Machine) -> float:
    return max([machine.settings.window_s, *((each.pre_ns + each.post_ns) / 1e9 for each in machine.pending)])
