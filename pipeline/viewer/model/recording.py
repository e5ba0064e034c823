"""What the window says of recordings and shots."""

from __future__ import annotations

from pathlib import PurePosixPath
from typing import Literal

from pipeline.protocol.recorder import RecordingInfo, RecordingStatus, ShotInfo
from pipeline.quantities import duration_text
from pipeline.text import printable
from pipeline.viewer.model.clock import elapsed_text, moment_text
from pipeline.viewer.model.state import ViewState
from pipeline.viewer.model.timeline import SECOND_NS

Recording = RecordingStatus | RecordingInfo
MAX_LAMP_CHARACTERS = 26

_SIZE_UNITS = "B", "KiB", "MiB", "GiB", "TiB"


def size_text(size_bytes: int) -> str:
    power = min(max(size_bytes.bit_length() - 1, 0) // 10, len(_SIZE_UNITS) - 1)
    size = size_bytes / 1024**power
    return f"{size:.{int(power > 0 and size < 100)}f} {_SIZE_UNITS[power]}"


def extent_text(recording: Recording) -> str:
    length = f"{elapsed_text(recording.stop_ns - recording.start_ns)}, " if recording.stop_ns else ""
    return length + size_text(recording.size_bytes)


def is_under_way(recording: Recording) -> bool:
    return recording.state in ("recording", "finishing")


def is_short(recording: Recording) -> bool:
    return recording.state == "failed" or bool(recording.notes)


def under_way(state: ViewState) -> RecordingStatus | None:
    recording = state.recorder.recording if state.recorder else None
    return recording if recording and is_under_way(recording) else None


def indicator(state: ViewState, now_ns: int) -> tuple[str, Literal["on", "fault", "off"]]:
    """How a recording ended stays until the next one, since nobody may have been looking."""
    if (recording := under_way(state)) is None:
        last = state.recorder.recording if state.recorder else None
        if last is None:
            return "", "off"
        name = printable(_name(last))
        if len(name) > MAX_LAMP_CHARACTERS:
            name = name[:MAX_LAMP_CHARACTERS] + "…"
        if last.state == "failed":
            return f"⚠ Failed: {name}", "fault"
        return (f"⚠ Incomplete: {name}", "fault") if last.notes else (f"Recorded {name}", "off")
    if state.recorder_fault or state.fault:
        return "REC: the recorder is not answering", "fault"
    stop_ns = recording.stop_ns
    length = elapsed_text(min(now_ns, stop_ns or now_ns) - recording.start_ns)
    if recording.state == "finishing":
        length += ", finishing"
    elif stop_ns:
        length += f" of {elapsed_text(stop_ns - recording.start_ns)}"
    missed = f" · {recording.missed_samples:,} missed" * bool(recording.missed_samples)
    return f"● REC {length} · {size_text(recording.size_bytes)}{missed}", "on"


def outcome_text(recording: Recording, planned: RecordingStatus | None = None) -> str:
    """Its name, its length and what it lacks. `planned` is how it was before it was stopped."""
    name, lacks = _name(recording), "; ".join(recording.notes)
    if recording.state == "failed":
        return printable(f"Recording {name} failed: {lacks}")
    early = ""
    if planned and planned.request_id == recording.request_id and planned.stop_ns and recording.stop_ns:
        is_early = planned.stop_ns - recording.stop_ns > SECOND_NS
        early = f", stopped before its {elapsed_text(planned.stop_ns - planned.start_ns)} were up" * is_early
    verdict = f"It is incomplete: {lacks}." if lacks else "It has every sample that arrived."
    return printable(
        f"Recorded {name} ({extent_text(recording)}){early}. {verdict} It is in {recording.path}"
    )


def _name(recording: Recording) -> str:
    return PurePosixPath(recording.path).name


def shot_lines(shot: ShotInfo) -> list[str]:
    capture = shot.capture
    cause = shot.settings.signal if capture.cause == "signal" else capture.cause
    lines = (
        f"Shot {shot.name}" + ", pinned" * shot.pinned,
        shot.label,
        f"{moment_text(capture.time_ns)}, trigger {capture.trigger} ({cause})",
        f"{duration_text(capture.pre_ns + capture.post_ns)}, {size_text(shot.size_bytes)}",
        *shot.notes,
    )
    return [printable(line) for line in lines if line]
