"""`streamhub export`."""

from __future__ import annotations

import signal as signals
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.options import RunDir
from pipeline.errors import PipelineError
from pipeline.export.formats import FormatName, format_of
from pipeline.text import printable

if TYPE_CHECKING:
    from pipeline.client.archived import ArchiveHub

_TIME_HELP = "Seconds from the first sample, or from a shot's trigger; or an ISO 8601 time."


def export(
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE", readable=False, help="A .csv, .parquet, .h5 or .bin."),
    ],
    path: Annotated[
        Path | None, typer.Argument(readable=False, help="A recording, a shot or a history.")
    ] = None,
    shot: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A running hub's shot, in place of PATH.")
    ] = None,
    format: Annotated[
        FormatName | None,
        typer.Option(help="[default: as the extension says]"),
    ] = None,
    start: Annotated[str | None, typer.Option("--from", metavar="TIME", help=_TIME_HELP)] = None,
    stop: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="As --from. Both are included.")
    ] = None,
    signal: Annotated[
        list[str] | None,
        typer.Option(
            "--signal", "-s", metavar="KEY", help="Only this signal, or 'Mirnov*'. May be repeated."
        ),
    ] = None,
    calibrated: Annotated[
        bool, typer.Option("--calibrated/--raw", help="Whether to apply the stored calibration.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    run_dir: RunDir = None,
) -> None:
    """Write a recording, a shot or a history as CSV, Parquet, HDF5 or a FileWriter file."""
    from pipeline.export import write
    from pipeline.export.selection import chosen_columns
    from pipeline.runtime.files import absolute

    if (path is None) == (shot is None):
        raise typer.BadParameter("give either a PATH or --shot NAME")
    if shot and len(shot) > 1:
        raise typer.BadParameter("a file holds one shot; give one --shot, and run it once for each")
    kind = format_of(output, format)
    with _opened(path, shot[0] if shot else None, run_dir) as hub:
        times_ns, columns = _times_ns(hub, start, stop), chosen_columns(hub, signal or ())
        with _progress() as progress:
            options = {"is_calibrated": calibrated, "may_replace": force}
            result = write.export(
                hub, absolute(output), columns, *times_ns, progress, format=kind.name, **options
            )
    is_calibrated = calibrated and any(each.calibration for each in columns)
    unused = ["none of these signals has a calibration, so the values are raw"] * (calibrated > is_calibrated)
    for note in (*result.notes, *unused):
        print(f"Note: {printable(note)}", file=sys.stderr)
    samples = f"{result.rows:,} {'calibrated' if is_calibrated else 'raw'} sample{'s' * (result.rows != 1)}"
    print(printable(f"Wrote {samples} to {output} ({kind.title})."))


def _opened(path: Path | None, shot: str | None, run_dir: Path | None) -> ArchiveHub:
    from pipeline.client.archived import ArchiveHub
    from pipeline.client.connect import connect

    if path is not None:
        return ArchiveHub(path)
    assert shot is not None
    with connect(run_dir) as hub:
        opened = hub.shots().open(shot)
    assert isinstance(opened, ArchiveHub)
    return opened


def _times_ns(hub: ArchiveHub, start: str | None, stop: str | None) -> tuple[int, int, int]:
    """The range, and the origin."""
    from pipeline.export.selection import extent_of, time_ns_of, trigger_ns_of

    (first_ns, last_ns), trigger_ns = extent_of(hub), trigger_ns_of(hub)
    origin_ns = first_ns if trigger_ns is None else trigger_ns
    start_ns = first_ns if start is None else time_ns_of(start, origin_ns)
    stop_ns = last_ns if stop is None else time_ns_of(stop, origin_ns)
    if start_ns > last_ns or stop_ns < first_ns:
        held = f"{(first_ns - origin_ns) / 1e9:.9g} to {(last_ns - origin_ns) / 1e9:.9g} s"
        raise PipelineError(f"the {hub.manifest.kind} runs from {held}; choose --from and --to within that")
    if start_ns > stop_ns:
        raise PipelineError(f"--to {stop} is before --from {start}; swap them")
    return start_ns, stop_ns, origin_ns


@contextmanager
def _progress() -> Iterator[Callable[[float], bool]]:
    """A bar on a terminal. A signal cancels between two writes, where no library can swallow it."""
    from rich.console import Console
    from rich.progress import Progress

    caught: list[int] = []
    endings = (signals.SIGINT, signals.SIGTERM, signals.SIGHUP)
    before = {
        each: signals.signal(each, lambda number, _: caught.append(number))
        for each in endings
        if signals.getsignal(each) != signals.SIG_IGN  # As under nohup.
    }
    try:
        with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
            task = bar.add_task("Exporting", total=1)

            def show(share: float) -> bool:
                bar.update(task, completed=share)
                return not caught

            yield show
    finally:
        for each, handler in before.items():
            signals.signal(each, handler)
