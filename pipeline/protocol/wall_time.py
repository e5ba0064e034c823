"""The hub's wall time, and how it follows the host's clock when that is stepped.

*Steady time* is CLOCK_BOOTTIME plus an offset that is fixed when the hub starts. Arrivals and time-outs are
in it. Wall time is steady time plus a correction, which control works out and every process applies.
"""

from __future__ import annotations

import time

from pipeline.runtime.validation import Model

MIN_STEP_NS = 200_000
"""A smaller difference may be the error of reading two clocks."""
LARGEST_SLEWED_NS = 1_001_000_000
"""A second, and enough over it that a leap second is always slewed."""
SLEW = 500e-6
NOTICE_NS = 500_000_000
"""A change is published this far ahead, so that every source makes it at the same instant."""


def host_offset_ns() -> int:
    """The host's wall time less CLOCK_BOOTTIME, which changes only when the former is stepped."""

    def bracket() -> tuple[int, int]:
        before_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
        wall_ns = time.time_ns()
        after_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
        return after_ns - before_ns, wall_ns - (before_ns + after_ns) // 2

    # The tightest of a few, since being descheduled between two readings would shift every trace.
    return min(bracket() for _ in range(3))[1]


def steady_now_ns(wall_offset_ns: int) -> int:
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME) + wall_offset_ns


class Correction(Model):
    """Wall time less steady time, as a function of steady time.

    It has two parts: large steps of the host's clock, each taken at once, and small ones, which are slewed.
    """

    step_at_ns: int = 0
    """When the newest large step is taken."""
    before_step_ns: int = 0
    after_step_ns: int = 0
    """These two are sums of all the large steps."""
    slew_at_ns: int = 0
    """When the newest slew begins."""
    before_slew_ns: int = 0
    after_slew_ns: int = 0

    @property
    def final_ns(self) -> int:
        return self.after_step_ns + self.after_slew_ns

    def wall_ns(self, steady_ns: int) -> int:
        return steady_ns + self.stepped_ns(steady_ns) + self.slewed_ns(steady_ns)

    def stepped_ns(self, steady_ns: int) -> int:
        return self.after_step_ns if steady_ns >= self.step_at_ns else self.before_step_ns

    def slewed_ns(self, steady_ns: int) -> int:
        max_ns = max(round((steady_ns - self.slew_at_ns) * SLEW), 0)
        return self.before_slew_ns + min(max(self.after_slew_ns - self.before_slew_ns, -max_ns), max_ns)

    def slope(self, steady_ns: int) -> float:
        """Of the slew."""
        size_ns = self.after_slew_ns - self.before_slew_ns
        if not 0 <= (steady_ns - self.slew_at_ns) * SLEW < abs(size_ns):
            return 0.0
        return SLEW if size_ns > 0 else -SLEW

    def leads_to(self, host_ahead_ns: int) -> bool:
        """Whether it ends at the host's time, which is so far ahead of steady time."""
        return abs(host_ahead_ns - self.final_ns) < MIN_STEP_NS

    def following(self, host_ahead_ns: int, now_ns: int) -> Correction:
        """One that leads to the host's time, and leaves the past as it is. It may be this one."""
        if self.leads_to(host_ahead_ns) or now_ns < self.step_at_ns:
            return self
        slewed_ns = self.slewed_ns(now_ns)
        # A slew that is under way cannot wait, since that would change what has been applied.
        slew_at_ns = now_ns if self.slope(now_ns) else now_ns + NOTICE_NS
        changes = {"slew_at_ns": slew_at_ns, "before_slew_ns": slewed_ns}
        if abs(host_ahead_ns - self.after_step_ns - slewed_ns) <= LARGEST_SLEWED_NS:
            changes["after_slew_ns"] = host_ahead_ns - self.after_step_ns
        else:
            changes["after_slew_ns"], changes["step_at_ns"] = slewed_ns, now_ns + NOTICE_NS
            changes["before_step_ns"] = self.after_step_ns
            changes["after_step_ns"] = host_ahead_ns - slewed_ns
        return self.model_copy(update=changes)


NO_CORRECTION = Correction()
