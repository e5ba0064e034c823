"""Captures through a real hub."""

import time

import numpy as np
import pytest

from pipeline import PipelineError, Signal, Streamer
from tests.analysis.detector_cases import CASES, US
from tests.client.producer import Producer, burst
from tests.support.waiting import wait_until
from tests.trigger.bench import Bench, flat, play, pulses_at, ramp, sample_at, step_at, wait_for_state

STEP_NS = 100_000
COUNTED = {"v": "float64", "n": "int32"}
KINDS = ["edge", "width", "window enter", "runt", "slope slow", "dropout", "mask pattern"]


def counted(shape):
    return lambda index: {"v": shape(index), "n": index}


@pytest.mark.parametrize("case", KINDS)
def test_each_kind_fires_at_its_known_instant(bench, case):
    settings, values, expected = CASES[case]
    settings = {
        name: value * STEP_NS / 1e9 / US if name.endswith("_s") else value for name, value in settings.items()
    }
    player = bench.player(types={"v": "int16", "n": "int32"})
    trigger = bench.armed("v", **{"threshold": 0} | settings)
    # It straddles two updates.
    player.play(0.2, counted(lambda index: np.array(values)[np.clip(index - 497, 0, len(values) - 1)]))
    capture = trigger.wait(10)
    assert sample_at(capture, "n", STEP_NS) == pytest.approx(497 + expected[0], abs=1e-4)
    assert (capture.missing, capture.summaries_only, capture.cause) == ((), (), "signal")
    assert len(capture["n"]) in (1000, 1001)


def test_a_level_that_is_crossed_in_a_lost_update_fires_and_says_so(bench):
    with Producer(burst("int32"), lost={50}) as producer:
        producer.join(bench.client, "ramp")
        edge = bench.armed("ramp:v", threshold=50_500, hysteresis=10_000, window_s=0.02)
        slope = bench.armed("ramp:v", "slope", kind="slope", threshold=40_000, upper=60_000, shorter_s=1)
        producer.play_ramp(100)
        capture = edge.wait(10)
    assert capture["v"].values[capture["v"].time_ns == capture.time_ns].tolist() == [51_000]
    assert [span.cause for span in capture.missing] == ["loss"]
    assert "first sample after a gap" in edge.status().notes[-1]
    wait_until(lambda: "whose duration a gap has hidden: 1" in str(slope.status().notes))
    assert slope.status().capture_count == 0


def test_the_gate_passes_over_an_edge_with_no_pre_window(bench):
    player = bench.player(types=COUNTED)
    trigger = bench.armed("v", window_s=0.5, pre_percent=80)
    player.play(0.2, counted(pulses_at(1000)))
    wait_until(lambda: trigger.status().buffer_fill == pytest.approx(0.5, abs=0.06))
    assert trigger.status().state == "armed"
    player.play(0.5, counted(pulses_at(3999, 4001)))
    assert sample_at(trigger.wait(10), "n", STEP_NS) == pytest.approx(4000.5)


def test_an_edge_from_before_the_arming_does_not_fire(bench):
    player = bench.player(types=COUNTED)
    player.play(0.2, counted(pulses_at(1500)))
    player.wait_until_stored()
    trigger = bench.armed("v")
    player.play(0.2, counted(pulses_at(2500)))
    assert sample_at(trigger.wait(10), "n", STEP_NS) == pytest.approx(2499.5)


def test_a_trigger_waits_for_a_signal_that_does_not_exist_yet(bench):
    trigger = bench.armed("late:v")
    assert "there is no signal 'late:v'" in trigger.status().notes[0]
    bench.player("late", COUNTED).play(0.2, counted(step_at(500)))
    assert sample_at(trigger.wait(10), "n", STEP_NS) == pytest.approx(499.5)


def test_a_qualifier_on_a_source_that_is_behind_is_waited_for(bench):
    probe = bench.player("probe", COUNTED, first_ns=(now_ns := time.time_ns()), clock="utc")
    plasma = bench.player("plasma", {"Ip": "float32"}, 1000, first_ns=now_ns, clock="utc")
    trigger = bench.armed("v", qualifier={"signal": "plasma:Ip", "above": 50e3})
    plasma.play(0.02, flat(0))
    probe.play(0.5, counted(pulses_at(1000, 2000, 3000)))
    plasma.play(0.48, lambda index: 60e3 * (index >= 150))
    assert sample_at(trigger.wait(10), "n", STEP_NS) == pytest.approx(1999.5)


