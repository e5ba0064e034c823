from collections import Counter
from itertools import pairwise

from pipeline import Signal
from pipeline.producer.simulator import FaultyStreamer

UPDATES = 300


def arrivals(stream, **faults):
    """The counter of each datagram that arrives, from updates of two fragments."""
    streamer, listener = stream(Signal("a", "int16", 100), kind=FaultyStreamer, datagram_bytes=150, **faults)
    counters = []
    listener.socket.setblocking(False)

    def drain():
        try:
            while True:
                counters.append(listener.read_packet().counter)
        except BlockingIOError:
            pass

    for _ in range(UPDATES):
        streamer.send({"a": range(100)})
        drain()
    streamer.close()
    while not listener.is_silent():
        counters.append(listener.read_packet().counter)
    return counters


def test_loss_breaks_its_share_of_updates_and_follows_the_seed(stream):
    counters = arrivals(stream, loss=0.2, reorder=0, seed=1)
    assert counters == sorted(counters)
    assert 40 < list(Counter(counters).values()).count(1) < 80
    assert counters == arrivals(stream, loss=0.2, reorder=0, seed=1)
    assert counters != arrivals(stream, loss=0.2, reorder=0, seed=2)


def test_reordering_swaps_neighbours_and_loses_nothing(stream):
    counters = arrivals(stream, loss=0, reorder=0.5, seed=1)
    assert sorted(counters) == sorted(2 * list(range(UPDATES)))
    steps_back = [earlier - later for earlier, later in pairwise(counters) if later < earlier]
    assert set(steps_back) == {1}
    assert 70 < len(steps_back) < 130


def test_closing_releases_a_held_update(stream):
    streamer, listener = stream(Signal("a", "int16"), kind=FaultyStreamer, loss=0, reorder=1, seed=0)
    streamer.send({"a": 1})
    assert listener.is_silent()
    streamer.close()
    assert listener.read_update().values == {"a": [1]}
