"""Say what an archive lacks because its writer was stopped, or its files were cut."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime

from pipeline.archive.listed_strip import ListedStrip
from pipeline.archive.names import LEVELS, SAMPLES
from pipeline.archive.source_reader import SourceReader
from pipeline.archive.strip import Strip
from pipeline.text import printable


def losses(reader: SourceReader, *, is_evicted: bool) -> Iterator[str]:
    yield from reader.faults()
    listing = reader.listed()
    starts = {(listed.lane, listed.first_index) for listed in listing}
    for listed in listing:
        if listed.is_intact and (is_evicted or _has_its_start(listed)):
            continue
        strip = listed.load()
        # A successor goes on from a killed recorder's last whole batch, and then nothing is lost.
        is_continued = bool(strip.spans) and (strip.info.lane, strip.spans[-1].end) in starts
        for line in _of_strip(strip, is_continued=is_continued, is_evicted=is_evicted):
            names = [signal.name for signal in strip.info.signals]
            yield printable(f"{strip.info.source.label}:{names[0]}{' and others' * (len(names) > 1)}: {line}")


def _has_its_start(listed: ListedStrip) -> bool:
    place = listed.spans[0].whole
    return place is not None and place.raw_first == listed.first_index


def _of_strip(strip: Strip, *, is_continued: bool, is_evicted: bool) -> Iterator[str]:
    yield from strip.damage()
    for earlier in strip.spans[:-1]:
        if not earlier.view.is_damaged(earlier.indices.stop, earlier.indices.stop + 1):
            yield f"a segment is missing or cut, and with it the samples after {utc_text(earlier.stop_ns)}"
    segments = strip.segments(SAMPLES)
    has_lost_all = not segments and strip.end and strip.end.sample_segments
    if not is_evicted and (has_lost_all or (segments and segments[0].name.serial)):
        yield "its first segments are missing, and only summaries of their samples are left"
    end = strip.spans[-1].end if strip.spans else strip.info.first_index
    after = f"after {utc_text(strip.spans[-1].stop_ns)}" if strip.spans else "from its start on"
    if strip.end and end < strip.end.end_index:
        yield f"its tail is lost: {strip.end.end_index - end:,} samples {after}"
    elif is_continued:
        return
    elif not strip.end or strip.end.is_mended:
        torn_bytes = segments[-1].torn_bytes() if segments else 0
        torn = f" ({torn_bytes:,} bytes of a torn tail were left out)" if torn_bytes else ""
        yield f"it is being written, or was cut short, and lacks anything {after}{torn}"
    else:
        for segment in (each for level in LEVELS for each in strip.segments(level)[-1:]):
            if not segment.is_sealed():
                yield f"{segment.path.name} was cut short, but no sample is lost"


def utc_text(time_ns: int) -> str:
    return datetime.fromtimestamp(time_ns // 10**6 / 1000, UTC).isoformat(" ", "milliseconds")
