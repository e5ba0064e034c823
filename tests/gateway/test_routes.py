"""Plain HTTP, and the checks on every request, through a real gateway."""

import socket
from contextlib import suppress

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import InvalidStatus

from tests.gateway.producers import RAMP, play_ramp, stream, whole_trace
from tests.support.waiting import wait_until
from tests.support.websocket import TIMEOUT_S, WebSocketClient, http_get

ROUTES = ["/api/zoom?t0=0&t1=1", "/healthz", "/metrics"]


def metric(port, name, **labels):
    families = text_string_to_metric_families(http_get(port, "/metrics").body.decode())
    (found,) = [s for family in families for s in family.samples if (s.name, s.labels) == (name, labels)]
    return found.value


def test_only_the_gateways_own_pages_may_connect(hub, client):
    before = client.counters()["foreign_origins"]
    with WebSocketClient(hub.url, origin=f"http://127.0.0.1:{hub.port}") as page:
        page.sync()
    with pytest.raises(InvalidStatus, match="403"):
        WebSocketClient(hub.url, origin="http://other.example")
    assert client.counters()["foreign_origins"] == before + 1
    assert "add that to AllowedOrigins" in hub.logs()


@pytest.mark.parametrize("path", ROUTES)
@pytest.mark.parametrize(
    ("header", "value", "counter"),
    [("Origin", "http://other.example", "foreign_origins"), ("Host", "other.example", "foreign_hosts")],
)
def test_plain_routes_are_checked_too(hub, path, header, value, counter):
    assert http_get(hub.port, path).status == 200
    before = metric(hub.port, "streamhub_gateway_events_total", kind=counter)
    refusal = http_get(hub.port, path, {header: value})
    assert refusal.status == 403
    assert "AllowedOrigins" in refusal.json["message"]
    assert "Access-Control-Allow-Origin" not in refusal.headers
    assert metric(hub.port, "streamhub_gateway_events_total", kind=counter) == before + 1


@pytest.mark.parametrize(
    ("method", "path", "status", "complaint"),
    [
        ("GET", "/nothing", 404, "/healthz"),
        ("DELETE", "/healthz", 405, "takes GET"),
        ("GET", "/api/zoom?t0=0", 400, "t1"),
        ("GET", "/api/zoom?t0=nan&t1=1", 400, "t0"),
        ("GET", "/api/zoom?t0=0&t1=1&signals=s9:%ff", 404, "no signal"),
    ],
)
def test_mistaken_requests(hub, method, path, status, complaint):
    reply = http_get(hub.port, path, method=method)
    assert reply.status == status
    assert complaint in reply.json["message"]


def test_head_has_the_length_and_no_body(hub):
    head = http_get(hub.port, "/healthz", method="HEAD")
    assert (head.body, int(head.headers["Content-Length"])) == (b"", len(http_get(hub.port, "/healthz").body))


def test_what_is_not_a_request_is_counted_and_leaves_no_traceback(hub, client):
    before = client.counters()["bad_requests"]
    upgrade_without_key = b"GET / HTTP/1.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
    post = b"POST /api/zoom HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}"
    socket.create_connection(("127.0.0.1", hub.port)).close()  # A monitor's probe, which is no fault.
    for data in (b"\x16\x03\x01 hello\r\n\r\n", upgrade_without_key, post):
        with socket.create_connection(("127.0.0.1", hub.port), TIMEOUT_S) as raw, suppress(ConnectionError):
            raw.sendall(data)
            while raw.recv(4096):
                pass
    wait_until(lambda: client.counters()["bad_requests"] >= before + 3)
    assert client.counters()["bad_requests"] == before + 3
    assert "Traceback" not in hub.logs()


def test_zoom_metrics_and_health_describe_a_source(hub, client):
    label = 'rack "1"\\\n'
    with stream(client, RAMP, lost={7}, label=label, silenceSec=60) as (source, streamer):
        play_ramp(streamer, range(20))
        trace = whole_trace(client, f"{source}:Ramp", 19_000)
        reply = http_get(hub.port, f"/api/zoom?reqId=4&t0=0&t1=4e9&n=0&signals={source}:Ramp")
        assert reply.headers["Content-Type"] == "application/json"
        assert reply.json == {"type": "zoom", "reqId": 4, "signals": {f"{source}:Ramp": trace}}

        labels = {"source": source, "label": label}
        wait_until(lambda: metric(hub.port, "streamhub_source_updates_received_total", **labels) == 19)
        assert metric(hub.port, "streamhub_source_updates_lost_total", **labels) == 1
        assert metric(hub.port, "streamhub_source_connected", **labels) == 1
        assert metric(hub.port, "streamhub_gateway_clients") == 1
        assert http_get(hub.port, "/healthz").json == {"status": "ok", "sources": {"connected": 1}}


def test_health_and_metrics_tell_of_a_frozen_recorder(hub):
    wait_until(lambda: metric(hub.port, "streamhub_recorder_up") == 1)
    assert metric(hub.port, "streamhub_history_missed_samples_total") == 0
    assert metric(hub.port, "streamhub_recording_active") == 0
    recorder = psutil.Process(hub.pid("recorder"))
    recorder.suspend()
    try:
        wait_until(lambda: metric(hub.port, "streamhub_recorder_up") == 0)
        health = http_get(hub.port, "/healthz")
    finally:
        recorder.resume()
    assert (health.status, health.json["status"]) == (200, "ok")
    assert health.json["warnings"] == ["the recorder is not answering; see `streamhub status`"]
    wait_until(lambda: "warnings" not in http_get(hub.port, "/healthz").json)


def test_health_fails_while_control_is_frozen_and_watching_goes_on(hub, client):
    control = psutil.Process(hub.pid("control"))
    control.suspend()
    try:
        with WebSocketClient(hub.url) as waiting:
            mark = waiting.send("setMaxPoints", maxPoints=20_000)
            wait_until(lambda: http_get(hub.port, "/healthz").status == 503, poll_s=0.1)
            assert metric(hub.port, "streamhub_control_up") == 0
            assert client.zoom(None)["signals"] == {}
            control.resume()
            assert waiting.wait("maxPointsUpdated", mark)["maxPoints"] == 20_000
    finally:
        control.resume()
    wait_until(lambda: http_get(hub.port, "/healthz").status == 200)
