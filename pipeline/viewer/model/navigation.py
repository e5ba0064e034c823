"""Where in time each pane looks: one shared axis, and one of its own for a pane that is paused."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pipeline.protocol.triggers import CaptureInfo, TriggerStatus
from pipeline.viewer.model.timeline import SECOND_NS, Interval, Timeline

ZOOM_PER_NOTCH = 1.4
LIVE_EDGE_SHARE = 0.95
"""Zooming in to the right of this is zooming in on the present, so the view stays live."""
REMEMBERED_VIEWS = 100
KEPT_VIEWS = 4
"""Of those, the hub is asked to keep the samples of so many."""
SWEEP_NS = 250_000_000
"""A shorter post-window is over too soon to watch, and would only make the last capture flicker."""
CONTEXT_NS = SECOND_NS
"""So much is kept of a view that stops, however short it is, since one zooms out as well as in."""


class _View(NamedTuple):
    """A view that Back leads to."""

    timeline: Timeline
    stopped_at: Interval | None


@dataclass
class TimeAxis:
    """One time axis: what it shows now, and the views that Back leads to."""

    timeline: Timeline
    stopped_at: Interval | None = None
    """The samples that were on screen when it stopped following."""
    _earlier: deque[_View] = field(default_factory=lambda: deque(maxlen=REMEMBERED_VIEWS))

    @property
    def can_go_back(self) -> bool:
        return not all(self.timeline.shows_as(view.timeline) for view in self._earlier)

    @property
    def earlier_ranges(self) -> list[Interval]:
        """Those of the last few stopped views that Back leads to, the nearest first."""
        views = [
            view for view in self._earlier if not view.timeline.is_live and view.timeline != self.timeline
        ]
        nearest = reversed(views[-KEPT_VIEWS:])
        return [each for view in nearest for each in (view.timeline.interval, view.stopped_at) if each]

    def remember(self) -> None:
        """Call as a gesture begins."""
        if not self._earlier or not self._earlier[-1].timeline.shows_as(self.timeline):
            self._earlier.append(_View(self.timeline, self.stopped_at))

    def back(self) -> None:
        while self._earlier:
            timeline, stopped_at = self._earlier.pop()
            if not timeline.shows_as(self.timeline):
                self.move(timeline)
                self.stopped_at = stopped_at
                return

    def copy(self) -> TimeAxis:
        return TimeAxis(self.timeline, self.stopped_at, self._earlier.copy())

    def jump(self, timeline: Timeline) -> None:
        """To other samples altogether, from which there is no way back."""
        self._earlier.clear()
        self.timeline, self.stopped_at = timeline, None

    def move(self, timeline: Timeline) -> None:
        # Until a sample has come there is no time to hold, and the view would stay in 1970.
        if not (timeline.is_live or self.timeline.origin_ns):
            return
        if timeline.is_live:
            self.stopped_at = None
        elif self.timeline.is_live:
            self.stopped_at = self.timeline.interval
        self.timeline = timeline

    def zoom(self, notches: float, share: float | None = None) -> None:
        """In, for positive notches. Zooming in on a place in the past holds the view, or it would run off."""
        if share is not None and notches > 0 and share < LIVE_EDGE_SHARE:
            self.move(self.timeline.held())
        anchor = 0.5 if share is None else min(max(share, 0), 1)
        self.move(self.timeline.zoomed(ZOOM_PER_NOTCH**-notches, anchor))

    def set_span(self, span_ns: int) -> None:
        self.move(self.timeline.zoomed(span_ns / self.timeline.span_ns, 0.5))


class _SharedView(NamedTuple):
    """The shared axis as it was at one moment."""

    time_axis: TimeAxis
    is_paused: bool
    shows_captures: bool
    capture: CaptureInfo | None


class _EndedPauses(NamedTuple):
    """What Back restores, with the shared view before and after they were ended."""

    paused: dict[int, TimeAxis]
    before: _SharedView
    after: Timeline


class Navigation:
    """The time axes of all the panes, and the ranges that the hub must hold for those that have stopped.

    The shared axis is live, moved by the user, paused, on a capture, or on shots alone. Whatever ends a
    pause is remembered, so that Back can restore it while the hub still has its samples.
    """

    def __init__(self, span_ns: int) -> None:
        self.shared = TimeAxis(Timeline(span_ns=span_ns, live_span_ns=span_ns))
        self.paused: dict[int, TimeAxis] = {}
        """By pane."""
        self.is_paused = False
        self.shows_captures = False
        self.capture: CaptureInfo | None = None
        """The one on the shared axis, once it is complete."""
        self.exports: list[tuple[Interval, Sequence[str]]] = []
        """The ranges that are being saved, with their keys."""
        self._ended: _EndedPauses | None = None
        self._ignored_capture: CaptureInfo | None = None
        self._file_view: Timeline | None = None

    def open_on(self, timeline: Timeline, capture: CaptureInfo | None) -> None:
        """A file has no present, so this view stands in for the live one."""
        self._file_view, self.capture = timeline, capture
        self.shared.jump(timeline)

    def of(self, pane_id: int | None) -> TimeAxis:
        return self.paused.get(pane_id or 0, self.shared)

    def is_frozen(self, pane_id: int) -> bool:
        return self.is_paused or pane_id in self.paused

    @property
    def is_sweeping(self) -> bool:
        return self.shared.timeline.capture is not None and self.capture is None

    def follow_samples(self, edge_ns: int, width_px: int) -> None:
        self.shared.timeline = self.shared.timeline.following(edge_ns, width_px)

    def follow_trigger(self, status: TriggerStatus) -> None:
        """Each new capture is shown whole."""
        last, shown = status.last_capture, self.shared.timeline
        if last and shown.capture and shown.origin_ns == last.time_ns:
            self.capture = last
        if not self.shows_captures or self.is_paused:
            return
        if status.state == "collecting" and status.latched and status.latched[2] >= SWEEP_NS:
            window, capture = status.latched, None
        elif last and last != self._ignored_capture:
            window, capture = (last.time_ns, last.pre_ns, last.post_ns), last
        else:
            if self.is_sweeping and status.state not in ("collecting", "triggered"):
                # It was stopped part way, so what has come is an ordinary held view.
                self.shared.jump(replace(shown, capture=None))
                self.shared.stopped_at = shown.capture
            return
        timeline = shown.on_capture(*window)
        if timeline.capture != shown.capture or shown.has_only_shots:
            self.shared.jump(timeline)
            self.capture = capture

    def show_captures(self, after: CaptureInfo | None = None) -> None:
        """Whoever arms a trigger wants the next capture, and not the one that someone took before."""
        self.shows_captures, self.is_paused, self._ignored_capture = True, False, after

    def leave_capture(self) -> None:
        """The shared axis gives up the hub's capture, and is live. Panes that are paused alone stay so."""
        timeline = self.shared.timeline
        if timeline.capture and not timeline.has_only_shots:
            self.is_paused, self.capture = False, None
            self.shared.jump(timeline.reset())

    def show_only_shots(self, window: CaptureInfo) -> None:
        before, left = self._shared_view(), self.shared.timeline
        self.shows_captures, self.is_paused, self.capture = False, False, window
        timeline = self.shared.timeline.on_capture(window.time_ns, window.pre_ns, window.post_ns)
        self.shared.jump(replace(timeline, has_only_shots=True))
        self._note_ended({}, before, was_stopped=before.is_paused or not (left.is_live or left.capture))

    def look_at(self, interval: Interval) -> None:
        """Anywhere in the history, from which no new capture takes the view away."""
        self.shows_captures, timeline = False, self.shared.timeline
        if timeline.capture and not self._file_view:
            self.capture = None
            timeline = replace(timeline, capture=None, has_only_shots=False)
            self.shared.jump(timeline)
        if not timeline.origin_ns:  # No pane has a signal that has samples.
            self.shared.timeline = timeline = timeline.following(interval.stop_ns, 1)
        self.shared.move(timeline.fitted(interval))

    def go_live(self) -> None:
        """Ends every pause."""
        self._end_pauses(list(self.paused), ends_shared=True)

    def resume(self, pane_id: int) -> None:
        """Ends what stops this pane, and no other pane's own pause."""
        is_own = pane_id in self.paused
        self._end_pauses([pane_id] * is_own, ends_shared=not is_own)

    def can_go_back(self, pane_id: int | None = None) -> bool:
        return self._undone_by_back(pane_id) is not None or self.of(pane_id).can_go_back

    def back(self, pane_id: int | None = None) -> None:
        ended = self._undone_by_back(pane_id)
        if ended:
            self.paused.update(ended.paused | self.paused)
            before, left = ended.before, ended.before.time_axis.timeline
            if not (self.shared.timeline.shows_as(left) or left.has_only_shots):
                self.shared, self.capture = before.time_axis, before.capture
                self.shows_captures = before.shows_captures and left.capture is not None
            self.is_paused, self._ended = self.is_paused or before.is_paused, None
        else:
            self.of(pane_id).back()
        self.is_paused &= not self.shared.timeline.is_live

    def toggle_pause(self) -> None:
        timeline, shows_captures = self.shared.timeline, self.shows_captures
        if not self.is_paused:
            self.is_paused = bool(timeline.origin_ns)
            self.shared.move(timeline.held())
        elif timeline.has_only_shots or (shows_captures and timeline.capture):
            self.is_paused = False
        else:
            self._end_pauses([], ends_shared=True)
            self.shows_captures = shows_captures

    def toggle_pane_pause(self, pane_id: int) -> None:
        if pane_id in self.paused:
            self.resume(pane_id)
        elif self.shared.timeline.origin_ns:
            own = self.paused[pane_id] = TimeAxis(self.shared.timeline, self.shared.stopped_at)
            own.move(own.timeline.held())

    def ranges_to_hold(self, pane_id: int | None = None) -> list[Interval]:
        """What the hub must keep for a pane: what was on screen when it stopped, and what is now."""
        time_axis = self.of(pane_id)
        timeline = time_axis.timeline
        if timeline.is_live or timeline.has_only_shots:
            return []
        ranges = _not_covered((timeline.capture, time_axis.stopped_at, timeline.interval), [])
        return ranges[1:] if self._follows_captures(time_axis) else ranges

    def spare_ranges(self, pane_id: int | None = None) -> list[Interval]:
        """What it should keep too while it has room: where zooming out, or Back, would lead."""
        time_axis, held = self.of(pane_id), self.ranges_to_hold(pane_id)
        timeline, stopped_at = time_axis.timeline, time_axis.stopped_at
        if timeline.has_only_shots:
            return _not_covered(self._ended_ranges(pane_id), held)
        if self._follows_captures(time_axis):
            return []
        context = stopped_at and Interval(stopped_at.stop_ns - CONTEXT_NS, stopped_at.stop_ns)
        others = [context, *self._ended_ranges(pane_id), *time_axis.earlier_ranges]
        # The hub may have room for a part of a range that is too large.
        is_zoomed_in = not timeline.is_live and timeline.interval not in held
        return [timeline.interval] * is_zoomed_in + _not_covered(others, held)

    def _ended_ranges(self, pane_id: int | None) -> list[Interval | None]:
        """Those of the pane's pause that Back would restore."""
        if not self._ended:
            return []
        ended = self._ended.paused.get(pane_id or 0, self._ended.before.time_axis)
        if ended.timeline.is_live or ended.timeline.has_only_shots:
            return []
        return [ended.timeline.capture, ended.stopped_at, ended.timeline.interval]

    def _follows_captures(self, time_axis: TimeAxis) -> bool:
        """The hub holds the last capture by itself."""
        return time_axis is self.shared and time_axis.timeline.capture is not None and not self.is_paused

    def _undone_by_back(self, pane_id: int | None) -> _EndedPauses | None:
        is_last = self._ended and self.shared.timeline.shows_as(self._ended.after)
        return self._ended if is_last and pane_id not in self.paused else None

    def _end_pauses(self, pane_ids: list[int], *, ends_shared: bool) -> None:
        before = self._shared_view()
        paused = {pane_id: self.paused.pop(pane_id) for pane_id in pane_ids}
        if ends_shared:
            self.shows_captures = self.is_paused = False
            self._resume_shared()
        self._note_ended(paused, before, was_stopped=before.is_paused)

    def _shared_view(self) -> _SharedView:
        return _SharedView(self.shared.copy(), self.is_paused, self.shows_captures, self.capture)

    def _note_ended(self, paused: dict[int, TimeAxis], before: _SharedView, *, was_stopped: bool) -> None:
        left, after = before.time_axis.timeline, self.shared.timeline
        has_moved = not after.shows_as(left)
        if left.has_only_shots and self._ended:  # Shots are safe on disk. Back is for the pause before them.
            self._ended = _EndedPauses(self._ended.paused | paused, self._ended.before, after)
        elif paused or (was_stopped and has_moved and not left.has_only_shots):
            self._ended = _EndedPauses(paused, before, after)
        elif has_moved:
            self._ended = None

    def _resume_shared(self) -> None:
        if self._file_view:
            self.shared.remember()
            self.shared.move(self._file_view)
            return
        self.capture = None
        if self.shared.timeline.capture:
            self.shared.jump(self.shared.timeline.reset())
        elif not self.shared.timeline.is_live:
            self.shared.remember()
            self.shared.move(self.shared.timeline.reset())


def _not_covered(ranges: Iterable[Interval | None], known: list[Interval]) -> list[Interval]:
    """Those that lie in none before them, nor in any of `known`."""
    every = known.copy()
    for wanted in filter(None, ranges):
        if not any(each.covers(wanted) for each in every):
            every.append(wanted)
    return every[len(known) :]
