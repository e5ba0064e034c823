"""Every query against brute force, while all samples are held raw."""

import numpy as np
import pytest

from pipeline.store.kernels.cells import TYPES
from tests.store.rig import EVERYTHING, group_plan
from tests.store.stories import EVENTFUL, Story
from tests.store.truth import Truth

POINTS = (2, 3, 10, 64, 500)


def check(story, ranges):
    for name, truth in story.truths.items():
        reader = story.rig.signal_reader(name)
        assert reader.extent() == truth.extent
        for start_ns, stop_ns in [EVERYTHING, *(truth.random_range(story.rng) for _ in range(ranges))]:
            truth.check_all(reader, start_ns, stop_ns, int(story.rng.choice(POINTS)))


@pytest.mark.parametrize("timing", ["even", "stamped"])
@pytest.mark.parametrize("stored_type", TYPES)
def test_each_type_in_arrays(open_rig, stored_type, timing):
    plan = group_plan({"v": stored_type}, elements=7)
    check(Story(open_rig(), plan, TYPES.index(stored_type), [timing]).tell(30, 4000), 25)


@pytest.mark.parametrize("by_rows", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_many_types_share_a_group(open_rig, by_rows, seed):
    """Three of a type make a bank of two and a bank of one."""
    types = np.repeat(TYPES, 3) if seed else np.tile(TYPES, 3)
    plan = group_plan({f"s{number}": str(kind) for number, kind in enumerate(types)}, by_rows=by_rows)
    check(Story(open_rig(), plan, seed).tell(20, 3000), 3)


@pytest.mark.parametrize(
    ("stored_type", "quantised"),
    [
        ("u1", (0, 255, 0.0, 5.0)),
        ("i1", (-127, 254, -1.0, 1.0)),
        ("u2", (0, 65535, 10.0, -30.0)),
        ("i2", (-32767, 65534, 1000.0, 1001.0)),
    ],
)
def test_quantised_signals_read_in_physical_units(open_rig, stored_type, quantised):
    check(Story(open_rig(), group_plan({"v": stored_type}, quantised=quantised), 1).tell(20, 20_000), 25)


@pytest.mark.parametrize("seed", range(10))
def test_epochs_and_generations(open_rig, seed):
    plan = group_plan({"v": TYPES[seed]})
    check(Story(open_rig(), plan, seed).tell(60, 10_000, EVENTFUL), 25)


def test_every_level_of_summary(open_rig):
    story = Story(open_rig(), group_plan({"v": "f4"}, elements=300_001), 5, ["even"])
    check(story.tell(8, 1, ["none"]).tell(1, 1, ["loss"]), 10)


def test_more_epochs_than_columns(open_rig):
    story = Story(open_rig(), group_plan({"v": "i2"}, elements=10), 1)
    story.tell(10, 10_000, ["none"]).tell(25, 3, ["config"]).tell(10, 10_000, ["none"])
    for points in (2, 20, 52, 60, 200):
        story.truth.check_all(story.rig.signal_reader(), *EVERYTHING, points)


@pytest.mark.parametrize("element", [0, 3, 4])
def test_one_element_of_an_array(open_rig, element):
    story = Story(open_rig(), group_plan({"v": "f4"}, elements=5), element).tell(30, 50_000, ["none", "bend"])
    truth, reader = Truth("f4"), story.rig.signal_reader("v", element)
    truth.add(story.truth.times_ns[element::5], story.truth.values[element::5])
    assert reader.extent() == truth.extent
    for start_ns, stop_ns in [EVERYTHING, *(truth.random_range(story.rng) for _ in range(20))]:
        truth.check_all(reader, start_ns, stop_ns, 64)
