"""The samples of a plain StreamHub, which has only `zoom` to read them with.

Its replies say nothing of gaps or of having been cut, so both are inferred. It holds nothing for a client
either, so the client keeps copies of what it wants held, and splices them into each answer.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.client.arguments import batches
from pipeline.client.remote.connection import Link
from pipeline.protocol.queries import DEFAULT_ENVELOPE_POINTS, SignalInfo
from pipeline.protocol.ranges import EARLIEST_NS, LATEST_NS, Range, overlap, seconds, uncovered
from pipeline.protocol.results import CountedGap, Coverage, Gap, Measurement, SampleSpan, Trace
from pipeline.protocol.spelling import Json
from pipeline.store.query.totals import RunningTotals
from pipeline.wire.frames import CaptureFrame, unix_nanoseconds

EVERYTHING = EARLIEST_NS, LATEST_NS
MAX_POINTS = 2**30
SURVEY_PERIOD_S = 2.0
"""Finding the oldest samples has the hub scan their whole rings."""
SURVEY_POINTS = 200
CAPTURE_POINTS = 20_000
"""A capture's frame has a signal cut to this many."""
MAX_COPY_SAMPLES = 2_000_000
"""StreamHub's rings have half as many by default. As JSON, these take 60 MB."""
MAX_COPIED_SAMPLES = 16_000_000
"""At most 256 MB."""
OUTLINE_POINTS = 20_000
"""What is kept of a range that has too many."""
GAP_STEPS = 5
GAP_COLUMNS = 3
"""The points of two neighbouring columns can be two columns apart."""

_Signals = Mapping[str, SignalInfo]
"""By key, as the hub spells it."""


