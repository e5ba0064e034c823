"""Moving the cursors with keys. One of the two is chosen, and its flag is lit."""

from __future__ import annotations

from pipeline.viewer.model import edits
from pipeline.viewer.model.state import ViewState

STEP_SHARE = 0.02
"""Of the view's span."""
NUDGE_SHARE = 0.001
"""About a pixel."""


def choose_other(state: ViewState) -> None:
    """If the cursors are off, they come on with A chosen."""
    state.chosen_cursor = 1 - state.chosen_cursor if state.session.has_cursors else 0
    if not state.session.has_cursors:
        edits.toggle_cursors(state)


def move(state: ViewState, share: float) -> None:
    """Move the chosen cursor later by this share of the span. It stays in view, or comes into it."""
    if not state.session.has_cursors:
        edits.toggle_cursors(state)
    timeline = edits.navigator(state).timeline
    step_ns = round(share * timeline.span_ns) or (1 if share > 0 else -1)
    stop_ns = timeline.stop_ns - timeline.origin_ns
    wanted_ns = state.session.cursors_ns[state.chosen_cursor] + step_ns
    place(state, state.chosen_cursor, min(max(wanted_ns, stop_ns - timeline.span_ns), stop_ns))


def place(state: ViewState, number: int, offset_ns: int) -> None:
    """Put A (0) or B (1) this far from the axis's zero, and choose it."""
    a_ns, b_ns = state.session.cursors_ns
    state.session.cursors_ns = (a_ns, offset_ns) if number else (offset_ns, b_ns)
    state.chosen_cursor = number
