"""The queries and subscriptions that we add, through a real gateway."""

import numpy as np
import pytest

from pipeline.gateway.subscriptions import MAX_SUBSCRIPTIONS
from tests.gateway.producers import RAMP, play_ramp, stream, whole_trace
from tests.support.waiting import wait_until
from tests.support.websocket import SlowClient, WebSocketClient


def last_of(view, key="Ramp"):
    return key in view["traces"] and view["traces"][key].values[-1:].tolist()


def test_hello_gives_the_protocol_and_the_clients_right(client):
    expected = {"type": "hello", "reqId": "a", "protocol": 1, "mayChange": True, "maxZoomPoints": 2_000_000}
    hello = client.ask("hello", "hello", reqId="a")
    assert hello.pop("runId")
    assert hello == expected


def test_queries_of_several_signals_in_seconds(client):
    with stream(client, RAMP) as (source, streamer):
        play_ramp(streamer, range(5))
        times_s = whole_trace(client, "Ramp", 5000)["t"]
    span = {"t0": times_s[1020], "t1": times_s[1030]}
    description = client.ask("describe", "description")
    assert [(s["sourceId"], s["dtype"], s["shape"]) for s in description["signals"]] == [
        (source, "uint64", []),
        (source, "int32", [1000]),
    ]
    extent = client.ask("getExtent", "extent")["signals"][f"{source}:Ramp"]
    assert (extent["t0"], extent["t1"]) == (times_s[0], times_s[-1])
    assert extent["stopNs"] - extent["startNs"] == 49_990_000
    measured = client.ask("measure", "measurement", signals="Ramp,Time,Absent", **span)
    expected = {"count": 11, "invalidCount": 0, "min": 1020, "max": 1030, "mean": 1025, "resolutionNs": 0}
    assert expected.items() <= measured["signals"]["Ramp"].items()
    assert (measured["signals"]["Time"]["mean"], list(measured["unknown"])) == (None, ["Absent"])
    samples = client.ask("read", "samples", signal="Ramp", **span)["traces"]["Ramp"]
    assert samples.values.tolist() == list(range(1020, 1031))
    assert client.ask("read", "error", signal="Absent")["code"] == "unknownSignal"
    assert "send follow first" in client.refusal("nextBlock", id=1)


def test_an_analysis_is_of_calibrated_values_and_takes_times_as_strings(client):
    with stream(client, RAMP) as (_, streamer):
        play_ramp(streamer, range(2))
        whole_trace(client, "Ramp", 2000)
    times_ns = [
        str(time_ns) for time_ns in client.ask("read", "samples", signal="Ramp")["traces"]["Ramp"].time_ns
    ]
    question = {
        "signal": "Ramp",
        "startNs": times_ns[10],
        "stopNs": times_ns[20],
        "atNs": [times_ns[15], "5"],
    }
    reply = client.ask("analyse", "analysis", scale=-2, offset=1, **question)
    expected = {"count": 11, "min": -39, "max": -19, "peakToPeak": 20, "mean": -29, "frequencyHz": None}
    assert (reply["values"], expected.items() <= reply["figures"].items()) == ([-29, None], True)
    assert "figures" not in client.ask("analyse", "analysis", figures=False, **question)
    whole = client.ask("analyse", "analysis", scale=-2, offset=1, whole=True, **question)
    assert (whole["figures"], whole["partial"]) == (reply["figures"], False)
    assert "no analysis is unfinished" in client.refusal("analyseMore")
    assert "scale" in client.refusal("analyse", scale=0, **question)
    assert client.ask("analyse", "error", signal="Absent")["code"] == "unknownSignal"


