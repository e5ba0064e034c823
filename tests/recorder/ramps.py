"""Ramps, in which each value is its own index, so that a missing or repeated one shows."""

import numpy as np

import pipeline
from tests.client.producer import Producer, burst
from tests.support.waiting import wait_until


def attach(stack, hub, label="rig"):
    """A client, and a producer that the hub has heard from."""
    client = stack.enter_context(pipeline.connect(str(hub.run_dir)))
    producer = stack.enter_context(Producer(burst("uint32")))
    producer.join(client, label)
    return client, producer


def play(client, producer, updates, key="rig:v"):
    """Returns their first value and the one after their last, once the hub has them."""
    first = producer.updates * 1000
    producer.play_ramp(updates)
    end = producer.updates * 1000
    wait_until(lambda: end - 1 in client.latest(key, 0.001).values)
    return first, end


def stored(path, key="rig:v"):
    with pipeline.open(path) as archive:
        return archive.read(key)


def has_value(history, value):
    """Whether it is the newest in a history, of which the recorder may so far have written nothing."""
    try:
        return value in stored(history).values[-1:]
    except pipeline.PipelineError:
        return False


def notes(path):
    with pipeline.open(path) as archive:
        return archive.notes()


def assert_ramp(trace, first, end):
    np.testing.assert_array_equal(trace.values, np.arange(first, end))
