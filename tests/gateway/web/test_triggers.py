"""The trigger bar, shots, recordings and downloads."""

import csv
import struct

import numpy as np
import pytest
from playwright.sync_api import expect

import pipeline
from tests.client.producer import burst
from tests.gateway.web.browser import OUTAGE
from tests.gateway.web.conftest import RELAYED
from tests.gateway.web.plots import drag, drawn, layout, picture, playing, point, settled
from tests.support.counter import CountingProducer
from tests.support.waiting import wait_until

MS = 10**6


@pytest.fixture
def key(join, request):
    """Of a running triangle between -1 and 1, at 10 Hz and 10 kS/s."""
    label = request.node.name[-24:]
    wave = (np.abs(np.arange(1000) - 500) / 250 - 1).reshape(10, 100)
    with playing(join(burst("float64", 100, 1e4), label, period_ns=10 * MS), lambda k: {"v": wave[k % 10]}):
        yield f"{label}:v"


def badge(tab):
    return tab.field("Trigger state")


def captured(tab):
    tab.wait("app.navigation.capture !== null")
    return settled(tab)


def test_a_level_in_calibrated_units_fires_where_the_calibrated_trace_rises(
    shared_hub, client, key, open_tab
):
    tab = open_tab(shared_hub, layout=layout([key]))
    tab.signal(key).click(button="right")
    tab.choose("Calibration…")
    tab.field("Scale").fill("-2")
    tab.field("Offset").fill("1")
    tab.enter("Unit", "A")
    expect(tab.page.locator(".pane .chip")).to_have_text("vA")
    tab.field("Signal").select_option(key)
    tab.field("Edge").select_option("rising")
    tab.field("Mode").select_option("single")
    for field, text in {"Level": "0,5", "Hyst.": "100 mA", "Window": "100 ms", "Pre": "50"}.items():
        tab.enter(field, text)
    tab.button("Arm").click()
    shown = captured(tab)
    settings = client.trigger().status().settings
    assert (settings.edge, settings.threshold, settings.hysteresis) == ("falling", 0.25, 0.05)
    expect(tab.field("Level")).to_have_value("500 mA")
    expect(badge(tab)).to_have_text("TRIGGERED")
    middle = shown.pixels.shape[1] // 2
    before, after = (np.flatnonzero(shown.mask()[:, middle + side]).mean() for side in (-20, 20))
    assert before > after
    assert abs((before + after) / 2 - shown.row_at(0.5)) <= 1.5
    tab.button("Measure").click()
    tab.wait_for_measurements("v", {"Min": "-1 A", "Max": "3 A"})
    assert float(tab.measurements()["v"]["RMS"].removesuffix(" A")) == pytest.approx(
        (7 / 3) ** 0.5, abs=0.002
    )

    raw = client.trigger().last([key])[key]
    for item, values in [("Download CSV", raw.values), ("Download CSV, calibrated", 1 - 2 * raw.values)]:
        rows = list(csv.DictReader(tab.download(item).read_text().splitlines()))
        assert [float(row["value"]) for row in rows] == values.tolist()
        assert [int(row["wallclock_s"].replace(".", "")) for row in rows] == raw.time_ns.tolist()
        assert float(rows[0]["time_s"]) == pytest.approx(-0.05, abs=1e-4)


def test_the_level_is_dragged_and_a_capture_fills_and_sweeps_in(shared_hub, client, key, open_tab):
    client.trigger().set(key, threshold=2, window_s=2, pre_percent=10, mode="single")
    tab = open_tab(shared_hub, layout=layout([{"key": key, "scale": "divisions", "perDivision": 1}]))
    expect(badge(tab)).to_have_text("IDLE")
    tab.enter("Window", "soon")
    expect(tab.field("Window")).to_have_attribute("aria-invalid", "true")
    expect(tab.page.locator("#field-note")).to_contain_text('Window: "soon" is not a time')
    tab.enter("Window", "10 min")
    tab.button("Arm").click()
    expect(badge(tab)).to_contain_text("%")
    tab.enter("Window", "2")
    expect(badge(tab)).to_have_text("ARMED")
    tab.read("""(window.sweep = new Set()) && app.onDraw(() => {
      const [{ points }] = grid.views[0].scene.bands[0].axes[0].traces;
      const isSweeping = app.navigation.shared.timeline.capture && !app.navigation.capture;
      if (isSweeping && points.xPx.length) sweep.add(points.xPx.at(-1) / app.feed.widthPx);
    })""")
    drag(tab, point(tab, 0.5, 2 / 8), point(tab, 0.5, 3.5 / 8))
    shown = captured(tab)
    assert client.trigger().status().settings.threshold == pytest.approx(0.5, abs=0.03)
    assert (shown.stop_ns - shown.start_ns, shown.scales) == (2000 * MS, [[-4, 4]])
    assert abs(shown.ticks["0.0 s"] - shown.pixels.shape[1] / 10) <= 1
    reached = tab.read("[...sweep]")
    assert (len(reached) > 1, reached == sorted(reached), reached[0] < 0.9) == (True, True, True)


