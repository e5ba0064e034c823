import pytest

from pipeline.viewer import status
from pipeline.viewer.fetch import Snapshot
from pipeline.viewer.lanes import Lane
from pipeline.viewer.state import ViewState
from tests.viewer.stand_in import T0_NS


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
