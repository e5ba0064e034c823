"""numpy's `.npy`: one signal, a channel in each row or column, or records."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.producer.replay.choice import chosen
from pipeline.producer.replay.records import fields_of, signal_of, spans, track_of_records
from pipeline.producer.replay.timing import Table, Values, track_of
from pipeline.producer.replay.track import Contents, Reading

MAX_CHANNELS = 4096


def read_npy(path: Path, reading: Reading) -> Contents:
    array = _mapped(path)
    if array.size == 0 or array.itemsize == 0:
        raise PipelineError("it has no samples")
    if not 1 <= array.ndim <= (1 if array.dtype.names else 2):
        raise PipelineError(f"its shape is {array.shape}; save one or two dimensions, or one of records")
    if array.dtype.names:
        rows, row_bytes = len(array), array.itemsize

        def records() -> Iterator[Values]:
            for first, count in spans(rows, row_bytes):
                yield fields_of(np.array(_mapped(path)[first : first + count]))

        notes: list[str] = []
        return Contents([track_of_records(array.dtype, records, reading, notes, is_marte=False)], notes)
    if not reading.rate_hz:
        raise PipelineError("an array has no times; give its samples a second with --rate")
    return _channels(path, array, reading)


def _channels(path: Path, array: NDArray[Any], reading: Reading) -> Contents:
    if array.ndim == 2 and array.shape[0] == array.shape[1] > 1 and not reading.channels:
        raise PipelineError(f"its shape is {array.shape}; give --channels rows or --channels columns")
    in_rows = reading.channels == "rows" if reading.channels else array.shape[0] < array.shape[-1]

    def by_channel() -> NDArray[Any]:
        mapped = _mapped(path)
        return mapped[np.newaxis] if mapped.ndim == 1 else mapped if in_rows else mapped.T

    channels, samples = by_channel().shape
    if channels > MAX_CHANNELS:
        raise PipelineError(f"it has {channels:,} channels, over the limit of {MAX_CHANNELS:,}")
    names = [f"ch{number}" for number in range(channels)]
    wanted = chosen(names, reading)
    signals = [signal_of(name, array.dtype) for name in names if name in wanted]
    row_bytes = channels * array.itemsize

    def batches() -> Iterator[tuple[None, Values]]:
        for first, count in spans(samples, row_bytes):
            block = np.array(by_channel()[:, first : first + count], order="C")
            yield None, dict(zip(names, block, strict=True))

    return Contents([track_of(Table(signals, batches), reading)])


def _mapped(path: Path) -> NDArray[Any]:
    """Mapped anew for each chunk, so that the pages which have been played are let go. It never unpickles."""
    try:
        with np.errstate(over="raise"):
            return np.lib.format.open_memmap(path, mode="r")
    # numpy evaluates the header as Python, and lets out whatever that raises.
    except (ValueError, TypeError, ArithmeticError, SyntaxError, TokenError) as error:
        cause = "it is cut short" if "mmap length" in str(error) else " ".join(str(error).split())
        raise PipelineError(f"it cannot be read as an array of numbers: {cause:.200}") from None
