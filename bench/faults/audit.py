"""Read back all that the hub has stored, and put it to the checker."""

from __future__ import annotations

import shutil
from collections import Counter
from pathlib import Path

import numpy as np

from bench.faults.checker import Stored, check, check_agreement, check_capture, check_samples
from bench.faults.ledger import STEP_NS
from bench.faults.producer import SIGNAL
from bench.faults.reading import await_history, expired_as_overrun, read_archive, read_live, stored_of
from bench.faults.report import Report
from bench.faults.rig import LABELS, WINDOW_S, Rig, StuckError, wait_for
from pipeline.protocol.recorder import ShotInfo
from pipeline.protocol.triggers import CaptureInfo

EVENT_SAMPLES = 2**15
"""The trigger fires where this bit of source `a` rises, which is every 6.6 s."""
CAPTURE_S = 3.0
WINDOW_SAMPLES = round(WINDOW_S * 1e9 / STEP_NS)


class Auditor:
    """An act runs from `begin` to `end`, and has a recording. The history is checked on from the last act."""

    def __init__(self, rig: Rig, report: Report) -> None:
        self._rig, self._report, self._hub = rig, report, rig.hub
        self._ledgers = {label: producer.ledger for label, producer in rig.producers.items()}
        self._firsts = self._sent()
        self._unowed_from = dict(self._firsts)
        self._begun = sum(self._firsts.values())
        self._hub.shots().keep_all()
        self._hub.trigger().set(f"a:{SIGNAL}", kind="mask", mask=EVENT_SAMPLES, window_s=CAPTURE_S).arm()
        self._next_event = self._ledgers["a"].sent + round(CAPTURE_S * 1e9 / STEP_NS)
        self._fired = Counter[int]()
        self._history: dict[str, Stored] = {}
        self._recording, self._recorded_from = rig.disk / "recording", dict[str, int]()

    def begin(self) -> None:
        self._hub.recorder().start(self._recording, [f"{label}:{SIGNAL}" for label in LABELS])
        self._recorded_from = self._sent()
        self._rig.await_stream()  # A loss of its very first samples would leave no gap to check.

    def end(self) -> None:
        self._rig.await_stream()
        ends = self._sent()
        status, missed = self._hub.recorder().stop(), 0
        self._end(ends)
        for label, stored in self._check_recording(ends).items():
            missed += self._overrun_samples(label, stored)
        if status.missed_samples != missed:
            self._note("the recording", [f"says that it missed {status.missed_samples}, and lacks {missed}"])

    def check_rings(self) -> None:
        """While the disk is full. The history gives way to other files, so it is owed only what follows."""
        self._unowed_from = dict(self._firsts)
        for label, end in self._sent().items():
            first = max(self._firsts[label], end - WINDOW_SAMPLES)
            wait_for("the rings", lambda: self._rig.newest(label) >= end)  # noqa: B023
            self._note(
                f"the rings of {label}", check(self._ledgers[label], read_live(self._rig, label), first, end)
            )
            self._report.checked_samples += end - first
            self._firsts[label] = end

    def end_after_full_disk(self) -> None:
        status = self._hub.recorder().status().recording
        if status.state != "failed" or not any("stopped early" in note for note in status.notes):
            self._note("the recording", [f"does not say that the disk was full: {status}"])
        self._rig.await_stream()
        self._end(self._sent())
        self._check_recording(None)
        for label, ledger in self._ledgers.items():  # What it did write meanwhile must be right all the same.
            stored = read_archive(self._rig.data_dir / "history", ledger, self._unowed_from[label])
            self._note(f"the history of {label}, at a full disk", list(check_samples(ledger, stored)))

    def _end(self, ends: dict[str, int]) -> None:
        await_history(self._rig)
        for label, ledger in self._ledgers.items():
            first, end = self._firsts[label], ends[label]
            stored = self._history[label] = read_archive(self._rig.data_dir / "history", ledger, first)
            self._note(f"the history of {label}", check(ledger, stored, first, end))
            live = read_live(self._rig, label, first)
            self._note(f"the live view of {label}", check_agreement(live, stored))
            self._note(f"the live view of {label}", check(ledger, live, first, end))
            self._report.add_gaps(ledger, stored.within(first, end))
            self._report.checked_samples += end - first - 1
            self._firsts[label] = end - 1
        self._report.sent_samples = sum(self._firsts.values()) - self._begun
        self._check_captures(ends["a"])

    def _check_recording(self, ends: dict[str, int] | None) -> dict[str, Stored]:
        """With no `ends`, it has failed, and must be right as far as it goes."""
        found = {}
        for label, ledger in self._ledgers.items():
            first = self._recorded_from[label]
            stored = found[label] = read_archive(self._recording, ledger, first)
            end = ends[label] if ends else int(stored.values.max(initial=0)) + 1
            if end > first:
                breaches = check(ledger, stored, first, end) + check_agreement(stored, self._history[label])
                self._note(f"the recording of {label}", breaches)
        shutil.rmtree(self._recording)
        self._report.recordings += 1
        return found

    def _overrun_samples(self, label: str, stored: Stored) -> int:
        afters = np.searchsorted(
            stored.wall_ns, [gap.stop_ns for gap in stored.gaps if gap.cause == "overrun"]
        )
        return int((stored.values[afters] - stored.values[afters - 1] - 1).sum())

    def _check_captures(self, end: int) -> None:
        """Each event whose window no fault touched gave a shot, and none gave two."""
        span, shots = round(CAPTURE_S * 1e9 / STEP_NS), self._hub.shots()
        first = self._next_event + (EVENT_SAMPLES - self._next_event) % (2 * EVENT_SAMPLES)
        events = range(first, end - span, 2 * EVENT_SAMPLES)
        due = [each for each in events if not self._ledgers["a"].excuses_near(each - span, each + 1)]
        self._next_event = max(self._next_event, end - span)

        def has_all() -> bool:
            for shot in shots.list():
                if shot.state == "kept":
                    self._check_shot(shot)
                    shots.delete(shot.name)
            return all(self._fired[each] for each in due)

        try:
            wait_for(f"the shots at samples {due}", has_all)
        except StuckError as error:
            self._note("the trigger", [str(error)])
        info = self._hub.trigger().status().last_capture
        for label in LABELS if info else ():
            stored = stored_of(self._hub.read(f"{label}:{SIGNAL}", info.start_ns, info.stop_ns))
            self._check_capture(f"capture {info.number}", label, stored, info, has_notes=False)

    def _check_shot(self, shot: ShotInfo) -> None:
        name, info = f"shot {shot.name}", shot.capture
        for label, ledger in self._ledgers.items():
            stored = read_archive(Path(shot.path), ledger, 0)
            if self._rig.ids[label] in info.summaries_only:
                stored = expired_as_overrun(stored)
            self._check_capture(name, label, stored, info, has_notes=bool(shot.notes))
            if label == "a":
                self._check_event(name, stored, info)
        self._report.shots += 1

    def _check_event(self, name: str, stored: Stored, info: CaptureInfo) -> None:
        ledger = self._ledgers["a"]
        event = (info.time_ns - ledger.origin_ns) // STEP_NS // (2 * EVENT_SAMPLES) * 2 * EVENT_SAMPLES
        event += EVENT_SAMPLES
        self._fired[event] += 1
        if self._fired[event] > 1:
            self._note(name, [f"repeated: sample {event} has fired before"])
        is_there = stored.values[stored.wall_ns == info.time_ns].tolist() == [event]
        if not is_there and not ledger.excuses_near(event, event + round(ledger.latest_ns / STEP_NS)):
            self._note(name, [f"shifted: sample {event} is not at its instant"])

    def _check_capture(
        self, name: str, label: str, stored: Stored, info: CaptureInfo, *, has_notes: bool
    ) -> None:
        admits = has_notes or any(each.source_id == self._rig.ids[label] for each in info.missing)
        breaches = check_capture(self._ledgers[label], stored, info.start_ns, info.stop_ns, admits=admits)
        self._note(f"{name} of {label}", breaches + check_agreement(stored, self._history[label]))

    def _sent(self) -> dict[str, int]:
        return {label: ledger.sent for label, ledger in self._ledgers.items()}

    def _note(self, subject: str, breaches: list[str]) -> None:
        for breach in breaches:
            self._report.add_breach(f"{subject}: {breach}")
