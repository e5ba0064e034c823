"""A browser for each file of tests, and one hub for all that do not need their own."""

import json
from contextlib import ExitStack

import pytest

import pipeline
from tests.client.producer import Producer
from tests.gateway.web.browser import ALIAS, Tab, chromium
from tests.support.hub import RunningHub, free_port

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
def client(shared_hub):
    """Of the shared hub, which is left with no source and no trigger."""
    with pipeline.connect(shared_hub.run_dir) as connected:
        yield connected
        for status in connected.triggers():
            connected.trigger(status.name).lock(False)
            connected.trigger(status.name).remove()
    shared_hub.remove_sources()


@pytest.fixture
def join(client):
    """`join(signals, label)` is a producer that the shared hub receives. The history outlives a test, so
    each needs labels of its own."""
    with ExitStack() as stack:

        def join_(signals, label, **options):
            producer = stack.enter_context(Producer(signals, **options))
            producer.join(client, label)
            return producer

        yield join_


@pytest.fixture
def open_tab(browser):
    """`open_tab(hub)` is a first visit, from a browser profile of its own. Options are Playwright's.

    With `layout`, the browser has remembered that one.
    """
    tabs = []
    with ExitStack() as stack:

        def open_(hub, rest="", *, host="127.0.0.1", layout=None, **options):
            origin = f"http://{host}:{hub.port}"
            if layout is not None:
                text = layout if isinstance(layout, str) else json.dumps(layout)
                stored = [{"name": "streamhub.layout", "value": text}]
                options["storage_state"] = {"origins": [{"origin": origin, "localStorage": stored}]}
            defaults = {"viewport": {"width": 1366, "height": 768}, "color_scheme": "dark"}
            context = stack.enter_context(browser.new_context(**defaults | options))
            tabs.append(Tab(context.new_page(), f"{origin}/"))
            return tabs[-1].visit(rest)

        yield open_
    assert [error for tab in tabs for error in tab.errors] == []
