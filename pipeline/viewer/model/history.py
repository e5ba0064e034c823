"""All that a hub or a file holds, and the moves across it."""

from __future__ import annotations

from dataclasses import dataclass

from pipeline.errors import PipelineError
from pipeline.protocol.results import Trace
from pipeline.quantities import parse_number
from pipeline.viewer.model.clock import moment_text, parse_moment_ns
from pipeline.viewer.model.navigation import Navigation
from pipeline.viewer.model.timeline import SECOND_NS, Interval


@dataclass(frozen=True, eq=False)
class Overview:
    extent: Interval
    summarised: tuple[Interval, ...] = ()
    """Where the outlined signal has only summaries."""
    key: str = ""
    """Of the signal that `trace` outlines."""
    trace: Trace | None = None


def centre_on(navigation: Navigation, whole: Interval, time_ns: int) -> None:
    """At the same span, and no further than shows the first or the last of what is held."""
    span_ns = navigation.shared.timeline.span_ns
    least_ns, most_ns = sorted((whole.start_ns + span_ns, whole.stop_ns))
    stop_ns = min(max(time_ns + span_ns // 2, least_ns), most_ns)
    navigation.look_at(Interval(stop_ns - span_ns, stop_ns))


def go_back(navigation: Navigation, whole: Interval, by_ns: int) -> str:
    """From the present view. Returns a remark if there is less to go back over."""
    return _jump(navigation, whole, navigation.shared.timeline.interval.time_at(0.5) - by_ns)


def go_to(navigation: Navigation, whole: Interval, text: str) -> str:
    """A time of day, or how far to go back."""
    if (time_ns := parse_moment_ns(text, whole.stop_ns)) is None:
        by_s = min(abs(parse_number(text, "s")), 1e10)
        return go_back(navigation, whole, round(by_s * SECOND_NS))
    if not whole.start_ns - SECOND_NS < time_ns <= whole.stop_ns:
        held = f"{moment_text(whole.start_ns)} to {moment_text(whole.stop_ns)}"
        raise PipelineError(f"{moment_text(time_ns)} is not held; there is {held}")
    return _jump(navigation, whole, time_ns)


def show_all(navigation: Navigation, whole: Interval) -> None:
    navigation.shared.remember()
    navigation.look_at(whole)


def _jump(navigation: Navigation, whole: Interval, time_ns: int) -> str:
    navigation.shared.remember()
    centre_on(navigation, whole, time_ns)
    return f"Nothing is held from before {moment_text(whole.start_ns)}" * (time_ns < whole.start_ns)
