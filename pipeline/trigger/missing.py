"""What a capture lacks of one source, from the coverage of each of its signals."""

from __future__ import annotations

from collections import defaultdict

from pipeline.protocol.results import CountedGap, Coverage, StreamRange
from pipeline.protocol.triggers import Missing
from pipeline.store.query.signal_reader import SignalReader
from pipeline.store.query.span_finder import SharedSpans
from pipeline.trigger.survey import Progress, data_tracks, typical_signal

MAX_GAPS = 64
"""Of one signal. More are joined, since every client is sent the list. A trace has each one."""
_AT_THE_END = ("stalled", "silent")
_OF_THE_SOURCE = ("loss", "restart", "outage", "config")
"""These befall all of a source's signals at once, even one that is too slow to miss a sample."""


def missing_in(
    source_id: str, progress: Progress, range_ns: tuple[int, int], stream: StreamRange, end_cause: str
) -> list[Missing]:
    """`end_cause` is why the source was given up, if it was. A gap that its signals share is listed once."""
    start_ns, stop_ns = range_ns
    generation, shared = progress.store.newest(), SharedSpans()
    tracks = []
    for _, plan in data_tracks(generation) if generation else ():
        name = typical_signal(progress.store, plan)
        history = SignalReader(progress.store, name, None, shared, progress.disk, stream)
        coverage = history.coverage(start_ns, stop_ns, MAX_GAPS)
        samples = coverage.raw_samples + coverage.summarised_samples + coverage.lacking_samples
        tracks.append((samples, [signal.name for signal in plan.signals], _unheld(coverage)))
    if progress.piece is None:
        whole = CountedGap(start_ns, stop_ns, "silent", lacking_ns=stop_ns - start_ns)
        tracks = [(0, [], [whole])]
    listed: dict[CountedGap, list[int]] = defaultdict(list)
    tracks.sort(key=lambda track: -track[0])
    for number, (_, _, gaps) in enumerate(tracks):
        known = list(listed)
        for gap in gaps:
            listed[
                gap if gap in listed else next((each for each in known if _is_same(each, gap)), gap)
            ].append(number)
    missing = []
    for gap, numbers in sorted(listed.items(), key=lambda each: each[0].start_ns):
        is_shared = (gap.cause in _OF_THE_SOURCE and numbers[0] == 0) or len(set(numbers)) == len(tracks)
        is_renamed = gap.cause in _AT_THE_END and end_cause in ("restart", "behind")
        missing.append(
            Missing(
                source_id=source_id,
                start_ns=max(gap.start_ns, start_ns),
                stop_ns=min(gap.stop_ns, stop_ns),
                cause=end_cause if is_renamed else "not held" if gap.cause == "expired" else gap.cause,
                signals=()
                if is_shared
                else tuple(name for n in sorted(set(numbers)) for name in tracks[n][1]),
                samples=gap.samples,
                lacking_ns=gap.lacking_ns,
            )
        )
    return [span for span in missing if span.start_ns < span.stop_ns]


def _unheld(coverage: Coverage) -> list[CountedGap]:
    """Without what is still summarised, of which a capture has the extremes and says so."""

    def is_summarised(gap: CountedGap) -> bool:
        return any(
            gap.start_ns < span.stop_ns and span.start_ns < gap.stop_ns for span in coverage.summarised
        )

    return [gap for gap in coverage.gaps if gap.cause != "expired" or not is_summarised(gap)]


def _is_same(one: CountedGap, other: CountedGap) -> bool:
    """Whether two signals' gaps come of one event. Their ends differ, as the times of their samples do."""
    if one.cause == "expired" or not (one.start_ns < other.stop_ns and other.start_ns < one.stop_ns):
        return False
    return one.cause == other.cause or {one.cause, other.cause} == set(_AT_THE_END)