def test_a_colleagues_capture_takes_over_no_page_that_did_not_ask(shared_hub, client, key, open_tab):
    tab = open_tab(shared_hub, layout=layout([key]), **RELAYED)
    drawn(tab)
    for name in ("Arm", "Force", "Record…", "Keep all"):
        expect(tab.button(name)).to_be_disabled()
    expect(tab.field("Level")).to_be_disabled()
    capture = client.trigger().set(key, window_s=0.05, mode="single").arm().wait(20)
    expect(badge(tab)).to_have_text("TRIGGERED")
    expect(tab.field("Window")).to_have_value("50 ms")
    shown = picture(tab)
    assert (shown.stop_ns - shown.start_ns, tab.mode.inner_text()) == (10_000 * MS, "LIVE")
    tab.button("Captures").click()
    assert captured(tab).start_ns == capture.time_ns - 10 * MS
    tab.button("Live").click()
    expect(tab.mode).to_have_text("LIVE")


def test_shots_are_kept_labelled_overlaid_and_deleted(shared_hub, client, key, open_tab):
    client.trigger().set(key, threshold=5, window_s=0.05, mode="single")
    tab = open_tab(shared_hub, layout=layout([key]))
    drawn(tab)
    tab.button("Shots").click()
    tab.button("Force").click()
    tab.button("Keep").click()
    (shot,) = wait_until(client.shots().list)
    tab.pick(f"Menu of shot {shot.name}", "Label…")
    tab.enter("Label", "<u>good</u>")
    tab.field(f"Overlay {shot.name}").check()
    expect(tab.page.locator("#overlay-bar .name")).to_have_text(f"{shot.name} · <u>good</u>")
    tab.button("Measure").click()
    both = wait_until(
        lambda: len(found := tab.measurements()) == 2 and "—" not in found["v"]["Mean"] and found
    )
    tab.wait_for_measurements(f"v · {shot.name}", {"Mean": both["v"]["Mean"]})

    tab.reload()
    expect(tab.page.locator("#overlay-bar .name")).to_have_count(1)
    wait_until(lambda: len(tab.measurements()) == 2)
    tab.button("Shots alone").click()
    tab.reload()
    expect(tab.mode).to_have_text("SHOTS")
    assert picture(tab).start_ns == shot.capture.start_ns
    tab.pick("File", "Link to this view…")
    colleague = open_tab(shared_hub, tab.field("Link").input_value().removeprefix(tab.url))
    expect(colleague.mode).to_have_text("SHOTS")
    assert drawn(colleague).start_ns == picture(tab).start_ns
    tab.button("Cancel").click()
    tab.pick(f"Menu of shot {shot.name}", "Delete…")
    tab.button("Delete").click()
    expect(tab.page.locator("#shots")).to_contain_text("No shots yet")
    expect(colleague.mode).to_have_text("LIVE")


def test_a_recording_and_a_picture(shared_hub, client, key, open_tab):
    tab = open_tab(shared_hub, layout=layout([key]))
    drawn(tab)
    tab.button("Record…").click()
    tab.enter("New folder", "../elsewhere")
    expect(tab.dialog.get_by_role("alert")).not_to_be_empty()
    tab.field("Pre-roll").fill("1 s")
    tab.enter("New folder", "from-the-page")
    expect(tab.page.locator("#recording")).to_contain_text("REC")
    tab.button("Stop recording").click()
    expect(tab.page.locator("#recording")).to_be_hidden()
    with pipeline.open(shared_hub.run_dir / "streamhub-data/recordings/from-the-page") as recording:
        assert recording.measure(key).maximum == 1

    png = tab.download("Download PNG").read_bytes()
    width, height = struct.unpack(">II", png[16:24])
    panes = tab.page.locator("#panes").bounding_box()
    assert (png[1:4], width, 0 < height - panes["height"] < 30) == (b"PNG", round(panes["width"]), True)
    greens = """createImageBitmap(new Blob([Uint8Array.from(argument)])).then((image) => {
      const copy = new OffscreenCanvas(image.width, image.height).getContext("2d");
      copy.drawImage(image, 0, 0);
      return new Uint32Array(copy.getImageData(0, 0, image.width, image.height).data.buffer)
        .filter((pixel) => pixel === 0xff00ff00).length;
    })"""
    assert tab.read(greens, list(png)) > panes["height"]


