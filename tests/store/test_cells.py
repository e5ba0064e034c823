"""Summaries take short cuts, which must hold at the ends of each type."""

import ctypes

import numpy as np
import pytest

from pipeline.store.kernels.cells import TYPES, values_of_keys
from pipeline.store.kernels.signal_group import BUCKET_BYTES, BUCKET_SAMPLES, FIRST_LEVEL, Cell
from tests.store.rig import STEP_NS, group_plan


def hard_values(dtype):
    if dtype.kind == "f":
        info = np.finfo(dtype)
        most = float(np.finfo(np.float32).max)  # The square of a float64's own would overflow.
        return [-most, -1.5, -0.0, 0.0, info.smallest_subnormal, most, np.nan, np.inf, -np.inf]
    info = np.iinfo(dtype)
    return [info.min, info.min + 1, info.max // 2, info.max // 2 + 1, 0, info.max - 1, info.max]


def buckets(dtype):
    """A ramp, whole and with one flat step; then flat ones, ones with a glitch, and mixtures."""
    values, rng = np.array(hard_values(dtype), dtype), np.random.default_rng(0)
    ramp = np.arange(BUCKET_SAMPLES).astype(dtype)
    yield from (ramp, np.maximum(ramp, ramp[1]), np.minimum(ramp, ramp[-2]), ramp[::-1].copy())
    for level in values:
        yield np.full(BUCKET_SAMPLES, level)
        for place in (0, 100, BUCKET_SAMPLES - 1):
            for glitch in values:
                yield np.where(np.arange(BUCKET_SAMPLES) == place, glitch, level)
        yield rng.choice([level, values[1]], BUCKET_SAMPLES)


@pytest.mark.parametrize("stored_type", TYPES)
def test_a_full_bucket_is_summarised_exactly(open_rig, stored_type):
    dtype, rig = np.dtype(stored_type), open_rig().configure(group_plan({"v": stored_type}))
    finest = rig.rings.records[rig.rings.generation.layout.groups[0].rings][FIRST_LEVEL]
    for values in buckets(dtype):
        first_ns = rig.next_ns
        rig.append(values)
        address = finest.near_address + (finest.end_row - 1 - finest.near_row) * finest.row_bytes
        (cell,) = np.frombuffer(
            ctypes.string_at(int(address) + BUCKET_BYTES, Cell.dtype.itemsize), Cell.dtype
        )
        finite = [
            (value, np.copysign(1, value), k) for k, value in enumerate(values.tolist()) if np.isfinite(value)
        ]
        assert cell.finite == len(finite)
        if not finite:
            continue
        places = [min(finite)[-1], max(finite)[-1]]
        assert [cell.low_ns, cell.high_ns] == [first_ns + place * STEP_NS for place in places]
        extremes = values_of_keys(np.array([cell.low_key, cell.high_key]), dtype)
        assert extremes.tobytes() == values[places].tobytes()
        error = 0 if dtype.itemsize <= 2 else 1e-13
        squares = sum(value**2 for value, *_ in finite)
        assert abs(cell.total_of_squares - squares) <= error * squares
        assert abs(cell.total - sum(value for value, *_ in finite)) <= 16 * error * squares**0.5 + 1e-300
