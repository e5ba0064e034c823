"""The fault campaign for half an hour, with the viewer and the page attached."""

from collections.abc import Iterator

from bench import faults
from bench.result import Curves, Result


def run() -> Iterator[Result | Curves]:
    return faults.run(seed=8, minutes=30)
