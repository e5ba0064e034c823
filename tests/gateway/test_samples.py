"""Samples from a producer's socket to a WebSocket client, by push and by zoom."""

import itertools
import math
from pathlib import Path

import numpy as np
import pytest

from pipeline import Signal
from tests.gateway.producers import RAMP, play, play_ramp, stream, waves, whole_trace
from tests.support.waiting import wait_until
from tests.support.websocket import WebSocketClient

ISTTOK = Path(__file__).parents[3] / "shared/data/isttok"
ROUNDING_S = 5e-7
"""Of a difference between two float64 Unix times."""


def test_each_client_gets_the_same_new_samples_with_the_glitch_once(hub, client):
    def values(number):
        wave = np.sin((1000 * number + np.arange(1000)) / 300)
        wave[321] = 9 if number == 27 else wave[321]
        return {"Time": number * 10**7, "Wave": wave, "Count": number}

    signals = [*waves(["Wave"], "float32", 1000, 1e5), Signal("Count", "uint16")]
    with WebSocketClient(hub.url) as other, stream(client, signals) as (source, streamer):
        play(streamer, range(50), 10**7, values)
        for each in (client, other):
            wait_until(lambda each=each: 49 in each.pushed(source, "Count"))
            assert each.pushed(source, "Count") == list(range(50))
        trace = whole_trace(client, f"{source}:Wave", 50_000)
        pushes = [event["signals"]["Wave"] for event in client.seen("push") if "Wave" in event["signals"]]
        assert max(len(times) for times, _ in pushes) <= 50
        times, pushed = (np.concatenate(part).tolist() for part in zip(*pushes, strict=True))
        assert np.all(np.diff(times) > 0)
        assert set(zip(times, pushed, strict=True)) <= set(zip(trace["t"], trace["v"], strict=True))
        assert pushed.count(9) == 1
        wait_until(lambda: other.pushed(source, "Wave")[: len(pushed)] == pushed)

    with WebSocketClient(hub.url) as newcomer:
        newcomer.wait("stats")
        assert not newcomer.seen("push")


def test_zoom_takes_ranges_points_and_every_spelling_of_a_key(client):
    with stream(client, [*RAMP, Signal("a,b:c", "int8")], label="rack") as (source, streamer):
        play(
            streamer,
            range(20),
            10**7,
            lambda k: {"Time": k * 10**7, "Ramp": 1000 * k + np.arange(1000), "a,b:c": k},
        )
        key, awkward = f"{source}:Ramp", f"{source}:a,b:c"
        whole = whole_trace(client, key, 20_000)
        whole_trace(client, awkward, 20)
        assert (whole["v"], whole["gaps"], whole["resolution"]) == (list(range(20_000)), [], 0)
        assert client.trace(key, t0=whole["t"][1020], t1=whole["t"][1030])["v"] == list(range(1020, 1031))
        assert client.trace(key, t0=whole["t"][7], t1=whole["t"][7])["v"] == [7]
        assert client.trace(key, t0=1, t1=2)["v"] == []

        for asked, most in ((None, 2400), (100.5, 100), (1, 2)):
            envelope = client.trace(key, n=asked)
            assert most / 2 < len(envelope["v"]) <= most
            assert (envelope["v"][0], envelope["v"][-1]) == (0, 19_999)
            assert envelope["t"] == [whole["t"][index] for index in envelope["v"]]
            assert envelope["resolution"] >= 0.19999 / (most / 2)
        client.send("setMaxPoints", maxPoints=300)
        assert 150 < len(client.trace(key, n=None)["v"]) <= 300
        assert len(client.trace(key, n=-1)["v"]) == 20_000
        client.send("setMaxPoints", maxPoints=20_000)

        assert list(client.zoom(None, n=2)["signals"]) == [f"{source}:Time", key, awkward]
        keys = [awkward, "rack:Ramp", "Ramp", f"{key}[3]"]
        for spelling in (keys, ",".join(keys)):
            assert list(client.zoom(spelling, n=2)["signals"]) == keys
        assert client.trace(f"{key}[3]")["v"] == list(range(3, 20_000, 1000))
        partly = client.zoom([key, "rack:Rump"], n=2)
        assert list(partly["signals"]) == [key]
        assert "did you mean 'rack:Ramp'" in partly["unknown"]["rack:Rump"]


