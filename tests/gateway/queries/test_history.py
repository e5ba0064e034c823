"""Queries that pass from short rings to the history, through a real gateway."""

from contextlib import suppress

import numpy as np
import psutil
import pytest

import pipeline
from pipeline.client.local import LocalHub
from pipeline.store.query.signal_reader import SignalReader
from tests.gateway.producers import play, stream, waves
from tests.support.hub import RunningHub
from tests.support.waiting import wait_until
from tests.support.websocket import WebSocketClient

SIGNALS = waves(["Flat", "Ramp"], "float32", 1000, 1e6)
UPDATES, LOST = 3000, range(100, 110)
RAMP = np.delete(np.arange(1000 * UPDATES), np.s_[100_000:110_000])


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    short = {"window_s": 0.1, "ring_temporal_samples": 1000, "ring_scalar_samples": 1}
    running = RunningHub(tmp_path_factory.mktemp("hub"), history_bytes=2**30, **short)
    yield running
    running.stop()


def play_both(streamer, updates):
    def values(k):
        return {"Time": k * 10**6, "Flat": np.full(1000, 5.0), "Ramp": 1000 * k + np.arange(1000)}

    play(streamer, updates, 10**6, values)


def wait_for_disk(hub, key, newest):
    def is_there():
        with suppress(pipeline.PipelineError), pipeline.open(hub.state().history_dir) as history:
            return history.measure(key).maximum == newest

    wait_until(is_there, poll_s=0.1)


@pytest.fixture(scope="module")
def first_ns(hub):
    """Of source `rig`, whose rings have lost the first second."""
    with WebSocketClient(hub.url) as client, stream(client, SIGNALS, LOST, label="rig") as (source, streamer):
        for first in range(0, UPDATES, 1000):
            play_both(streamer, range(first, first + 1000))
            wait_for_disk(hub, "rig:Ramp", 1000 * (first + 1000) - 1)
    with LocalHub(hub.run_dir) as local:
        first_ns, last_ns = local.extent("rig:Ramp")
        rings = SignalReader(local.store(source), "Ramp")
        assert rings.count(first_ns, first_ns + 10**9) == 0 < rings.count(first_ns, last_ns)
    return first_ns


@pytest.mark.parametrize("width_s", [10, 0.1, 0.02])
def test_a_loss_shows_at_each_zoom(client, first_ns, width_s):
    middle_s = first_ns / 1e9 + 0.105
    trace = client.trace("rig:Flat", t0=middle_s - width_s / 2, t1=middle_s + width_s / 2, n=2400)
    (gap,) = trace["gaps"]
    assert (gap["cause"], gap["lost"], set(trace["v"])) == ("loss", 10, {5.0})
    assert gap["t0"] - first_ns / 1e9 == pytest.approx(0.099999, abs=5e-7)
    assert gap["t1"] - gap["t0"] == pytest.approx(0.010001, abs=5e-7)
    assert not any(gap["t0"] < time_s < gap["t1"] for time_s in trace["t"])


def test_measurements_are_exact_across_summaries_and_into_the_rings(client, first_ns):
    edges = [(edge - 5, edge + 5) for edge in (256, 4096, 65_536, 1_048_576)]
    for first, last in [(1020, 1030), *edges, (110_000, RAMP[-1])]:
        span = {"startNs": first_ns + 1000 * first, "stopNs": first_ns + 1000 * int(last)}
        found = client.ask("measure", "measurement", signals="rig:Ramp", **span)["signals"]["rig:Ramp"]
        expected = [last - first + 1, first, last, (first + last) / 2, 0]
        assert [found[name] for name in ("count", "min", "max", "mean", "resolutionNs")] == expected


def test_zoom_has_no_seam_and_keeps_its_limit(client, first_ns):
    raw = client.trace("rig:Ramp", t0=first_ns / 1e9 + 0.9999995, t1=first_ns / 1e9 + 2.5000005)
    assert (np.array_equal(raw["v"], np.arange(1_000_000, 2_500_001)), raw["gaps"]) == (True, [])
    outline = client.trace("rig:Ramp", n=2400)
    assert (outline["v"][0], outline["v"][-1], len(outline["gaps"])) == (0, RAMP[-1], 1)
    assert np.allclose(np.array(outline["t"]) - first_ns / 1e9, np.array(outline["v"]) / 1e6, 0, 5e-7)
    # A column takes whole rows of summaries, so it may reach half its width into the next.
    assert sorted(np.diff(outline["t"]))[-2] / 1.5 <= outline["resolution"] < 0.003
    assert client.trace("rig:Ramp[7]")["v"] == RAMP[7::1000].tolist()
    assert "MaxZoomPoints" in client.zoom("rig:Ramp")["message"]


def test_a_read_in_parts_has_every_sample_once(hub, first_ns):
    with pipeline.connect(hub.url) as remote:
        trace = remote.read("rig:Ramp")
    assert np.array_equal(trace.values, RAMP)
    assert np.array_equal(trace.time_ns, first_ns + 1000 * RAMP)
    assert [(gap.cause, gap.lost_updates) for gap in trace.gaps] == [("loss", 10)]


def test_an_overrun_is_a_gap_in_json_and_in_frames(hub, client):
    recorder = psutil.Process(hub.pid("recorder"))
    with stream(client, SIGNALS, label="lapped") as (source, streamer):
        play_both(streamer, range(200))
        wait_for_disk(hub, "lapped:Ramp", 199_999)
        recorder.suspend()
        try:
            play_both(streamer, range(200, 2400))
        finally:
            recorder.resume()
        wait_for_disk(hub, "lapped:Ramp", 2_399_999)
    client.ask("removeSource", "done", id=source, ack=True)  # Or the rings' summaries would fill the gap.
    client.ask("addSource", "done", addr=f"127.0.0.1:{streamer.port}", label="lapped", ack=True)
    assert [gap["cause"] for gap in client.trace("lapped:Ramp", n=100)["gaps"]] == ["overrun"]
    with pipeline.connect(hub.url) as remote:
        trace = remote.read("lapped:Ramp")
    assert [(gap.cause, gap.start_ns) for gap in trace.gaps] == [("overrun", trace.time_ns[199_999])]
