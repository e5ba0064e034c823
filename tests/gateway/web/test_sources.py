"""A first visit, and looking after sources from the page."""

import json

import numpy as np
from playwright.sync_api import expect

import pipeline
from pipeline.client.connect import connect
from pipeline.protocol.settings import Calibration
from tests.client.producer import Producer, burst
from tests.gateway.web.plots import playing
from tests.support.hub import silent_address
from tests.support.waiting import wait_until


def test_a_source_is_added_shown_saved_removed_and_reloaded(start_hub, tmp_path, open_tab):
    saved = tmp_path / "sources.json"
    hub = start_hub(sources_file=str(saved))
    tab = open_tab(hub)
    expect(tab.page.locator("#history-bar")).to_be_hidden()
    tab.button("Add a source…").click()
    tab.enter("Address", "127.0.0.1:99999")
    expect(tab.dialog.get_by_role("alert")).to_contain_text("99999")
    with Producer(burst("int16", 10, 1e3), period_ns=10**7) as producer:
        tab.field("Label").fill("coils")
        tab.enter("Address", dead := silent_address())
        expect(tab.dialog).to_contain_text(f"{dead} does not answer; check that the producer runs")
        tab.enter("Address", f" 127.0.0.1:{producer.port} ")
        with playing(producer, lambda _: {"v": np.full(10, 42)}):
            expect(tab.signal("coils:v")).to_have_text("v42")
            assert tab.legends() == [["v"]], "a first visit shows signals"
            expect(tab.dialog).to_have_count(0)
            tab.pick("Sources", "Add…")
            tab.enter("Address", f"localhost:{producer.port}")
            expect(tab.dialog).to_contain_text("is already a source")
            tab.button("Cancel").click()
            tab.pick("Sources", "Statistics…")
            expect(tab.dialog.locator("tbody")).to_contain_text("coilsconnected")
            expect(tab.dialog.locator(".histogram > div")).to_have_count(20)
            tab.button("Close").click()

            tab.pick("Sources", "Smooth time stamps")
            with pipeline.connect(hub.run_dir) as client:
                wait_until(lambda: client.state.monotonic)
            expect(tab.page.locator("#signals .source")).to_contain_text("coils*")
            tab.button("1 unsaved").click()
            expect(tab.dialog).to_contain_text("Added: coils")
            tab.button("Save").click()
            expect(tab.page.locator("#unsaved")).to_be_hidden()
            expect(tab.toasts).to_contain_text("Saved")
            assert [source["label"] for source in json.loads(saved.read_text())] == ["coils"]
            tab.pick("Menu of coils", "Remove…")
            tab.button("Remove").click()
            expect(tab.page.locator("#signals")).to_contain_text("The hub has no sources")
            with connect(hub.run_dir) as colleague:
                colleague.calibrate(Calibration(source="coils", signal="v", scale=2))
                expect(tab.page.locator("#unsaved")).to_have_text("2 unsaved")
                tab.pick("Sources", "Reload")
                expect(tab.dialog).to_contain_text(
                    "The unsaved calibration of coils:v is lost. It adds coils."
                )
                tab.page.keyboard.press("Enter")
                expect(tab.dialog).to_have_count(0)
                assert (len(hub.state().calibration), hub.state().sources) == (1, ())
            tab.pick("Sources", "Reload")
            tab.button("Reload").click()
            expect(tab.page.locator("#unsaved")).to_be_hidden()
            expect(tab.signal("coils:v")).to_have_text("v42")
            assert tab.legends() == [["v"]]
