"""Replays into a real hub."""

import signal
import socket
import subprocess
import time

import numpy as np

from pipeline.producer.replay.player import PlayOptions
from tests.producer.listener import Listener
from tests.producer.replay.files import SHARED, assert_same_bits, needs_shared, write_filewriter
from tests.support.hub import STREAMHUB, refusal, streamhub

MS = 1_000_000


def add(hub, ports, label, **settings):
    (port,) = ports
    hub.add_source(f"127.0.0.1:{port}", label, **{"clock": "fixed"} | settings)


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


def test_gaps_restarts_and_loops_keep_every_sample(hub, client, serve, arrived, tmp_path):
    time_us = np.r_[0:100, 2300:2400, 0:100, 99] * 1000
    bits = np.random.default_rng(0).integers(0, 2**64, len(time_us), "u8").view("f8")
    path = write_filewriter(tmp_path / "log", Time=time_us.astype("u4"), v=bits)
    add(hub, serve(path, PlayOptions(speed=1000, loop=True)), "log")
    trace, run = arrived("v", 2 * len(bits)), len(bits) // 3
    assert_same_bits(trace.values[: 2 * len(bits)], np.tile(bits, 2))
    steps_ns, expected_ns = np.diff(trace.time_ns[: len(bits)]), np.diff(time_us) * 1000
    expected_ns[[2 * run - 1, -1]] = 1500 * MS, 1
    assert np.array_equal(steps_ns, expected_ns)
    assert [(gap.stop_ns, gap.cause) for gap in trace.gaps[:3]] == [
        (trace.time_ns[row], "pause") for row in (run, 2 * run, len(bits))
    ]
    assert client.sources()[0].total_lost == 0


def test_flat_out_it_waits_for_a_slow_receiver_with_a_default_buffer(serve, tmp_path):
    values = np.arange(300_000)
    np.save(tmp_path / "ramp.npy", values)
    (port,) = serve(tmp_path / "ramp.npy", PlayOptions(speed=np.inf), rate_hz=1e6)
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
    assert lines[1].endswith("('Time', 1,000,000 rows a second for 0.000001 s).\n")
    assert lines[2].startswith("Waiting for a client, such as: streamhub up --source replay=127.0.0.1:")


def test_the_command_refuses_in_one_line(tmp_path):
    assert refusal(streamhub("replay", tmp_path / "x")).endswith("x: No such file or directory")
    assert "--speed" in refusal(streamhub("replay", tmp_path / "x", "--speed", "nan"))
