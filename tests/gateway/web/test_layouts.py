"""Undo, named layouts, two tabs of one browser, what a link and a reload keep, and Space."""

import json
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from pipeline import Signal
from tests.client.producer import burst
from tests.gateway.web.browser import Tab
from tests.gateway.web.plots import drag, drawn, layout, picture, playing, point
from tests.support.waiting import wait_until

APART, MERGED = [["x:a"], ["x:b"], ["x:c"], ["x:d"]], [["x:a", "x:b", "x:c", "x:d"]]
LINK_VERSION_1 = Path(__file__).with_name("link-version-1.txt")
"""As the first release makes it, on a capture. It must open in every later one."""


@pytest.fixture
def key(join, request):
    """Of a signal that goes on coming."""
    label = request.node.name[5:30]
    with playing(join(burst("int32", 10, 1e3), label, period_ns=10**7), lambda k: {"v": np.full(10, k % 9)}):
        yield f"{label}:v"


def shows(tab, legends):
    wait_until(lambda: tab.legends() == legends)


def beside(tab):
    """A new tab of the same browser."""
    return Tab(tab.page.context.new_page(), tab.url).visit()


def test_a_merge_and_a_drag_are_each_undone_in_one_step_and_redone(shared_hub, key, open_tab):
    tab = open_tab(shared_hub, layout=layout([key], [key], ["x:c"], ["x:d"]))
    press, text = tab.page.keyboard.press, "JSON.stringify(app.layout)"
    drawn(tab)
    first = tab.read(text)
    drag(tab, point(tab, -0.01, 0.2), point(tab, -0.01, 0.8))
    dragged = tab.read(text)
    assert dragged != first
    tab.button("Pause this pane").nth(1).click()
    paused = picture(tab, 1)
    press("1")
    shows(tab, [["v", "x:c", "x:d"]])
    expect(tab.toasts).to_have_text("Merged 4 panes into 1. Ctrl+Z undoes it.")
    press("Control+z")
    assert (tab.read(text), drawn(tab, 1).stop_ns) == (dragged, paused.stop_ns)
    tab.pick("Layout", "Undo")
    assert (tab.read(text), tab.read("app.layoutHistory.canUndo")) == (first, False)
    press("Control+Shift+z")
    assert tab.read(text) == dragged
    tab.button("x:c").click()
    tab.choose("Remove")
    press("Control+y")  # The new change has ended redo.
    shows(tab, [["v"], ["v"], [], ["x:d"]])
    press("Control+z")
    tab.reload()
    assert tab.read(text) == dragged


def test_a_layout_is_saved_under_a_name_opened_and_deleted(shared_hub, open_tab):
    tab, name = open_tab(shared_hub, layout=layout(*APART, spanNs=2e9)), "<b>__proto__</b>"
    tab.pick("Layout", "Save as…")
    tab.enter("Name", " ")
    expect(tab.dialog.get_by_role("alert")).to_have_text("Name: type one")
    tab.enter("Name", name)
    expect(tab.dialog).to_have_count(0)
    tab.page.keyboard.type("1-")
    tab.pick("Layout", "Save as…")
    tab.enter("Name", name)
    tab.page.get_by_role("dialog", name=f"Replace {name}?").get_by_text("Cancel").click()
    expect(tab.dialog.get_by_role("alert")).to_contain_text("has that name")
    tab.reload()
    shows(tab, MERGED)
    tab.pick("Layout", "Saved layouts…")
    expect(tab.dialog).to_contain_text("4 panes: a, b, c, d")
    tab.button(name).click()
    shows(tab, APART)
    expect(tab.field("Span")).to_have_value("2000000000")
    tab.page.keyboard.press("Control+z")
    shows(tab, MERGED)
    tab.pick("Layout", "Saved layouts…")
    tab.button(f"Delete {name}").click()
    tab.button("Delete").click()
    expect(tab.button(name)).to_have_count(0)


