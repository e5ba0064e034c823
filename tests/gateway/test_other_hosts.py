"""The token, trusted networks, allowed origins and TLS, through real gateways."""

import shutil
import ssl
import subprocess
from pathlib import Path

import pytest
from websockets.exceptions import InvalidMessage, InvalidStatus

import pipeline
import pipeline.gateway.commands.dispatch  # It imports every command.
from pipeline.protocol.schema import COMMANDS
from tests.support.hub import RunningHub
from tests.support.netns import run_in_namespace
from tests.support.websocket import WebSocketClient, http_get

SERVER, TRUSTED, STRANGER = "192.0.2.1", "192.0.2.7", "192.0.2.200"
"""These exist only inside the test's own network namespace."""


def may_change(url, peer, **options):
    with WebSocketClient(url, source_address=(peer, 0), **options) as client:
        client.send("setMaxPoints", maxPoints=777)
        client.sync()
        assert len(client.seen("maxPointsUpdated")) + len(client.seen("error")) == 1
        return not client.seen("error")


def check_watcher(hub, url):
    changes = [kind for kind, command in COMMANDS.items() if command.right == "change"]
    with WebSocketClient(url, source_address=(STRANGER, 0)) as watcher:
        watcher.send("setWindow", seconds=5)
        watcher.send("getSources")
        assert watcher.zoom(None)["type"] == "zoom"
        assert not watcher.seen("error")
        fields = {"addr": "127.0.0.1:9", "id": "s1", "maxPoints": 5, "enabled": True}
        for kind in changes:
            refusal = watcher.refusal(kind, source="a", signal="b", scale=2, **fields)
            assert (
                refusal == f"{kind} changes the hub, so it needs the token, or {STRANGER} in TrustedNetworks"
            )
        assert watcher.counters()["unauthorised_commands"] == len(changes)
    state = hub.state()
    assert (state.sources, state.calibration, state.max_points) == ((), (), 20_000)
    assert not Path(state.settings.sources_file).exists()


def check_remote_client(url, token):
    with pipeline.connect(url) as watcher:
        assert watcher.sources() == []
        with pytest.raises(pipeline.PipelineError, match="needs the token"):
            watcher.trigger().arm()
        with pipeline.connect(url, token=token) as owner:
            owner.trigger().arm()
        assert watcher.trigger().status().state == "armed"
    with pytest.raises(pipeline.PipelineError, match="refused the connection: the token is wrong"):
        pipeline.connect(url, token="wrong")


def serve_other_hosts(run_dir):
    for address in (SERVER, TRUSTED, STRANGER):
        subprocess.run(["ip", "address", "add", f"{address}/32", "dev", "lo"], check=True)
    hub = RunningHub(run_dir, "--bind", "0.0.0.0", "--trust", "192.0.2.0/25")
    try:
        url = f"ws://{SERVER}:{hub.port}"
        token = Path(hub.state().settings.token_file).read_text().strip()
        check_watcher(hub, url)
        check_remote_client(f"ws://{STRANGER}:{hub.port}", token)  # It comes from the address that it calls.
        assert may_change(hub.url, "127.0.0.1")
        assert may_change(url, TRUSTED)
        assert may_change(f"{url}/?token={token}", STRANGER)
        assert may_change(url, STRANGER, additional_headers={"Authorization": f"Bearer {token}"})
        assert not may_change(url, STRANGER, additional_headers={"X-Forwarded-For": TRUSTED})
        with pytest.raises(InvalidStatus, match="401"):
            may_change(f"{url}/?token=wrong", STRANGER)
        with pytest.raises(InvalidStatus, match="403"):
            may_change(url, TRUSTED, origin="http://other.example")
        assert http_get(hub.port, "/healthz", host=SERVER).status == 200
        assert token not in hub.logs() + hub.output
    finally:
        hub.stop()


def test_other_hosts_may_watch_and_need_the_token_or_trust_to_change(tmp_path):
    run_in_namespace(serve_other_hosts, tmp_path, timeout_s=100)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl, to make a certificate")
def test_tls_and_an_allowed_origin(start_hub, tmp_path):
    certificate, key, page = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem"), "https://scope.example"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=hub"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    hub = start_hub(tls_certificate=certificate, tls_key=key, allowed_origins=[page])
    trust, url = ssl.create_default_context(cafile=certificate), f"wss://127.0.0.1:{hub.port}"

    with WebSocketClient(url, ssl=trust, origin=page) as client:
        client.sync()
    with pipeline.connect(url, tls=trust) as remote:
        assert remote.sources() == []
    with pytest.raises(pipeline.PipelineError, match=r"is not trusted .*SSL_CERT_FILE"):
        pipeline.connect(url)
    with pytest.raises(pipeline.PipelineError, match="wss:// if and only if"):
        pipeline.connect(hub.url)
    with pytest.raises(InvalidStatus, match="403"):
        WebSocketClient(url, ssl=trust, origin="http://scope.example")
    with pytest.raises((InvalidMessage, ConnectionError)):
        WebSocketClient(hub.url)
    reply = http_get(hub.port, "/api/zoom?t0=0&t1=1", {"Origin": page}, tls=trust)
    assert (reply.json["signals"], reply.headers["Access-Control-Allow-Origin"]) == ({}, page)
    assert "Traceback" not in hub.logs()
