"""The split tree, and where its panes lie."""

import random

import numpy as np
import pytest

from pipeline.viewer.model import layout
from pipeline.viewer.model.layout import Box, Pane, Plot, Split, Tiling, panes_of

WINDOW = Box(0, 0, 1205, 605)
PRESETS = (1, 1), (1, 2), (2, 1), (1, 3), (3, 1), (2, 2), (1, 4), (4, 1)


def named(names):
    return [Pane([Plot(name)]) for name in names]


def boxes(root, window=WINDOW, pixel_ratio=1):
    placed = Tiling.of(root, window, pixel_ratio).panes
    return {"".join(plot.key for plot in pane.plots): box for pane, box in placed}


@pytest.mark.parametrize(
    ("side", "box"),
    [
        ("left", (0, 0, 600, 605)),
        ("right", (605, 0, 1205, 605)),
        ("top", (0, 0, 1205, 300)),
        ("bottom", (0, 305, 1205, 605)),
    ],
)
def test_a_new_pane_takes_that_half(side, box):
    a, b = named("ab")
    assert boxes(layout.split(a, a, side, b))["b"] == box


def test_a_sibling_takes_the_place_of_a_closed_pane_and_the_last_is_emptied():
    a, b, c = named("abc")
    root = layout.close(Split("cols", 0.3, a, Split("rows", 0.5, b, c)), b)
    assert root == Split("cols", 0.3, a, c)
    assert layout.close(layout.close(root, a), c) == Pane()


def test_panes_that_look_alike_are_told_apart():
    a, b, c = Pane(), Pane(), Pane()
    root = layout.swap(layout.split(Split("cols", 0.5, a, b), b, "top", c), a, b)
    assert [pane.id for pane in panes_of(root)] == [b.id, c.id, a.id]
    assert [pane.id for pane in panes_of(layout.close(root, a))] == [b.id, c.id]


@pytest.mark.parametrize("names", ["a", "abcd", "abcdef"])
@pytest.mark.parametrize(("rows", "columns"), PRESETS)
def test_a_preset_has_equal_cells_in_reading_order_and_keeps_every_trace(rows, columns, names):
    placed = Tiling.of(layout.grid(named(names), rows, columns), WINDOW, 1).panes
    assert "".join(plot.key for pane, _ in placed for plot in pane.plots) == names
    assert len(placed) == rows * columns
    for number, (_, box) in enumerate(placed):
        row, column = divmod(number, columns)
        cell = 1205 * column / columns, 605 * row / rows, 1205 / columns, 605 / rows
        assert (box.left_px, box.top_px, box.width_px, box.height_px) == pytest.approx(cell, abs=6)


def test_a_smaller_grid_drops_empty_panes_first_and_mixes_no_kinds():
    spectrum = Pane([Plot("a")], "spectrum")
    root = layout.grid([Pane(), *named("a"), spectrum, *named("ab")], 2, 1)
    assert list(panes_of(root)) == [Pane([Plot("a"), Plot("b")]), Pane([Plot("a")], "spectrum")]


@pytest.mark.parametrize("pixel_ratio", [1, 1.25, 1.5, 2])
@pytest.mark.parametrize("seed", range(5))
def test_panes_and_borders_tile_the_window_and_keep_their_least_size(seed, pixel_ratio):
    choose, root, window = random.Random(seed), Pane(), Box(0, 0, 1280, 720)
    for _ in range(30):
        tiling = Tiling.of(root, window, pixel_ratio)
        covered = np.zeros((720, 1280), np.int8)
        for box in [box for _, box in tiling.panes] + [border.box for border in tiling.borders]:
            covered[box.top_px : box.bottom_px, box.left_px : box.right_px] += 1
        assert (covered == 1).all()
        assert min(min(box.width_px, box.height_px) for _, box in tiling.panes) >= 80 * pixel_ratio
        (pane, box), side = choose.choice(tiling.panes), choose.choice(["left", "right", "top", "bottom"])
        if (luck := choose.random()) < 0.5 and tiling.can_split(box, side):
            root = layout.split(root, pane, side, Pane())
        elif luck < 0.9 and tiling.borders:
            tiling.drag(choose.choice(tiling.borders), choose.uniform(-99, 1400), choose.uniform(-99, 800))
        else:
            root = layout.close(root, pane)


@pytest.mark.parametrize("pixel_ratio", [1, 1.5, 2])
def test_a_border_follows_the_pointer_as_far_as_the_panes_allow(pixel_ratio):
    root, window = layout.grid(named("abc"), 1, 3), Box(40, 0, 3840, 600)
    for x_px, expected_px in [(777, 777), (-50, 40 + 82.5 * pixel_ratio), (9999, 3840 - 167.5 * pixel_ratio)]:
        tiling = Tiling.of(root, window, pixel_ratio)
        tiling.drag(tiling.borders[0], x_px, 0)
        border = Tiling.of(root, window, pixel_ratio).borders[0].box
        assert (border.left_px + border.right_px) / 2 == pytest.approx(expected_px, abs=1)


def test_in_too_small_a_window_all_panes_give_way():
    widths_px = [box.width_px for box in boxes(layout.grid(named("abcd"), 1, 4), Box(0, 0, 175, 50)).values()]
    assert widths_px == pytest.approx([40] * 4, abs=3)
