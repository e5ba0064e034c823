"""The queries of a hub that speaks only StreamHub's protocol. Each is made of `zoom`, and of held copies."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from pipeline.client.hub import DEFAULT_ENVELOPE_POINTS, SignalInfo
from pipeline.client.remote import zoom_traces
from pipeline.client.remote.base_state import BaseState
from pipeline.client.remote.copies import Copies, Piece, lacking, splice, with_expiry
from pipeline.client.remote.link import Event, Link
from pipeline.client.remote.linked import batches
from pipeline.protocol.ranges import EARLIEST_NS, LATEST_NS, Range, overlap, seconds
from pipeline.protocol.results import CountedGap, Coverage, Measurement, SampleSpan, Trace
from pipeline.store.tally import RunningTotals
from pipeline.wire.frames import unix_nanoseconds

EVERYTHING = EARLIEST_NS, LATEST_NS
MAX_POINTS = 2**30
SURVEY_PERIOD_S = 2.0
"""Finding the oldest samples has the hub scan their whole rings."""
SURVEY_POINTS = 200
CAPTURE_POINTS = 20_000
"""A capture's frame has a signal cut to this many."""

Signals = Mapping[str, SignalInfo]
"""By key, as the hub spells it."""


class BaseSamples:
    def __init__(self, link: Callable[[], Link], state: BaseState) -> None:
        self._link, self._state = link, state
        self.copies = Copies()
        self._surveyed: dict[str, tuple[float, Range | None]] = {}

    def extent(self, key: str, signal: SignalInfo) -> Range | None:
        outline = self._zoom(key, signal, EVERYTHING, DEFAULT_ENVELOPE_POINTS).time_ns
        if not len(outline):
            return self._with_copies(key, None)
        # The extremes of the end columns need not be the end samples.
        head = self._zoom(key, signal, (EARLIEST_NS, int(outline[0])), 0).time_ns
        first_ns = int((head if len(head) else outline)[0])
        return self._with_copies(key, (first_ns, self._last_ns(key, signal, int(outline[-1]))))

    def extents(self, signals: Signals) -> dict[str, Range | None]:
        return {key: self._with_copies(key, found) for key, found in self._rings(signals).items()}

    def read(self, key: str, signal: SignalInfo, range_ns: Range) -> Trace:
        if not (pieces := self._pieces(key, range_ns)):
            return self._zoom(key, signal, range_ns, 0)
        wanted_ns = _hull(lacking(pieces, range_ns))
        from_hub = self._zoom(key, signal, wanted_ns, 0) if wanted_ns else None
        raw = with_expiry(splice(pieces, range_ns, from_hub, raw_only=True), pieces, range_ns)
        return zoom_traces.with_outages(raw, 0)

    def envelopes(self, signals: Signals, range_ns: Range, points: int, *, exact: bool) -> dict[str, Trace]:
        """Unless `exact`, it is only guessed whether a reply was cut, which saves a second query."""
        points = min(points, MAX_POINTS)
        pieces = {key: self._pieces(key, range_ns) for key in signals}
        asked = [key for key in signals if lacking(pieces[key], range_ns)]
        replies = self._ask(asked, range_ns, points)
        traces = {}
        for key, signal in signals.items():
            trace = zoom_traces.parse_trace(replies.get(key, {}), signal.dtype)
            if key != signal.key and key not in replies and key in asked:
                element = zoom_traces.with_outages(self._element(key, signal, range_ns), 0)
                trace = zoom_traces.cut_to(element, points)
            elif len(trace) and "resolution" not in replies[key]:
                is_cut = zoom_traces.looks_cut(trace, points, signal.sampling_rate_hz)
                if exact and len(trace) >= points // 2:
                    is_cut = len(self._zoom(key, signal, range_ns, 2 * points + 2)) != len(trace)
                trace = zoom_traces.with_outages(trace, zoom_traces.column_ns(trace, points))
                trace = zoom_traces.as_cut(trace, points) if is_cut else trace
            if pieces[key]:
                trace = zoom_traces.cut_to(splice(pieces[key], range_ns, trace, raw_only=False), points)
                width_ns = zoom_traces.column_ns(trace, points) if len(trace) else 0
                trace = zoom_traces.with_outages(trace, max(width_ns, trace.resolution_ns))
            traces[key] = trace
        return traces

    def hold(self, signals: Signals, ranges_ns: Sequence[Range]) -> list[str]:
        rings = self._rings(signals) if ranges_ns else {}

        def fetch(key: str, range_ns: Range, points: int) -> Trace:
            return self._zoom(key, signals[key], range_ns, points)

        newest_ns = {key: found[1] if found else EARLIEST_NS - 1 for key, found in rings.items()}
        return self.copies.hold(ranges_ns, newest_ns, fetch, lambda key: self._captured(key, signals[key]))

    def _captured(self, key: str, signal: SignalInfo) -> Piece | None:
        """Such a hub keeps no capture, so its frame is all that there is once the ring has rolled."""
        frame = self._state.capture_frame
        if frame is None or key not in frame.signals or not len(frame.signals[key][0]):
            return None
        times_s, values = frame.signals[key]
        trace = Trace(unix_nanoseconds(times_s), zoom_traces.typed(values, signal.dtype))
        range_ns = int(trace.time_ns[0]), int(trace.time_ns[-1])
        # With no declared rate, the columns of a flat signal would pass for its samples.
        rate_hz = signal.sampling_rate_hz
        if (
            zoom_traces.looks_cut(trace, CAPTURE_POINTS, rate_hz)
            if rate_hz
            else len(trace) >= CAPTURE_POINTS // 2
        ):
            trace = zoom_traces.as_cut(trace, CAPTURE_POINTS)
        return Piece(range_ns, trace, is_whole=False)

    def _pieces(self, key: str, range_ns: Range) -> list[Piece]:
        return [piece for piece in self.copies.pieces(key) if overlap(piece.range_ns, range_ns)]

    def _with_copies(self, key: str, ring_ns: Range | None) -> Range | None:
        held = (piece.trace.time_ns for piece in self.copies.pieces(key) if len(piece.trace))
        return _hull([*((int(each[0]), int(each[-1])) for each in held), *filter(None, [ring_ns])])

    def _rings(self, signals: Signals) -> dict[str, Range | None]:
        """The newest times are those of the push. The hub is asked for the rest only now and then."""
        now_s = time.monotonic()
        pushed_ns = {key: self._state.pushed_ns(each.source_id, each.name) for key, each in signals.items()}
        surveyed = {key: each for key, each in self._surveyed.items() if now_s - each[0] < SURVEY_PERIOD_S}
        stale = [key for key in signals if key not in surveyed]
        replies = self._ask(list(dict.fromkeys(signals[key].key for key in stale)), EVERYTHING, SURVEY_POINTS)
        for key in stale:
            whole = signals[key]  # An element is taken to reach as far as its array.
            outline = zoom_traces.parse_trace(replies.get(whole.key, {}), whole.dtype).time_ns.tolist()
            if outline and pushed_ns[key] is None:
                outline.append(self._last_ns(whole.key, whole, outline[-1]))
            surveyed[key] = now_s, (outline[0], outline[-1]) if outline else None
        self._surveyed = surveyed
        return {
            key: _hull(filter(None, [surveyed[key][1], None if last_ns is None else (last_ns, last_ns)]))
            for key, last_ns in pushed_ns.items()
        }

    def _last_ns(self, key: str, signal: SignalInfo, from_ns: int) -> int:
        tail = self._zoom(key, signal, (from_ns, LATEST_NS), 0).time_ns
        return int(tail[-1]) if len(tail) else from_ns

    def _zoom(self, key: str, signal: SignalInfo, range_ns: Range, points: int) -> Trace:
        replies = self._ask([key], range_ns, points)
        if key == signal.key or key in replies:
            return zoom_traces.parse_trace(replies.get(key, {}), signal.dtype)
        element = self._element(key, signal, range_ns)
        return zoom_traces.cut_to(element, points) if points else element

    def _element(self, key: str, signal: SignalInfo, range_ns: Range) -> Trace:
        """StreamHub's `zoom` knows only whole arrays. Their cycles can be told apart only from the newest."""
        flat, count = self._zoom(signal.key, signal, (range_ns[0], LATEST_NS), 0), signal.elements
        picked = slice((len(flat) + int(key[len(signal.key) + 1 : -1])) % count, None, count)
        return zoom_traces.clipped(Trace(flat.time_ns[picked].copy(), flat.values[picked].copy()), *range_ns)

    def _ask(self, keys: Sequence[str], range_ns: Range, points: int) -> dict[str, Event]:
        (start_s, stop_s), found = map(seconds, range_ns), dict[str, Event]()
        for batch in batches(keys) if start_s <= stop_s else ():
            reply = self._link().ask("zoom", t0=start_s, t1=stop_s, n=points, signals=",".join(batch))
            found |= reply["signals"] or {}
        return found


def _hull(ranges_ns: Iterable[Range]) -> Range | None:
    ends_ns = [end_ns for each in ranges_ns for end_ns in each]
    return (min(ends_ns), max(ends_ns)) if ends_ns else None


def measure(trace: Trace) -> Measurement:
    tally = RunningTotals()
    tally.add_values(trace.values)
    return tally.result(tuple(gap for gap in trace.gaps if gap.cause == "expired"))


def coverage(trace: Trace) -> Coverage:
    """Such a hub has no summaries, and says nothing of what came before its rings."""
    period_ns = float(np.median(np.diff(trace.time_ns))) if len(trace) > 1 else 0.0
    gaps = []
    for gap in trace.gaps:
        lacking_ns = max(round(gap.stop_ns - gap.start_ns - period_ns), 0)
        samples = round(lacking_ns / period_ns) if period_ns else 0
        gaps.append(CountedGap(gap.start_ns, gap.stop_ns, gap.cause, gap.lost_updates, samples, lacking_ns))
    raw = (SampleSpan(int(trace.time_ns[0]), int(trace.time_ns[-1]), len(trace)),) if len(trace) else ()
    return Coverage(raw, (), tuple(gaps))
