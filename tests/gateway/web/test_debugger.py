"""The debugger's panel, on a real loop."""

import logging
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.debug.rig import Rig
from tests.gateway.web.browser import OUTAGE
from tests.gateway.web.conftest import RELAYED
from tests.support.hub import RunningHub
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def plant_hub(tmp_path_factory):
    with Rig() as probe:
        port = probe.port
    hub = RunningHub(tmp_path_factory.mktemp("hub"), f"--debug=rig=127.0.0.1:{port}", "--debug-control")
    yield hub, port
    hub.stop()


@pytest.fixture
def rig(plant_hub):
    with Rig(port=plant_hub[1]) as running:
        running.service.signal("App.Data.Odd", unit=MARKUP)
        yield running


@pytest.fixture
def tab(plant_hub, rig, open_tab):
    opened = open_tab(plant_hub[0])
    opened.button("Debugger").click()
    return opened


def row(tab, path):
    return tab.page.get_by_role("group", name=path, exact=True)


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def enter_token(tab, hub):
    tab.field("Debugger's token").fill(Path(hub.state().settings.debug_token_file).read_text())
    press(tab.dialog, "Unlock")


def test_the_tree_has_values_and_a_trace_is_plotted(tab, rig):
    expect(row(tab, "App.Data.Output")).to_contain_text("3 V")
    expect(row(tab, "App.Data.Odd")).to_contain_text(MARKUP)
    wait_until(lambda: tab.read("app.directory.sources[0]?.state") == "connected")
    expect(tab.page.locator("body")).not_to_contain_text("TraceTime")
    rig.gain.value = 3.0
    press(tab.page.locator("#debugger"), "Law")
    expect(row(tab, "App.Law.Out.Output")).to_contain_text("4.5 V")
    tab.field("Find a signal").fill("narrow")
    expect(tab.page.locator(".debug-signal")).to_have_count(1)
    tab.field("Trace 1 cycle in").fill("0")
    press(row(tab, "App.Narrow.Level"), "Trace")
    expect(tab.page.locator("#field-note")).to_contain_text("Trace 1 cycle in: must be a whole number from 1")
    tab.field("Trace 1 cycle in").fill("5")
    press(row(tab, "App.Narrow.Level"), "Trace")
    expect(row(tab, "App.Narrow.Level").get_by_role("button", name="1/5")).to_have_attribute(
        "aria-pressed", "true"
    )
    expect(tab.page.locator("#panes")).to_contain_text("App.Narrow.Level")
    expect(tab.page.locator("#signals .signal", has_text="App.Narrow.Level").locator(".value")).to_have_text(
        "2"
    )
    press(row(tab, "App.Narrow.Level"), "1/5")
    wait_until(lambda: rig.raw_once("STATUS")["Traces"] == [])
    expect(tab.page.locator("#panes")).not_to_contain_text("App.Narrow.Level")

    # The layout is now the user's own, so the page adds nothing to it by itself.
    tab.field("Find a signal").fill("")
    panes = "app.layout.panes.map(({ plots }) => plots.map(({ key }) => key))"
    wanted = []
    for name, keys in (("Output", ["Output"]), ("Vector", ["Vector[0]", "Vector[1]", "Vector[2]"])):
        press(row(tab, f"App.Data.{name}"), "Trace")
        wanted.append([f"rig:App.Data.{key}" for key in keys])
        wait_until(lambda: tab.read(panes) == wanted)

    # Each has a pane of its own, however many there are, unless it has the unit of another.
    for name in ("Counter", "Input", "Gain", "Big", "Volts"):
        if name == "Volts":
            rig.service.signal("App.Data.Volts", unit="V")
        press(row(tab, f"App.Data.{name}"), "Trace")
        key = f"rig:App.Data.{name}"
        wanted = [[*wanted[0], key], *wanted[1:]] if name == "Volts" else [*wanted, [key]]
        wait_until(lambda: sorted(filter(None, tab.read(panes))) == sorted(wanted))  # noqa: B023


