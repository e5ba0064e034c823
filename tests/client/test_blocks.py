"""The iterator over new samples."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tests.client.producer import burst, held
from tests.support.counter import CountingProducer
from tests.support.waiting import wait_until

TIMEOUT_S = 20


def take_until(blocks, last_value):
    taken = [next(blocks)]
    while taken[-1].values[-1] < last_value:
        taken.append(next(blocks))
    return taken


def test_each_sample_from_the_call_on_comes_once_with_its_gaps(client, produce):
    producer = produce(burst("int32"), lost={20})
    producer.play_ramp(10)
    held(client, "v", 10_000)
    blocks, elements = client.blocks("v", TIMEOUT_S), client.blocks("v[3]", TIMEOUT_S)
    producer.play_ramp(40)
    taken, stored = take_until(blocks, 49_999), held(client, "v", 49_000)
    assert np.array_equal(np.hstack([block.values for block in taken]), stored.values[10_000:])
    assert np.array_equal(np.hstack([block.time_ns for block in taken]), stored.time_ns[10_000:])
    assert [(gap.cause, gap.lost_updates) for block in taken for gap in block.gaps] == [("loss", 1)]
    assert not any(block.overrun_samples for block in taken)
    picked = np.hstack([block.values for block in take_until(elements, 49_003)])
    assert np.array_equal(picked, stored.values[10_003::1000])


def test_a_reader_that_falls_behind_is_told_how_many_samples_it_missed(client, produce):
    """A hub keeps at least a million samples of an array, however slowly they come."""
    producer = produce(burst("int32", 10_000, rate_hz=1e4), period_ns=10**9, datagram_bytes=60_000)
    blocks = client.blocks("v", TIMEOUT_S)
    while not (missed := len(client.read("v")) and client.read("v").values[0]):
        for _ in range(3):
            producer.play_ramp(1, 10_000)
        wait_until(lambda: client.measure("v").count == producer.updates * 10_000)
    missed = min(missed, client.read("v").values[0])  # A read that met the trimming kept clear of it.
    taken = take_until(blocks, producer.updates * 10_000 - 1)
    assert taken[0].overrun_samples == taken[0].values[0] >= missed
    assert sum(len(block) + block.overrun_samples for block in taken) == producer.updates * 10_000


def test_it_ends_after_a_silence(client, produce):
    produce(burst("int32"))
    assert list(client.blocks("v", timeout_s=0.05)) == []


def test_it_ends_when_its_source_is_removed_even_if_another_takes_the_label(client, produce):
    produce(burst("int32"))
    blocks = client.blocks("rig:v")
    client.remove_source("rig")
    produce(burst("int32"))
    with ThreadPoolExecutor(1) as thread:
        try:
            assert thread.submit(list, blocks).result(TIMEOUT_S) == []
        finally:
            client.close()


def test_closing_the_connection_ends_it(client, produce):
    produce(burst("int32"))
    with ThreadPoolExecutor(1) as thread:
        taken = thread.submit(list, client.blocks("v"))
        client.close()
        assert taken.result(TIMEOUT_S) == []


def test_it_goes_on_after_a_killed_ingest_with_an_outage(client, hub):
    with CountingProducer() as producer:
        client.add_source(producer.addr)
        wait_until(client.signals)
        blocks = client.blocks("Count", 60)
        taken = [next(blocks)]
        hub.kill("ingest")
        while not (outages := [gap for gap in taken[-1].gaps if gap.cause == "outage"]):
            taken.append(next(blocks))
    assert [(gap.start_ns, gap.stop_ns) for gap in outages] == [(taken[-2].time_ns[-1], taken[-1].time_ns[0])]
    assert outages[0] in client.read("Count").gaps
