"""`streamhub record start|stop|status|list`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.options import Json, RunDir, Token, Url, connect_to, naming_flags, time_option
from pipeline.cli.shots import numbering_text
from pipeline.cli.terminal import local_time, plain, print_json, show, stack, table
from pipeline.text import mebibytes

if TYPE_CHECKING:
    from rich.console import RenderableType

    from pipeline.protocol.recorder import HistoryStatus, RecorderState, RecordingInfo, RecordingStatus


app = typer.Typer(help="Record a running hub's signals to disk.")
_VERBS = {"recording": "Recording", "finishing": "Finishing", "finished": "Recorded", "failed": "Failed"}


@app.command()
def start(
    path: Annotated[str, typer.Argument(help="A new folder. With --hub, a plain name.")],
    signal: Annotated[
        list[str] | None, typer.Option("--signal", "-s", metavar="KEY", help="Only this one; repeatable.")
    ] = None,
    duration: Annotated[float | None, time_option("Stop after this long.")] = None,
    pre_roll: Annotated[float | None, time_option("Begin this long ago.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Return only when it has ended.")] = False,
    url: Url = None,
    token: Token = None,
    run_dir: RunDir = None,
) -> None:
    """Start a recording. Every sample that arrives once this has returned is in it."""
    with connect_to(url, token, run_dir) as hub:
        with naming_flags({"duration_s": "--duration", "pre_roll_s": "--pre-roll", "signals": "--signal"}):
            status = hub.recorder().start(
                path, signal or None, duration_s=duration, pre_roll_s=pre_roll or 0.0
            )
        show(_recording_page(hub.recorder().wait(recording=status) if wait else status))


@app.command()
def stop(url: Url = None, token: Token = None, run_dir: RunDir = None) -> None:
    """Stop the recording, and return once all of it is on disk."""
    with connect_to(url, token, run_dir) as hub:
        show(_recording_page(hub.recorder().stop()))


@app.command()
def status(json: Json = False, url: Url = None, token: Token = None, run_dir: RunDir = None) -> None:
    """Show the recording, the history and the shots."""
    with connect_to(url, token, run_dir) as hub:
        state = hub.recorder().status()
    if json:
        print_json(state.model_dump(exclude={"shots", "recordings"}))
    else:
        show(_recorder_page(state))


@app.command("list")
def list_recordings(json: Json = False, url: Url = None, token: Token = None, run_dir: RunDir = None) -> None:
    """Show the hub's recordings, and what each lacks."""
    with connect_to(url, token, run_dir) as hub:
        recordings = hub.recorder().list()
    if json:
        print_json([each.model_dump() for each in recordings])
    else:
        show(_recordings_page(recordings))


def _recording_page(status: RecordingStatus) -> RenderableType:
    line = f"{_VERBS[status.state]} {status.path}, from {local_time(status.start_ns)}"
    if status.stop_ns is not None:
        line += f" for {(status.stop_ns - status.start_ns) / 1e9:,.1f} s"
    if status.samples or status.state != "recording":
        line += f": {status.samples:,} samples, {mebibytes(status.size_bytes)}"
    return stack(f"{line}.", *(plain(f"Warning: {note}", "yellow") for note in status.notes))


def recorder_lines(state: RecorderState) -> Iterator[RenderableType]:
    """A line each for the recording, the history and the shots, if they are in use. For `stack`."""
    if state.recording:
        yield _recording_page(state.recording)
    if state.history.budget_bytes:
        yield _history_text(state.history)
    if state.shot_count or state.keeping:
        keeping = f" Keeping all of {', '.join(state.keeping)}." if state.keeping else ""
        yield f"Shots: {state.shot_count:,}, {mebibytes(state.shots_bytes)}.{keeping} {numbering_text(state)}"


def _recorder_page(state: RecorderState) -> RenderableType:
    return stack(
        *(() if state.recording else ("Nothing is being recorded.",)),
        *recorder_lines(state),
        *(plain(f"Warning: {warning}", "yellow") for warning in state.warnings),
    )


def _recordings_page(recordings: Sequence[RecordingInfo]) -> RenderableType:
    if not recordings:
        return plain("No recordings. Make one with `streamhub record start`.")
    rows = (
        [
            *(each.name, local_time(each.start_ns), each.state, each.path),
            "" if each.stop_ns is None else f"{(each.stop_ns - each.start_ns) / 1e9:,.1f} s",
            f"{each.size_bytes / 2**20:,.1f}",
        ]
        for each in recordings
    )
    notes = (plain(f"{each.name}: {note}", "yellow") for each in recordings for note in each.notes)
    return stack(table(("Recording", "Start", "State", "Folder"), ("Length", "MiB"), rows), *notes)


def _history_text(history: HistoryStatus) -> str:
    facts = [f"{mebibytes(history.size_bytes)} of {mebibytes(history.budget_bytes)}"]
    if history.oldest_raw_ns is not None:
        facts.append(f"samples since {local_time(history.oldest_raw_ns)}")
    if history.oldest_ns not in (None, history.oldest_raw_ns):
        facts.append(f"summaries since {local_time(history.oldest_ns or 0)}")
    if history.missed_samples:
        facts.append(f"{history.missed_samples:,} samples missed")
    return f"History: {', '.join(facts)}."
