import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from queue import Queue

import numpy as np
import pytest

from pipeline import PipelineError, Signal
from pipeline.cli.simulate import simulate as simulate_command
from pipeline.producer.simulator import MAX_LAG_S, Simulation, SimulationSettings, simulate
from tests.producer.listener import Listener

SLOW = ["Ip", "Vloop", "Density", "Te0", "Status", "CoilTemp", "Shot", "TeProfile"]
FAST = ["Mirnov1", "Mirnov2", "Mirnov3", "Mirnov4", "Time"]


@pytest.fixture
def listen(stack):
    def start(**settings):
        stopping, ports = threading.Event(), Queue()
        pool = stack.enter_context(ThreadPoolExecutor())
        running = pool.submit(simulate, SimulationSettings(port=0, **settings), stopping, ports.put)
        stack.callback(running.result, 5)
        stack.callback(stopping.set)
        return stack.enter_context(Listener()).connect(ports.get(timeout=5))

    return start


@pytest.mark.parametrize(
    ("name", "signals", "mode"), [("all", SLOW + FAST, 1), ("magnetics", FAST, 0), ("diagnostics", SLOW, 1)]
)
def test_each_stream_is_continuous(listen, name, signals, mode):
    listener = listen(stream=name)
    assert [field.name for field in listener.config.fields] == signals
    assert listener.config.mode == mode
    first, second = listener.read_update(), listener.read_update()
    assert second.counter == first.counter + 1
    if "Ip" in signals:
        assert second.hrt - first.hrt == len(first.values["Ip"]) * 10**6
    if "Time" in signals:
        assert second.values["Time"][0] - first.values["Time"][0] == len(first.values["Mirnov1"]) * 1000


@pytest.mark.parametrize("stream", ["all", "magnetics"])
@pytest.mark.parametrize("layout", ["rows", "columns"])
def test_the_matrix_holds_the_probes(stream, layout):
    apart, together = (Simulation(SimulationSettings(stream=stream, matrix=each)) for each in (None, layout))
    (matrix,) = (each for each in together.signals if each.name.startswith("Mirnov"))
    for (_, probes), (_, values) in zip(apart.update(3, 0), together.update(3, 0), strict=True):
        expected = np.stack([probes[name] for name in FAST[:4]], axis=int(layout == "columns"))
        assert (matrix.shape, values["Time"]) == (expected.shape, probes["Time"])
        assert np.array_equal(values["Mirnov"], expected)


def test_an_awkward_rate_does_not_drift():
    simulation = Simulation(SimulationSettings(rate_hz=44_100, signals=2))
    a_day = round(86_400 / simulation.update_s)
    _, values = next(simulation.update(a_day, 0))
    assert [name for name in values if name.startswith("Mirnov")] == ["Mirnov1", "Mirnov2"]
    samples = a_day * simulation.cycles * len(values["Mirnov1"])
    assert abs(values["Time"] - samples * 10**9 // 44_100) <= 1


def lateness_ms(listener, updates, speed=1.0):
    """How long after its first cycle each update is read, by the wall clock."""
    readings = [(listener.read_update().hrt, time.time_ns()) for _ in range(updates)]
    start = readings[0][0]
    return np.array([(now - start - (hrt - start) / speed) / 1e6 for hrt, now in readings])


def test_the_clock_is_the_wall_clock_so_simulators_are_in_phase(listen):
    assert 8 < lateness_ms(listen(stream="diagnostics"), 60)[30:].min() < 20


def test_drift_changes_the_pace(listen):
    lateness = lateness_ms(listen(stream="diagnostics", drift_ppm=250_000), 100, speed=1.25)
    assert lateness[-25:].min() == pytest.approx(lateness[:25].min(), abs=15)  # It would be 150 without.


def test_duration_ends_it():
    ready = []
    settings = SimulationSettings(port=0, stream="diagnostics", duration_s=0.2)
    simulate(settings, threading.Event(), lambda _: ready.append(time.monotonic()))
    assert 0.19 < time.monotonic() - ready[0] < 2


@pytest.fixture
def command(stack):
    def start(*options):
        script = "import typer; from pipeline.cli.simulate import simulate; typer.run(simulate)"
        process = subprocess.Popen(
            [sys.executable, "-c", script, *options],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        return process

    return start


def test_the_command_names_its_port_skips_a_stall_and_stops_cleanly(command, stack):
    process = command("--port", "0", "--stream", "magnetics", "--rate", "1e4", "--signals", "1")
    port = re.search(r" 127\.0\.0\.1:(\d+) ", process.stdout.readline())[1]
    listener = stack.enter_context(Listener()).connect(int(port))
    assert [(field.name, field.rate) for field in listener.config.fields] == [("Mirnov1", 1e4), ("Time", 0)]

    previous = listener.read_update()
    process.send_signal(signal.SIGSTOP)
    time.sleep(MAX_LAG_S + 0.2)  # The stall itself.
    process.send_signal(signal.SIGCONT)
    for _ in range(100):
        if (update := listener.read_update()).hrt - previous.hrt > MAX_LAG_S * 1e9:
            break
        previous = update
    assert update.hrt - previous.hrt > MAX_LAG_S * 1e9

    process.send_signal(signal.SIGINT)
    assert re.fullmatch(r".* behind and skipped it.*\n", process.communicate(timeout=5)[1])
    assert process.returncode == 0


def test_the_command_reports_a_port_in_use(command, stream):
    streamer, _ = stream(Signal("a", int))
    process = command("--port", str(streamer.port))
    assert re.fullmatch(r"Error: .* the port is in use; .*\n", process.communicate(timeout=20)[1])
    assert process.returncode == 1


@pytest.mark.parametrize(
    "option", [{"rate": 0}, {"signals": 0}, {"loss": 5}, {"reorder": -1}, {"drift": np.nan}, {"duration": 0}]
)
def test_the_command_names_a_bad_option(option):
    with pytest.raises(PipelineError, match=f"^--{next(iter(option))}: "):
        simulate_command(port=0, **option)