class PlainSamples:
    """Answers queries from `zoom` and from the held copies together.

    `pushed_ns` gives the time of the newest pushed sample of a source's signal, and `capture_frame` the last
    capture that the hub sent.
    """

    def __init__(
        self,
        link: Callable[[], Link],
        pushed_ns: Callable[[str, str], int | None],
        capture_frame: Callable[[], CaptureFrame | None],
    ) -> None:
        self._link, self._pushed_ns, self._capture_frame = link, pushed_ns, capture_frame
        self.copies = HeldCopies()
        self._surveyed: dict[str, tuple[float, Range | None]] = {}

    def extent(self, key: str, signal: SignalInfo) -> Range | None:
        outline = self._zoom(key, signal, EVERYTHING, DEFAULT_ENVELOPE_POINTS).time_ns
        if not len(outline):
            return self._with_copies(key, None)
        # The extremes of the end columns need not be the end samples.
        head = self._zoom(key, signal, (EARLIEST_NS, int(outline[0])), 0).time_ns
        first_ns = int((head if len(head) else outline)[0])
        return self._with_copies(key, (first_ns, self._last_ns(key, signal, int(outline[-1]))))

    def extents(self, signals: _Signals) -> dict[str, Range | None]:
        return {key: self._with_copies(key, found) for key, found in self._rings(signals).items()}

    def read(self, key: str, signal: SignalInfo, range_ns: Range) -> Trace:
        copies = self._copies(key, range_ns)
        if not copies:
            return self._zoom(key, signal, range_ns, 0)
        wanted_ns = _hull(_lacking(copies, range_ns))
        from_hub = self._zoom(key, signal, wanted_ns, 0) if wanted_ns else None
        raw = _with_expiry(_splice(copies, range_ns, from_hub, raw_only=True), copies, range_ns)
        return _with_outages(raw, 0)

    def envelopes(self, signals: _Signals, range_ns: Range, points: int, *, exact: bool) -> dict[str, Trace]:
        """Unless `exact`, it is only guessed whether a reply was cut, which saves a second query."""
        points = min(points, MAX_POINTS)
        copies = {key: self._copies(key, range_ns) for key in signals}
        asked = [key for key in signals if _lacking(copies[key], range_ns)]
        replies = self._ask(asked, range_ns, points)
        traces = {}
        for key, signal in signals.items():
            trace = _parse_trace(replies.get(key, {}), signal.dtype)
            if key != signal.key and key not in replies and key in asked:
                element = _with_outages(self._element(key, signal, range_ns), 0)
                trace = cut_to(element, points)
            elif len(trace) and "resolution" not in replies[key]:
                is_cut = looks_cut(trace, points, signal.sampling_rate_hz)
                if exact and len(trace) >= points // 2:
                    is_cut = len(self._zoom(key, signal, range_ns, 2 * points + 2)) != len(trace)
                trace = _with_outages(trace, _column_ns(trace, points))
                trace = _as_cut(trace, points) if is_cut else trace
            if copies[key]:
                trace = cut_to(_splice(copies[key], range_ns, trace, raw_only=False), points)
                width_ns = _column_ns(trace, points) if len(trace) else 0
                trace = _with_outages(trace, max(width_ns, trace.resolution_ns))
            traces[key] = trace
        return traces

    def hold(self, signals: _Signals, ranges_ns: Sequence[Range]) -> list[str]:
        rings = self._rings(signals) if ranges_ns else {}

        def fetch(key: str, range_ns: Range, points: int) -> Trace:
            return self._zoom(key, signals[key], range_ns, points)

        newest_ns = {key: found[1] if found else EARLIEST_NS - 1 for key, found in rings.items()}
        return self.copies.hold(ranges_ns, newest_ns, fetch, lambda key: self._captured(key, signals[key]))

    def _captured(self, key: str, signal: SignalInfo) -> _Copy | None:
        """Such a hub keeps no capture, so its frame is all that there is once the ring has rolled."""
        frame = self._capture_frame()
        if frame is None or key not in frame.signals or not len(frame.signals[key][0]):
            return None
        times_s, values = frame.signals[key]
        trace = Trace(unix_nanoseconds(times_s), _typed(values, signal.dtype))
        range_ns = int(trace.time_ns[0]), int(trace.time_ns[-1])
        # With no declared rate, the columns of a flat signal would pass for its samples.
        rate_hz = signal.sampling_rate_hz
        if looks_cut(trace, CAPTURE_POINTS, rate_hz) if rate_hz else len(trace) >= CAPTURE_POINTS // 2:
            trace = _as_cut(trace, CAPTURE_POINTS)
        return _Copy(range_ns, trace, is_whole=False)

    def _copies(self, key: str, range_ns: Range) -> list[_Copy]:
        return [copy for copy in self.copies.copies(key) if overlap(copy.range_ns, range_ns)]

    def _with_copies(self, key: str, ring_ns: Range | None) -> Range | None:
        held = (copy.trace.time_ns for copy in self.copies.copies(key) if len(copy.trace))
        return _hull([*((int(each[0]), int(each[-1])) for each in held), *filter(None, [ring_ns])])

    def _rings(self, signals: _Signals) -> dict[str, Range | None]:
        """The newest times are those of the push. The hub is asked for the rest only now and then."""
        now_s = time.monotonic()
        pushed_ns = {key: self._pushed_ns(each.source_id, each.name) for key, each in signals.items()}
        surveyed = {key: each for key, each in self._surveyed.items() if now_s - each[0] < SURVEY_PERIOD_S}
        stale = [key for key in signals if key not in surveyed]
        replies = self._ask(list(dict.fromkeys(signals[key].key for key in stale)), EVERYTHING, SURVEY_POINTS)
        for key in stale:
            whole = signals[key]  # An element is taken to reach as far as its array.
            outline = _parse_trace(replies.get(whole.key, {}), whole.dtype).time_ns.tolist()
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
            return _parse_trace(replies.get(key, {}), signal.dtype)
        element = self._element(key, signal, range_ns)
        return cut_to(element, points) if points else element

    def _element(self, key: str, signal: SignalInfo, range_ns: Range) -> Trace:
        """StreamHub's `zoom` knows only whole arrays. Their cycles can be told apart only from the newest."""
        flat, count = self._zoom(signal.key, signal, (range_ns[0], LATEST_NS), 0), signal.elements
        picked = slice((len(flat) + int(key[len(signal.key) + 1 : -1])) % count, None, count)
        return _clipped(Trace(flat.time_ns[picked].copy(), flat.values[picked].copy()), *range_ns)

    def _ask(self, keys: list[str], range_ns: Range, points: int) -> dict[str, Json]:
        (start_s, stop_s), found = map(seconds, range_ns), dict[str, Json]()
        for batch in batches(keys) if start_s <= stop_s else ():
            reply = self._link().ask("zoom", t0=start_s, t1=stop_s, n=points, signals=",".join(batch))
            found |= reply["signals"] or {}
        return found


