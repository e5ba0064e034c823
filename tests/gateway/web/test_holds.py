"""A stopped view keeps its samples, however the rings and the history roll, and says so if it cannot."""

import csv
import time
from contextlib import ExitStack
from decimal import Decimal

import numpy as np
import pytest
from playwright.sync_api import expect

import pipeline
from pipeline.protocol.triggers import HOLD_LEASE_S
from pipeline.trigger.sources import listed_holds
from tests.gateway.web.plots import layout, point
from tests.support.hub import RunningHub
from tests.support.stepped import SECOND_NS, SteppedSource
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """It lets a viewer hold 8 MiB. Its rings have under 5 s, and its history about 16 s.

    Viewers may hold half of the history, in whole files, which on a busy machine have up to 2 s each.
    """
    with ExitStack() as stack:
        arguments = "--memory=64M", "--history=64M"
        running = RunningHub(tmp_path_factory.mktemp("hub"), *arguments, window_s=3, ring_temporal_samples=1)
        stack.callback(running.stop)
        running.client = stack.enter_context(pipeline.connect(running.run_dir))
        running.source = stack.enter_context(SteppedSource())
        running.source.join(running.client)
        running.source.advance(12)
        yield running


def range_of(tab, pane):
    ends = tab.read("Object.values(app.navigation.of(app.layout.panes[argument]).range).map(String)", pane)
    return tuple(map(int, ends))


def stopped(tab):
    return tab.read("app.layout.panes.map((pane) => !app.navigation.of(pane).timeline.isLive)")