def next_capture(client, key):
    return client.trigger().set(key, window_s=0.05, mode="single").arm().wait(20)


def wait_for_capture(tab, capture):
    tab.wait("String(app.navigation.capture?.trigNs) === argument", str(capture.time_ns))


def test_a_link_shows_its_own_capture_and_figures_after_the_trigger_has_fired_again(
    shared_hub, client, key, open_tab
):
    tab = open_tab(shared_hub, layout=layout([key], cursorsNs=[0, 10 * MS - 1]))
    tab.button("Captures").click()
    wait_for_capture(tab, linked := next_capture(client, key))
    tab.field("Measure between them").check()
    tab.pick("File", "Link to this view…")
    link = tab.field("Link").input_value()
    later = next_capture(client, key)

    colleague = open_tab(shared_hub, link.removeprefix(tab.url))
    expect(badge(colleague)).to_have_text("TRIGGERED")
    assert settled(colleague).start_ns == linked.time_ns - 10 * MS
    colleague.wait_for_measurements("v", {"Samples": "100"})
    colleague.button("Pause").click()
    wait_for_capture(colleague, later)


def test_figures_that_are_slow_to_come_are_never_taken_for_another_view(shared_hub, client, key, open_tab):
    tab = open_tab(shared_hub, layout=layout([key], [key.replace(":v", ":Time")]))
    tab.button("Captures").click()
    wait_for_capture(tab, kept := next_capture(client, key))
    tab.button("Shots").click()
    tab.button("Keep").click()
    (shot,) = wait_until(client.shots().list)
    tab.field(f"Overlay {shot.name}").check()
    expect(tab.page.locator("#overlay-bar")).to_be_visible()
    tab.read("""{ then(done) {
      const ask = app.connection.ask.bind(app.connection);
      window.shotStarts = [];
      window.delay = () => (window.answered = new Promise((resolve) => (window.answer = resolve))) && null;
      app.connection.ask = async (type, fields) => {
        if (type === "analyse" && fields.shot) shotStarts.push(String(fields.startNs));
        if (type === "analyse") await answered;
        return ask(type, fields);
      };
      done(delay());
    } }""")
    tab.button("Measure").click()
    tab.wait("shotStarts.length")
    wait_for_capture(tab, next_capture(client, key))
    tab.read("answer()")
    tab.wait("shotStarts.length > 1")
    assert set(tab.read("shotStarts")) == {str(kept.time_ns - 10 * MS)}

    outdated = tab.page.locator("#measure tr[aria-busy=true]")
    expect(outdated).to_have_count(0)
    tab.read("delay()")
    later_ns = client.extent(key)[1] + 2500 * MS
    wait_until(lambda: client.extent(key)[1] > later_ns)
    wait_for_capture(tab, next_capture(client, key))
    expect(outdated).to_have_count(2)  # The shot's rows are as they were.
    tab.read("answer()")
    expect(outdated).to_have_count(0)
    tab.read("delay()")
    tab.field("Span").select_option(label="10 ms")
    expect(outdated).to_have_count(4)
    tab.read("answer()")
    expect(outdated).to_have_count(0)
    client.shots().delete(shot.name)


def test_keep_refuses_a_capture_from_before_a_restart_whose_number_a_new_one_has(start_hub, open_tab):
    def force(hub):
        with pipeline.connect(hub.run_dir) as client:
            wait_until(lambda: client.signals() and len(client.latest("Count", 1)), 60)
            return client.trigger().set("Count", threshold=-1, window_s=0.01, mode="single").force().wait(30)

    with CountingProducer() as producer:
        hub = start_hub(source := f"--source=counter={producer.addr}")
        old = force(hub)
        tab = open_tab(hub, layout=layout(["counter:Count"]))
        tab.tolerate(OUTAGE)
        tab.button("Captures").click()
        captured(tab)
        tab.button("Pause").click()
        hub.stop()
        hub = start_hub(source, port=hub.port)
        assert force(hub).number == old.number
    tab.wait_for_connection()
    tab.button("Keep").click()
    expect(tab.page.get_by_text("no longer has that capture")).to_be_visible()
    with pipeline.connect(hub.url) as client:
        with pytest.raises(pipeline.PipelineError, match="no longer has that capture"):
            client.shots().keep(capture_number=old.number, capture_time_ns=old.time_ns)
        assert not client.shots().list()
