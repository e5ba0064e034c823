"""`streamhub record start|stop|status|list`."""

from typing import Annotated

import typer

from pipeline.cli.options import Json, RunDir, Token, Url, connect_to, naming_flags, parse_duration

app = typer.Typer(help="Record a running hub's signals to disk.")


@app.command()
def start(
    path: Annotated[str, typer.Argument(help="A new folder. With --hub, a plain name.")],
    signal: Annotated[
        list[str] | None, typer.Option("--signal", "-s", metavar="KEY", help="Only this one; repeatable.")
    ] = None,
    duration: Annotated[
        float | None, typer.Option(metavar="TIME", parser=parse_duration, help="Stop after this long.")
    ] = None,
    pre_roll: Annotated[
        float | None, typer.Option(metavar="TIME", parser=parse_duration, help="Begin this long ago.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Return only when it has ended.")] = False,
    url: Url = None,
    token: Token = None,
    run_dir: RunDir = None,
) -> None:
    """Start a recording. Every sample that arrives once this has returned is in it."""
    from pipeline.cli import recorder_tables, tables

    with connect_to(url, token, run_dir) as hub:
        with naming_flags({"duration_s": "--duration", "pre_roll_s": "--pre-roll", "signals": "--signal"}):
            status = hub.recorder().start(
                path, signal or None, duration_s=duration, pre_roll_s=pre_roll or 0.0
            )
        tables.show(recorder_tables.recording_page(hub.recorder().wait(recording=status) if wait else status))


@app.command()
def stop(url: Url = None, token: Token = None, run_dir: RunDir = None) -> None:
    """Stop the recording, and return once all of it is on disk."""
    from pipeline.cli import recorder_tables, tables

    with connect_to(url, token, run_dir) as hub:
        tables.show(recorder_tables.recording_page(hub.recorder().stop()))


@app.command()
def status(json: Json = False, url: Url = None, token: Token = None, run_dir: RunDir = None) -> None:
    """Show the recording, the history and the shots."""
    from pipeline.cli import recorder_tables, tables

    with connect_to(url, token, run_dir) as hub:
        state = hub.recorder().status()
    if json:
        tables.print_json(state.model_dump(exclude={"shots"}))
    else:
        tables.show(recorder_tables.recorder_page(state))


@app.command("list")
def list_recordings(json: Json = False, url: Url = None, token: Token = None, run_dir: RunDir = None) -> None:
    """Show the hub's recordings, and what each lacks."""
    from pipeline.cli import recorder_tables, tables

    with connect_to(url, token, run_dir) as hub:
        recordings = hub.recorder().list()
    if json:
        tables.print_json([each.model_dump() for each in recordings])
    else:
        tables.show(recorder_tables.recordings_page(recordings))
