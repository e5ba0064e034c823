"""Replays into a real hub."""

import signal
import socket
import subprocess
import time

import numpy as np
import pytest

from pipeline.producer.replay.player import Playing
from tests.producer.listener import Listener
from tests.producer.replay.files import SHARED, assert_same_bits, needs_shared, write_filewriter
from tests.support.hub import STREAMHUB, refusal, streamhub

MS = 1_000_000
LIVE = [("Counter", "u4"), ("Time", "u4"), ("Sine", "f4"), ("Slow", "f8"), ("Wave", "i2", 10)]
REAL_FILES = {
    "marte2-live/realtime": (194, LIVE),
    "marte2-live/independent": (232, [("Trigger", "u1"), *LIVE]),
    "filewriter/ukaea_filewriter_output": (118, [*LIVE[:2], ("Signal3", "i1", 8)]),
    "filewriter/ukaea_filewriter_test": (80, LIVE[:2]),
}


def add(hub, ports, label, **settings):
    (port,) = ports
    hub.add_source(f"127.0.0.1:{port}", label, **{"clock": "fixed"} | settings)


@needs_shared
def test_marte2s_own_files_replay_exactly(hub, serve, arrived):
    paths = [
        path for name in REAL_FILES for path in SHARED.glob(f"{name}.*") if path.suffix in (".bin", ".csv")
    ]
    assert len(paths) == 6
    for number, path in enumerate(paths):
        add(hub, serve(path, Playing(speed=1 if "live" in path.parent.name else 20)), f"file{number}")
    for number, path in enumerate(paths):
        header_bytes, fields = REAL_FILES[f"{path.parent.name}/{path.stem}"]
        records = np.fromfile(path.with_suffix(".bin"), fields, offset=header_bytes)
        time_ns = (records["Time"] - records["Time"][0]).astype(int) * 1000
        origin_ns = arrived(f"file{number}:Time", len(records)).time_ns[0]
        for name in records.dtype.names:
            expected = records[name].ravel()
            if path.suffix == ".csv" and expected.dtype.kind == "f":
                column = records.dtype.names.index(name)
                expected = np.loadtxt(path, expected.dtype, delimiter=";", usecols=column)
            trace, elements = arrived(f"file{number}:{name}", len(expected)), records[name][0].size
            assert_same_bits(trace.values, expected)
            assert np.array_equal(trace.time_ns[::elements] - origin_ns, time_ns)
            if name == "Wave":
                assert set(np.diff(trace.time_ns.reshape(-1, 10)).flat) == {100_000}
            jumps = np.flatnonzero(np.diff(records["Counter"]) > 1) + 1
            assert {gap.stop_ns - origin_ns for gap in trace.gaps} >= set(time_ns[jumps])


@needs_shared
def test_the_isttok_shot_from_the_command_line(hub, client, arrived):
    path = SHARED / "isttok" / "isttok_47238_signals_data.npy"
    command = [*STREAMHUB, "replay", path, "--rate", "1000", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().split(" on ")[1].split()[0]
            hub.add_source(address, "isttok", clock="fixed")
            assert process.communicate(timeout=30)[0].endswith("Played 733 rows.\n")
        finally:
            process.kill()
    for number, row in enumerate(np.load(path)):
        trace = arrived(f"ch{number}", 733)
        assert_same_bits(trace.values, row)
        assert (set(np.diff(trace.time_ns)), trace.gaps) == ({MS}, ())
    assert (process.returncode, client.sources()[0].total_lost) == (0, 0)


@pytest.mark.parametrize("speed", [1, 1000])
def test_gaps_restarts_and_loops_keep_every_sample(hub, client, serve, arrived, tmp_path, speed):
    time_us = (
        np.r_[0:100, 2300:2400, 0:100, 99] * 1000 if speed > 1 else np.r_[0:50, 200:250, 0:50, 49] * 1000
    )
    bits = np.random.default_rng(0).integers(0, 2**64, len(time_us), "u8").view("f8")
    path = write_filewriter(tmp_path / "log", Time=time_us.astype("u4"), v=bits)
    add(hub, serve(path, Playing(speed, loop=True)), "log")
    trace, run = arrived("v", 2 * len(bits)), len(bits) // 3
    assert_same_bits(trace.values[: 2 * len(bits)], np.tile(bits, 2))
    steps_ns, expected_ns = np.diff(trace.time_ns[: len(bits)]), np.diff(time_us) * 1000
    expected_ns[[2 * run - 1, -1]] = 100 * MS if speed == 1 else 1500 * MS, 1
    assert np.array_equal(steps_ns, expected_ns)
    assert [(gap.stop_ns, gap.cause) for gap in trace.gaps[:3]] == [
        (trace.time_ns[row], "pause") for row in (run, 2 * run, len(bits))
    ]
    assert client.sources()[0].total_lost == 0


def test_a_slow_log_plays_quickly_and_keeps_its_spacing(hub, serve, arrived, tmp_path):
    (tmp_path / "slow.csv").write_text("t [s],v\n" + "".join(f"{30 * n},{n}\n" for n in range(15)))
    add(hub, serve(tmp_path / "slow.csv", Playing(speed=500)), "slow")
    assert set(np.diff(arrived("v", 15).time_ns)) == {30_000 * MS}


def test_flat_out_it_waits_for_a_slow_receiver_with_a_default_buffer(serve, tmp_path):
    values = np.arange(300_000)
    np.save(tmp_path / "ramp.npy", values)
    (port,) = serve(tmp_path / "ramp.npy", Playing(speed=np.inf), rate_hz=1e6)
    with Listener() as listener:
        listener.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 212_992 // 2)
        listener.connect(port)
        received = []
        while len(received) < len(values):
            received += listener.read_update().values["ch0"]
            time.sleep(0.002)  # Being slow is the point.
    assert received == values.tolist()


def test_the_command_waits_tells_of_a_torn_record_and_stops(tmp_path):
    path = write_filewriter(tmp_path / "log", Time=np.arange(3, dtype="u4"))
    path.write_bytes(path.read_bytes()[:-1])
    command = [*STREAMHUB, "replay", path, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        lines = [process.stdout.readline() for _ in range(4)]
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=30)[0], process.returncode) == ("", 0)
    assert lines[0].startswith("Note: the last record is torn")
    assert lines[2].startswith("Waiting for a client, such as: streamhub up --source replay=127.0.0.1:")


def test_the_command_refuses_in_one_line(tmp_path):
    assert refusal(streamhub("replay", tmp_path / "x")).endswith("x: No such file or directory")
    assert "--speed" in refusal(streamhub("replay", tmp_path / "x", "--speed", "nan"))
