"""The desktop viewer and the browser page, attached for the whole of a long campaign."""

from __future__ import annotations

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil

from bench.browser import Page
from bench.faults.producer import SIGNAL
from bench.faults.rig import Rig, wait_for
from bench.stress import TIED_TO_PARENT

WIDTH, HEIGHT = 900, 560
"""Both draw in software, at a cost for each pixel."""
PANES = f"tree\n  leaf\n    sig a:{SIGNAL}\n    sig b:{SIGNAL}\n"
GRAB_SCREEN = """
import sys
from PyQt6.QtWidgets import QApplication
application = QApplication([])
application.primaryScreen().grabWindow(0).save(sys.argv[1])
"""


class Watchers:
    def __init__(self, rig: Rig, output: Path, stack: ExitStack) -> None:
        self._output = output
        self._environment = os.environ | {"DISPLAY": _start_display(stack), "QT_QPA_PLATFORM": "xcb"}
        session = output / "session.conf"
        session.write_text(f"udpscope 1\nview width={WIDTH} height={HEIGHT}\n{PANES}")
        command = [
            sys.executable,
            "-m",
            "pipeline.cli",
            "view",
            f"--run-dir={rig.run_dir}",
            f"--config={session}",
        ]
        log = stack.enter_context((output / "viewer.log").open("w"))
        self._viewer = _start(stack, ["nice", *command], env=self._environment, stdout=log, stderr=log)
        self._page = stack.enter_context(Page(rig.port, WIDTH, HEIGHT))

    def families(self) -> dict[str, list[psutil.Process]]:
        return {
            "viewer": [psutil.Process(self._viewer.pid)],
            "browser": self._page.processes(),
        }

    def check(self) -> list[str]:
        """That both are still there, and that the page draws new samples."""
        seen_ns = self._page.drawn_until_ns()
        wait_for("the page to draw new samples", lambda: self._page.drawn_until_ns() not in (0, seen_ns))
        self._page.collect_garbage()
        return self._page.take_errors() + ["the viewer has ended"] * (self._viewer.poll() is not None)

    def take_pictures(self) -> None:
        self._page.tab.screenshot(path=self._output / "page.png", timeout=0)
        command = [sys.executable, "-c", GRAB_SCREEN, str(self._output / "viewer.png")]
        subprocess.run(command, env=self._environment, check=True)


def _start(stack: ExitStack, command: list[str], **options: object) -> subprocess.Popen[bytes]:
    process = stack.enter_context(subprocess.Popen([*TIED_TO_PARENT, *command], **options))
    stack.callback(process.terminate)
    return process


def _start_display(stack: ExitStack) -> str:
    options = ["-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", f"{WIDTH}x{HEIGHT}x24"]
    return f":{int(_start(stack, ['Xvfb', *options], stdout=subprocess.PIPE).stdout.readline())}"
