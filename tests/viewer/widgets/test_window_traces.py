"""From a Streamer, through a real hub, to the pixels of a real window: the picture tells the truth."""

import csv
import json
import subprocess
import sys

import numpy as np
import pytest

import pipeline
from pipeline.viewer.model.layout import Pane, Plot, grid
from pipeline.viewer.model.state import Session
from pipeline.viewer.model.timeline import MIN_SPAN_NS
from pipeline.viewer.render.theme import DARK
from pipeline.viewer.widgets.menus import TraceDialog
from tests.support.desktop import environment
from tests.support.levels import LEVELS
from tests.viewer.producers import MS_NS, PROBE, all_times_ns, attach, block_signals, play, stacked, streaming
from tests.viewer.screen import WHEEL_IN, runs


def export(screen, path):
    screen.press("ctrl+e")
    screen.save_as(path)
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_a_glitch_is_seen_from_afar_and_zooms_to_its_one_sample(hub, client, stack, open_screen):
    screen = open_screen(hub)
    values = np.zeros((200, 1000), "f4")
    values[77, 123] = 10
    play(attach(stack, hub, PROBE), values)
    glitch_ns = int(all_times_ns(client, "Probe", values.size)[77_123])
    screen.wait(lambda: {"Probe", "0 V", "10 V"} <= set(screen.texts()))

    # Off the edge, since ten notches magnify the pointer's half pixel of rounding to 14 pixels.
    screen.look_at(glitch_ns - 4000 * MS_NS, glitch_ns + 6000 * MS_NS)
    while screen.timeline.span_ns > 50_000:
        screen.move_away()
        (peak,) = runs(screen.ink()[screen.row_of(9.9)])
        assert peak.mean() == pytest.approx(screen.column_of(glitch_ns), abs=1.5)
        span_ns = screen.timeline.span_ns
        screen.click(screen.on_plot(screen.column_of(glitch_ns)), WHEEL_IN, 10)
        screen.wait(lambda span_ns=span_ns: screen.timeline.span_ns < span_ns / 28)
        screen.settle()
    screen.move_away()
    ink = screen.ink()
    assert runs(ink[screen.row_of(10) - 1]).mean(axis=1) == pytest.approx(
        [screen.column_of(glitch_ns)], abs=1
    )
    spacing_px = screen.column_of(glitch_ns + 1000) - screen.column_of(glitch_ns)
    steps = np.diff(runs(ink[screen.row_of(0) + 2])[1:-1].mean(axis=1)) / spacing_px
    assert steps == pytest.approx(np.rint(steps), abs=0.05)
    assert len(steps) > 5


