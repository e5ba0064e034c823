"""Recordings of one signal, written from real rings by the recorder's own code."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.rings import fillable_rings
from pipeline.archive.copier import Copier
from pipeline.archive.layout import Manifest, SourceName, save_manifest
from pipeline.store.reader import StoreReader

SOURCE = SourceName(id="s1", label="bench", addr="127.0.0.1:44500")
TURN_SAMPLES = 500_000
"""Half a second's, at the rings' rate, as the recorder finds them."""


def noise(count: int) -> NDArray[np.int16]:
    return np.random.default_rng(1).integers(-30_000, 30_000, count, np.int16)


def begin_recording(path: Path, store: StoreReader) -> Copier:
    path.mkdir()
    save_manifest(path, Manifest(kind="recording", created_ns=0))
    return Copier(path, SOURCE, store, "bench")


def record(path: Path, samples: int) -> Path:
    values = noise(TURN_SAMPLES)
    with fillable_rings(values.dtype, 4 * TURN_SAMPLES) as (store, append):
        copier = begin_recording(path, store)
        for turn in range(samples // TURN_SAMPLES):
            append(np.roll(values, turn))
            while copier.advance(turn / 2):
                pass
        copier.close()
    assert copier.counts.written == samples
    return path
