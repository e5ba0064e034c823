"""Arranging panes, and moving about in time, by mouse, keyboard and finger."""

import numpy as np
import pytest
from playwright.sync_api import expect

import pipeline
from pipeline import Signal
from tests.client.producer import Producer, burst, held
from tests.gateway.web.plots import BLUE, drag, drawn, layout, look_at, picture, playing, point, runs, settled
from tests.support.waiting import wait_until

MS = 10**6
SAMPLES = 200_000
GLITCH = 123_456
TABLET = {"viewport": {"width": 820, "height": 1180}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def times_ns(shared_hub):
    """Of 0.2 s of a source that has stopped: a 1 kHz sine with one glitch, a 50 Hz square, and a vector."""
    timing = {"time_mode": "first", "rate_hz": 1e6, "time_signal": "Time"}
    signals = [
        Signal("Time", "uint64", unit="ns"),
        Signal("sine", "float32", 1000, unit="V", **timing),
        Signal("gate", "uint8", 1000, **timing),
        Signal("shape", "float32", 8),
    ]
    sine = np.sin(2 * np.pi * np.arange(SAMPLES) / 1000)
    sine[GLITCH] = 3
    with pipeline.connect(shared_hub.run_dir) as client:
        with Producer(signals) as producer:
            producer.join(client, "bench")
            producer.play(
                {"sine": row, "gate": np.full(1000, k // 10 % 2), "shape": k + np.arange(8) ** 2}
                for k, row in enumerate(sine.reshape(-1, 1000))
            )
            found = held(client, "bench:sine", SAMPLES).time_ns
        yield found.tolist()
    shared_hub.remove_sources()


def span_ns(tab):
    return tab.read("app.navigation.shared.timeline.spanNs")


def test_signals_are_filtered_dropped_moved_and_styled(shared_hub, times_ns, open_tab):
    tab = open_tab(shared_hub, layout=layout([]))
    tab.field("Filter signals").fill("bench SIN")
    expect(tab.page.locator(".signal .name")).to_have_text(["sine"])
    tab.signal("bench:sine").dblclick()
    tab.field("Filter signals").fill("")
    tab.pick("Layout", "2 \N{MULTIPLICATION SIGN} 2")
    panes = tab.page.locator(".pane")
    tab.signal("bench:gate").drag_to(panes.nth(3))
    assert tab.legends() == [["sine"], [], [], ["gate"]]
    tab.button("gate").last.drag_to(panes.nth(1))
    panes.nth(0).locator(".heading").drag_to(panes.nth(2))
    assert tab.legends() == [[], ["gate"], ["sine"], []]
    tab.pick("Layout", "1 \N{MULTIPLICATION SIGN} 1")
    assert tab.legends() == [["gate", "sine"]]
    panes.get_by_role("button", name="gate").click()
    tab.choose("Remove")

    panes.get_by_role("button", name="sine").click()
    tab.choose("Style and scale…")
    tab.field("Alias").fill("Probe")
    tab.field("Colour").fill(BLUE)
    tab.dialog.get_by_label("Width").select_option("4")
    tab.field("Offset").fill("1")
    tab.enter("Per division", "wide")
    expect(tab.dialog).to_contain_text('"wide" is not a number')
    tab.enter("Per division", "500 mV")
    expect(panes.locator(".chip")).to_have_text("Probe500 mV/div")
    shown = look_at(tab, times_ns[0], times_ns[500])
    assert shown.scales == [[-1, 3]]
    crest = np.flatnonzero(shown.mask(BLUE)[:, shown.pixels.shape[1] // 2])
    assert (len(crest) in (3, 4, 5), abs(crest.mean() - shown.row_at(1)) <= 1) == (True, True)
    tab.page.mouse.move(*point(tab, -0.02))
    tab.page.mouse.wheel(0, 100)
    expect(panes.locator(".chip")).to_have_text("Probe1 V/div")
    tab.page.mouse.dblclick(*point(tab, -0.02))
    expect(panes.locator(".chip")).to_have_text("ProbeV")


def test_a_glitch_is_followed_down_to_its_sample_and_back(shared_hub, times_ns, open_tab):
    tab = open_tab(shared_hub, layout=layout(["bench:sine"]))
    assert 0 <= drawn(tab).stop_ns - times_ns[-1] < 20 * MS, "a live view stays on the newest samples"
    tab.button("Fit").click()
    shown = whole = settled(tab)
    assert (whole.start_ns, whole.stop_ns) == (times_ns[0], times_ns[-1])
    for _ in range(3):
        (x,) = np.flatnonzero(shown.mask()[round(shown.row_at(3)) + 1])[:1] / shown.pixels.shape[1]
        before = shown
        tab.page.keyboard.down("Shift")
        drag(tab, point(tab, x - 0.025), point(tab, x + 0.025))
        tab.page.keyboard.up("Shift")
        shown = settled(tab)
    assert 20_000 < shown.stop_ns - shown.start_ns < 30_000
    tab.page.mouse.move(*point(tab, shown.column_at(times_ns[GLITCH]) / shown.pixels.shape[1]))
    expect(tab.page.locator("#pointer")).to_contain_text("sine = 3 V")
    tab.button("Back").click()
    assert settled(tab).start_ns == before.start_ns
    drag(tab, point(tab, 0.5), point(tab, 0.25))
    assert before.column_at(settled(tab).start_ns) == pytest.approx(before.pixels.shape[1] / 4, abs=1.5)
    tab.page.mouse.wheel(0, 100)
    wait_until(lambda: span_ns(tab) == pytest.approx(1.4 * (before.stop_ns - before.start_ns), abs=1))
    tab.button("Show all").click()
    assert settled(tab).start_ns == whole.start_ns
    tab.button("Live").click()
    expect(tab.mode).to_have_text("NO DATA")  # Live again, on a source that has stopped.


def test_the_page_asks_for_its_own_width_and_only_for_what_it_shows(shared_hub, times_ns, open_tab):
    tab = open_tab(shared_hub, layout=layout(["bench:sine"]))
    tab.button("Signals").click()
    for width, span_ms in [(1400, 200), (1400, 10), (700, 10)]:
        tab.page.set_viewport_size({"width": width, "height": 600})
        tab.wait("Math.abs(app.feed.widthPx - argument + 100) < 20", width)
        look_at(tab, times_ns[0], times_ns[0] + span_ms * MS)
        frame = "app.feed.subscriptions.get('shared').frame"
        tab.wait(f"{frame}.wanted.fields.n < 4.5 * app.feed.widthPx")
        points = tab.read(f"Object.fromEntries([...{frame}.traces].map(([k, t]) => [k, t.values.length]))")
        ((key, count),) = points.items()
        assert (key.endswith(":sine"), 2 < count / tab.read("app.feed.widthPx") < 4.5) == (True, True)
    assert tab.read("app.feed.subscriptions.get('values')") is None


def test_mixed_and_digital_panes(shared_hub, times_ns, open_tab):
    tab = open_tab(shared_hub, layout=layout(["bench:sine", "bench:gate"]))
    look_at(tab, times_ns[9000], times_ns[11_000])
    tab.pick("Pane menu", "Mixed")
    shown = picture(tab)
    sine_rows, gate_rows = (np.flatnonzero(mask.any(axis=1)) for mask in (shown.mask(), shown.mask(BLUE)))
    assert sine_rows.max() < shown.pixels.shape[0] / 2 < gate_rows.min()
    tab.pick("Pane menu", "Digital")
    shares = picture(tab).mask().mean(axis=1)
    assert np.allclose(shares[shares > 0.05], [0.5, 0.5], atol=0.02), "the sine has just two levels"


def test_cursors_and_measurements_come_from_raw_samples(shared_hub, times_ns, open_tab):
    tab = open_tab(shared_hub, layout=layout(["bench:sine"], ["bench:gate"]))
    look_at(tab, times_ns[0], times_ns[-1])
    tab.button("Cursors").click()
    tab.wait_for_measurements("gate", {"Frequency": "50 Hz", "Duty": "50 %", "Samples": "200,000"})
    tab.wait_for_measurements("sine", {"Min": "-1 V", "Max": "3 V"})
    origin_ns = int(tab.read("String(app.navigation.shared.timeline.originNs)"))
    for name, index in (("A", 50_250), ("B", 60_750)):
        tab.enter(f"Cursor {name}", f"{times_ns[index] - origin_ns} ns")
    tab.field("Measure between them").check()
    tab.wait_for_measurements(
        "sine", {"A": "1 V", "B \N{MINUS SIGN} A": "-2 V", "Max": "1 V", "Samples": "10,501"}
    )
    expect(tab.field("Between the cursors")).to_contain_text("Δt 10.5 ms")
    drag(tab, point(tab, 60_750 / SAMPLES), point(tab, 0.9))
    tab.wait_for_measurements("sine", {"Max": "3 V"})


def test_an_array_becomes_a_vector_and_one_element_is_followed(shared_hub, times_ns, open_tab):
    tab = open_tab(shared_hub, layout=layout([]))
    tab.signal("bench:shape").click(button="right")
    tab.choose("A vector")
    expect(tab.signal("bench:shape")).to_contain_text("vector [8]")
    tab.signal("bench:shape").dblclick()
    tab.page.mouse.move(*point(tab, 5 / 7))
    expect(tab.page.locator("#pointer")).to_have_text(f"shape[5] = {199 + 25}")
    tab.signal("bench:shape").click(button="right")
    tab.choose("Follow one element in time…")
    tab.enter("Element, 0 to 7", "3")
    tab.button("Measure").click()
    tab.wait_for_measurements("shape[3]", {"Min": "9", "Max": "208", "Samples": "200"})
    assert tab.legends() == [["shape"], ["shape[3]"]]


def test_a_kind_in_the_table_is_offered_drawn_and_stored_with_its_choices(shared_hub, times_ns, open_tab):
    tab = open_tab(shared_hub, layout=layout(["bench:sine"]))
    tab.read("""import("./panes/kinds.js").then(({ KINDS }) => {
      KINDS.trial = { ...KINDS.time, title: "Trial", choices: { bins: ["few", "many"] } };
    })""")
    tab.pick("Pane menu", "Trial")
    tab.pick("Pane menu", "Many")
    drawn(tab)
    stored = """import("./model/session.js").then(
      ({ parseSession }) => parseSession(localStorage.getItem("streamhub.layout")).panes[0])"""
    pane = tab.read(stored)
    assert (pane["kind"], pane["bins"], len(pane["plots"])) == ("trial", "many", 1)


def test_by_keyboard_alone(shared_hub, times_ns, open_tab):
    tab = open_tab(shared_hub, layout=layout([]))
    keyboard = tab.page.keyboard
    keyboard.press("3")
    keyboard.press("/")
    keyboard.type("bench:gate")
    expect(tab.page.locator(".signal")).to_have_count(1)
    for key in ("ArrowDown", "Enter"):
        keyboard.press(key)
    assert tab.legends() == [["gate"], []]
    for _ in range(6):
        if not tab.read("document.activeElement.matches('.pane canvas')"):
            keyboard.press("Tab")
    tab.wait("app.navigation.shared.hasTime")
    keyboard.press("+")
    assert span_ns(tab) == 5e9
    keyboard.press("Space")
    expect(tab.mode).to_contain_text("PAUSED")
    paused = picture(tab)
    keyboard.press("ArrowLeft")
    assert picture(tab).stop_ns == paused.stop_ns - 500 * MS
    keyboard.press("ArrowUp")
    expect(tab.page.locator(".pane .chip")).to_contain_text("/div")
    keyboard.press("g")
    keyboard.type("1 min\n")
    wait_until(lambda: picture(tab).stop_ns == paused.stop_ns - 60_500 * MS)
    keyboard.press("l")
    expect(tab.mode).to_have_text("NO DATA")  # Live again, on a source that has stopped.
    keyboard.press("F1")
    expect(tab.dialog).to_contain_text("Keys and gestures")
    keyboard.press("Escape")
    expect(tab.dialog).to_have_count(0)


def test_on_a_tablet_in_both_themes(shared_hub, times_ns, open_tab):
    tab = open_tab(shared_hub, layout=layout([]), color_scheme="light", **TABLET)
    tab.signal("bench:sine").tap()
    tab.page.get_by_role("menuitem", name="Show in the selected pane").tap()
    before = look_at(tab, times_ns[0], times_ns[-1])
    touchscreen = tab.page.context.new_cdp_session(tab.page)

    def touch(*stages):
        for kind, shares in zip(("touchStart", "touchMove", "touchEnd"), [*stages, []], strict=True):
            points = [dict(zip("xy", point(tab, share), strict=True)) for share in shares]
            touchscreen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    touch([0.4, 0.6], [0.1, 0.9])
    wait_until(lambda: span_ns(tab) == pytest.approx((before.stop_ns - before.start_ns) / 4, rel=0.02))
    pinched = settled(tab)
    touch([0.7], [0.2])
    wait_until(lambda: picture(tab).start_ns - pinched.start_ns == pytest.approx(span_ns(tab) / 2, rel=0.02))

    boxes = "all => all.filter(each => each.offsetParent).map(each => each.getBoundingClientRect().toJSON())"
    for box in tab.page.locator("button, select, input").evaluate_all(boxes):
        assert (box["height"] >= 32, box["left"] >= 0, box["right"] <= 820) == (True, True, True), box
    assert np.median(picture(tab).pixels) > 240
    tab.pick("View", "Dark")
    tab.pick("View", "Trigger settings")
    tab.reload()
    expect(tab.field("Level")).to_be_hidden()
    assert np.median(picture(tab).pixels) < 30


def test_a_pause_stops_the_page_or_one_pane_and_a_hidden_tab_takes_nothing(shared_hub, times_ns, open_tab):
    def wait_for_scrolling(pane):
        stop_ns = picture(tab, pane).stop_ns
        wait_until(lambda: picture(tab, pane).stop_ns > stop_ns)

    signals = burst("int32", 10, 1e3)
    with pipeline.connect(shared_hub.run_dir) as client, Producer(signals, period_ns=10 * MS) as producer:
        producer.join(client, "rolling")
        with playing(producer, lambda k: {"v": 10 * k + np.arange(10)}):
            tab = open_tab(shared_hub, layout=layout(["rolling:v"], ["rolling:v"], spanNs=2e8))
            assert len(runs(drawn(tab).columns())) == 1
            tab.button("Pause this pane").first.click()
            stopped_ns = picture(tab).stop_ns
            wait_for_scrolling(1)
            assert drawn(tab).stop_ns == stopped_ns
            tab.button("Pause").click()
            paused = settled(tab, 1)
            wait_until(lambda: client.extent("rolling:v")[1] > paused.stop_ns + 300 * MS)
            assert (picture(tab, 1).pixels == paused.pixels).all()
            tab.button("Live").click()
            wait_for_scrolling(0)

            tab.read("Object.defineProperty(document, 'hidden', { value: true }) && app.changed()")
            tab.read("app.connection.command('ping')")
            hidden_ns = picture(tab).stop_ns
            wait_until(lambda: client.extent("rolling:v")[1] > hidden_ns + 500 * MS)
            assert picture(tab).stop_ns == hidden_ns
