"""A signal group's gaps, packed to a few bytes each.

An overrunning loop makes thousands a second, and they outlive the raw samples.

A row of the ring is a page. It starts with one gap in full. Each later gap is a byte, which has its
cause and says which of five numbers differ from the last gap's, and then those numbers, seven bits a byte.
"""

from __future__ import annotations

import numpy as np

from pipeline.native.jit import inner, inner_view, kernel
from pipeline.native.memory import address_of, array_at, fence, items, record_at
from pipeline.native.records import Bytes, Int64s, Record, Span
from pipeline.store.kernels.rings import append_row, first_row_above, row_address
from pipeline.store.kernels.signal_group import (
    GAP_AFTER_OFFSET,
    GAP_BEFORE_OFFSET,
    GAPS,
    NO_GAP,
    GapRow,
    SignalGroup,
    sample_count,
)

PAGE_BYTES = 512
"""A search ends at a page, and its reader unpacks up to this many gaps that it does not want."""
CAUSE_BITS = 2


class Page(Record):
    """The head of one row of the ring of gaps."""

    first: GapRow
    """At the start, so that pages are searched as GapRows would be. Only this one can be amended."""
    size_bytes: int
    """Of the packed gaps that follow. It grows after the page has been committed."""


class Step(Record):
    """From one gap to the next."""

    samples: int
    sample_ns: int
    """From each of those samples to the next. It stays the same however many there are."""
    remainder_ns: int
    gap_ns: int
    lost_updates: int


class Packing(Record):
    """Where in a page its writer or a reader is."""

    gap: GapRow
    step: Step
    """The one that led to `gap`, or zeros at the start of a page."""


class GapQuery(Record):
    """Asks for the gaps in a range of stream time, joining those that are nearer than `within_ns`."""

    start_ns: int
    stop_ns: int
    within_ns: int
    out: Span[GapRow]
    count: int
    """Of the gaps found, which may be more than `out` has room for."""
    newest: GapRow
    """Of those found."""
    packing: Packing


_HEAD_BYTES = Page.dtype.itemsize
_STEP_WORDS = Step.dtype.itemsize // 8
_MAX_NUMBER_BYTES = 10
_MAX_GAP_BYTES = 1 + _STEP_WORDS * _MAX_NUMBER_BYTES


@inner_view
def _packed(page: Page) -> Bytes:
    return array_at(address_of(page) + _HEAD_BYTES, PAGE_BYTES - _HEAD_BYTES, np.uint8)


@inner_view
def _numbers(step: Step) -> Int64s:
    return array_at(address_of(step), _STEP_WORDS, np.int64)


@inner
def _copy_gap(target: GapRow, source: GapRow) -> None:
    target.index, target.before_ns, target.after_ns = source.index, source.before_ns, source.after_ns
    target.cause, target.lost_updates = source.cause, source.lost_updates


@inner
def _start_page(packing: Packing, first: GapRow) -> None:
    _copy_gap(packing.gap, first)
    _numbers(packing.step)[:] = 0


@inner
def _pack(packing: Packing, page: Page, at: int, field: int, number: int) -> int:
    """Adds one number of a Step, if it has changed, to the gap that starts at the page's size."""
    packed, numbers = _packed(page), _numbers(packing.step)
    if number == numbers[field]:
        return at
    numbers[field] = number
    packed[page.size_bytes] |= 1 << (CAUSE_BITS + field)
    while not 0 <= number < 128:
        packed[at] = number & 127 | 128
        number, at = number >> 7 & (1 << 57) - 1, at + 1
    packed[at] = number
    return at + 1


@inner
def append_gap(group: SignalGroup, packing: Packing, gap: GapRow, starts_page: bool) -> None:
    ring, last = items(group.rings)[GAPS], packing.gap
    if ring.end_row > ring.first_row and not starts_page:
        page = record_at(row_address(ring, ring.end_row - 1), Page)
        if page.size_bytes + _MAX_GAP_BYTES <= len(_packed(page)):
            _packed(page)[page.size_bytes] = gap.cause
            samples, run_ns = gap.index - last.index, gap.before_ns - last.after_ns
            sample_ns = run_ns // (samples - 1) if samples > 1 else packing.step.sample_ns
            at = _pack(packing, page, page.size_bytes + 1, 0, samples)
            at = _pack(packing, page, at, 1, sample_ns)
            at = _pack(packing, page, at, 2, run_ns - (samples - 1) * sample_ns)
            at = _pack(packing, page, at, 3, gap.after_ns - gap.before_ns)
            at = _pack(packing, page, at, 4, gap.lost_updates)
            fence()
            page.size_bytes = at
            _copy_gap(last, gap)
            return
    page = record_at(append_row(ring), Page)
    page.size_bytes = 0
    _copy_gap(page.first, gap)
    _start_page(packing, gap)


@inner
def _unpack(packing: Packing, packed: Bytes, at: int) -> int:
    """Moves on to the gap at `at`, and returns where it ends. A lapped reader may see anything."""
    gap, step, numbers, flags = packing.gap, packing.step, _numbers(packing.step), int(np.int64(packed[at]))
    at += 1
    for field in range(_STEP_WORDS):
        if flags >> (CAUSE_BITS + field) & 1:
            numbers[field] = 0
            for place in range(min(_MAX_NUMBER_BYTES, len(packed) - at)):
                byte = int(np.int64(packed[at]))
                numbers[field] |= (byte & 127) << 7 * place
                at += 1
                if byte < 128:
                    break
    gap.index += step.samples
    gap.before_ns = gap.after_ns + (step.samples - 1) * step.sample_ns + step.remainder_ns
    gap.after_ns = gap.before_ns + step.gap_ns
    gap.cause, gap.lost_updates = flags & (1 << CAUSE_BITS) - 1, step.lost_updates
    return at


@inner
def _take(query: GapQuery, gap: GapRow) -> None:
    """A gap that crosses an end of the range is never joined, so that its reader can leave it out."""
    newest = query.newest
    is_inside = newest.before_ns >= query.start_ns and gap.after_ns <= query.stop_ns
    if query.count and is_inside and gap.before_ns - newest.after_ns < query.within_ns:
        newest.index, newest.after_ns = gap.index, gap.after_ns
        newest.cause = max(newest.cause, gap.cause)
        newest.lost_updates += gap.lost_updates
    else:
        _copy_gap(newest, gap)
        query.count += 1
    if query.count <= len(items(query.out)):
        _copy_gap(items(query.out)[query.count - 1], newest)


@kernel
def read_gaps(group: SignalGroup, query: GapQuery) -> int:
    """Returns the query's `count`."""
    ring, gap, end = items(group.rings)[GAPS], query.packing.gap, sample_count(group)
    first_row = max(first_row_above(ring, GAP_AFTER_OFFSET, query.start_ns - 1) - 1, ring.first_row)
    for row in range(first_row, first_row_above(ring, GAP_BEFORE_OFFSET, query.stop_ns)):
        page = record_at(row_address(ring, row), Page)
        packed, at = _packed(page)[: max(page.size_bytes, 0)], 0
        fence()
        _start_page(query.packing, page.first)
        # The newest page may already have gaps that are later than the reader's commit.
        while gap.index < end and gap.before_ns <= query.stop_ns:
            if gap.after_ns >= query.start_ns and gap.cause != NO_GAP:  # Or it has been withdrawn.
                _take(query, gap)
            if at == len(packed):
                break
            at = _unpack(query.packing, packed, at)
    return query.count