def _hull(ranges_ns: Iterable[Range]) -> Range | None:
    ends_ns = [end_ns for each in ranges_ns for end_ns in each]
    return (min(ends_ns), max(ends_ns)) if ends_ns else None


def measure_trace(trace: Trace) -> Measurement:
    totals = RunningTotals()
    totals.add_values(trace.values)
    return totals.result(tuple(gap for gap in trace.gaps if gap.cause == "expired"))


def coverage_of_trace(trace: Trace) -> Coverage:
    """Such a hub has no summaries, and says nothing of what came before its rings."""
    period_ns = float(np.median(np.diff(trace.time_ns))) if len(trace) > 1 else 0.0
    gaps = []
    for gap in trace.gaps:
        lacking_ns = max(round(gap.stop_ns - gap.start_ns - period_ns), 0)
        samples = round(lacking_ns / period_ns) if period_ns else 0
        gaps.append(CountedGap(gap.start_ns, gap.stop_ns, gap.cause, gap.lost_updates, samples, lacking_ns))
    raw = (SampleSpan(int(trace.time_ns[0]), int(trace.time_ns[-1]), len(trace)),) if len(trace) else ()
    return Coverage(raw, (), tuple(gaps))


# Copies of held ranges

_Fetch = Callable[[str, Range, int], Trace]
"""Gives a key's samples in a range, cut to so many points."""


class _Copy(NamedTuple):
    """One signal's samples over a range."""

    range_ns: Range
    trace: Trace
    is_whole: bool = True
    """If not, it stands in only for what the hub no longer has."""
    note: str = ""


