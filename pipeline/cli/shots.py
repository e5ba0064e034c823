"""`streamhub shots list|keep|keep-all|number|label|pin|unpin|delete|path`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.options import Json, RunDir, Token, Url, connect_to, naming_flags
from pipeline.cli.terminal import local_time, plain, print_json, show, stack, table
from pipeline.errors import PipelineError
from pipeline.text import printable, warn

if TYPE_CHECKING:
    from collections.abc import Sequence

    from rich.console import RenderableType

    from pipeline.protocol.recorder import RecorderState, ShotInfo

app = typer.Typer(help="Keep a running hub's captures on disk, and manage them.")

Shot = Annotated[str, typer.Argument(help="Its number, or its name such as 12-2.")]
Trigger = Annotated[str, typer.Option("--trigger", "--name", help="Which trigger.")]


@app.command("list")
def list_shots(json: Json = False, url: Url = None, token: Token = None, run_dir: RunDir = None) -> None:
    """Show the shots, oldest first."""
    with connect_to(url, token, run_dir) as hub:
        shots = hub.shots().list()
    if json:
        print_json([shot.model_dump() for shot in shots])
    else:
        show(_shots_page(shots))


@app.command()
def keep(
    trigger: Trigger = "default",
    capture: Annotated[int | None, typer.Option(metavar="N", help="A recent capture, not the last.")] = None,
    number: Annotated[int | None, typer.Option(metavar="N", help="The number to give it.")] = None,
    label: Annotated[str, typer.Option(help="Any text.")] = "",
    pin: Annotated[bool, typer.Option("--pin", help="Never evict it.")] = False,
    url: Url = None,
    token: Token = None,
    run_dir: RunDir = None,
) -> None:
    """Keep a trigger's last capture, and print the shot's name once it is on disk."""
    flags = {"label": "--label", "number": "--number", "trigger": "--trigger"}
    with connect_to(url, token, run_dir) as hub, naming_flags(flags):
        shot = hub.shots().keep(trigger, capture_number=capture, number=number, label=label, pinned=pin)
    print(printable(shot.name))
    for note in shot.notes:
        warn(note)


@app.command("keep-all")
def keep_all(
    trigger: Trigger = "default",
    off: Annotated[bool, typer.Option("--off", help="Stop doing so.")] = False,
    url: Url = None,
    token: Token = None,
    run_dir: RunDir = None,
) -> None:
    """Keep every capture of a trigger from now on, across restarts too."""
    with connect_to(url, token, run_dir) as hub:
        hub.shots().keep_all(trigger, not off)
        if not off and all(status.name != trigger for status in hub.triggers()):
            warn(f"there is no trigger {trigger!r} yet")


@app.command("number")
def set_number(
    number: Annotated[int | None, typer.Argument(help="The next shot's; the hub counts on from it.")] = None,
    signal: Annotated[
        str | None, typer.Option(metavar="KEY", help="Use this signal's value at each trigger instead.")
    ] = None,
    url: Url = None,
    token: Token = None,
    run_dir: RunDir = None,
) -> None:
    """Say how shots are numbered or, with no argument, show that."""
    if number is not None and signal is not None:
        raise PipelineError("give a number or --signal, not both")
    with connect_to(url, token, run_dir) as hub:
        source = signal if number is None else number
        if source is not None:
            hub.shots().number_from(source)
        print(printable(numbering_text(hub.recorder().status())))


@app.command("label")
def set_label(
    shot: Shot,
    text: Annotated[str, typer.Argument(help="Any text; '' for none.")],
    url: Url = None,
    token: Token = None,
    run_dir: RunDir = None,
) -> None:
    """Label a shot."""
    with connect_to(url, token, run_dir) as hub:
        hub.shots().label(shot, text)


@app.command()
def pin(shot: Shot, url: Url = None, token: Token = None, run_dir: RunDir = None) -> None:
    """Keep a shot from being evicted or deleted."""
    with connect_to(url, token, run_dir) as hub:
        hub.shots().pin(shot)


@app.command()
def unpin(shot: Shot, url: Url = None, token: Token = None, run_dir: RunDir = None) -> None:
    """Let a shot be evicted or deleted again."""
    with connect_to(url, token, run_dir) as hub:
        hub.shots().pin(shot, False)


@app.command()
def delete(shot: Shot, url: Url = None, token: Token = None, run_dir: RunDir = None) -> None:
    """Delete a shot that is not pinned."""
    with connect_to(url, token, run_dir) as hub:
        hub.shots().delete(shot)


@app.command()
def path(shot: Shot, url: Url = None, token: Token = None, run_dir: RunDir = None) -> None:
    """Print a shot's folder, for `streamhub view` or `streamhub export`."""
    with connect_to(url, token, run_dir) as hub:
        print(printable(hub.shots().path(shot)))


def numbering_text(state: RecorderState) -> str:
    if state.number_signal:
        return f"Shots are numbered by {state.number_signal}."
    return f"The next shot is {state.next_number}."


def _shots_page(shots: Sequence[ShotInfo]) -> RenderableType:
    if not shots:
        return plain("No shots. Keep a capture with `streamhub shots keep`.")
    rows = (
        [
            *(shot.name, local_time(shot.capture.time_ns), shot.capture.trigger),
            ", ".join(filter(None, ("writing" * (shot.state == "writing"), "pinned" * shot.pinned))),
            *(shot.label, f"{shot.settings.window_s:g} s", f"{shot.size_bytes / 2**20:,.1f}"),
        ]
        for shot in shots
    )
    notes = (plain(f"{shot.name}: {note}", "yellow") for shot in shots for note in shot.notes)
    return stack(table(("Shot", "Time", "Trigger", "State", "Label"), ("Window", "MiB"), rows), *notes)
