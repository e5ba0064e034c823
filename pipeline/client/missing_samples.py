"""What a recording, a shot or an export lacks of a signal: summed by cause, and put in words."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

from pipeline.protocol.results import CountedGap, Coverage, GapCause

WINDOW_SAMPLES, MAX_WINDOWS = 2**20, 256
"""A long range is asked about in windows, since an overrunning loop makes more gaps than fit in memory."""
MAX_LISTED_NAMES = 3

AskCoverage = Callable[[int, int, int], Coverage]
"""Takes a range and `max_gaps`."""


def summed_coverage(ask: AskCoverage, start_ns: int, stop_ns: int) -> Coverage:
    """A range's coverage with one gap for each cause, in bounded memory however many gaps it has."""
    whole = ask(start_ns, stop_ns, 0)
    edges_ns = [start_ns, stop_ns + 1]
    windows = min(whole.raw_samples // WINDOW_SAMPLES, MAX_WINDOWS)
    if windows > 1:
        first_ns, last_ns = min(each.start_ns for each in whole.raw), max(each.stop_ns for each in whole.raw)
        edges_ns[1:1] = sorted(
            {first_ns + (last_ns - first_ns) * n // windows + 1 for n in range(1, windows)}
        )
    gaps = (gap for from_ns, end_ns in pairwise(edges_ns) for gap in ask(from_ns, end_ns - 1, 1).gaps)
    return replace(whole, gaps=by_cause(gaps))


def by_cause(gaps: Iterable[CountedGap]) -> tuple[CountedGap, ...]:
    """One gap for each cause, from the start of its first to the end of its last, with their sums."""
    sums: dict[GapCause, CountedGap] = {}
    for gap in gaps:
        other = sums.get(gap.cause) or CountedGap(gap.start_ns, gap.stop_ns, gap.cause)
        sums[gap.cause] = CountedGap(
            min(other.start_ns, gap.start_ns),
            max(other.stop_ns, gap.stop_ns),
            gap.cause,
            samples=other.samples + gap.samples,
            lacking_ns=other.lacking_ns + gap.lacking_ns,
        )
    return tuple(sorted(sums.values(), key=lambda gap: gap.start_ns))


def missing_text(gaps: Iterable[CountedGap], origin_ns: int, range_ns: tuple[int, int]) -> str:
    """Such as `33 samples (0.165 s) between -0.2 and 1.5 s (loss)`, for each cause."""
    return ", and ".join(
        f"{amount_text(gap)} {span_text(gap, origin_ns, range_ns)} ({gap.cause})" for gap in gaps
    )


def amount_text(gap: CountedGap) -> str:
    """How much a gap lacks. A signal that has never had two samples has no rate, and so no count."""
    seconds = f"{gap.lacking_ns / 1e9:.6g} s"
    return f"{gap.samples:,} sample{'s' * (gap.samples > 1)} ({seconds})" if gap.samples else seconds


def span_text(gap: CountedGap, origin_ns: int, range_ns: tuple[int, int]) -> str:
    ends_ns = max(gap.start_ns, range_ns[0]), min(gap.stop_ns, range_ns[1])
    return "between {} and {} s".format(*(seconds_text(each - origin_ns) for each in ends_ns))


def seconds_text(time_ns: int) -> str:
    """A time in seconds, to the nanosecond, so that it names one sample."""
    whole, rest_ns = divmod(abs(time_ns), 10**9)
    return f"{'-' * (time_ns < 0)}{whole}.{rest_ns:09}".rstrip("0").rstrip(".")


def names_text(names: Sequence[str]) -> str:
    if len(names) <= MAX_LISTED_NAMES:
        return ", ".join(names)
    return (
        f"{', '.join(names[: MAX_LISTED_NAMES - 1])} and {len(names) - MAX_LISTED_NAMES + 1:,} other signals"
    )


def signal_groups(groups_of_names: Iterable[Sequence[str]]) -> list[list[str]]:
    """The names that are always in a group together. They share their times, so one answers for the rest."""
    group_of: dict[str, int] = {}
    count = 0
    for names in dict.fromkeys(map(tuple, groups_of_names)):
        parted: dict[int | None, int] = {}
        for name in names:
            group_of[name] = parted.setdefault(group_of.get(name), count + len(parted))
        count += len(parted)
    groups: dict[int, list[str]] = {}
    for name, group in group_of.items():
        groups.setdefault(group, []).append(name)
    return list(groups.values())
