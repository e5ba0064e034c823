"""What the user has chosen to look at, and the newest samples for it."""

from __future__ import annotations

from dataclasses import replace

from pipeline.viewer.fetch import Request, Snapshot
from pipeline.viewer.lanes import Lane, same_place
from pipeline.viewer.layout import Layout
from pipeline.viewer.timeline import Timeline

ZOOM_PER_NOTCH = 1.4
LIVE_EDGE_SHARE = 0.95
"""Zooming in to the right of this is zooming in on the present, so the view stays live."""


class ViewState:
    """Belongs to the window's thread."""

    def __init__(self) -> None:
        self.timeline = Timeline()
        self.snapshot = Snapshot()
        self.layout = Layout(1, 1, 1.0, lane_count=0)
        self.first_lane = 0

    @property
    def page(self) -> tuple[Lane, ...]:
        return self.snapshot.lanes[self.first_lane : self.first_lane + self.layout.rows]

    @property
    def last_first_lane(self) -> int:
        return max(self.layout.lane_count - self.layout.rows, 0)

    @property
    def request(self) -> Request:
        return Request(tuple(lane.key for lane in self.page), self.timeline, self.layout.plot.width_px)

    def adopt(self, snapshot: Snapshot) -> None:
        if snapshot.lanes is not self.snapshot.lanes:
            self.first_lane = same_place(self.snapshot.lanes, self.first_lane, snapshot.lanes)
            self._lay_out(replace(self.layout, lane_count=len(snapshot.lanes)))
        self.snapshot = snapshot
        if snapshot.edge_ns is not None:
            self.timeline = self.timeline.following(snapshot.edge_ns, self.layout.plot.width_px)

    def resize(self, size_px: tuple[int, int], pixel_ratio: float) -> None:
        self._lay_out(
            replace(self.layout, width_px=size_px[0], height_px=size_px[1], pixel_ratio=pixel_ratio)
        )

    def scroll_to(self, first_lane: int) -> None:
        self.first_lane = min(max(first_lane, 0), self.last_first_lane)

    def scroll(self, lanes: int) -> None:
        self.scroll_to(self.first_lane + lanes)

    def add_rows(self, steps: int) -> None:
        rows = self.layout.rows
        self._lay_out(replace(self.layout, wanted_rows=rows + steps * max(rows // 4, 1)))

    def zoom(self, notches: float, share: float | None = None) -> None:
        """In, for positive notches. Zooming in on a place in the past holds the view, or it would run off."""
        if share is not None and notches > 0 and share < LIVE_EDGE_SHARE:
            self.move(self.timeline.held())
        anchor = 0.5 if share is None else min(max(share, 0), 1)
        self.move(self.timeline.zoomed(ZOOM_PER_NOTCH**-notches, anchor))

    def pan(self, share: float) -> None:
        self.move(self.timeline.panned(share))

    def toggle_hold(self) -> None:
        self.move(self.timeline.held() if self.timeline.is_live else self.timeline.resumed())

    def go_live(self) -> None:
        self.move(self.timeline.reset())

    def fit(self) -> None:
        if self.snapshot.extent:
            self.move(self.timeline.fitted(self.snapshot.extent))

    def move(self, timeline: Timeline) -> None:
        # Until a sample has come there is no time to hold, and the view would stay in 1970.
        if timeline.is_live or self.timeline.origin_ns:
            self.timeline = timeline

    def _lay_out(self, layout: Layout) -> None:
        self.layout = layout
        self.scroll(0)
