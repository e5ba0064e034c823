"""What a source's report means to a person: whether its samples are fresh, and what was lost and why.

The command line, the window and the page all take their words and their totals from here.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from pipeline.protocol.messages import SourceReport

Doubt = Literal["", "idle", "unknown"]
"""What a source's `state` leaves out: it answers but has stopped sending, or the report is out of date."""
CounterKind = Literal["cause", "stray", "event"]
"""Why updates were lost; a datagram that held no update of this source; something that cost no sample."""

CONTROL_SILENCE_S = 3.0
"""Control publishes twice a second, and a restart takes about one."""
MAX_PROMPT_CYCLE_MS = 400.0
"""A sample rate is taken over about a second. A rate of 0 is normal for a source with longer cycles."""

_FIGURES = re.compile("[0-9.,+]+")

COUNTERS: dict[str, tuple[CounterKind, str]] = {
    "kernel_drops": ("cause", "datagrams that found this machine's socket full"),
    "truncated": ("cause", "datagrams cut short"),
    "bad_fragment": ("cause", "misnumbered fragments"),
    "wrong_length": ("cause", "updates of the wrong length"),
    "oversized_updates": ("cause", "updates over MaxUpdateMB"),
    "incomplete_updates": ("cause", "updates that lacked a fragment"),
    "unfinished_overflow": ("cause", "updates that overflowed MaxUnfinishedMB"),
    "late_updates": ("cause", "updates that came too late"),
    "foreign_sender": ("stray", "datagrams from another sender"),
    "not_udps": ("stray", "datagrams that are not UDPS"),
    "unexpected_type": ("stray", "datagrams of an unexpected type"),
    "bad_config": ("stray", "unusable CONFIGs"),
    "before_config": ("event", "updates before a CONFIG"),
    "repeated_fragments": ("event", "repeated fragments"),
    "repeated_updates": ("event", "repeated updates"),
    "reordered_updates": ("event", "updates put back in order"),
    "restarts": ("event", "restarts"),
    "wild_stamps": ("event", "wild time stamps replaced"),
    "stamped_by_arrival": ("event", "updates stamped by arrival"),
    "config_changes": ("event", "changes of CONFIG"),
    "reconnects": ("event", "reconnects"),
    "partial_cycles": ("event", "datagrams replaced within a cycle"),
}


class Counted(NamedTuple):
    """A counter that is not zero, with the words that people read for it."""

    kind: CounterKind
    words: str
    total: int


def counted(counters: Mapping[str, int]) -> list[Counted]:
    """A counter of a later release keeps its name, and is taken for a discard."""
    return [Counted(*COUNTERS.get(name, ("stray", name)), total) for name, total in counters.items() if total]


def discarded(total_lost: int, counters: Mapping[str, int]) -> int:
    """The discards that `total_lost` does not cover.

    A discarded update leaves its place empty, and is counted as lost. A source that numbers no updates
    cannot show that, so there the discards are the only sign.
    """
    kinds = ("stray",) if total_lost else ("stray", "cause")
    return sum(each.total for each in counted(counters) if each.kind in kinds)


def loss_text(lost: int, discards: int) -> str:
    updates = f"{lost:,} update{'s' * (lost != 1)} lost"
    return updates + f", {discards:,} datagram{'s' * (discards != 1)} discarded" * bool(discards)


def counter_lines(total_lost: int, counters: Mapping[str, int]) -> list[str]:
    """A line for the loss with its causes, and one for the other counters. Either may be missing."""
    entries = counted(counters)
    causes = [each for each in entries if each.kind == "cause" and total_lost]
    others = [each for each in entries if each not in causes]
    lines = []
    if total_lost:
        lines.append(loss_text(total_lost, 0) + f" ({listed(causes)})" * bool(causes))
    if others:
        lines.append(listed(others))
    return lines


def listed(entries: list[Counted]) -> str:
    return "; ".join(f"{each.words}: {each.total:,}" for each in entries)


def new_notes(notes: Iterable[str], earlier: Iterable[str]) -> list[str]:
    """Those that are worth telling. One that differs from an earlier one only in its figures is not."""
    known = {_FIGURES.sub("", note) for note in earlier}
    return [note for note in notes if _FIGURES.sub("", note) not in known]


def doubt_of(report: SourceReport, age_s: float) -> Doubt:
    """`age_s` is how long ago control was last heard."""
    if age_s >= CONTROL_SILENCE_S:
        return "unknown"
    is_prompt = report.cycle.rate_hz > 0 and report.cycle.max_ms < MAX_PROMPT_CYCLE_MS
    has_stopped = is_prompt and not report.samples_per_s
    return "idle" if report.state == "connected" and has_stopped else ""
