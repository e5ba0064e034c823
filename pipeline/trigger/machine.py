"""One trigger's state, and how commands, events and finished captures move it. It has no clock of its own.

idle --arm--> armed --event--> collecting --every source is in--> triggered --holdoff--> armed
"""

from __future__ import annotations

import uuid
from collections.abc import Container
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from pipeline.native.records import Int64s
from pipeline.protocol.triggers import CaptureInfo, Hold, Missing, Phase, TakenCapture, TriggerSettings

LONG_AGO_NS = -(2**62)
MIN_AUTO_NS = 100_000_000
MAX_CAPTURES_PER_S = 50
MAX_BURST_CAPTURES = 64
"""Each capture costs every source and gateway a few milliseconds. Events beyond these rates are counted."""

Cause = Literal["signal", "forced", "auto"]


class Part(BaseModel):
    """What one source has given to a capture."""

    source_id: str
    missing: list[Missing] = []
    has_samples: bool = False
    is_coarse: bool = False
    """Whether some of it has only summaries."""
    is_in_history: bool = False
    """Whether it is whole only with the history."""
    hold: Hold | None = None
    held_bytes: int = 0
    position: tuple[int, int] | None = None
    """How far the source had got."""
    has_other_runs: bool = False
    """Whether the window has samples of runs that are no part of the capture."""


class PendingCapture(BaseModel):
    """A capture that has fired, with the window that was set then. Each source adds its part in turn."""

    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    settings: TriggerSettings = TriggerSettings()
    cause: Cause
    time_ns: int
    pre_ns: int
    post_ns: int
    needs_pre_window: bool
    source_number: int
    """Of the trigger's signal, or 0."""
    fired_ns: int
    lag_ns: int
    """How far the trigger's source runs behind the hub's clock."""
    position: tuple[int, int] | None = None
    """How far the trigger's source had got when it fired."""
    parts: dict[int, Part] = {}
    is_in_backlog: bool = False
    """Whether it has had to wait for its turn, so that its own holds may come too late."""

    @property
    def start_ns(self) -> int:
        return self.time_ns - self.pre_ns

    @property
    def stop_ns(self) -> int:
        return self.time_ns + self.post_ns

    def taken_as(self, capture: CaptureInfo) -> TakenCapture:
        return TakenCapture(capture=capture, settings=self.settings)


