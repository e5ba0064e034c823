"""Which samples a request means: its list of keys, and its range of times."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable

from pipeline.protocol.ranges import EARLIEST_NS, LATEST_NS, seconds

_ROUNDING_NS = 4096
"""More than float64 seconds can be out by, anywhere from EARLIEST_NS to LATEST_NS."""
_PICKS = re.compile(r"(\[[0-9]+,:\]|\[:,[0-9]+\])?(\[[0-9]+\])?(@[-.0-9]*~[-.0-9]*)?\Z")
"""What may follow a name of the CONFIG: a channel, then an element, then a run."""
_SEPARATOR = re.compile(r",(?!(?<=[0-9],):\]|(?<=\[:,)[0-9]+\])")
"""A comma, but for that of a channel's `[2,:]` or `[:,2]`."""


def range_ns(start_s: float, stop_s: float) -> tuple[int, int]:
    """The nanoseconds whose times, as clients are given them, lie from `start_s` to `stop_s`.

    Some 238 of them round to each float64, so multiplying by 1e9 would often miss the end samples.
    """
    starts, stops = _around(start_s), _around(stop_s)
    start_ns = starts.start + bisect_left(starts, start_s, key=seconds)
    stop_ns = stops.start + bisect_right(stops, stop_s, key=seconds) - 1
    return _clamp(start_ns), _clamp(stop_ns)


def _around(time_s: float) -> range:
    near_ns = _clamp(time_s * 1e9)
    return range(near_ns - _ROUNDING_NS, near_ns + _ROUNDING_NS)


def _clamp(time_ns: float) -> int:
    return int(min(max(time_ns, EARLIEST_NS), LATEST_NS))


def keys_with_commas(source_id: str, label: str, names: Iterable[str]) -> set[str]:
    """Each spelling of a source's keys that a plain split would break."""
    affected = names if "," in label else [name for name in names if "," in name]
    return {
        key for name in affected for key in (name, f"{source_id}:{name}", f"{label}:{name}") if "," in key
    }


def split_keys(text: str, known_with_commas: Collection[str]) -> list[str]:
    """Split at commas, but not in a channel or a known key. Of several that could begin, the longest wins."""
    parts = _SEPARATOR.split(text)
    spans = sorted({len(_SEPARATOR.split(key)) for key in known_with_commas}, reverse=True)
    keys = []
    at = 0
    while at < len(parts):
        key = parts[at]
        for span in spans:
            joined = ",".join(parts[at : at + span])
            if joined in known_with_commas or _PICKS.sub("", joined) in known_with_commas:
                key = joined
                break
        at += len(_SEPARATOR.split(key))
        if key:
            keys.append(key)
    return keys
