"""The recording, the history and shots, laid out for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime

from rich.console import Group, RenderableType

from pipeline.cli.cells import plain, table
from pipeline.protocol.recorder import HistoryStatus, RecorderState, RecordingInfo, RecordingStatus, ShotInfo
from pipeline.text import mebibytes

_VERBS = {"recording": "Recording", "finishing": "Finishing", "finished": "Recorded", "failed": "Failed"}


def recording_page(status: RecordingStatus) -> RenderableType:
    line = f"{_VERBS[status.state]} {status.path}, from {_when(status.start_ns)}"
    if status.stop_ns is not None:
        line += f" for {(status.stop_ns - status.start_ns) / 1e9:,.1f} s"
    if status.samples or status.state != "recording":
        line += f": {status.samples:,} samples, {mebibytes(status.size_bytes)}"
    return Group(plain(f"{line}."), *(plain(f"Warning: {note}", "yellow") for note in status.notes))


def in_use(state: RecorderState) -> Iterator[RenderableType]:
    """Of the recording, the history and shots."""
    if state.recording:
        yield recording_page(state.recording)
    if state.history.budget_bytes:
        yield plain(_history(state.history))
    if state.shot_count or state.keeping:
        keeping = f" Keeping all of {', '.join(state.keeping)}." if state.keeping else ""
        yield plain(
            f"Shots: {state.shot_count:,}, {mebibytes(state.shots_bytes)}.{keeping} {numbering(state)}"
        )


def recorder_page(state: RecorderState) -> RenderableType:
    return Group(
        *(() if state.recording else (plain("Nothing is being recorded."),)),
        *in_use(state),
        *(plain(f"Warning: {warning}", "yellow") for warning in state.warnings),
    )


def numbering(state: RecorderState) -> str:
    if state.number_signal:
        return f"Shots are numbered by {state.number_signal}."
    return f"The next shot is {state.next_number}."


def recordings_page(recordings: Sequence[RecordingInfo]) -> RenderableType:
    if not recordings:
        return plain("No recordings. Make one with `streamhub record start`.")
    rows = (
        [
            *map(plain, (each.name, _when(each.start_ns), each.state, each.path)),
            plain("" if each.stop_ns is None else f"{(each.stop_ns - each.start_ns) / 1e9:,.1f} s"),
            plain(f"{each.size_bytes / 2**20:,.1f}"),
        ]
        for each in recordings
    )
    notes = (plain(f"{each.name}: {note}", "yellow") for each in recordings for note in each.notes)
    return Group(table(("Recording", "Start", "State", "Folder"), ("Length", "MiB"), rows), *notes)


def shots_page(shots: Sequence[ShotInfo]) -> RenderableType:
    if not shots:
        return plain("No shots. Keep a capture with `streamhub shots keep`.")
    rows = (
        [
            *map(plain, (shot.name, _when(shot.capture.time_ns), shot.capture.trigger)),
            plain(", ".join(filter(None, ("writing" * (shot.state == "writing"), "pinned" * shot.pinned)))),
            *map(plain, (shot.label, f"{shot.settings.window_s:g} s", f"{shot.size_bytes / 2**20:,.1f}")),
        ]
        for shot in shots
    )
    notes = (plain(f"{shot.name}: {note}", "yellow") for shot in shots for note in shot.notes)
    return Group(table(("Shot", "Time", "Trigger", "State", "Label"), ("Window", "MiB"), rows), *notes)


def _history(history: HistoryStatus) -> str:
    facts = [f"{mebibytes(history.size_bytes)} of {mebibytes(history.budget_bytes)}"]
    if history.oldest_raw_ns is not None:
        facts.append(f"samples since {_when(history.oldest_raw_ns)}")
    if history.oldest_ns not in (None, history.oldest_raw_ns):
        facts.append(f"summaries since {_when(history.oldest_ns or 0)}")
    if history.missed_samples:
        facts.append(f"{history.missed_samples:,} samples missed")
    return f"History: {', '.join(facts)}."


def _when(time_ns: int) -> str:
    return datetime.fromtimestamp(time_ns // 10**9).isoformat(" ")
