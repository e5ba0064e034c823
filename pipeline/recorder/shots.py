"""Which captures become shots, and which numbers they get."""

from __future__ import annotations

import math
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from pipeline.bus.client import Reply, request
from pipeline.bus.endpoints import TRIGGER_COMMANDS
from pipeline.client.trigger import stream_of
from pipeline.errors import HubUnavailableError, PipelineError, reason_of
from pipeline.protocol.recorder import KeepAll, KeepShot, NumberShots
from pipeline.protocol.schema import Message
from pipeline.protocol.settings import LARGEST
from pipeline.protocol.triggers import (
    MAX_HELD_RANGES,
    MAX_TRIGGERS,
    CaptureInfo,
    GetCaptures,
    GetTriggers,
    HoldNotes,
    TakenCapture,
    TakenCaptures,
    TriggerStates,
    WantedRange,
    WantHolds,
)
from pipeline.recorder.context import Context
from pipeline.recorder.shot_folder import Shot, ShotFolder, ShotRecord
from pipeline.recorder.state import SavedFile, ShotRules

if TYPE_CHECKING:
    from pipeline.client.hub import Hub


COMMAND_WAIT_S, UPKEEP_WAIT_S = 6.0, 1.0
"""How long to wait for the trigger process. Upkeep is soon tried again, so it waits less."""
HOLDING_S, RESAVING_S = 0.5, 2.0

MAX_NUMBER_AGE_NS = 10**13
"""How far from the trigger instant a signal's value may be, and still give the shot its number."""


