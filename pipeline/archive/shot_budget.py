"""Which shots a budget leaves no room for. A start asks too, so this loads no kernel."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pipeline.archive.description import load_manifest
from pipeline.errors import PipelineError


class KeptShot(NamedTuple):
    """What the budget needs to know of a shot."""

    path: Path
    given_name: str
    """The name that the hub gave its folder."""
    size_bytes: int
    is_pinned: bool

    @property
    def is_managed(self) -> bool:
        """A copy, a link, or a folder that has been renamed is its user's."""
        return self.path.name == self.given_name and not self.path.is_symlink()


def kept_shots(directory: Path) -> list[KeptShot]:
    """Oldest first, without any that cannot be read."""
    found = []
    for folder in directory.glob("[!.]*"):
        with suppress(PipelineError, KeyError, TypeError, ValueError):
            manifest = load_manifest(folder)
            fields = manifest.shot or {}
            shot = KeptShot(folder, fields["name"], int(fields["size_bytes"]), bool(fields["pinned"]))
            found.append((manifest.created_ns, shot))
    return [shot for _, shot in sorted(found)]


def beyond_budget(shots: Sequence[KeptShot], budget_bytes: int) -> tuple[list[KeptShot], int]:
    """Those that must go, of shots that are given oldest first, and the size of the rest.

    A budget of 0 is no limit. The newest stays whatever its size, since somebody has just asked for it.
    """
    managed, doomed = [shot for shot in shots if shot.is_managed], []
    size_bytes = sum(shot.size_bytes for shot in managed)
    for shot in managed[:-1]:
        if 0 < budget_bytes < size_bytes and not shot.is_pinned:
            doomed.append(shot)
            size_bytes -= shot.size_bytes
    return doomed, size_bytes
