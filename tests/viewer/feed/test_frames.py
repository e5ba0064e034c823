"""What is read for a frame, and what is not read again."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline.client.live_view import with_neighbours
from pipeline.errors import HubUnavailableError, PipelineError
from pipeline.protocol.results import Gap, Trace
from pipeline.viewer.feed import frames
from pipeline.viewer.feed.frames import Fetcher
from pipeline.viewer.model.readings import PaneRequest, SignalRequest
from pipeline.viewer.model.timeline import Interval, Timeline
from tests.viewer.stand_in import T0_NS, StandInHub, trace_of


def request(first_ns, last_ns, keys=("a:x",), pane_id=1, **wanted):
    timeline = Timeline().fitted(Interval(T0_NS + first_ns, T0_NS + last_ns))
    return PaneRequest(pane_id, tuple(SignalRequest(key, **wanted) for key in keys), timeline, 100)


def read(hub, asked, fetcher=None):
    return (fetcher or Fetcher()).fetch(hub, [asked]).readings[1, "a:x"]


def test_a_view_between_slow_samples_gets_the_one_before_and_the_one_after():
    hub = StandInHub({"a:x": trace_of(range(10), 60 * 10**9)})
    assert read(hub, request(150 * 10**9, 150 * 10**9 + 100)).trace.values.tolist() == [2, 3]


def test_the_neighbour_is_the_nearest_sample_of_a_dense_burst():
    times_ns = np.r_[0:100_000, 10**8 : 10**8 + 100_000]
    hub = StandInHub({"a:x": Trace(T0_NS + times_ns, np.random.default_rng(0).normal(size=200_000))})
    assert (read(hub, request(10**7, 10**7 + 100)).trace.time_ns - T0_NS).tolist() == [99_999, 10**8]


def test_samples_beyond_a_gap_do_not_stretch_the_scale():
    hub = StandInHub({"a:x": trace_of([1e9, 1, 2], 1000, gaps=(Gap(T0_NS, T0_NS + 1000, "loss"),))})
    assert read(hub, request(500, 1500)).trace.values.tolist() == [1, 2]


def test_a_neighbour_may_be_a_signalling_nan_of_an_earlier_type():
    hub = StandInHub({"a:x": trace_of(np.array([0x7FA00000, 0], "u4").view("f4"), 10**9)})
    empty = Trace(np.empty(0, np.int64), np.empty(0, np.float64))
    view = Interval(T0_NS + 1000, T0_NS + 2000)
    trace = with_neighbours(hub, "a:x", empty, view, hub.runs("a:x"), 10)
    assert np.array_equal(trace.values, [np.nan, 0], equal_nan=True)


def test_a_held_view_fills_in_and_then_outlives_the_rings():
    hub, fetcher = StandInHub({"a:x": trace_of(range(5), 10)}), Fetcher()
    assert len(read(hub, request(0, 100), fetcher).trace) == 5
    hub.traces["a:x"] = trace_of(range(50), 10)
    assert len(read(hub, request(0, 100), fetcher).trace) == 11
    hub.traces["a:x"], hub.queries = Trace(np.array([T0_NS + 10**9]), np.zeros(1)), 0
    assert len(read(hub, request(0, 100), fetcher).trace) == 11
    assert hub.queries == 0


def test_a_signal_that_has_gone_or_is_empty_leaves_the_others():
    hub = StandInHub({"a:x": trace_of([1], 1), "a:empty": trace_of([], 1)})
    readings = Fetcher().fetch(hub, [request(0, 100, ("a:gone", "a:empty", "a:x"))]).readings
    assert (readings[1, "a:gone"].trace, readings[1, "a:empty"].trace) == (None, None)
    assert len(readings[1, "a:x"].trace) == 1


def test_a_refusal_costs_one_pane_and_a_lost_hub_the_frame():
    hub = StandInHub({"a:x": trace_of([1], 1), "a:y": trace_of([1], 1)})
    envelopes, requests = hub.envelopes, [request(0, 100), request(0, 100, ("a:y",), 2)]

    def refuse(keys, *rest):
        if keys == ["a:x"]:
            raise error
        return envelopes(keys, *rest)

    hub.envelopes, error = refuse, PipelineError("too\nmuch")
    readings = Fetcher().fetch(hub, requests).readings
    assert (readings[1, "a:x"].error, len(readings[2, "a:y"].trace)) == (r"too\nmuch", 1)
    error = HubUnavailableError("gone")
    with pytest.raises(HubUnavailableError):
        Fetcher().fetch(hub, requests)


def test_live_panes_set_the_edge_and_all_panes_the_extent():
    hub = StandInHub({"a:x": trace_of(range(11), 1000), "a:y": trace_of(range(3), 10**9)})
    live = replace(request(0, 100), timeline=Timeline(span_ns=1000))
    frame = Fetcher().fetch(hub, [live, request(0, 100, ("a:y",), 2)])
    assert frame.readings[1, "a:x"].trace.values.tolist() == [9, 10]
    assert (frame.edge_ns, frame.extent) == (T0_NS + 10_000, Interval(T0_NS, T0_NS + 2 * 10**9))


@pytest.mark.parametrize("step_ns", [1, 10**9])
def test_a_profile_is_the_last_whole_update_of_its_view(step_ns):
    hub, fetcher = StandInHub({"a:x": trace_of(range(8), step_ns)}), Fetcher()
    live = replace(request(0, 100, elements=4), timeline=Timeline())
    assert read(hub, live, fetcher).vector.tolist() == [4, 5, 6, 7]
    whole = hub.traces["a:x"] = trace_of(range(12), step_ns)
    hub.traces["a:x[3]"] = Trace(whole.time_ns[3::4], whole.values[3::4])
    for last, expected in ((9, [4, 5, 6, 7]), (3, [0, 1, 2, 3]), (20, [8, 9, 10, 11])):
        assert read(hub, request(-1000, last * step_ns, elements=4), fetcher).vector.tolist() == expected
    assert read(hub, request(-1000, 2 * step_ns, elements=4), fetcher).vector is None
    assert read(hub, live, fetcher).vector.tolist() == [8, 9, 10, 11]


def test_bits_come_from_raw_samples_unless_there_are_too_many(monkeypatch):
    hub = StandInHub({"a:x": trace_of([0, 8, 2] * 1000, 1, "u1")})
    exact = read(hub, request(0, 3000, is_bits=True))
    monkeypatch.setattr(frames, "MAX_BIT_SAMPLES", 1000)
    rough = read(hub, request(0, 3000, is_bits=True))
    assert (exact.are_bits_exact, exact.bits.values.max()) == (True, 0b1010)
    assert (rough.are_bits_exact, rough.bits.values.max()) == (False, 0b1111)
