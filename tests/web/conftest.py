"""A browser for each file of tests, and one hub for all that do not need their own."""

from contextlib import ExitStack

import pytest

from tests.support.hub import RunningHub, free_port
from tests.web.browser import ALIAS, Tab, chromium

TOKEN = "open-sesame"
RELAYED = {"extra_http_headers": {"X-Forwarded-For": "192.0.2.200"}}
"""Options for `open_tab`. The gateway then gives the tab no right for being on loopback."""


@pytest.fixture(scope="module")
def browser():
    """No longer than a file, since Playwright's event loop would be in the way of other tests' own."""
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="session")
def shared_hub(tmp_path_factory):
    port = free_port()
    settings = {"token": TOKEN, "allowed_origins": [f"http://{ALIAS}:{port}"], "history_bytes": 2**29}
    running = RunningHub(tmp_path_factory.mktemp("hub"), port=port, **settings)
    yield running
    running.stop()


@pytest.fixture
def open_tab(browser):
    """`open_tab(hub)` is a first visit, from a browser profile of its own. Options are Playwright's."""
    tabs = []
    with ExitStack() as stack:

        def open_(hub, rest="", *, host="127.0.0.1", **options):
            defaults = {"viewport": {"width": 1366, "height": 768}, "color_scheme": "dark"}
            context = stack.enter_context(browser.new_context(**defaults | options))
            tabs.append(Tab(context.new_page(), f"http://{host}:{hub.port}/"))
            return tabs[-1].visit(rest)

        yield open_
    assert [error for tab in tabs for error in tab.errors] == []