def test_named_triggers_do_not_disturb_each_other(bench):
    player = bench.player(types=COUNTED)
    shot = bench.armed("n", "shot", threshold=2500, window_s=0.3)
    shot.lock()
    hunt = bench.armed("v", "hunt", mode="normal", window_s=0.01)
    for change in (shot.disarm, shot.force, shot.remove, shot.stop, lambda: shot.set("v")):
        with pytest.raises(PipelineError, match="'shot' is locked"):
            change()
    player.play(0.6, counted(pulses_at(1000, 2000, 3000, 4000)))
    assert [sample_at(hunt.wait(10), "n", STEP_NS) for _ in range(4)] == [999.5, 1999.5, 2999.5, 3999.5]
    assert sample_at(shot.wait(10), "n", STEP_NS) == 2500
    assert [(s.name, s.capture_count) for s in bench.client.triggers()] == [
        ("default", 0),
        ("shot", 1),
        ("hunt", 4),
    ]


def test_auto_mode_captures_a_quiet_signal(bench):
    player = bench.player()
    trigger = bench.armed("v", mode="auto")
    player.play(0.5, flat(0))
    first, second = trigger.wait(10), trigger.wait(10)
    assert (first.cause, second.time_ns - first.time_ns, len(second["v"]) // 10) == ("auto", 180_000_000, 100)


def test_a_short_capture_names_each_source_and_span(bench):
    lead = bench.player("lead", first_ns=(now_ns := time.time_ns()), clock="utc")
    dying = bench.player("dying", first_ns=now_ns, clock="utc")
    behind = bench.player("behind", first_ns=now_ns - 3600 * 10**9, clock="utc")
    silent = bench.player("silent")
    trigger = bench.armed("lead:v", window_s=0.5, threshold=1)
    play(0.3, {lead: step_at(2000), dying: ramp, behind: ramp})
    play(2.5, {lead: flat(1), behind: ramp})
    capture = trigger.wait(10)
    assert [(m.source_id, m.start_ns - now_ns, m.stop_ns - now_ns, m.cause) for m in capture.missing] == [
        (dying.id, 2999 * STEP_NS, 6000 * STEP_NS, "stalled"),
        (behind.id, 1000 * STEP_NS, 6000 * STEP_NS, "behind"),
        (silent.id, 1000 * STEP_NS, 6000 * STEP_NS, "silent"),
    ]
    assert np.array_equal(capture["dying:v"].values, np.arange(1000, 3000))
    assert f"lacks {dying.id} (dying) from +0.0999 to +0.4 s: stalled" in bench.hub.logs()


def test_scattered_losses_are_listed_one_by_one_and_lack_only_their_own_time(bench):
    player = bench.player(first_ns=time.time_ns(), clock="utc")
    trigger = bench.armed("v", window_s=1, pre_percent=0)
    player.play(0.2, step_at(1000))
    publish = player.streamer._publish
    for update in range(100):
        player.streamer._publish = (lambda _: None) if update % 4 == 1 and update < 80 else publish
        player.play(0.01, flat(1))
    missing = trigger.wait(30).missing
    assert [(m.cause, m.signals, m.samples, m.lacking_ns) for m in missing] == [("loss", (), 100, 10**7)] * 20


def test_a_healthy_slow_source_is_not_stalled_and_gives_its_last_value(bench):
    with Streamer([Signal("level", "float64")], port=0) as slow:
        slow_id = bench.client.add_source(f"127.0.0.1:{slow.port}", "slow")
        slow.wait_for_client(30)
        slow.send({"level": 7.5})
        wait_until(lambda: "level" in [signal.name for signal in bench.client.signals()])
        wait_until(lambda: bench.client.extent("level"))
        player = bench.player()
        trigger = bench.armed("v")
        player.play(0.4, step_at(2000))
        capture = trigger.wait(30)
    assert capture.missing == ()
    assert capture[f"{slow_id}:level"].values.tolist() == [7.5]
    assert capture["level"].time_ns[0] < capture.start_ns


def test_force_with_no_source_ends_in_an_empty_capture(bench):
    trigger = bench.client.trigger().set("", window_s=0.01, mode="single").force()
    assert len(trigger.wait(10)) == 0
    assert trigger.last() is None


def test_the_gate_shows_as_open_once_the_rings_have_widened(bench):
    bench.player().play(0.2, flat(0))
    trigger = bench.armed("v", window_s=600, pre_percent=0)
    wait_until(lambda: bench.hub.state().window_s == 600)
    wait_until(lambda: trigger.status().buffer_fill == 1)


def test_arming_passes_over_a_capture_that_was_under_way(bench):
    player = bench.player(types=COUNTED)
    trigger = bench.armed("v", window_s=0.3, pre_percent=0)
    player.play(0.2, counted(pulses_at(1500)))
    wait_for_state(trigger, "collecting")
    trigger.arm()
    player.play(0.4, counted(pulses_at(2500)))
    assert sample_at(trigger.wait(10), "n", STEP_NS) == pytest.approx(2499.5)


def test_a_signal_that_a_config_drops_is_said_to_be_awaited(bench):
    player = bench.player()
    trigger = bench.armed("v")
    player.play(0.2, flat(0))
    player.streamer.reconfigure([Signal("other", "int16")])
    wait_until(lambda: "no longer in its source's CONFIG" in "".join(trigger.status().notes))


def test_a_source_that_takes_over_a_bare_name_does_not_fire_on_its_past(bench):
    first = bench.player("first")
    trigger = bench.armed("v", pre_percent=0)
    second = bench.player("second", COUNTED)
    second.play(0.2, counted(pulses_at(500)))
    second.wait_until_stored()
    wait_until(lambda: f"on {first.id}:v, though 'v' could be" in "".join(trigger.status().notes))
    bench.client.remove_source(first.id)
    wait_until(lambda: not trigger.status().notes)
    second.play(0.2, counted(pulses_at(2500)))
    assert sample_at(trigger.wait(10), "n", STEP_NS) == pytest.approx(2499.5)


def test_a_burst_of_events_beyond_the_rate_is_reported(bench):
    player = bench.player()
    trigger = bench.armed("v", mode="normal", window_s=1e-4)
    player.play(0.5, lambda index: index % 2)
    wait_until(lambda: trigger.status().missed_triggers > 2000)
    assert "faster than they could be captured" in trigger.status().notes[-1]


def test_the_start_of_each_of_40_pulses_gives_a_capture(bench):
    player = bench.player(types={"n": "int32"})
    trigger = bench.armed("n", kind="start", mode="normal", window_s=0.05, pre_percent=50)
    for pulse in range(40):
        player.sent = 0
        player.play(0.05, lambda index, pulse=pulse: 1000 * pulse + index)
        capture = trigger.wait(10)
        after = capture["n"].values[capture["n"].time_ns >= capture.time_ns]
        assert np.array_equal(after, 1000 * pulse + np.arange(251))
        assert capture.missing == ()
        time.sleep(0.05)  # The producer's silence.
    assert wait_for_state(trigger, "armed").capture_count == 40


def test_a_capture_outlives_the_ring_and_is_freed_with_its_trigger(start_hub):
    hub = start_hub(window_s=0.01, ring_temporal_samples=1)
    with Bench(hub) as bench:
        player = bench.player(types={"n": "int32"}, rate_hz=1e6)
        trigger = bench.armed("n", threshold=200_000)
        player.play(3, ramp)
        capture = trigger.last()
        assert np.array_equal(capture["n"].values, np.arange(180_000, 280_001))
        assert len(bench.client.read("n", capture.stop_ns + 10**8, capture.stop_ns + 2 * 10**8)) == 0
        trigger.remove()
        wait_until(lambda: not len(bench.client.read("n", capture.start_ns, capture.stop_ns)))


def test_a_window_beyond_the_budget_is_announced_and_keeps_its_glitch(start_hub):
    with Bench(start_hub("--memory", "16M")) as bench:
        player = bench.player(types={"v": "float64"}, rate_hz=1e6)
        player.play(0.4, flat(0))
        trigger = bench.armed("v", window_s=2, pre_percent=10)
        assert f"only summaries of {player.id} (a)" in trigger.status().notes[0]
        player.play(2.2, pulses_at(500_000, 700_001))
        capture = trigger.wait(10)
        assert (capture.summaries_only, capture.missing) == ((player.id,), ())
        trace = capture["v"]
        assert trace.resolution_ns > 0
        assert np.diff(trace.time_ns[trace.values == 1]) == pytest.approx([200_001_000], rel=1e-3)


def test_ten_seconds_of_three_megasample_sources_come_back_whole(start_hub):
    with Bench(start_hub(window_s=1)) as bench:
        options = {"types": {"n": "int32"}, "rate_hz": 1e6}
        players = [bench.player("a", **options), bench.player("b", **options)]
        players.append(bench.player("utc", **options, clock="utc"))
        trigger = bench.armed("a:n", threshold=2_500_000, window_s=10)
        players[-1].first_ns = time.time_ns() - 10**9
        play(11.8, dict.fromkeys(players, ramp))
        capture = trigger.wait(30)
        assert (capture.missing, capture.summaries_only) == ((), ())
        for player in players:
            trace = capture[f"{player.id}:n"]
            assert (trace.gaps, np.unique(np.diff(trace.values)).tolist()) == ((), [1])
            assert trace.time_ns[0] - capture.start_ns < 1001
            assert capture.stop_ns - trace.time_ns[-1] < 1001
        assert capture["utc:n"].values[0] == pytest.approx(1_500_000, abs=100_000)


def test_a_capture_of_128_signals_comes_back_whole(bench):
    names = [f"c{number}" for number in range(128)]
    player = bench.player(types=dict.fromkeys(names, "int32"), rate_hz=25_000)
    trigger = bench.armed("c0", threshold=10_000, window_s=1)
    player.play(1.3, lambda index: {name: index + 10**6 * number for number, name in enumerate(names)})
    capture = trigger.wait(30)
    assert (capture.missing, capture.summaries_only) == ((), ())
    for number, name in enumerate(names):
        assert np.array_equal(capture[name].values - 10**6 * number, np.arange(5000, 30_001))
