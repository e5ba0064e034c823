"""What a check found, and what to change."""

from typing import Literal, NamedTuple

Level = Literal["ok", "warning", "fault"]
"""A fault stops a hub or a window, or costs samples. With a warning they work, but less well."""


class Finding(NamedTuple):
    """The summary may be one of our errors or notes, whole and with whatever advice that has."""

    level: Level
    summary: str
    remedy: str = ""
    """Only a finding that is ok has none."""
