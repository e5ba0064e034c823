"""Give back the chunks that hold nothing still wanted."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from pipeline.native.jit import inner, kernel
from pipeline.native.memory import items
from pipeline.native.records import Int64s
from pipeline.store.kernels.search import index_after, raw_start
from pipeline.store.kernels.series import Series, drop_oldest_chunk, word
from pipeline.store.kernels.track import (
    BLOCKS,
    BUCKET_LAST_TIME_OFFSET,
    FIRST_BANK,
    FIRST_INDEX_OFFSET,
    FIRST_LEVEL,
    GAPS,
    LEVEL_COUNT,
    STAMPS,
    Track,
    sample_count,
    time_of,
)


@inner
def _holds_more_than(series: Series, chunks: int) -> bool:
    return series.end_row - series.first_row > chunks * series.chunk_rows


@inner
def _can_spare_oldest(series: Series, field_offset: int, key: int) -> bool:
    """Whether even the second chunk starts by `key`."""
    if not _holds_more_than(series, series.least_chunks):
        return False
    return word(series, series.first_row + series.chunk_rows, field_offset) <= key


@inner
def _trim_raw(track: Track, keep_samples: int, keep_from_ns: int) -> int:
    series, first = items(track.series), raw_start(track)
    if first < sample_count(track) and time_of(track, first) < keep_from_ns:
        wanted = min(index_after(track, keep_from_ns), sample_count(track) - max(keep_samples, 1))
        first = max(first, wanted)
    if first < sample_count(track):
        first_ns = time_of(track, first)
        while _can_spare_oldest(series[STAMPS], 0, first_ns):
            drop_oldest_chunk(series[STAMPS])
    while _can_spare_oldest(series[BLOCKS], FIRST_INDEX_OFFSET, first):
        drop_oldest_chunk(series[BLOCKS])
    for bank in series[FIRST_BANK:]:
        while _holds_more_than(bank, bank.least_chunks) and bank.first_row + bank.chunk_rows <= first:
            drop_oldest_chunk(bank)
    return first


@kernel
def trim_track(track: Track, keep_samples: Int64s, keep_from_ns: int) -> None:
    """Keep all from `keep_from_ns` on, and `keep_samples` too: raw, then for each level of summary."""
    series = items(track.series)
    raw_first = oldest = _trim_raw(track, keep_samples[0], keep_from_ns)
    for level in range(LEVEL_COUNT):
        buckets = series[FIRST_LEVEL + level]
        first = min(sample_count(track) - keep_samples[1 + level], raw_first)
        while _can_spare_oldest(buckets, FIRST_INDEX_OFFSET, first) and _can_spare_oldest(
            buckets, BUCKET_LAST_TIME_OFFSET, keep_from_ns
        ):
            drop_oldest_chunk(buckets)
        if buckets.first_row < buckets.end_row:
            oldest = min(oldest, word(buckets, buckets.first_row, FIRST_INDEX_OFFSET))
    while _can_spare_oldest(series[GAPS], FIRST_INDEX_OFFSET, oldest):
        drop_oldest_chunk(series[GAPS])


@kernel
def trim_to_allowance(every: NDArray[Any]) -> None:
    """Cut each of an array of Series down to its allowed chunks, whatever they hold."""
    for series in every:
        while series.first_row < series.end_row and _holds_more_than(series, series.allowed_chunks):
            drop_oldest_chunk(series)
