"""All of a hub's triggers: it polls their watches, collects their captures, and says what has changed."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from pipeline.client.local import LocalHub
from pipeline.errors import UnknownSignalError
from pipeline.protocol.messages import HubState, Message, Reports
from pipeline.protocol.triggers import (
    CaptureInfo,
    HoldNotes,
    Holds,
    TakenCapture,
    TakenCaptures,
    TriggerCommand,
    TriggerStates,
    TriggerStatus,
    WantHolds,
)
from pipeline.trigger import notes
from pipeline.trigger.commands import obey
from pipeline.trigger.harvest import Harvest, held_parts
from pipeline.trigger.ingests import LateIngests
from pipeline.trigger.keeping import Keeper
from pipeline.trigger.machine import LONG_AGO_NS, Flight, Machine
from pipeline.trigger.saved import Saved
from pipeline.trigger.survey import Progress
from pipeline.trigger.watch import Watch, WatchState, positions_now

log = logging.getLogger(__name__)

REVIEW_PERIOD_NS = 250_000_000
REPEAT_PERIOD_NS = 1_000_000_000
RECENT_NS, RECENT_CAPTURES = 3_000_000_000, 64
REMEMBERED_REQUESTS = 256
REMEMBERED_CAPTURES = 4096
"""For a recorder that has been away: over a minute of them at the highest rate."""
IDLE_WAIT_S, ARMED_WAIT_S, COLLECTING_WAIT_S = 0.1, 0.01, 0.003


class Engine:
    def __init__(self, hub: LocalHub, saved: Saved, publish: Callable[[Message], object]) -> None:
        self._hub, self._saved, self._publish = hub, saved, publish
        self._run = saved.load(hub.state.wall_offset_ns)
        self._machines = self._run.machines
        self._progress: dict[int, Progress] = {}
        self._watches: dict[str, Watch] = {}
        self._late_ingests, self._reports = LateIngests(), Reports(sources={})
        self._size_notes: dict[str, list[str]] = {}
        self._recent: deque[tuple[int, CaptureInfo]] = deque(maxlen=RECENT_CAPTURES)
        self._taken: deque[TakenCapture] = deque(maxlen=REMEMBERED_CAPTURES)
        self._from_backlog: deque[tuple[int, Flight]] = deque()
        self._served: deque[str] = deque(maxlen=REMEMBERED_REQUESTS)
        self._reviewed_ns = self._repeated_ns = LONG_AGO_NS
        self._holds: Holds | None = None
        self._keeper = Keeper()
        self._summary: object = None
        self._journal = notes.Journal()
        self._all_holds()  # The keeper must know the captures' holds before it recovers the others.
        self.states = TriggerStates(version=0, triggers=())
        for name, machine in self._machines.items():
            if machine.is_watching:
                self._watches[name] = Watch(hub, machine.settings, self._run.watches.get(name, WatchState()))

    @property
    def wait_s(self) -> float:
        """How long the next tick can wait."""
        if self._keeper.is_behind or self._keeper.has_unheld_backlog:
            return 0.0
        if any(watch.backlog_ns for watch in self._watches.values()):
            return 0.0
        if any(machine.flights for machine in self._machines.values()):
            return COLLECTING_WAIT_S
        return ARMED_WAIT_S if self._watches else IDLE_WAIT_S

    @property
    def windows_s(self) -> tuple[float, float]:
        """The widest window that is wanted, and the widest of an armed trigger."""
        wanting = [machine for machine in self._machines.values() if machine.wants_rings]
        armed = [machine for machine in wanting if machine.is_watching or machine.flights]
        return max(map(_window_s, wanting), default=0.0), max(map(_window_s, armed), default=0.0)

    def command(self, command: TriggerCommand, now_ns: int) -> TriggerStates:
        if command.request_id not in self._served:
            harvest = self._look(now_ns)
            starts_afresh = obey(command, self._machines, self._hub, self._progress, now_ns)
            self._served.append(command.request_id)
            opposite = (
                {"lock": "unlock", "stop": "resume"}.get(command.action) if command.flag is False else None
            )
            log.info("%s %r", opposite or command.action, command.name)
            machine = self._machines.get(command.name)
            if machine and machine.is_watching and starts_afresh:
                from_now = WatchState(positions=positions_now(self._hub))
                self._watches[command.name] = Watch(self._hub, machine.settings, from_now)
            self._drop_watches()
            self._review_sizes(harvest)
            self._announce(now_ns, always=True)
        return self.states

    def hold(self, request: WantHolds, now_ns: int) -> HoldNotes:
        self._look(now_ns)
        lines = self._keeper.want(request, self._hub.state, self._progress, now_ns)
        self._announce(now_ns)
        return HoldNotes(notes=lines)

    def captures(self, after_number: int) -> TakenCaptures:
        held = (
            machine.held.taken_as(machine.last_capture)
            for machine in self._machines.values()
            if machine.held and machine.last_capture
        )
        found = {t.capture.number: t for t in (*held, *self._taken) if t.capture.number > after_number}
        return TakenCaptures(
            captures=tuple(found[n] for n in sorted(found)), last_number=self._run.last_number
        )

    def hear(self, reports: Reports) -> None:
        """The newest, which tell an ingest that is not running from a source that is silent."""
        self._reports = reports

    def tick(self, now_ns: int) -> None:
        harvest = self._look(now_ns)
        self._keeper.tick(self._progress, now_ns)
        if now_ns - self._reviewed_ns >= REVIEW_PERIOD_NS:
            self._reviewed_ns = now_ns
            for progress in self._progress.values():
                progress.update(now_ns)
        for name, watch in self._watches.items():
            watch.poll(self._machines[name], self._progress, self._late_ingests, now_ns)
        self._drop_watches()
        self._announce(now_ns)
        self._hold_backlogs(harvest, now_ns)
        # Nothing is collected until the backlog is safe, for a turn may take longer than a short ring lasts.
        for name, machine in () if self._keeper.has_unheld_backlog else self._machines.items():
            for _ in range(harvest.collect(machine)):
                self._land(name, machine, now_ns)
        if is_due := now_ns - self._repeated_ns >= REPEAT_PERIOD_NS:
            self._repeated_ns = now_ns
            self._review_sizes(harvest)
        self._announce(now_ns, always=is_due)

    def save(self) -> None:
        self._run.watches = {name: watch.state() for name, watch in self._watches.items()}
        self._saved.save(self._run)

    def _hold_backlogs(self, harvest: Harvest, now_ns: int) -> None:
        """A burst is collected over seconds, which the rings may not last."""
        machines = self._machines.values()
        for machine in machines:
            harvest.mark_backlog(machine)
        waiting = [flight for machine in machines for flight in machine.flights if flight.is_in_backlog]
        held = (machine.held for machine in machines if machine.held and machine.held.is_in_backlog)
        # Scripts and the recorder come for a capture once it has been announced.
        while self._from_backlog and now_ns - self._from_backlog[0][0] > RECENT_NS:
            self._from_backlog.popleft()
        taken = (*held, *(flight for _, flight in self._from_backlog))
        self._keeper.hold_backlog(
            [(flight.start_ns, flight.stop_ns) for flight in waiting],
            [(flight.start_ns, flight.stop_ns) for flight in taken],
            self._progress,
        )

    def _look(self, now_ns: int) -> Harvest:
        state: HubState = self._hub.state
        known, self._progress = self._progress, {}
        for source in state.sources:
            with suppress(UnknownSignalError):  # It has just been removed.
                self._progress[source.number] = known.get(source.number) or Progress(
                    self._hub.store(source.id), self._hub.disk(source.id)
                )
        if not known or known.keys() - self._progress.keys():
            for machine in self._machines.values():
                machine.keep_only(self._progress)
        sources = tuple(source for source in state.sources if source.number in self._progress)
        if len(sources) < len(state.sources):
            state = state.model_copy(update={"sources": sources})
        self._late_ingests.update(self._reports, self._progress, now_ns)
        return Harvest(state, self._progress, self._late_ingests, list(self._machines.values()), now_ns)

    def _drop_watches(self) -> None:
        machines = self._machines
        self._watches = {n: w for n, w in self._watches.items() if n in machines and machines[n].is_watching}

    def _review_sizes(self, harvest: Harvest) -> None:
        self._size_notes = {}
        for name, machine in self._machines.items():
            if machine.wants_rings:
                too_large = harvest.too_large(machine)
                self._size_notes[name] = notes.too_large(machine.settings, too_large)
                if name in self._watches:
                    self._watches[name].coarse_numbers = {source.number for source in too_large}

    def _land(self, name: str, machine: Machine, now_ns: int) -> None:
        self._run.last_number += 1
        flight = machine.flights[0]
        capture = machine.land(name, self._run.last_number)
        self._taken.append(flight.taken_as(capture))
        self._recent.append((now_ns, capture))
        if flight.is_in_backlog:
            self._from_backlog.append((now_ns, flight))
        self._journal.capture(capture, self._hub.state.sources)
        self._announce(now_ns, always=True, landed=capture)

    def _announce(self, now_ns: int, *, always: bool = False, landed: CaptureInfo | None = None) -> None:
        """Saved first, so that a successor never repeats a capture or its number."""
        summary = [self._summarise(name, machine, now_ns) for name, machine in self._machines.items()]
        holds = self._all_holds()
        if summary == self._summary and holds == self._holds and not always:
            return
        self.save()
        if holds != self._holds or always:
            self._publish(holds)
        statuses = [self._status(name, machine, now_ns, landed) for name, machine in self._machines.items()]
        self._journal.notes(statuses)
        self._summary, self._holds = None if landed else summary, holds
        self.states = TriggerStates(
            version=max(now_ns, self.states.version + 1),
            triggers=tuple(statuses),
            captures=tuple(capture for at_ns, capture in self._recent if now_ns - at_ns < RECENT_NS),
            last_number=self._run.last_number,
            warnings=tuple(filter(None, [self._saved.warning])),
        )
        self._publish(self.states)

    def _all_holds(self) -> Holds:
        parts = held_parts(self._machines.values())
        watched = self._keeper.holds(parts, self._hub.state.reserve_bytes)
        return Holds(holds=(*(part.hold for part in parts if part.hold), *watched))

    def _summarise(self, name: str, machine: Machine, now_ns: int) -> object:
        """What is worth a message of its own when it changes."""
        watch = self._watches.get(name)
        return name, machine.phase(now_ns), machine.latched, watch and (int(watch.fill * 20), watch.notes)

    def _status(self, name: str, machine: Machine, now_ns: int, landed: CaptureInfo | None) -> TriggerStatus:
        watch, phase, latched = self._watches.get(name), machine.phase(now_ns), machine.latched
        if landed and landed.trigger == name:  # Even if the next is already being collected.
            phase, latched = "triggered", (landed.time_ns, landed.pre_ns, landed.post_ns)
        return TriggerStatus(
            name=name,
            settings=machine.settings,
            state=phase,
            stopped=machine.is_stopped,
            locked=machine.is_locked,
            buffer_fill=watch.fill if watch else 1.0,
            latched=latched if phase in ("collecting", "triggered") else None,
            capture_count=machine.capture_count,
            missed_triggers=machine.missed_triggers,
            missed_samples=machine.missed_samples,
            notes=(*(watch.notes if watch else ()), *self._size_notes.get(name, ()), *notes.missed(machine)),
            last_capture=machine.last_capture,
        )


def _window_s(machine: Machine) -> float:
    return max([machine.settings.window_s, *((each.pre_ns + each.post_ns) / 1e9 for each in machine.flights)])
