"""The trigger as a script uses it. Its kinds are tested with the trigger process."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pipeline
from pipeline import PipelineError
from pipeline.errors import HubUnavailableError
from pipeline.protocol.triggers import TriggerSettings
from tests.client.producer import burst, held

TIMEOUT_S = 30
SHOT = {"window_s": 0.01, "pre_percent": 20, "mode": "single"}


@pytest.fixture(autouse=True)
def _forget_triggers(client):
    yield
    for status in client.triggers():
        trigger = client.trigger(status.name)
        trigger.lock(False)
        trigger.remove()


def test_a_single_shot_is_whole_and_is_held(client, produce):
    producer = produce(burst("int32"))
    trigger = client.trigger().set("rig:v", threshold=49_999.25, **SHOT)
    assert (trigger.status().state, trigger.last()) == ("idle", None)
    assert trigger.arm().status().state == "armed"
    producer.play_ramp(300)
    capture, times_ns = trigger.wait(TIMEOUT_S), held(client, "v", 300_000).time_ns
    assert (capture.cause, capture.missing, capture.summaries_only) == ("signal", (), ())
    assert capture.time_ns == times_ns[49_999] + 250
    assert (capture.start_ns, capture.stop_ns) == (capture.time_ns - 2 * 10**6, capture.time_ns + 8 * 10**6)
    assert list(capture) == [f"{producer.source_id}:Time", f"{producer.source_id}:v"]
    assert capture["v"].values.dtype == np.int32
    assert np.array_equal(capture["v"].values, np.arange(48_000, 58_000))
    assert np.array_equal(capture["rig:v"].time_ns, times_ns[48_000:58_000])

    last = client.trigger().last(["v[0]"])
    assert (last.number, last["v[0]"].values.tolist()) == (capture.number, list(range(48_000, 58_000, 1000)))
    status = trigger.status()
    assert (status.state, status.latched) == ("triggered", (capture.time_ns, 2 * 10**6, 8 * 10**6))
    with pytest.raises(TimeoutError, match="'default' is triggered"):
        trigger.wait(0.05)

    forced = trigger.force().wait(TIMEOUT_S, ["v"])
    assert (forced.cause, forced.time_ns) == ("forced", times_ns[-1])
    assert np.array_equal(forced["v"].values, np.arange(297_999, 300_000))
    assert [(span.source_id, span.stop_ns) for span in forced.missing] == [
        (producer.source_id, forced.stop_ns)
    ]


def test_named_triggers_each_give_every_capture_in_turn(client, produce):
    producer = produce(burst("int32"))
    pulses = client.trigger("pulses").set("v", threshold=0.5, window_s=0.01, holdoff_s=0).arm()
    tall = client.trigger("tall").set("v", threshold=3.5, **SHOT).arm()
    heights = [each for height in range(1, 6) for each in [0] * 40 + [height]] + [0] * 200
    producer.play({"v": np.full(1000, height)} for height in heights)
    captures = [pulses.wait(TIMEOUT_S) for _ in range(5)]
    assert [capture["v"].values.max() for capture in captures] == [1, 2, 3, 4, 5]
    assert all(earlier.number < later.number for earlier, later in itertools.pairwise(captures))
    assert tall.wait(TIMEOUT_S)["v"].values.max() == 4
    counts = {status.name: status.capture_count for status in client.triggers()}
    assert counts == {"default": 0, "pulses": 5, "tall": 1}


def test_every_setting_comes_back_and_set_replaces_them_all(client):
    settings = {"edge": "both", "threshold": -1.5, "hysteresis": 0.25, "window_s": 2.5, "pre_percent": 75}
    settings |= {"mode": "auto", "holdoff_s": 3, "kind": "mask", "upper": 7, "crossing": "enter"}
    settings |= {"longer_s": 1e-6, "shorter_s": 0.5, "mask": 2**64 - 1, "pattern": 2**63 + 1}
    settings |= {"qualifier": {"signal": "Ip", "above": 5e4}}
    trigger = client.trigger("all").set("Flags", **settings)
    assert trigger.status().settings == TriggerSettings(signal="Flags", **settings)
    assert trigger.set("Other").status().settings == TriggerSettings(signal="Other")


def test_stop_disarm_lock_and_remove(client):
    trigger = client.trigger("shot").set("Ip")
    trigger.stop()
    trigger.lock()
    for refused in (lambda: trigger.set("Other"), trigger.disarm, trigger.force, trigger.remove):
        with pytest.raises(PipelineError, match="'shot' is locked"):
            refused()
    status = trigger.arm().status()
    assert (status.state, status.stopped, status.locked, status.settings.signal) == (
        "armed",
        True,
        True,
        "Ip",
    )
    trigger.lock(False)
    trigger.stop(False)
    trigger.disarm()
    status = trigger.status()
    assert (status.state, status.stopped, status.locked) == ("idle", False, False)
    trigger.remove()
    for refused in (trigger.status, trigger.arm):
        with pytest.raises(PipelineError, match="no trigger 'shot'"):
            refused()


def test_bad_settings_are_refused_and_a_time_out_says_what_is_in_the_way(client):
    trigger = client.trigger()
    for settings, complaint in [
        ({"window_s": 601}, "window_s"),
        ({"kind": "runt"}, "upper"),
        ({"x": 1}, "x"),
    ]:
        with pytest.raises(PipelineError, match=f"bad trigger: .*{complaint}"):
            trigger.set("Ip", **settings)
    with pytest.raises(PipelineError, match="1 to 64"):
        client.trigger("").arm()
    with pytest.raises(TimeoutError, match=r"no capture in 0\.3 s; trigger 'default' is armed; .*Absent"):
        trigger.set("Absent").arm().wait(0.3)


def test_closing_the_connection_ends_a_wait(where):
    with pipeline.connect(where) as other, ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(other.trigger().wait)
        other.close()
        with pytest.raises(HubUnavailableError, match="closed"):
            waiting.result(TIMEOUT_S)
