"""A raw UDP source's datagrams as the pump sees them, with the CONFIG that it would send in UDPS."""

from __future__ import annotations

from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.protocol.source_settings import RawUdpKind, SourceSettings
from pipeline.wire.raw_udp import TIME_UNITS_NS, TYPES, RawSignal
from pipeline.wire.udps import NO_TIME_SIGNAL, TYPE_CODES, Config, Descriptor, TimeMode

COUNTER_BYTES = 4
"""Of a wider counter only the low bytes are read."""
_CODES = {dtype: code for code, dtype in TYPE_CODES.items()}
FIRST_COUNTER = 1
"""Of a LinuxTimer."""
SLOWEST_TIMER_HZ = 1e-3
"""A longer period does not fit a LinuxTimer's Time."""


class Timer(NamedTuple):
    """A timer that counts each cycle as a little less than it takes."""

    counted_ns: int
    rate: float


class RawFormat:
    """What a source's settings say of its sender: the layout, the signals that time it, and its timer."""

    def __init__(self, source: SourceSettings) -> None:
        kind = RawUdpKind(source)
        self.signals, self.time, self.counter = kind.signals, kind.time_signal, kind.counter_signal
        self.writers, self._time_unit = source.writers, source.time_unit
        self.time_unit_ns = TIME_UNITS_NS[source.time_unit]
        *offsets, self.size_bytes = accumulate((signal.size_bytes for signal in self.signals), initial=0)
        self.offsets_bytes = dict(zip(self.signals, offsets, strict=True))
        self.timer = _timer(source.timer_hz) if self.time and source.timer_hz >= SLOWEST_TIMER_HZ else None

    @property
    def key_writer(self) -> int:
        """The place of the GAM that writes what tells cycles apart: the time, or else the counter."""
        key = self.time or self.counter
        return key.writer if key and self.writers else 0

    @property
    def max_writers(self) -> int:
        return max(self.writers, *(signal.writer for signal in self.signals))

    @property
    def early_bytes(self) -> NDArray[np.uint8]:
        """For each byte of a datagram, whether its GAM runs before the key's."""
        is_early = [0 < signal.writer < self.key_writer for signal in self.signals]
        return np.repeat(np.array(is_early, np.uint8), [signal.size_bytes for signal in self.signals])

    @property
    def config(self) -> Config:
        time_index = self.signals.index(self.time) if self.time else NO_TIME_SIGNAL
        return Config(tuple(self._descriptor(signal, time_index) for signal in self.signals))

    @property
    def notes(self) -> list[str]:
        notes = []
        if not self.time:
            notes.append("samples are timed by their arrival; if a signal has the time, give --time-signal")
        if self.writers > 1 and not self.time and not self.counter:
            notes.append(
                f"{self.writers} GAMs each send a datagram, and with no time or counter signal"
                " the unfinished ones are kept too"
            )
        return notes

    def _descriptor(self, signal: RawSignal, time_index: int) -> Descriptor:
        mode = TimeMode.PACKET
        if self.time:
            mode = TimeMode.FULL_ARRAY if signal.elements == self.time.elements else TimeMode.FIRST_SAMPLE
        return Descriptor(
            name=signal.name,
            type_code=_CODES[TYPES[signal.type_name]],
            num_dimensions=int(signal.elements > 1),
            num_rows=signal.elements,
            time_mode=mode,
            time_signal_index=time_index,
            unit=self._time_unit if signal == self.time else "",
        )


def _timer(frequency_hz: float) -> Timer:
    """LinuxTimer reads its Frequency as a float32, sleeps that period, and counts whole microseconds."""
    period_us = 1e6 / float(np.float32(frequency_hz))
    return Timer(counted_ns=1000 * int(period_us), rate=period_us / int(period_us) - 1)
