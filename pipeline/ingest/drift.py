"""How a producer's clock runs against the hub's, judged by the least-delayed arrival of each period."""

from __future__ import annotations

from collections import deque
from statistics import median

MINIMA = 16
LEAST_MINIMA = 4
"""With fewer, one late period would pass for drift."""
FIRST_PERIOD_NS, PERIOD_NS = 1_000_000_000, 2_000_000_000
MAX_DRIFT = 2000e-6
"""No crystal is this far off. Such a producer is not running in real time, and keeps its own spacing."""


class Drift:
    def __init__(self) -> None:
        self._minima: deque[tuple[int, int]] = deque(maxlen=MINIMA)
        self.rate = 0.0
        """The delay gained in each nanosecond of the line. It is kept through a restart."""

    @property
    def period_ns(self) -> int:
        return FIRST_PERIOD_NS if len(self._minima) < 2 * LEAST_MINIMA else PERIOD_NS

    @property
    def is_known(self) -> bool:
        return len(self._minima) >= LEAST_MINIMA

    @property
    def is_real_time(self) -> bool:
        return abs(self.rate) <= MAX_DRIFT

    @property
    def skew_ppm(self) -> float:
        """How much faster the producer's clock runs."""
        return (1 / max(1 + self.rate, 1e-9) - 1) * 1e6

    def restart(self) -> None:
        self._minima.clear()

    def add(self, line_ns: int, delay_ns: int) -> None:
        self._minima.append((line_ns, delay_ns))
        if self.is_known:
            # Short spans, so that a lasting step in the delay spoils fewer than half of them.
            minima = list(self._minima)
            pairs = zip(minima, minima[len(minima) // 4 :], strict=False)
            self.rate = median((later[1] - early[1]) / max(later[0] - early[0], 1) for early, later in pairs)

    def wall_ns(self, line_ns: int) -> int:
        """When a sample at this place on the line would arrive, if nothing held it up."""
        return line_ns + min(
            delay_ns + round((line_ns - at_ns) * self.rate) for at_ns, delay_ns in self._minima
        )
