"""The `streamhub` command. Each subcommand imports what it needs when it runs, so that help is quick."""

import sys
from typing import Annotated

import typer

from pipeline.cli import record, shots, source, trigger
from pipeline.cli.debug import commands as debug
from pipeline.cli.demo import demo
from pipeline.cli.doctor.command import doctor
from pipeline.cli.down import down
from pipeline.cli.dump import DumpCommand, dump
from pipeline.cli.entry import program, run_program
from pipeline.cli.export import export
from pipeline.cli.gateway import gateway
from pipeline.cli.replay import replay
from pipeline.cli.simulate import simulate
from pipeline.cli.status import status
from pipeline.cli.up import up
from pipeline.cli.verify import verify
from pipeline.cli.view import view

app = program(
    "A live oscilloscope and recorder for MARTe2 real-time applications.",
    epilog="As with StreamHub, `streamhub -cfg FILE -port N -maxPoints N` starts a hub.",
)
for command in (up, demo, view, status, doctor, down, gateway, export, verify, simulate, replay):
    app.command()(command)
app.command(cls=DumpCommand)(dump)
app.add_typer(source.app, name="source")
app.add_typer(trigger.app, name="trigger")
app.add_typer(record.app, name="record")
app.add_typer(shots.app, name="shots")
app.add_typer(debug.app, name="debug")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"StreamHub Pipeline {version('streamhub-pipeline')}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the release and exit."),
    ] = False,
) -> None:
    pass


def with_command(arguments: list[str]) -> list[str]:
    """StreamHub has flags but no commands, and `streamhub -cfg FILE` must go on working."""
    if not arguments:
        return ["--help"]
    is_flag = arguments[0].startswith("-") and arguments[0] not in ("-h", "--help", "--version")
    return ["up", *arguments] if is_flag else arguments


def main() -> None:
    run_program(app, "streamhub", with_command(sys.argv[1:]))
