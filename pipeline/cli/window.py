"""What the commands that open a window share: `streamhub view` and `udpscope`."""

from __future__ import annotations

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.errors import PipelineError
from pipeline.text import printable

if TYPE_CHECKING:
    from pipeline.viewer.model.state import Session
    from pipeline.viewer.session.files import SessionFile


def check_window() -> None:
    """Start Qt, or else say what is missing. After this, `pipeline.viewer.app` can be imported."""
    if not (find_spec("PyQt6") and find_spec("vispy")):
        raise PipelineError("the viewer is not installed; run: pip install 'streamhub-pipeline[viewer]'")
    if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise PipelineError("there is no display; run this on a desktop or through `ssh -X`")
    try:
        from pipeline.viewer.app import check_display
    except (ImportError, OSError) as error:
        remedy = "docs/viewer.md lists the system packages that it needs"
        raise PipelineError(f"the viewer cannot load ({error}); {remedy}") from None
    check_display()


def load_session(config: Path | None, program: str) -> tuple[SessionFile, Session]:
    from platformdirs import user_config_path

    from pipeline.viewer.session.files import SessionFile

    file = SessionFile(config or user_config_path(program) / "session.conf")
    session = file.load()
    if file.fault:
        print(f"Warning: {printable(file.fault)}. The file is ignored, and left as it is.", file=sys.stderr)
    return file, session
