"""Which stretch of time is on screen. Times stay integers until the view's start has been subtracted."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pipeline.viewer.model.session import SPAN_RANGE_NS

SECOND_NS = 10**9
DEFAULT_SPAN_NS = 10 * SECOND_NS
MIN_SPAN_NS, MAX_SPAN_NS = SPAN_RANGE_NS


@dataclass(frozen=True)
class Interval:
    start_ns: int
    stop_ns: int

    @property
    def span_ns(self) -> int:
        return self.stop_ns - self.start_ns

    def covers(self, other: Interval) -> bool:
        return self.start_ns <= other.start_ns and other.stop_ns <= self.stop_ns

    def time_at(self, share: float) -> int:
        return self.start_ns + round(share * self.span_ns)

    def to_px(self, times_ns: NDArray[np.int64], width_px: int) -> NDArray[np.float64]:
        return (times_ns - self.start_ns).astype(np.float64) * width_px / self.span_ns


@dataclass(frozen=True)
class Timeline:
    """Follows the newest samples, or is held where the user left it."""

    span_ns: int = DEFAULT_SPAN_NS
    stop_ns: int = 0
    origin_ns: int = 0
    """The axis's zero: the right edge as it was when last live, or the trigger of a capture."""
    is_live: bool = True
    live_span_ns: int = DEFAULT_SPAN_NS
    """What `reset` goes back to."""
    capture: Interval | None = None
    """The window of the capture on screen."""
    has_only_shots: bool = False
    """Whether that is the window of the overlaid shots, among which nothing of the hub's is drawn."""

    @property
    def interval(self) -> Interval:
        return Interval(self.stop_ns - self.span_ns, self.stop_ns)

    def shows_as(self, other: Timeline) -> bool:
        """Whether they are one view. A live one stays the same view as it scrolls."""
        return self.span_ns == other.span_ns if self.is_live and other.is_live else self == other

    def following(self, edge_ns: int, width_px: int) -> Timeline:
        """Scrolls by whole pixels, so that a sample keeps its neighbours in a column and nothing shimmers."""
        if not self.is_live:
            return self
        pixels = -(-edge_ns * width_px // self.span_ns)
        stop_ns = -(-pixels * self.span_ns // width_px)
        return replace(self, stop_ns=stop_ns, origin_ns=stop_ns)

    def held(self) -> Timeline:
        return replace(self, is_live=False)

    def reset(self) -> Timeline:
        return replace(self, is_live=True, span_ns=self.live_span_ns, capture=None, has_only_shots=False)

    def on_capture(self, time_ns: int, pre_ns: int, post_ns: int) -> Timeline:
        window = Interval(time_ns - pre_ns, time_ns + post_ns)
        return replace(self.fitted(window), origin_ns=time_ns, capture=window, has_only_shots=False)

    def zoomed(self, factor: float, share: float) -> Timeline:
        """Multiply the span. A held view keeps the time at `share` of its width; a live one, its edge."""
        span_ns = _allowed_span_ns(round(self.span_ns * factor))
        if self.is_live:
            return replace(self, span_ns=span_ns, live_span_ns=span_ns)
        start_ns = self.interval.time_at(share) - round(share * span_ns)
        return replace(self, span_ns=span_ns, stop_ns=start_ns + span_ns)

    def panned(self, share: float) -> Timeline:
        """Later, by this share of the span."""
        return replace(self, stop_ns=self.stop_ns + round(share * self.span_ns), is_live=False)

    def fitted(self, extent: Interval) -> Timeline:
        return replace(self, span_ns=_allowed_span_ns(extent.span_ns), stop_ns=extent.stop_ns, is_live=False)


def _allowed_span_ns(span_ns: int) -> int:
    return min(max(span_ns, MIN_SPAN_NS), MAX_SPAN_NS)
