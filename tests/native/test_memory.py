"""The intrinsics, which stand on numba's internals. Run these first with each new numba."""

import numba
import numpy as np
import pytest

from pipeline.native import memory
from pipeline.native.memory import address_of, array_at, as_bytes, copy_bytes, fence, load


def test_an_array_at_an_address_is_the_same_memory():
    @numba.njit
    def double(address, length):
        array = array_at(address, length, np.int16)
        for place in range(len(array)):
            array[place] *= 2
        return address_of(array[1:]), len(as_bytes(array))

    values = np.arange(5, dtype=np.int16)
    assert double(values.ctypes.data, 4) == (values.ctypes.data + 2, 8)
    assert values.tolist() == [0, 2, 4, 6, 4]


@pytest.mark.parametrize("kind", [np.uint16, np.uint64, np.float32])
def test_load_is_little_endian_at_any_alignment(kind):
    load_at = numba.njit(lambda data, at: load(data, at, kind))
    data, dtype = np.arange(200, 216, dtype=np.uint8), np.dtype(kind).newbyteorder("<")
    for at in range(8):
        assert load_at(data, at) == np.frombuffer(data, dtype, 1, at)[0].item()


def test_copy_bytes_touches_only_its_range():
    target = np.zeros(6, np.uint8)
    numba.njit(lambda a, b: copy_bytes(a, 1, b, 2, 3))(target, np.arange(10, 16, dtype=np.uint8))
    assert target.tolist() == [0, 12, 13, 14, 0, 0]


def test_with_bounds_checks_a_raw_access_outside_its_array_raises(monkeypatch):
    monkeypatch.setattr(memory, "BOUNDS_CHECKED", True)
    # numba keeps what it has compiled by type, and nothing else copies between signed bytes.
    copy, data = numba.njit(lambda a, at, size: copy_bytes(a, 0, a[8:], at, size)), np.zeros(16, np.int8)
    copy(data, 4, 4)
    for at, size_bytes in ((5, 4), (-1, 1), (0, -1)):
        with pytest.raises(IndexError, match="out of bounds"):
            copy(data, at, size_bytes)


def test_a_fence_reaches_the_optimised_code_and_keeps_the_store_before_it():
    @numba.njit
    def store_twice(words):
        words[0] = 12345
        fence()
        words[0] = 2

    store_twice(np.zeros(1, np.int64))
    (code,) = store_twice.inspect_llvm().values()
    assert code.index("store i64 12345") < code.index("fence seq_cst")
