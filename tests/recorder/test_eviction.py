"""Which segments go, with no file and no process."""

from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.recorder.eviction import (
    COARSE,
    FINEST,
    KINDS,
    RAW,
    DeletionLog,
    Eviction,
    RunFiles,
    SegmentFile,
)


def run_files(name, seconds, sizes, every=(1, 2, 10, 20, 50), start_s=0, is_open=False):
    """A sample a second, and a segment of each kind `every` so many."""
    made = RunFiles(Path(name), other_bytes=10, is_open=is_open)
    for kind, size_bytes, step in zip(KINDS, sizes, every, strict=True):
        for first in range(0, seconds, step):
            end = min(first + step, seconds)
            is_sealed = end < seconds or not is_open
            made.kinds[kind].append(
                SegmentFile(f"{kind}-{first}", kind, first, first, size_bytes, start_s + end, is_sealed)
            )
    return made


def firsts(files):
    return [kind[0].first_index if kind else None for kind in files.kinds]


def test_raw_samples_go_first_with_their_finest_summaries():
    files = run_files("a", 100, (1000, 20, 10, 10, 10), is_open=True)
    eviction = Eviction([files], 10_500, 0, 100)
    assert firsts(files) == [90, 90, 0, 0, 0]
    assert eviction.size_bytes == 10 * 1000 + 5 * 20 + 17 * 10 + 10
    assert [file.name for _, file in eviction.to_delete[:4]] == ["0-0", "0-1", "1-0", "0-2"]


def test_held_samples_stay_within_the_budget_until_they_are_released():
    files, held = run_files("a", 100, (1000, 20, 10, 10, 10), is_open=True), {Path("a/0-5"), Path("a/0-6")}
    for _ in range(2):
        assert Eviction([files], 10_500, 0, 100, held).size_bytes <= 10_500
        assert [file.first_index for file in files.kinds[RAW]] == [5, 6, *range(92, 100)]
    assert [file.name for _, file in Eviction([files], 8500, 0, 100).to_delete] == ["0-5", "0-6"]


def test_a_coarse_level_keeps_to_its_share():
    files = run_files("a", 100, (1000, 0, 400, 10, 10), is_open=True)
    Eviction([files], 10_000, 0, 100)
    Eviction([files], 10_000, 0, 100)
    assert firsts(files)[COARSE[0] :] == [80, 0, 0]


def test_the_oldest_of_all_runs_go_first():
    old, new = run_files("old", 10, (100, 0, 0, 0, 0)), run_files("new", 10, (100, 0, 0, 0, 0), start_s=10)
    Eviction([new, old], 1520, 0, 20)
    assert (firsts(old)[RAW], firsts(new)[RAW]) == (5, 0)


def test_summaries_outlive_the_age_of_samples():
    files = run_files("a", 100, (1, 1, 1, 1, 1))
    Eviction([files], 10**9, 10, 100.5)
    assert firsts(files) == [90, 90, 0, 0, 0]
    Eviction([files], 10**9, 10, 1055)
    assert firsts(files) == [None, None, 50, 0, 0]
    assert Eviction([files], 10**9, 10, 10**6).size_bytes == 0
    assert files.is_spent


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(st.tuples(st.integers(1, 60), st.tuples(*[st.integers(0, 500)] * 5), st.booleans()), max_size=4),
    st.integers(0, 20_000),
    st.sampled_from([0, 0.1, 30]),
)
def test_any_history_is_left_within_its_budget_and_without_holes(plans, budget_bytes, age_s):
    runs = [run_files(str(n), s, sizes, start_s=7 * n, is_open=o) for n, (s, sizes, o) in enumerate(plans)]
    eviction = Eviction(runs, budget_bytes, age_s, 100)
    left = [each for each in runs if not each.is_spent]
    assert eviction.size_bytes == sum(
        s.other_bytes + sum(p.size_bytes for k in s.kinds for p in k) for s in left
    )
    if eviction.size_bytes > budget_bytes:
        assert all(s.is_open and len(s.kinds[RAW]) == 1 and not any(map(s.can_spare, KINDS)) for s in left)
    for each in left:
        starts = [10**9 if first is None else first for first in firsts(each)]
        assert starts[FINEST] <= starts[RAW]
        assert all(starts[kind] <= min(starts[: FINEST + 1]) for kind in COARSE)
        assert all(each.kinds) or not each.is_open


def test_every_deleted_file_is_logged_in_a_line_a_minute(caplog):
    caplog.set_level("INFO")
    deletions = DeletionLog()
    for second in range(150):
        deletions.add(
            Path("source-s1/1"), SegmentFile(f"samples_{second}", RAW, second, second * 10**9, 2**20)
        )
        deletions.write_if_due(second)
    deletions.write()
    assert [record.args[0] for record in caplog.records] == [1, 60, 60, 29]
    assert "(60.0 MiB) from source-s1, begun from 1970-01-01 00:00:01.000+00:00 to" in caplog.messages[1]
