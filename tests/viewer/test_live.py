"""From a Streamer, through a real hub, to the pixels of a real window."""

import time
from contextlib import ExitStack

import numpy as np
import pytest

import pipeline
from pipeline.viewer.draw.theme import DARK
from pipeline.viewer.model.timeline import MIN_SPAN_NS
from tests.support.waiting import wait_until
from tests.viewer.screen import WHEEL_IN, runs

MS_NS = 10**6
PEAK_ROW = 4
"""Of a lane, where the top of its scale is."""


def block_signals(**blocks):
    """Each is its type, its samples in an update, and its rate."""
    timing = {"unit": "V", "time_mode": "first", "time_signal": "Time"}
    return [
        pipeline.Signal("Time", "uint64", unit="ns"),
        *(pipeline.Signal(name, *block[:2], rate_hz=block[2], **timing) for name, block in blocks.items()),
    ]


PROBE = block_signals(Probe=("float32", 1000, 1e6))


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def client(hub):
    with pipeline.connect(hub.run_dir) as client:
        yield client


def attach(stack, hub, signals, label, **settings):
    streamer = stack.enter_context(pipeline.Streamer(signals, port=0))
    hub.add_source(f"127.0.0.1:{streamer.port}", label, **settings)
    streamer.wait_for_client(60)
    return streamer


def play(streamer, blocks):
    """A block a millisecond, in real time, so that the hub's socket is not flooded."""
    started_s = time.monotonic()
    for number, block in enumerate(blocks):
        time.sleep(max(started_s + number / 1000 - time.monotonic(), 0))
        if block is not None:
            streamer.send({"Time": number * MS_NS, "Probe": block}, time_ns=(number + 1) * MS_NS)


def all_times_ns(client, name, count):
    """Once the hub has this many samples of a signal."""
    wait_until(lambda: client.signals() and len(client.read(name)) == count, poll_s=0.002)
    return client.read(name).time_ns


def test_a_glitch_is_seen_from_afar_and_zooms_to_its_one_sample(hub, client, stack, open_screen):
    screen = open_screen(client)
    values = np.zeros((200, 1000), "f4")
    values[77, 123] = 10
    play(attach(stack, hub, PROBE, "rig"), values)
    glitch_ns = int(all_times_ns(client, "Probe", values.size)[77_123])
    screen.wait(lambda: screen.state.snapshot.edge_ns == client.extent("Probe")[1])
    screen.wait(lambda: {"rig", "Probe", "V", "0", "10"} <= set(screen.texts()))

    # Off the edge, since ten notches magnify the pointer's half pixel of rounding to 14 pixels.
    screen.state.pan(0.5)
    screen.settle()
    while screen.state.timeline.span_ns > 50_000:
        (peak,) = runs(screen.ink()[PEAK_ROW + 2])
        assert peak.mean() == pytest.approx(screen.column_of(glitch_ns), abs=1.5)
        span_ns = screen.state.timeline.span_ns
        screen.point(screen.column_of(glitch_ns))
        screen.wheel(WHEEL_IN, 10)
        screen.wait(lambda span_ns=span_ns: screen.state.timeline.span_ns < span_ns / 28)
        screen.settle()
    ink = screen.ink()
    assert runs(ink[PEAK_ROW - 2]).mean(axis=1) == pytest.approx([screen.column_of(glitch_ns)], abs=1)
    spacing_px = screen.column_of(glitch_ns + 1000) - screen.column_of(glitch_ns)
    steps = np.diff(runs(ink[1 - PEAK_ROW])[1:-1].mean(axis=1)) / spacing_px
    assert steps == pytest.approx(np.rint(steps), abs=0.05)
    assert len(steps) > 5


