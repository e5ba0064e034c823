"""Ramps, in which each value is its own index, so that a missing or repeated one shows."""

import numpy as np

import pipeline
from tests.support.waiting import wait_until


def play(client, producer, updates, key="rig:v"):
    """Returns once the hub has them."""
    producer.play_ramp(updates)
    last = producer.updates * 1000 - 1
    wait_until(lambda: last in client.latest(key, 0.001).values)


def stored(path, key="rig:v"):
    with pipeline.open(path) as archive:
        return archive.read(key)


def assert_ramp(trace, first, end):
    np.testing.assert_array_equal(trace.values, np.arange(first, end))
