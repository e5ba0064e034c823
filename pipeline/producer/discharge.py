"""The waveforms of a small tokamak that fires every few seconds, as functions of time."""

from __future__ import annotations

from enum import IntFlag
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeline.producer.signals import Signal

MS_NS = 1_000_000
PERIOD_MS = 5000  # Two discharges fit the default window of 10 s.
PERIOD_NS = PERIOD_MS * MS_NS

BREAKDOWN_S, FLAT_TOP_S, RAMP_DOWN_S, END_S = 0.4, 1.2, 3.2, 4.0
HEATING_S = (1.4, 3.0)
MODE_S = (1.9, 2.9)
MODE_HZ = (18e3, 3e3)  # A tearing mode slows as it grows.
TOROIDAL_MODE_NUMBER = 1
SAWTOOTH_S = 0.11
FLAT_TOP_KA = 450.0
PROFILE_POINTS = 32
GLITCH_COUNTS = 30_000  # Above the mode's peak, so that it stands out at any zoom.

Floats = NDArray[np.floating[Any]]


class Status(IntFlag):
    READY = 1
    GAS = 2
    PLASMA = 4
    FLAT_TOP = 8
    HEATING = 16
    MODE_ALARM = 32


_TIME_S = np.arange(PERIOD_MS) / 1000


def _ramp(start_s: float, end_s: float) -> Floats:
    """From 0 to 1, with rounded corners."""
    x = np.clip((_TIME_S - start_s) / (end_s - start_s), 0, 1)
    return np.asarray(x * x * (3 - 2 * x))


def _during(start_s: float, end_s: float) -> NDArray[np.bool_]:
    return (start_s <= _TIME_S) & (end_s > _TIME_S)


# Shapes from 0 to 1, with a value for each millisecond of the period.
_CURRENT = _ramp(BREAKDOWN_S, FLAT_TOP_S) - _ramp(RAMP_DOWN_S, END_S)
_HEATING = _ramp(HEATING_S[0], HEATING_S[0] + 0.25) - _ramp(HEATING_S[1], HEATING_S[1] + 0.25)
_MODE = _ramp(MODE_S[0], MODE_S[1] - 0.2) * (1 - _ramp(MODE_S[1] - 0.1, MODE_S[1]))
_SAWTOOTH = _during(FLAT_TOP_S, RAMP_DOWN_S) * ((_TIME_S - FLAT_TOP_S) / SAWTOOTH_S % 1)
_CRASH = _during(FLAT_TOP_S + SAWTOOTH_S, RAMP_DOWN_S) * np.exp(-_SAWTOOTH * 12)
_BREAKDOWN = _ramp(BREAKDOWN_S - 0.04, BREAKDOWN_S) * np.exp(-np.maximum(_TIME_S - BREAKDOWN_S, 0) / 0.08)


