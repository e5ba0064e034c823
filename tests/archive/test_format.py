"""The format as its page describes it, and as earlier releases wrote it."""

import re
from pathlib import Path

import numpy as np
import pytest

import pipeline
from tests.archive.test_released import FOLDERS, sent
from tests.store.rig import group_plan
from tests.store.stories import Overruns

PAGE = Path(__file__).parents[2] / "docs/reference/archive-format.md"


def pieces_of_the_page():
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1], names)
    return names["pieces"]


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_the_pages_code_reads_each_version(folder):
    _, producer_ns, values = map(
        np.concatenate, zip(*pieces_of_the_page()(folder / "recording", "rig", "Uneven"), strict=True)
    )
    assert (producer_ns.tolist(), values.tobytes()) == (sent("Stamps").tolist(), sent("Uneven").tobytes())


@pytest.mark.parametrize("overruns", [False, True])
def test_the_pages_code_reads_what_the_package_reads(open_rig, disk_of, overruns):
    story = Overruns(open_rig(), group_plan({"v": "f4", "w": "u8"}), 3)
    disk = disk_of(story.rig, segment_bytes=50_000)
    for number in range(10):
        story.overrun(100) if overruns else story.tell(3, 3000)
        disk.catch_up(number)
    disk.copier.abandon()
    for name, truth in story.truths.items():
        wall_ns, producer_ns, values = map(
            np.concatenate, zip(*pieces_of_the_page()(disk.path, "rig", name), strict=True)
        )
        assert np.array_equal(wall_ns, truth.times_ns)
        assert values.tobytes() == truth.values.tobytes()
        assert np.array_equal(producer_ns, pipeline.open(disk.path).producer_times(name))
    assert (producer_ns[0], producer_ns[-1] < story.rig.next_ns) == (10**9, True)
