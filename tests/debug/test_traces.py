"""Traces, as a plain UDPS receiver gets them."""

import socket
from collections import defaultdict
from random import Random

import numpy as np
import pytest

from pipeline import Debugger, DebugService
from tests.debug.rig import Rig
from tests.producer.listener import CONFIG, Listener
from tests.support.waiting import wait_until


def receive(listener, is_enough):
    """Each signal's (time, value) pairs across changes of CONFIG, and the updates' counters."""
    samples, counters = defaultdict(list), []
    while not is_enough(samples):
        if listener.socket.recv(5, socket.MSG_PEEK)[4] == CONFIG:
            listener.read_config()
            continue
        update, fields = listener.read_update(), listener.config.fields
        counters.append(update.counter)
        for field in fields:
            samples[field.name] += zip(
                update.values[fields[field.time].name], update.values[field.name], strict=True
            )
    return samples, counters


def values(pairs):
    return [value for _, value in pairs]


@pytest.mark.parametrize("decimation", [1, 7])
def test_decimation_keeps_every_nth_sample(rig, decimation):
    with Listener().connect(rig.port + 1) as listener:
        rig.debugger().trace("Counter", decimation)
        samples, counters = receive(listener, lambda got: len(got["App.Data.Counter"]) >= 20)
    cycles = values(samples["App.Data.Counter"])
    assert cycles == list(range(cycles[0], cycles[-1] + 1, decimation))
    assert cycles[0] % decimation == 0
    assert counters == list(range(counters[0], counters[-1] + 1))


def test_with_nothing_traced_the_config_has_no_signal_to_plot(rig):
    debugger = rig.debugger()
    with Listener().connect(rig.port + 1) as listener:
        assert not listener.config.fields
        debugger.trace("Counter")
        receive(listener, lambda got: got["App.Data.Counter"])
        debugger.untrace()
        receive(listener, lambda _: not listener.config.fields)


def test_a_trace_has_the_forced_value_its_type_and_its_unit(rig):
    debugger = rig.debugger()
    debugger.force("Big", 2**64 - 1)
    debugger.force("Vector", [1, -2, 3])
    debugger.force("Gain", 4)
    debugger.pause()
    debugger.trace("*")
    with Listener().connect(rig.port + 1) as listener:
        debugger.step(3)
        samples, _ = receive(listener, lambda got: len(got["App.Data.Big"]) == 3)
    assert values(samples["App.Data.Big"]) == [2**64 - 1] * 3
    assert values(samples["App.Data.Vector[1]"]) == [-2] * 3
    assert values(samples["App.Data.Output"]) == [6.0] * 3
    assert {field.name: field.unit for field in listener.config.fields}["App.Data.Output"] == "V"


@pytest.mark.parametrize("seed", range(5))
def test_any_changes_of_decimation_lose_and_invent_no_sample(seed):
    dice, service = Random(seed), DebugService(port=0)
    signals = [service.signal(name, "int64") for name in "ABC"]
    end_cycle, decimations, expected = service.stage("Loop"), {}, defaultdict(list)
    with service, Debugger(service.port) as debugger, Listener().connect(service.port + 1) as listener:
        for _ in range(8):
            name, decimation = dice.choice("ABC"), dice.choice([0, 1, 2, 3, 10])
            debugger.trace(name, decimation) if decimation else debugger.untrace(name)
            for _ in range(dice.randrange(1, 70)):
                cycle = service.cycle + 1
                for signal in signals:
                    signal.value = dice.randrange(-(2**63), 2**63)
                    if decimations.get(signal.name) and cycle % decimations[signal.name] == 0:
                        expected[signal.name].append((cycle * 10**6, signal.value))
                end_cycle(cycle * 10**6)
                decimations[name] = decimation  # A command takes effect between cycles.
        service.close()
        samples, _ = receive(listener, lambda _: listener.is_silent())
    assert expected
    assert {name: samples[name] for name in "ABC" if samples[name]} == expected


def test_a_full_buffer_drops_counts_and_leaves_a_gap():
    with Rig(free_running=False, buffer_bytes=3000) as rig, Listener().connect(rig.port + 1) as listener:
        debugger = rig.debugger()
        debugger.trace("Counter")
        rig.cycle()
        for _ in range(2):
            for _ in range(500):
                rig.cycle()
            wait_until(lambda: not listener.is_silent() and debugger.status())
        drops = debugger.status().drops
        samples, counters = receive(listener, lambda got: len(got["App.Data.Counter"]) == 1000 - drops)
        rig.cycle()
        _, last = receive(listener, lambda got: got["App.Data.Counter"])
    assert drops > 0
    assert len(set(values(samples["App.Data.Counter"]))) == 1000 - drops
    assert last[0] - counters[0] > len(counters)


def test_a_value_that_fits_no_type_costs_samples_and_not_the_loop(rig):
    debugger = rig.debugger()
    debugger.trace("Narrow.Level")
    debugger.break_when("Narrow.Level", ">", 200)
    rig.narrow_level.value = "text"
    record = next(record for record in debugger.logs(20) if "traces are dropped" in record.message)
    assert "App.Narrow.Level holds 'text'" in record.message
    assert debugger.signals("Narrow.Level")[0].value is None
    assert debugger.status().drops > 0
    rig.run_on()


@pytest.mark.parametrize(
    ("dtype", "shape", "value", "traced"),
    [
        ("uint8", (), np.float64(2) > 1, 1),
        ("int16", (), np.round(-2.7), -3),
        ("int16", 2, np.round([2.7, 1.0]), 3),
        ("float64", (), np.array([[0.5]]), 0.5),
        ("float32", (), -1e39, -np.inf),
        ("float32", 2, [1e39, 0], np.inf),
        ("int16", (), 2.5, None),
        ("int16", 2, [1, np.nan], None),
        ("uint8", (), 256.0, None),
        ("float64", (), [1, 2], None),
        ("float32", (), "1", None),
    ],
)
def test_what_numpy_gives_a_loop_is_traced_if_its_type_can_hold_it(dtype, shape, value, traced):
    service = DebugService(port=0)
    signal, end_cycle = service.signal("X", dtype, shape), service.stage("Loop")
    with service, Debugger(service.port) as debugger, Listener().connect(service.port + 1) as listener:
        debugger.trace("X")
        end_cycle()
        signal.value, name = value, "X[0]" if shape else "X"
        end_cycle()
        assert debugger.status().drops == (traced is None)
        if traced is not None:
            assert values(receive(listener, lambda got: got[name])[0][name]) == [traced]
