"""Where in time each pane looks: one shared axis, and one of its own for a pane that is paused."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field, replace

from pipeline.bus.triggers import CaptureInfo, TriggerStatus
from pipeline.viewer.model.timeline import SECOND_NS, Interval, Timeline

ZOOM_PER_NOTCH = 1.4
LIVE_EDGE_SHARE = 0.95
"""Zooming in to the right of this is zooming in on the present, so the view stays live."""
REMEMBERED_VIEWS = 100
SWEEP_NS = 250_000_000
"""A shorter post-window is over too soon to watch, and would only make the last capture flicker."""
CONTEXT_NS = SECOND_NS
"""So much is kept of a view that stops, however short it is, since one zooms out as well as in."""
MOST_HELD_NS = 600 * SECOND_NS
"""No ring is longer."""
MOST_HELD_WITH_HISTORY_NS = 60 * SECOND_NS


@dataclass
class Navigator:
    """One time axis, with the views that it had before."""

    timeline: Timeline
    stopped_at: Interval | None = None
    """The samples that were on screen when it stopped following."""
    _earlier: deque[Timeline] = field(default_factory=lambda: deque(maxlen=REMEMBERED_VIEWS))

    @property
    def can_go_back(self) -> bool:
        return not all(map(self.timeline.shows_as, self._earlier))

    def remember(self) -> None:
        """Call as a gesture begins."""
        if not self._earlier or not self._earlier[-1].shows_as(self.timeline):
            self._earlier.append(self.timeline)

    def back(self) -> None:
        while self._earlier:
            if not (earlier := self._earlier.pop()).shows_as(self.timeline):
                self.move(earlier)
                return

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
            self.stopped_at = _with_context(self.timeline.interval)
        self.timeline = timeline

    def zoom(self, notches: float, share: float | None = None) -> None:
        """In, for positive notches. Zooming in on a place in the past holds the view, or it would run off."""
        if share is not None and notches > 0 and share < LIVE_EDGE_SHARE:
            self.move(self.timeline.held())
        anchor = 0.5 if share is None else min(max(share, 0), 1)
        self.move(self.timeline.zoomed(ZOOM_PER_NOTCH**-notches, anchor))

    def set_span(self, span_ns: int) -> None:
        self.move(self.timeline.zoomed(span_ns / self.timeline.span_ns, 0.5))


class Navigation:
    def __init__(self, span_ns: int) -> None:
        self.shared = Navigator(Timeline(span_ns=span_ns, live_span_ns=span_ns))
        self.paused: dict[int, Navigator] = {}
        """By pane."""
        self.is_paused = False
        self.shows_captures = False
        self.capture: CaptureInfo | None = None
        """The one on the shared axis, once it is complete."""
        self.exports: list[Interval] = []
        """The ranges that are being saved."""
        self.has_history = False
        self._passed_over: CaptureInfo | None = None
        self._home: Timeline | None = None

    def open_on(self, timeline: Timeline, capture: CaptureInfo | None) -> None:
        """A file has no present, so this view stands in for the live one."""
        self._home, self.capture = timeline, capture
        self.shared.jump(timeline)

    def of(self, pane_id: int | None) -> Navigator:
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
        elif last and last != self._passed_over:
            window, capture = (last.time_ns, last.pre_ns, last.post_ns), last
        else:
            if self.is_sweeping and status.state not in ("collecting", "triggered"):
                # It was stopped part way, so what has come is an ordinary held view.
                self.shared.jump(replace(shown, capture=None))
                self.shared.stopped_at = shown.capture
            return
        if (timeline := shown.on_capture(*window)).capture != shown.capture or shown.has_only_shots:
            self.shared.jump(timeline)
            self.capture = capture

    def show_captures(self, after: CaptureInfo | None = None) -> None:
        """Whoever arms a trigger wants the next capture, and not the one that someone took before."""
        self.shows_captures, self.is_paused, self._passed_over = True, False, after

    def leave_capture(self) -> None:
        """The shared axis gives up the hub's capture, and is live. Panes that are paused alone stay so."""
        timeline = self.shared.timeline
        if timeline.capture and not timeline.has_only_shots:
            self.is_paused, self.capture = False, None
            self.shared.jump(timeline.reset())

    def show_only_shots(self, window: CaptureInfo) -> None:
        self.shows_captures, self.is_paused, self.capture = False, False, window
        timeline = self.shared.timeline.on_capture(window.time_ns, window.pre_ns, window.post_ns)
        self.shared.jump(replace(timeline, has_only_shots=True))

    def look_at(self, interval: Interval) -> None:
        """Anywhere in the history, from which no new capture takes the view away."""
        self.shows_captures, timeline = False, self.shared.timeline
        if timeline.capture and not self._home:
            self.capture = None
            self.shared.jump(timeline := replace(timeline, capture=None, has_only_shots=False))
        if not timeline.origin_ns:  # No pane has a signal that has samples.
            self.shared.timeline = timeline = timeline.following(interval.stop_ns, 1)
        self.shared.move(timeline.fitted(interval))

    def go_live(self) -> None:
        self.shows_captures = self.is_paused = False
        self.paused.clear()
        if self._home:
            self.shared.remember()
            self.shared.move(self._home)
            return
        self.capture = None
        if self.shared.timeline.capture:
            self.shared.jump(self.shared.timeline.reset())
        elif not self.shared.timeline.is_live:
            self.shared.remember()
            self.shared.move(self.shared.timeline.reset())

    def back(self, pane_id: int | None = None) -> None:
        navigator = self.of(pane_id)
        navigator.back()
        self.is_paused &= not self.shared.timeline.is_live

    def toggle_pause(self) -> None:
        shared = self.shared
        if self.is_paused:
            self.is_paused = False
            if not ((self.shows_captures and shared.timeline.capture) or shared.timeline.has_only_shots):
                self.capture = None
                shared.jump(shared.timeline.reset())
        elif shared.timeline.origin_ns:
            self.is_paused = True
            shared.move(shared.timeline.held())

    def toggle_pane_pause(self, pane_id: int) -> None:
        if self.paused.pop(pane_id, None) is None and self.shared.timeline.origin_ns:
            own = self.paused[pane_id] = Navigator(self.shared.timeline, self.shared.stopped_at)
            own.move(replace(own.timeline, is_live=False))

    def ranges_to_hold(self) -> list[Interval]:
        """What the hub should keep for the views that no longer follow, the most wanted first."""
        # A history has whatever the view has been moved to since, and may well have it alone.
        most_ns = MOST_HELD_WITH_HISTORY_NS if self.has_history else MOST_HELD_NS
        ranges = [] if self.has_history else [_newest_part(each, most_ns) for each in self.exports]
        for navigator in (self.shared, *self.paused.values()):
            timeline = navigator.timeline
            # The hub holds the last capture by itself.
            if timeline.is_live or (timeline.capture and navigator is self.shared and not self.is_paused):
                continue
            views = navigator.stopped_at, None if self.has_history else timeline.interval
            parts = (_newest_part(each, most_ns) for each in views if each)
            for wanted in () if timeline.has_only_shots else filter(None, (timeline.capture, *parts)):
                if not any(each.covers(wanted) for each in ranges):
                    ranges.append(wanted)
        return ranges


def _newest_part(interval: Interval, most_ns: int) -> Interval:
    return Interval(max(interval.start_ns, interval.stop_ns - most_ns), interval.stop_ns)


def _with_context(interval: Interval) -> Interval:
    return Interval(min(interval.start_ns, interval.stop_ns - CONTEXT_NS), interval.stop_ns)