class Diagnostics:
    """The slow signals, read from a table with a row for each millisecond."""

    def __init__(self, rate_hz: float, seed: int) -> None:
        self.signals = [
            Signal("Ip", "float32", unit="kA", rate_hz=rate_hz, range=(-50, 500)),
            Signal("Vloop", "float32", unit="V", rate_hz=rate_hz, range=(-5, 15)),
            Signal("Density", "float32", unit="1e19 m^-3", rate_hz=rate_hz, range=(0, 6)),
            Signal("Te0", "float32", unit="keV", rate_hz=rate_hz, range=(0, 3)),
            Signal("Status", "uint16", rate_hz=rate_hz, range=(0, 63)),
            Signal("CoilTemp", "float32", unit="degC", rate_hz=rate_hz, range=(20, 50)),
            Signal("Shot", "uint32", rate_hz=rate_hz),
            Signal("TeProfile", "float32", PROFILE_POINTS, unit="keV", range=(0, 3)),
        ]
        dice = np.random.default_rng(seed)

        def noisy(values: Floats, deviation: float) -> Floats:
            return values + dice.normal(0, deviation, values.shape)

        core_kev = _CURRENT * (1.1 + 1.2 * _HEATING) * (0.88 + 0.18 * _SAWTOOTH) * (1 - 0.3 * _MODE)
        inductive_v = 2.6 * np.gradient(_CURRENT, _TIME_S)
        resistive_v = np.sqrt(_CURRENT.clip(0)) * (1.5 - 0.6 * _HEATING + 0.5 * _MODE)
        coil_heat = _ramp(0.1, END_S) - _ramp(END_S, PERIOD_MS / 1000)
        scalars = {
            "Ip": noisy(FLAT_TOP_KA * _CURRENT * (1 - 0.03 * _MODE), 1.2),
            "Vloop": noisy(11 * _BREAKDOWN + inductive_v + resistive_v + 0.7 * _CRASH, 0.07),
            "Density": noisy(np.sqrt(_CURRENT.clip(0)) * (3 + 1.8 * _HEATING - 0.7 * _MODE), 0.03),
            "Te0": noisy(core_kev, 0.012),
            "Status": _status_words(),
            "CoilTemp": noisy(31 + 9 * coil_heat, 0.02),
        }
        # Python numbers, because those are what a Streamer packs fastest.
        self._scalars = {name: column.tolist() for name, column in scalars.items()}
        radius = np.linspace(0, 1, PROFILE_POINTS)
        peaking = 1.4 + 0.8 * _SAWTOOTH[:, np.newaxis]
        self._profiles = noisy(core_kev[:, np.newaxis] * (1 - radius**2) ** peaking, 0.012).astype(np.float32)

    def at(self, time_ns: int) -> dict[str, ArrayLike]:
        shot, row = divmod(time_ns // MS_NS, PERIOD_MS)
        values: dict[str, ArrayLike] = {name: column[row] for name, column in self._scalars.items()}
        values["Shot"] = shot % 100_000
        values["TeProfile"] = self._profiles[row]
        return values


def _status_words() -> NDArray[Any]:
    raised = {
        Status.READY: ~_during(BREAKDOWN_S - 0.2, END_S + 0.4),
        Status.GAS: _during(BREAKDOWN_S - 0.2, RAMP_DOWN_S),
        Status.PLASMA: _during(BREAKDOWN_S, END_S),
        Status.FLAT_TOP: _during(FLAT_TOP_S, RAMP_DOWN_S),
        Status.HEATING: _during(*HEATING_S),
        Status.MODE_ALARM: _MODE > 0.7,
    }
    return np.asarray(sum(int(flag) * when for flag, when in raised.items()))


class Probes:
    """Mirnov coils around the torus, in ADC counts: turbulence, a chirping mode, a glitch each shot."""

    NOISE_SAMPLES = 2**18
    """Drawing fresh noise would cost more than all the rest, so blocks take it from a random place here."""

    def __init__(self, count: int, rate_hz: float, block_samples: int, seed: int) -> None:
        self._rate_hz = rate_hz
        self._seed = seed
        self._dice = np.random.default_rng(seed)
        noise = self._dice.standard_normal(self.NOISE_SAMPLES + block_samples, np.float32).clip(-4, 4)
        self._noise_blocks = np.lib.stride_tricks.sliding_window_view(noise, block_samples)
        self._progress = np.arange(block_samples, dtype=np.float32) / block_samples
        self._block_ns = block_samples * 1e9 / rate_hz
        # Spread over half the torus, so that no two probes are mere mirror images.
        angles = TOROIDAL_MODE_NUMBER * np.pi * np.arange(count, dtype=np.float32)[:, np.newaxis] / count
        self._cosines, self._sines = np.cos(angles), np.sin(angles)
        self._phase_rad = 0.0
        self._noise_counts = 60 + 450 * _CURRENT + 300 * _HEATING + 1800 * _BREAKDOWN + 1300 * _CRASH
        self._mode_counts = 14_000 * _MODE
        self._mode_hz = np.interp(_TIME_S, MODE_S, MODE_HZ)

    def block(self, start_ns: int) -> NDArray[np.int16]:
        """The next samples, a row for each probe."""
        ends_s = (start_ns % PERIOD_NS + np.array([0, self._block_ns])) / 1e9
        counts = self._noise_blocks[self._dice.integers(self.NOISE_SAMPLES, size=len(self._sines))]
        counts *= self._line(*np.interp(ends_s, _TIME_S, self._noise_counts))
        amplitudes = np.interp(ends_s, _TIME_S, self._mode_counts)
        if amplitudes.any():
            phase_rad = self._advance_phase(*np.interp(ends_s, _TIME_S, self._mode_hz))
            amplitude = self._line(*amplitudes)
            counts += self._cosines * (amplitude * np.sin(phase_rad))
            counts -= self._sines * (amplitude * np.cos(phase_rad))
        block: NDArray[np.int16] = counts.astype(np.int16)
        glitch = round((_glitch_time_ns(self._seed, start_ns // PERIOD_NS) - start_ns) * self._rate_hz / 1e9)
        if 0 <= glitch < block.shape[1]:
            block[0, glitch] = GLITCH_COUNTS
        return block

    def _line(self, first: float, last: float) -> Floats:
        return float(first) + float(last - first) * self._progress

    def _advance_phase(self, first_hz: float, last_hz: float) -> Floats:
        """The integral of a frequency that changes evenly across the block."""
        rad_per_hz = 2 * np.pi * self._block_ns / 1e9
        mean_hz = (first_hz + last_hz) / 2
        phase_rad = self._phase_rad + rad_per_hz * self._line(first_hz, mean_hz) * self._progress
        self._phase_rad = float(self._phase_rad + rad_per_hz * mean_hz) % (2 * np.pi)
        return phase_rad


@lru_cache
def _glitch_time_ns(seed: int, shot: int) -> int:
    offset_s = np.random.default_rng([seed, shot]).uniform(FLAT_TOP_S, END_S)
    return shot * PERIOD_NS + int(offset_s * 1e9)
