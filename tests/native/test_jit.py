"""What the decorators promise of a kernel."""

import numba
import numpy as np
import pytest
from numba.extending import intrinsic

from pipeline.native.jit import KernelCompiler, inner, inner_with_free_sums, load


def test_an_inner_function_cannot_allocate():
    @inner
    def allocate(count):
        return np.zeros(count).sum()

    with pytest.raises(numba.TypingError, match="NRT"):
        numba.njit(lambda count: allocate(count))(3)


def test_division_by_zero_does_not_raise():
    """A lapped reader may compute with anything."""
    divide = inner(lambda a, b: a // b)
    assert numba.njit(lambda a, b: divide(a, b))(1, 0) == 0


def test_free_sums_keep_the_meaning_of_nan():
    @inner_with_free_sums
    def add_valid(values):
        total = 0.0
        for value in values:
            total += value if value == value else 0.0
        return total

    assert numba.njit(lambda values: add_valid(values))(np.array([1.0, np.nan, 2.0] * 50)) == 150


def test_an_inner_function_is_compiled_once_whatever_calls_it():
    compiled_for = []

    @intrinsic
    def note(_, value):
        def generate(context, builder, signature, arguments):
            compiled_for.append(value)
            return arguments[0]

        return value(value), generate

    leaf = inner(lambda value: note(value) + 1)
    plain, summing = inner(lambda value: leaf(value)), inner_with_free_sums(lambda value: leaf(value))
    whole = numba.njit(lambda value: plain(value) + summing(value) + leaf(2), pipeline_class=KernelCompiler)
    assert (whole(10), compiled_for) == (25, [numba.int64])


def test_an_error_comes_up_through_inner_functions():
    @inner
    def check(value):
        if value < 0:
            raise IndexError("too low")
        return value

    middle = inner(lambda value: check(value) + 1)
    whole = numba.njit(lambda value: middle(value), pipeline_class=KernelCompiler)
    assert whole(1) == 2
    with pytest.raises(IndexError, match="too low"):
        whole(-1)


def test_load_compiles_without_running():
    values = np.zeros(1)
    fill = numba.njit(lambda array: array.fill(1))
    load(fill, values)
    assert (len(fill.signatures), values[0]) == (1, 0)
