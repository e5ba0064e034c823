"""From a Streamer, through a real hub, to the pixels of a real window."""

import time
from contextlib import ExitStack

import numpy as np
import pytest

import pipeline
from pipeline.viewer.theme import DARK
from tests.support.waiting import wait_until
from tests.viewer.screen import WHEEL_IN, runs

MS_NS = 10**6
PEAK_ROW = 4
PROBE = [
    pipeline.Signal("Time", "uint64", unit="ns"),
    pipeline.Signal("Probe", "float32", 1000, unit="V", time_mode="first", rate_hz=1e6, time_signal="Time"),
]


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def attach(stack, hub, signals, label):
    streamer = stack.enter_context(pipeline.Streamer(signals, port=0))
    hub.add_source(f"127.0.0.1:{streamer.port}", label)
    streamer.wait_for_client(60)
    return streamer


def play(streamer, blocks):
    """A block a millisecond, in real time, so that the hub's socket is not flooded."""
    started_s = time.monotonic()
    for number, block in enumerate(blocks):
        time.sleep(max(started_s + number / 1000 - time.monotonic(), 0))
        if block is not None:
            streamer.send({"Time": number * MS_NS, "Probe": block}, time_ns=(number + 1) * MS_NS)


def test_a_glitch_is_seen_from_afar_and_zooms_to_its_one_sample(hub, stack, open_screen):
    client = stack.enter_context(pipeline.connect(hub.run_dir))
    screen = open_screen(client)
    values = np.zeros((200, 1000), "f4")
    values[77, 123] = 10
    play(attach(stack, hub, PROBE, "rig"), values)
    wait_until(lambda: len(client.read("Probe")) == values.size)
    glitch_ns = int(client.read("Probe").time_ns[77_123])
    screen.wait(lambda: screen.state.snapshot.edge_ns == client.extent("Probe")[1])
    assert {"rig", "Probe", "V", "0", "10"} <= set(screen.texts())

    screen.state.toggle_hold()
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


def test_f1_f2_gaps_and_invalid_samples_are_marked_at_every_zoom(hub, stack, open_screen):
    client = stack.enter_context(pipeline.connect(hub.run_dir))
    blocks = [None if 100 <= number < 110 else np.full(1000, 5, "f4") for number in range(300)]
    blocks[250][500] = np.nan
    play(attach(stack, hub, PROBE, "rig"), blocks)
    wait_until(lambda: len(client.read("Probe")) == 290_000)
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


def test_sources_come_and_go_and_the_view_scrolls(hub, stack, open_screen):
    screen = open_screen(stack.enter_context(pipeline.connect(hub.run_dir)))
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
