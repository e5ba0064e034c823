"""A tab of real Chromium on the gateway's page. Whatever the page complains of fails the test."""

import re
import shutil
from contextlib import contextmanager, suppress

from playwright.sync_api import expect, sync_playwright

from tests.support.waiting import wait_until

TIMEOUT_MS = 20_000
ALIAS = "scope.test"
"""A name for loopback that only this browser knows. A page under it is not a secure context."""
DISABLED_FEATURES = [
    # Each window would load two pages for its address bar, which cost about as much as ours.
    "WebUIOmniboxPopup",
    "WebUIOmniboxAimPopup",
    # Chromium takes only the last such list, so these are repeated from Playwright's.
    "AimEnabled",
    "AvoidUnnecessaryBeforeUnloadCheckSync",
    "DestroyProfileOnBrowserClose",
    "HttpsFirstBalancedModeAutoEnable",
    "HttpsUpgrades",
    "LensOverlay",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "PaintHolding",
    "PreconnectToSearch",
    "ThirdPartyStoragePartitioning",
]
QUIET_FLAGS = [
    f"--disable-features={','.join(DISABLED_FEATURES)}",
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP {ALIAS} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
OUTAGE = r"ERR_CONNECTION_(REFUSED|RESET)|ERR_EMPTY_RESPONSE|WebSocket connection to|status of 503"
"""What Chromium itself logs while a gateway is away."""
WRONG_TOKEN = r"status of 401|HTTP Authentication failed"

expect.set_options(timeout=TIMEOUT_MS)


@contextmanager
def chromium(*flags):
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "there is no chromium on PATH; run: sh deploy/system-packages.sh browser"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=[*QUIET_FLAGS, *flags])
        try:
            yield browser
        finally:
            browser.close()


class Tab:
    """`page` is Playwright's. A violation of the Content-Security-Policy is a console error too."""

    def __init__(self, page, url):
        self.page, self.url = page, url
        self._errors, self._tolerated = [], []
        page.set_default_timeout(TIMEOUT_MS)
        page.on("console", lambda line: self._errors.append(line.text) if line.type == "error" else None)
        page.on("pageerror", lambda error: self._errors.append(f"{error}\n{error.stack}"))

    def visit(self, rest=""):
        self.page.goto(self.url + rest)
        self.wait_for_connection()
        return self

    def reload(self):
        self.page.reload()
        self.wait_for_connection()

    def wait_for_connection(self):
        expect(self.page.locator("body")).to_have_attribute("data-connection", "open")

    def tolerate(self, pattern):
        """For an error that the test brings about, and that Chromium logs whatever the page does."""
        self._tolerated.append(pattern)

    @property
    def errors(self):
        return [error for error in self._errors if not any(re.search(p, error) for p in self._tolerated)]

    def read(self, expression, argument=None):
        """Evaluate JavaScript, in which `app` and `grid` are the page's, and `argument` is this one."""
        imports = "const { app, grid } = await import('./main.js');"
        return self.page.evaluate(f"async (argument) => {{ {imports} return {expression}; }}", argument)

    def wait(self, expression, argument=None):
        return wait_until(lambda: self.read(expression, argument))

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def field(self, name):
        return self.page.get_by_label(name, exact=True)

    def choose(self, item):
        """From the menu that is open."""
        self.page.get_by_role("menu").get_by_text(item, exact=True).click()

    def pick(self, menu, item):
        self.button(menu).click()
        self.choose(item)

    def enter(self, field, text):
        self.field(field).fill(text)
        self.field(field).press("Enter")

    def download(self, item):
        """The path of what an item of the File menu gives."""
        with self.page.expect_download() as started:
            self.pick("File", item)
        return started.value.path()

    def signal(self, key):
        return self.page.locator("#signals").get_by_title(key, exact=True)

    def legends(self):
        """The names in each pane."""
        names = "panes => panes.map(pane => [...pane.querySelectorAll('.name')].map(n => n.textContent))"
        return self.page.locator(".pane").evaluate_all(names)

    def measurements(self):
        """By a row's name, and then by a column's."""
        cells = "all => all.map(({ rows }) => [...rows].map(row => [...row.cells].map(c => c.textContent)))"
        found = {}
        for titles, *rows in self.page.locator("#measure table").evaluate_all(cells):
            for row in rows:
                found.setdefault(row[0].removesuffix(" *"), {}).update(zip(titles, row, strict=True))
        return found

    def wait_for_measurements(self, name, expected):
        def shown():
            return {title: self.measurements().get(name, {}).get(title) for title in expected}

        with suppress(AssertionError):
            wait_until(lambda: shown() == expected)
        assert shown() == expected

    @property
    def mode(self):
        return self.page.locator("#mode")

    def banner(self, name):
        return self.page.locator(f"[data-banner={name}]")

    @property
    def dialog(self):
        return self.page.locator("dialog:not(.menu)")

    @property
    def toasts(self):
        return self.page.locator("#toasts")
