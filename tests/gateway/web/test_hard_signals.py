"""Signals that oscilloscopes are known to draw wrongly, judged by the pixels on the canvas."""

import csv

import numpy as np
import pytest
from playwright.sync_api import expect

import pipeline
from pipeline import Signal
from tests.client.producer import Producer, Repeater, burst, held
from tests.gateway.web.browser import OUTAGE
from tests.gateway.web.plots import BLUE, drawn, layout, look_at, picture, playing, point, runs, settled
from tests.support.waiting import wait_until

MS = 10**6


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_invalid_samples_break_the_line_and_are_counted_and_exported(shared_hub, client, join, open_tab):
    join(burst("float32", 5, 5e3), "nan").play([{"v": [1, 2, np.nan, np.inf, 3]}])
    times_ns = held(client, "nan:v", 5).time_ns
    tab = open_tab(shared_hub, layout=layout(["nan:v"]))
    shown = look_at(tab, times_ns[0] - MS // 5, times_ns[-1] + MS // 5)
    x = [shown.column_at(time_ns) for time_ns in times_ns]
    assert np.allclose(runs(shown.columns()), [[x[0], x[1]], [x[4], x[4]]], atol=3.5)
    assert np.allclose(runs(shown.band("invalid")), [[x[2], x[3]]], atol=1)
    tab.button("Measure").click()
    tab.wait_for_measurements("v", {"Min": "1", "Max": "3", "Mean": "2", "Samples": "5", "Invalid": "2"})
    assert [row["value"] for row in rows_of(tab.download("Download CSV"))] == ["1", "2", "NaN", "Inf", "3"]


def test_runs_that_overlap_are_drawn_apart_and_downloaded_whole(start_hub, open_tab):
    hub, earlier, later = start_hub(max_zoom_points=12_000), np.zeros(15_000, int), np.full(5000, 10)
    earlier[2000], later[2500:] = -5, 20
    with pipeline.connect(hub.run_dir) as client, Repeater() as producer:
        producer.join(client, "again")
        producer.run(earlier)
        trigger = client.trigger().set("v", threshold=15, window_s=0.02, mode="single").arm()
        producer.run(later)
        captured, start_ns = trigger.wait(20)["v"], producer.start_ns
    tab = open_tab(hub, layout=layout(["again:v"]))
    tab.wait(f"app.feed.subscriptions.get('shared')?.frame?.stopNs === {start_ns + 49_990_000}n")
    shown = look_at(tab, start_ns - 10 * MS, start_ns + 160 * MS)
    x = {at_ms: shown.column_at(start_ns + at_ms * MS) for at_ms in (0, 20, 25, 50, 150)}
    red, green, _ = shown.pixels.transpose(2, 0, 1)
    ink = green > red + 50  # An earlier run is paler.
    assert np.allclose(runs(shown.columns()), [[x[0], x[50]]], atol=1.5)
    assert np.allclose(runs(ink.any(axis=0)), [[x[0], x[150]]], atol=1.5)
    assert np.allclose(runs(ink[round(shown.row_at(-4))]), [[x[20], x[20]]], atol=2)
    assert not ink[round(shown.row_at(5))].any()
    assert [int(row["value"]) for row in rows_of(tab.download("Download CSV"))] == [*earlier, *later]

    tab.read(
        "app.navigation.showCaptures(), app.navigation.followTrigger(app.triggers.status), app.changed()"
    )
    assert settled(tab).scales[0][0] > 0
    assert [int(row["value"]) for row in rows_of(tab.download("Download CSV"))] == captured.values.tolist()


def test_a_loss_is_marked_at_each_zoom_and_again_from_disk_after_the_hub_restarts(
    start_hub, tmp_path, open_tab
):
    def check_each_zoom():
        for span_ms in (10_000, 100, 20):
            middle_ns = first_ns + 105 * MS
            shown = look_at(tab, middle_ns - span_ms * MS // 2, middle_ns + span_ms * MS // 2)
            gap = [shown.column_at(first_ns + at_ms * MS) for at_ms in (100, 110)]
            ((left, right),) = runs(shown.band("lost"))
            assert right - left >= 3
            assert np.allclose([left, right], gap, atol=2)
            assert np.ptp(np.flatnonzero(shown.mask().any(axis=1))) < 3
            if span_ms <= 100:
                assert np.allclose(runs(~shown.columns()), [gap], atol=1.5)
            tab.wait_for_measurements("v", {"Min": "5", "Max": "5"})

    def start(*arguments, **options):
        return start_hub(f"--data-dir={tmp_path}", *arguments, history_bytes=2**28, **options)

    hub = start()
    with pipeline.connect(hub.run_dir) as client, Producer(burst("float32"), lost=range(100, 110)) as lossy:
        lossy.join(client, "lossy")
        lossy.play({"v": np.full(1000, 5)} for _ in range(200))
        first_ns = int(held(client, "v", 190_000).time_ns[0])
    tab = open_tab(hub, layout=layout(["lossy:v"]))
    tab.tolerate(OUTAGE)
    expect(tab.page.locator("#loss")).to_have_text("10 updates lost")
    tab.button("Measure").click()
    check_each_zoom()

    hub.stop()
    expect(tab.banner("connection")).to_contain_text("Reconnecting")
    expect(tab.button("Arm")).to_be_disabled()
    start(f"--source=lossy=127.0.0.1:{lossy.port}", port=hub.port)
    tab.wait_for_connection()
    expect(tab.banner("connection")).to_be_hidden()
    check_each_zoom()


def test_every_pulse_of_a_slow_trace_reaches_its_top_in_every_frame(shared_hub, join, open_tab):
    timing = {"time_mode": "first", "time_signal": "Time"}
    signals = [*burst("float32", 10_000), Signal("pulse", "float32", 1000, rate_hz=1e5, **timing)]
    producer = join(signals, "pulses", period_ns=10 * MS)
    noise, pulse = np.random.default_rng(4).normal(2, 0.3, 10_000), 10.0 * (np.arange(1000) == 617)
    plots = [
        {"key": f"pulses:{name}", "scale": "divisions", "perDivision": 2, "offset": 5}
        for name in ("v", "pulse")
    ]
    # In the page itself, so that no frame goes unseen.
    watch = """new Promise((resolve) => {
      const frames = new Map();
      const copy = new OffscreenCanvas(4000, 1).getContext("2d", { willReadFrequently: true });
      app.onDraw(() => {
        const { canvas, scene: { plot } } = grid.views[0];
        if (frames.size >= 100) return resolve([...frames.values()]);
        const { startNs, stopNs } = app.navigation.shared.range;
        copy.drawImage(canvas, -plot.left, -plot.top - Math.floor(plot.height * 3 / 16));
        const { data } = copy.getImageData(0, 0, plot.width, 1);
        const peaks = Array.from({ length: plot.width }, (_, x) => x).filter((x) => data[4 * x + 2] > 128);
        frames.set(stopNs, { startNs: String(startNs), width: plot.width, peaks });
      });
    })"""
    with playing(producer, lambda k: {"v": noise, "pulse": pulse * (k % 100 == 0)}):
        tab = open_tab(shared_hub, layout=layout(plots, spanNs=3e9), viewport={"width": 700, "height": 500})
        drawn(tab, colour=BLUE)
        frames = tab.read(watch)
    with pipeline.connect(shared_hub.run_dir) as client:
        outline = client.envelope("pulses:pulse", points=100_000)
    pulses_ns = outline.time_ns[outline.values == 10]
    for frame in frames:
        expected = (pulses_ns - int(frame["startNs"])) * frame["width"] / 3e9
        expected = expected[(expected > 1) & (expected < frame["width"] - 1)]
        assert len(expected)
        assert all(np.abs(np.array(frame["peaks"]) - x).min() <= 1.5 for x in expected), frame


def test_a_huge_constant_a_single_sample_and_endless_zoom(shared_hub, client, join, open_tab):
    join(burst("float64"), "huge").play([{"v": np.full(1000, 1e20)}] * 3)
    join(burst("float64", 1, 1e3), "single").play([{"v": [7]}])
    held(client, "huge:v", 3000)
    held(client, "single:v", 1)
    tab = open_tab(shared_hub, layout=layout(["huge:v"], ["single:v"]))
    for pane, value in enumerate([1e20, 7]):
        shown = drawn(tab, pane)
        ((low, high),) = shown.scales
        assert value * 0.5 < low < value * 0.99 < value * 1.01 < high < value * 1.5
        assert abs(np.flatnonzero(shown.mask().any(axis=1)).mean() - shown.row_at(value)) <= 1
    look_at(tab, *client.extent("huge:v"))
    x, y = point(tab, 0.5)
    wheel = "new WheelEvent('wheel', { deltaY: -100, clientX: argument[0], clientY: argument[1] })"
    turn = f"Array.from({{ length: 200 }}, () => grid.views[0].canvas.dispatchEvent({wheel})).length"
    tab.read(turn, [x, y])
    shown = settled(tab)
    assert (shown.stop_ns - shown.start_ns, shown.columns().all()) == (100, True)
    assert 2 <= len(shown.ticks) <= 30
    tab.read(turn, point(tab, -0.02))  # On the axis.
    ((low, high),) = picture(tab).scales
    assert low < 1e20 < high
    tab.button("Live").click()
    expect(tab.mode).to_have_text("LIVE")


@pytest.mark.parametrize("scale", [1, 1.5, 2])
def test_a_step_its_tick_and_a_cursor_agree_at_any_display_scale(shared_hub, client, join, open_tab, scale):
    key = f"step{scale}:v"
    join(burst("float32", 1000, 1e4), f"step{scale}", period_ns=100 * MS).play(
        {"v": np.full(1000, k >= 5)} for k in range(10)
    )
    step_ns = int(held(client, key, 10_000).time_ns[5000])
    options = {"device_scale_factor": scale, "viewport": {"width": 801, "height": 600}}
    tab = open_tab(shared_hub, layout=layout([key]), **options)
    drawn(tab)
    # With the first sample at 0.
    first = (
        "{ isLive: false, originNs: BigInt(argument), stopNs: BigInt(argument) + 730000000n, spanNs: 5e8 }"
    )
    tab.read(f"app.navigation.shared.jump({first}), app.changed()", str(step_ns - 500 * MS))
    shown = settled(tab)
    step = np.flatnonzero(shown.mask()[round(shown.row_at(0.5))]).mean()
    assert abs(step - shown.column_at(step_ns)) <= 1
    assert abs(step - shown.ticks["500 ms"]) <= 1
    tab.button("Cursors").click()
    tab.enter("Cursor A", "0.5")
    wait_until(lambda: abs(picture(tab).cursors[0] - step) <= 1)
    assert (picture(tab).pixels[1, round(step) - 1 : round(step) + 2] > 200).all(axis=1).any()
    assert (
        tab.read("Math.abs(grid.views[0].canvas.width - grid.views[0].canvas.clientWidth * argument)", scale)
        <= 1
    )


@pytest.mark.parametrize("into_run_s", [0, 86_400])
def test_samples_100_ns_apart_are_evenly_spaced(shared_hub, client, join, open_tab, into_run_s):
    producer = join(burst("int16", 20, 1e7), f"fine{into_run_s}")
    producer.updates = into_run_s * 1000
    producer.play([{"v": np.arange(20) % 2}])
    times_ns = held(client, f"fine{into_run_s}:v", 20).time_ns
    tab = open_tab(shared_hub, layout=layout([f"fine{into_run_s}:v"]))
    shown = look_at(tab, times_ns[0] - 100, times_ns[-1] + 100)
    dots = sorted(np.mean(run) for value in (0, 1) for run in runs(shown.mask()[int(shown.row_at(value))]))
    assert np.allclose(dots, np.arange(1, 21) * shown.pixels.shape[1] / 21, atol=1.01)


def test_names_and_units_stay_text_on_the_page_and_in_a_spreadsheet(shared_hub, client, join, open_tab):
    names = ["<img src=x>", "=1+1", 'a,"b"']
    producer = join([Signal(name, "uint64", unit="<b>V</b>") for name in names], "<i>odd")
    producer.play([dict.fromkeys(names, 2**53 + 1)] * 2)
    held(client, "<i>odd:=1+1", 2)
    tab = open_tab(shared_hub, layout=layout([f"<i>odd:{name}" for name in names], cursorsNs=[-1e9, 0]))
    wait_until(lambda: tab.legends() == [names])
    expect(tab.signal("<i>odd:<img src=x>")).to_have_text("<img src=x>9007199254740993 <b>V</b>")
    tab.wait_for_measurements("<img src=x> (<b>V</b>)", {"Max": "9007199254740993"})
    tab.field("Signal").select_option(label="<img src=x>")
    tab.pick("Sources", "Statistics…")
    expect(tab.dialog).to_contain_text("<i>odd")
    expect(tab.page.locator("img, i, b:not(.name)")).to_have_count(0)
    tab.button("Close").click()
    cells = {(row["signal"], row["value"]) for row in rows_of(tab.download("Download CSV"))}
    assert cells == {(name, "9007199254740993") for name in ["<img src=x>", "'=1+1", 'a,"b"']}


def test_a_view_inside_one_summary_says_that_its_samples_have_expired(start_hub, open_tab):
    hub = start_hub(history_bytes=0, window_s=0.1, ring_temporal_samples=1000, ring_max_bytes=2**20)
    with pipeline.connect(hub.run_dir) as client, Producer(burst("float64")) as producer:
        producer.join(client, "old")
        producer.play_ramp(600)
        wait_until(lambda: client.measure("v").maximum == 599_999)
        first_ns = client.extent("v")[0]
        extremes_ns = client.envelope("v", first_ns, first_ns + 10 * MS, 10_000).time_ns
        before = np.diff(extremes_ns).argmax()
        tab = open_tab(hub, layout=layout(["old:v"]))
        tab.page.evaluate("""() => {
          const { prototype } = CanvasRenderingContext2D, { fillText } = prototype;
          window.texts = new Set();
          prototype.fillText = function (...given) { texts.add(given[0]); fillText.apply(this, given); };
        }""")
        look_at(tab, extremes_ns[before] + 10_000, extremes_ns[before] + 30_000)
        tab.read("texts.clear()")
        picture(tab)
        notes = {text for text in tab.read("[...texts]") if "samples" in text}
        assert notes == {"raw samples have expired"}


def test_a_stopped_views_timing_is_of_all_its_samples(shared_hub, client, join, open_tab):
    """The newest million are flat, so only the samples before them have a frequency."""
    square, flat = np.arange(10_000) % 1000 < 250, np.zeros(10_000, bool)
    producer = join(burst("uint8", 10_000, 2e6), "long", period_ns=5 * MS)
    producer.play({"v": (square if number < 120 else flat).astype(np.uint8)} for number in range(230))
    wait_until(lambda: client.measure("long:v").count == 2_300_000)
    tab = open_tab(shared_hub, layout=layout(["long:v"]))
    tab.button("Measure").click()
    tab.wait_for_measurements("v", {"Signal": "v *", "Samples": "2,300,000", "Frequency": "—"})
    tab.page.locator("#measure td").first.click()
    expect(tab.toasts).to_contain_text("are from the newest")
    tab.button("Pause").click()
    tab.wait_for_measurements("v", {"Signal": "v", "Frequency": "2 kHz", "Duty": "25 %"})
    tab.read("void (window.first = app.connection.ask.bind(app.connection), window.asked = [])")
    tab.read(
        "void (app.connection.ask = (type, fields) => (asked.push(fields?.figures), first(type, fields)))"
    )
    tab.button("Cursors").click()
    tab.enter("Cursor A", "-100 ms")
    tab.wait_for_measurements("v", {"A": "0", "Frequency": "2 kHz"})
    assert True not in tab.read("asked"), "a cursor's move does not measure the view again"
