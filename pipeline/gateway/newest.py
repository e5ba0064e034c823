"""The last few samples of signals: their present values, or the newest update of a profile."""

from __future__ import annotations

from collections.abc import Mapping

from pipeline.store.history import SignalHistory
from pipeline.store.results import Run, Trace

FIRST_REACH_NS = 1000
GROWTH = 8
"""Of the reach, at each try. Counting is cheap, and what is then read is at most this much too long."""


def newest_traces(
    histories: Mapping[str, SignalHistory], newest_runs: Mapping[str, Run], count: int
) -> dict[str, Trace]:
    return {
        key: _newest(histories[key].of_run(run), run.start_ns, run.stop_ns, count)
        for key, run in newest_runs.items()
    }


def _newest(history: SignalHistory, oldest_ns: int, newest_ns: int, count: int) -> Trace:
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
    trace = history.read(newest_ns - enough_ns, newest_ns)
    return Trace(trace.time_ns[-count:], trace.values[-count:])
