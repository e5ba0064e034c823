from types import SimpleNamespace

import numpy as np
import pytest
from pipeline.viewer.fetch import Fetcher, Request

from pipeline.store.results import Gap, Trace
from pipeline.viewer import fetch
from pipeline.viewer.model.timeline import Interval, Timeline
from tests.viewer.stand_in import T0_NS, StandInHub, trace_of


def request(first_ns, last_ns, keys=("a:x",)):
    return Request(keys, Timeline().fitted(Interval(T0_NS + first_ns, T0_NS + last_ns)), 100)


def test_time_stamps_get_no_lane_and_control_characters_are_spelled_out():
    hub = StandInHub({"a:Time": trace_of([0], 1), "a:x\n\x1b[2J": trace_of([0], 1)})
    (lane,) = Fetcher(hub).fetch(request(0, 100, ())).lanes
    assert (lane.key, lane.name) == ("a:x\n\x1b[2J", r"x\n\x1b[2J")


def test_one_slow_listing_does_not_put_off_the_next_but_two_do(monkeypatch):
    clock = SimpleNamespace(now_s=0.0, time_ns=lambda: T0_NS)
    clock.monotonic = lambda: clock.now_s
    monkeypatch.setattr(fetch, "time", clock)
    hub, listed_s = StandInHub({}), []

    def slow_signals():
        listed_s.append(clock.now_s)
        clock.now_s += 2
        return []

    hub.signals = slow_signals
    fetcher = Fetcher(hub)
    while clock.now_s < 60:
        fetcher.fetch(request(0, 100, ()))
        clock.now_s += 1
    assert listed_s == [0, 3, 43]


def test_a_view_between_slow_samples_gets_the_one_before_and_the_one_after():
    hub = StandInHub({"a:x": trace_of(range(10), 60 * 10**9)})
    reading = Fetcher(hub).fetch(request(150 * 10**9, 150 * 10**9 + 100)).readings["a:x"]
    assert reading.trace.values.tolist() == [2, 3]


def test_the_neighbour_is_the_nearest_sample_of_a_dense_burst():
    times_ns = np.r_[0:100_000, 10**8 : 10**8 + 100_000]
    hub = StandInHub({"a:x": Trace(T0_NS + times_ns, np.random.default_rng(0).normal(size=200_000))})
    reading = Fetcher(hub).fetch(request(10**7, 10**7 + 100)).readings["a:x"]
    assert (reading.trace.time_ns - T0_NS).tolist() == [99_999, 10**8]


def test_samples_beyond_a_gap_do_not_stretch_the_scale():
    gaps = (Gap(T0_NS, T0_NS + 1000, "loss"),)
    hub = StandInHub({"a:x": trace_of([1e9, 1, 2], 1000, gaps=gaps)})
    assert Fetcher(hub).fetch(request(500, 1500)).readings["a:x"].scale.labels == ("1", "2")


def test_a_held_view_fills_in_and_then_outlives_the_rings():
    hub = StandInHub({"a:x": trace_of(range(5), 10)})
    fetcher = Fetcher(hub)
    assert len(fetcher.fetch(request(0, 100)).readings["a:x"].trace) == 5
    hub.traces["a:x"] = trace_of(range(50), 10)
    assert len(fetcher.fetch(request(0, 100)).readings["a:x"].trace) == 11
    hub.traces["a:x"], hub.envelopes = Trace(np.array([T0_NS + 10**9]), np.zeros(1)), 0
    assert len(fetcher.fetch(request(0, 100)).readings["a:x"].trace) == 11
    assert hub.envelopes == 0


def test_a_signal_that_has_gone_or_is_empty_leaves_the_others(caplog):
    hub = StandInHub({"a:x": trace_of([1], 1), "a:empty": trace_of([], 1)})
    readings = Fetcher(hub).fetch(request(0, 100, ("a:gone", "a:empty", "a:x"))).readings
    assert readings["a:gone"].error == "there is no signal 'a:gone'"
    assert readings["a:empty"].trace is None
    assert len(readings["a:x"].trace) == 1
    assert not caplog.records


@pytest.mark.parametrize("method", ["signals", "extent", "envelope"])
def test_an_unexpected_failure_is_logged_once(method, caplog):
    hub = StandInHub({"a:x": trace_of([1], 1)})
    setattr(hub, method, lambda *_: 1 / 0)
    fetcher = Fetcher(hub)
    fetcher.fetch(request(0, 100))
    fetcher.fetch(request(0, 200))
    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError]


def test_a_neighbour_may_be_a_signalling_nan_of_an_earlier_type():
    hub = StandInHub({"a:x": trace_of(np.array([0x7FA00000, 0], "u4").view("f4"), 10**9)})
    empty = Trace(np.empty(0, np.int64), np.empty(0, np.float64))
    view, extent = Interval(T0_NS + 1000, T0_NS + 2000), Interval(*hub.extent("a:x"))
    trace = fetch._with_neighbours(hub, "a:x", empty, view, extent, 10)
    assert np.array_equal(trace.values, [np.nan, 0], equal_nan=True)
