"""Which of a file's signals to play."""

from __future__ import annotations

from collections.abc import Sequence

from pipeline.errors import PipelineError
from pipeline.producer.replay.timing import listed
from pipeline.producer.replay.track import Reading


def chosen(names: Sequence[str], reading: Reading) -> set[str]:
    for name in reading.signals:
        if name not in names:
            raise PipelineError(f"it has no signal {name!r}; give --signal one of {listed(names)}")
    return set(reading.signals or names)
