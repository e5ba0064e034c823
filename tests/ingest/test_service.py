"""Ingest processes in a real hub."""

import subprocess
import sys
import time

import numpy as np
import pytest

import pipeline
from pipeline.errors import UnknownSignalError
from tests.ingest.packets import MS, S, bursts
from tests.ingest.peer import Peer
from tests.support.counter import SAMPLES_PER_UPDATE, CountingProducer
from tests.support.waiting import wait_until


@pytest.fixture
def client(hub):
    with pipeline.connect(hub.run_dir) as connection:
        yield connection


def read_once_it_has(client, key, count):
    def read():
        try:
            return trace if len(trace := client.read(key)) >= count else None
        except UnknownSignalError:
            return None

    return wait_until(read, 60)


def source_once_it_has(client, updates):
    return wait_until(lambda: next((s for s in client.sources() if s.total_received >= updates), None))


def test_a_wrap_of_time_and_counter_loses_nothing(hub, client):
    with Peer(form := bursts(1, time_type="u4")) as peer:
        source = hub.add_source(peer.addr)
        peer.await_client()
        for k, stamp_us in enumerate([4294965296, 4294966296, 0, 1000]):
            peer.send(form.update(4294967294 + k, k * MS, stamp_us, k))
        trace = read_once_it_has(client, f"{source}:v", 4)
        info = source_once_it_has(client, 4)
    assert (np.diff(trace.time_ns).tolist(), trace.gaps) == ([MS] * 3, ())
    assert (info.total_lost, info.counters["restarts"]) == (0, 0)


def test_each_of_forty_shots_is_kept(hub, client):
    """The shots are shorter than the field case's, which test_restarts.py has in simulated time."""
    with Peer(form := bursts()) as peer:
        source = hub.add_source(peer.addr)
        peer.await_client()
        for number in range(40):
            for k in range(20):
                peer.send(form.update(k, k * MS, k * MS, 200 * number + 10 * k + np.arange(10)))
                time.sleep(0.001)
            time.sleep(0.12)
        trace = read_once_it_has(client, f"{source}:v", 8000)
        info = source_once_it_has(client, 800)
    assert np.array_equal(trace.values, np.arange(8000))
    assert [gap.cause for gap in trace.gaps if gap.cause != "pause"] == ["restart"] * 39
    assert (info.total_lost, info.counters["restarts"]) == (0, 39)


def test_after_kill_9_the_history_is_there_and_the_outage_is_a_gap(hub, client):
    with CountingProducer() as producer:
        key = f"{(source := hub.add_source(producer.addr))}:Count"
        before = read_once_it_has(client, key, 100_000)
        hub.kill("ingest", source)
        after = wait_until(lambda: (trace := client.read(key)).gaps and trace, 60)
        info = source_once_it_has(client, len(after) // SAMPLES_PER_UPDATE)
        assert info.total_received * SAMPLES_PER_UPDATE <= producer.sent_samples
    assert np.array_equal(before.values, np.arange(len(before)))
    assert np.array_equal(after.values[: len(before)], before.values)
    assert np.array_equal(after.time_ns[: len(before)], before.time_ns)
    (gap,) = after.gaps
    (last,) = np.flatnonzero(np.diff(after.values) != 1)
    assert (gap.cause, gap.start_ns, gap.stop_ns) == ("outage", *after.time_ns[last : last + 2])
    assert (info.state, info.total_lost) == ("connected", 0)


def test_a_second_ingest_of_one_source_is_refused(hub, client):
    with CountingProducer() as producer:
        key = f"{hub.add_source(producer.addr)}:Count"
        read_once_it_has(client, key, 1)
        options = f"--run-dir={hub.run_dir}", f"--source={hub.state().sources[0].number}"
        second = subprocess.run(
            [sys.executable, "-m", "pipeline.ingest", *options], capture_output=True, text=True, timeout=90
        )
        trace = read_once_it_has(client, key, producer.sent_samples)
    (line,) = second.stderr.splitlines()
    assert (second.returncode, "another process is writing" in line) == (1, True)
    assert (trace.gaps, set(np.diff(trace.values))) == ((), {1})


def test_the_clock_setting_reaches_the_ingest(hub, client):
    form = bursts(1)
    with Peer(form) as clock_source, Peer(form) as follower:
        sources = (
            hub.add_source(clock_source.addr, "card", clock="utc"),
            hub.add_source(follower.addr, clock="card"),
        )
        clock_source.await_client()
        follower.await_client()
        origin_ns = time.time_ns() - S
        for peer, source in zip((clock_source, follower), sources, strict=True):
            peer.send([datagram for k in range(5) for datagram in form.update(k, k, origin_ns + k * MS, k)])
            times_ns = read_once_it_has(client, f"{source}:v", 5).time_ns
            assert (times_ns - origin_ns).tolist() == [k * MS for k in range(5)]
