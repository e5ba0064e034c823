"""Turn what a user types into the signals and times of an archive to export."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase

from pipeline.client.archived import ArchiveHub
from pipeline.errors import PipelineError, UnknownSignalError
from pipeline.export.job import Exported
from pipeline.protocol.queries import SignalInfo
from pipeline.protocol.ranges import EARLIEST_NS, LATEST_NS
from pipeline.quantities import parse_exact
from pipeline.text import printable

_FRACTION = re.compile(r"(?<=:[0-9]{2}:[0-9]{2})[.,]([0-9]+)")


def chosen_columns(hub: ArchiveHub, choices: Sequence[str]) -> list[Exported]:
    """The signals that some choices mean. Each is a key, or else a pattern. No choice means every signal."""
    infos = {info.key: info for info in hub.signals()}
    uses = Counter(info.name for info in infos.values())
    calibrations = {(each.source, each.signal): each for each in hub.calibrations()}
    picked = [each for choice in choices for each in _picked(hub, infos, choice)]
    return [
        Exported(
            f"{info.source_label}:" * (uses[info.name] > 1) + info.name + index,
            info.key + index,
            calibrations.get((info.source_label, info.name)),
        )
        for info, index in dict.fromkeys(picked or ((info, "") for info in infos.values()))
    ]


def _picked(hub: ArchiveHub, infos: dict[str, SignalInfo], choice: str) -> Iterator[tuple[SignalInfo, str]]:
    try:
        source_id, name, element, stream = hub.resolve(choice)
    except UnknownSignalError:
        found = [(info, "") for info in infos.values() if _matches(info, choice)]
        if not found and re.search(r"[*?]", choice):
            raise PipelineError(f"no signal matches {choice!r}; leave --signal out to export all") from None
        if not (found and re.search(r"[*?[]", choice)):
            raise
        yield from found
    else:
        index = "" if element is None else f"[{element}]"
        yield infos[f"{source_id}:{name}"], index + (stream.suffix if stream else "")


def _matches(info: SignalInfo, pattern: str) -> bool:
    """A pattern without a colon is about names alone, or `s*` would match all of source s1."""
    keys = (f"{info.source_label}:{info.name}", info.key) if ":" in pattern else ()
    return any(fnmatchcase(each, pattern) for each in (info.name, *keys))


def extent_of(hub: ArchiveHub) -> tuple[int, int]:
    """The first and last time of all its signals, so that no choice of signals moves the origin."""
    extents = [each for each in hub.extents([info.key for info in hub.signals()]).values() if each]
    if not extents:
        raise PipelineError("; ".join((printable(f"{hub.path} holds no samples"), *hub.notes()[:3])))
    return min(first_ns for first_ns, _ in extents), max(last_ns for _, last_ns in extents)


def trigger_ns_of(hub: ArchiveHub) -> int | None:
    return int(hub.manifest.shot["capture"]["time_ns"]) if hub.manifest.shot else None


def time_ns_of(text: str, origin_ns: int) -> int:
    """Seconds from the origin, or an ISO 8601 time, which is local unless it has a zone."""
    text = text.strip()
    time_ns = None
    try:
        time_ns = origin_ns + round(parse_exact(text, "s").scaleb(9))
    except PipelineError as error:
        reason = str(error)
        fraction = _FRACTION.search(text)  # datetime would keep only microseconds.
        with suppress(ValueError, OverflowError, OSError):
            moment = datetime.fromisoformat(_FRACTION.sub("", text)).astimezone()
            whole_us = (moment - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)
            time_ns = whole_us * 1000 + int(f"{fraction[1] if fraction else '':0<9.9}")
    if time_ns is None:
        raise PipelineError(f"{reason}. A date is written like 2031-05-17T14:02:07.5")
    return max(min(time_ns, LATEST_NS), EARLIEST_NS)
