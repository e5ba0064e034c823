"""Raw UDP sources on a real hub, by every way of adding one."""

import json
import socket
from contextlib import suppress

import numpy as np
import pytest

import pipeline
from tests.support import marte
from tests.support.hub import free_port, refusal, streamhub
from tests.support.marte import records, sender, write_cfg
from tests.support.waiting import wait_until


def udp_port():
    return free_port(socket.SOCK_DGRAM)


def assert_arrive(client, label, made):
    def has_all():
        with suppress(pipeline.PipelineError):
            return len(client.read(f"{label}:Counter")) >= len(made)

    wait_until(has_all)
    for name in made.dtype.names:
        assert client.read(f"{label}:{name}").values.tobytes() == made[name].tobytes(), name


def notes(hub):
    return " ".join(note for source in hub.status()["sources"] for note in source["notes"])


@marte.needs_shared
def test_real_datagrams_arrive_as_the_file_writer_wrote_them_in_both_modes(hub):
    with pipeline.connect(str(hub.run_dir)) as client:
        for mode, label, lost in (("realtime", "Scope", []), ("independent", "independent.Scope", [82])):
            port, cfg = udp_port(), marte.SHARED / f"marte2-live/{mode}.cfg"
            # They are sent only roughly in time, and the default clock would follow that rate.
            options = "--marte-cfg", cfg, "--listen", f":{port}", "--clock", "fixed"
            assert hub.cli("source", "add", *options).returncode == 0
            marte.send(marte.recorded_datagrams(mode), port)
            written = marte.recorded_values(mode)
            assert len(written) == 500
            assert_arrive(client, label, written)
            wave = client.read(f"{label}:Wave")
            stamps_ns = written["Time"].astype(np.int64) * 1000 + np.arange(10) * 100_000
            assert np.array_equal(wave.time_ns - wave.time_ns[0], stamps_ns.ravel() - stamps_ns[0, 0])
            assert [gap.lost_updates for gap in wave.gaps] == lost


def test_up_hears_every_sender_from_the_moment_that_it_is_ready(start_hub, tmp_path):
    ports = {label: udp_port() for label in ("one.Out", "Fast", "two.Out")}
    one = write_cfg(tmp_path / "one.cfg", sender(ports["one.Out"]), sender(ports["Fast"], "Fast"))
    two = write_cfg(tmp_path / "two.cfg", sender(ports["two.Out"], address="192.0.2.1"))
    hub = start_hub("--marte-cfg", str(one), "--marte-cfg", str(two))
    marte.send(records(range(1, 30)), ports["Fast"])
    deafness = f"the application sends to 192.0.2.1, so nothing will arrive on 127.0.0.1:{ports['two.Out']}"
    assert f"Warning: two.Out: {deafness}" in hub.output
    assert deafness in notes(hub)
    with pipeline.connect(hub.url) as client:
        assert_arrive(client, "Fast", records(range(1, 30)))
        for label in ("one.Out", "two.Out"):
            marte.send(records(range(5, 20)), ports[label])
            assert_arrive(client, label, records(range(5, 20)))
    wait_until(lambda: deafness not in notes(hub))


def test_a_remote_script_adds_one_that_is_saved_and_survives_kills(hub, tmp_path):
    port, made = udp_port(), records(range(1, 41))
    cfg = write_cfg(tmp_path / "app.cfg", sender(port), sender(1, "Other"), marte.TIMER, gams=marte.CLOCK)
    with pipeline.connect(hub.url) as client:
        client.add_source(label="rig", marte_cfg=cfg, sender="Out", counter_signal="")
        cfg.unlink()
        wait_until(lambda: "nothing has arrived" in notes(hub), 60)
        marte.send(made[:20], port)
        assert_arrive(client, "rig", made[:20])
        settings = hub.state().sources[0].settings
        hub.kill("control")
        hub.kill("ingest")
        wait_until(lambda: "nothing has arrived" in notes(hub), 60)
        marte.send(made[20:], port)
        assert_arrive(client, "rig", made)
    assert hub.cli("source", "save").returncode == 0
    (entry,) = json.loads((hub.run_dir / "streamhub-data/sources.json").read_text())
    assert (entry["marteSignals"], entry["counterSignal"], entry["timerHz"]) == (marte.LAYOUT, "", 1000)
    hub.remove_source("rig")
    assert hub.cli("source", "reload").returncode == 0
    assert hub.state().sources[0].settings == settings


def test_a_wrong_length_is_reported_with_both_sizes_and_nothing_is_sent_back(hub, tmp_path):
    port = udp_port()
    with pipeline.connect(str(hub.run_dir)) as client, socket.socket(type=socket.SOCK_DGRAM) as application:
        application.bind(("127.0.0.1", port))
        cfg = write_cfg(tmp_path / "app.cfg", sender(port))
        with pytest.raises(pipeline.PipelineError, match=f"127.0.0.1:{port}: the port is in use"):
            client.add_source(marte_cfg=cfg)
        source = client.add_source(f":{(other := udp_port())}", marte_cfg=cfg)
        wait_until(lambda: "nothing has arrived" in notes(hub), 60)
        for _ in range(3):
            application.sendto(bytes(29), ("127.0.0.1", other))
        wait_until(lambda: hub.status()["sources"][0]["counters"]["wrong_length"] == 3)
        assert "a datagram had 29 bytes, but the cfg's signals take 25" in hub.cli("status").stdout
        client.remove_source(source)
        with pytest.raises(BlockingIOError):
            application.recv(1, socket.MSG_DONTWAIT)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("up --time-signal t", "--time-signal needs --marte-cfg"),
        ("up --marte-cfg absent.cfg", "there is no file absent.cfg"),
        ("source add", "either"),
        ("source add --marte-cfg app.cfg --label x", "--label names one source"),
    ],
)
def test_mistakes_get_one_line(tmp_path, arguments, words):
    write_cfg(tmp_path / "app.cfg", sender(1), sender(2, "Two"))
    assert words in refusal(streamhub(*arguments.split(), cwd=tmp_path))
