"""Dividing the memory budget."""

from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.control import budget
from pipeline.protocol.settings import MIB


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


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(2**28, 2**33), st.lists(st.integers(1, 2**34), max_size=20), st.floats(0, 1))
def test_an_armed_trigger_is_served_in_full_whenever_it_alone_would_fit(budget_bytes, wants, armed_share):
    needs = [max(round(armed_share * want), budget.FLOOR_BYTES) for want in wants]
    allowances = list(budget.share(budget_bytes, dict(enumerate(wants)), armed_share).values())
    assert sum(allowances) <= budget.ring_bytes(budget_bytes)
    if sum(needs) <= budget.ring_bytes(budget_bytes):
        assert all(allowance >= need for allowance, need in zip(allowances, needs, strict=True))


def test_a_wobble_changes_nothing_and_a_real_change_moves_all():
    current = {1: 1000, 2: 1000}
    assert budget.settle(current, {1: 1010, 2: 990}) == current
    assert budget.settle(current, {1: 1010, 2: 900}) == {1: 1010, 2: 900}
    assert budget.settle(current, {1: 1000}) == {1: 1000}