class Machine(BaseModel):
    """The state of one trigger. It is saved as it is, so that a killed process loses none of it.

    `pending` has the captures that are being collected, oldest first. `held` is the newest complete one that
    has samples, whose holds last until another replaces it.
    """

    settings: TriggerSettings = TriggerSettings()
    is_armed: bool = False
    """Whether events count. It stays so through the holdoff, so that the first one after it is not lost."""
    is_stopped: bool = False
    is_locked: bool = False
    wants_rings: bool = False
    """Whether the rings should be as long as its window."""
    source_number: int = 0
    """Of the source on whose clock `not_before_ns` is."""
    not_before_ns: int = LONG_AGO_NS
    """The end of the holdoff: an earlier event does not fire."""
    resting_until_ns: int = LONG_AGO_NS
    """By the hub's clock: it shows as triggered until then."""
    latched: tuple[int, int, int] | None = None
    """The time, pre-window and post-window of the capture that fired last."""
    pending: list[PendingCapture] = []
    held: PendingCapture | None = None
    last_capture: CaptureInfo | None = None
    capture_count: int = 0
    missed_triggers: int = 0
    missed_samples: int = 0
    gap_captures: int = 0
    """Those whose event happened during a gap."""
    unknown_durations: int = 0
    unknown_qualifiers: int = 0
    """Events that did not fire, though their qualifier may have been met during a gap."""
    paced_ns: int = LONG_AGO_NS
    """When the captures so far would have been done at the highest steady rate."""

    def phase(self, now_ns: int) -> Phase:
        if self.pending:
            return "collecting"
        if self.is_armed and now_ns >= self.resting_until_ns:
            return "armed"
        return "triggered" if self.latched else "idle"

    def arm(self) -> None:
        self.is_armed = self.wants_rings = True
        self.not_before_ns = self.resting_until_ns = LONG_AGO_NS
        self.missed_triggers = self.missed_samples = self.gap_captures = 0
        self.unknown_durations = self.unknown_qualifiers = 0

    def change(self, settings: TriggerSettings) -> bool:
        """Returns whether they differ. A holdoff that is left over from the old ones then ends."""
        has_changed, self.settings, self.wants_rings = settings != self.settings, settings, True
        if has_changed and not self.pending:
            self.not_before_ns = self.resting_until_ns = LONG_AGO_NS
        return has_changed

    def follow(self, source_number: int) -> None:
        """Another source's clock may be hours behind, so the holdoff does not carry over to it."""
        if source_number != self.source_number:
            self.source_number, self.not_before_ns = source_number, LONG_AGO_NS

    def keep_only(self, source_numbers: Container[int]) -> None:
        """A removed source takes its samples with it, so its parts no longer count against the reserve."""
        for capture in filter(None, (self.held, *self.pending)):
            capture.parts = {
                number: part for number, part in capture.parts.items() if number in source_numbers
            }
        if self.held and not any(part.has_samples for part in self.held.parts.values()):
            self.held = self.last_capture = None

    def disarm(self) -> None:
        self.is_armed = self.wants_rings = False
        self.pending, self.latched = [], None

    def stop(self, stopped: bool, now_ns: int) -> None:
        """A stopped trigger that is armed fires once more. Resuming rearms one that has fired."""
        if stopped and self.phase(now_ns) != "armed":
            self.is_armed = False
        elif self.is_stopped and not stopped and self.latched and self.settings.mode != "single":
            self.is_armed = True
        self.is_stopped = stopped

    def take(self, hits_ns: Int64s, quiet_ns: tuple[int, int], source_number: int, now_ns: int) -> None:
        """Fire on events. `quiet_ns` is the span in which there are no others, for auto mode."""
        settings = self.settings
        while self.is_armed:
            hits_ns = hits_ns[np.searchsorted(hits_ns, self.not_before_ns) :]
            auto_wait_ns = max(settings.pre_ns + settings.post_ns, MIN_AUTO_NS)
            auto_ns = max(self.not_before_ns, quiet_ns[0]) + auto_wait_ns
            is_auto = settings.mode == "auto" and auto_ns < (hits_ns[0] if len(hits_ns) else quiet_ns[1])
            if not is_auto and not len(hits_ns):
                return
            if not self.has_room(now_ns):
                span_ns = int(hits_ns[-1] - hits_ns[0]) if len(hits_ns) else 0
                self.missed_triggers += min(len(hits_ns), span_ns // self._dead_ns + 1)
                self.not_before_ns = int(hits_ns[-1]) + self._dead_ns if len(hits_ns) else quiet_ns[1]
                return
            if is_auto:
                self.fire("auto", auto_ns, source_number, now_ns)
            else:
                self.fire("signal", int(hits_ns[0]), source_number, now_ns)

    def has_room(self, now_ns: int) -> bool:
        """Whether another capture stays within the limits on their rate and number."""
        is_too_fast = (self.paced_ns - now_ns) * MAX_CAPTURES_PER_S >= MAX_BURST_CAPTURES * 10**9
        return not is_too_fast and len(self.pending) < 2 * MAX_BURST_CAPTURES

    def fire(self, cause: Cause, time_ns: int, source_number: int, now_ns: int) -> None:
        settings = self.settings
        self.latched = time_ns, settings.pre_ns, settings.post_ns
        capture = PendingCapture(
            settings=settings,
            cause=cause,
            time_ns=time_ns,
            pre_ns=settings.pre_ns,
            post_ns=settings.post_ns,
            needs_pre_window=not (settings.kind == "start" and cause == "signal"),
            source_number=source_number,
            fired_ns=now_ns,
            lag_ns=now_ns - time_ns,
        )
        self.pending.append(capture)
        self.source_number = source_number
        self.not_before_ns, self.resting_until_ns = time_ns + self._dead_ns, now_ns + self._dead_ns
        self.paced_ns = max(self.paced_ns, now_ns) + 10**9 // MAX_CAPTURES_PER_S
        self.is_armed, self.wants_rings = settings.mode != "single" and not self.is_stopped, True

    def complete(self, name: str, number: int) -> CaptureInfo:
        """Every source has given its part of the oldest pending capture."""
        done = self.pending.pop(0)
        parts = [done.parts[source_number] for source_number in sorted(done.parts)]
        capture = CaptureInfo(
            number=number,
            trigger=name,
            cause=done.cause,
            time_ns=done.time_ns,
            pre_ns=done.pre_ns,
            post_ns=done.post_ns,
            source_ids=tuple(part.source_id for part in parts if part.has_samples),
            summaries_only=tuple(part.source_id for part in parts if part.is_coarse),
            missing=tuple(span for part in parts for span in part.missing),
            positions=tuple((part.source_id, *part.position) for part in parts if part.position),
        )
        self.capture_count += 1
        if capture.source_ids:
            self.held, self.last_capture = done, capture
        return capture

    @property
    def _dead_ns(self) -> int:
        """The holdoff runs from the trigger's instant, alongside the post-window."""
        return max(self.settings.post_ns, round(self.settings.holdoff_s * 1e9), 1)
