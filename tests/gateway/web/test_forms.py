"""What is typed is what is meant, and the trigger on screen is the trigger at the hub."""

import re

import pytest
from playwright.sync_api import expect

from tests.client.producer import burst
from tests.gateway.web.plots import layout, playing
from tests.support.waiting import wait_until


@pytest.fixture
def key(join, client, request):
    label = f"forms-{request.node.name[-18:]}"
    with playing(join(burst("float64", 100, 1e4), label, period_ns=10**7), lambda _: {"v": [0.0] * 100}):
        wait_until(lambda: client.measure(f"{label}:v").count)
        yield f"{label}:v"


def assert_refused(tab, caption, words):
    """In one line, which names the field and stands just under it."""
    alert = tab.page.get_by_role("alert").filter(has_text=re.compile(f"^{re.escape(caption)}: "))
    expect(alert).to_contain_text(words)
    expect(tab.field(caption)).to_have_attribute("aria-invalid", "true")
    field, line = tab.field(caption).bounding_box(), alert.bounding_box()
    assert 0 <= line["y"] - field["y"] - field["height"] < 16
    assert line["x"] - 1 <= field["x"] < line["x"] + line["width"]


def test_settings_are_sent_together_and_arm_arms_only_what_is_on_screen(shared_hub, client, key, open_tab):
    def settings_become(**wanted):
        wait_until(lambda: trigger.status().settings.model_dump(include=set(wanted)) == wanted)

    trigger, tab = client.trigger().set(key, threshold=5), open_tab(shared_hub, layout=layout([key]))
    note = tab.page.locator("#field-note")
    tab.field("Kind").select_option("width")
    expect(tab.field("Longer")).to_have_value("1 ms")
    tab.enter("Shorter", "200 us")
    tab.button("Arm").click()
    assert_refused(tab, "Shorter", "Not armed")
    assert trigger.status().state == "idle"
    tab.button("Stop").click()
    tab.field("Longer").fill("")
    tab.button("Arm").click()
    wait_until(lambda: trigger.status().state == "armed")
    status = trigger.status()
    assert (status.settings.longer_s, status.settings.shorter_s, status.stopped) == (None, 2e-4, False)
    expect(note).to_be_hidden()

    tab.enter("Shorter", "")
    assert_refused(tab, "Longer", "needs a time")
    tab.enter("Longer", "2,5 ms")
    settings_become(longer_s=0.0025, shorter_s=None)

    tab.field("Kind").select_option("window")
    expect(tab.field("Upper")).to_be_visible()
    tab.enter("Level", "10k")
    assert_refused(tab, "Upper", "above its lower one")
    tab.enter("Upper", "20k")
    settings_become(threshold=10_000, upper=20_000)

    tab.field("Window").fill("20m")
    expect(note).to_have_text("= 20 min")
    for caption, text, words in [
        ("Window", "20m", "must be at most 600 s, not 1200 s"),
        ("Pre", "150", "must be at most 100 %"),
        ("Hyst.", "-1", "must be at least 0"),
        ("Level", "1,500", "could mean 1500 or 1.5"),
    ]:
        tab.enter(caption, text)
        assert_refused(tab, caption, words)
        tab.field(caption).press("Escape")
        expect(note).to_be_hidden()
    tab.enter("Window", "2 sec")
    settings_become(window_s=2, pre_percent=20, hysteresis=0, threshold=10_000)


def test_dialogs_show_what_they_understand_and_refuse_beside_the_field(shared_hub, client, key, open_tab):
    tab = open_tab(shared_hub, layout=layout([key]))
    tab.signal(key).click(button="right")
    tab.choose("Calibration…")
    tab.enter("Scale", "2 mT")
    assert_refused(tab, "Scale", "two ways")
    tab.field("Unit").fill("mT")
    expect(tab.dialog).to_contain_text("= 2 mT per raw unit")
    tab.button("Apply").click()
    (calibration,) = wait_until(lambda: [each for each in client.calibrations() if each.unit == "mT"])
    assert calibration.scale == 2
    client.calibrate(calibration.model_copy(update={"scale": 1.0, "unit": ""}))

    tab.button("Record…").click()
    tab.field("Duration").fill("5m")
    expect(tab.dialog).to_contain_text("= 5 min")
    tab.enter("Duration", "0")
    assert_refused(tab, "Duration", "must be more than 0 s")
    tab.button("Cancel").click()

    tab.pick("Sources", "Add…")
    tab.enter("Address", "127.0.0.1:99999")
    assert_refused(tab, "Address", "a port of 1 to 65535")
    tab.field("Address").fill(f"127.0.0.1:{shared_hub.port}")
    tab.enter("Label", key.removesuffix(":v"))
    assert_refused(tab, "Label", "already labelled")
    tab.enter("Label", "x" * 300)
    assert_refused(tab, "Label", "at most 256 characters")
    tab.field("Multicast group").fill("239.0.0.1")
    tab.enter("Data port", "70000")
    assert_refused(tab, "Data port", "from 1 to 65535")


def test_the_chosen_trigger_is_shown_whole_and_left_when_it_is_removed(shared_hub, client, key, open_tab):
    trigger = client.trigger().set(key, threshold=5, window_s=0.01, mode="single")
    tab = open_tab(shared_hub, layout=layout([key]))
    tab.pick("More", "Holdoff and qualifier…")
    tab.field("Fire only while").select_option(key)
    tab.enter("Holdoff", "5m")
    assert_refused(tab, "is above", "needs a level")
    tab.enter("is above", "1k")
    assert_refused(tab, "Holdoff", "at most 60 s")
    tab.enter("Holdoff", "1 sec")
    expect(tab.button("Only while v > 1000")).to_be_visible()
    tab.button("Force").click()
    tab.wait("app.navigation.capture !== null")

    tab.pick("More", "New trigger…")
    tab.enter("Name", "default")
    assert_refused(tab, "Name", "already")
    tab.enter("Name", "hunt")
    expect(tab.field("Chosen trigger")).to_have_value("hunt")
    plain = trigger.status().settings.model_copy(update={"qualifier": None, "holdoff_s": 0.2})
    assert client.trigger("hunt").status().settings == plain
    expect(tab.page.locator("#qualifier")).to_be_hidden()
    expect(tab.mode).to_have_text("LIVE")

    tab.button("Keep all").click()
    wait_until(lambda: client.recorder().status().keeping == ("hunt",))
    client.trigger("hunt").remove()
    expect(tab.toasts).to_contain_text("no longer has the trigger hunt")
    expect(tab.field("Chosen trigger")).to_have_value("default")
    expect(tab.field("Trigger state")).to_have_text("TRIGGERED")
    expect(tab.mode).to_have_text("LIVE")
    wait_until(lambda: client.recorder().status().keeping == ())
