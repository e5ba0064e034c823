"""What the window says of recordings and shots."""

from __future__ import annotations

from typing import Literal

from pipeline.bus.recorder import RecordingStatus, ShotInfo
from pipeline.text import printable
from pipeline.viewer.model.clock import elapsed_text, moment_text
from pipeline.viewer.model.state import ViewState
from pipeline.viewer.model.ticks import duration_text

_SIZE_UNITS = "B", "KiB", "MiB", "GiB", "TiB"


def size_text(size_bytes: int) -> str:
    power = min(max(size_bytes.bit_length() - 1, 0) // 10, len(_SIZE_UNITS) - 1)
    size = size_bytes / 1024**power
    return f"{size:.{int(power > 0 and size < 100)}f} {_SIZE_UNITS[power]}"


def under_way(state: ViewState) -> RecordingStatus | None:
    recording = state.recorder.recording if state.recorder else None
    return recording if recording and recording.state in ("recording", "finishing") else None


def indicator(state: ViewState, now_ns: int) -> tuple[str, Literal["on", "fault", "off"]]:
    """A failure stays until the next recording, since nobody may have been looking."""
    if (recording := under_way(state)) is None:
        last = state.recorder.recording if state.recorder else None
        has_failed = last is not None and last.state == "failed"
        return ("Recording failed", "fault") if has_failed else ("", "off")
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


def outcome_text(recording: RecordingStatus) -> str:
    if recording.state == "failed":
        return printable("The recording failed: " + "; ".join(recording.notes or (recording.path,)))
    saved = f"Recorded {size_text(recording.size_bytes)} in {recording.path}"
    return printable("; ".join((saved, *recording.notes)))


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
