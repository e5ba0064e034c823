"""Dividing the memory budget."""

from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.bus.settings import MIB
from pipeline.control import budget


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(8 * MIB, 2**36), st.lists(st.integers(0, 2**36), max_size=20))
def test_allowances_fit_keep_the_floor_and_short_change_only_the_largest(budget_bytes, wants):
    wanted = dict(enumerate(wants[: budget.source_capacity(budget_bytes)]))
    allowances = budget.share(budget_bytes, wanted)
    assert allowances.keys() == wanted.keys()
    assert sum(allowances.values()) <= budget.ring_bytes(budget_bytes)
    for number, allowance in allowances.items():
        assert allowance >= budget.FLOOR_BYTES
        assert allowance >= wanted[number] or allowance >= max(allowances.values()) - 1


def test_a_wobble_changes_nothing_and_a_real_change_moves_all():
    current = {1: 1000, 2: 1000}
    assert budget.settle(current, {1: 1010, 2: 990}) == current
    assert budget.settle(current, {1: 1010, 2: 900}) == {1: 1010, 2: 900}
    assert budget.settle(current, {1: 1000}) == {1: 1000}
