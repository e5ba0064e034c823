"""When each update leaves. It reads no clock.

A hub checks a producer's clock against arrival, and takes a sudden difference of 2 s for a restart. A replay
at another speed must therefore bend its pace around a long gap, or the gap would lose its length.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise

from pipeline.producer.replay.updates import Update

SLACK_S = 1.5
"""Within the hub's 2 s."""
LONGEST_STEP_S = 3600
"""The most that a hub lets a clock gain in one step, even at a steady pace."""
MAX_LAG_S = 1.0
"""A longer delay is not made up for."""
MAX_BYTES_PER_S = 100e6
MAX_UPDATES_PER_S = 5000
CATCH_UP_S = 0.002
"""What may go at once within those limits, since a shorter sleep overshoots."""


class Pacer:
    def __init__(self, speed: float) -> None:
        self._speed = speed
        self._origin_s = 0.0
        self._origin_ns = 0
        self._free_s = 0.0
        self._last: tuple[int, float] | None = None
        """The last update's first stamp, and when it left."""
        self._steps_s = (0.0, 0.0)
        self._wait_s = 0.0
        self.is_next_due = False
        """Whether the update after the one just given was due by then too."""

    def start(self, time_ns: int, now_s: float) -> None:
        self._origin_ns, self._origin_s = time_ns, now_s

    def paced(
        self, updates: Iterable[Update], wait_until: Callable[[float], float | None]
    ) -> Iterator[Update]:
        """Each as it is due. `wait_until` returns the time at which it woke, or None to stop."""
        held = []
        for update, following in pairwise(chain(updates, [None])):
            assert update is not None
            is_held = self._goes_with_next(update, following)
            now_s = wait_until(self._due_s(update, is_vouched_for=is_held))
            if now_s is None:
                return
            self._record(update, now_s)
            held.append(update)
            if not is_held:
                self.is_next_due = True
                yield from held[:-1]
                self.is_next_due = following is not None and self._is_due(following, now_s)
                yield update
                held = []

    def _goes_with_next(self, update: Update, following: Update | None) -> bool:
        """A hub believes a leap at once if the next update comes with it, and leaps as far."""
        if following is None or not self._is_leap(update):
            return False
        step_s, next_s = self._step_s(update), (following.first_ns - update.first_ns) / 1e9
        return step_s <= LONGEST_STEP_S and 0.6 * step_s < next_s < 1.9 * step_s

    def _is_due(self, update: Update, now_s: float) -> bool:
        """A leap may have to wait for longer than its schedule says."""
        return max(self._scheduled_s(update), self._free_s) <= now_s and not self._is_leap(update)

    def _due_s(self, update: Update, *, is_vouched_for: bool) -> float:
        due_s = self._scheduled_s(update)
        if self._last:
            step_s, left_s = self._step_s(update), self._last[1]
            bent_s = min(due_s, left_s + max(step_s + SLACK_S, 3 * self._wait_s))
            if self._is_leap(update) and not is_vouched_for:
                bent_s = max(bent_s, left_s + step_s - SLACK_S)
            self._origin_s += bent_s - due_s
            due_s = bent_s
        return max(due_s, self._free_s)

    def _record(self, update: Update, now_s: float) -> None:
        if self._last:
            self._steps_s, self._wait_s = (self._steps_s[1], self._step_s(update)), now_s - self._last[1]
        self._last = update.first_ns, now_s
        self._origin_s += max(now_s - self._scheduled_s(update) - MAX_LAG_S, 0)
        cost_s = max(sum(part.nbytes for part in update.values) / MAX_BYTES_PER_S, 1 / MAX_UPDATES_PER_S)
        self._free_s = max(self._free_s, now_s - CATCH_UP_S) + cost_s

    def _scheduled_s(self, update: Update) -> float:
        return self._origin_s + (update.last_ns - self._origin_ns) / 1e9 / self._speed

    def _step_s(self, update: Update) -> float:
        return (update.first_ns - self._last[0]) / 1e9 if self._last else 0.0

    def _is_leap(self, update: Update) -> bool:
        step_s = self._step_s(update)
        is_usual = step_s <= min(2 * min(self._steps_s), LONGEST_STEP_S)
        return not is_usual and step_s - step_s / self._speed > SLACK_S
