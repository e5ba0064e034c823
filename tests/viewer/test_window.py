"""The real window and its pixels, on a stand-in hub that a test can stall or fill at once."""

import threading

import numpy as np
import pytest

from pipeline.store.results import Gap
from pipeline.viewer import atlas
from pipeline.viewer.draw.drawing import Label
from pipeline.viewer.lease import MOST_RAW_S
from pipeline.viewer.draw.theme import DARK
from tests.viewer.screen import WHEEL_IN, WHEEL_OUT, pixels_of
from tests.viewer.stand_in import T0_NS, StandInHub, trace_of

MS_NS = 10**6


def ramp():
    return trace_of(np.arange(10_001), MS_NS)


@pytest.mark.parametrize(("cause", "colour"), [("outage", DARK.lost), ("restart", DARK.silent)])
def test_a_gap_is_coloured_by_its_cause_and_named(open_screen, cause, colour):
    gap = Gap(T0_NS + 3 * 10**9, T0_NS + 6 * 10**9, cause)
    screen = open_screen(StandInHub({"a:x": trace_of([0, 0, 1, 1], 3 * 10**9, gaps=(gap,))}))
    screen.settle()
    edges = [screen.column_of(gap.start_ns), screen.column_of(gap.stop_ns)]
    assert screen.marks(colour) == pytest.approx(np.array([edges]), abs=1)
    assert f"{cause}: 3 s" in screen.texts()


def test_the_mouse_zooms_about_the_pointer_pans_and_returns_to_live(open_screen):
    hub = StandInHub({"a:x": ramp()})
    screen = open_screen(hub)
    screen.settle()
    state = screen.state
    pointed_ns = state.timeline.interval.time_at(300 / state.layout.plot.width_px)
    screen.point(300)
    screen.wheel(WHEEL_IN, 10)
    screen.wait(lambda: screen.window.mode_label.text() == "HELD  346 ms")
    assert screen.column_of(pointed_ns) == pytest.approx(300, abs=0.01)

    screen.do("mousedown", 1)
    screen.point(400)
    screen.point(550)
    screen.do("mouseup", 1)
    screen.point(100)
    screen.wait(lambda: hub.kept_s == MOST_RAW_S and screen.column_of(pointed_ns) > 549)
    assert screen.column_of(pointed_ns) == pytest.approx(550, abs=0.01)

    screen.do("click", "--repeat", 2, "--delay", 20, 1)
    screen.wait(lambda: screen.window.mode_label.text() == "LIVE  10 s")
    screen.wheel(WHEEL_OUT, 1)
    screen.wait(lambda: screen.window.mode_label.text() == "LIVE  14 s")


def test_thousands_of_signals_are_paged(open_screen):
    trace = ramp()
    screen = open_screen(StandInHub({f"a:s{number}": trace for number in range(4096)}))
    screen.settle()
    rows = len(screen.state.page)
    screen.do("key", "Next")
    screen.wait(lambda: screen.window.scroll_bar.value() == rows)
    screen.point(-50)
    screen.wheel(WHEEL_OUT, 1)
    screen.wait(lambda: screen.state.first_lane == rows + rows // 4)
    screen.window.scroll_bar.setValue(4096)
    screen.settle()
    assert "s4095" in screen.texts()
    assert all(screen.ink(row).any(axis=0).mean() > 0.9 for row in (0, rows - 1))


def test_the_canvas_fills_the_window_at_any_size(open_screen):
    screen = open_screen(StandInHub({"a:x": ramp()}))
    for width, height in ((1900, 1100), (600, 300)):
        screen.window.resize(width, height)
        screen.wait(lambda width=width: screen.state.layout.width_px == width)
        screen.settle()
        assert screen.ink().any(axis=0).all()


def test_names_are_plain_text_and_stay_in_the_gutter(open_screen):
    name = "<h1>x</h1>&amp;\n" + "W" * 300
    screen = open_screen(StandInHub({f"a:{name}": trace_of([np.nan], 1)}, unit="<br>"))
    screen.settle()
    bar_height = screen.window.pointer_label.height()
    screen.point(-50)
    screen.wait(lambda: screen.window.pointer_label.text().startswith(r"a:<h1>x</h1>&amp;\nWWW"))
    assert (screen.window.pointer_label.sizeHint().height(), screen.window.width()) == (bar_height, 1280)
    assert not screen.ink().any()


def test_text_is_right_after_the_atlas_has_filled_up(open_screen):
    screen = open_screen(StandInHub({"a:x": ramp()}))
    screen.settle()
    canvas = screen.window.canvas
    before = pixels_of(canvas.widget.grabFramebuffer())
    for number in range(200):
        (box,) = canvas._atlas.place([Label(f"{number}" + "W" * 100, 0, 0, 2000, DARK.text)])
        assert 0 < box.bottom_px <= atlas.SIDE_PX
    assert (pixels_of(canvas.widget.grabFramebuffer()) == before).all()


def test_the_window_responds_while_a_query_is_stuck(open_screen):
    hub = StandInHub({"a:x": ramp()})
    screen = open_screen(hub)
    screen.settle()
    stuck, freed = threading.Event(), threading.Event()
    hub.extent = lambda key: (stuck.set(), freed.wait(30), None)[-1]
    try:
        screen.wait(stuck.is_set)
        screen.do("key", "space")
        screen.wait(lambda: screen.window.mode_label.text() == "HELD  10 s")
        assert screen.ink().any()
    finally:
        freed.set()