class ShotKeeper:
    """Turns captures into shots, on request or for every capture of a trigger that "keeps all".

    It only lists a shot in the ShotFolder, and holds its samples in the rings until the ShotWriter has
    written them. No capture is kept twice and no number is repeated, even across a kill. It belongs to the
    command thread.
    """

    def __init__(self, context: Context, shot_folder: ShotFolder) -> None:
        self._context, self._folder = context, shot_folder
        self._file = SavedFile(context.data_dir, "shots", ShotRules, context.warn)
        highest = max((shot.record.number for shot in shot_folder.shots.values()), default=0)
        self.rules = self._file.load() or ShotRules(next_number=highest + 1)
        self._saved_rules: ShotRules | None = self.rules
        self._seen = {name: context.saved.state.seen.get(name, 0) for name in self.rules.keeping}
        """For each trigger that keeps all, the number of the last capture that has been dealt with."""
        self._held_s: float | None = None
        self._resave_s = math.inf
        # A predecessor may have been killed between keeping a capture and saving its count.
        for number, shot in self._shots_by_capture().items():
            if number > self._seen.get(shot.record.capture.trigger, LARGEST):
                self._change_rules(next_number=min(shot.record.number + 1, LARGEST))

    def needs_upkeep(self, last_number: int) -> bool:
        """Whether `do_upkeep` has anything to do, given the number of the newest capture."""
        if any(seen < last_number for seen in self._seen.values()) or time.monotonic() >= self._resave_s:
            return True
        if self._held_s is None:
            return bool(self._folder.unwritten())
        return time.monotonic() - self._held_s >= HOLDING_S

    def do_upkeep(self) -> None:
        """Take the new captures of the triggers that keep all, and hold what waits to be written."""
        with suppress(HubUnavailableError):
            self._renew_holds()
            self._take_new(UPKEEP_WAIT_S)
        self._save()

    def save_again(self) -> None:
        """Save the rules although they have not changed, since the data directory is a new one."""
        self._saved_rules = None
        self._save()

    def keep(self, command: KeepShot) -> Shot:
        self._take_new(COMMAND_WAIT_S)
        taken = self._chosen_capture(command)
        if not taken.capture.source_ids:
            raise PipelineError(f"capture {taken.capture.number} has no samples")
        shot = self._shots_by_capture().get(taken.capture.number)
        if shot:
            if command.number not in (None, shot.record.number):
                raise PipelineError(f"that capture is kept already, as shot {shot.path.name}")
            label, pinned = command.label or shot.record.label, command.pinned or shot.record.pinned
            return self._folder.change(shot.path.name, label=label, pinned=pinned)
        before = self.rules
        shot = self._add_shot(taken, command.number, label=command.label, pinned=command.pinned)
        try:
            self._folder.save_draft(shot)
        except OSError as error:
            self._folder.change(shot.path.name, pinned=False)
            self._folder.delete(shot.path.name, "which could not be begun")
            self.rules = before
            raise PipelineError(f"cannot keep a shot in {shot.path.parent} ({reason_of(error)})") from None
        self._context.has_work.set()
        self._save()
        return shot

    def keep_all(self, command: KeepAll) -> None:
        self._take_new(COMMAND_WAIT_S)
        seen = {name: number for name, number in self._seen.items() if name != command.trigger}
        if command.is_on:
            if len(seen) >= MAX_TRIGGERS:
                raise PipelineError(f"at most {MAX_TRIGGERS} triggers can keep all; turn one off first")
            newest = self._ask(GetTriggers(), TriggerStates, COMMAND_WAIT_S).last_number
            seen[command.trigger] = self._seen.get(command.trigger, newest)
        self._set_keeping(seen)
        self._context.has_work.set()

    def follow_triggers(self, names: frozenset[str]) -> None:
        """End Keep all for a removed trigger, or it would pass unseen to a new one of that name."""
        removed = self._context.saved.state.triggers - names
        if not self._seen.keys().isdisjoint(removed):
            with suppress(HubUnavailableError):
                self._take_new(UPKEEP_WAIT_S)
            self._set_keeping({name: number for name, number in self._seen.items() if name not in removed})
        if names != self._context.saved.state.triggers:
            self._context.saved.change(triggers=names)

    def set_numbering(self, command: NumberShots) -> None:
        self._take_new(COMMAND_WAIT_S)
        if command.signal:
            self._context.hub().resolve(command.signal)
        if command.signal is not None:
            self._change_rules(number_signal=command.signal)
        if command.next_number is not None:
            self._change_rules(next_number=command.next_number)
        self._save()

    def _take_new(self, wait_s: float) -> None:
        """Make a shot of each capture that a trigger which keeps all has taken since the last call."""
        if not self._seen:
            return
        oldest = min(self._seen.values())
        news = self._ask(GetCaptures(after_number=oldest), TakenCaptures, wait_s)
        known = self._shots_by_capture()
        lost = news.last_number - oldest - len(news.captures)
        if lost:
            self._context.warn("lost", f"up to {lost} captures were forgotten before they could be kept")
        for taken in news.captures:
            capture = taken.capture
            is_new = capture.number > self._seen.get(capture.trigger, LARGEST) and capture.number not in known
            if is_new and capture.source_ids:
                with suppress(OSError):  # The writer tries again, and warns.
                    self._folder.save_draft(self._add_shot(taken, None))
                self._context.has_work.set()
        self._seen = dict.fromkeys(self._seen, news.last_number)
        self._save()

    def _chosen_capture(self, command: KeepShot) -> TakenCapture:
        name, number = command.trigger, command.capture_number
        if number is None:
            states = self._ask(GetTriggers(), TriggerStates, COMMAND_WAIT_S)
            status = next((each for each in states.triggers if each.name == name), None)
            if status is None:
                raise PipelineError(f"there is no trigger {name!r}")
            if status.last_capture is None:
                raise PipelineError(f"trigger {name!r} has no capture to keep; arm or force it first")
            number = status.last_capture.number
        found = self._ask(GetCaptures(after_number=number - 1), TakenCaptures, COMMAND_WAIT_S).captures
        for taken in found:
            capture = taken.capture
            is_named = (capture.number, capture.trigger) == (number, name)
            if is_named and command.capture_time_ns in (None, capture.time_ns):
                return taken
        if command.capture_time_ns is not None:
            raise PipelineError(
                f"the hub no longer has that capture of trigger {name!r}, which is too old or from before a"
                " restart; take another, or export its range from the history"
            )
        raise PipelineError(f"trigger {name!r} has no recent capture {number}")

    def _add_shot(self, taken: TakenCapture, number: int | None, **fields: Any) -> Shot:
        notes: tuple[str, ...] = ()
        if number is None:
            number, key = self.rules.next_number, self.rules.number_signal
            try:
                if key:
                    hub = self._context.hub()
                    stream = stream_of(taken.capture, hub.resolve(key).source_id)
                    number = number_at(hub, key, taken.capture, stream.suffix)
            except PipelineError as error:
                notes = (f"it is numbered by the hub's count, since {error}",)
            self._change_rules(next_number=min(number + 1, LARGEST))
        fields |= taken.model_dump(mode="json") | {"run_id": self._context.run_id}
        return self._folder.add(ShotRecord(name="", number=number, **fields), notes)

    def _renew_holds(self) -> None:
        """Ask the trigger process to hold the samples of the unwritten shots, or to release them."""
        if self._held_s is not None and time.monotonic() - self._held_s < HOLDING_S:
            return
        captures = [shot.info.capture for shot in self._folder.unwritten()]
        if not captures and self._held_s is None:
            return
        self._held_s = time.monotonic() if captures else None
        ranges_ns = sorted((capture.start_ns, capture.stop_ns) for capture in captures)
        rest = ranges_ns[MAX_HELD_RANGES - 1 :]
        if rest:
            ranges_ns[MAX_HELD_RANGES - 1 :] = [(rest[0][0], max(stop_ns for _, stop_ns in rest))]
        source_ids = tuple({each for capture in captures for each in capture.source_ids})
        ranges = (WantedRange(source_id=each, range_ns=own) for own in ranges_ns for each in source_ids)
        hold_request = WantHolds(holder="recorder", ranges=tuple(ranges))
        self._ask(hold_request, HoldNotes, UPKEEP_WAIT_S)

    def _shots_by_capture(self) -> dict[int, Shot]:
        own = (shot for shot in self._folder.shots.values() if shot.record.run_id == self._context.run_id)
        return {shot.record.capture.number: shot for shot in own}

    def _set_keeping(self, seen: dict[str, int]) -> None:
        self._seen = seen
        self._change_rules(keeping=tuple(sorted(seen)))
        self._save()

    def _change_rules(self, **changes: Any) -> None:
        self.rules = self.rules.model_copy(update=changes)

    def _save(self) -> None:
        if self.rules != self._saved_rules and self._file.save(self.rules):
            self._saved_rules = self.rules
        self._resave_s = math.inf if self.rules == self._saved_rules else time.monotonic() + RESAVING_S
        if self._seen != self._context.saved.state.seen:
            self._context.saved.change(seen=self._seen)

    def _ask(self, command: Message, kind: type[Reply], wait_s: float) -> Reply:
        return request(self._context.instance, command, kind, endpoint=TRIGGER_COMMANDS, timeout_s=wait_s)


def number_at(hub: Hub, key: str, capture: CaptureInfo, suffix: str = "") -> int:
    """The value that a signal has at the trigger instant. In a gap, that is its nearer side's.

    `suffix` picks the capture's run.
    """
    time_ns, own_key = capture.time_ns, key + suffix
    before = hub.read_last(own_key, time_ns - MAX_NUMBER_AGE_NS, time_ns, 1)
    after = hub.read_first(own_key, time_ns + 1, min(time_ns + MAX_NUMBER_AGE_NS, capture.stop_ns), 1)
    found = before or after
    if before and after:
        before_ns, after_ns = int(before.time_ns[0]), int(after.time_ns[0])
        if after_ns - time_ns < time_ns - before_ns:
            gaps = hub.read(own_key, before_ns, after_ns).gaps
            found = after if any(gap.start_ns <= time_ns < gap.stop_ns for gap in gaps) else before
    if not found:
        raise PipelineError(f"{key} had no value")
    value = found.values[0].item()
    if not 0 <= value <= LARGEST or value != int(value):
        raise PipelineError(f"{key} was {value}, which is no shot number")
    return int(value)
