from dataclasses import replace
from math import nan

import pytest
from pipeline.viewer.fetch import Reading, Snapshot
from pipeline.viewer.lanes import Lane

from pipeline.viewer import status
from pipeline.viewer.model.state import ViewState
from pipeline.viewer.model.timeline import Interval
from tests.viewer.stand_in import T0_NS, trace_of


def snapshot(**counts):
    lanes = [
        Lane(f"{source}:{number}", source, source, str(number), "V", number)
        for source, count in counts.items()
        for number in range(count)
    ]
    return Snapshot(lanes=tuple(lanes), edge_ns=T0_NS)


def state_of(**counts):
    state = ViewState()
    state.resize((1280, 700), 1.0)
    state.adopt(snapshot(**counts))
    return state


def test_only_the_lanes_on_screen_are_asked_for():
    state = state_of(a=4096)
    state.scroll(10**6)
    assert state.request.keys == tuple(f"a:{number}" for number in range(4084, 4096))
    assert status.page_text(state) == "Signals 4,085 to 4,096 of 4,096"


def test_the_page_stays_put_as_sources_come_and_go():
    state = state_of(a=20, b=40)
    state.scroll_to(25)
    for counts in ({"b": 40}, {"c": 7, "b": 40}):
        state.adopt(snapshot(**counts))
        assert state.page[0].key == "b:5"
    state.adopt(snapshot(c=7))
    assert [lane.key for lane in state.page] == [f"c:{number}" for number in range(7)]


def test_32_channels_can_share_one_screen_and_one_can_have_it_all():
    state = state_of(a=32)
    state.add_rows(100)
    assert len(state.page) == 32
    state.add_rows(-100)
    assert len(state.page) == 1


@pytest.mark.parametrize(
    ("notches", "share", "is_live"), [(1, 0.5, False), (1, 0.99, True), (-1, 0.5, True), (1, None, True)]
)
def test_only_zooming_in_on_the_past_holds_the_view(notches, share, is_live):
    state = state_of(a=1)
    state.zoom(notches, share)
    assert state.timeline.is_live == is_live
    assert (state.timeline.span_ns < 10**10) == (notches > 0)


def test_a_view_cannot_be_held_before_its_first_sample():
    state = ViewState()
    state.pan(0.5)
    state.toggle_hold()
    state.fit()
    state.adopt(snapshot(a=1))
    assert (state.timeline.is_live, state.timeline.stop_ns) == (True, T0_NS)


@pytest.mark.parametrize("size_px", [(0, 0), (560, 210), (3840, 2160)])
@pytest.mark.parametrize("pixel_ratio", [1, 1.5, 2])
def test_lanes_have_room_and_are_found_under_the_pointer(size_px, pixel_ratio):
    state = state_of(a=100)
    state.resize(size_px, pixel_ratio)
    for row in range(state.layout.rows):
        box = state.layout.lane(row)
        assert min(box.width_px, box.height_px) > 0
        assert state.layout.row_at(box.top_px + 1) == state.layout.row_at(box.bottom_px - 1) == row


@pytest.mark.parametrize(
    ("values", "dtype", "step_ns", "text"),
    [
        pytest.param([0, 2**53 + 1, 0], "u8", 1000, "a:0 (V) = 9007199254740993", id="F6"),
        ([0, 0.1, 0], "f4", 1000, "a:0 (V) = 0.1"),
        ([0, nan, 0], "f4", 1000, "a:0 (V) = nan"),
        ([0] * 999 + [-2, nan, 7] + [0] * 999, "f4", 1, "a:0 (V) = -2.0 to 7.0"),
        ([1, 2], "i2", 2000, "a:0 (V)"),
    ],
)
def test_the_pointer_reads_the_samples_under_it(values, dtype, step_ns, text):
    state = state_of(a=1)
    state.adopt(replace(state.snapshot, readings={"a:0": Reading(trace_of(values, step_ns, dtype))}))
    state.move(state.timeline.fitted(Interval(T0_NS, T0_NS + 2000)))
    plot = state.layout.plot
    assert status.pointer_text(state, (plot.left_px + plot.width_px / 2 + 2, 50)).endswith(f"   {text}")
