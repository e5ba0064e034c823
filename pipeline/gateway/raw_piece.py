"""Cuts a read of raw samples into pieces that each fit one reply."""

from __future__ import annotations

from collections.abc import Callable

PIECE_POINTS = 500_000
"""Up to 8 MB: large enough to fill a fast link, and small enough that other requests get their turn."""


def piece_end_ns(count: Callable[[int, int], int], start_ns: int, stop_ns: int, most_points: int) -> int:
    """Where the piece that begins at `start_ns` should end, if the range has over `most_points`.

    The next piece begins at this one's last sample, so this one must reach a later time than `start_ns`,
    even if so many samples share their times that it comes out too large.
    """
    repeated = count(start_ns, start_ns)
    fits_ns, exceeds_ns = start_ns, stop_ns
    while exceeds_ns - fits_ns > 1:
        middle_ns = (fits_ns + exceeds_ns) // 2
        if (points := count(start_ns, middle_ns)) > max(most_points, repeated):
            exceeds_ns = middle_ns
        elif points > max(most_points // 2, repeated):
            return middle_ns
        else:
            fits_ns = middle_ns
    return fits_ns if count(start_ns, fits_ns) > repeated else exceeds_ns
