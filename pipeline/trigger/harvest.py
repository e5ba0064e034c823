"""Collect a capture from each source as that source gets to its end, and hold it within the reserve."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from functools import cached_property

from pipeline.protocol.messages import HubState, Source
from pipeline.protocol.results import Run, StreamPosition, StreamRange
from pipeline.protocol.triggers import Hold
from pipeline.trigger.backing import can_hold, is_backed
from pipeline.trigger.machine import Flight, Machine, Part
from pipeline.trigger.missing import missing_in
from pipeline.trigger.survey import STALL_NS, Progress, Size, rounding_bytes, runs_of, sizes

LONGEST_LAG_NS = 10_000_000_000
"""A source that is further behind the trigger's own is not waited for."""
PARTS_PER_TURN = 16
"""Each takes a few milliseconds. A burst over many sources must not hold up commands or other triggers."""
MIN_BACKLOG_CAPTURES = 3
"""Holding a backlog costs as much as collecting one capture, so fewer gain nothing by it."""
RATE_SPAN_NS = 250_000_000
RAW_SHARE = 0.7
"""Of a source's allowance. Summaries and spare chunks take the rest."""


def held_parts(machines: Iterable[Machine]) -> list[Part]:
    flights = (flight for machine in machines for flight in (machine.held, *machine.flights) if flight)
    return [part for flight in flights for part in flight.parts.values() if part.hold]


def _ended_run(flight: Flight, progress: Progress) -> Run | None:
    """The run that fired, if time has stepped back since. The next one is no part of the capture."""
    if progress.piece is None:
        return None
    flight.position = flight.position or progress.piece.last
    fired_at = StreamPosition(*flight.position)
    if progress.piece.first <= fired_at:
        return None
    earlier = runs_of(progress.store)[:-1]
    return next((run for run in earlier if run.stream and run.stream.last >= fired_at), None)


