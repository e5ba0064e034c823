"""systemd-logind removes all of a user's files from /dev/shm at that user's last logout."""

import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import pipeline
from pipeline.control.status import is_listening
from pipeline.errors import HubUnavailableError
from tests.support.counter import CountingProducer
from tests.support.hub import is_alive, namespace
from tests.support.waiting import wait_until
from tests.support.websocket import WebSocketClient

KEY = "counter:Count"


def test_the_hub_and_each_of_its_processes_go_on_with_the_same_rings(start_hub):
    def wait_for_new_samples(client):
        sent_samples = producer.sent_samples
        wait_until(lambda: client.read(KEY).values[-1] > sent_samples, 60)
        assert client.read(KEY).values[0] == 0

    def received():
        with suppress(HubUnavailableError):
            return hub.status()["sources"][0]["total_received"]
        return 0

    with CountingProducer() as producer:
        own_shared_memory = namespace("mount", "mount -t tmpfs tmpfs /dev/shm")
        hub = start_hub("--source", f"counter={producer.addr}", prefix=own_shared_memory, window_s=120)
        shared_memory = Path(f"/proc/{hub.process.pid}/root/dev/shm")
        wait_until(lambda: received() > 20, 60)
        with pipeline.connect(hub.run_dir) as earlier:
            wait_for_new_samples(earlier)
            (segment,) = shared_memory.glob(f"{hub.instance.segment_prefix}*")
            segment.unlink()

            received_before = received()
            for role in ("ingest", "control", "trigger", "recorder", "gateway"):
                hub.kill(role)
            wait_for_new_samples(earlier)
            assert wait_until(received) >= received_before

            ingest = psutil.Process(hub.pid("ingest"))
            psutil.Process(hub.status()["supervisord_pid"]).kill()
            wait_until(lambda: not is_alive(ingest), 60)
            wait_for_new_samples(earlier)

        with pipeline.connect(hub.run_dir) as later:
            wait_for_new_samples(later)
            trigger = later.trigger().set(KEY, threshold=-1, window_s=0.01).arm()
            assert set(np.diff(trigger.force().wait(30)[KEY].values)) == {1}
            later.recorder().start(hub.run_dir / "recording", pre_roll_s=120)
            later.recorder().stop()
        with pipeline.open(hub.run_dir / "recording") as recording:
            assert recording.read(KEY).values[0] == 0
        wait_until(lambda: is_listening(hub.instance, "gateway", hub.port), 60, poll_s=0.1)
        with WebSocketClient(hub.url) as page:
            assert page.trace("s1:Count", n=100)["v"][0] == 0

    assert list(shared_memory.iterdir()) == []
    assert hub.status()["memory"]["used_bytes"] > 0
    hub.remove_source("counter")
    wait_until(lambda: shutil.disk_usage(shared_memory).used == 0)
