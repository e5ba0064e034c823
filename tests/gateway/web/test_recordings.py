"""How a recording's end is told, and the list from which one is opened."""

import csv

import numpy as np
from playwright.sync_api import expect

from tests.client.producer import burst, held
from tests.gateway.web.plots import drawn, layout

SHORT = "<b>short of samples, with a name of more than sixty-four characters"


def test_each_end_is_told_and_a_recording_opens_without_its_source(shared_hub, client, join, open_tab):
    producer = join(burst("int32", 100, 1e5), "taped", lost={25})
    producer.play_ramp(10, 100)
    tab = open_tab(shared_hub, layout=layout(["taped:v"]))
    badge, verdict, recorder = (
        tab.page.locator("#recording"),
        tab.page.locator("#recorded"),
        client.recorder(),
    )

    tab.button("Record…").click()
    tab.enter("Duration", "0")
    expect(tab.dialog).to_contain_text("Duration:")
    tab.field("Duration").fill("5m")
    tab.enter("New folder", "whole")
    expect(badge).to_contain_text("REC")
    planned = recorder.status().recording
    assert planned.stop_ns - planned.start_ns == 300 * 10**9
    producer.play_ramp(10, 100)
    held(client, "taped:v", 2000)
    box = tab.button("Stop recording").bounding_box()
    tab.page.mouse.move(box["x"] + box["width"] - 5, box["y"] + 5)
    for count in (1, 2):  # However quickly the hub obeys the first click.
        tab.page.mouse.down(click_count=count)
        tab.page.mouse.up(click_count=count)
        expect(verdict).to_have_text("Recorded whole")
    expect(tab.toasts).to_contain_text("stopped before its 5 min were up. It has every sample that arrived.")
    expect(tab.dialog).to_have_count(0)

    # A colleague stops one that lacks samples, and starts the next before the page can have asked.
    folder = shared_hub.run_dir / "streamhub-data/recordings"
    recorder.start(folder / SHORT, ["taped:v"])
    expect(badge).to_be_visible()
    producer.play_ramp(10, 100)
    held(client, "taped:v", 2900)
    recorder.stop()
    recorder.start(folder / "next")
    banner = tab.banner("recording")
    expect(banner).to_contain_text("Recorded <b>short")
    expect(banner).to_contain_text("taped:v: lacks 100 samples")
    recorder.stop()
    client.remove_source("taped")

    tab.page.locator("#panel-buttons").get_by_text("Shots").click()
    expect(tab.page.locator("#recordings .shot").filter(has_text="<b>short")).to_contain_text("⚠")
    tab.pick(f"Menu of recording {SHORT}", "Open")
    expect(tab.page.locator("#overlay-bar")).to_contain_text("Recording <b>short")
    expect(tab.mode).to_contain_text("RECORDED")
    tab.reload()
    expect(tab.mode).to_contain_text("RECORDED")
    drawn(tab)
    tab.button("Measure").click()
    tab.wait_for_measurements("v", {"Min": "2000", "Max": "2999"})
    with tab.download("Download CSV").open() as file:
        values = [float(row["value"]) for row in csv.DictReader(file) if row["value"]]
    assert np.array_equal(values, [*range(2000, 2500), *range(2600, 3000)])
    tab.button("Live").click()
    expect(tab.page.locator("#overlay-bar")).to_be_hidden()
