"""What a source's rolling history adds to its rings, as far as captures and holds care."""

from __future__ import annotations

from contextlib import suppress

from pipeline.protocol.results import StreamRange
from pipeline.protocol.settings import HubSettings
from pipeline.store.query.signal_reader import SignalReader
from pipeline.store.query.span_finder import Disk
from pipeline.store.query.spans import picked
from pipeline.store.query.view import GoneError
from pipeline.trigger.survey import Progress, data_tracks, typical_signal

WRITING_LAG_NS = 5_000_000_000
"""A history that is further behind the rings is not counted on to take in what they have."""
RAW_SHARE = 0.7
"""Of the history's budget. Summaries and open segments take the rest."""


def can_hold(settings: HubSettings, window_s: float, size_bytes: float) -> bool:
    """Whether the history is long enough for a window."""
    return 0 < size_bytes <= RAW_SHARE * settings.history_bytes and not 0 < settings.history_age_s < window_s


def is_backed(progress: Progress, start_ns: int, stop_ns: int, stream: StreamRange | None = None) -> bool:
    """Whether every sample of a range is raw in the history, or is about to be."""
    disk, generation = progress.disk, progress.store.newest()
    if disk is None or generation is None:
        return False
    disk.forget()
    for _, plan in data_tracks(generation):
        name = typical_signal(progress.store, plan)
        spans = picked(disk.spans(name, None), stream or StreamRange())
        if not spans or spans[-1].stop_ns < min(stop_ns, progress.reached_ns - WRITING_LAG_NS):
            return False
        both = SignalReader(progress.store, name, disk=disk, stream=stream)
        written = SignalReader(None, name, disk=disk, stream=stream)
        written_ns = min(stop_ns, spans[-1].stop_ns)
        for history, until_ns in ((written, written_ns), (both, stop_ns)):
            # Counted first, since more may arrive meanwhile.
            if both.measure(start_ns, until_ns).count > history.count(start_ns, until_ns):
                return False
    return True


def oldest_backed_ns(disk: Disk, name: str, rings_ns: int) -> int:
    """From when on the history, and then the rings from `rings_ns`, have every sample of this run raw."""
    oldest_ns, spans = rings_ns, picked(disk.spans(name, None), StreamRange())
    with suppress(GoneError):
        for span in reversed(spans if spans and spans[-1].stop_ns >= rings_ns else []):
            if span.view.origin < 0:  # Of an earlier run.
                break
            oldest_ns = min(oldest_ns, raw_ns := span.raw_start_ns(span.start_ns))
            if raw_ns > span.start_ns or span.view.overrun_index >= 0:
                break
    return oldest_ns