def test_a_tablet_gives_the_room_to_the_tree_and_the_panes(plant_hub, rig, open_tab):
    tab = open_tab(plant_hub[0], viewport={"width": 1024, "height": 768}, has_touch=True, is_mobile=True)
    expect(tab.page.locator("#signals")).to_be_visible()
    tab.button("Debugger").tap()
    expect(tab.page.locator("#signals")).to_be_hidden()
    expect(row(tab, "App.Data.Output")).to_be_in_viewport(ratio=1)
    expect(tab.page.get_by_role("log")).to_be_hidden()
    tab.button("Log").tap()
    expect(tab.page.get_by_role("log")).to_be_visible()


def test_a_force_takes_the_token_and_a_confirmation_and_every_page_shows_it(tab, rig, plant_hub, open_tab):
    watcher = open_tab(plant_hub[0], **RELAYED)
    press(row(tab, "App.Data.Gain"), "Force")
    tab.field("Debugger's token").fill("wrong")
    press(tab.dialog, "Unlock")
    expect(tab.dialog).to_contain_text("not the debugger's token")
    enter_token(tab, plant_hub[0])
    tab.field("Value (float64)").fill("7")
    press(tab.dialog, "Cancel")
    press(row(tab, "App.Data.Gain"), "Force")
    tab.field("Value (float64)").fill("1e999")
    press(tab.dialog, "Force")
    expect(tab.dialog).to_contain_text("out of range")
    assert rig.raw_once("STATUS")["Forces"] == []
    tab.field("Value (float64)").fill("4")
    press(tab.dialog, "Force")
    wait_until(lambda: rig.plant_input == 6.0)

    expect(row(tab, "App.Data.Gain")).to_have_class(re.compile("forced"))
    tab.reload()
    for each in (tab, watcher):
        expect(each.banner("debug-forced-rig")).to_contain_text("FORCED on rig: App.Data.Gain = 4")
        expect(each.page).to_have_title(re.compile("^FORCED"))
        expect(each.page.locator("body")).to_have_attribute("data-plant", "forced")
    expect(tab.button("Lock")).to_be_visible()
    tab.button("Release…").click()
    press(tab.dialog, "Release")
    wait_until(lambda: rig.plant_input == 3.0)
    expect(watcher.banner("debug-forced-rig")).to_be_hidden()
    expect(watcher.page).not_to_have_title(re.compile("FORCED"))


def test_break_step_resume_and_a_closed_page_frees_the_loop(tab, rig, plant_hub):
    panel, banner = tab.page.locator("#debugger"), tab.banner("debug-paused-rig")
    press(row(tab, "App.Data.Gain"), "Break")
    enter_token(tab, plant_hub[0])
    tab.field("Value (float64)").fill("5")
    tab.button("Set breakpoint").click()
    expect(tab.banner("debug-armed-rig")).to_contain_text("will pause when App.Data.Gain > 5")
    rig.gain.value = 6.0
    expect(banner).to_contain_text("at break App.Data.Gain > 5")
    cycle = rig.cycles
    expect(tab.page).to_have_title(re.compile("^PAUSED"))
    tab.field("Cycles to step").fill("0")
    press(panel, "Step")
    expect(tab.page.locator("#field-note")).to_contain_text("Cycles to step: must be a whole number from 1")
    tab.field("Cycles to step").fill("10")
    press(panel, "Step")
    press(tab.dialog, "Step")
    expect(banner).to_contain_text(f"after cycle {cycle + 10}")
    press(panel, "Step")
    expect(row(tab, "App.Data.Counter")).to_contain_text(str(cycle + 20))
    assert rig.cycles == cycle + 20
    press(panel, "Clear")
    press(banner, "Resume")
    expect(tab.page.locator("[data-banner^=debug]")).to_have_count(0)

    press(panel, "Pause loop…")
    rig.run_on()
    press(tab.dialog, "Pause")
    expect(banner).to_be_visible()
    tab.page.close()
    rig.run_on()