def test_f1_f2_gaps_and_invalid_samples_are_marked_at_every_zoom(hub, client, stack, open_screen):
    blocks = [None if 100 <= number < 110 else np.full(1000, 5, "f4") for number in range(300)]
    blocks[250][500] = np.nan
    play(attach(stack, hub, PROBE, "rig"), blocks)
    all_times_ns(client, "Probe", 290_000)
    trace = client.read("Probe")
    (gap,), (invalid_ns,) = trace.gaps, trace.time_ns[np.isnan(trace.values)].tolist()
    screen = open_screen(client)
    screen.settle()
    for span_ms in (10_000, 100, 20):
        middle_ns = (gap.start_ns + gap.stop_ns) // 2
        screen.look_at(middle_ns - span_ms * MS_NS // 2, middle_ns + span_ms * MS_NS // 2)
        left, right = screen.column_of(gap.start_ns), screen.column_of(gap.stop_ns)
        assert screen.marks(DARK.silent) == pytest.approx(np.array([[left, right]]), abs=2)
        inked = screen.ink().any(axis=0)
        assert inked[[int(left) - 1, int(right) + 1]].all()
        assert not inked[int(left) + 1 : int(right)].any()
        screen.look_at(invalid_ns - span_ms * MS_NS // 2, invalid_ns + span_ms * MS_NS // 2)
        assert screen.marks(DARK.invalid).mean(axis=1) == pytest.approx([screen.column_of(invalid_ns)], abs=2)


def test_f1_invalid_samples_are_a_marked_break(hub, client, stack, open_screen):
    streamer = attach(stack, hub, block_signals(Probe=("float32", 5, 1e3)), "rig", clock="fixed")
    streamer.send({"Time": 0, "Probe": [1, 2, np.nan, np.inf, 3]}, time_ns=5 * MS_NS)
    screen = open_screen(client)
    times_ns = all_times_ns(client, "Probe", 5).tolist()
    screen.wait(lambda: screen.state.timeline.origin_ns)
    screen.look_at(times_ns[0] - MS_NS, times_ns[-1] + MS_NS)
    at = [screen.column_of(time_ns) for time_ns in times_ns]
    assert runs(screen.ink().any(axis=0)) == pytest.approx(np.array([at[:2], [at[4], at[4]]]), abs=3)
    assert screen.marks(DARK.invalid) == pytest.approx(np.array([at[2:4]]), abs=1)
    assert {"1", "3"} <= set(screen.texts())


def test_f4_a_one_sample_pulse_reaches_the_top_in_every_frame(hub, client, stack, open_screen):
    screen = open_screen(client)
    screen.window.resize(700, 240)
    signals = block_signals(Pulse=("float32", 700, 1e5), Fast=("int8", 7000, 1e6))
    streamer = attach(stack, hub, signals, "rig", clock="fixed")
    pulse = np.zeros(500 * 700, "f4")
    pulse[50_000::100_000] = 10

    def send(numbers):
        for number in numbers:
            values = {"Time": number * 7 * MS_NS, "Pulse": pulse.reshape(-1, 700)[number], "Fast": [0] * 7000}
            streamer.send(values, time_ns=(number + 1) * 7 * MS_NS)
        return all_times_ns(client, "Pulse", 700 * numbers.stop)

    for first in range(0, 400, 5):
        send(range(first, first + 5))
    for number in range(400, 500):
        times_ns = send(range(number, number + 1))
        screen.wait(lambda last_ns=times_ns[-1]: (screen.state.snapshot.edge_ns or 0) >= last_ns)
        screen.settle()
        pulses = [screen.column_of(time_ns) for time_ns in times_ns[50_000::100_000]]
        assert runs(screen.ink()[PEAK_ROW]).mean(axis=1) == pytest.approx(pulses, abs=1)


def test_f5_huge_constants_and_single_samples_survive_200_steps_of_zoom(hub, client, stack, open_screen):
    screen = open_screen(client)
    signals = [*block_signals(Huge=("float64", 1001, 100)), pipeline.Signal("One", "int8")]
    streamer = attach(stack, hub, signals, "rig", clock="fixed")
    streamer.send({"Time": 0, "Huge": [1e20] * 1001, "One": 7}, time_ns=10**10)
    all_times_ns(client, "One", 1)
    screen.settle()
    assert screen.ink(1).any()
    screen.point(500)
    screen.wheel(WHEEL_IN, 200)
    screen.wait(lambda: screen.state.timeline.span_ns == MIN_SPAN_NS)
    screen.settle()
    ink = screen.ink(0)
    assert ink[len(ink) // 2 - 1 : len(ink) // 2 + 1].any(axis=0).all()
    assert {"9e19", "1.1e20"} <= set(screen.texts())
    assert len(screen.texts()) < 30
    screen.do("key", "l")
    screen.wait(lambda: screen.window.mode_label.text() == "LIVE  10 s")


def test_f8_samples_100_ns_apart_are_evenly_spaced_dots(hub, client, stack, open_screen):
    screen = open_screen(client)
    streamer = attach(stack, hub, block_signals(Probe=("float64", 20, 1e7)), "rig", clock="fixed")
    day_ns = 86_400 * 10**9
    streamer.send({"Time": day_ns, "Probe": [1e9, 1e9 + 1] * 10}, time_ns=day_ns + 2000)
    first_ns = int(all_times_ns(client, "Probe", 20)[0])
    screen.settle()
    screen.look_at(first_ns - 50, first_ns + 1950)
    ink = screen.ink()
    # Beyond the scale's ends there is only ink where there is a dot.
    dots = runs(ink[PEAK_ROW - 2] | ink[1 - PEAK_ROW]).mean(axis=1)
    assert dots == pytest.approx([screen.column_of(first_ns + 100 * number) for number in range(20)], abs=1)


def test_sources_come_and_go_and_the_view_scrolls(hub, client, stack, open_screen):
    screen = open_screen(client)
    screen.wait(lambda: screen.texts()[0].startswith("No sources yet"))
    streamer = attach(stack, hub, [pipeline.Signal(f"ch{number}", "int16") for number in range(32)], "camera")
    stops_ns = set()

    def has_scrolled():
        streamer.send({f"ch{number}": len(stops_ns) for number in range(32)})
        stops_ns.add(screen.state.timeline.stop_ns)
        return len(stops_ns) > 10

    screen.wait(has_scrolled)
    assert screen.window.page_label.text().endswith("of 32")
    assert screen.ink(len(screen.state.page) - 1).any()
    hub.remove_source("camera")
    screen.wait(lambda: screen.texts()[0].startswith("No sources yet"))


def test_the_window_outlives_its_hub_and_finds_the_next(start_hub, stack, open_screen):
    first = start_hub()
    screen = open_screen(stack.enter_context(pipeline.connect(first.run_dir)))
    play(attach(stack, first, PROBE, "before"), np.ones((200, 1000)))
    screen.settle()
    first.stop()
    screen.wait(lambda: screen.window.health_label.text() == "The hub is not answering")
    second = start_hub(run_dir=first.run_dir)
    play(attach(stack, second, PROBE, "after"), np.ones((200, 1000)))
    screen.wait(
        lambda: "after" in screen.texts() and screen.window.health_label.text().startswith("1 source")
    )
    screen.settle()
    assert screen.ink().any()
