"""Whether the viewer can draw here. A child process tries, since a bad driver takes its process with it."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec

from pipeline.cli.doctor.finding import Finding, from_message

TRIAL = (sys.executable, "-P", "-m", "pipeline.cli.doctor.opengl_trial")
TRIAL_TIMEOUT_S = 60.0
_PACKAGES = "install the system packages that docs/viewer.md lists"
_SOFTWARE = "update the graphics driver, or set LIBGL_ALWAYS_SOFTWARE=1 to draw without it"


def check_opengl(trial: Sequence[str] = TRIAL, timeout_s: float = TRIAL_TIMEOUT_S) -> Finding:
    if not (find_spec("PyQt6") and find_spec("vispy")):
        return Finding("ok", "the `viewer` extra is not installed, and a server needs none")
    if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        remedy = "run the viewer on a desktop or through `ssh -X`, or use the browser page"
        return Finding(
            "warning", "there is no display, so no window can open, though the hub needs none", remedy
        )
    try:
        child = subprocess.run(
            trial, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=timeout_s
        )
    except subprocess.TimeoutExpired:
        return Finding(
            "fault", f"OpenGL did not start in {timeout_s:g} s", f"check the display, or {_SOFTWARE}"
        )
    if child.returncode < 0:
        return Finding("fault", f"starting OpenGL crashed ({signal.strsignal(-child.returncode)})", _SOFTWARE)
    if child.returncode:
        reason = _last_line(child.stderr).removeprefix("Error: ") or f"exit status {child.returncode}"
        return from_message("fault", reason, _PACKAGES)
    return Finding("ok", _last_line(child.stdout))


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
