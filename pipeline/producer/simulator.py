"""Streams a simulated tokamak in real time, over a network that may lose and reorder its updates."""

from __future__ import annotations

import logging
import math
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any, Literal

from numpy.typing import ArrayLike
from pydantic import Field

from pipeline.producer.discharge import MS_NS, Diagnostics, Probes
from pipeline.producer.signals import Signal
from pipeline.producer.streamer import Streamer
from pipeline.runtime.validation import Model
from pipeline.wire.udps import DEFAULT_PORT

logger = logging.getLogger(__name__)

CYCLE_RATE_HZ = 1000.0
# Ten cycles to a wake-up keep the CPU idle, and still give a screen several updates a frame.
MAX_CYCLES_PER_UPDATE = 10
# An update leaves in one burst, which has to fit a receiver's default socket buffer with room to spare.
MAX_BURST_BYTES = 48_000
# Catching up after a longer stall would only overflow the receivers.
MAX_LAG_S = 1.0
MATRIX_NAME = "Mirnov"

Share = Annotated[float, Field(ge=0, le=1)]


class SimulationSettings(Model):
    host: str = "127.0.0.1"
    port: int = DEFAULT_PORT
    """0 picks a free one."""
    stream: Literal["all", "magnetics", "diagnostics"] = "all"
    """The fast probes, the slow signals, or both."""
    rate_hz: Annotated[float, Field(ge=1e3, le=1e8)] = 1e6
    """Of each probe."""
    signals: Annotated[int, Field(ge=1, le=4000)] = 4
    """How many probes."""
    matrix: Literal["rows", "columns"] | None = None
    """Send the probes as the rows, or the columns, of one signal."""
    loss: Share = 0.0
    """The share of updates that lose a datagram."""
    reorder: Share = 0.0
    """The share of updates that arrive after their successor."""
    drift_ppm: Annotated[float, Field(ge=-5e5, le=1e6)] = 0.0
    """How much faster than real time the producer's clock runs."""
    duration_s: Annotated[float, Field(gt=0)] | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    multicast_group: str | None = None
    data_port: int | None = None
    interface: str | None = None


