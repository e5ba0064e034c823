"""Load the kernels that the trigger runs, compiling them into the cache if they are not there."""

from __future__ import annotations

import numpy as np

from pipeline.analysis.detector import Detector
from pipeline.protocol.triggers import TriggerSettings
from pipeline.store.compiled import mark_compiled
from pipeline.store.warmup import load_kernels


def load_trigger_kernels() -> None:
    load_kernels()
    nowhere = np.zeros(0, np.int64)
    Detector(TriggerSettings()).feed(np.zeros(1, np.int64), np.zeros(1), nowhere, nowhere)
    mark_compiled("trigger")


if __name__ == "__main__":
    load_trigger_kernels()
