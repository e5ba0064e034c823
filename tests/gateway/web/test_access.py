"""What the gateway serves, and what a page may do without the token and with it."""

import re

import pytest
from playwright.sync_api import expect

from pipeline.gateway import page
from tests.gateway.web.browser import WRONG_TOKEN
from tests.gateway.web.conftest import RELAYED, TOKEN
from tests.support.websocket import WebSocketClient, http_get


def test_the_page_has_a_strict_policy(shared_hub):
    reply = http_get(shared_hub.port, "/")
    policy = reply.headers["Content-Security-Policy"]
    assert (reply.status, reply.headers["Content-Type"]) == (200, "text/html; charset=utf-8")
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} < set(policy.split("; "))
    assert not re.search(r"unsafe|\*|https?:|data:", policy)


@pytest.mark.parametrize("path", ["/../page.py", "/%2e%2e/page.py", "/ui/../main.js", "/ui", "//main.js"])
def test_only_the_pages_own_files_are_served(shared_hub, path):
    assert http_get(shared_hub.port, path).status == 404


def test_a_websocket_is_still_taken_on_the_pages_paths(shared_hub):
    with WebSocketClient(f"{shared_hub.url}/main.js") as client:
        client.sync()
        assert client.seen("sources")


def test_no_file_makes_markup_from_text_or_names_another_host():
    for path, file in page.files().items():
        text = file.body.decode().replace('xmlns="http://www.w3.org/2000/svg"', "")
        assert not re.search(r"(inner|outer|Adjacent|set)HTML|document\.write|DOMParser|https?://", text), (
            path
        )


def test_a_watcher_is_told_so_and_unlocks_with_the_token(shared_hub, open_tab):
    tab = open_tab(shared_hub, **RELAYED)
    tab.tolerate(WRONG_TOKEN)
    tab.button("Watch only").click()
    expect(tab.dialog).to_contain_text("it needs the token")
    tab.field("Token").fill("wröng")
    tab.button("Unlock").click()
    expect(tab.dialog).to_contain_text("That is not this hub's token")
    tab.field("Token").fill(f" {TOKEN} ")
    tab.button("Unlock").click()
    tab.wait("app.mayChange")
    expect(tab.button("Watch only")).to_be_hidden()
    tab.reload()
    assert tab.read("app.mayChange")
    assert TOKEN not in tab.page.url + tab.read("JSON.stringify(localStorage)")


@pytest.mark.parametrize("mark", ["?", "#"])
def test_a_token_is_taken_out_of_the_address(shared_hub, open_tab, mark):
    tab = open_tab(shared_hub, f"{mark}token={TOKEN}", **RELAYED)
    assert tab.read("app.mayChange")
    assert tab.read("location.href") == tab.url


def test_a_token_link_works_in_an_open_tab_and_an_old_one_erases_nothing(shared_hub, open_tab):
    tab = open_tab(shared_hub, **RELAYED)
    tab.tolerate(WRONG_TOKEN)
    tab.page.evaluate("window.isSameVisit = true")
    tab.page.goto(f"{tab.url}#token={TOKEN}")
    tab.wait("app.mayChange")
    assert tab.read("[location.href, window.isSameVisit]") == [tab.url, True]
    tab.page.goto(f"{tab.url}#token=stale")
    expect(tab.toasts).to_contain_text("does not accept this link's token")
    assert tab.read("[location.href, app.mayChange]") == [tab.url, True]

    tab.page.evaluate(f"sessionStorage.clear(), localStorage.setItem('streamhub.token', '{TOKEN}')")
    tab.visit("?token=stale")
    assert tab.read("[app.mayChange, localStorage.getItem('streamhub.token')]") == [True, TOKEN]
    expect(tab.banner("token")).to_be_hidden()


def test_the_cookies_of_other_services_on_the_host_do_no_harm(shared_hub, open_tab):
    tab = open_tab(shared_hub)
    cookies = [{"name": f"other{number}", "value": "x" * 4000, "url": tab.url} for number in range(4)]
    tab.page.context.add_cookies(cookies)
    tab.reload()
    assert tab.read("document.cookie.length") > 16_000


def test_a_request_cannot_grow_without_limit(shared_hub):
    assert http_get(shared_hub.port, "/", {"Cookie": "x" * 2**17}).status == 200
    assert http_get(shared_hub.port, "/", {"Cookie": "x" * 2**18}).status == 431
    with pytest.raises(ConnectionError):
        http_get(shared_hub.port, "/", {f"X-{number}": "x" * 2**17 for number in range(16)})


def test_a_wrong_token_in_the_address_is_explained(shared_hub, open_tab):
    tab = open_tab(shared_hub, "?token=stale", **RELAYED)
    tab.tolerate(WRONG_TOKEN)
    expect(tab.banner("token")).to_contain_text("does not accept this page's token")
    expect(tab.button("Watch only")).to_be_visible()
