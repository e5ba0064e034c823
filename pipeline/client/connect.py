"""The way into a hub for scripts."""

from __future__ import annotations

import os

from pipeline.client.hub import Hub
from pipeline.client.local import LocalHub


def connect(where: str | os.PathLike[str] | None = None) -> Hub:
    """Attach to the hub in a run directory, or to the default one."""
    return LocalHub(where)