def test_non_finite_values_are_null_and_wide_integers_exact(client):
    sent, wide = [1, 2, math.nan, math.inf, 3], 9007199254740993
    with stream(client, [Signal("X", "float32"), Signal("Wide", "uint64")]) as (source, streamer):
        play(streamer, range(5), 10**7, lambda k: {"X": sent[k], "Wide": wide + 2 * k})
        trace = whole_trace(client, f"{source}:X", 5)
        assert (trace["v"], trace["invalidCount"]) == ([1, 2, None, None, 3], 2)
        envelope = client.trace(f"{source}:X", n=2)
        assert (envelope["v"], envelope["invalidCount"]) == ([1, 3], 2)
        ((start_s, stop_s),) = envelope["invalid"]
        assert start_s <= trace["t"][2] < trace["t"][3] <= stop_s
        wait_until(lambda: 3 in client.pushed(source, "X"))
        np.testing.assert_array_equal(client.pushed(source, "X"), sent)

        assert client.trace(f"{source}:Wide")["v"] == [wide + 2 * k for k in range(5)]
        assert client.trace(f"{source}:Wide", n=2)["v"] == [wide, wide + 8]


def test_lost_updates_are_a_marked_gap_at_every_zoom(client):
    with stream(client, waves(["Flat"], "float32", 1000, 1e6), lost=range(100, 110)) as (source, streamer):
        play(streamer, range(200), 10**6, lambda k: {"Time": k * 10**6, "Flat": np.full(1000, 5.0)})
        key = f"{source}:Flat"
        wait_until(lambda: client.ask("getStats", "stats")["sources"][source]["totalReceived"] == 190)
        assert client.ask("getStats", "stats")["sources"][source]["totalLost"] == 10
        times = whole_trace(client, key, 190_000)["t"]
        assert times[-1] - times[0] == pytest.approx(0.199999, abs=ROUNDING_S)
        gap = {"t0": times[99_999], "t1": times[100_000], "cause": "loss", "lost": 10}
        assert gap["t1"] - gap["t0"] == pytest.approx(0.010001, abs=ROUNDING_S)
        middle_s = gap["t0"] + 0.005
        for view_s in (10, 0.1, 0.02):
            trace = client.trace(key, t0=middle_s - view_s / 2, t1=middle_s + view_s / 2, n=None)
            assert (trace["gaps"], set(trace["v"])) == ([gap], {5})
            assert not any(gap["t0"] < time_s < gap["t1"] for time_s in trace["t"])


def test_a_source_that_is_added_again_starts_afresh(client):
    for first in (0, 100):
        client.events.clear()
        with stream(client, RAMP, label="again") as (source, streamer):
            play_ramp(streamer, range(first, first + 5))
            expected = list(range(1000 * first, 1000 * first + 5000))
            assert whole_trace(client, f"{source}:Ramp", 5000)["v"] == expected
            wait_until(lambda last=expected[-1]: last in client.pushed(source, "Ramp"))
            client.send("removeSource", id=source)
            assert client.zoom(f"{source}:Ramp")["type"] == "error"


@pytest.mark.skipif(not ISTTOK.exists(), reason="the ISTTOK shot is in ../shared, which is absent")
def test_a_tokamak_shot_comes_back_bit_for_bit(client):
    shot = np.load(ISTTOK / "isttok_47238_signals_data.npy")
    names = [f"Detector{row}" for row in range(32)]
    with stream(client, [Signal(name, "float32") for name in names]) as (source, streamer):
        play(streamer, range(733), 10**6, lambda k: dict(zip(names, shot[:, k], strict=True)))
        whole_trace(client, f"{source}:{names[-1]}", 733)
        traces = list(client.zoom(None)["signals"].values())
    assert np.array([trace["v"] for trace in traces]).tobytes() == shot.astype(np.float64).tobytes()
    np.testing.assert_allclose(np.diff([trace["t"] for trace in traces]), 1e-3, rtol=0, atol=ROUNDING_S)


def test_a_vector_is_pushed_by_element_and_its_toggle_leaves_no_gap(client):
    signals, times_ns = (
        [*waves(["Wave"], "int32", 10, 1e3), Signal("P", "int32", 3)],
        itertools.count(0, 10**7),
    )
    with stream(client, signals, label="toggled") as (source, streamer):

        def send_until_pushed(name):
            wanted = len(client.pushed(source, name)) + 9

            def send():
                time_ns = next(times_ns)
                streamer.send({"Time": time_ns, "Wave": [0] * 10, "P": [1, 2, 3]}, time_ns=time_ns + 10**7)
                return len(client.pushed(source, name)) >= wanted

            wait_until(send, poll_s=0.01)
            return set(client.pushed(source, name))

        assert send_until_pushed("P") == {1, 2, 3}
        client.send("setLayout", sourceId=source, signal="P", layout="vector")
        assert send_until_pushed("P[1]") == {2}
        client.send("setLayout", sourceId=source, signal="P", layout="burst")
        assert send_until_pushed("P") == {1, 2, 3}
        trace = whole_trace(client, f"{source}:Wave", next(times_ns) // 10**6)
        assert "config" not in [gap["cause"] for gap in trace.get("gaps", ())]