class Harvest:
    """One look at the hub's sources."""

    def __init__(
        self,
        state: HubState,
        progress: Mapping[int, Progress],
        late_ingests: Container[int],
        machines: list[Machine],
        now_ns: int,
    ) -> None:
        self._state, self._progress, self._machines, self._now_ns = state, progress, machines, now_ns
        self._late_ingests, self._parts_left = late_ingests, 0

    def collect(self, machine: Machine) -> int:
        """One trigger's turn. Returns how many of its flights, from the oldest on, are complete."""
        self._parts_left = PARTS_PER_TURN
        complete = [self._collect(machine, flight) for flight in machine.flights]
        return [*complete, False].index(False)

    def mark_backlog(self, machine: Machine) -> None:
        """Mark a trigger's captures if more of their parts are ready than one turn collects."""
        if len(machine.flights) < MIN_BACKLOG_CAPTURES or machine.flights[-1].is_in_backlog:
            return
        ready = 0
        for number, progress in self._progress.items():
            progress.update(self._now_ns)
            ready += sum(number not in f.parts and f.stop_ns <= progress.reached_ns for f in machine.flights)
        if ready > PARTS_PER_TURN:
            for flight in machine.flights:
                flight.is_in_backlog = True

    def _collect(self, machine: Machine, flight: Flight) -> bool:
        now_ns, awaited = self._now_ns, dict[int, Source]()
        for source in self._state.sources:
            if source.number in flight.parts:
                continue
            if not self._parts_left:
                return False
            progress = self._progress[source.number]
            progress.update(now_ns)
            if source.number == flight.source_number and (ended := _ended_run(flight, progress)):
                flight.parts[source.number] = self._part(machine, flight, source, "restart", ended)
                continue
            if progress.reached_ns < flight.stop_ns:
                awaited[source.number] = source
                continue
            flight.parts[source.number] = self._part(machine, flight, source, "")
            if source.number == flight.source_number:
                flight.lag_ns = now_ns - flight.stop_ns
        causes = {number: self._reason_to_give_up(flight, number) for number in awaited}
        # A silent source is given up last, since it may yet start within the window.
        if not all(causes.values()) or (
            not flight.parts and now_ns - flight.fired_ns < min(flight.post_ns, STALL_NS)
        ):
            return False
        for number, cause in causes.items():
            if not self._parts_left:
                return False
            flight.parts[number] = self._part(machine, flight, awaited[number], cause)
        return True

    def too_large(self, machine: Machine) -> list[Source]:
        """The sources of which this trigger's next capture would have only summaries, at present rates."""
        free_bytes = self._free_bytes(but=machine)
        scale, found = machine.settings.window_s * 1e9 / RATE_SPAN_NS, []
        every_size = (size for recent in self._recent_sizes.values() for size in recent)
        all_bytes = scale * sum(size.samples * size.bytes_per_sample for size in every_size)
        if can_hold(self._state.settings, machine.settings.window_s, all_bytes):
            return []
        for source in self._state.sources:
            progress, recent = self._progress[source.number], self._recent_sizes[source.number]
            needed_bytes = scale * sum(size.samples * size.bytes_per_sample for size in recent)
            signal_bytes = scale * max((size.samples * size.widest_item_bytes for size in recent), default=0)
            is_capped = 0 < self._state.settings.ring_max_bytes < signal_bytes
            held_bytes = needed_bytes + rounding_bytes(progress.store) if needed_bytes else 0
            if (
                is_capped
                or needed_bytes > RAW_SHARE * source.allowance_bytes
                or held_bytes > max(free_bytes, 0)
            ):
                found.append(source)
            else:
                free_bytes -= round(held_bytes)
        return found

    @cached_property
    def _recent_sizes(self) -> dict[int, list[Size]]:
        for progress in self._progress.values():
            progress.update(self._now_ns)
        return {
            number: list(
                sizes(progress.store, progress.reached_ns - RATE_SPAN_NS, progress.reached_ns, StreamRange())
            )
            for number, progress in self._progress.items()
        }

    def _free_bytes(self, but: Machine | None = None) -> int:
        parts = held_parts(machine for machine in self._machines if machine is not but)
        return self._state.reserve_bytes - sum(part.held_bytes for part in parts)

    def _reason_to_give_up(self, flight: Flight, number: int) -> str:
        progress = self._progress[number]
        if progress.is_between_samples(flight.stop_ns):
            # Not before the window is over, since an uneven source may send early.
            return "slow" * (self._now_ns - flight.fired_ns >= flight.post_ns)
        if number in self._late_ingests:
            return ""
        if progress.is_stalled(self._now_ns):
            return "stalled" if progress.reached_ns >= flight.start_ns else "silent"
        is_behind = self._now_ns - flight.lag_ns - progress.reached_ns > LONGEST_LAG_NS
        return "behind" if is_behind and number != flight.source_number else ""

    def _part(
        self, machine: Machine, flight: Flight, source: Source, cause: str, ended: Run | None = None
    ) -> Part:
        """`ended` is the run that the capture is of, if the source has gone on to another."""
        self._parts_left -= 1
        progress = self._progress[source.number]
        store, newest = progress.store, ended.stream if ended else progress.piece
        stream = StreamRange(last=newest.last) if newest else StreamRange()
        found = list(sizes(store, flight.start_ns, flight.stop_ns, stream))
        is_excused = source.number == flight.source_number and not flight.needs_pre_window
        range_ns = flight.time_ns if is_excused else flight.start_ns, flight.stop_ns
        part = Part(
            source_id=source.id,
            missing=missing_in(source.id, progress, range_ns, stream, cause),
            position=newest.last if newest else None,
            has_other_runs=sum(run.meets(flight.start_ns, flight.stop_ns) for run in runs_of(store)) > 1,
        )
        part.has_samples = any(size.samples for size in found)
        if not part.has_samples:
            part.has_samples = not part.missing  # It is slower than the window, and gives its last value.
            return part
        needed_bytes = round(sum(size.samples * size.bytes_per_sample for size in found)) + rounding_bytes(
            store
        )
        if needed_bytes > self._free_bytes() and machine.held:
            machine.held = machine.last_capture = None  # This one is about to replace it.
        fits = needed_bytes <= (free_bytes := self._free_bytes())
        is_short = not fits or any(size.raw_samples < size.samples for size in found)
        part.is_coarse = is_short and not is_backed(progress, flight.start_ns, flight.stop_ns, stream)
        part.is_backed = is_short and not part.is_coarse
        others = len(self._state.sources) - len(flight.parts)
        part.held_bytes = needed_bytes if fits else max(free_bytes, 0) // (1 + others)
        part.hold = Hold(
            name=flight.id,
            source_number=source.number,
            start_ns=flight.start_ns,
            stop_ns=flight.stop_ns,
            max_bytes=self._state.budget_bytes if fits else part.held_bytes,
            position=part.position,
        )
        return part