class HeldCopies:
    """The samples that this client holds, within MAX_COPIED_SAMPLES. What does not fit is outlined."""

    def __init__(self) -> None:
        self._copies: dict[str, list[_Copy]] = {}
        """By key. Each list is replaced and never changed, so queries need no lock."""
        self._holding = threading.Lock()

    def hold(
        self,
        ranges_ns: Sequence[Range],
        newest_ns: Mapping[str, int],
        fetch: _Fetch,
        capture: Callable[[str], _Copy | None],
    ) -> list[str]:
        """`newest_ns` has each key to hold, and `capture` gives a key's part of the last capture's frame."""

        def serves(copy: _Copy) -> bool:
            return any(overlap(copy.range_ns, each) for each in ranges_ns)

        with self._holding:
            self._copies = {key: list(filter(serves, self._copies.get(key, ()))) for key in newest_ns}
            for key, last_ns in newest_ns.items():
                for start_ns, stop_ns in ranges_ns:
                    tried = [each.range_ns for each in self._copies[key] if each.is_whole or each.note]
                    for part_ns in uncovered((start_ns, min(stop_ns, last_ns)), tried):
                        self._copies[key] = _added(self._copies[key], self._copy(key, part_ns, fetch))
                copies, shot = self._copies[key], capture(key)
                is_new = shot and all(each.range_ns != shot.range_ns or each.is_whole for each in copies)
                if shot and is_new and serves(shot) and len(shot.trace) <= self._room_samples():
                    self._copies[key] = [*copies, shot]
            notes = [copy.note for copies in self._copies.values() for copy in copies if copy.note]
            notes += [
                f"{key}: some of the capture had already left the hub's ring, and has only an outline"
                for key, copies in self._copies.items()
                if any(_only_outlined(copies, each) for each in ranges_ns)
            ]
            return list(dict.fromkeys(notes))

    def clear(self) -> None:
        self._copies = {}

    def copies(self, key: str) -> list[_Copy]:
        return self._copies.get(key, [])

    def _room_samples(self) -> int:
        return MAX_COPIED_SAMPLES - sum(len(copy.trace) for each in self._copies.values() for copy in each)

    def _copy(self, key: str, range_ns: Range, fetch: _Fetch) -> _Copy:
        room = max(self._room_samples(), 0)
        most = min(room, MAX_COPY_SAMPLES)
        # However a hub cuts a reply, it leaves at least half the points asked for.
        trace = _clipped(fetch(key, range_ns, 2 * most + 4), *range_ns)
        if len(trace) <= most and not trace.resolution_ns:
            return _Copy(range_ns, trace)
        note = (
            f"{key}: only an outline will outlast the hub's ring; from such a hub, a client copies up to"
            f" {MAX_COPY_SAMPLES:,} samples of a range, and {MAX_COPIED_SAMPLES:,} in all"
        )
        outline = cut_to(trace, max(min(room, OUTLINE_POINTS), 2))
        return _Copy(range_ns, outline, is_whole=False, note=note)


def _added(copies: list[_Copy], copy: _Copy) -> list[_Copy]:
    """A range that reaches into the future would otherwise gain a copy at each repeat, without end."""
    for before in copies:
        is_like = (before.is_whole, before.note) == (copy.is_whole, copy.note)
        if is_like and before.range_ns[1] + 1 == copy.range_ns[0] and len(before.trace) < OUTLINE_POINTS:
            range_ns, trace = (before.range_ns[0], copy.range_ns[1]), _joined([before.trace, copy.trace])
            others = (each for each in copies if each is not before)
            return [*others, copy._replace(range_ns=range_ns, trace=trace)]
    return [*copies, copy]


def _only_outlined(copies: Sequence[_Copy], range_ns: Range) -> bool:
    """Whether a capture's frame, cut, has points before any that the hub still had."""
    frames = [copy for copy in copies if not (copy.is_whole or copy.note)]
    copied = [_clipped(p.trace, *range_ns).time_ns for p in copies if p.is_whole or p.note]
    first_ns = min((int(each[0]) for each in copied if len(each)), default=range_ns[1] + 1)
    return _outlined(frames, (range_ns[0], first_ns - 1)) is not None


def _outlined(copies: Sequence[_Copy], range_ns: Range) -> Range | None:
    """From the first to the last point that outlines have in a range."""
    found = [_clipped(copy.trace, *range_ns).time_ns for copy in copies if copy.trace.resolution_ns]
    ends_ns = [int(each[end]) for each in found if len(each) for end in (0, -1)]
    return (min(ends_ns), max(ends_ns)) if ends_ns else None


def _with_expiry(raw: Trace, copies: Sequence[_Copy], range_ns: Range) -> Trace:
    """Add a gap wherever an outline shows that there were samples, and `raw` has none."""
    gaps = []
    for copy in copies:
        span_ns = _outlined([copy], range_ns)
        if span_ns:
            kept_ns = _clipped(raw, *span_ns).time_ns
            if not len(kept_ns) or kept_ns[0] > span_ns[0]:
                gaps.append(Gap(span_ns[0], int(kept_ns[0]) if len(kept_ns) else span_ns[1], "expired"))
    return replace(raw, gaps=tuple(sorted([*raw.gaps, *gaps], key=lambda gap: gap.start_ns)))


