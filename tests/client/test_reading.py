"""Reading in bounded memory, and the search that stands in for a count on a plain StreamHub."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline import Gap, Trace
from pipeline.client import reading
from pipeline.client.reading import RangeReader, nearest_sample
from pipeline.client.remote.plain import search_by_time
from tests.client.remote.plain_hub import FakeStreamHub
from tests.store.rig import EVERYTHING
from tests.viewer.stand_in import T0_NS, StandInHub, seeded

STEPS_NS = st.lists(st.sampled_from([0, 1, 1000, 10**12]), min_size=1, max_size=200)
"""Samples may share a time, and a dense burst may follow a long silence."""


def hub_of(steps_ns):
    times_ns = T0_NS + np.cumsum(steps_ns)
    gaps = [Gap(*times_ns[at - 1 : at + 1], "pause") for at in range(1, len(steps_ns)) if steps_ns[at] > 1000]
    return StandInHub({"v": Trace(times_ns, np.arange(len(times_ns)), tuple(gaps))})


@seeded
@given(STEPS_NS, st.integers(1, 30))
def test_a_search_by_time_finds_the_very_samples(steps_ns, count):
    hub, values = hub_of(steps_ns), list(range(len(steps_ns)))
    assert search_by_time(hub, "v", *EVERYTHING, count, from_end=False).values.tolist() == values[:count]
    assert search_by_time(hub, "v", *EVERYTHING, count, from_end=True).values.tolist() == values[-count:]


@seeded
@given(STEPS_NS, st.integers(1, 30))
def test_blocks_have_each_sample_and_each_gap_once(steps_ns, block_samples):
    hub, blocks = hub_of(steps_ns), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "BLOCK_SAMPLES", block_samples)
        reader = RangeReader(hub, "v", *EVERYTHING)
        while not reader.is_done:
            blocks.append(reader.read().trace)
    assert max(map(len, blocks)) <= block_samples
    assert np.concatenate([block.values for block in blocks]).tolist() == list(range(len(steps_ns)))
    assert tuple(gap for block in blocks for gap in block.gaps) == hub.traces["v"].gaps
    assert not reader.has_expired


def test_a_plain_hub_is_read_by_count(monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_SAMPLES", 300)
    with FakeStreamHub(refuses_unknown=False) as base, pipeline.connect(base.url) as client:
        assert client.read_first("Ramp", *EVERYTHING, 3).values.tolist() == [0, 1, 2]
        assert client.read_last("Ramp", *EVERYTHING, 3).values.tolist() == [997, 998, 999]
        assert nearest_sample(client, "Ramp", int(client.read("Ramp").time_ns[77])).tolist() == [77]
        reader, values = RangeReader(client, "Ramp", *EVERYTHING), []
        while not reader.is_done:
            values += reader.read().trace.values.tolist()
    assert (values, reader.has_expired) == (list(range(1000)), False)
