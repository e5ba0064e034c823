"""Our client against a hub that lacks our additions."""

import numpy as np
import pytest

import pipeline
from pipeline import PipelineError
from pipeline.errors import UnknownSignalError
from tests.client.remote.plain_hub import START_S, FakeStreamHub

START_NS = START_S * 10**9


@pytest.fixture(params=[False, True], ids=["ignores", "refuses"])
def base(request):
    with FakeStreamHub(refuses_unknown=request.param) as hub:
        yield hub


@pytest.fixture
def client(base):
    with pipeline.connect(base.url) as connection:
        yield connection


def test_sources_and_signals(client):
    assert [(s.id, s.label, s.total_received, s.total_lost) for s in client.sources()] == [
        ("s1", "rig", 10, 1)
    ]
    assert [(s.key, s.dtype, s.shape, s.unit, s.is_time) for s in client.signals()] == [
        ("s1:Time", np.uint64, (), "ns", True),
        ("s1:Ramp", np.int16, (100,), "V", False),
    ]
    client.keep(20)
    assert client.add_source("127.0.0.1:2", "other") == "s2"
    client.remove_source("other")
    assert [source.id for source in client.sources()] == ["s1"]
    with pytest.raises(PipelineError, match="lacks the source setting clock"):
        client.add_source("127.0.0.1:2", clock="utc")


def test_queries_are_made_of_zoom(base, client):
    trace = client.read("rig:Ramp")
    assert (trace.values.dtype, trace.values.tolist()) == (np.int16, list(range(1000)))
    assert client.extent("Ramp") == (START_NS, trace.time_ns[-1])
    assert client.read("Ramp", trace.time_ns[5], trace.time_ns[7]).values.tolist() == [5, 6, 7]
    assert client.latest("Ramp", 0.002).values.tolist() == [997, 998, 999]
    measured = client.measure("Ramp")
    assert (measured.count, measured.minimum, measured.maximum, measured.mean) == (1000, 0, 999, 499.5)
    cut, whole = client.envelope("Ramp", points=100), client.envelope("Ramp", points=1000)
    assert (len(cut), cut.resolution_ns > 0, len(whole), whole.resolution_ns) == (100, True, 1000, 0)
    assert (client.extent("Time"), len(client.read("Time"))) == (None, 0)
    with pytest.raises(UnknownSignalError, match="did you mean 'Ramp'"):
        client.read("Rump")

    blocks = client.blocks("Ramp", 0)
    base.count = 1003
    assert [block.values.tolist() for block in blocks] == [[1000, 1001, 1002]]


def test_the_one_trigger(base, client):
    trigger = client.trigger().set("rig:Ramp", threshold=3, mode="single").arm()
    (sent,) = [command for command in base.commands if command["type"] == "setTrigger"]
    assert (sent["signal"], sent["threshold"], sent["windowSec"], "kind" in sent) == ("s1:Ramp", 3, 1, False)
    assert trigger.status().state == "armed"
    capture = trigger.force().wait(30)
    assert (capture.time_ns, capture["Ramp"].values.tolist()) == (
        START_NS + 488_281_250,
        list(range(498, 508)),
    )
    assert (trigger.status().state, trigger.last().number) == ("triggered", capture.number)
    for refused in (client.trigger("other").arm, trigger.lock, lambda: trigger.set("Ramp", kind="start")):
        with pytest.raises(PipelineError, match="only StreamHub's protocol"):
            refused()


def test_it_has_no_recorder(client):
    for ask in (client.recorder().status, client.shots().list, lambda: client.shots().open(1)):
        with pytest.raises(PipelineError, match="this hub has no recorder"):
            ask()