def test_breakpoints_that_end_with_a_connection_are_named_and_can_be_set_again(tab, rig, plant_hub):
    armed, ended = tab.banner("debug-armed-rig"), tab.banner("debug-ended-rig")
    tab.tolerate(OUTAGE)
    press(row(tab, "App.Data.Gain"), "Break")
    enter_token(tab, plant_hub[0])
    tab.field("Value (float64)").fill("5.0")
    tab.button("Set breakpoint").click()
    for interrupt in (lambda: plant_hub[0].kill("gateway"), tab.reload):
        expect(armed).to_contain_text("App.Data.Gain > 5")
        expect(ended).to_be_hidden()
        interrupt()
        expect(ended).to_contain_text("breakpoints on rig are gone: App.Data.Gain > 5.0")
        expect(tab.button("Lock")).to_be_visible()
        expect(armed).to_be_hidden()
        assert rig.raw_once("STATUS")["Breakpoints"] == []
        press(ended, "Set again…")
        press(tab.dialog, "Set again")
    press(tab.page.locator("#debugger"), "Clear")
    expect(tab.page.locator("[data-banner^=debug]")).to_have_count(0)


def test_a_pause_outlasts_a_tabs_timers_but_not_its_network(tab, rig, plant_hub, open_tab):
    hub = plant_hub[0]
    token = Path(hub.state().settings.debug_token_file).read_text()

    def holders():
        return rig.raw_once("STATUS")["Holders"]

    def hold(page, button, confirmation):
        press(page.page.locator("#debugger"), button)
        page.field("Debugger's token").fill(token)
        press(page.dialog, "Unlock")
        before = holders()
        press(page.dialog, confirmation)
        wait_until(lambda: holders() != before)

    # A hidden tab's timers may wait a minute, but Playwright's tabs are never hidden.
    tab.page.clock.install()
    tab.reload()
    hold(tab, "Pause loop…", "Pause")
    tab.page.clock.pause_at(tab.page.evaluate("Date.now()") / 1000 + 5)
    staying = holders()
    with Proxy(hub.port) as proxy:
        far = open_tab(proxy)
        far.tolerate(OUTAGE)
        far.button("Debugger").click()
        hold(far, "Step", "Step")
        expect(far.banner("debug-paused-rig")).to_be_visible()
        with proxy.stalled():
            expect(far.banner("debug-paused-rig")).to_contain_text("when last seen")
            assert far.read("app.connection.isOpen")  # So it did not wait for the connection to fail.
            wait_until(lambda: len(holders()) < 2)
        assert holders() == staying
        expect(far.banner("debug-ended-rig")).to_contain_text("pause of rig has ended")
        far.page.close()


def test_the_log_has_filters_and_a_force_stays_in_view_when_the_service_goes(tab, rig, caplog):
    caplog.set_level(logging.DEBUG, "plant")
    logger, lines = logging.getLogger("plant"), tab.page.locator(".debug-lines > :visible", has_text="plant:")
    logger.debug("valve %s", MARKUP)
    logger.warning("valve is slow")
    logger.error("pump has failed")
    expect(lines).to_contain_text([MARKUP, "valve is slow", "FatalError plant: pump has failed"])
    tab.field("Least log level").select_option("Warning")
    expect(lines).to_have_count(2)
    tab.field("Find in the log").fill("VALVE")
    expect(lines).to_contain_text(["valve is slow"])
    expect(lines).to_have_count(1)

    for number in range(40):
        logger.warning("valve %d", number)
    expect(lines.last).to_contain_text("valve 39")
    rig.debugger().force("Gain", 4)
    expect(tab.banner("debug-forced-rig")).to_be_visible()
    expect(lines.last).to_be_in_viewport()  # Though the banner has made the list shorter.
    rig.service.close()
    expect(tab.banner("debug-forced-rig")).to_contain_text("out of reach")
    expect(tab.button("Pause loop…")).to_be_disabled()
    rig.service.start()
    expect(tab.banner("debug-forced-rig")).to_be_hidden()
    expect(row(tab, "App.Data.Output")).to_contain_text("3 V")