@pytest.mark.parametrize("way", ["run_dir", "url"])
def test_gaps_and_invalid_samples_are_marked_at_every_zoom(hub, client, stack, open_screen, way):
    blocks = [np.full(1000, 5, "f4") for _ in range(300)]
    blocks[250][500] = np.nan
    streamer = attach(stack, hub, PROBE)
    updates, publish = iter(range(300)), streamer._publish
    streamer._publish = lambda datagrams: 100 <= next(updates) < 110 or publish(datagrams)
    play(streamer, blocks)
    all_times_ns(client, "Probe", 290_000)
    trace = client.read("Probe")
    (gap,), (invalid_ns,) = trace.gaps, trace.time_ns[np.isnan(trace.values)].tolist()
    screen = open_screen(getattr(hub, way))
    for span_ms in (10_000, 100, 20):
        screen.look_at(invalid_ns - span_ms * MS_NS // 2, invalid_ns + span_ms * MS_NS // 2)
        assert screen.marks(DARK.invalid).mean(axis=1) == pytest.approx([screen.column_of(invalid_ns)], abs=2)
        middle_ns = (gap.start_ns + gap.stop_ns) // 2
        screen.look_at(middle_ns - span_ms * MS_NS // 2, middle_ns + span_ms * MS_NS // 2)
        left, right = screen.column_of(gap.start_ns), screen.column_of(gap.stop_ns)
        assert screen.marks(DARK.lost) == pytest.approx(np.array([[left, right]]), abs=2)
        inked = screen.ink().any(axis=0)
        assert inked[[int(left) - 1, int(right) + 1]].all()
        assert not inked[int(left) + 1 : int(right)].any()
    assert "loss: 10 ms, 10 updates" in screen.texts()
    screen.press("m")
    screen.wait(lambda: screen.readout().get("Min") == screen.readout().get("Max") == "5 V")
    screen.wait(lambda: (screen.status.loss.text, screen.status.loss.is_flagged) == ("10 updates lost", True))


def test_invalid_samples_are_a_marked_break_and_are_exported(hub, client, stack, open_screen, tmp_path):
    streamer = attach(stack, hub, block_signals(Probe=("float32", 5, 1e3)), clock="fixed")
    streamer.send({"Time": 0, "Probe": [1, 2, np.nan, np.inf, 3]}, time_ns=5 * MS_NS)
    screen = open_screen(hub)
    times_ns = all_times_ns(client, "Probe", 5).tolist()
    screen.look_at(times_ns[0] - MS_NS, times_ns[-1] + MS_NS)
    at = [screen.column_of(time_ns) for time_ns in times_ns]
    assert runs(screen.ink().any(axis=0)) == pytest.approx(np.array([at[:2], [at[4], at[4]]]), abs=3)
    assert screen.marks(DARK.invalid) == pytest.approx(np.array([at[2:4]]), abs=1)
    screen.press("m")
    wanted = {"Min": "1 V", "Max": "3 V", "Mean": "2 V", "Invalid": "2"}
    screen.wait(lambda: wanted.items() <= screen.readout().items())
    values = [float(row["value"]) for row in export(screen, tmp_path / "view.csv")]
    assert np.array_equal(values, [1, 2, np.nan, np.inf, 3], equal_nan=True)


def test_a_one_sample_pulse_reaches_the_top_in_every_frame(hub, client, stack, open_screen):
    screen = open_screen(hub, stacked(["Fast", "Pulse"], size_pt=(700, 360)))
    signals = block_signals(Pulse=("float32", 700, 1e5), Fast=("int8", 7000, 1e6))
    streamer = attach(stack, hub, signals, clock="fixed")
    pulse, noise = np.zeros(500 * 700, "f4"), np.random.default_rng(1).integers(-5, 6, 7000)
    pulse[50_000::100_000] = 10

    def send(numbers):
        for number in numbers:
            values = {"Time": number * 7 * MS_NS, "Pulse": pulse.reshape(-1, 700)[number], "Fast": noise}
            streamer.send(values, time_ns=(number + 1) * 7 * MS_NS)
        return all_times_ns(client, "Pulse", 700 * numbers.stop)

    for first in range(0, 400, 5):
        send(range(first, first + 5))
    for number in range(400, 500):
        times_ns = send(range(number, number + 1))
        screen.wait(lambda last_ns=times_ns[-1]: (screen.state.frame.edge_ns or 0) >= last_ns)
        screen.settle()
        pulses = [screen.column_of(time_ns) for time_ns in times_ns[50_000::100_000]]
        assert runs(screen.ink(0, 1)[screen.row_of(10, 0, 1)]).mean(axis=1) == pytest.approx(pulses, abs=1.5)


def test_huge_constants_and_single_samples_survive_200_steps_of_zoom(hub, client, stack, open_screen):
    screen = open_screen(hub)
    signals = [*block_signals(Huge=("float64", 1001, 100)), pipeline.Signal("One", "int8")]
    streamer = attach(stack, hub, signals, clock="fixed")
    streamer.send({"Time": 0, "Huge": [1e20] * 1001, "One": 7}, time_ns=10**10)
    all_times_ns(client, "One", 1)
    screen.settle()
    assert screen.ink(1).any()
    screen.click(screen.on_plot(300), WHEEL_IN, 200)
    screen.wait(lambda: screen.timeline.span_ns == MIN_SPAN_NS)
    screen.move_away()
    screen.settle()
    ink, scale = screen.ink(0), screen.pane().shown[0].scale
    assert ink[len(ink) // 2 - 1 : len(ink) // 2 + 1].any(axis=0).all()
    assert (float(scale.low), float(scale.high)) == (9e19, 1.1e20)
    screen.click(screen.on_target("axis"), WHEEL_IN, 200)
    screen.wait(lambda: screen.state.panes[0].plots[0].per_division < 1e-40)
    assert len(screen.texts()) < 50
    screen.press("u", "l")
    screen.wait(lambda: (screen.status.mode.text, screen.timeline.span_ns) == ("LIVE", 10**10))


def test_a_64_bit_integer_is_read_out_exactly(hub, client, stack, open_screen):
    streamer = attach(stack, hub, block_signals(Count=("uint64", 5, 1e3)), clock="fixed")
    streamer.send({"Time": 0, "Count": np.full(5, 2**53 + 1, "u8")}, time_ns=5 * MS_NS)
    screen, times_ns = open_screen(hub), all_times_ns(client, "Count", 5).tolist()
    screen.look_at(times_ns[0], times_ns[-1])
    screen.point(screen.on_plot(screen.column_of(times_ns[1])))
    screen.wait(lambda: screen.status.pointer.text.endswith("Count = 9007199254740993 V"))
    screen.press("c", "m")
    screen.wait(lambda: screen.readout().get("At A") == screen.readout().get("Max") == "9007199254740993 V")


@pytest.mark.parametrize("display_scale", [1, 1.5, 2])
def test_step_tick_and_cursor_agree_at_each_display_scale(bench, display, qapp, display_scale):
    command = [sys.executable, "-m", "tests.viewer.scaled_window", bench.run_dir]
    variables = environment(DISPLAY=display, QT_SCALE_FACTOR=str(display_scale))
    found = json.loads(subprocess.check_output(command, env=variables, timeout=90))
    assert found.pop("pixel_ratio") == display_scale
    assert found == pytest.approx(dict.fromkeys(("step", "tick", "cursor"), found["step"]), abs=1)


def test_samples_100_ns_apart_are_even_dots_and_export_exactly(hub, client, stack, open_screen, tmp_path):
    screen = open_screen(hub)
    streamer = attach(stack, hub, block_signals(Probe=("float64", 20, 1e7)), clock="fixed")
    day_ns, values = 86_400 * 10**9, [1e9 + 0.1, 1e9 + 1] * 10
    streamer.send({"Time": day_ns, "Probe": values}, time_ns=day_ns + 2000)
    first_ns = int(all_times_ns(client, "Probe", 20)[0])
    screen.look_at(first_ns - 50, first_ns + 1950)
    ink = screen.ink()
    # Beyond the samples' own rows there is only ink where there is a dot.
    dots = runs(ink[screen.row_of(values[1]) - 1] | ink[screen.row_of(values[0]) + 1]).mean(axis=1)
    assert dots == pytest.approx([screen.column_of(first_ns + 100 * number) for number in range(20)], abs=1.5)
    near = export(screen, tmp_path / "near.csv")
    screen.look_at(first_ns - 10**9, first_ns + 10**9)
    assert export(screen, tmp_path / "far.csv") == near
    assert [float(row["value"]) for row in near] == values
    assert [int(row["wallclock_s"].replace(".", "")) for row in near] == list(
        range(first_ns, first_ns + 2000, 100)
    )


def test_a_paused_glitch_outlives_the_ring(start_hub, stack, open_screen, tmp_path):
    hub = start_hub(window_s=0.5, ring_temporal_samples=1000)
    client = stack.enter_context(pipeline.connect(hub.run_dir))
    screen = open_screen(hub, stacked(["Probe"], span_ns=500 * MS_NS))
    streamer, values = attach(stack, hub, PROBE, clock="fixed"), np.zeros((400, 1000), "f4")
    values[200, 7] = 10
    play(streamer, values)
    times_ns = all_times_ns(client, "Probe", values.size)
    screen.wait(lambda: screen.state.frame.edge_ns == times_ns[-1])
    screen.press("space")
    screen.wait(lambda: any(each.catalog.hold for each in client.store(client.sources()[0].id).generations()))
    for first in range(400, 4400, 100):
        play(streamer, np.zeros((100, 1000), "f4"), first)
        screen.wait(lambda: True)
    screen.wait(lambda: client.sources()[0].total_received == 4400)
    assert not len(client.read("Probe", times_ns[-1] + 1000 * MS_NS, times_ns[-1] + 1100 * MS_NS))

    glitch_ns = int(times_ns[200_007])
    screen.look_at(glitch_ns - 10_500, glitch_ns + 10_500)
    assert runs(screen.ink()[screen.row_of(10) - 1]).mean(axis=1) == pytest.approx(
        [screen.column_of(glitch_ns)], abs=1
    )
    assert [float(row["value"]) for row in export(screen, tmp_path / "glitch.csv")] == [0] * 10 + [10] + [
        0
    ] * 10
    assert client.sources()[0].total_lost == 0


def test_a_glitch_in_one_bit_shows_in_its_lane_alone(hub, client, stack, open_screen):
    words = np.tile(np.array([0b0001, 0b1001], "u1"), 100_000).reshape(200, 1000)
    words[100, 500] = 0b0011  # Between the extremes, where an envelope would not show it.
    play(attach(stack, hub, block_signals(Probe=("uint8", 1000, 1e6))), words)
    times_ns = all_times_ns(client, "Probe", words.size)
    screen = open_screen(hub, stacked([Plot("Probe", style="bits")]))
    screen.look_at(int(times_ns[0]), int(times_ns[-1]))
    placed = screen.pane()
    lanes = {band.bit: screen.where(placed.shown[0].colour, band.box) for band in placed.bands}
    middles = {bit: lane[len(lane) // 2] for bit, lane in lanes.items()}
    assert runs(middles[1]).mean(axis=1) == pytest.approx([screen.column_of(times_ns[100_500])], abs=1.5)
    assert (middles[0].any(), middles[2].any(), middles[3].all()) == (False, False, True)
    assert lanes[0][: len(lanes[0]) // 2].any(axis=0).all()


# Every trace has an axis, and nothing is cut off on a small laptop

LAPTOP = {"size_pt": (1280, 800), "span_ns": 200 * MS_NS}
LISTED = {"Density": (4.75, "1e19 m^-3")}


@pytest.fixture
def levels(hub, stack):
    """A hub whose signals stay at their levels."""
    signals = [pipeline.Signal(name, "float64", unit=unit) for name, (_, unit) in (LEVELS | LISTED).items()]
    values = {name: level for name, (level, _) in (LEVELS | LISTED).items()}
    stack.enter_context(streaming(attach(stack, hub, signals), lambda _: values))
    return hub


def axes(screen):
    return [[each.title for each in band.axes] for band in screen.pane().bands]


def test_traces_share_a_scale_until_parted_and_each_has_an_axis(levels, open_screen):
    current = "PlasmaCurrentFromRogowskiCoil"
    screen = open_screen(levels, stacked(["high", "low", current], **LAPTOP))
    screen.wait(lambda: axes(screen) == [["high", current]])
    high_row, low_row = (np.flatnonzero(screen.ink(0, trace).any(axis=1)).mean() for trace in (0, 1))
    assert (high_row, low_row) == pytest.approx((screen.row_of(100), screen.row_of(60)), abs=1.5)
    assert "A (right)" in screen.texts()

    screen.click(screen.on_target("legend", matches=lambda shown: shown.title == "low"), times=2)
    dialog = screen.dialog(TraceDialog)
    assert (dialog.per_division.text(), dialog.offset.text()) == ("2", "60")
    dialog.close()
    screen.focus()
    screen.menu(screen.on_target("legend", matches=lambda shown: shown.title == "low"), "Own scale")
    screen.wait(lambda: axes(screen) == [["low", "high"], [current]])  # The click brought it to the left.
    screen.close()
    reopened = open_screen(levels)
    reopened.wait(lambda: axes(reopened) == [["high", "low"], [current]])


def test_legends_and_measurements_are_whole_and_keys_move_the_cursors(levels, open_screen):
    tree = grid([Pane(list(map(Plot, LEVELS))), Pane([Plot("high")]), Pane(), Pane()], 2, 2)
    screen = open_screen(levels, Session(tree, **LAPTOP))
    screen.wait(lambda: len(axes(screen)) == 2 and all(axes(screen)))
    screen.press("m", "j", "shift+Right", "period", "j", "shift+Left", "comma", "comma")
    screen.wait(lambda: screen.state.session.cursors_ns == (-135_800_000, -64_400_000))
    screen.wait(lambda: screen.readout(4).get("At B") == screen.readout(4).get("Mean") == "-12.35 mV")

    labels, width_px = screen.window.drawing().labels, screen.window.canvas.text_width_px
    assert {*LEVELS, "1e19 m^-3", "V (right)"} <= {label.text for label in labels}
    assert [label.text for label in labels if width_px(label.text, label.is_bold) > label.room_px] == []
    listed = [screen.signal_item(name) for name in ("Density", "LineAveragedElectronDensity")]
    screen.wait(
        lambda: [item.text(1) for item in listed] == ["4.75 \N{MULTIPLICATION SIGN} 1e19 m^-3", "2.5 …"]
    )
    table = screen.window.readout.table
    assert table.horizontalHeader().length() <= table.viewport().width()
    shown = [column for column in range(table.columnCount()) if not table.isColumnHidden(column)]
    assert all(table.columnWidth(column) >= table.sizeHintForColumn(column) for column in shown)
