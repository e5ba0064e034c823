"""The remembered layout, layout files and links."""

import base64
import json
import re
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

import pipeline
from pipeline import Signal
from tests.client.producer import burst, held
from tests.gateway.web.browser import ALIAS, OUTAGE
from tests.gateway.web.conftest import RELAYED, TOKEN
from tests.gateway.web.plots import BLUE, drawn, layout, look_at, picture, playing, settled
from tests.support.waiting import wait_until

VERSION_1 = Path(__file__).with_name("layout-version-1.json")
"""As the first release saves it. It must open in every later one."""


def stored(tab):
    return tab.read("localStorage.getItem('streamhub.layout')")


def open_file(tab, content):
    with tab.page.expect_file_chooser() as chooser:
        tab.pick("File", "Open layout…")
    chooser.value.set_files({"name": "mine.json", "mimeType": "application/json", "buffer": content})


def test_panes_wait_for_an_absent_producer_with_their_colours_scales_and_trigger(
    shared_hub, client, join, open_tab
):
    tab = open_tab(shared_hub, layout=VERSION_1.read_text())
    expect(tab.page.locator(".chip.absent")).to_have_text(["late:a", "Second", "late:c"])
    tab.field("Span").select_option(label="5 s")  # So that it is saved again while they are absent.
    wait_until(lambda: client.trigger().status().settings.signal == "late:a")
    expect(tab.field("Signal")).to_have_value("late:a")
    tab.reload()
    expect(tab.page.locator(".chip.absent")).to_have_count(3)
    join([Signal(name, "float32") for name in "abc"], "late").play([{"a": 1, "b": 2, "c": 3}] * 200)
    assert drawn(tab, 1, BLUE).scales == [[-1, 3]]
    assert tab.legends() == [["a"], ["Second"], ["c"]]
    expect(tab.field("Level")).to_have_value("1.5")
    saved = json.loads(tab.download("Save layout").read_text())
    for plot in (plot for pane in saved["panes"] for plot in pane["plots"]):
        assert plot.pop("hasOwnScale") is False
    assert saved == json.loads(VERSION_1.read_text()) | {"spanNs": 5e9}


def test_a_link_over_plain_http_gives_a_colleague_the_view_and_no_token(shared_hub, client, join, open_tab):
    join(burst("int32"), "linkéd").play_ramp(5)
    times_ns = held(client, "linkéd:v", 5000).time_ns
    tab = open_tab(shared_hub, f"#token={TOKEN}", host=ALIAS, layout=layout(["linkéd:v"]), **RELAYED)
    assert tab.read("[isSecureContext, app.mayChange]") == [False, True]
    look_at(tab, times_ns[1000] + 1, times_ns[1010] + 3)
    tab.button("Cursors").click()
    mine = settled(tab)
    tab.pick("File", "Link to this view…")
    link = tab.field("Link").input_value()
    tab.button("Copy").click()
    expect(tab.toasts).to_have_text("Copied the link")
    code = re.fullmatch(rf"{re.escape(tab.url)}#view=([\w-]+)", link)[1]
    assert TOKEN.encode() not in base64.urlsafe_b64decode(code + "==")

    own = json.dumps(layout(["own:signal"]))
    colleague = open_tab(shared_hub, f"#view={code}", host=ALIAS, layout=own, **RELAYED)
    theirs = settled(colleague)
    assert (theirs.start_ns, theirs.stop_ns, theirs.ticks.keys()) == (
        mine.start_ns,
        mine.stop_ns,
        mine.ticks.keys(),
    )
    assert (theirs.cursors, theirs.columns().mean() > 0.99) == (mine.cursors, True)
    expect(colleague.button("Watch only")).to_be_visible()
    assert stored(colleague) == own
    colleague.button("Back to mine").click()
    assert colleague.legends() == [["own:signal"]]

    colleague.visit(f"#view={code[:-30]}")
    expect(colleague.banner("link")).to_contain_text("could not be opened: it is cut short or damaged")
    colleague.visit(f"#view={code}")
    colleague.button("Keep it as mine").click()
    colleague.reload()
    wait_until(lambda: colleague.legends() == [["v"]])
    expect(colleague.banner("link")).to_be_hidden()


def test_a_layout_that_cannot_be_read_is_explained_and_left_alone(shared_hub, open_tab):
    later = json.dumps(layout(["a:b"]) | {"version": 2})
    tab = open_tab(shared_hub, layout=later)
    expect(tab.banner("layout")).to_contain_text("version 2, from a later release")
    tab.pick("Layout", "2 \N{MULTIPLICATION SIGN} 2")
    assert stored(tab) == later
    open_file(tab, b'{"version": 1, "panes": [{"plots": [{"key": "a", "colour": "url(x)"}]}]}')
    expect(tab.toasts).to_contain_text('Could not open mine.json: its "colour" is missing or wrong')
    assert stored(tab) == later
    # As an editor on Windows saves it.
    open_file(
        tab,
        json.dumps(layout(["é:b"]), indent=2, ensure_ascii=False).replace("\n", "\r\n").encode("utf-8-sig"),
    )
    wait_until(lambda: tab.legends() == [["é:b"]])
    expect(tab.banner("layout")).to_be_hidden()
    assert json.loads(stored(tab))["version"] == 1


def test_a_live_view_goes_on_after_its_gateway_is_killed(shared_hub, join, open_tab):
    with playing(join(burst("int32", 10, 1e3), "steady", period_ns=10**7), lambda k: {"v": np.full(10, k)}):
        tab = open_tab(shared_hub, layout=layout(["steady:v"]))
        tab.tolerate(OUTAGE)
        drawn(tab)
        shared_hub.kill("gateway")
        expect(tab.banner("connection")).to_contain_text("Reconnecting")
        stop_ns = picture(tab).stop_ns
        wait_until(lambda: drawn(tab).stop_ns > stop_ns)
        expect(tab.banner("connection")).to_be_hidden()


def test_a_trigger_is_restored_after_a_restart_and_not_after_its_removal(start_hub, open_tab):
    hub = start_hub()
    with pipeline.connect(hub.run_dir) as client:
        for name in ("default", "hunt"):
            client.trigger(name).set("late:a", threshold=1.5)
    staying, leaving = (
        open_tab(hub, layout=layout(["late:a"], trigger=name)) for name in ("default", "hunt")
    )
    for tab in (staying, leaving):
        tab.tolerate(OUTAGE)
        expect(tab.field("Level")).to_have_value("1.5")
    leaving.page.goto("about:blank")
    hub.stop()
    rebooted = start_hub(port=hub.port)
    leaving.visit()
    with pipeline.connect(rebooted.run_dir) as client:

        def triggers():
            return {each.name: (each.settings.threshold, each.state) for each in client.triggers()}

        wait_until(lambda: triggers() == {"default": (1.5, "idle"), "hunt": (1.5, "idle")})
        leaving.wait("app.triggers.status")
        file = leaving.download("Save layout").read_bytes()
        leaving.page.goto("about:blank")
        client.trigger("hunt").remove()
        leaving.visit()
        expect(leaving.toasts).to_contain_text("no longer has the trigger hunt")
        assert list(triggers()) == ["default"]
        open_file(leaving, file)
        wait_until(lambda: triggers().get("hunt") == (1.5, "idle"))
