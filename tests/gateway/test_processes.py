"""Gateways that start, die and stop."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
from websockets.frames import CloseCode

from tests.gateway.producers import RAMP, play_ramp, stream, whole_trace
from tests.support.hub import STREAMHUB, free_port, namespace, streamhub
from tests.support.waiting import wait_until
from tests.support.websocket import TIMEOUT_S, SlowClient, WebSocketClient, is_serving


def test_killing_the_gateway_loses_no_sample(hub, client):
    with stream(client, RAMP, silenceSec=60) as (source, streamer), ThreadPoolExecutor(1) as producer:
        playing = producer.submit(play_ramp, streamer, range(400))
        client.wait("push")
        hub.kill("gateway")
        assert not playing.done()
        wait_until(lambda: is_serving(hub.port), TIMEOUT_S)
        with WebSocketClient(hub.url) as returned:
            assert returned.wait("config")["sourceId"] == source
            playing.result()
            trace = whole_trace(returned, f"{source}:Ramp", 400_000)
            assert (trace["v"] == list(range(400_000)), trace["gaps"]) == (True, [])
            play_ramp(streamer, range(400, 405))
            wait_until(lambda: 404_999 in returned.pushed(source, "Ramp"))


def test_a_second_gateway_shares_the_hub_and_says_goodbye(hub, client):
    port = free_port()
    command = [*STREAMHUB, "gateway", f"--port={port}", f"--run-dir={hub.run_dir}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as attached:
        try:
            wait_until(lambda: is_serving(port), TIMEOUT_S)
            with WebSocketClient(f"ws://127.0.0.1:{port}") as far, stream(far, RAMP) as (source, streamer):
                client.wait("config", test=lambda event: event["sourceId"] == source)
                play_ramp(streamer, range(10))
                key = f"{source}:Ramp"
                assert whole_trace(far, key, 10_000) == client.trace(key)
                for each in (far, client):
                    wait_until(lambda each=each: 9999 in each.pushed(source, "Ramp"))
                client.send("setMaxPoints", maxPoints=12_345)
                assert far.wait("maxPointsUpdated")["maxPoints"] == 12_345
                attached.terminate()
                assert far.wait_closed().rcvd.code == CloseCode.GOING_AWAY
        finally:
            attached.terminate()
    assert attached.returncode == 0
    assert not is_serving(port)
    client.sync()


def test_a_gateway_on_every_ipv6_address_takes_ipv4_and_goes_when_its_command_is_killed(start_hub):
    hub, port = start_hub(prefix=namespace("net", "ip link set lo up")), free_port()
    inside = ["nsenter", f"--target={hub.process.pid}", "--user", "--net", "--preserve-credentials"]
    url, attach = (
        f"ws://127.0.0.1:{port}",
        ["gateway", f"--port={port}", f"--run-dir={hub.run_dir}", "--bind=::"],
    )

    def may_change():
        return streamhub("trigger", "disarm", "--hub", url, prefix=inside).returncode == 0

    with subprocess.Popen([*inside, *STREAMHUB, *attach], stdout=subprocess.DEVNULL) as attached:
        try:
            wait_until(may_change, 60)
        finally:
            attached.kill()
    wait_until(lambda: [each["role"] for each in hub.status()["processes"]].count("gateway") == 1)
    assert not may_change()


def test_a_client_that_reads_nothing_cannot_hold_up_a_stop(hub):
    port = free_port()
    command = [sys.executable, "-m", "pipeline.gateway", f"--run-dir={hub.run_dir}", f"--port={port}"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as gateway:
        try:
            wait_until(lambda: is_serving(port), TIMEOUT_S)
            with SlowClient(port) as slow:
                for _ in range(8):
                    slow.send("zoom", reqId="x" * 60_000)
                slow.read_until("error")
                gateway.terminate()
                assert gateway.wait(3) == 0  # What supervisord allows.
        finally:
            if gateway.poll() is None:
                gateway.kill()
        assert len(gateway.stderr.readlines()) == 1


def test_a_port_in_use_is_one_line(hub):
    command = [sys.executable, "-m", "pipeline.gateway", f"--run-dir={hub.run_dir}"]
    refused = subprocess.run(command, capture_output=True, text=True, timeout=60)
    (line,) = refused.stderr.splitlines()
    assert refused.returncode == 1
    assert f"port {hub.port} is already in use" in line