def _lacking(copies: Sequence[_Copy], range_ns: Range) -> list[Range]:
    """What only the hub can answer for."""
    return uncovered(range_ns, [copy.range_ns for copy in copies if copy.is_whole and len(copy.trace)])


def _splice(copies: Sequence[_Copy], range_ns: Range, from_hub: Trace | None, *, raw_only: bool) -> Trace:
    """Each stretch of the range from the best that has it: a copy, or the hub, or else an outline."""
    whole = [copy.trace for copy in copies if copy.is_whole]
    outlines = [p.trace for p in copies if not p.is_whole and not (raw_only and p.trace.resolution_ns)]
    parts, taken = list[Trace](), list[Range]()
    for trace in (*whole, *([] if from_hub is None else [from_hub]), *outlines):
        if len(trace):
            span_ns = int(trace.time_ns[0]), LATEST_NS if trace is from_hub else int(trace.time_ns[-1])
            shared_ns = overlap(span_ns, range_ns)
            parts += [_clipped(trace, *each) for each in (uncovered(shared_ns, taken) if shared_ns else ())]
            taken.append(span_ns)
    return _joined(parts or [_clipped(copies[0].trace, 1, 0) if from_hub is None else from_hub])


# Traces from the replies to `zoom`


def _parse_trace(found: Json, dtype: np.dtype[Any]) -> Trace:
    """One entry of `signals`, with our additions if it has them."""
    gaps = tuple(map(_gap, found.get("gaps") or ()))
    resolution_ns = round(found.get("resolution", 0) * 1e9)
    invalid_ns = _times_ns(found.get("invalid")).reshape(-1, 2)
    return Trace(
        _times_ns(found.get("t")), _typed(found.get("v") or [], dtype), gaps, resolution_ns, invalid_ns
    )


def _gap(fields: Json) -> Gap:
    start_ns, stop_ns = _times_ns([fields["t0"], fields["t1"]]).tolist()
    return Gap(start_ns, stop_ns, fields["cause"], fields["lost"])


def _times_ns(times_s: list[Any] | None) -> NDArray[np.int64]:
    return unix_nanoseconds(np.array(times_s or [], np.float64))