def test_a_subscription_can_have_its_neighbours_or_just_the_newest_samples(client):
    def values(**fields):
        return client.ask("subscribe", "view", id=0, signals=["Ramp"], **fields)["traces"][
            "Ramp"
        ].values.tolist()

    with stream(client, RAMP, lost={3}) as (_, streamer):
        play_ramp(streamer, range(5))
        whole_trace(client, "Ramp", 4000)
    time_ns = int(client.ask("read", "samples", signal="Ramp")["traces"]["Ramp"].time_ns[7])
    between = {"startNs": time_ns + 1000, "stopNs": time_ns + 2000}
    assert (values(**between), values(neighbours=True, **between)) == ([], [7, 8])
    assert values(newest=1) == [4999]
    assert values(newest=1002) == [2998, 2999, *range(4000, 5000)]
    assert values(newest=2, stopNs=time_ns + 1500 * 1000 * 1000 * 1000) == [4998, 4999]
    assert values(newest=2, stopNs=time_ns) == []  # No update was whole by then.
    assert len(values(newest=65_536)) == 4000
    assert "newest" in client.refusal("subscribe", id=0, signals=["Ramp"], newest=1, windowSec=1)


def test_subscriptions_follow_their_own_ranges_with_gaps_and_only_for_their_subscriber(hub, client):
    with WebSocketClient(hub.url) as viewer, SlowClient(hub.port) as slow:
        viewer.send("setPush", live=False)
        viewer.send("subscribe", id="live", signals=["Ramp", "Absent"], windowSec=0.2, n=100)
        assert list(viewer.wait("view")["unknown"]) == ["Ramp", "Absent"]
        with stream(client, RAMP, lost={30}) as (_, streamer):
            slow.send("setPush", live=False)
            slow.send("subscribe", id=0, signals=["Ramp"], n=200_000, rateHz=60)
            play_ramp(streamer, range(40))
            live = viewer.wait("view", test=lambda view: last_of(view) == [39_999])
            trace = live["traces"]["Ramp"]
            assert (live["stopNs"], live["stopNs"] - live["startNs"]) == (trace.time_ns[-1], 2 * 10**8)
            assert (50 < len(trace) <= 100, trace.values.dtype, trace.values[0]) == (True, np.int32, 19_999)
            assert [(gap.cause, gap.stop_ns - gap.start_ns) for gap in trace.gaps] == [("loss", 10_010_000)]

            span = {"startNs": live["stopNs"] - 20_000, "stopNs": live["stopNs"]}
            viewer.send("subscribe", id="fixed", reqId=1, signals=["Time"], **span)
            viewer.wait("view", test=lambda view: view["reqId"] == 1)
            viewer.send("subscribe", id="fixed", reqId=2, signals=["Ramp"], **span)
            viewer.send("subscribe", id="gone", signals=["Ramp"])
            viewer.ask("unsubscribe", "done", id="gone", ack=True)
            fixed = viewer.wait("view", test=lambda view: view["reqId"] == 2)
            assert fixed["traces"]["Ramp"].values.tolist() == [39_997, 39_998, 39_999]
            mark = len(viewer.events)
            play_ramp(streamer, range(40, 140))
            viewer.wait("view", mark, lambda view: last_of(view) == [139_999])
            assert {view["id"] for view in viewer.seen("view", mark)} == {"live"}
            assert not viewer.seen("push")

            # What the socket's buffers took, the one that was waiting, and then the present.
            backlog = [slow.read_until("view")]
            while last_of(backlog[-1]) != [139_999]:
                backlog.append(slow.read_until("view"))
            assert sum(len(view["traces"].get("Ramp", ())) > 40_000 for view in backlog) <= 2

            viewer.ask("setPush", "done", live=True, ack=True)
            play_ramp(streamer, range(140, 142))
            wait_until(lambda: viewer.seen("push"))
    assert not client.seen("view")


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"signals": []}, "signals"),
        ({"windowSec": 1, "t0": 5}, "not both"),
        ({"n": 1_000_001, "signals": ["a", "b"]}, "MaxZoomPoints"),
        ({"rateHz": 0}, "rateHz"),
        ({"signals": list("abcdefghijklmnopq")}, "subscription 1 has ended: over 16 keys are unknown"),
    ],
)
def test_a_bad_subscription_is_refused(client, fields, complaint):
    assert complaint in client.refusal("subscribe", **{"id": 1, "signals": ["a"], **fields})


def test_subscriptions_are_limited(client):
    for number in [*range(MAX_SUBSCRIPTIONS), 0]:
        client.send("subscribe", id=number, signals=["a"])
    client.sync()
    assert not client.seen("error")
    assert f"{MAX_SUBSCRIPTIONS} subscriptions" in client.refusal("subscribe", id="more", signals=["a"])