def test_a_double_click_ends_only_its_own_pause_and_back_restores_what_live_ended(hub, open_tab):
    tab = open_tab(hub, layout=layout(["rig:p0"], ["rig:slow"], spanNs=SECOND_NS // 10))
    tab.wait("app.navigation.shared.hasTime")
    tab.button("Pause this pane").first.click()
    paused_ns = range_of(tab, 0)
    tab.page.mouse.dblclick(*point(tab, 0.5, pane=1))
    assert stopped(tab) == [True, False]
    for end_it in (tab.button("Live").click, lambda: tab.page.mouse.dblclick(*point(tab, 0.5))):
        end_it()
        assert stopped(tab) == [False, False]
        tab.button("Back").click()
        assert (stopped(tab), range_of(tab, 0)) == ([True, False], paused_ns)


def test_back_restores_the_pauses_that_a_shot_ended_and_a_paused_capture(hub, open_tab):
    tab = open_tab(hub, layout=layout(["rig:p0"], ["rig:slow"], spanNs=SECOND_NS // 10))
    tab.wait("app.navigation.shared.hasTime")
    hub.client.trigger().set("p0", threshold=-1, window_s=0.01, pre_percent=100).force().wait(20, signals=[])
    shot = hub.client.shots().keep()
    tab.button("Pause this pane").first.click()
    tab.button("Captures").click()
    tab.wait("app.navigation.capture !== null")
    tab.button("Pause").click()
    views_ns = [range_of(tab, pane) for pane in (0, 1)]
    spare = "app.layout.panes.map((pane) => app.navigation.spareRanges(pane).map((r) => String(r.stopNs)))"
    for end_them in (tab.button("Live").click, lambda: tab.read("app.overlays.open(argument)", shot.name)):
        end_them()
        assert not tab.read("app.navigation.isPaused || app.navigation.own.size")
        assert [int(ends[0]) for ends in tab.read(spare)] == [stop_ns for _, stop_ns in views_ns]
        tab.button("Back").click()
        assert [range_of(tab, pane) for pane in (0, 1)] == views_ns
        assert tab.read("app.navigation.isPaused && !app.navigation.shared.timeline.hasOnlyShots")
    hub.client.shots().delete(shot.name)
    hub.client.trigger().remove()


def test_a_stopped_profile_and_the_status_bar_are_of_the_views_time(hub, open_tab):
    panes = [{"plots": [{"key": "rig:slow"}]}, {"kind": "profile", "plots": [{"key": "rig:shape"}]}]
    tab = open_tab(hub, layout={"version": 1, "panes": panes, "spanNs": SECOND_NS // 2}, timezone_id="UTC")
    tab.wait("app.navigation.shared.hasTime")
    pane = "app.layout.panes[1]"
    profile = f"[...app.feed.samplesOf({pane}, app.feed.seriesOf({pane})[0]).trace?.values ?? []].map(Number)"
    for _ in range(2):
        tab.read("app.navigation.shared.pan(-0.4), app.changed()")
        stop_ns = range_of(tab, 0)[1]
        expected = [int(hub.client.read("shape[7]", stop_ns - SECOND_NS, stop_ns).values[-1])] * 8
        wait_until(lambda expected=expected: tab.read(profile) == expected)
        expect(tab.mode).to_contain_text(str(np.datetime64(stop_ns, "ns"))[11:22])


def test_a_view_that_cannot_be_kept_says_so_while_it_still_has_its_samples(hub, open_tab):
    tab = open_tab(hub, layout=layout(["rig:p0"], spanNs=23 * SECOND_NS // 2))
    tab.wait("app.navigation.shared.hasTime")
    tab.button("Pause").click()
    expect(tab.toasts).to_contain_text("Not all of this view can be kept")
    expect(tab.page.locator("#notes")).to_contain_text("rig: the range needs")
    assert not hub.client.coverage("p0", *range_of(tab, 0)).summarised
    tab.button("Live").click()
    expect(tab.page.locator("#notes")).not_to_contain_text("the range needs")


def test_a_frozen_tab_keeps_each_stopped_view(hub, open_tab):
    client, source = hub.client, hub.source
    panes = (["rig:p1"], ["rig:p2"], ["rig:p3"], ["rig:slow"])
    tab = open_tab(hub, layout=layout(*panes, spanNs=SECOND_NS))
    tab.wait("app.navigation.shared.hasTime")
    # The second pane is moved to what only the history has. The third's pause is ended, and Back restores it.
    for number in (0, 1):
        tab.button("Pause this pane").nth(number).click()
    edge_ns = range_of(tab, 0)[1]
    moved_ns = edge_ns - 7500 * 10**6, edge_ns - 7000 * 10**6
    move = "fit({ startNs: BigInt(argument[0]), stopNs: BigInt(argument[1]) })"
    tab.read(f"app.navigation.of(app.layout.panes[1]).{move}, app.changed()", list(map(str, moved_ns)))
    wait_until(lambda: not source.in_memory("p2", moved_ns))
    source.advance(0.5)
    tab.wait("app.navigation.shared.range.stopNs > BigInt(argument)", str(edge_ns + SECOND_NS // 4))
    tab.read("app.navigation.shared.zoom(0.3), app.changed()")
    tab.button("Pause").click()
    ranges_ns = {f"p{number + 1}": range_of(tab, number) for number in range(3)}
    tab.button("Pause").click()
    source.advance(0.25)
    expected = {name: client.read(name, *each) for name, each in ranges_ns.items()}
    store = client.store(source.source_id)
    wait_until(lambda: ("p1",) in [each.signals for each in listed_holds(store).values()])
    # The page waits a moment before it asks for a view that has only moved, or that Back leads to.
    ends = [str(stop_ns) for _, stop_ns in ranges_ns.values()]
    wait_until(lambda: all(end in hub.instance.recorder_file.read_text() for end in ends))

    tab.read("void setInterval(() => { globalThis.ticks = (globalThis.ticks ?? 0) + 1; }, 500)")
    session = tab.page.context.new_cdp_session(tab.page)
    # Playwright keeps a page in the foreground, so Chromium's debugger stands in for its freezing of a tab.
    session.send("Debugger.enable")
    session.send("Debugger.pause")
    frozen_s, frozen_ns = time.monotonic(), client.extent("slow")[1]
    source.advance(16)
    wait_until(lambda: time.monotonic() > frozen_s + HOLD_LEASE_S + 1, 60)
    source.advance(3)
    wait_until(lambda: client.coverage("p0", frozen_ns, client.extent("p0")[1]).summarised)
    session.send("Debugger.disable")
    assert tab.read("globalThis.ticks ?? 0") < 10

    tab.read("app.selected = app.layout.panes[2]")
    tab.button("Back").click()
    with tab.download("Download CSV").open(newline="") as file:
        rows = list(csv.DictReader(file))
    for name, trace in expected.items():
        values = [int(row["value"]) for row in rows if row["signal"].endswith(name)]
        assert len(values) > 25_000, name
        np.testing.assert_array_equal(values, trace.values, name)
    assert len({Decimal(row["wallclock_s"]) - Decimal(row["time_s"]) for row in rows}) == 1
    expect(tab.page.locator("#notes")).to_have_text("")
