"""The marks on the time axis, and times as text."""

from __future__ import annotations

import time
from typing import NamedTuple

from pipeline.quantities import time_unit
from pipeline.viewer.model.timeline import SECOND_NS, Interval

MINUTE_NS, HOUR_NS, DAY_NS = 60 * SECOND_NS, 3600 * SECOND_NS, 86400 * SECOND_NS
MIN_LABEL_CHARACTERS = 9
"""Few enough that a narrow pane has two labels."""


class Tick(NamedTuple):
    time_ns: int
    label: str


def time_ticks(interval: Interval, origin_ns: int, width_characters: float) -> list[Tick]:
    """Round times since `origin_ns`, as close together as their labels allow."""
    first_ns, last_ns = interval.start_ns - origin_ns, interval.stop_ns - origin_ns
    reach_ns = max(abs(first_ns), abs(last_ns))
    unit_exponent, unit = time_unit(reach_ns)
    exponent = 0
    while True:
        decimals = max(unit_exponent - exponent, 0)
        # With a sign, the unit and some air.
        characters = max(len(_fixed(reach_ns, unit_exponent, decimals)) + 6, MIN_LABEL_CHARACTERS)
        for step_ns in (mantissa * 10**exponent for mantissa in (1, 2, 5)):
            if step_ns * max(width_characters, 1) >= interval.span_ns * characters:
                return [
                    Tick(origin_ns + at_ns, f"{_fixed(at_ns, unit_exponent, decimals)} {unit}")
                    for at_ns in range(first_ns + -first_ns % step_ns, last_ns + 1, step_ns)
                ]
        exponent += 1


def clock_text(time_ns: int, resolution_ns: float) -> str:
    """The local time of day, with the decimals that the resolution deserves."""
    seconds, rest_ns = divmod(time_ns, SECOND_NS)
    decimals = 3 if resolution_ns >= 1e6 else 6 if resolution_ns >= 1e3 else 9
    return f"{time.strftime('%H:%M:%S', time.localtime(seconds))}.{f'{rest_ns:09}'[:decimals]}"


def _fixed(time_ns: int, unit_exponent: int, decimals: int) -> str:
    whole, rest_ns = divmod(abs(time_ns), 10**unit_exponent)
    fraction = f".{rest_ns:0{unit_exponent}}"[: decimals + 1] if decimals else ""
    return f"{'-' * (time_ns < 0)}{whole}{fraction}"
