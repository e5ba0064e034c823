"""The last few samples of signals: their present values, or the update of a profile at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pipeline.client.live_view import run_at
from pipeline.protocol.results import Run, Trace, has_expired_within
from pipeline.store.query.signal_reader import SignalReader


def newest_traces(
    readers: Mapping[str, SignalReader], runs: Mapping[str, Sequence[Run]], count: int, stop_ns: int
) -> dict[str, Trace]:
    """Up to the last whole update by `stop_ns`, in the newest run that has begun by then."""
    traces = {}
    for key, own in runs.items():
        run = run_at(own, stop_ns)
        if run:
            traces[key] = _newest(readers[key].of_run(run), run, count, stop_ns)
    return traces


def _newest(reader: SignalReader, run: Run, count: int, stop_ns: int) -> Trace:
    unfinished = 0
    if stop_ns < run.stop_ns:
        last = reader.last(run.start_ns, stop_ns, 1)
        if not last or has_expired_within(last, int(last.time_ns[0]), stop_ns + 1):
            return Trace(last.time_ns[:0], last.values[:0])  # What is older would be taken for that time's.
        span, place = reader.raw_places(int(last.time_ns[0]), stop_ns)[-1]
        unfinished = place.end % span.view.plan.elements if reader.element is None else 0
    trace = reader.last(run.start_ns, min(stop_ns, run.stop_ns), count + unfinished)
    return Trace(trace.time_ns[: -unfinished or None], trace.values[: -unfinished or None])
