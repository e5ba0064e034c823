"""Clients that vanish, flood or never read."""

import logging
import socket
import struct
import subprocess
import threading
from contextlib import suppress

import pytest

from pipeline.debug import protocol
from pipeline.debug.server import MAX_CLIENTS
from pipeline.errors import DebugUnavailableError
from tests.debug.rig import Rig
from tests.producer.listener import CONNECT, HEADER
from tests.support.netns import run_in_namespace
from tests.support.waiting import wait_until


def test_a_client_that_is_reset_frees_the_loop(rig):
    client = rig.raw()
    assert client.ask("PAUSE") == "OK\n"
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.close()
    rig.run_on(10)


def test_blank_lines_that_a_client_left_behind_do_not_keep_the_loop_paused(rig):
    client = rig.raw()
    assert client.ask("PAUSE") == "OK\n"
    assert client.ask("\n" * 10**6 + " \r\n  STEP 2") == "OK STEP 2\n"
    client.socket.sendall(b"\r\n" * 10**6)
    client.close()
    rig.run_on(10)


def pull_the_cable():
    protocol.VANISHED_S = 1
    with Rig() as rig:
        client = rig.raw()
        assert client.ask("BREAK Output > 99") == "OK BREAK 1\n"
        assert client.ask("PAUSE") == "OK\n"
        subprocess.run(["ip", "link", "set", "lo", "down"], check=True)
        rig.run_on(10)
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        return rig.raw().json("STATUS")


def test_a_client_whose_link_dies_frees_the_loop():
    status = run_in_namespace(pull_the_cable)
    assert (status["State"], status["Breakpoints"]) == ("running", [])


@pytest.mark.parametrize(
    ("offset", "flood"),
    [
        (0, b"TREE\n" * 1000),
        (0, b"FORCE Big 1\nUNFORCE Big\nTRACE * 1\nTRACE * 0\n" * 100),
        (0, b"x" * 100_000),
        (0, bytes(range(256)) * 100),
        (1, HEADER.pack(b"UDPS", CONNECT, 0, 0, 1, 0)),
        (2, b"x" * 100_000),
    ],
    ids=["questions", "changes", "no line end", "binary", "connects", "log port"],
)
def test_a_flood_that_reads_nothing_stops_neither_the_loop_nor_other_clients(rig, offset, flood):
    stopping, sent = threading.Event(), []

    def pour():
        with socket.socket(type=socket.SOCK_DGRAM if offset == 1 else socket.SOCK_STREAM) as pipe:
            pipe.connect(("127.0.0.1", rig.port + offset))
            pipe.settimeout(0.05)
            while not stopping.is_set():
                with suppress(TimeoutError):
                    sent.append(pipe.send(flood))

    threads = [threading.Thread(target=pour) for _ in range(3)]
    for thread in threads:
        thread.start()
    try:
        wait_until(lambda: len(sent) > 3)
        rig.run_on(200)
        assert rig.debugger().force("Gain", 4) == 1
        wait_until(lambda: rig.plant_input == 6.0)
    finally:
        stopping.set()
        for thread in threads:
            thread.join()


def test_a_log_reader_that_stalls_holds_up_no_logging_and_is_told_what_it_missed(rig):
    reader, logger = rig.raw(2), logging.getLogger("plant")
    logger.warning("first")
    assert reader.line().endswith("first\n")
    for _ in range(8000):
        logger.warning("%s", "x" * 3000)
    logger.warning("last")
    lines = iter(reader.line, "")
    assert next(line for line in lines if "xxx" not in line).endswith(" lines were dropped\n")


def test_one_client_too_many_is_told_so(rig):
    clients = [rig.raw() for _ in range(MAX_CLIENTS)]
    wait_until(lambda: clients[0].json("STATUS")["Clients"] == MAX_CLIENTS)
    with pytest.raises(DebugUnavailableError, match=f"too many clients: the limit is {MAX_CLIENTS}"):
        rig.debugger().status()
    clients.pop().close()
    wait_until(lambda: clients[0].json("STATUS")["Clients"] < MAX_CLIENTS)
    assert rig.debugger().status().clients == MAX_CLIENTS