def test_a_second_tab_leaves_the_first_ones_layout_and_loses_none_of_its_own(shared_hub, open_tab):
    first = open_tab(shared_hub, layout=layout(*APART))
    second = beside(first)
    second.page.keyboard.press("1")
    expect(second.toasts).to_contain_text("Another tab was open first")
    for tab, legends in ((first, APART), (second, MERGED)):
        tab.reload()
        shows(tab, legends)
    third = beside(first)
    shows(third, APART)
    third.pick("Layout", "Saved layouts…")
    expect(third.page.locator(".saved-layout .dim")).to_have_text(["1 pane: a, b, c, d"])

    # Once the first has gone, a change makes the second's the layout of new tabs, and the first's a backup.
    first.page.goto("about:blank")
    third.wait("!localStorage.getItem('streamhub.layoutClaim')")
    second.page.keyboard.press("2")
    third.wait("JSON.parse(localStorage.getItem('streamhub.layout')).columns === 2")
    third.button("Close").click()
    third.pick("Layout", "Saved layouts…")
    expect(third.page.locator(".saved-layout .dim").first).to_have_text("4 panes: a, b, c, d")
    assert second.errors + third.errors == []


def test_a_link_has_a_panes_own_pause_and_zoom(shared_hub, key, open_tab):
    tab = open_tab(shared_hub, layout=layout([key], [key], spanNs=1e8))
    drawn(tab, 1)
    tab.button("Pause this pane").nth(1).click()
    tab.page.keyboard.press("+")
    mine = picture(tab, 1)
    assert mine.stop_ns - mine.start_ns == 5e7
    tab.pick("File", "Link to this view…")
    colleague = open_tab(shared_hub, tab.field("Link").input_value().removeprefix(tab.url))
    theirs = drawn(colleague, 1)
    assert (theirs.start_ns, theirs.stop_ns) == (mine.start_ns, mine.stop_ns)
    expect(colleague.button("Pause this pane").nth(1)).to_have_attribute("aria-pressed", "true")
    stop_ns = drawn(colleague).stop_ns
    wait_until(lambda: drawn(colleague).stop_ns > stop_ns)


def test_a_link_of_the_first_release_opens_whole(shared_hub, open_tab):
    tab = open_tab(shared_hub, LINK_VERSION_1.read_text().strip())
    shows(tab, [["late:a"], ["Second"], ["late:c"]])
    shown = picture(tab)
    assert (shown.start_ns, shown.stop_ns) == (1_700_000_000_000_000_003, 1_700_000_000_200_000_003)
    state = "[app.navigation.isPaused, app.navigation.showsCaptures, app.measuresBetween, app.cursorsNs]"
    assert tab.read(state) == [True, True, True, [5e7, 1e8]]


def test_space_pauses_whatever_was_clicked_last_and_a_reload_keeps_the_gate(shared_hub, key, open_tab):
    tab = open_tab(shared_hub, layout=layout([key], []))
    drawn(tab)
    keyboard, gate = tab.page.keyboard, tab.field("Measure between them")

    def choose_span():
        tab.field("Span").click()
        keyboard.press("Enter")

    clicks = [tab.button("Cursors").click, gate.click, tab.signal(key).click, choose_span]
    clicks += [lambda: tab.enter("Cursor A", "-1 s")]
    for number, click in enumerate(clicks):
        click()
        keyboard.press("Space")
        expect(tab.button("Pause")).to_have_attribute("aria-pressed", json.dumps(number % 2 == 0))
    assert tab.legends() == [["v"], []]
    tab.reload()
    expect(gate).to_be_checked()

    # It is still typed in a text, and still works a control that Tab has led to.
    tab.field("Cursor B").fill("-2")
    keyboard.type(" s")
    expect(tab.field("Cursor B")).to_have_value("-2 s")
    keyboard.press("Tab")
    keyboard.press("Space")
    expect(gate).not_to_be_checked()
    expect(tab.button("Pause")).to_have_attribute("aria-pressed", "false")


def test_a_first_layout_leaves_out_marte2s_timer_and_is_nothing_to_undo(shared_hub, join, open_tab):
    tab = open_tab(shared_hub)
    timers = [Signal("Counter", "uint32"), Signal("AbsoluteTime", "uint64")]
    signals = [*timers, *(Signal(name, "float32") for name in ("Ip", "Vloop", "Coil1", "Coil2", "Coil3"))]
    join(signals, "stock").play([{signal.name: 1 for signal in signals}] * 20)
    shows(tab, [["Ip"], ["Vloop"], ["Coil1", "Coil2", "Coil3"]])
    assert not tab.read("app.layoutHistory.canUndo")
