"""Apply a calibration, which the hub only shares."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.protocol.settings import Calibration


def calibrated(values: NDArray[Any], calibration: Calibration | None) -> NDArray[Any]:
    """raw * scale + offset, in float64. Where that changes nothing it is the array itself, so stays exact."""
    if calibration is None or (calibration.scale, calibration.offset) == (1, 0):
        return values
    with np.errstate(all="ignore"):
        scaled = np.array(values, np.float64)
        scaled *= calibration.scale
        scaled += calibration.offset
    return scaled
