"""The browser page, open in real Chromium."""

from __future__ import annotations

import shutil
from contextlib import ExitStack
from typing import Any, Self

import psutil
from playwright.sync_api import sync_playwright

_OFFLINE = ["--disable-gpu", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
_COUNT_BYTES = """
window.receivedBytes = 0;
window.WebSocket = class extends WebSocket {
  constructor(...given) {
    super(...given);
    this.addEventListener("message", ({ data }) => (receivedBytes += data.byteLength ?? data.length));
  }
};
"""
_NEWEST_DRAWN = """String(grid.views
  .flatMap(({ scene }) => scene?.bands ?? [])
  .flatMap(({ axes }) => axes.flatMap(({ traces }) => traces))
  .map(({ samples }) => samples.trace?.timesNs.at(-1) ?? 0n)
  .reduce((newest, each) => (each > newest ? each : newest), 0n))"""


class Page(ExitStack):
    """A first visit, for as long as it is entered. `tab` is Playwright's page."""

    def __init__(self, port: int, width: int = 1366, height: int = 768) -> None:
        super().__init__()
        self._port, self._viewport = port, {"width": width, "height": height}
        self._errors: list[str] = []

    def __enter__(self) -> Self:
        if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
            raise SystemExit("there is no chromium on PATH; run: sh deploy/system-packages.sh browser")
        known = set(psutil.Process().children())
        playwright = self.enter_context(sync_playwright())
        (self._driver,) = set(psutil.Process().children()) - known
        browser = self.enter_context(playwright.chromium.launch(executable_path=path, args=_OFFLINE))
        self.tab = browser.new_page(viewport=self._viewport)
        self.devtools = self.tab.context.new_cdp_session(self.tab)
        self.tab.on("pageerror", lambda error: self._errors.append(f"the page: {error}"))
        self.tab.add_init_script(_COUNT_BYTES)
        self.tab.goto(f"http://127.0.0.1:{self._port}/", timeout=0)
        return self

    def processes(self) -> list[psutil.Process]:
        return self._driver.children(recursive=True)

    def collect_garbage(self) -> None:
        """Left alone, Chromium enlarges its room for garbage in a step, which would look like a leak."""
        self.devtools.send("HeapProfiler.collectGarbage")

    def read(self, expression: str) -> Any:
        """JavaScript, in which `app` and `grid` are the page's."""
        imports = "const { app, grid } = await import('./main.js');"
        return self.tab.evaluate(f"async () => {{ {imports} return {expression}; }}")

    def drawn_until_ns(self) -> int:
        """The time of the newest sample that a pane has painted, or 0."""
        return int(self.read(_NEWEST_DRAWN))

    def take_errors(self) -> list[str]:
        errors, self._errors = self._errors, []
        return errors
