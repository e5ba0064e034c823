"""What a check found, and what to change."""

from __future__ import annotations

from typing import Literal, NamedTuple

Level = Literal["ok", "warning", "fault"]
"""A fault stops a hub or a window, or costs samples. With a warning they work, but less well."""


class Finding(NamedTuple):
    level: Level
    summary: str
    remedy: str = ""
    """Only a finding that is ok has none."""


def from_message(level: Level, message: object, otherwise: str) -> Finding:
    """Our errors and notes read `cause; remedy`. `otherwise` is for one that has no remedy."""
    summary, _, remedy = str(message).partition("; ")
    return Finding(level, summary, remedy or otherwise)
