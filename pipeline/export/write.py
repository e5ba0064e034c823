"""An export from start to end, in any format and from any hub. The file is made whole or not at all."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pipeline.client.hub import Hub
from pipeline.client.keys import resolve_known
from pipeline.errors import PipelineError, reason_of
from pipeline.export.formats import format_of
from pipeline.export.job import Exported, ExportedSignal, Job
from pipeline.export.reading import DamageFoundError, opened
from pipeline.protocol.ranges import checked_range_ns
from pipeline.text import printable

Progress = Callable[[float], bool]


class ExportCancelledError(PipelineError):
    """The caller's `progress` said to stop."""


@dataclass(frozen=True)
class ExportResult:
    """What an export wrote, and what it could not."""

    rows: int
    """The samples written, of all signals."""
    notes: tuple[str, ...]
    """A line for each thing that the file lacks."""


def export(
    hub: Hub,
    path: str | os.PathLike[str],
    columns: Sequence[Exported],
    start_ns: int,
    stop_ns: int,
    origin_ns: int,
    progress: Progress | None = None,
    *,
    format: str | None = None,
    is_calibrated: bool = True,
    may_replace: bool = True,
    may_be_empty: bool = False,
) -> ExportResult:
    """Write the raw samples of a range, in one of `FORMATS` or as the path's extension says.

    Times count from `origin_ns`. Each column's calibration is applied if `is_calibrated`, and else only
    described. `progress` gets the share done, and returns False to cancel. Only a success changes the file.
    """

    def report(share: float) -> None:
        if progress and not progress(share):
            raise ExportCancelledError("the export was cancelled")

    def attempt(draft: Path) -> Job | None:
        """None if it has met damage, which the next attempt lays out as a gap."""
        signals = _described(hub, columns) if kind.needs_info else list(map(ExportedSignal, columns))
        job = Job(signals, int(origin_ns), is_calibrated, report)
        with (
            suppress(DamageFoundError),
            opened(hub, job, range_ns, draft.parent, with_cycles=kind.has_cycles),
        ):
            if not (job.samples or (may_be_empty and not kind.has_cycles)):
                raise PipelineError("; ".join(("there is nothing to export", *job.notes()[:3])))
            write(draft, job)
            return job
        return None

    kind = format_of(path, format)
    write, range_ns = kind.writer(), checked_range_ns(start_ns, stop_ns)
    if range_ns[0] > range_ns[1]:
        raise PipelineError(f"the range ends before it starts ({start_ns} to {stop_ns}); swap its ends")
    try:
        with _drafted(path, may_replace=may_replace) as draft:
            while (job := attempt(draft)) is None:
                draft.write_bytes(b"")
            report(1.0)
    except OSError as error:
        raise PipelineError(printable(f"cannot write {os.fspath(path)}: {reason_of(error)}")) from None
    return ExportResult(job.samples, job.notes())


def export_csv(
    hub: Hub,
    path: str | os.PathLike[str],
    columns: Sequence[Exported],
    start_ns: int,
    stop_ns: int,
    origin_ns: int,
    progress: Progress | None = None,
) -> ExportResult:
    """As `export`, in the long CSV format whatever the file is called, and even with no samples."""
    return export(hub, path, columns, start_ns, stop_ns, origin_ns, progress, format="csv", may_be_empty=True)


def _described(hub: Hub, columns: Sequence[Exported]) -> list[ExportedSignal]:
    """Each column with what the hub says of its signal, if it has that signal."""
    labels, counts, infos = dict[str, str](), dict[str, dict[str, int]](), {}
    for info in hub.signals():
        labels[info.source_id], infos[info.source_id, info.name] = info.source_label, info
        counts.setdefault(info.source_id, {})[info.name] = info.elements
    keys = resolve_known((column.key for column in columns), labels, counts.__getitem__)
    signals = [ExportedSignal(column) for column in columns]
    for signal in signals:
        key = keys.get(signal.column.key)
        if key:
            signal.info, signal.is_element = infos[key[:2]], key.element is not None
    return signals


@contextmanager
def _drafted(path: str | os.PathLike[str], *, may_replace: bool) -> Iterator[Path]:
    """An empty file beside the target, which takes its place if all goes well. Refusals are OSErrors."""
    target = _checked_target(path, may_replace)
    draft = target.with_name(f".export-{uuid.uuid4().hex}.partial")
    try:
        with draft.open("xb") as file:
            with suppress(OSError):  # There may be no file yet, or no modes on this file system.
                shutil.copymode(target, draft)
            yield draft
            os.fsync(file.fileno())
        draft.replace(_checked_target(path, may_replace))  # One may have been made meanwhile.
    finally:
        draft.unlink(missing_ok=True)


def _checked_target(path: str | os.PathLike[str], may_replace: bool) -> Path:
    """The file behind any link. A rename would replace a device or a read-only file without complaint."""
    if "\0" in os.fspath(path):
        raise OSError("a file's name cannot hold a NUL")
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OSError("it is not a plain file; choose another name")
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError("it is read-only; choose another name")
    if target.exists() and not may_replace:
        raise OSError("it exists already; choose another name, or replace it with --force")
    return target
