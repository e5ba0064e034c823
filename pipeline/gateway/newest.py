"""The last few samples of signals: their present values, or the update of a profile at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pipeline.protocol.results import Run, Trace
from pipeline.store.query.signal_reader import SignalReader

FIRST_REACH_NS = 1000
GROWTH = 8
"""Of the reach, at each try. Counting is cheap, and what is then read is at most this much too long."""


def newest_traces(
    histories: Mapping[str, SignalReader], runs: Mapping[str, Sequence[Run]], count: int, stop_ns: int
) -> dict[str, Trace]:
    """Up to the last whole update by `stop_ns`, in the newest run that has begun by then."""
    traces = {}
    for key, own in runs.items():
        if begun := [run for run in own if run.start_ns <= stop_ns]:
            run = next((each for each in reversed(begun) if each.stop_ns >= stop_ns), begun[-1])
            history = histories[key].of_run(run)
            if run.stop_ns <= stop_ns:
                trace = _newest(history, run.start_ns, run.stop_ns, count)
                traces[key] = Trace(trace.time_ns[-count:], trace.values[-count:])
            else:
                traces[key] = _within_run(history, run.start_ns, stop_ns, count)
    return traces


def _within_run(history: SignalReader, oldest_ns: int, stop_ns: int, count: int) -> Trace:
    trace = _newest(history, oldest_ns, stop_ns, 1)
    if not len(trace) or any(
        gap.cause == "expired" and gap.stop_ns > trace.time_ns[-1] for gap in trace.gaps
    ):
        return Trace(trace.time_ns[:0], trace.values[:0])  # What is older would be taken for that time's.
    span, place = history.raw_places(int(trace.time_ns[-1]), stop_ns)[-1]
    unfinished = place.end % span.view.plan.elements if history.element is None else 0
    trace = _newest(history, oldest_ns, stop_ns, count + unfinished)
    kept = slice(-count - unfinished, -unfinished or None)
    return Trace(trace.time_ns[kept], trace.values[kept])


def _newest(history: SignalReader, oldest_ns: int, newest_ns: int, count: int) -> Trace:
    """At least so many samples, if there are, and not very many more."""
    reach_ns = FIRST_REACH_NS
    while reach_ns < newest_ns - oldest_ns and history.count(newest_ns - reach_ns, newest_ns) < count:
        reach_ns *= GROWTH
    # A last step may reach across a silence into a dense burst, which is then halved until it is small.
    enough_ns, short_ns = reach_ns, reach_ns // GROWTH
    while (
        enough_ns - short_ns > 1 and history.count(newest_ns - enough_ns, newest_ns) > 1000 + GROWTH * count
    ):
        middle_ns = (enough_ns + short_ns) // 2
        if history.count(newest_ns - middle_ns, newest_ns) >= count:
            enough_ns = middle_ns
        else:
            short_ns = middle_ns
    return history.read(newest_ns - enough_ns, newest_ns)
