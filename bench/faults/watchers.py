"""The desktop viewer and the browser page, attached for the whole of a long campaign."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

from bench.faults.producer import SIGNAL
from bench.faults.rig import TIED_TO_PARENT, Rig, wait_for

WIDTH, HEIGHT = 900, 560
"""Both draw in software, at a cost for each pixel."""
PANES = f"tree\n  leaf\n    sig a:{SIGNAL}\n    sig b:{SIGNAL}\n"
OFFLINE = ["--disable-gpu", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
COUNT_MESSAGES = """
window.messages = 0;
window.WebSocket = class extends WebSocket {
  constructor(...given) { super(...given); this.addEventListener("message", () => window.messages++); }
};
"""
GRAB_SCREEN = """
import sys
from PyQt6.QtWidgets import QApplication
application = QApplication([])
application.primaryScreen().grabWindow(0).save(sys.argv[1])
"""


class Watchers:
    def __init__(self, rig: Rig, output: Path, stack: ExitStack) -> None:
        self._output, self._errors = output, list[str]()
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
        known = set(psutil.Process().children())
        playwright = stack.enter_context(sync_playwright())
        (self._driver,) = set(psutil.Process().children()) - known
        browser = stack.enter_context(playwright.chromium.launch(executable_path=_chromium(), args=OFFLINE))
        self._page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT})
        self._page.on("pageerror", lambda error: self._errors.append(f"the page: {error}"))
        self._page.add_init_script(COUNT_MESSAGES)
        self._page.goto(f"http://127.0.0.1:{rig.port}/", timeout=0)

    def families(self) -> dict[str, list[psutil.Process]]:
        return {
            "viewer": [psutil.Process(self._viewer.pid)],
            "browser": self._driver.children(recursive=True),
        }

    def check(self) -> list[str]:
        """That both are still there, and that the page is being fed."""
        seen = self._page.evaluate("window.messages")
        wait_for("the page to get messages", lambda: self._page.evaluate("window.messages") > seen)
        errors, self._errors = self._errors, []
        return errors + ["the viewer has ended"] * (self._viewer.poll() is not None)

    def take_pictures(self) -> None:
        self._page.screenshot(path=self._output / "page.png", timeout=0)
        command = [sys.executable, "-c", GRAB_SCREEN, str(self._output / "viewer.png")]
        subprocess.run(command, env=self._environment, check=True)


def _chromium() -> str:
    if path := shutil.which("chromium") or shutil.which("chromium-browser"):
        return path
    raise SystemExit("there is no chromium on PATH; run: sh deploy/system-packages.sh browser")


def _start(stack: ExitStack, command: list[str], **options: object) -> subprocess.Popen[bytes]:
    process = stack.enter_context(subprocess.Popen([*TIED_TO_PARENT, *command], **options))
    stack.callback(process.terminate)
    return process


def _start_display(stack: ExitStack) -> str:
    options = ["-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", f"{WIDTH}x{HEIGHT}x24"]
    return f":{int(_start(stack, ['Xvfb', *options], stdout=subprocess.PIPE).stdout.readline())}"
