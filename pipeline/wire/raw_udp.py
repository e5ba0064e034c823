"""The datagram of a stock UDPSender: its signals' values in order, with no header and no padding.

As a setting, a layout is one line of text, such as `Counter:uint32, Time:uint32, Wave:int16[10]`.
Where several GAMs write to the sender, `Time:uint32@2` says that the second of them to run writes Time.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from pipeline.wire.udps import MAX_DATAGRAM_BYTES

DEFAULT_SENDER_PORT = 44488
TYPES = {
    **{f"uint{8 * size}": f"u{size}" for size in (1, 2, 4, 8)},
    **{f"int{8 * size}": f"i{size}" for size in (1, 2, 4, 8)},
    "float32": "f4",
    "float64": "f8",
    "char8": "u1",
    "bool": "u1",
}
"""MARTe2's names, as numpy types."""
TIME_UNITS_NS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}
MAX_NAME_BYTES = 64
"""What a descriptor holds."""

_SIGNAL = re.compile(r"(.+):\s*+(\w++)\s*+(?:\[([0-9]{1,9})\])?(?:\s*+@([0-9]{1,4}))?", re.DOTALL)


class RawSignal(NamedTuple):
    """One signal of a datagram, with its type as MARTe2 names it."""

    name: str
    type_name: str
    elements: int = 1
    writer: int = 0
    """The place, from 1, of the GAM that writes it among those that send in a cycle; 0 if that is unknown."""

    @property
    def size_bytes(self) -> int:
        return self.elements * int(TYPES[self.type_name][1:])

    @property
    def can_count(self) -> bool:
        return self.elements == 1 and not self.type_name.startswith("float")


def check_signal(signal: RawSignal) -> None:
    name = signal.name
    if not name.isprintable() or "," in name or name != name.strip() or not name:
        raise ValueError(f"{name[:80]!r} cannot name a signal; use printable UTF-8 text with no comma")
    if len(name.encode()) > MAX_NAME_BYTES:
        raise ValueError(f"the name {name[:80]!r} is over the limit of {MAX_NAME_BYTES} bytes; shorten it")
    if signal.type_name not in TYPES:
        raise ValueError(
            f"{name} has the type {signal.type_name[:40]!r}, which is structured or unknown;"
            f" list its members as signals, each one of {', '.join(TYPES)}"
        )
    if signal.elements < 1:
        raise ValueError(f"{name} has {signal.elements} elements; give it at least 1")


def check_layout(signals: Sequence[RawSignal]) -> None:
    for name, uses in Counter(signal.name for signal in signals).items():
        if uses > 1:
            raise ValueError(f"{uses} signals are named {name!r}; give each its own name")
    size_bytes = sum(signal.size_bytes for signal in signals)
    if size_bytes > MAX_DATAGRAM_BYTES:
        raise ValueError(
            f"the signals take {size_bytes} bytes, and a datagram holds {MAX_DATAGRAM_BYTES}; send fewer"
        )


def format_layout(signals: Iterable[RawSignal]) -> str:
    return ",".join(
        f"{s.name}:{s.type_name}" + f"[{s.elements}]" * (s.elements > 1) + f"@{s.writer}" * (s.writer > 0)
        for s in signals
    )


@lru_cache(maxsize=512)  # Every process checks every source's settings each time that they are published.
def parse_layout(text: str) -> tuple[RawSignal, ...]:
    """Raises ValueError."""
    signals = []
    for part in map(str.strip, text.split(",")):
        match = _SIGNAL.fullmatch(part)
        if not match:
            raise ValueError(f"{part[:80]!r} is not NAME:TYPE or NAME:TYPE[N], such as Wave:int16[10]")
        signals.append(RawSignal(match[1].strip(), match[2], int(match[3] or 1), int(match[4] or 0)))
        check_signal(signals[-1])
    check_layout(signals)
    return tuple(signals)
