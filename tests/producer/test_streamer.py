import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from pipeline import PipelineError, Signal, Streamer

A = Signal("a", "int32")


def test_strict_sends_every_cycle_stamped_by_the_monotonic_clock(stream):
    streamer, listener = stream(A)
    for cycle in range(3):
        before_ns = time.monotonic_ns()
        streamer.send({"a": -cycle})
        counter, hrt, values = listener.read_update()
        assert (counter, values) == (cycle, {"a": [-cycle]})
        assert before_ns <= hrt <= time.monotonic_ns()


def test_accumulate_groups_by_signal_and_stamps_the_first_cycle(stream):
    streamer, listener = stream(A, Signal("b", "int16", 2), mode="accumulate", cycles=3)
    reused = np.zeros(2, np.int16)
    for cycle in range(5):
        reused[:] = cycle, -cycle
        streamer.send({"b": reused, "a": cycle}, time_ns=100 + cycle)
    assert listener.read_update() == (0, 100, {"a": [0, 1, 2], "b": [0, 0, 1, -1, 2, -2]})
    assert listener.is_silent()
    streamer.flush()
    streamer.flush()
    assert listener.read_update() == (1, 103, {"a": [3, 4], "b": [3, -3, 4, -4]})
    streamer.send({"a": 5, "b": reused}, time_ns=105)
    streamer.close()
    assert listener.read_update() == (2, 105, {"a": [5], "b": [4, -4]})


def test_a_refused_cycle_leaves_the_batch_whole(stream):
    streamer, listener = stream(A, Signal("b", "uint8"), mode="accumulate", cycles=2)
    streamer.send({"a": 1, "b": 1})
    with pytest.raises(PipelineError):
        streamer.send({"a": 2, "b": 256})
    for time_ns in (-1, 2**64, 1.5):
        with pytest.raises(PipelineError, match="time_ns"):
            streamer.send({"a": 2, "b": 2}, time_ns=time_ns)
    streamer.send({"a": 3, "b": 3})
    assert listener.read_update().values == {"a": [1, 3], "b": [1, 3]}


def test_decimate_skips_cycles_but_no_counters(stream):
    streamer, listener = stream(A, mode="decimate", cycles=4)
    for cycle in range(10):
        streamer.send({"a": cycle}, time_ns=cycle)
    streamer.flush()
    assert listener.config.mode == 2
    assert [listener.read_update() for _ in range(3)] == [(k, 4 * k, {"a": [4 * k]}) for k in range(3)]
    assert listener.is_silent()


@pytest.mark.parametrize(("limit", "sizes"), [(1400, [1400, 1400, 259]), (1521, [1521] * 2), (65507, [3025])])
def test_fragments_fill_the_datagram_size(stream, limit, sizes):
    streamer, listener = stream(Signal("a", "int16", 1500), datagram_bytes=limit)
    for _ in range(2):
        streamer.send({"a": np.arange(1500)})
    assert [17 + len(listener.read_packet().payload) for _ in sizes] == sizes
    assert listener.read_update().values == {"a": list(range(1500))}


def test_a_long_config_is_fragmented(stream):
    names = [f"s{index}" for index in range(500)]
    _, listener = stream(*(Signal(name, "uint8") for name in names))
    assert [field.name for field in listener.config.fields] == names


def test_reconfigure_flushes_the_old_layout_first(stream):
    streamer, listener = stream(A, mode="accumulate", cycles=2)
    streamer.send({"a": 1}, time_ns=1)
    with pytest.raises(PipelineError, match="named 'a'"):
        streamer.reconfigure([A, A])
    assert listener.is_silent()
    streamer.reconfigure([Signal("b", "float64")])
    for cycle in (2, 3):
        streamer.send({"b": cycle / 2}, time_ns=cycle)
    assert listener.read_update() == (0, 1, {"a": [1]})
    assert [field.name for field in listener.read_config().fields] == ["b"]
    assert listener.read_update() == (1, 2, {"b": [1.0, 1.5]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "burst"}, "strict, accumulate, decimate"),
        ({"cycles": 10}, "use accumulate or decimate"),
        ({"mode": "accumulate", "cycles": 0}, "cycles is 0"),
        ({"mode": "accumulate", "cycles": 30_000_000}, "86,768 fragments, and UDPS allows 65,535"),
        ({"datagram_bytes": 17}, "18 to 65507"),
        ({"datagram_bytes": 65508}, "18 to 65507"),
        ({"port": 65536}, "1 to 65535"),
        ({"client_timeout_s": 0}, "above 0"),
        ({"max_clients": 0}, "max_clients is 0"),
        ({"interface": "lo"}, "give a multicast group"),
        ({"multicast_group": "127.0.0.1"}, "not a multicast group"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(PipelineError, match=message):
        Streamer([A], **{"port": 0, **options})


def test_a_config_of_too_many_fragments():
    with pytest.raises(PipelineError, match=r"the CONFIG .* fragments"):
        Streamer([Signal(str(index), "uint8") for index in range(500)], port=0, datagram_bytes=18)


def test_the_port_is_held_until_close():
    threads = set(threading.enumerate())
    with Streamer([A], port=0) as first, pytest.raises(PipelineError, match=f":{first.port}: .* in use"):
        Streamer([A], port=first.port)
    assert set(threading.enumerate()) <= threads
    with Streamer([A], port=first.port) as second:
        assert second.port == first.port


def test_a_closed_streamer_says_so(stream):
    streamer, _ = stream(A)
    streamer.close()
    assert streamer.clients == []
    uses = [lambda: streamer.send({"a": 1}), lambda: streamer.reconfigure([A]), streamer.wait_for_client]
    for use in [*uses, streamer.flush]:
        with pytest.raises(PipelineError, match="closed"):
            use()


def test_a_producer_loads_no_kernels_and_can_exit_without_closing():
    script = (
        "import sys, pipeline, pipeline.producer.simulator\n"
        "streamer = pipeline.Streamer([pipeline.Signal('a', int)], port=0)\n"
        "print('numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=30) == "False\n"


def test_the_example_in_the_manual_runs():
    manual = (Path(__file__).parents[2] / "docs/reference/producers.md").read_text()
    example = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1]
    names = {}
    exec(example.replace("port=44500", "port=0").replace("range(60_000)", "range(3)"), names)
    assert names["cycle"] == 2
