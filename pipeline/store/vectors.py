"""Which arrays the live push has as a signal for each element. They are stored as any burst is. Pure."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from pipeline.wire.udps import Config

MAX_VECTOR_ELEMENTS = 1024
"""In all of a source's vectors. Each costs every gateway some Python in every push."""


class Vectors(NamedTuple):
    """By name."""

    element_counts: dict[str, int]
    misfits: dict[str, str]
    """Why each of the other arrays is pushed as a burst."""


def fit_vectors(config: Config, names: Iterable[str]) -> Vectors:
    """Scalars and unknown names are passed over."""
    counts = {signal.name: signal.elements for signal in config.signals}
    vectors, room = Vectors({}, {}), MAX_VECTOR_ELEMENTS
    for name in sorted(name for name in names if counts.get(name, 1) > 1):
        if counts[name] > room:
            vectors.misfits[name] = f"a source's vectors may have {MAX_VECTOR_ELEMENTS:,} elements in all"
        elif any(f"{name}[{k}]" in counts for k in range(counts[name])):
            vectors.misfits[name] = "another signal has the name of one of its elements"
        else:
            vectors.element_counts[name] = counts[name]
            room -= counts[name]
    return vectors
