"""What the window says of the changes that a restart of the hub would undo."""

from __future__ import annotations

from collections.abc import Sequence

from pipeline.protocol.messages import Unsaved
from pipeline.text import printable

MAX_NAMES = 8


def unsaved_count(unsaved: Unsaved) -> int:
    return len(unsaved.added) + len(unsaved.removed) + unsaved.calibration_count


def concerns(unsaved: Unsaved, label: str) -> bool:
    """Whether a source, or the calibration of any of its signals, is not saved."""
    return label in unsaved.added or any(source == label for source, _ in unsaved.calibration)


def unsaved_lines(unsaved: Unsaved) -> list[str]:
    """One for each kind of change."""
    kinds = {
        "Added": _names_text(unsaved.added, len(unsaved.added)),
        "Removed": _names_text(unsaved.removed, len(unsaved.removed)),
        "Calibration": _calibrated_text(unsaved),
    }
    return [f"{kind}: {names}" for kind, names in kinds.items() if names]


def reload_text(unsaved: Unsaved) -> str:
    """What a reload would cost."""
    sentences = ["The hub takes the calibration from its sources file, for everyone."]
    if unsaved.calibration_count:
        sentences.append(f"The unsaved calibration of {_calibrated_text(unsaved)} is lost.")
    else:
        sentences.append("No calibration is unsaved.")
    if unsaved.removed:
        sentences.append(f"It adds {_names_text(unsaved.removed, len(unsaved.removed))}.")
    return " ".join(sentences)


def _calibrated_text(unsaved: Unsaved) -> str:
    return _names_text(
        [":".join(each) for each in unsaved.calibration[:MAX_NAMES]], unsaved.calibration_count
    )


def _names_text(names: Sequence[str], count: int) -> str:
    more = f" and {count - MAX_NAMES:,} more" if count > MAX_NAMES else ""
    return printable(", ".join(names[:MAX_NAMES])) + more
