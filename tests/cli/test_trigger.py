import json
import threading

import numpy as np

import pipeline
from pipeline import Signal, Streamer
from tests.support.hub import refusal, streamhub
from tests.support.waiting import wait_until
from tests.trigger.bench import Bench, ramp


def test_a_trigger_is_set_waited_for_and_saved_from_a_shell(hub, tmp_path):
    with Bench(hub) as bench:
        player = bench.player(types={"../n": "int32"})
        options = (
            "--name",
            "shot",
            "--threshold",
            "0,5k",
            "--window",
            "100 ms",
            "--mode",
            "single",
            "--arm",
            "--lock",
        )
        shown = hub.cli("trigger", "set", "a:../n", *options, "--while", "Time", "--below", 1e12).stdout
        assert "armed, filling 0%, locked" in shown
        assert "a:../n edge, rising, at 500 while Time < 1e+12" in hub.cli("status").stdout
        assert "is locked" in refusal(hub.cli("trigger", "disarm", "--name", "shot"))
        trigger = bench.client.trigger("shot")
        player.play(0.2, ramp)
        trigger.wait(10)
        file = tmp_path / "shot.npz"
        found = json.loads(hub.cli("trigger", "last", "--name", "shot", "--json", "--output", file).stdout)
        measured = found["signals"][f"{player.id}:../n"]
        assert (measured["count"], measured["minimum"], measured["mean"]) == (1001, 300, 800)
        with np.load(file) as saved:
            assert np.array_equal(saved[f"{player.id}:..%2Fn.values"], np.arange(300, 1301))
        assert "exists already" in refusal(hub.cli("trigger", "wait", "--name", "shot", "--output", file))
        assert hub.cli("trigger", "unlock", "--name", "shot").returncode == 0
        playing = threading.Thread(target=player.play, args=(3, ramp))
        playing.start()
        forced = hub.cli(
            "trigger", "wait", "--name", "shot", "--force", "--signal", "../n", "--timeout", 20
        ).stdout
        playing.join()
        assert "(forced)" in forced
        assert [line.split()[0] for line in forced.splitlines()[1:3]] == ["Signal", f"{player.id}:../n"]
        assert hub.cli("trigger", "remove", "--name", "shot").returncode == 0


def test_a_level_is_converted_to_the_signals_own_unit(hub):
    with (
        pipeline.connect(hub.run_dir) as client,
        Streamer([Signal("Ip", "float32", unit="kA")], port=0) as streamer,
    ):
        client.add_source(f"127.0.0.1:{streamer.port}", "coils")
        wait_until(client.signals)
        levels = "--threshold", "1.5MA", "--hysteresis", "200 A", "--holdoff", "1 sec", "--pre", "10%"
        assert "at 1500 kA" in hub.cli("trigger", "set", "Ip", "--name", "amps", *levels).stdout
        settings = client.trigger("amps").status().settings
        assert (settings.hysteresis, settings.holdoff_s, settings.pre_percent) == (0.2, 1, 10)
        client.trigger("amps").remove()


def test_a_remote_hub_is_named_by_its_url(hub):
    assert (
        streamhub("trigger", "set", "v", "--kind", "mask", "--mask", "0x30", "--hub", hub.url).returncode == 0
    )
    (status,) = json.loads(streamhub("trigger", "list", "--json", "--hub", hub.url).stdout)
    assert (status["settings"]["mask"], status["state"]) == (0x30, "idle")


def test_mistakes_get_one_line(hub):
    for arguments, complaint in [
        (("set", "v", "--window", 700), "--window: must be at most 600 s, not 700 s"),
        (("set", "v", "--window", "20m"), "--window: must be at most 600 s, not 1200 s"),
        (("set", "v", "--hysteresis", -1), "--hysteresis: must be at least 0"),
        (("set", "v", "--threshold", "2 mT"), "'--threshold': \"2 mT\" could be read in two ways"),
        (("set", "v", "--kind", "width"), "--longer: a width trigger needs"),
        (("set", "v", "--above", 1), "--while"),
        (("set", "v", "--mask", "high"), "0x05"),
        (("wait", "--name", "nobody"), "no trigger 'nobody'"),
        (("wait", "--timeout", 0.1), "no capture in 0.1 s; trigger 'default' is idle"),
        (("last",), "no capture yet"),
    ]:
        assert complaint in refusal(hub.cli("trigger", *arguments))
