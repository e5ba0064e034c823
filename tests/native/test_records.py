"""Records mean the same to Python and to kernels."""

import numba
import numpy as np
import pytest

from pipeline.native.memory import address_of, array_at, items, record_at
from pipeline.native.records import Record, Span, address, new, point, zeros


class Leaf(Record):
    small: np.uint8
    weight: float


class Tree(Record):
    leaf: Leaf
    leaves: Span[Leaf]
    shorts: Span[np.int16]
    words: Span[np.int64]
    count: int


def test_fields_are_aligned_as_in_c_and_start_as_zero():
    assert (Leaf.dtype.fields["weight"][1], Leaf.dtype.itemsize) == (8, 16)
    assert new(Leaf, weight=1.5).item() == (0, 1.5)


def test_a_kernel_changes_a_record_in_place_through_nested_fields_and_spans():
    @numba.njit
    def add_up(tree):
        for leaf in items(tree.leaves):
            tree.leaf.weight += leaf.weight
        tree.count = items(tree.shorts)[-1] + items(tree.words)[-1]
        items(tree.shorts)[0] = 9
        return address_of(tree)

    leaves, shorts, words = zeros(Leaf, 3), np.array([1, -2], np.int16), np.array([0, 2**40])
    leaves["weight"] = 1, 2, 4
    tree = new(Tree, leaves=point(leaves), shorts=point(shorts), words=point(words))
    assert add_up(tree) == address(tree)
    assert (tree.leaf.weight, tree.count, shorts[0]) == (7, 2**40 - 2, 9)


def test_a_record_class_names_the_type_at_an_address():
    @numba.njit
    def copy_weight(address):
        array_at(address, 2, Leaf)[1].weight = record_at(address, Leaf).weight

    leaves = zeros(Leaf, 2)
    leaves["weight"][0] = 2.5
    copy_weight(leaves.ctypes.data)
    assert leaves["weight"].tolist() == [2.5, 2.5]


def test_a_field_that_numpy_would_hide_is_refused():
    with pytest.raises(AssertionError, match="hide"):

        class Hidden(Record):
            size: int


def test_a_span_refuses_a_strided_array():
    with pytest.raises(AssertionError):
        point(np.zeros(4)[::2])