def _typed(numbers: list[Any] | NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    wide = np.array(numbers, np.float64)  # A null becomes NaN.
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return wide.astype(dtype)
    if not np.isfinite(wide).all():
        return wide
    # Nine digits can round the largest integers up, past their type.
    lowest, highest = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    if dtype.itemsize < 8:
        return np.asarray(np.rint(wide).clip(lowest, highest), dtype)
    return np.array([min(max(round(number), lowest), highest) for number in numbers], dtype)


def looks_cut(trace: Trace, points: int, rate_hz: float) -> bool:
    """LTTB gives all the points asked for. Minima and maxima give at least half, and unevenly."""
    if len(trace) >= points or len(trace) < max(points // 2, 2):
        return len(trace) >= points
    short_ns, long_ns = np.percentile(np.diff(trace.time_ns), [25, 75])
    return bool(long_ns * rate_hz > 1.5e9 if rate_hz else long_ns > 1.5 * short_ns)


def _column_ns(trace: Trace, points: int) -> int:
    return int(trace.time_ns[-1] - trace.time_ns[0]) // (points // 2) + 1


def _as_cut(trace: Trace, points: int) -> Trace:
    """An envelope has its invalid samples as spans, and not among its points."""
    is_valid, width_ns = np.isfinite(trace.values), max(trace.resolution_ns, _column_ns(trace, points))
    invalid_ns = np.concatenate([trace.invalid_ns, np.repeat(trace.time_ns[~is_valid, None], 2, axis=1)])
    return Trace(
        trace.time_ns[is_valid],
        trace.values[is_valid],
        trace.gaps,
        width_ns,
        _joined_spans(invalid_ns, 2 * width_ns),
    )


def _joined_spans(spans_ns: NDArray[np.int64], within_ns: int) -> NDArray[np.int64]:
    if len(spans_ns) < 2:
        return spans_ns
    starts_ns, stops_ns = np.sort(spans_ns, axis=0).T
    apart = starts_ns[1:] - stops_ns[:-1] > within_ns
    return np.stack((starts_ns[np.r_[True, apart]], stops_ns[np.r_[apart, True]]), axis=1)


def cut_to(trace: Trace, points: int) -> Trace:
    """The least and the greatest finite sample of each column, if there are more than `points`."""
    if len(trace) <= points:
        return _as_cut(trace, points) if trace.resolution_ns and len(trace) else trace
    valid = trace if np.isfinite(trace.values).all() else _as_cut(trace, points)
    width_ns, values = _column_ns(trace, points), valid.values
    edges = np.searchsorted(valid.time_ns, trace.time_ns[0] + width_ns * np.arange(points // 2 + 1)).tolist()
    places = {
        first + int(place)
        for first, end in pairwise(edges)
        if first < end
        for place in (values[first:end].argmin(), values[first:end].argmax())
    }
    kept, resolution_ns = np.array(sorted(places), np.intp), max(width_ns, trace.resolution_ns)
    return Trace(valid.time_ns[kept], values[kept], trace.gaps, resolution_ns, valid.invalid_ns)


def _with_outages(trace: Trace, width_ns: int) -> Trace:
    """Add a gap at each step that is far beyond both the usual one and a column of this width."""
    steps_ns = np.diff(trace.time_ns)
    rising_ns = steps_ns[steps_ns > 0]
    if not len(rising_ns):
        return trace
    middle = (len(rising_ns) - 1) // 2
    longest_ns = max(GAP_STEPS * int(np.partition(rising_ns, middle)[middle]), GAP_COLUMNS * width_ns)
    places = np.flatnonzero(steps_ns > longest_ns)
    starts_ns, stops_ns = trace.time_ns[places], trace.time_ns[places + 1]
    # A step is explained already if more known spans start before its end than end by its start.
    known_ns = np.array([(gap.start_ns, gap.stop_ns) for gap in trace.gaps], np.int64).reshape(-1, 2)
    firsts_ns, lasts_ns = np.sort(np.concatenate([known_ns, trace.invalid_ns]), axis=0).T
    is_new = np.searchsorted(firsts_ns, stops_ns) <= np.searchsorted(lasts_ns, starts_ns, "right")
    ends_ns = zip(starts_ns[is_new].tolist(), stops_ns[is_new].tolist(), strict=True)
    found = [Gap(start_ns, stop_ns, "outage") for start_ns, stop_ns in ends_ns]
    return replace(trace, gaps=tuple(sorted([*trace.gaps, *found], key=lambda gap: gap.start_ns)))


def _clipped(trace: Trace, start_ns: int, stop_ns: int) -> Trace:
    """Its arrays are views."""
    part = slice(np.searchsorted(trace.time_ns, start_ns), np.searchsorted(trace.time_ns, stop_ns, "right"))
    gaps = tuple(gap for gap in trace.gaps if gap.start_ns <= stop_ns and gap.stop_ns >= start_ns)
    invalid_ns = trace.invalid_ns[(trace.invalid_ns[:, 0] <= stop_ns) & (trace.invalid_ns[:, 1] >= start_ns)]
    return Trace(trace.time_ns[part], trace.values[part], gaps, trace.resolution_ns, invalid_ns)


def _joined(traces: Sequence[Trace]) -> Trace:
    """They do not overlap. The arrays are copies."""
    filled = sorted(filter(len, traces), key=lambda trace: trace.time_ns[0]) or [traces[0]]
    return Trace(
        np.concatenate([trace.time_ns for trace in filled]),
        np.concatenate([trace.values for trace in filled]),
        tuple(sorted({gap for trace in traces for gap in trace.gaps}, key=lambda gap: gap.start_ns)),
        max(trace.resolution_ns for trace in filled),
        np.concatenate([trace.invalid_ns for trace in traces]),
    )