class Simulation:
    """The signals of a simulation, and the cycles of each update. It reads no clock."""

    def __init__(self, settings: SimulationSettings) -> None:
        has_probes = settings.stream != "diagnostics"
        self._rate_hz = settings.rate_hz if has_probes else CYCLE_RATE_HZ
        self._cycle_samples = round(self._rate_hz / CYCLE_RATE_HZ)
        self._names = [f"Mirnov{number + 1}" for number in range(settings.signals if has_probes else 0)]
        self._matrix = settings.matrix
        probe_bytes = 2 * self._cycle_samples * len(self._names)
        self.cycles = min(max(MAX_BURST_BYTES // max(probe_bytes, 1), 1), MAX_CYCLES_PER_UPDATE)
        self._update_samples = self._cycle_samples * self.cycles
        self.update_s = self._update_samples / self._rate_hz
        if settings.stream == "magnetics":
            # With no scalars to sample each millisecond, an update is one longer cycle.
            self._cycle_samples, self.cycles = self._update_samples, 1

        self.signals: list[Signal] = []
        self._diagnostics = self._probes = None
        if settings.stream != "magnetics":
            self._diagnostics = Diagnostics(self._rate_hz / self._cycle_samples, settings.seed)
            self.signals += self._diagnostics.signals
        if has_probes:
            self._probes = Probes(len(self._names), self._rate_hz, self._update_samples, settings.seed)
            self.signals += [*self._probe_signals(), Signal("Time", "uint64", unit="ns")]

    def _probe_signals(self) -> list[Signal]:
        if self._matrix is None:
            return [self._probe_signal(name, (self._cycle_samples,)) for name in self._names]
        shape = len(self._names), self._cycle_samples
        return [self._probe_signal(MATRIX_NAME, shape if self._matrix == "rows" else shape[::-1])]

    def _probe_signal(self, name: str, shape: tuple[int, ...]) -> Signal:
        return Signal(
            name,
            "int16",
            shape,
            unit="counts",
            time_mode="first",
            rate_hz=self._rate_hz,
            time_signal="Time",
            range=(-32768, 32767),
        )

    def update(self, index: int, origin_ns: int) -> Iterator[tuple[int, dict[str, ArrayLike]]]:
        """Each cycle's time and values. As on a real machine, a cycle runs once its samples are in."""

        def time_ns(sample: int) -> int:
            return origin_ns + round((index * self._update_samples + sample) * 1e9 / self._rate_hz)

        block = self._probes.block(time_ns(0)) if self._probes else None
        for first in range(0, self._update_samples, self._cycle_samples):
            end = first + self._cycle_samples
            end_ns = time_ns(end)
            values = self._diagnostics.at(end_ns) if self._diagnostics else {}
            if block is not None:
                rows = block[:, first:end]
                if self._matrix is None:
                    values.update(zip(self._names, rows, strict=True))
                else:
                    values[MATRIX_NAME] = rows if self._matrix == "rows" else rows.T
                values["Time"] = time_ns(first)
            yield end_ns, values


def simulate(
    settings: SimulationSettings, stopping: threading.Event, on_ready: Callable[[int], None]
) -> None:
    """Stream until `stopping` is set or the duration is over. `on_ready` gets the port once it is open."""
    simulation = Simulation(settings)
    with FaultyStreamer(
        simulation.signals,
        loss=settings.loss,
        reorder=settings.reorder,
        seed=settings.seed,
        host=settings.host,
        port=settings.port,
        mode="strict" if settings.stream == "magnetics" else "accumulate",
        cycles=simulation.cycles,
        multicast_group=settings.multicast_group,
        data_port=settings.data_port,
        interface=settings.interface,
    ) as streamer:
        on_ready(streamer.port)
        # The producer's clock starts as Unix time, which puts separately started simulators in phase.
        now_ns = time.time_ns()
        origin_ns = now_ns - now_ns % MS_NS
        started_s = time.monotonic() - (now_ns - origin_ns) / 1e9
        period_s = simulation.update_s / (1 + settings.drift_ppm / 1e6)
        for index in _paced(started_s, period_s, settings.duration_s or math.inf, stopping):
            for time_ns, values in simulation.update(index, origin_ns):
                streamer.send(values, time_ns=time_ns, more=True)
            # Updates wait for each other only while we are behind, and the next one is due as well.
            if time.monotonic() < started_s + (index + 2) * period_s:
                streamer.flush()


def _paced(started_s: float, period_s: float, duration_s: float, stopping: threading.Event) -> Iterator[int]:
    """Count periods, each as it ends. Deadlines are measured from the start, so lateness does not add up."""
    index = 0
    while index * period_s < duration_s:
        lag_s = time.monotonic() - started_s - (index + 1) * period_s
        if stopping.wait(max(-lag_s, 0)):
            return
        if lag_s > MAX_LAG_S:
            logger.warning("fell %.1f s behind and skipped it; if this repeats, lower the rate", lag_s)
            index += int(lag_s / period_s)
        else:
            yield index
            index += 1


class FaultyStreamer(Streamer):
    """A Streamer behind a bad network.

    `loss` and `reorder` are shares of the updates, not of datagrams, so they match what a hub counts.
    """

    def __init__(self, signals: Iterable[Signal], *, loss: float, reorder: float, seed: int, **options: Any):
        super().__init__(signals, **options)
        self._loss = loss
        self._reorder = reorder
        self._dice = random.Random(seed)
        self._late: list[bytes] = []

    def close(self) -> None:
        late = self._take_late()
        if late:
            super()._publish(late)
        self._reorder = 0.0  # Nothing follows the last update, so it cannot be held back.
        super().close()

    def _publish(self, datagrams: list[bytes]) -> None:
        if self._dice.random() < self._loss:
            del datagrams[self._dice.randrange(len(datagrams))]
        if not self._late and self._dice.random() < self._reorder:
            self._dice.shuffle(datagrams)
            self._late = datagrams
        else:
            super()._publish(datagrams + self._take_late())

    def _take_late(self) -> list[bytes]:
        late, self._late = self._late, []
        return late
